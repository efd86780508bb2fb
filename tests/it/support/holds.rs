//! The facts that are held, and the owner's decisions on them.

use doss_engine::vault::holds::{self, Held};
use doss_engine::vault::{Vault, check};

use super::Scratch;

impl Scratch {
    fn holds(&self) -> Vec<Held> {
        let checked = check::everything(&Vault::open(&self.vault).unwrap()).unwrap();
        holds::list(
            &checked.surveys[0],
            &checked.policy.unwrap_or_default(),
            jiff::Timestamp::now(),
        )
    }

    /// The topics that wait for the owner.
    pub fn held(&self) -> Vec<String> {
        self.holds().iter().map(|held| held.topic.to_string()).collect()
    }

    #[track_caller]
    pub fn approve(&self, topic: &str) {
        let held = self.holds().into_iter().find(|held| held.topic.as_str() == topic).unwrap();
        holds::approve(&Vault::open(&self.vault).unwrap().root().unwrap(), &[&held]).unwrap();
    }

    #[track_caller]
    pub fn reject(&self, topic: &str) {
        let held = self.holds().into_iter().find(|held| held.topic.as_str() == topic).unwrap();
        holds::reject(&Vault::open(&self.vault).unwrap().root().unwrap(), &[&held]).unwrap();
    }
}

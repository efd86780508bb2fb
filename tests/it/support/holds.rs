//! The facts that are held, and the owner's decisions on them.

use std::collections::BTreeMap;

use super::{Scratch, files_in};

impl Scratch {
    /// The vault's files, without doss's memory of the uncommitted versions that it has read.
    pub fn files(&self) -> BTreeMap<String, String> {
        let mut files = files_in(&self.vault);
        files.retain(|path, _| {
            !path.starts_with("local/seen/") && !path.starts_with("local/cache/")
        });
        files
    }

    /// The topic and id of each held fact in `doss review`.
    #[track_caller]
    fn holds(&self) -> Vec<(String, String)> {
        let items = self.doss(&["review", "--json"]).succeeds().json();
        let held = items.as_array().unwrap().iter().filter(|item| item["kind"] == "held");
        // An unknown property is held too, and has no topic.
        let held = held.filter(|item| item["topic"].is_string());
        held.map(|item| ["topic", "id"].map(|key| item[key].as_str().unwrap().into()).into())
            .collect()
    }

    /// The topics that wait for the owner.
    #[track_caller]
    pub fn held(&self) -> Vec<String> {
        self.holds().into_iter().map(|(topic, _)| topic).collect()
    }

    #[track_caller]
    pub fn approve(&self, topic: &str) {
        self.decide("approve", topic);
    }

    #[track_caller]
    pub fn approve_all(&self) {
        let ids = Vec::from_iter(self.holds().into_iter().map(|(_, id)| id));
        let ids = ids.iter().map(String::as_str);
        self.doss(&Vec::from_iter(["review", "approve"].into_iter().chain(ids))).succeeds();
    }

    #[track_caller]
    pub fn reject(&self, topic: &str) {
        self.decide("reject", topic);
    }

    #[track_caller]
    fn decide(&self, choice: &str, topic: &str) {
        let (_, id) = self.holds().into_iter().find(|held| held.0 == topic).expect("a held fact");
        self.doss(&["review", choice, &id]).succeeds();
    }
}

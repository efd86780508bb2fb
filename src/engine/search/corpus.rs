//! What a search looks through: a requester's view, or for the owner every fact.

use std::sync::Arc;

use anyhow::Result;
use doss_gate::fact::{self, Fact};
use doss_gate::policy::{Level, Policy};

use super::records::Variant;
use crate::live::{Clearance, Granted, Mode, Session};
use crate::vault::folder::Folder;
use crate::vault::survey::Survey;
use crate::vault::{FACTS, Sealed, Vault, rules};

pub trait Corpus {
    /// Whether its texts have passed the gate.
    const IS_GATED: bool;

    /// The files that it may have a text for. `None` while the vault is sealed.
    fn granted(&self) -> Option<Granted>;

    /// Looks at a text without a record. Nothing of it may reach a requester.
    fn analyze<T>(
        &self,
        path: &str,
        level: Level,
        look: impl FnOnce(&str) -> T,
    ) -> Option<(Variant, Clearance, T)>;
}

impl<M: Mode> Corpus for Session<M> {
    const IS_GATED: bool = true;

    fn granted(&self) -> Option<Granted> {
        self.granted()
    }

    fn analyze<T>(
        &self,
        path: &str,
        level: Level,
        look: impl FnOnce(&str) -> T,
    ) -> Option<(Variant, Clearance, T)> {
        let (text, tags, clearance) =
            self.peek(path).filter(|(text, ..)| text.offer().level() == level)?;
        Some((Variant { level, tags: tags.into() }, clearance, look(text.text())))
    }
}

/// Every fact that a grant would serve, in full.
pub struct EveryFact {
    root: Folder,
    policy: Arc<Policy>,
    survey: Survey,
}

impl EveryFact {
    pub fn of(vault: &Vault) -> Result<Self> {
        let root = vault.root()?;
        let policy = Arc::new(rules::policy(&root).map_err(Sealed)?);
        Ok(Self { survey: Survey::of_area(vault, &root, FACTS, Some(&policy)), root, policy })
    }
}

impl Corpus for EveryFact {
    const IS_GATED: bool = false;

    fn granted(&self) -> Option<Granted> {
        let servable = self.survey.files.iter().filter(|(_, reading)| reading.is_servable());
        let files = servable.map(|(path, _)| (path.to_owned(), Level::Full)).collect();
        Some(Granted { policy: self.policy.clone(), files, tags: self.policy.reading.tags.clone() })
    }

    fn analyze<T>(
        &self,
        path: &str,
        level: Level,
        look: impl FnOnce(&str) -> T,
    ) -> Option<(Variant, Clearance, T)> {
        let fact = read_as_owner(&self.root, &self.policy, path)?;
        let tags = fact.summary.tags().map(|tag| (tag.clone(), true)).collect();
        Some((Variant { level, tags }, Clearance::None, fact.analyze(level, look)?))
    }
}

/// The fact at `path` in `self/`, whoever may see it.
pub fn read_as_owner(root: &Folder, policy: &Policy, path: &str) -> Option<Fact> {
    let path = format!("{FACTS}/{path}");
    Fact::parse(&path, &root.read(&path, fact::MAX_BYTES).ok()?.bytes, &policy.reading).ok()
}

//! Which folders are still to be listed, and which of them a question waits for.

use std::collections::{BTreeMap, BTreeSet};

use doss_gate::catalog;
use doss_gate::topic::Topic;

use super::Pending;

/// Folders whose names are not all known. They are kept by topic, because `Work/` may hold a twin
/// that withholds a fact in `work/`.
#[derive(Default)]
pub struct UnlistedFolders {
    by_topic: BTreeMap<Topic, BTreeSet<Box<str>>>,
    /// The one that a question last stopped at, which is listed next.
    wanted: Option<Topic>,
}

impl UnlistedFolders {
    pub fn is_empty(&self) -> bool {
        self.by_topic.is_empty()
    }

    pub fn is_wanted(&self) -> bool {
        self.wanted.is_some()
    }

    pub fn want_any(&mut self) {
        self.wanted = self.wanted.take().or_else(|| self.by_topic.keys().next().cloned());
    }

    pub fn insert(&mut self, folder: &str) {
        self.by_topic.entry(Topic::of_folder(folder)).or_default().insert(folder.into());
    }

    /// Succeeds if every name is known that has the topic of `path`.
    pub fn require_above(&mut self, path: &str) -> Result<(), Pending> {
        if self.is_empty() {
            return Ok(());
        }
        let topic = Topic::of_folder(path);
        let found = topic.scopes().find(|above| self.by_topic.contains_key(*above));
        self.want(found.map(Topic::of_folder))
    }

    /// Succeeds if every name is known that lies in `folder`, at any depth.
    pub fn require_beneath(&mut self, folder: &str) -> Result<(), Pending> {
        self.require_above(folder)?;
        let prefix = catalog::prefix(Topic::of_folder(folder).as_str());
        let found = catalog::starting_with(&self.by_topic, prefix).next();
        self.want(found.map(|(topic, _)| Topic::of_folder(topic)))
    }

    fn want(&mut self, topic: Option<Topic>) -> Result<(), Pending> {
        let Some(topic) = topic else { return Ok(()) };
        self.wanted.get_or_insert(topic);
        Err(Pending::Work)
    }

    pub fn pop(&mut self) -> Option<Box<str>> {
        let wanted = self.wanted.take().filter(|topic| self.by_topic.contains_key(topic));
        let topic = wanted.or_else(|| self.by_topic.keys().next().cloned())?;
        let folders = self.by_topic.get_mut(&topic)?;
        let folder = folders.pop_first();
        if folders.is_empty() {
            self.by_topic.remove(&topic);
        }
        folder
    }

    pub fn remove_tree(&mut self, folder: &str) {
        let prefix = catalog::prefix(folder);
        self.by_topic.retain(|_, folders| {
            folders.retain(|path| **path != *folder && !path.starts_with(&prefix));
            !folders.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_goes_takes_only_its_own_tree_along() {
        let mut unlisted = UnlistedFolders::default();
        ["a", "a/b", "A", "ab"].into_iter().for_each(|folder| unlisted.insert(folder));
        unlisted.remove_tree("a");
        assert_eq!(
            Vec::from_iter(std::iter::from_fn(|| unlisted.pop())),
            ["A", "ab"].map(Box::from)
        );
    }
}

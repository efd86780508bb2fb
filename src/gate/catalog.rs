//! The entries of one area, such as `self/`, by their path within it. Folders are implied.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use crate::names;
use crate::topic::Topic;

#[derive(Debug)]
pub struct Catalog<T> {
    entries: BTreeMap<Box<str>, T>,
    /// Files whose path is not their topic, `.md` aside. Few, so clashes are cheap to find.
    respelled: BTreeMap<Topic, BTreeSet<Box<str>>>,
    /// How many entries there were when the tree was last built in one go.
    compacted: usize,
}

/// The path of one entry of a folder.
#[derive(Debug, PartialEq, Eq)]
pub enum Child {
    File(String),
    Folder(String),
}

/// What every path inside `folder` starts with. The area itself is the folder `""`.
pub fn prefix(folder: &str) -> String {
    if folder.is_empty() { String::new() } else { format!("{folder}/") }
}

/// The items of a sorted map whose keys start with `prefix`.
pub fn starting_with<'m, K: Ord + std::borrow::Borrow<str>, V>(
    map: &'m BTreeMap<K, V>,
    prefix: String,
) -> impl Iterator<Item = (&'m str, &'m V)> + use<'m, K, V> {
    map.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded))
        .map(|(key, value)| (key.borrow(), value))
        .take_while(move |(key, _)| key.starts_with(&prefix))
}

fn respelling(path: &str) -> Option<Topic> {
    let topic = Topic::of_file(path);
    (path.strip_suffix(".md").unwrap_or(path) != topic.as_str()).then_some(topic)
}

impl<T> Default for Catalog<T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), respelled: BTreeMap::new(), compacted: 0 }
    }
}

impl<T> FromIterator<(Box<str>, T)> for Catalog<T> {
    fn from_iter<I: IntoIterator<Item = (Box<str>, T)>>(entries: I) -> Self {
        let entries = BTreeMap::from_iter(entries);
        let mut respelled = BTreeMap::<_, BTreeSet<_>>::new();
        for (topic, path) in entries.keys().filter_map(|path| Some((respelling(path)?, path))) {
            respelled.entry(topic).or_default().insert(path.clone());
        }
        Self { compacted: entries.len(), entries, respelled }
    }
}

impl<T> Catalog<T> {
    pub fn get(&self, path: &str) -> Option<&T> {
        self.entries.get(path)
    }

    pub fn insert(&mut self, path: &str, entry: T) {
        if let Some(topic) = respelling(path) {
            self.respelled.entry(topic).or_default().insert(path.into());
        }
        self.entries.insert(path.into(), entry);
    }

    pub fn remove(&mut self, path: &str) -> Option<T> {
        if let Some(topic) = respelling(path)
            && let Some(paths) = self.respelled.get_mut(&topic)
            && paths.remove(path)
            && paths.is_empty()
        {
            self.respelled.remove(&topic);
        }
        self.entries.remove(path)
    }

    /// Removes every entry inside `folder`. `freed` gets each path elsewhere that had a twin there.
    pub fn remove_beneath(&mut self, folder: &str, mut freed: impl FnMut(&str)) {
        // `0` is the character after `/`.
        let inside = Box::from(prefix(folder))..Box::from(format!("{folder}0"));
        self.entries.extract_if(inside.clone(), |_, _| true).for_each(drop);
        let topics = starting_with(&self.respelled, prefix(Topic::of_folder(folder).as_str()));
        for topic in Vec::from_iter(topics.map(|(topic, _)| Topic::of_folder(topic))) {
            let paths = self.respelled.entry(topic.clone()).or_default();
            paths.retain(|path| !inside.contains(path));
            if paths.is_empty() {
                self.respelled.remove(&topic);
            }
            self.paths_of(&topic).for_each(&mut freed);
        }
    }

    /// Entries that are inserted one by one leave the tree's nodes half empty.
    pub fn compact_if_doubled(&mut self) {
        if self.entries.len() > 2 * self.compacted {
            self.entries = std::mem::take(&mut self.entries).into_iter().collect();
            self.compacted = self.entries.len();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.entries.iter().map(|(path, entry)| (&**path, entry))
    }

    /// The paths that sort after `path`, or all of them.
    pub fn paths_after(&self, path: Option<&str>) -> impl Iterator<Item = &str> + use<'_, T> {
        let start = path.map_or(Bound::Unbounded, Bound::Excluded);
        self.entries.range::<str, _>((start, Bound::Unbounded)).map(|(path, _)| &**path)
    }

    /// Every entry at any depth inside `folder`, in path order.
    pub fn beneath(&self, folder: &str) -> impl Iterator<Item = (&str, &T)> + use<'_, T> {
        starting_with(&self.entries, prefix(folder))
    }

    /// The paths directly inside `folder`. Takes no longer for what lies deeper.
    pub fn children(&self, folder: &str) -> Vec<Child> {
        let prefix = prefix(folder);
        let from =
            |start: &str| self.entries.range::<str, _>((Bound::Included(start), Bound::Unbounded));
        let mut children = Vec::new();
        let mut rest = from(&prefix);
        while let Some((path, _)) = rest.next().filter(|(path, _)| path.starts_with(&prefix)) {
            match path[prefix.len()..].find('/') {
                None => children.push(Child::File(path.to_string())),
                Some(slash) => {
                    let subfolder = &path[..prefix.len() + slash];
                    children.push(Child::Folder(subfolder.to_owned()));
                    // `0` is the character after `/`.
                    rest = from(&format!("{subfolder}0"));
                }
            }
        }
        children
    }

    /// The paths of the facts that have this topic. More than one is a clash.
    pub fn paths_of(&self, topic: &Topic) -> impl Iterator<Item = &str> + use<'_, T> {
        let exact = self.entries.get_key_value(&*format!("{topic}.md")).map(|(path, _)| path);
        let all = exact.into_iter().chain(self.respelled.get(topic).into_iter().flatten());
        all.map(|path| &**path).filter(|path| !names::is_attachment(path))
    }

    /// The path of the fact that has this topic, or else of the attachment.
    pub fn file_of(&self, topic: &Topic) -> Option<&str> {
        let exact = self.entries.get_key_value(topic.as_str()).map(|(path, _)| path);
        let others = exact.into_iter().chain(self.respelled.get(topic).into_iter().flatten());
        self.paths_of(topic)
            .chain(others.map(|path| &**path).filter(|it| names::is_attachment(it)))
            .next()
    }

    /// Another fact with the topic of the one at `path`.
    pub fn twin(&self, path: &str, topic: &Topic) -> Option<&str> {
        self.respelled.get(topic).filter(|_| !names::is_attachment(path))?;
        self.paths_of(topic).find(|other| *other != path)
    }

    /// Whether some file has this topic or lies under it.
    pub fn covers(&self, topic: &Topic) -> bool {
        self.file_of(topic).is_some()
            || self.beneath(topic.as_str()).next().is_some()
            || starting_with(&self.respelled, prefix(topic.as_str())).next().is_some()
    }
}

//! Names a note anywhere in the vault: `work/pay` in `self/`, or `peers/mei/diet`.

use std::fmt;

use anyhow::{Result, anyhow, ensure};
use doss_engine::vault::folder::{Folder, Kind};
use doss_engine::vault::{AREAS, FACTS, records, requests};
use doss_gate::names;
use doss_gate::topic::Topic;

/// Leaves room for `.md` in a file name.
const MAX_PART_BYTES: usize = 250;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub area: &'static str,
    pub topic: Topic,
}

impl Name {
    pub fn parse(typed: &str) -> Result<Self> {
        let bad = |why| anyhow!("`{typed}` is not a topic: {why}");
        let name = Self::of_path(Topic::of_folder(typed).as_str());
        let topic = Topic::parse(&format!("{FACTS}/{}", name.topic.as_str())).map_err(bad)?;
        let parts = || topic.as_str().split('/');
        if parts().any(names::is_ignored) {
            return Err(bad("doss ignores files and folders with such a name"));
        }
        ensure!(
            parts().count() <= names::MAX_DEPTH && parts().all(|it| it.len() <= MAX_PART_BYTES),
            "the topic is too long — each part may be {MAX_PART_BYTES} bytes"
        );
        Ok(Self { topic, ..name })
    }

    /// Of a path in the vault. One that starts with no area lies in `self/`.
    pub fn of_path(path: &str) -> Self {
        let inside = |area| Some((area, path.strip_prefix(area)?.strip_prefix('/')?));
        let (area, path) = AREAS.into_iter().find_map(inside).unwrap_or((FACTS, path));
        Self { area, topic: Topic::of_file(path) }
    }

    /// Whether it is doss's own record or a stranger's request, and so no part of the memory.
    pub fn is_bookkeeping(&self) -> bool {
        let path = format!("{}/{}.md", self.area, self.topic);
        records::is_path(path.as_bytes()) || requests::id_at(&path).is_some()
    }

    /// The path in the vault of its file, or of where that would be. What exists keeps its spelling.
    pub fn path(&self, root: &Folder) -> String {
        let mut parts = self.topic.as_str().split('/').peekable();
        let mut found = vec![self.area.to_owned()];
        let mut new = self.area.to_owned();
        while let Some(part) = parts.next() {
            let is_file = parts.peek().is_none();
            // Two folders may differ only in case, and either may hold the file.
            found = found.iter().flat_map(|it| spellings(root, it, part, is_file)).collect();
            let ending = if is_file { ".md" } else { "" };
            new = found.first().cloned().unwrap_or_else(|| format!("{new}/{part}{ending}"));
        }
        new
    }
}

fn spellings(root: &Folder, folder: &str, part: &str, is_file: bool) -> Vec<String> {
    let is_it = |name: &String| match is_file {
        true => {
            names::strip_markdown_extension(name).is_some() && Topic::of_file(name).as_str() == part
        }
        false => Topic::of_folder(name).as_str() == part,
    };
    let names = root.names_in(folder).unwrap_or_default().into_iter().filter(is_it);
    let paths = names.map(|name| format!("{folder}/{name}"));
    paths.filter(|path| is_file || root.kind(path).is_ok_and(|kind| kind != Kind::File)).collect()
}

/// As the policy spells a fact, unless that would read as another area's.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = self.topic.as_str().split_once('/').map(|(first, _)| first);
        match self.area == FACTS && first.is_none_or(|first| !AREAS.contains(&first)) {
            true => self.topic.fmt(f),
            false => write!(f, "{}/{}", self.area, self.topic),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_comes_back_as_it_is_shown_and_none_leaves_its_area() {
        for (typed, shown) in [
            ("Work/Pay.md", "work/pay"),
            ("self/work", "work"),
            ("Peers/mei", "peers/mei"),
            ("self/notes/a", "self/notes/a"),
            ("notes", "notes"),
        ] {
            let name = Name::parse(typed).unwrap();
            assert_eq!(name.to_string(), shown);
            assert!(Name::parse(shown).unwrap() == name);
        }
        for typed in ["", "../policy", "notes/../x", "/etc/x", ".git/config", "a/b~", "notes/"] {
            assert!(Name::parse(typed).is_err(), "{typed}");
        }
    }
}

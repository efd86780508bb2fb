//! The policy's `reading:` section: how notes that other apps wrote are read.

use std::collections::BTreeSet;

use super::only_for::Tag;
use crate::diagnostic::{Code, Diagnostic};
use crate::yaml::{Entry, Scalar, YamlText};

pub const SECTION: &str = "reading";
pub const OTHER_KEYS: &str = "other-keys";
pub const COMMENTS: &str = "comments";
pub const HIDE: &str = "hide";
pub const SHOW: &str = "show";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ReadOptions {
    /// Frontmatter keys that are accepted besides ours, in lower case.
    pub other_keys: BTreeSet<String>,
    pub shows_comments: bool,
    /// The tags that restrict text: those under `only-for:`, and the private ones.
    pub tags: BTreeSet<Tag>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self { other_keys: BTreeSet::new(), shows_comments: false, tags: Tag::private() }
    }
}

impl ReadOptions {
    pub fn parse(source: &YamlText, entries: &[Entry]) -> Result<Self, Vec<Diagnostic>> {
        let mut options = Self::default();
        let mut problems = Vec::new();
        let mut refuse = |near: &Scalar, message: String, hint: &str| {
            problems.push(source.problem(near, Code::Policy, message).hint(hint));
        };
        for Entry { key, value } in entries {
            if *key == OTHER_KEYS {
                for item in value.items() {
                    match listed_key(item.scalar()) {
                        Ok(listed) => drop(options.other_keys.insert(listed)),
                        Err((why, hint)) => refuse(item.placed().unwrap_or(key), why.into(), hint),
                    }
                }
            } else if *key == COMMENTS {
                match value.scalar().map(|word| word.trim().to_lowercase()).as_deref() {
                    Some(word @ (HIDE | SHOW)) => options.shows_comments = word == SHOW,
                    _ => refuse(
                        key,
                        "`comments` must be `hide` or `show`".into(),
                        "without this line, comments are cut",
                    ),
                }
            } else {
                let hint = "it holds only `other-keys:` and `comments:`";
                refuse(key, format!("`reading` has no setting `{key}`"), hint);
            }
        }
        if problems.is_empty() { Ok(options) } else { Err(problems) }
    }

    /// Whether the policy can hold `key` as it is.
    pub fn can_list(key: &str) -> bool {
        !key.contains(char::is_control) && listed_key(Some(key)).is_ok_and(|listed| listed == key)
    }

    /// The restricted tags that a tag written as `name` counts as.
    pub fn restricted(&self, name: &str) -> impl Iterator<Item = &Tag> + use<'_> {
        Tag::all_in(name).filter_map(|tag| self.tags.get(&tag))
    }

    /// `key` is in lower case.
    pub fn lists(&self, key: &str) -> bool {
        self.other_keys.contains(key)
    }
}

/// The error is a message and a hint.
fn listed_key(item: Option<&str>) -> Result<String, (&'static str, &'static str)> {
    let as_list = "write them as `other-keys: [permalink, type]`";
    match item.map(|key| key.trim().to_lowercase()) {
        Some(key) if key == "rough" => Err((
            "`rough` cannot be listed, since its value is served",
            "if another app writes `rough`, rename that key in its notes",
        )),
        Some(key) if key.contains(',') => Err(("a listed key holds a comma", as_list)),
        Some(key) if !key.is_empty() => Ok(key),
        _ => Err(("`other-keys` holds something that is not a key", as_list)),
    }
}

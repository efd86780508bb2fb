//! The keys that a fact's frontmatter may hold, and their values.

mod other_keys;

use jiff::civil::Date;
pub use other_keys::{UnlistedKeys, keys_to_list};
use other_keys::{near_miss, unknown_key};

use super::hiding::{self, Mark};
use super::tags;
use crate::diagnostic::{Code, Diagnostic};
use crate::policy::reading::ReadOptions;
use crate::text;
use crate::yaml::{Entry, Node, YamlText};

pub const MAX_BYTES: usize = 8 << 10;

const KEYS: [&str; 7] =
    ["source", "status", "confidence", "tags", "evidence", "verify_by", "rough"];
/// Written by note apps. Accepted and never served.
const NOTE_APP_KEYS: [&str; 8] =
    ["aliases", "cssclasses", "title", "description", "date", "created", "updated", "modified"];

/// Our keys that take other apps' values too, once they are listed under `reading:`.
const SHARED_KEYS: [&str; 5] = ["source", "status", "confidence", "tags", "evidence"];

#[derive(Default)]
pub struct Frontmatter {
    /// Trimmed, so a value of only white space is `Some("")`.
    pub rough: Option<String>,
    pub suggested: bool,
    /// A listed key hides the fact.
    pub hides: bool,
    pub verify_by: Option<Date>,
    /// As they were typed.
    pub tags: Vec<String>,
    inferred_at: Option<Option<usize>>,
}

pub fn is_known_key(key: &str) -> bool {
    KEYS.iter().any(|known| key.eq_ignore_ascii_case(known))
}

impl Frontmatter {
    pub fn parse(
        path: &str,
        yaml: &str,
        lines_above: usize,
        options: &ReadOptions,
    ) -> Result<Self, Vec<Diagnostic>> {
        text::within_limit(path, "the frontmatter", yaml.len(), MAX_BYTES)?;
        let source = YamlText::new(path, yaml, lines_above);
        let tree = source.parse()?;
        let entries = tree.entries().ok_or_else(|| {
            Diagnostic::new(path, Code::Yaml, "the frontmatter is not a map of keys to values")
                .at(lines_above + 1)
                .hint("write `key: value` lines, or delete the `---` that opens the file")
        })?;
        let mut found = Self { tags: tags_of(yaml, entries), ..Self::default() };
        let mut problems = Vec::new();
        let mut keys = Vec::with_capacity(entries.len());
        for entry in entries {
            let key = entry.key.to_lowercase();
            let read = match keys.contains(&key) {
                true => Err(source.repeated(&entry.key)),
                false if options.lists(&key) => found.read_listed(&source, &key, entry),
                // Unknown like any other key, unless it is plain what it does.
                false if key == "tag" && restricts(&entry.value, options) => Ok(()),
                false => found.read(&source, &key, entry),
            };
            problems.extend(read.err());
            keys.push(key);
        }
        if let Some(line) = found.inferred_at.filter(|_| !found.suggested) {
            let problem = Diagnostic::new(path, Code::Rule, "an inferred fact must be suggested");
            problems.push(problem.at(line).hint(
                "add `status: suggested`, or change the source to `owner` once it is confirmed",
            ));
        }
        if problems.is_empty() { Ok(found) } else { Err(problems) }
    }

    /// As [`Self::read`], for a key that is listed under `reading:`.
    fn read_listed(
        &mut self,
        source: &YamlText,
        key: &str,
        entry: &Entry,
    ) -> Result<(), Diagnostic> {
        let refuse = |message: String, hint: String| {
            Err(source.problem(&entry.key, Code::Value, message).hint(hint))
        };
        match hiding::of_node(key, &entry.value) {
            Mark::Serves => {}
            Mark::Hides => self.hides = true,
            Mark::Unclear => {
                let message = format!("`{key}` can hide this fact, but its value is unclear");
                return refuse(message, "write true or false".into());
            }
        }
        if !is_built_in(key) {
            return Ok(());
        }
        match self.read(source, key, entry) {
            Err(_) if SHARED_KEYS.contains(&key) => {}
            ours => return ours,
        }
        let values = entry.value.items().iter().filter_map(Node::scalar);
        for value in values.filter(|_| matches!(key, "status" | "source")) {
            match (key, &*hiding::word(value), near_miss(key, value)) {
                ("status", "suggested", _) => self.suggested = true,
                ("source", "inferred", _) => self.inferred_at = Some(source.line(&entry.key)),
                (_, _, Some(meant)) => {
                    let message = format!("`{key}` has a value that is close to `{meant}`");
                    let hint = "to hide the fact, write `status: suggested`; otherwise reword it";
                    return refuse(message, hint.into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn read(&mut self, source: &YamlText, key: &str, entry: &Entry) -> Result<(), Diagnostic> {
        if key.starts_with("x-") || NOTE_APP_KEYS.contains(&key) {
            return Ok(());
        }
        if !KEYS.contains(&key) {
            return Err(unknown_key(source, key, entry));
        }
        let refuse = |expected: &str| {
            source.problem(&entry.key, Code::Value, format!("`{key}` must be {expected}"))
        };
        let value = match &entry.value {
            Node::Absent => return Ok(()),
            Node::Text(text) if text.is_empty() => return Ok(()),
            Node::List(tags) if key == "tags" => {
                let flat = tags.iter().all(|tag| !matches!(tag, Node::List(_) | Node::Map(_)));
                return flat.then_some(()).ok_or(refuse("a list of words"));
            }
            other => other.scalar().ok_or_else(|| {
                refuse("one value, not a list or a map").hint("put it in quotes if it is text")
            })?,
        };
        let keyword = |words: &[&'static str]| {
            words.iter().copied().find(|word| value.trim().eq_ignore_ascii_case(word))
        };
        match key {
            "source" => {
                let word = keyword(&["owner", "imported", "inferred", "peer"])
                    .ok_or_else(|| refuse("owner, imported, inferred or peer"))?;
                self.inferred_at = (word == "inferred").then(|| source.line(&entry.key));
            }
            "status" => {
                let word = keyword(&["active", "suggested"])
                    .ok_or_else(|| refuse("active or suggested"))?;
                self.suggested = word == "suggested";
            }
            "confidence" => match (keyword(&["high", "medium", "low"]), value.parse::<f64>()) {
                (Some(_), _) | (None, Ok(0.0..=1.0)) => {}
                _ => return Err(refuse("high, medium, low, or a number from 0 to 1")),
            },
            "verify_by" => {
                let date = value.trim().split(['T', 't', ' ']).next().unwrap_or_default();
                let date = Date::strptime("%Y-%m-%d", date);
                self.verify_by = Some(date.map_err(|_| refuse("a date such as 2027-06-01"))?);
            }
            "rough" => {
                self.rough = Some(value.trim().to_owned());
            }
            _ => {}
        }
        Ok(())
    }
}

pub(super) fn tags_in(yaml: &str) -> Vec<String> {
    let tree = YamlText::new("", if yaml.len() <= MAX_BYTES { yaml } else { "" }, 0).parse();
    tags_of(yaml, tree.as_ref().ok().and_then(Node::entries).unwrap_or_default())
}

/// The text counts too, since YAML takes the value of `tags: #private` for a comment.
fn tags_of(yaml: &str, entries: &[Entry]) -> Vec<String> {
    let listed = entries.iter().filter(|entry| tags::is_tags_key(&entry.key));
    let mut names = Vec::from_iter(listed.flat_map(|entry| tags::in_value(&entry.value)));
    names.extend(tags::in_text(yaml).iter().map(|tag| tag.name.to_owned()));
    names
}

fn restricts(value: &Node, options: &ReadOptions) -> bool {
    tags::in_value(value).iter().any(|name| options.restricted(name).next().is_some())
}

fn is_built_in(key: &str) -> bool {
    key.starts_with("x-") || KEYS.contains(&key) || NOTE_APP_KEYS.contains(&key)
}

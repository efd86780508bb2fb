//! Tells other apps' keys and values from slips for ours.

use super::{Frontmatter, KEYS, MAX_BYTES, SHARED_KEYS, is_built_in};
use crate::diagnostic::{Code, Diagnostic};
use crate::fact::fence;
use crate::fact::hiding::{self, Mark};
use crate::text;
use crate::yaml::{Entry, Node, YamlText};

/// A key that a note needs listed under `reading:`.
pub struct UnlistedKeys {
    /// In lower case.
    pub key: String,
    /// The key of ours, or the key that hides, which it may be a slip for.
    pub meant: Option<&'static str>,
    /// It reads as a switch that hides the note, and listing it would not make it one.
    pub seems_to_hide: bool,
}

pub fn keys_to_list(note: &[u8]) -> Vec<UnlistedKeys> {
    let keys = || {
        let text = text::decode("", note).ok()?;
        let (yaml, _) = fence::split("", &text).ok()?.frontmatter?;
        text::within_limit("", "", yaml.len(), MAX_BYTES).ok()?;
        let source = YamlText::new("", yaml, 0);
        let tree = source.parse().ok()?;
        let needs_listing = |entry: &Entry| {
            let key = entry.key.to_lowercase();
            if is_built_in(&key) {
                let is_foreign = SHARED_KEYS.contains(&&*key)
                    && Frontmatter::default().read(&source, &key, entry).is_err();
                return is_foreign.then_some(UnlistedKeys {
                    key,
                    meant: None,
                    seems_to_hide: false,
                });
            }
            let meant = misspelt(&key).or(says_suggested(entry).then_some("status"));
            Some(UnlistedKeys { seems_to_hide: seems_to_hide(&key, &entry.value), key, meant })
        };
        Some(tree.entries()?.iter().filter_map(needs_listing).collect())
    };
    keys().unwrap_or_default()
}

fn says_suggested(entry: &Entry) -> bool {
    entry.value.scalar().is_some_and(|value| hiding::word(value) == "suggested")
}

/// Either value counts: once `hide: false` had listed the key, a later `hide: true` would be served.
fn seems_to_hide(key: &str, value: &Node) -> bool {
    const STEMS: [&str; 10] = [
        "hide",
        "privacy",
        "suggest",
        "inferred",
        "unlisted",
        "internal",
        "exclude",
        "restricted",
        "visib",
        "personal",
    ];
    const SWITCHES: [&str; 10] = ["true", "false", "yes", "no", "y", "n", "on", "off", "1", "0"];
    match value {
        Node::Absent => false,
        Node::List(items) => items.iter().any(|item| seems_to_hide(key, item)),
        Node::Map(all) => all.iter().any(|it| seems_to_hide(&it.key.to_lowercase(), &it.value)),
        Node::Text(value) => {
            SWITCHES.contains(&&*hiding::word(value))
                && !is_hiding_word(key)
                && hiding::keys().chain(STEMS).any(|stem| key.contains(stem))
        }
    }
}

fn is_hiding_word(key: &str) -> bool {
    hiding::keys().any(|known| known == key.replace('_', "-"))
}

/// The key of ours, or the key that hides, which `key` looks like a misspelling of.
fn misspelt(key: &str) -> Option<&'static str> {
    const ORDINARY: [&str; 4] = ["tag", "publisher", "conference", "residence"];
    if is_built_in(key) || ORDINARY.contains(&key) || is_hiding_word(key) {
        return None;
    }
    let known = text::nearest(key, KEYS.into_iter().chain(hiding::keys()))?;
    // Two letters away from a short word lie many ordinary ones: `state`, `stars`, `course`.
    let slips = if known.len() >= 8 { 2 } else { 1 };
    (strsim::osa_distance(key, known) <= slips).then_some(known)
}

/// `suggested` or `inferred`, if another app's value of `status` or `source` may be a slip for it.
pub(super) fn near_miss(key: &str, value: &str) -> Option<&'static str> {
    let value = value.to_lowercase();
    let mut words = value.split(|c: char| !c.is_alphabetic()).filter(|_| !value.contains("://"));
    words.find_map(|word| {
        let meanings = [("status", "suggested", "suggest"), ("source", "inferred", "inferr")];
        let is_near = |&(own_key, meant, stem): &(&str, &str, &str)| {
            // `status: deferred` is two letters from `inferred`, and common.
            let slips = if key == own_key { 2 } else { 1 };
            strsim::osa_distance(word, meant) <= slips
                || (key == own_key && word.starts_with(stem))
                || (key == own_key && word.len() >= 5 && meant.starts_with(word))
        };
        meanings.into_iter().find(is_near).map(|(_, meant, _)| meant)
    })
}

/// `key` is the entry's, in lower case.
pub(super) fn unknown_key(source: &YamlText, key: &str, entry: &Entry) -> Diagnostic {
    let mark = hiding::of_node(key, &entry.value);
    let says_suggested = says_suggested(entry);
    let near = text::nearest(key, KEYS.into_iter())
        .filter(|known| strsim::osa_distance(key, known) <= 2)
        .filter(|known| !says_suggested || *known == "status");
    let keep_hidden = "to keep the fact hidden, write `status: suggested` in its place";
    let hint = match near {
        _ if mark == Mark::Hides => {
            format!("{keep_hidden}, or list `{key}` under `reading: other-keys:` in policy.yaml")
        }
        _ if mark == Mark::Unclear || is_hiding_word(misspelt(key).unwrap_or(key)) => {
            keep_hidden.to_owned()
        }
        _ if seems_to_hide(key, &entry.value) => keep_hidden.to_owned(),
        Some(known) => format!("did you mean `{known}`?"),
        None if says_suggested => keep_hidden.to_owned(),
        None => format!(
            "rename it `x-{key}`, or list it under `reading: other-keys:` in policy.yaml; to hide \
             a fact, give it `no` there"
        ),
    };
    let message = format!("unknown frontmatter key `{}`", entry.key);
    source.problem(&entry.key, Code::Field, message).hint(hint)
}

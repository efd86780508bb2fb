//! Tells other apps' keys and values from slips for ours.

use super::{Frontmatter, KEYS, MAX_BYTES, SHARED_KEYS, is_built_in};
use crate::disclosure::diagnostic::{Code, Diagnostic};
use crate::disclosure::hiding::{self, Mark};
use crate::disclosure::yaml::{Entry, Source};
use crate::disclosure::{fence, text};

/// A key that a note needs listed under `reading:`.
pub struct Unlisted {
    /// In lower case.
    pub key: String,
    /// The key of ours, or the key that hides, which it may be a slip for.
    pub meant: Option<&'static str>,
}

pub fn keys_to_list(note: &[u8]) -> Vec<Unlisted> {
    let keys = || {
        let text = text::decode("", note).ok()?;
        let (yaml, _) = fence::split("", &text).ok()?.frontmatter?;
        text::within_limit("", "", yaml.len(), MAX_BYTES).ok()?;
        let source = Source::new("", yaml, 0);
        let tree = source.parse().ok()?;
        let needs_listing = |entry: &Entry| {
            let key = entry.key.to_lowercase();
            if is_built_in(&key) {
                let is_foreign = SHARED_KEYS.contains(&&*key)
                    && Frontmatter::default().read(&source, &key, entry).is_err();
                return is_foreign.then_some(Unlisted { key, meant: None });
            }
            let meant = misspelt(&key).or(says_suggested(entry).then_some("status"));
            Some(Unlisted { key, meant })
        };
        Some(tree.entries()?.iter().filter_map(needs_listing).collect())
    };
    keys().unwrap_or_default()
}

fn says_suggested(entry: &Entry) -> bool {
    entry.value.scalar().is_some_and(|value| hiding::word(value) == "suggested")
}

/// The key of ours, or the key that hides, which `key` looks like a misspelling of.
fn misspelt(key: &str) -> Option<&'static str> {
    const ORDINARY: [&str; 3] = ["publisher", "conference", "residence"];
    if is_built_in(key)
        || ORDINARY.contains(&key)
        || hiding::keys().any(|known| known == key.replace('_', "-"))
    {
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
pub(super) fn unknown_key(source: &Source, key: &str, entry: &Entry) -> Diagnostic {
    let is_hiding_word = |word: &str| hiding::keys().any(|known| known == word.replace('_', "-"));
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

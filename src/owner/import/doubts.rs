//! Properties that might mean "private", and that would not hide a note in the vault.

use std::collections::BTreeSet;

use doss_gate::fact::{fence, frontmatter};
use doss_gate::text;
use doss_gate::yaml::{Node, YamlText};

/// A word that starts with one of these may say that a note is not for others.
const STEMS: [&str; 30] = [
    "priva",
    "privé",
    "privee",
    "prywat",
    "secre",
    "segret",
    "geheim",
    "confiden",
    "vertraul",
    "vertrouwel",
    "riservat",
    "personal",
    "persönl",
    "sensitiv",
    "sensib",
    "intern",
    "restrict",
    "classified",
    "unlisted",
    "hidden",
    "nsfw",
    "секрет",
    "личн",
    "приват",
    "конфиден",
    "非公開",
    "私密",
    "秘密",
    "机密",
    "비공개",
];
/// As a key, each of these says who may see a note.
const AUDIENCES: [&str; 9] = [
    "visib",
    "sichtbar",
    "audience",
    "access",
    "sharing",
    "shared",
    "classification",
    "security",
    "permission",
];
const PHRASES: [&str; 10] = [
    "only me",
    "me only",
    "just me",
    "only for",
    "eyes only",
    "not share",
    "not public",
    "t share",
    "nur ich",
    "nobody",
];
/// Words that leave the meaning of a key as it is: `privacy-level`, but not `secret-santa`.
const FILLERS: [&str; 9] =
    ["is", "x", "level", "status", "type", "note", "mode", "setting", "flag"];
/// Any other key that is switched on might be a word for "private", in some language.
const ORDINARY_SWITCHES: [&str; 22] = [
    "done",
    "completed",
    "finished",
    "favorite",
    "favourite",
    "starred",
    "pinned",
    "read",
    "watched",
    "archived",
    "active",
    "reviewed",
    "important",
    "featured",
    "toc",
    "math",
    "comments",
    "publish",
    "dg-publish",
    "published",
    "public",
    "share",
];
/// Their values say what a note is about, and are never a setting.
const DESCRIPTIVE: [&str; 7] =
    ["title", "aliases", "description", "rough", "evidence", "name", "permalink"];

/// Each doubtful property of `note`, as `key: value` in lower case. `is_settled` says of a key that
/// the vault takes it with any value, so that its being switched on is no reason for doubt.
pub fn of(note: &[u8], is_settled: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let text = text::decode("", note).unwrap_or_default();
    let Ok(parts) = fence::split("", &text) else { return BTreeSet::new() };
    let yaml =
        parts.frontmatter.map(|(yaml, _)| yaml).filter(|it| it.len() <= frontmatter::MAX_BYTES);
    let mut properties = Vec::new();
    if let Ok(tree) = YamlText::new("", yaml.unwrap_or_default(), 0).parse() {
        flatten("", &tree, &mut properties);
    }
    let is_unknown_switch = |key: &str, value: &str| {
        matches!(value, "true" | "yes" | "on")
            && !ORDINARY_SWITCHES.contains(&key)
            && !key.starts_with("x-")
            && !is_settled(key)
    };
    properties.retain(|(key, value)| is_doubtful(key, value) || is_unknown_switch(key, value));
    let logseq = text::lines(parts.body).filter_map(|line| line.split_once(":: "));
    let logseq =
        logseq.map(|(key, value)| (plain(key.trim_start_matches(['-', ' ', '\t'])), plain(value)));
    properties.extend(logseq.filter(|(key, value)| !key.contains(' ') && is_doubtful(key, value)));
    properties.iter().map(|(key, value)| format!("{key}: {value}")).collect()
}

fn flatten(key: &str, node: &Node, found: &mut Vec<(String, String)>) {
    match node {
        Node::List(items) => items.iter().for_each(|item| flatten(key, item, found)),
        Node::Map(entries) => entries.iter().for_each(|it| flatten(&it.key, &it.value, found)),
        _ => found.extend(node.scalar().map(|value| (plain(key), plain(value)))),
    }
}

fn plain(text: &str) -> String {
    text.trim().to_lowercase()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn is_doubtful(key: &str, value: &str) -> bool {
    let starts = |word: &str, stems: &[&str]| stems.iter().any(|stem| word.starts_with(stem));
    let is_setting = |word: &str| starts(word, &STEMS) || starts(word, &AUDIENCES);
    let is_open = matches!(value, "" | "false" | "public" | "everyone");
    let by_key = words(key).any(is_setting)
        && words(key).all(|word| is_setting(word) || FILLERS.contains(&word))
        && (!is_open || (value == "false" && starts(key, &AUDIENCES)));
    // As a tag, `private` has its meaning already, and `personal` is a subject.
    let by_value = !DESCRIPTIVE.contains(&key)
        && !matches!(key, "tags" | "tag")
        && words(value).count() <= 4
        && (words(value).all(|word| starts(word, &STEMS) || FILLERS.contains(&word))
            && words(value).any(|word| starts(word, &STEMS))
            || PHRASES.iter().any(|phrase| value.replace(['-', '_'], " ").contains(phrase)));
    by_key || by_value
}

#[test]
fn what_might_mean_private_is_told_from_an_ordinary_property() {
    let doubts = |line: &str| of(format!("---\n{line}\n---\nA\n").as_bytes(), |key| key == "gym");
    for line in "visibility: only me|Privacy: high|vertraulich: true|salainen: yes|shared: false|\
                 access_level: 2|status: Personal|meta: {who: me-only}|scope: [team, intern]"
        .split('|')
    {
        assert_eq!(doubts(line).len(), 1, "{line}");
    }
    for line in
        "mood: low|done: true|gym: true|secret-santa: Ana|visibility: public|private: false|\
                 title: Private|tags: [personal]|genre: personal finance|type: person|publish: true"
            .split('|')
    {
        assert_eq!(doubts(line).len(), 0, "{line}");
    }
    assert_eq!(
        of(b"- visibility:: only me\n- a", |_| false),
        ["visibility: only me".into()].into()
    );
}

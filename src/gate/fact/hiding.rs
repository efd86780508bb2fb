//! The keys and values by which other apps mark a note as not for others.

use crate::yaml::Node;

/// Each hides as a key whose value is true, and as the value of another key.
const PRIVATE: [&str; 5] = ["private", "secret", "confidential", "hidden", "draft"];
/// Each hides as a key whose value is false.
const PUBLIC: [&str; 4] = ["publish", "dg-publish", "public", "share"];
/// These hide with one value and serve with any other: `published` often holds a date.
const PUBLISHED: &str = "published";
const SENSITIVE: &str = "sensitive";
/// Their values say what a note is about, not who may see it.
const DESCRIPTIVE: [&str; 3] = ["tags", "type", "title"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Serves,
    Hides,
    /// The key takes true or false, and has neither.
    Unclear,
}

/// What `key: value` says of its note. `key` is in lower case.
pub fn of_text(key: &str, value: &str) -> Mark {
    let (key, value) = (&*key.replace('_', "-"), &*word(value));
    let hides_if = |hides| if hides { Mark::Hides } else { Mark::Serves };
    match value {
        _ if PRIVATE.contains(&value) => hides_if(!DESCRIPTIVE.contains(&key)),
        "true" | "false" if PRIVATE.contains(&key) => hides_if(value == "true"),
        "true" | "false" if PUBLIC.contains(&key) => hides_if(value == "false"),
        _ if is_switch(key) => Mark::Unclear,
        "false" | "no" | "off" => hides_if(key == PUBLISHED),
        "true" | "yes" | "on" => hides_if(key == SENSITIVE),
        _ => Mark::Serves,
    }
}

/// The same for a YAML value. A list or a map hides if anything in it does.
pub fn of_node(key: &str, value: &Node) -> Mark {
    let inside = match value {
        Node::List(_) | Node::Map(_) if is_switch(key) => Some(Mark::Unclear),
        Node::List(items) => items.iter().map(|item| of_node(key, item)).max(),
        Node::Map(entries) => {
            entries.iter().map(|entry| of_node(&entry.key.to_lowercase(), &entry.value)).max()
        }
        _ => Some(of_text(key, value.scalar().unwrap_or_default())),
    };
    inside.unwrap_or(Mark::Serves)
}

/// Whether `key: value` in a body, where it has no effect, was meant to hide the note.
pub fn was_meant_to_hide(key: &str, value: &str) -> bool {
    let value = word(value);
    matches!((key, &*value), ("status", "suggested") | ("source", "inferred"))
        || of_text(key, &value) == Mark::Hides
}

fn is_switch(key: &str) -> bool {
    let key = &*key.replace('_', "-");
    PRIVATE.contains(&key) || PUBLIC.contains(&key)
}

/// Every key that can hide a note by its name.
pub fn keys() -> impl Iterator<Item = &'static str> {
    PRIVATE.into_iter().chain(PUBLIC).chain([PUBLISHED, SENSITIVE])
}

/// A value without the quotes, link brackets or tag sign around it, in lower case.
pub fn word(value: &str) -> String {
    value.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase()
}

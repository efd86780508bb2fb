//! What `policy.yaml` and `local/access.yaml` share: limits, sections and level words.

use std::borrow::Cow;

use crate::diagnostic::{Code, Diagnostic};
use crate::text;
use crate::yaml::{Entry, Node, Scalar, YamlText};

pub const MAX_BYTES: usize = 1 << 20;

pub fn decode<'a>(path: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Diagnostic> {
    text::within_limit(path, "the file", bytes.len(), MAX_BYTES)?;
    let text = text::decode(path, bytes)?;
    text::refuse_conflict_markers(path, &text)?;
    Ok(text)
}

/// The entries under each of the top-level keys `names`. Another key is an error with `code`.
pub fn sections<'t, const N: usize>(
    source: &YamlText,
    tree: &'t Node,
    names: [&str; N],
    code: Code,
) -> Result<[&'t [Entry<'t>]; N], Vec<Diagnostic>> {
    let expected = names.map(|name| format!("`{name}:`")).join(" and ");
    let top = tree.entries().ok_or_else(|| {
        Diagnostic::new(source.path, Code::Yaml, format!("the file must be a map of {expected}"))
    })?;
    let mut found = [&[][..]; N];
    let mut problems = Vec::new();
    for Entry { key, value } in top.iter().filter(|entry| !entry.key.starts_with("x-")) {
        match (names.iter().position(|name| key == name), value.entries()) {
            (Some(index), Some(entries)) => found[index] = entries,
            (Some(_), None) => problems.push(
                source
                    .problem(key, Code::Yaml, format!("`{key}` must be a map"))
                    .hint("put each group on an indented line of its own, as `name: …`"),
            ),
            (None, _) => problems.push(
                source
                    .problem(key, code, format!("unknown top-level key `{key}`"))
                    .hint(format!("the file holds only {expected}; did a rule lose its indent?")),
            ),
        }
    }
    if problems.is_empty() { Ok(found) } else { Err(problems) }
}

/// `word` is in lower case. YAML tools rewrite `no` as `false`.
pub fn means_no(word: &str) -> bool {
    matches!(word, "no" | "false" | "off" | "none")
}

/// The problem with a rule whose value is not a level.
pub fn bad_level(source: &YamlText, rule: &Entry, code: Code) -> Diagnostic {
    let message = match (&rule.value, rule.value.scalar().unwrap_or_default()) {
        (Node::List(_) | Node::Map(_), _) => format!("`{}` needs one level, not a nest", rule.key),
        (_, "") => format!("`{}` has no level", rule.key),
        (_, typed) => format!("`{typed}` is not a level"),
    };
    source.problem(&rule.key, code, message)
}

pub fn undefined_group<'g>(
    source: &YamlText,
    name: &Scalar,
    code: Code,
    defined: impl Iterator<Item = &'g str>,
) -> Diagnostic {
    let hint = match text::near_miss(name, defined) {
        Some(near) => format!("did you mean `{near}`?"),
        None => "add it under `groups:` in policy.yaml, or indent it if it is a rule".to_owned(),
    };
    source.problem(name, code, format!("the policy has no group `{name}`")).hint(hint)
}

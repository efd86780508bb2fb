//! What the Go tool, on another device of the same vault, accepts and how it reads it.

use super::diagnostic::{Code, Diagnostic};
use super::fence::Parts;
use super::frontmatter::Frontmatter;
use super::names;

pub fn is_requester(id: &str) -> bool {
    let (platform, id) = id.split_once(':').unwrap_or_default();
    platform.starts_with(|c: char| c.is_ascii_lowercase())
        && names::is_plain(platform)
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(is_id_char)
}

fn is_id_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '@' | '-')
}

pub fn is_topic(topic: &str) -> bool {
    !topic.starts_with("self/")
        && topic.split('/').all(|part| names::is_plain(part) && !matches!(part, "." | ".."))
}

/// The nearest id that the Go tool accepts in a ledger line.
pub fn fold_requester((platform, id): (&str, &str)) -> String {
    let id: String = id.chars().map(|c| if is_id_char(c) { c } else { '_' }).collect();
    let lead = if id.starts_with(|c: char| c.is_ascii_alphanumeric()) { "" } else { "x" };
    format!("{platform}:{lead}{id}")
}

/// The nearest topic that the Go tool accepts in a ledger line.
pub fn fold_topic(topic: &str) -> String {
    let fold = |part: &str| match part {
        "" | "." | ".." => "_".to_owned(),
        _ => part.chars().map(|c| if names::is_plain_char(c) { c } else { '_' }).collect(),
    };
    let folded = topic.split('/').map(fold).collect::<Vec<_>>().join("/");
    if folded.starts_with("self/") { format!("_{folded}") } else { folded }
}

/// A warning that the Go tool refuses `what`.
pub fn refuses(path: &str, what: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(path, Code::WarnPortable, format!("the Go doss refuses {what}"))
}

/// A warning that the Go tool leaks because of `what`.
pub fn discloses_more(path: &str, what: impl std::fmt::Display) -> Diagnostic {
    let message = format!("the Go doss would disclose more: {what}");
    Diagnostic { may_leak: true, ..Diagnostic::new(path, Code::WarnPortable, message) }
}

pub fn file_name(area: &str, path: &str) -> Option<Diagnostic> {
    (!path.split('/').all(names::is_plain)).then(|| {
        refuses(&format!("{area}/{path}"), "this name")
            .hint("if another device runs it, use only a-z, 0-9, `.`, `_` and `-`")
    })
}

pub(super) fn fact(
    path: &str,
    bytes: &[u8],
    parts: &Parts,
    front: &Frontmatter,
) -> Option<Diagnostic> {
    let same_frontmatter = parts.frontmatter.is_some() == go_body(bytes).is_some();
    if !same_frontmatter || go_body(bytes).unwrap_or(bytes) != parts.body.as_bytes() {
        let warning = match parts.frontmatter {
            Some(_) if !same_frontmatter => discloses_more(
                path,
                "it misses this frontmatter, so it serves it as text and ignores `status`",
            ),
            _ => Diagnostic::new(path, Code::WarnPortable, "the Go doss reads this differently"),
        };
        return Some(warning.hint(
            "save it as UTF-8 with no byte-order mark, with any frontmatter first, between \
             lines of exactly `---`",
        ));
    }
    let (key, line) = front.unportable.as_ref()?;
    Some(refuses(path, format_args!("`{key}` as it is written here")).at(*line).hint(
        "if another device runs it, use its lower-case keys and words, quote `rough`, bracket \
         `tags`, and prefix other keys with `x-`",
    ))
}

/// The body, if the Go tool finds frontmatter above it.
fn go_body(bytes: &[u8]) -> Option<&[u8]> {
    fn after_line_end(rest: &[u8]) -> Option<&[u8]> {
        rest.strip_prefix(b"\n").or(rest.strip_prefix(b"\r\n"))
    }
    let inside = after_line_end(bytes.strip_prefix(b"---")?)?;
    let rest = &inside[memchr::memmem::find(inside, b"\n---")? + 4..];
    if rest.is_empty() { Some(rest) } else { after_line_end(rest) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folding_reaches_the_go_alphabet_and_leaves_it_alone() {
        assert_eq!(fold_requester(("kordi", "pedro")), "kordi:pedro");
        assert_eq!(fold_requester(("matrix", "@p:example.org")), "matrix:x@p_example.org");
        assert_eq!(fold_topic("work/role"), "work/role");
        for topic in ["self/a", "地址", "home address", "a//b", "a/.."] {
            assert!(!is_topic(topic) && is_topic(&fold_topic(topic)), "{topic}");
        }
    }
}

//! What a file's name alone says about it.

use crate::diagnostic::{Code, Diagnostic};

pub const MAX_DEPTH: usize = 64;

/// Editor and sync debris: never served, never an error.
pub fn is_ignored(name: &str) -> bool {
    name.starts_with('.')
        || is_backup(name)
        || (name.starts_with('#') && name.ends_with('#'))
        || name.eq_ignore_ascii_case("Thumbs.db")
        || name.eq_ignore_ascii_case("desktop.ini")
        || is_conflict_copy(name)
}

/// A name that an editor parks a file under while it saves.
pub fn is_backup(name: &str) -> bool {
    name.ends_with('~') || strip_suffix(name, ".tmp").or(strip_suffix(name, ".swp")).is_some()
}

pub fn is_conflict_copy(name: &str) -> bool {
    name.contains(".sync-conflict-")
        || (name.contains(' ') && name.to_ascii_lowercase().contains("conflicted copy"))
}

/// Whether `name` is a sync tool's conflict copy of the file `<stem>.yaml`.
pub fn is_conflict_copy_of(name: &str, stem: &str) -> bool {
    is_conflict_copy(name) && !is_backup(name) && name.to_ascii_lowercase().starts_with(stem)
}

/// Whether `name` may be some tool's copy of the file `<stem>.yaml`. Tools name copies in every
/// language, so any YAML file with `stem` as a word counts, unless a person has marked it as theirs.
pub fn is_copy_of_rule_file(name: &str, stem: &str) -> bool {
    const BY_HAND: [&str; 6] = ["draft", "new", "old", "bak", "backup", "example"];
    if is_conflict_copy_of(name, stem) {
        return true;
    }
    let name = name.to_lowercase();
    let parts = Vec::from_iter(words(&name));
    let Some(extension) = parts.iter().rposition(|word| matches!(*word, "yaml" | "yml")) else {
        return false;
    };
    // A further extension makes it another kind of file, unless it is the mark of a copy.
    let is_yaml = parts[extension + 1..].last().is_none_or(|last| is_copy_word(last));
    // Any further word may be part of a host's name, as in `policy-new-laptop.yaml`.
    let mut added = parts[..extension].iter().filter(|word| **word != stem && !is_number(word));
    let is_by_hand =
        added.next().is_some_and(|word| BY_HAND.contains(word)) && added.next().is_none();
    name.split(|c: char| !c.is_ascii_alphabetic()).any(|word| word == stem)
        && name != format!("{stem}.yaml")
        && is_yaml
        && !(is_by_hand || name.starts_with(['.', '#']) || is_backup(&name))
}

fn is_copy_word(word: &str) -> bool {
    word.trim_end_matches(char::is_numeric) == "copy"
        || word.starts_with("conflict")
        || is_number(word)
}

/// Digits, or a time stamp such as `20260102t070858z`.
fn is_number(word: &str) -> bool {
    word.starts_with(char::is_numeric) && word.chars().all(|c| c.is_numeric() || "tz".contains(c))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// The alphabet of groups and device ids, and of every file name in the Go tool.
pub fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.chars().all(is_plain_char)
}

pub fn is_plain_char(c: char) -> bool {
    matches!(c, 'a'..='z' | '0'..='9' | '.' | '_' | '-')
}

/// Whether a rule can name a folder, or a file without its `.md`, that is called `name`.
pub fn can_name(name: &str) -> bool {
    !matches!(name.trim(), "" | "." | "..")
        && !is_wildcard(name.trim())
        && !name.contains(|c: char| c == '\\' || c.is_control())
}

pub(crate) fn is_wildcard(name: &str) -> bool {
    matches!(name, "*" | "**")
}

/// Any file but a Markdown one.
pub fn is_attachment(path: &str) -> bool {
    strip_markdown_extension(path).is_none()
}

pub fn strip_markdown_extension(name: &str) -> Option<&str> {
    strip_suffix(name, ".md")
}

fn strip_suffix<'a>(name: &'a str, suffix: &str) -> Option<&'a str> {
    let (stem, end) = name.split_at_checked(name.len().checked_sub(suffix.len())?)?;
    end.eq_ignore_ascii_case(suffix).then_some(stem)
}

/// Why an entry in `self/`, `peers/` or `notes/` is not opened as a fact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Name,
    /// It is no fact, and no fault either.
    Attachment,
    /// A symlink, FIFO, socket or device.
    Special,
    TooDeep,
    Unlistable,
}

impl Refusal {
    /// Judges a regular file or a folder, `depth` folders below its area.
    pub fn by_name(name: &[u8], is_folder: bool, depth: usize) -> Option<Self> {
        match str::from_utf8(name) {
            Ok(name) if name.contains(char::is_control) => Some(Self::Name),
            Ok(name) if is_folder && !can_name(name) => Some(Self::Name),
            Ok(_) if is_folder => (depth >= MAX_DEPTH).then_some(Self::TooDeep),
            Ok(name) => match strip_markdown_extension(name) {
                Some(stem) => (!can_name(stem)).then_some(Self::Name),
                None => Some(Self::Attachment),
            },
            Err(_) => Some(Self::Name),
        }
    }

    pub fn diagnostic(self, path: &str) -> Diagnostic {
        let (code, message, hint) = match self {
            Self::Name => (
                Code::Name,
                "no rule could name this: it is blank or `*`, or holds `\\`, a control character \
                 or bytes that are not UTF-8",
                "rename it",
            ),
            Self::Attachment => {
                (Code::Ext, "this is an attachment, and no fact", "name a .md file")
            }
            Self::Special => (
                Code::Link,
                "this is a symlink or a special file, which is never followed or opened",
                "put a regular file or folder in its place",
            ),
            Self::TooDeep => {
                (Code::Size, "the folder is past the limit of 64 folders deep", "move it higher up")
            }
            Self::Unlistable => (Code::Read, "the folder cannot be read", "check its permissions"),
        };
        Diagnostic::new(path, code, message).hint(hint)
    }
}

//! What doss keeps for every device: holds, moves and the owner's decisions.
//!
//! A record is a JSON line with a `topic`. Each file holds records of one kind, has a random name
//! and is never edited, so any tool merges them without conflict. The files pass for notes, since
//! older tools refuse a vault with any other new kind of file.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::topic::Topic;
use doss_gate::{fact, text};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::folder::Folder;

pub const FOLDER: &str = "notes/doss";
/// Hexadecimal digits at the end of a file's name.
const RANDOM_DIGITS: usize = 16;

/// What `doss mv` did. Both paths are in `self/`, and name a file or a folder.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Move {
    /// Microseconds since 1970, which put one device's moves in order.
    pub at: i64,
    pub from: String,
    pub topic: String,
    /// The rules that came with it, which are no decision on a hold.
    pub rules: BTreeSet<String>,
}

impl Move {
    pub const KIND: &str = "moves";
}

/// Every move on record, in order of time, as its old and new topic.
pub struct Moves(Vec<[Topic; 2]>);

impl Moves {
    /// If a record is damaged, no move is known.
    pub fn read(root: &Folder) -> Self {
        let mut moves = read::<Move>(root, Move::KIND).unwrap_or_default();
        moves.sort();
        let named = moves.iter().filter(|it| !it.from.is_empty());
        Self(named.map(|it| [&it.from, &it.topic].map(|path| Topic::of_file(path))).collect())
    }

    /// The latest name that moves may have given the fact at `topic`, of those that `fit`.
    pub fn follow(&self, topic: &Topic, fit: impl Fn(&Topic) -> bool) -> Option<Topic> {
        /// Moving a folder into its own former parent, again and again, makes ever more names.
        const MOST_NAMES: usize = 64;
        let mut names = vec![topic.clone()];
        for [from, to] in &self.0 {
            let moved = names.iter().take(MOST_NAMES).filter(|name| name.is_within(from));
            let moved = moved.map(|name| [to.as_str(), &name.as_str()[from.as_str().len()..]]);
            let moved = Vec::from_iter(moved.map(|parts| Topic::of_folder(&parts.concat())));
            names.retain(|name| !moved.contains(name));
            names.extend(moved);
        }
        names.into_iter().rfind(|name| name != topic && fit(name))
    }
}

/// The kind of the records in the file at `path`, which is relative to the vault's root.
pub fn kind_of(path: &[u8]) -> Option<&str> {
    let name = str::from_utf8(path).ok()?.strip_prefix(FOLDER)?.strip_prefix('/')?;
    let (kind, random) = name.strip_suffix(".md")?.rsplit_once('-')?;
    let is_random =
        random.len() == RANDOM_DIGITS && random.bytes().all(|it| it.is_ascii_hexdigit());
    (is_random && kind.bytes().all(|it| it.is_ascii_lowercase())).then_some(kind)
}

pub fn is_path(path: &[u8]) -> bool {
    kind_of(path).is_some()
}

/// The paths and contents of new files that hold `records`. None is too long for a note.
pub fn files<T: Serialize>(kind: &str, records: &[T]) -> Result<Vec<(String, Vec<u8>)>> {
    let mut lines = Vec::new();
    for record in records {
        lines.push(serde_json::to_string(record)? + "\n");
    }
    let mut files = Vec::<(String, Vec<u8>)>::new();
    for line in lines {
        match files.last_mut().filter(|(_, bytes)| bytes.len() + line.len() <= fact::MAX_BYTES) {
            Some((_, bytes)) => bytes.extend(line.as_bytes()),
            None => {
                let random = crate::random::hex(8)?;
                files.push((format!("{FOLDER}/{kind}-{random}.md"), line.into()));
            }
        }
    }
    Ok(files)
}

pub fn add<T: Serialize>(root: &Folder, kind: &str, records: &[T]) -> Result<()> {
    files(kind, records)?.iter().try_for_each(|(path, bytes)| save(root, path, bytes))
}

pub fn save(root: &Folder, path: &str, bytes: &[u8]) -> Result<()> {
    let folder = root.make_folder(FOLDER, 0o755).map_err(std::io::Error::from);
    folder.and_then(|_| root.replace(path, bytes)).with_context(|| format!("cannot write {path}"))
}

/// The paths of the files of this kind on disk.
pub fn paths(root: &Folder, kind: &str) -> Result<Vec<String>, Diagnostic> {
    if root.stat(FOLDER).is_err() {
        return Ok(Vec::new());
    }
    let names = root.names_in(FOLDER).map_err(|failure| failure.diagnostic(FOLDER))?;
    let paths = names.iter().map(|name| format!("{FOLDER}/{name}"));
    Ok(paths.filter(|path| kind_of(path.as_bytes()) == Some(kind)).collect())
}

pub fn bytes(root: &Folder, path: &str) -> Result<Vec<u8>, Diagnostic> {
    /// One record can name every group of a policy.
    const MAX_BYTES: usize = 16 << 20;
    Ok(root.read(path, MAX_BYTES).map_err(|failure| failure.diagnostic(path))?.bytes)
}

pub fn read_file<T: DeserializeOwned>(root: &Folder, path: &str) -> Result<Vec<T>, Diagnostic> {
    parse(path, &bytes(root, path)?)
}

/// Every record of this kind on disk, in no order.
pub fn read<T: DeserializeOwned>(root: &Folder, kind: &str) -> Result<Vec<T>> {
    let mut records = Vec::new();
    for path in paths(root, kind).map_err(|problem| anyhow::anyhow!("{problem}"))? {
        records.extend(read_file(root, &path).map_err(|problem| anyhow::anyhow!("{problem}"))?);
    }
    Ok(records)
}

/// `path` only labels the error.
pub fn parse<T: DeserializeOwned>(path: &str, bytes: &[u8]) -> Result<Vec<T>, Diagnostic> {
    let text = text::decode(path, bytes)?;
    let records = serde_json::Deserializer::from_str(&text).into_iter();
    records.collect::<Result<_, _>>().map_err(|error| {
        Diagnostic::new(path, Code::Read, "doss wrote this record, and it has been changed")
            .at(error.line())
            .hint("restore the file with git, or delete it")
    })
}

/// The file with nothing left in it of the topics that are `erased`. A record about another topic
/// stays in force, and only stops naming where its text came from.
pub fn without(bytes: &[u8], erased: &dyn Fn(&Topic) -> bool) -> Vec<u8> {
    let names = |record: &Value, key: &str| {
        record[key].as_str().is_some_and(|path| erased(&Topic::of_file(path)))
    };
    let mut kept = Vec::new();
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        match serde_json::from_slice::<Value>(line) {
            Ok(record) if names(&record, "topic") => {}
            Ok(mut record) if names(&record, "from") => {
                record["from"] = "".into();
                kept.extend(format!("{record}\n").into_bytes());
            }
            _ => kept.extend(line),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use doss_gate::fact::Fact;
    use serde_json::json;

    use super::*;

    #[test]
    fn any_number_of_records_is_kept_in_sound_notes_and_read_back() {
        let dir = tempfile::tempdir().unwrap();
        let root = Folder::open_root(dir.path()).unwrap();
        assert!(read::<Value>(&root, "seen").unwrap().is_empty());
        let records = Vec::from_iter((0..9000).map(|n| json!({"topic": format!("work/é {n}")})));
        add(&root, "seen", &records).unwrap();
        add(&root, "moves", &records[..1]).unwrap();
        root.replace("notes/doss/seen-ideas.md", b"The owner's own note").unwrap();

        let files = paths(&root, "seen").unwrap();
        assert_eq!(files.len(), 2);
        for path in files {
            let bytes = std::fs::read(dir.path().join(&path)).unwrap();
            assert!(Fact::parse(&path, &bytes, &Default::default()).is_ok());
        }
        assert_eq!(read::<Value>(&root, "seen").unwrap().len(), records.len());
    }

    #[test]
    fn a_record_reads_the_same_with_other_line_ends_and_a_damaged_one_is_named() {
        let read = |text: &str| parse::<Value>("a.md", text.as_bytes());
        assert_eq!(read("\u{feff}{}\r\n\r\n{}\r\n").unwrap().len(), 2);
        assert_eq!(read("{}\n{\"topic\n").unwrap_err().path, "a.md");
    }

    #[test]
    fn erasing_a_topic_drops_its_records_and_its_name_in_others() {
        let file = "{\"topic\":\"pay\",\"id\":\"1\"}\n{\"from\":\"Pay.md\",\"topic\":\"x\"}\n";
        let kept = without(file.as_bytes(), &|topic| topic.as_str() == "pay");
        assert_eq!(str::from_utf8(&kept).unwrap(), "{\"from\":\"\",\"topic\":\"x\"}\n");
    }
}

//! What else holds a fact's text, or a hash of it: doss's own records and caches, and the copies
//! that syncs and editors leave beside its file.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use doss_engine::vault::folder::{self, Failure, Kind};
use doss_engine::vault::holds::{recorded, seen};
use doss_engine::vault::ledger::texts::KeptText;
use doss_engine::vault::ledger::{self, texts};
use doss_engine::vault::{decisions, drafts, records};
use doss_gate::names;
use doss_gate::topic::Topic;
use serde_json::Value;

use super::history::Paths;
use super::holds;
use crate::git::repo::{self, Repo};
use crate::sync::tombstone::Tombstone;

const IMPORTS: &str = "local/import";
/// The files in these folders say what each of their entries is about.
const FOLDERS: [&str; 6] =
    [ledger::FOLDER, texts::FOLDERS[0], texts::FOLDERS[1], records::FOLDER, IMPORTS, seen::FOLDER];
/// These are made again when they are needed.
const CACHES: [&str; 4] = ["local/search", "local/cache", "local/review", "local/sync.index"];
/// In git's own folder: the last commits and messages that it dealt with, and settled conflicts.
const GIT_NOTES: [&str; 5] =
    ["ORIG_HEAD", "FETCH_HEAD", "AUTO_MERGE", "COMMIT_EDITMSG", "rr-cache"];

pub fn may_lie_within(folder: &[u8]) -> bool {
    FOLDERS.iter().any(|it| Path::new(it).starts_with(repo::as_path(folder)))
}

pub fn is_path(path: &[u8]) -> bool {
    let folder = folder::split_last(path).map_or(&b""[..], |(folder, _)| folder);
    ledger::is_ledger_path(path) || FOLDERS.iter().any(|it| it.as_bytes() == folder)
}

/// These lines of the file at `path`, without what they say of the forgotten fact's text.
pub fn without(path: &[u8], lines: &[u8], tombstone: &Tombstone) -> Vec<u8> {
    match records::kind_of(path) {
        Some(recorded::KIND) => holds::without(path, lines, tombstone),
        // A decision names its hold by the old id, and without it the fact is only held again.
        None | Some(decisions::KIND) => filter(path, lines, &|topic| tombstone.had(topic)),
        Some(_) => filter(path, lines, &|topic| tombstone.had_last(topic)),
    }
}

fn holds_texts(path: &[u8]) -> bool {
    texts::FOLDERS.iter().any(|folder| path.starts_with(folder.as_bytes()))
}

fn filter(path: &[u8], lines: &[u8], is_forgotten: &dyn Fn(&Topic) -> bool) -> Vec<u8> {
    if holds_texts(path) {
        texts::without(lines, is_forgotten)
    } else if ledger::is_ledger_path(path) {
        ledger::without_texts(lines, is_forgotten)
    } else if path.starts_with(IMPORTS.as_bytes()) {
        imports_without(lines, is_forgotten).unwrap_or_else(|| lines.into())
    } else {
        records::without(lines, is_forgotten)
    }
}

/// The note stays on record, so that the next import does not bring it back.
fn imports_without(record: &[u8], is_forgotten: &dyn Fn(&Topic) -> bool) -> Option<Vec<u8>> {
    let mut record: Value = serde_json::from_slice(record).ok()?;
    for note in record.get_mut("notes")?.as_object_mut()?.values_mut() {
        if is_forgotten(&Topic::of_file(note["place"].as_str()?)) && note["version"].is_object() {
            note["version"]["sha256"] = "".into();
            note["version"]["size"] = 0.into();
        }
    }
    serde_json::to_vec(&record).ok()
}

/// Visits each such file on disk, with its contents.
fn each_file(repo: &Repo, mut visit: impl FnMut(&str, &[u8]) -> Result<()>) -> Result<()> {
    ledger::settle(&repo.vault)?;
    let _no_appends = ledger::Lock::take(&repo.root)?;
    ledger::spares::release(&repo.root, |_| true)?;
    let mut paths = vec![ledger::LEGACY.to_owned()];
    for folder in FOLDERS.iter().filter(|folder| repo.root.stat(folder).is_ok()) {
        let names = repo.root.names_in(folder).map_err(io::Error::from)?;
        paths.extend(names.iter().map(|name| format!("{folder}/{name}")));
    }
    for path in paths.iter().filter(|path| repo.root.kind(path).is_ok_and(|it| it == Kind::File)) {
        visit(path, &repo.root.read(path, usize::MAX - 1).map_err(io::Error::from)?.bytes)?;
    }
    Ok(())
}

/// Every topic that those files say anything about.
pub fn topics(repo: &Repo) -> Result<BTreeSet<Topic>> {
    let topics = RefCell::new(BTreeSet::new());
    let note = |topic: &Topic| {
        topics.borrow_mut().insert(topic.clone());
        false
    };
    each_file(repo, |path, lines| {
        filter(path.as_bytes(), lines, &note);
        Ok(())
    })?;
    Ok(topics.into_inner())
}

pub fn kept_texts(repo: &Repo) -> Result<Vec<KeptText<'static>>> {
    let mut kept = Vec::new();
    each_file(repo, |path, lines| {
        if holds_texts(path.as_bytes()) {
            kept.extend(lines.split(|&byte| byte == b'\n').filter_map(KeptText::parse));
        }
        Ok(())
    })?;
    Ok(kept)
}

/// Call it once the fact's files are gone, so that no further read of them is recorded.
pub fn erase(repo: &Repo, tombstone: &Tombstone) -> Result<()> {
    drafts::clear(&repo.root, usize::MAX);
    each_file(repo, |path, old| {
        match without(path.as_bytes(), old, tombstone) {
            new if new == old => Ok(()),
            new if new.is_empty() => repo.root.remove(path),
            new => repo.root.replace(path, &new),
        }
        .with_context(|| format!("cannot write {path}"))
    })
}

/// Call it once the history is rewritten, from which a running server may fill them again.
pub fn drop_caches(repo: &Repo) -> Result<()> {
    let caches = CACHES.map(|path| repo.vault.path().join(path));
    caches.into_iter().chain(GIT_NOTES.map(|name| repo.git.path().join(name))).try_for_each(
        |path| {
            let removed = match path.symlink_metadata() {
                Ok(found) if found.is_dir() => fs::remove_dir_all(&path),
                Ok(_) => fs::remove_file(&path),
                Err(_) => Ok(()),
            };
            removed.with_context(|| format!("cannot delete {}", path.display()))
        },
    )
}

/// The conflict copies, backups and swap files of these files.
pub fn copies(repo: &Repo, originals: &Paths) -> Result<Paths> {
    let mut copies = Paths::new();
    for (parent, original) in originals.iter().filter_map(|path| folder::split_last(path)) {
        let listed = match repo.root.folder(parent) {
            Err(Failure::Missing) => continue,
            folder => folder.map_err(io::Error::from)?.list()?,
        };
        for (name, _) in listed.iter().filter(|(_, kind)| *kind == Kind::File) {
            if is_copy(&name.to_string_lossy(), &String::from_utf8_lossy(original)) {
                copies.insert([parent, b"/", name.as_bytes()].concat());
            }
        }
    }
    Ok(copies)
}

fn is_copy(name: &str, original: &str) -> bool {
    let stem = names::strip_markdown_extension(original).unwrap_or(original);
    let of_tool = name.strip_prefix(stem).is_some_and(|rest| {
        rest.starts_with(".sync-conflict-")
            || rest
                .strip_prefix(" (")
                .and_then(|it| it.split(')').next())
                .is_some_and(names::is_conflict_copy)
    });
    let of_editor = name.trim_start_matches(['.', '#']).strip_prefix(original);
    names::is_ignored(name)
        && (of_tool || of_editor.is_some_and(|it| !it.starts_with(char::is_alphanumeric)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_copies_of_that_very_file_are_taken_for_its_own() {
        for copy in [
            "pay.md (conflicted copy 1)",
            "pay (Ana's conflicted copy 2026-01-31).md",
            "pay.sync-conflict-20260131-090000-ABCDEFG.md",
            "pay.md~",
            ".pay.md.swp",
            "#pay.md#",
        ] {
            assert!(is_copy(copy, "pay.md"), "{copy}");
        }
        for other in [
            "pay.md",
            "pay (old).md",
            "pay (old) (conflicted copy 1).md",
            "payroll.md (conflicted copy 1)",
            "pay day.md~",
            ".pay.mdx.swp",
        ] {
            assert!(!is_copy(other, "pay.md"), "{other}");
        }
    }
}

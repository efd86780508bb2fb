//! Which faults keep a file from its backup: only those that would harm another device. Any other
//! file is synced, and each device withholds it for itself.

use anyhow::Result;
use doss_engine::vault::survey::Survey;
use doss_engine::vault::{AREAS, LOCAL, devices, ledger};
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::names::Refusal;
use doss_gate::policy::reading::ReadOptions;
use doss_gate::{fact, text};
use git2::Tree;
use rustix::fs::FileType;

use crate::git::repo::{self, Repo, Version};
use crate::sync::formats;
use crate::sync::selection::Selection;

pub fn keeps_back(fault: &Diagnostic) -> bool {
    let top = fault.path.split('/').next().unwrap_or_default();
    // Some filesystems take two spellings for one name, and some refuse a name that is not UTF-8.
    let reserved = [LOCAL, ledger::FOLDER, devices::FOLDER, doss_gate::policy::PATH];
    match fault.code {
        _ if !fault.is_error() => false,
        _ if fault.path.contains(char::REPLACEMENT_CHARACTER) => true,
        Code::Layout => AREAS.iter().chain(&reserved).any(|name| name.eq_ignore_ascii_case(top)),
        Code::Case | Code::Conflict | Code::Link | Code::Read | Code::Unsettled => true,
        _ => !AREAS.contains(&top),
    }
}

/// What is wrong with a changed file that is not to be read at all.
pub fn before_reading(repo: &Repo, name: &str) -> Option<Diagnostic> {
    let stat = repo.root.stat(name).ok().filter(|_| !ledger::is_ledger_path(name.as_bytes()))?;
    if FileType::from_raw_mode(stat.st_mode) == FileType::Symlink && !name.starts_with('.') {
        return Some(Refusal::Special.diagnostic(name));
    }
    if !repo::is_valid_path(name.as_bytes()) {
        return Some(
            Diagnostic::new(name, Code::Layout, "git refuses this name").hint("rename it"),
        );
    }
    let size = text::within_limit(name, "the file", stat.st_size as usize, fact::MAX_STORED_BYTES);
    size.err().map(|problem| problem.hint("move it out of the vault"))
}

/// `check` does not read the root's own files, and does not know what a file held before.
pub fn of_change(
    repo: &Repo,
    name: &str,
    head: Option<&Tree>,
    version: Option<Version>,
) -> Result<Option<Diagnostic>> {
    const MOST_IF_BLANK: i64 = 1024;
    let is_short = || repo.root.stat(name).is_ok_and(|stat| stat.st_size <= MOST_IF_BLANK);
    let is_in_root = !name.contains('/');
    if ledger::is_ledger_path(name.as_bytes()) || version.is_none() || !(is_in_root || is_short()) {
        return Ok(None);
    }
    let [old, new] = repo.texts([repo::version_in(head, name.as_bytes()), version])?;
    // A crash, a full disk or a cloud folder empties a file far more often than its owner does.
    let is_blank = |bytes| text::decode(name, bytes).is_ok_and(|text| text.trim().is_empty());
    if is_blank(&new) && !is_blank(&old) {
        let hint = "restore it with git; if it is meant, delete it or put a comment in it";
        return Ok(Some(
            Diagnostic::new(name, Code::Empty, "the file has become empty").hint(hint),
        ));
    }
    let markers = text::refuse_conflict_markers(name, &String::from_utf8_lossy(&new));
    Ok(markers.err().filter(|_| is_in_root))
}

/// An edit that waits here may have been meant to hide something. So unless this device serves the
/// whole of that fact, the text that the others have is hidden until the edit follows.
pub fn hide_old_texts(
    repo: &Repo,
    (facts, options): (&Survey, &ReadOptions),
    waiting: Vec<Vec<u8>>,
    selection: &mut Selection,
) -> Result<()> {
    let head = repo.tree(repo.head()?)?;
    for path in waiting {
        let Some((inside, old)) =
            repo::fact_path(&path).zip(repo::version_in(head.as_ref(), &path))
        else {
            continue;
        };
        let is_served_whole = facts.files.get(inside).is_some_and(|it| {
            it.is_servable()
                && !it.outline.has_comments
                && it.summary.as_ref().is_ok_and(|it| !it.is_tagged())
        });
        if !is_served_whole {
            // Even with a fault it stays, since it may be all that another device has of a save.
            let marked = formats::mark(repo, old, |it| formats::is_withheld(inside, it, options))?;
            selection.changes.insert(path, marked);
        }
    }
    Ok(())
}

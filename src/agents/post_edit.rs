//! What an agent should hear about the file that it has just saved.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use doss_engine::vault::folder::Folder;
use doss_engine::vault::{self, FACTS, Vault, acknowledged, check, lint, rules, walk};
use doss_gate::catalog::Catalog;
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::policy::{self, Level};
use doss_gate::topic::Topic;
use doss_gate::{fact, names};

use super::edited;
use super::hook_event::HookEvent;
use crate::owner::readers::{self, ShownText, name_some};

#[derive(Default)]
pub struct Findings {
    pub problems: Vec<Diagnostic>,
    /// A sentence for each text that others are served of the file.
    pub readers: Vec<String>,
}

/// The findings on the file that `event` names, which is also noted as edited by the session.
/// A file outside the vault has none. Of the rules that match no fact, only those that narrow a
/// grant are reported.
pub fn findings(vault: &Vault, event: &HookEvent) -> Result<Findings> {
    let Some(file) = event.edited_file() else { return Ok(Findings::default()) };
    let paths = vault_paths(vault, &file)?;
    if paths.is_empty() {
        return Ok(Findings::default());
    }
    if let Some(session) = event.session() {
        // Without the note, the stop hook tells the owner and not the session, which is safe.
        let _ = edited::note(vault, session, &paths);
    }
    let mut problems = check::paths(vault, &paths)?;
    problems.retain(|problem| problem.code != Code::WarnUnmatched);
    let root = vault.root()?;
    acknowledged::drop_warnings(&root, &mut problems);
    let mut readers = Vec::new();
    for path in paths.iter().filter_map(|path| str::from_utf8(path).ok()) {
        problems.extend(unmatched_narrowings(&root, path).into_iter().flatten());
        // The warning on a held fact says whom it is kept from.
        if !problems.iter().any(|it| it.code == Code::WarnHeld && it.path == path) {
            readers.extend(readers_of(&root, path).into_iter().flatten());
        }
    }
    Ok(Findings { problems, readers })
}

fn readers_of(root: &Folder, edited: &str) -> Option<Vec<String>> {
    let path = edited.strip_prefix(FACTS)?.strip_prefix('/')?;
    names::strip_markdown_extension(path).filter(|_| !path.split('/').any(names::is_ignored))?;
    let (policy, file) =
        (rules::policy(root).ok()?, root.read(edited, fact::MAX_BYTES).ok()?.bytes);
    let sentence = |ShownText { level, readers, .. }| {
        let what = if level == Level::Rough { "the rough value of " } else { "" };
        format!("{} can read {what}{edited}", name_some(&readers))
    };
    Some(readers::unless_held(&policy, path, &file).into_iter().map(sentence).collect())
}

/// The resolved path of `file` and each symlink on the way to it, as far as they are in the vault,
/// relative to its root. A symlink in the vault is a fault even when it leads outside.
fn vault_paths(vault: &Vault, file: &Path) -> Result<Vec<Vec<u8>>> {
    let root = vault.path().canonicalize()?;
    let entry = |path: &Path| Some(vault::real_path(path.parent()?).ok()?.join(path.file_name()?));
    let links = file.ancestors().filter_map(entry).filter(|entry| entry.is_symlink());
    let inside = |path: PathBuf| Some(path.strip_prefix(&root).ok()?.as_os_str().as_bytes().into());
    let paths = links.chain(vault::real_path(file)).filter_map(inside);
    Ok(paths.filter(|path: &Vec<u8>| !path.is_empty()).collect())
}

/// `W_UNMATCHED` for the rules that narrow a grant and match no fact: all of them after an edit of
/// the policy, and after an edit of a fact those that may have been meant for it.
fn unmatched_narrowings(root: &Folder, edited: &str) -> Option<Vec<Diagnostic>> {
    let fact = match edited.split_once('/') {
        Some((FACTS, path)) => Some(path),
        None if edited == policy::PATH => None,
        _ => return None,
    };
    let (policy, facts) = (rules::policy(root).ok()?, root.folder(FACTS).ok()?);
    let mut suspects = lint::unmatched(&policy, |_| false);
    suspects.retain(|suspect| {
        let folder = suspect.topic.lineage().nth(1).map(Topic::of_folder);
        let is_near = |path| folder.is_some_and(|folder| Topic::of_file(path).is_within(&folder));
        suspect.narrows.is_some() && fact.is_none_or(is_near) && !is_on_disk(&facts, suspect.topic)
    });
    // A fact may be there under another spelling. Listing is slow, so it needs a suspect.
    suspects.first()?;
    let top = fact.and_then(|path| path.split_once('/')).map_or("", |(top, _)| top);
    let folder = if top.is_empty() { facts } else { facts.folder(top).ok()? };
    let listed: Catalog<_> = walk::walk(&folder, top, &|_, _| {}).entries.into_iter().collect();
    suspects.retain(|suspect| !listed.covers(suspect.topic));
    Some(lint::describe_unmatched(&suspects, &listed))
}

/// Whether a fact has exactly this topic's name, or lies directly in the folder of that name.
fn is_on_disk(facts: &Folder, topic: &Topic) -> bool {
    let has_a_fact = |names: Vec<String>| names.iter().any(|name| name.ends_with(".md"));
    facts.stat(format!("{topic}.md")).is_ok()
        || facts.names_in(topic.as_str()).is_ok_and(has_a_fact)
}

//! What an agent should hear about the file that it has just saved.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use crate::disclosure::catalog::Catalog;
use crate::disclosure::diagnostic::{Code, Diagnostic};
use crate::disclosure::topic::Topic;
use crate::disclosure::{lint, policy};
use crate::vault::folder::Folder;
use crate::vault::{self, FACTS, Vault, check, rules, walk};

#[derive(Deserialize)]
struct Event {
    cwd: Option<PathBuf>,
    tool_input: ToolInput,
}

#[derive(Deserialize)]
struct ToolInput {
    file_path: PathBuf,
}

/// `event` is Claude Code's JSON. One that names no file of the vault has no problems.
/// Of the rules that match no fact, only those that narrow a grant are among them.
pub fn problems(vault: &Vault, event: &[u8]) -> Result<Vec<Diagnostic>> {
    let Ok(Event { cwd, tool_input }) = serde_json::from_slice(event) else { return Ok(vec![]) };
    let paths = places_in(vault, &cwd.unwrap_or_default().join(tool_input.file_path))?;
    if paths.is_empty() {
        return Ok(vec![]);
    }
    let mut problems = check::paths(vault, &paths)?;
    problems.retain(|problem| problem.code != Code::WarnUnmatched);
    let root = vault.root()?;
    for path in paths.iter().filter_map(|path| str::from_utf8(path).ok()) {
        problems.extend(lost_exceptions(&root, path).into_iter().flatten());
    }
    Ok(problems)
}

/// Where `file` really lies, relative to the vault, and each of the vault's own symlinks on the
/// way to it: those are faults even when they lead outside.
fn places_in(vault: &Vault, file: &Path) -> Result<Vec<Vec<u8>>> {
    let root = vault.path().canonicalize()?;
    let entry = |path: &Path| Some(vault::real_path(path.parent()?).ok()?.join(path.file_name()?));
    let links = file.ancestors().filter_map(entry).filter(|entry| entry.is_symlink());
    let inside = |path: PathBuf| Some(path.strip_prefix(&root).ok()?.as_os_str().as_bytes().into());
    let places = links.chain(vault::real_path(file)).filter_map(inside);
    Ok(places.filter(|place: &Vec<u8>| !place.is_empty()).collect())
}

/// `W_UNMATCHED` for the rules that narrow a grant and match no fact: all of them after an edit of
/// the policy, and after an edit of a fact those that may have been meant for it.
fn lost_exceptions(root: &Folder, edited: &str) -> Option<Vec<Diagnostic>> {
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
    // Only now is a listing worth its time. A fact may be there under another spelling.
    suspects.first()?;
    let top = fact.and_then(|path| path.split_once('/')).map_or("", |(top, _)| top);
    let folder = if top.is_empty() { facts } else { facts.folder(top).ok()? };
    let listed: Catalog<_> = walk::walk(&folder, top, &|_, _| {}).entries.into_iter().collect();
    suspects.retain(|suspect| !listed.covers(suspect.topic));
    Some(lint::describe_unmatched(&suspects, &listed))
}

/// Whether a fact has exactly this topic's name, or lies directly in a folder that has.
fn is_on_disk(facts: &Folder, topic: &Topic) -> bool {
    let holds_a_fact = |names: Vec<String>| names.iter().any(|name| name.ends_with(".md"));
    facts.stat(format!("{topic}.md")).is_ok()
        || facts.names_in(topic.as_str()).is_ok_and(holds_a_fact)
}

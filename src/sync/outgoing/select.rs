//! Which changed files can be committed, and which are left behind for the owner.

use std::collections::BTreeSet;

use anyhow::Result;
use doss_engine::vault::check::{self, Checked};
use doss_engine::vault::folder::{self, Stamp};
use doss_engine::vault::{AREAS, ledger, status};
use doss_gate::diagnostic::Diagnostic;
use doss_gate::policy;

use super::{faults, hold};
use crate::git::repo::{self, Repo};
use crate::git::{changed, work_tree};
use crate::sync::selection::Selection;
use crate::sync::{formats, withhold};

/// Changed paths, each with its stamp from before it was checked.
pub struct Candidates(Vec<(Vec<u8>, Option<Stamp>)>);

impl Candidates {
    pub fn new(repo: &Repo, paths: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let stamped = |path: Vec<u8>| {
            let stamp = repo.root.stamp(&path);
            (path, stamp)
        };
        Self(paths.into_iter().map(stamped).collect())
    }

    /// Takes each file that has none of the faults that were `found`, and is as it was when they were looked for.
    pub fn select(self, repo: &Repo, found: &[&Diagnostic]) -> Result<Selection> {
        let head = repo.tree(repo.head()?)?;
        let faulty: BTreeSet<_> = found.iter().map(|fault| fault.path.as_str()).collect();
        let mut selection = Selection::default();
        for (path, stamp) in self.0 {
            let name = String::from_utf8_lossy(&path).into_owned();
            let is_faulty = std::iter::successors(Some(&*name), |it| Some(it.rsplit_once('/')?.0))
                .any(|it| faulty.contains(it));
            // A deleted fact has no fault of its own, and deleting it only narrows.
            if is_faulty && (stamp.is_some() || !name.starts_with("self/")) {
                selection.left.insert(path);
                continue;
            }
            if let Some(fault) = faults::before_reading(repo, &name) {
                selection.faults.push(fault);
                selection.left.insert(path);
                continue;
            }
            let on_disk = work_tree::read(repo, &path)?;
            if on_disk.is_being_written || repo.root.stamp(&path) != stamp {
                selection.warnings.push(being_written(&name));
            } else if on_disk.version.is_none() && is_in_icloud(repo, &path) {
                selection.warnings.push(format!(
                    "{name} is a placeholder of iCloud's, not a deletion — download it again"
                ));
            } else if let Some(fault) =
                faults::of_change(repo, &name, head.as_ref(), on_disk.version)?
            {
                selection.faults.push(fault);
            } else {
                selection.changes.insert(path, on_disk.version);
                continue;
            }
            selection.left.insert(path);
        }
        Ok(selection)
    }
}

/// The owner's edits: everything but the ledger and the device records.
pub fn edits(repo: &Repo) -> Result<(Selection, Checked)> {
    // Taken before anything else, so that no fact is newer than the policy that goes with it.
    let policy_stamp = repo.root.stamp(policy::PATH);
    let mut paths = changed::candidates(repo, &[])?;
    paths.retain(|path| !ledger::is_ledger_path(path) && !repo::is_device_record(path));
    let skipped = changed::skipped(repo, &AREAS, &paths)?;
    let stamped = Candidates::new(repo, paths);
    let checked = check::everything(&repo.vault)?;
    let found = Vec::from_iter(checked.problems.iter().filter(|it| faults::keeps_back(it)));
    let mut selection = stamped.select(repo, &found)?;
    let faulty = found.into_iter().chain(&selection.faults).map(|it| it.path.clone().into_bytes());
    let mut waiting = Vec::from_iter(faulty.filter(|path| selection.left.contains(path)));
    selection.leave_skipped(skipped);

    if repo.root.stamp(policy::PATH) != policy_stamp && selection.left.insert(policy::PATH.into()) {
        selection.changes.remove(policy::PATH.as_bytes());
        selection.warnings.push(being_written(policy::PATH));
    }
    if selection.left.contains(policy::PATH.as_bytes()) || has_policy_copy(repo) {
        waiting.extend(selection.leave_facts());
    }
    let options = checked.policy.as_ref().map(|it| it.reading.clone()).unwrap_or_default();
    faults::hide_old_texts(repo, (&checked.surveys[0], &options), waiting, &mut selection)?;
    formats::withhold(repo, &mut selection)?;
    withhold::before_commit(repo, &mut selection)?;
    selection.is_judged = hold::record(repo, &checked, &mut selection)?;
    Ok((selection, checked))
}

/// A conflict copy of the policy may hold the rule that hides a new fact.
pub fn has_policy_copy(repo: &Repo) -> bool {
    status::conflict_copies(&repo.vault).iter().any(|copy| !copy.path.contains('/'))
}

fn being_written(name: &str) -> String {
    format!("{name} is being written, so it waits for the next sync")
}

/// To free space, iCloud replaces a file or folder `x` with a stub `.x.icloud`.
fn is_in_icloud(repo: &Repo, path: &[u8]) -> bool {
    std::iter::successors(Some(path), |path| Some(folder::split_last(path)?.0)).any(|path| {
        let (parent, name) = folder::split_last(path).unwrap_or((b".", path));
        repo.root.stat([parent, b"/.", name, b".icloud"].concat()).is_ok()
    })
}

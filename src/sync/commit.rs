//! Commits what is sound, and leaves each file with a fault on disk for the owner.

use anyhow::Result;

use super::lock::SyncLock;
use super::repo::{self, Changes, Repo};
use super::work_tree;
use crate::disclosure::diagnostic::{Code, Diagnostic};
use crate::disclosure::{names, policy, text};
use crate::vault::check::{self, Checked};
use crate::vault::{LOCAL, devices, git, ledger};

/// Files whose names start with a dot, and which belong to the vault all the same.
const GIT_FILES: [&str; 3] = [".gitkeep", ".gitignore", ".gitattributes"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Whatever a new vault's folder holds.
    Unchecked,
    Sound,
    /// The device records and the ledger.
    Records,
    Ledger,
}

pub struct Committed {
    pub made: bool,
    /// Of a commit of what is sound.
    pub checked: Option<Checked>,
}

pub fn is_debris(path: &[u8]) -> bool {
    let path = String::from_utf8_lossy(path);
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", &path));
    folders.split('/').any(names::is_ignored)
        || (names::is_ignored(name) && !GIT_FILES.contains(&name))
}

/// The paths that a sync would commit, were they sound. Debris counts only once it is gone.
pub fn candidates(repo: &Repo, only: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
    let mut paths = git::changed_paths_in(&repo.git, only)?;
    paths.retain(|path| {
        repo::may_travel(path) && (!is_debris(path) || repo.root.stat(path).is_err())
    });
    Ok(paths)
}

pub fn commit(
    repo: &Repo,
    lock: &SyncLock,
    scope: Scope,
    subject: &str,
    warnings: &mut Vec<String>,
) -> Result<Committed> {
    let _changing = lock.changing();
    let _no_appends = ledger::Lock::take(&repo.root)?;
    let only: &[&str] = match scope {
        Scope::Unchecked | Scope::Sound => &[],
        Scope::Records => &[ledger::FOLDER, ledger::LEGACY, devices::FOLDER],
        Scope::Ledger => &[ledger::FOLDER, ledger::LEGACY],
    };
    let paths = candidates(repo, &Vec::from_iter(only.iter().map(|path| path.as_bytes())))?;
    let stamps: Vec<_> = paths.iter().map(|path| repo.root.stamp(path)).collect();
    let mut checked =
        (scope == Scope::Sound).then(|| check::everything(&repo.vault)).transpose()?;
    let mut faults = match &checked {
        Some(checked) => checked.problems.clone(),
        None if scope == Scope::Unchecked || paths.is_empty() => Vec::new(),
        None => check::paths(&repo.vault, &paths)?,
    };
    // Only the owner's own sync may take lines out of the record.
    faults.retain(|problem| {
        problem.is_error() || (problem.code == Code::WarnLedger && checked.is_none())
    });

    let mut changes = Changes::new();
    let mut left = Vec::new();
    for (path, stamp) in paths.iter().zip(stamps) {
        let name = String::from_utf8_lossy(path);
        let is_faulty = |fault: &Diagnostic| {
            name.strip_prefix(&fault.path)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        if faults.iter().any(is_faulty) && (stamp.is_some() || !name.starts_with("self/")) {
            left.push(name);
            continue;
        }
        let (version, writers) = work_tree::read_with(repo, path)?;
        // `check` does not read the root's own files.
        let marked =
            version.filter(|_| !name.contains('/')).map(|it| repo.bytes(it)).transpose()?;
        let marked = marked.and_then(|bytes| {
            text::refuse_conflict_markers(&name, &String::from_utf8_lossy(&bytes)).err()
        });
        if writers || repo.root.stamp(path) != stamp {
            warnings.push(format!("{name} is being written, so it waits for the next sync"));
            left.push(name);
        } else if let Some((fault, checked)) = marked.zip(checked.as_mut()) {
            checked.problems.push(fault);
        } else {
            changes.insert(path.clone(), version);
        }
    }
    if left.iter().any(|path| path == policy::PATH) {
        // The rule that hides a new fact may be in it.
        let waiting = changes.extract_if(.., |path, _| path.starts_with(b"self/")).count();
        warnings.extend(
            (waiting > 0).then(|| {
                format!("{waiting} changed fact(s) wait until policy.yaml can be committed")
            }),
        );
    }

    let head = repo.head()?;
    let tree = repo.tree(head)?;
    if scope == Scope::Sound && tree.as_ref().is_some_and(|tree| tree.get_name(LOCAL).is_some()) {
        let tracked = repo.changes(tree.as_ref(), None)?;
        changes.extend(tracked.into_iter().filter(|(path, _)| path.starts_with(b"local/")));
        warnings.push("local/ had been committed, and is no longer — git's history still holds it, so replace any key that was in it".into());
    }
    let mut made = false;
    if !changes.is_empty() {
        let edited = repo.edited(tree.as_ref(), &changes)?;
        made = tree.is_none_or(|tree| tree.id() != edited);
        if made {
            repo.move_branch(head, repo.write_commit(edited, head.as_slice(), subject)?)?;
        }
        repo.update_index(lock, &changes)?;
    }
    Ok(Committed { made, checked })
}

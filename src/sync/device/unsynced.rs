//! What deleting the vault would lose.
//!
//! Every file on disk is hashed and every reference is followed. `git status` is not asked, since
//! ignore rules, `assume-unchanged` and nested repositories all hide files from it.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use doss_engine::vault::{LOCAL, devices, git, ledger};
use doss_gate::names;
use doss_gate::text::printable;
use git2::{ObjectType, Oid, Tree};

use crate::git::repo::{self, Repo, Upstream};
use crate::git::timeout::Timeout;
use crate::sync::Trigger;
use crate::sync::remote::network;

/// What the remote was just seen to hold. Its branches are in the tracking references.
pub struct RemoteHistory {
    upstream: Upstream,
    /// The objects that its references name, tags among them.
    advertised: HashSet<Oid>,
}

/// Whether the ledger and this device's record count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Records {
    /// They are about to be pushed.
    Skip,
    Include,
}

impl RemoteHistory {
    /// Asks the remote itself: what was fetched earlier may have been deleted or rewritten since.
    pub fn fetch(repo: &Repo) -> Result<Self> {
        let upstream = repo.upstream().context("the vault has no remote")?;
        if let Some(folder) = network::folder(repo, &upstream) {
            let root = repo.vault.path().canonicalize()?;
            ensure!(!folder.starts_with(&root), "the remote lies inside the vault");
            ensure!(
                !borrows_from(&folder, &root),
                "the remote borrows objects from inside the vault"
            );
        }
        let timeout = Timeout::of(Trigger::Command);
        network::fetch(repo, &upstream, &timeout)?;
        Ok(Self { advertised: network::advertised(repo, &upstream, &timeout)?, upstream })
    }

    /// The remote as it was last fetched, which is enough to name most of what would be lost.
    pub fn as_last_fetched(repo: &Repo) -> Option<Self> {
        Some(Self { upstream: repo.upstream()?, advertised: HashSet::new() })
    }

    /// A line for each file and each reference that the remote lacks.
    pub fn lacks(&self, repo: &Repo, records: Records) -> Result<Vec<String>> {
        let own_record =
            devices::known_id(repo.vault.path(), &repo.root).map(|id| devices::path_of(&id));
        let is_skipped = |path: &[u8]| {
            records == Records::Skip
                && (ledger::is_ledger_path(path)
                    || own_record.as_ref().is_some_and(|it| it.as_bytes() == path))
        };
        let mut lost = Vec::from_iter(git::state::operation(repo.git.path()).map(|it| it.message));
        let files = self
            .files(repo)?
            .into_iter()
            .filter(|(path, _)| !is_skipped(path.as_os_str().as_bytes()));
        lost.extend(
            files.map(|(path, why)| format!("{} {why}", printable(&path.to_string_lossy()))),
        );
        lost.extend(self.references(repo, is_skipped)?);
        for (folder, what) in [("worktrees", "linked work trees"), ("modules", "submodules")] {
            let has_any =
                repo.git.path().join(folder).read_dir().is_ok_and(|mut all| all.next().is_some());
            lost.extend(has_any.then(|| format!(".git/{folder} holds the state of {what}")));
        }
        Ok(lost)
    }

    /// Paths that differ from the last commit, and why each counts. Whether that commit is on the
    /// remote is left to [`Self::references`].
    fn files(&self, repo: &Repo) -> Result<Vec<(PathBuf, String)>> {
        let (head, theirs) =
            (repo.tree(repo.head()?)?, repo.tree(repo.tip(&self.upstream.tracking_ref())?)?);
        let trees = [head.as_ref(), theirs.as_ref()];
        let mut found = Vec::new();
        compare_folder(repo, Path::new(""), trees, &mut found);
        // A deletion may be a revocation.
        for path in repo.changes(None, head.as_ref())?.into_keys() {
            if repo.root.stat(&path).is_err()
                && repo::may_travel(&path)
                && repo::version_in(trees[1], &path).is_some()
            {
                found.push((
                    repo::as_path(&path).into(),
                    "was deleted, and that is not synced".into(),
                ));
            }
        }
        for entry in repo.git.index()?.iter().filter(|it| !is_in(trees, &it.path, it.id)) {
            found.push((
                repo::as_path(&entry.path).into(),
                "has a staged version that is not committed".into(),
            ));
        }
        found.sort_by(|one, other| one.0.cmp(&other.0));
        found.dedup_by(|one, other| one.0 == other.0);
        Ok(found)
    }

    fn references(&self, repo: &Repo, is_skipped: impl Fn(&[u8]) -> bool) -> Result<Vec<String>> {
        let tracking = format!("refs/remotes/{}/", self.upstream.remote);
        let (head, theirs) = (repo.head()?, repo.tip(&self.upstream.tracking_ref())?);
        let base = repo.tree(repo.merge_base(head, theirs)?)?;
        let ahead = repo.changes(base.as_ref(), repo.tree(head)?.as_ref())?;
        let adds_only_skipped = !ahead.is_empty() && ahead.keys().all(|path| is_skipped(path));
        let detached = repo.git.head_detached()?.then(|| repo.git.head());
        let current = repo.git.head().ok().map(|head| head.name_bytes().to_owned());
        let mut lost = Vec::new();
        for reference in repo.git.references()?.chain(detached) {
            let reference = reference?;
            let name = String::from_utf8_lossy(reference.name_bytes());
            let Some(id) = reference.target() else { continue };
            // What is under refs/doss/ is sync's own bookkeeping.
            if name.starts_with(&tracking)
                || name.starts_with("refs/doss/")
                || self.advertised.contains(&id)
            {
                continue;
            }
            if adds_only_skipped && current.as_deref() == Some(reference.name_bytes()) {
                continue;
            }
            let commits = self.unpushed_commits(repo, id, &tracking)?;
            let is_commit = repo.git.find_commit(id).is_ok();
            lost.extend(match &*name {
                "refs/stash" => Some("git holds a stash".to_owned()),
                _ if commits > 0 => {
                    Some(format!("{name} has {commits} commit(s) that are not pushed"))
                }
                _ => (!is_commit).then(|| format!("{name} is not pushed")),
            });
        }
        Ok(lost)
    }

    /// How many commits `id` leads to that no branch or tag of the remote leads to.
    fn unpushed_commits(&self, repo: &Repo, id: Oid, tracking: &str) -> Result<usize> {
        let Ok(commit) = repo.git.find_object(id, None)?.peel_to_commit() else { return Ok(0) };
        let mut walk = repo.git.revwalk()?;
        walk.push(commit.id())?;
        walk.hide_glob(&format!("{tracking}*"))?;
        let known = self.advertised.iter().filter_map(|id| repo.git.find_object(*id, None).ok());
        known.filter_map(|it| it.peel_to_commit().ok()).try_for_each(|it| walk.hide(it.id()))?;
        Ok(walk.collect::<Result<Vec<_>, _>>()?.len())
    }
}

/// Whether `repository` was cloned from the vault with `--shared` or `--reference`.
fn borrows_from(repository: &Path, vault: &Path) -> bool {
    let Ok(repository) = git2::Repository::open(repository) else { return false };
    let objects = repository.path().join("objects");
    let lenders = fs::read_to_string(objects.join("info/alternates")).unwrap_or_default();
    lenders.lines().any(|it| objects.join(it).canonicalize().is_ok_and(|it| it.starts_with(vault)))
}

/// Follows no link. What cannot be read counts as not synced.
fn compare_folder(
    repo: &Repo,
    folder: &Path,
    trees: [Option<&Tree>; 2],
    found: &mut Vec<(PathBuf, String)>,
) {
    let listed =
        repo.vault.path().join(folder).read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = match listed {
        Ok(entries) => entries,
        Err(error) => return found.push((folder.into(), format!("cannot be read: {error}"))),
    };
    for entry in entries {
        let path = folder.join(entry.file_name());
        let why = match entry.file_type() {
            _ if path == *LOCAL || path == *".git" => None,
            _ if entry.file_name() == ".git" => Some("is a git repository of its own".to_owned()),
            Ok(kind) if kind.is_dir() => {
                compare_folder(repo, &path, trees, found);
                None
            }
            _ if is_editor_debris(&entry.file_name().to_string_lossy()) => None,
            // A pipe or a socket holds no data.
            Ok(kind) if !kind.is_file() && !kind.is_symlink() => None,
            _ => match is_committed(repo, &path, trees) {
                Ok(committed) => (!committed).then(|| "is not synced".to_owned()),
                Err(error) => Some(format!("cannot be read: {error}")),
            },
        };
        found.extend(why.map(|why| (path, why)));
    }
}

fn is_committed(repo: &Repo, path: &Path, trees: [Option<&Tree>; 2]) -> Result<bool> {
    let (name, file) = (path.as_os_str().as_bytes(), repo.vault.path().join(path));
    if trees.iter().all(|tree| repo::version_in(*tree, name).is_none()) {
        return Ok(false);
    }
    if file.is_symlink() {
        let target = fs::read_link(file)?;
        return Ok(is_in(
            trees,
            name,
            Oid::hash_object(ObjectType::Blob, target.as_os_str().as_bytes())?,
        ));
    }
    // The second way converts line ends as a commit would. It is slower, and writes the blob.
    Ok(is_in(trees, name, Oid::hash_file(ObjectType::Blob, &file)?)
        || is_in(trees, name, repo.git.blob_path(&file.canonicalize()?)?))
}

fn is_in(trees: [Option<&Tree>; 2], path: &[u8], blob: Oid) -> bool {
    trees.into_iter().any(|tree| repo::version_in(tree, path).is_some_and(|it| it.id == blob))
}

/// Narrower than what sync ignores: a dot file or a conflict copy may be the owner's work.
fn is_editor_debris(name: &str) -> bool {
    match name.strip_prefix('.') {
        _ if names::is_backup(name) => true,
        Some(rest) => {
            rest == "DS_Store"
                || rest.starts_with(['#', '_'])
                || [".swo", ".swn"].iter().any(|end| rest.ends_with(end))
        }
        None => names::is_ignored(name) && !names::is_conflict_copy(name),
    }
}

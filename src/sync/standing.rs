//! How the vault stands with its remote, as last fetched. Nothing here writes or uses the network.

use anyhow::Result;
use git2::StatusOptions;

use super::repo::{self, Repo};
use super::{address, commit};
use crate::disclosure::names;
use crate::vault::{Vault, devices, git, ledger};

pub struct Standing {
    /// The remote's URL, without credentials.
    pub remote: Option<String>,
    /// How many files a sync would try to commit.
    pub uncommitted: usize,
    /// In commits.
    pub ahead: usize,
    pub behind: usize,
}

pub fn standing(vault: &Vault) -> Result<Standing> {
    let repo = Repo::inspect(vault)?;
    let upstream = repo.upstream();
    let theirs = upstream.as_ref().map_or(Ok(None), |it| repo.tip(&it.tracking_ref()))?;
    let (ahead, behind) = match (repo.head()?, theirs) {
        (Some(ours), Some(theirs)) => repo.git.graph_ahead_behind(ours, theirs)?,
        (Some(ours), None) if upstream.is_some() => {
            let mut history = repo.git.revwalk()?;
            history.push(ours)?;
            (history.count(), 0)
        }
        _ => (0, 0),
    };
    let remote =
        upstream.and_then(|it| repo.setting(&it.url_key())).map(|url| address::redact(&url));
    Ok(Standing { remote, uncommitted: commit::candidates(&repo, &[])?.len(), ahead, behind })
}

/// What deleting the vault would lose, if anything. Ledger lines do not count: they are sent first.
pub fn unsaved_work(vault: &Vault) -> Result<Option<String>> {
    let Ok(repo) = Repo::inspect(vault) else {
        return Ok(Some("it is not synced anywhere".into()));
    };
    let Some(upstream) = repo.upstream() else { return Ok(Some("it has no remote".into())) };
    if let Some(operation) = git::operation_under_way(repo.git.path()) {
        return Ok(Some(operation.message));
    }
    // Markdown that no sync takes, for its name or by .gitignore, is the owner's writing too.
    let mut options = StatusOptions::new();
    options
        .include_untracked(true)
        .recurse_untracked_dirs(true)
        .include_ignored(true)
        .recurse_ignored_dirs(true);
    for entry in repo.git.statuses(Some(&mut options))?.iter() {
        let (path, name) = (entry.path_bytes(), String::from_utf8_lossy(entry.path_bytes()));
        let never_synced = commit::is_debris(path) || entry.status().is_ignored();
        let is_writing =
            names::strip_markdown_extension(&name).is_some() || names::is_conflict_copy(&name);
        if repo::may_travel(path) && !ledger::is_ledger_path(path) && (is_writing || !never_synced)
        {
            return Ok(Some(format!("{name} is not synced")));
        }
    }
    if repo.tip("refs/stash")?.is_some() {
        return Ok(Some("git holds a stash".into()));
    }
    let (ours, theirs) = (repo.head()?, repo.tip(&upstream.tracking_ref())?);
    let ahead = repo
        .changes(repo.tree(repo.merge_base(ours, theirs)?)?.as_ref(), repo.tree(ours)?.as_ref())?;
    let own_record =
        devices::known_id(vault.path(), &repo.root).map(|id| devices::path_of(&id).into_bytes());
    let unpushed =
        ahead.keys().any(|path| !ledger::is_ledger_path(path) && Some(path) != own_record.as_ref());
    Ok(unpushed.then(|| "it has commits that are not pushed".into()))
}

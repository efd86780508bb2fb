//! How the vault compares with its remote, as last fetched. Nothing here writes or uses the network.

use anyhow::Result;
use doss_engine::vault::Vault;
use doss_engine::vault::check::Checked;
use doss_gate::diagnostic::Code;

use crate::git::repo::Repo;
use crate::git::{changed, credentials};

pub struct RemoteStatus {
    /// The remote's URL, without credentials.
    pub remote: Option<String>,
    /// How many files a sync would try to commit.
    pub uncommitted: usize,
    /// In commits.
    pub ahead: usize,
    pub behind: usize,
}

pub fn status(vault: &Vault) -> Result<RemoteStatus> {
    let repo = Repo::inspect(vault)?;
    let (ahead, behind) = ahead_behind(&repo)?;
    let url = repo.upstream().and_then(|upstream| repo.setting(&upstream.url_key()));
    let uncommitted = changed::candidates(&repo, &[])?.len();
    Ok(RemoteStatus {
        remote: url.map(|url| credentials::redact(&url)),
        uncommitted,
        ahead,
        behind,
    })
}

/// The one kind of warning that a sync causes itself: it removed a group that had folders here.
pub fn lost_folder_grants(checked: &Checked) -> impl Iterator<Item = String> {
    checked.problems.iter().filter(|it| it.code == Code::WarnAccess).map(ToString::to_string)
}

/// Both are 0 if there is no remote.
pub fn ahead_behind(repo: &Repo) -> Result<(usize, usize)> {
    let Some((ours, upstream)) = repo.head()?.zip(repo.upstream()) else { return Ok((0, 0)) };
    if let Some(theirs) = repo.tip(&upstream.tracking_ref())? {
        return Ok(repo.git.graph_ahead_behind(ours, theirs)?);
    }
    let mut history = repo.git.revwalk()?;
    history.push(ours)?;
    Ok((history.count(), 0))
}

pub fn has_remote(vault: &Vault) -> bool {
    Repo::inspect_history(vault).is_ok_and(|repo| repo.upstream().is_some())
}

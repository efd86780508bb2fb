//! What `check --changed` covers.

use doss_gate::policy::access;
use git2::Repository;

use crate::vault::{Vault, git};

/// The paths that differ from the last commit, and the access file, which git does not see.
/// `None` if git cannot tell.
pub fn changed_paths(vault: &Vault, repository: &Repository) -> Option<Vec<Vec<u8>>> {
    let mut paths = git::changed_paths(repository).ok()?;
    paths.retain(|path| !path.starts_with(b"local/"));
    let has_access = vault.path().join(access::PATH).symlink_metadata().is_ok();
    paths.extend(has_access.then(|| access::PATH.into()));
    Some(paths)
}

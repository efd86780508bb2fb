//! Reads `policy.yaml` and `local/access.yaml` from disk.

use std::path::Path;

use doss_gate::diagnostic::Diagnostic;
use doss_gate::policy::access::{self, Access};
use doss_gate::policy::{self, Policy};

use super::folder::{Contents, Failure, Folder};
use super::removed_groups;

pub type Loaded = Result<Contents, Failure>;

pub fn read(root: &Folder, path: &str) -> Loaded {
    root.read(path, policy::MAX_BYTES)
}

pub fn parse_policy(read: &Loaded) -> Result<Policy, Vec<Diagnostic>> {
    Policy::parse(&read.as_ref().map_err(|failure| failure.diagnostic(policy::PATH))?.bytes)
}

/// Reads git's history of `vault`, but only if the file names a group that the policy lacks.
pub fn parse_access(
    read: &Loaded,
    policy: &Policy,
    vault: &Path,
) -> Result<Access, Vec<Diagnostic>> {
    match read {
        Ok(contents) => {
            Access::parse(&contents.bytes, policy, |names| removed_groups::among(vault, names))
                .inspect(|access| {
                    access.warnings.iter().for_each(|warning| log::warn!("{warning}"))
                })
        }
        Err(Failure::Missing) => Ok(Access::default()),
        Err(failure) => Err(failure.diagnostic(access::PATH).into()),
    }
}

/// The policy as it stands, for the owner's own commands.
pub fn policy(root: &Folder) -> Result<Policy, Vec<Diagnostic>> {
    parse_policy(&read(root, policy::PATH))
}

//! Opens the vault's repository, and explains the kinds that libgit2 cannot read.

use std::path::Path;

use anyhow::{Result, anyhow};
use git2::{ErrorCode, Repository};

/// The repository, with an index that can be read.
pub fn open(vault: &Path) -> Result<Repository> {
    let repository = open_history(vault)?;
    read_index(&repository)?;
    Ok(repository)
}

/// libgit2 keeps what it has read, so the caller does not pay for this again.
pub fn read_index(repository: &Repository) -> Result<()> {
    repository.index().map(drop).map_err(|error| match error.message() {
        said if said.contains("'link'") => anyhow!(
            "the vault's repository has a split index, which doss cannot read — in the vault, run \
             `git config core.splitIndex false` and `git update-index --no-split-index`"
        ),
        said if said.contains("'sdir'") => anyhow!(
            "the vault's repository has a sparse index, which doss cannot read — in the vault, run \
             `git sparse-checkout disable`"
        ),
        said => anyhow!("cannot read git's index: {said} — `git status` in the vault says more"),
    })
}

/// The repository, for a caller that reads only commits and references.
pub fn open_history(vault: &Path) -> Result<Repository> {
    let uses = |extension: &str, value: &str| {
        let found = super::config(vault).map(|config| config.get_string(extension));
        found.is_some_and(|found| found.is_ok_and(|found| found == value))
    };
    Repository::open(vault).map_err(|error| match error.code() {
        ErrorCode::Owner => anyhow!(
            "the vault at {} belongs to another user — run doss as that user, or add the vault to \
             git's `safe.directory`",
            vault.display()
        ),
        _ if uses("extensions.refStorage", "reftable") => anyhow!(
            "the vault's repository is in the reftable format, which doss cannot read — in the \
             vault, run `git refs migrate --ref-format=files`"
        ),
        _ if uses("extensions.objectFormat", "sha256") => anyhow!(
            "the vault's repository uses SHA-256, which doss cannot read — sync it with git itself"
        ),
        ErrorCode::NotFound => {
            anyhow!("the vault is not a git repository — run `git init -b main` in it")
        }
        _ => anyhow!(
            "cannot open the vault's repository: {} — sync it with git itself",
            error.message()
        ),
    })
}

//! Runs the vault's pre-commit hook on the owner's edits, as `git commit` would.

use std::path::PathBuf;

use anyhow::{Context, Result};
use git2::Index;
use rustix::fs::Access;

use super::repo::{Changes, Repo};
use crate::sync::Occasion;
use crate::sync::remote::network;

/// An index of just what is to be committed, for the hook's `git diff --cached`.
const INDEX: &str = "local/sync.index";

/// False if the hook changed what is staged. An error if it refuses.
pub fn accepts(repo: &Repo, changes: &Changes, occasion: Occasion) -> Result<bool> {
    let is_due = !changes.is_empty() && occasion != Occasion::Unverified;
    let Some(hook) = find(repo).filter(|_| is_due) else { return Ok(true) };
    let head = repo.tree(repo.head()?)?;
    let tree = repo.git.find_tree(repo.edited(head.as_ref(), changes)?)?;
    if head.is_some_and(|head| head.id() == tree.id()) {
        return Ok(true);
    }
    [INDEX, &format!("{INDEX}.lock")].iter().try_for_each(|stale| repo.root.remove(stale))?;
    let path = repo.vault.path().join(INDEX);
    let mut index = Index::open(&path)?;
    index.read_tree(&tree)?;
    index.write()?;

    // The shell also runs a script with no `#!` line, and sends all that it says to one stream.
    let mut command = network::command("sh");
    command.args(["-c", "\"$0\" >&2"]).arg(hook).current_dir(repo.vault.path());
    // The hook may run doss, and this vault need not be the default one.
    command.env("DOSS_HOME", repo.vault.path());
    let ran = network::run(command.env("GIT_INDEX_FILE", &path).env("GIT_EDITOR", ":"), occasion);
    let staged = Index::open(&path).and_then(|mut index| index.write_tree_to(&repo.git));
    repo.root.remove(INDEX)?;
    ran.context(
        "your edits stay on this device until they are mended, or you run `doss sync --no-verify`; \
         the pre-commit hook refused them",
    )?;
    Ok(staged? == tree.id())
}

fn find(repo: &Repo) -> Option<PathBuf> {
    let configured = repo.git.config().and_then(|config| config.get_path("core.hooksPath"));
    let folder = configured.unwrap_or_else(|_| repo.git.commondir().join("hooks"));
    let hook = repo.vault.path().join(folder).join("pre-commit");
    (hook.is_file() && rustix::fs::access(&hook, Access::EXEC_OK).is_ok()).then_some(hook)
}

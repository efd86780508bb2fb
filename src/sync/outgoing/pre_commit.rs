//! Runs the vault's pre-commit hook on the owner's edits, as `git commit` would.

use anyhow::{Context, Result};
use git2::Index;
use rustix::fs::Access;

use crate::git::program;
use crate::git::repo::{Changes, Repo};
use crate::git::timeout::Timeout;
use crate::sync::Trigger;

/// An index of just what is to be committed, for the hook's `git diff --cached`.
const INDEX: &str = "local/sync.index";

/// False if the hook changed what is staged. An error if it refuses.
pub fn accepts(repo: &Repo, changes: &Changes, trigger: Trigger) -> Result<bool> {
    let is_due = !changes.is_empty() && trigger != Trigger::Unverified;
    if !is_due || !has_hook(repo) {
        return Ok(true);
    }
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

    let mut command = program::git();
    command.args(["hook", "run", "--ignore-missing", "pre-commit"]).current_dir(repo.vault.path());
    // The hook may run doss, and this vault need not be the default one.
    command.env("DOSS_HOME", repo.vault.path());
    command.env("GIT_INDEX_FILE", &path).env("GIT_EDITOR", ":");
    let ran = program::run_within(&mut command, &Timeout::of(trigger));
    let staged = Index::open(&path).and_then(|mut index| index.write_tree_to(&repo.git));
    repo.root.remove(INDEX)?;
    ran.context(
        "your edits stay on this device until they are mended, or you run `doss sync --no-verify`; \
         the pre-commit hook refused them",
    )?;
    Ok(staged? == tree.id())
}

/// Whether there may be one, as a file or in the configuration. An index is slow to write.
fn has_hook(repo: &Repo) -> bool {
    let Ok(config) = repo.git.config() else { return true };
    let folder = config.get_path("core.hooksPath").unwrap_or(repo.git.commondir().join("hooks"));
    let hook = repo.vault.path().join(folder).join("pre-commit");
    let events = config.entries(Some(r"^hook\..*\.event$"));
    (hook.is_file() && rustix::fs::access(&hook, Access::EXEC_OK).is_ok())
        || events.is_ok_and(|mut events| events.next().is_some())
}

//! Works out, without touching the work tree, what the remote's commits make of the vault.
//!
//! A file that conflicts is committed as the remote has it. Both edits go into the work tree, as
//! one more file with a fault: this device's version is in the merge's first parent as well.

use anyhow::{Result, bail, ensure};
use git2::{ObjectType, Oid};

use super::apply::Plan;
use super::repo::{self, Changes, Repo};
use super::resolve::{Resolved, resolve};
use super::{Occasion, dated_subject, work_tree};
use crate::disclosure::policy;
use crate::vault::FACTS;

/// The plan and the paths that conflict. Nothing if the branch already holds `theirs`.
pub fn plan(repo: &Repo, theirs: Oid, occasion: Occasion) -> Result<Option<(Plan, Vec<String>)>> {
    let ours = repo.head()?;
    let base = repo.merge_base(ours, Some(theirs))?;
    if base == Some(theirs) {
        return Ok(None);
    }
    let [base_tree, our_tree, their_tree] =
        [repo.tree(base)?, repo.tree(ours)?, repo.tree(Some(theirs))?];
    let trees = [&base_tree, &our_tree, &their_tree].map(Option::as_ref);
    let has_policy = |tree| repo::version_in(tree, policy::PATH.as_bytes()).is_some();
    if base.is_none() && has_policy(trees[2]) {
        bail!(
            "the remote holds another vault — attach to it with `doss init --from`, or name an empty repository"
        );
    }
    let facts = trees[2].and_then(|tree| tree.get_name(FACTS));
    ensure!(
        (has_policy(trees[2]) || !has_policy(trees[0]))
            && facts.is_none_or(|it| it.kind() == Some(ObjectType::Tree)),
        "the remote has lost policy.yaml or self/ — restore it there with git"
    );

    let (mut committed, mut before, mut after) = (Changes::new(), Changes::new(), Changes::new());
    let mut conflicts = Vec::new();
    for (path, _) in
        repo.changes(trees[0], trees[2])?.into_iter().filter(|(path, _)| repo::may_travel(path))
    {
        let versions = trees.map(|tree| repo::version_in(tree, &path));
        let merged = resolve(repo, &path, versions)?;
        let on_disk = work_tree::read(repo, &path)?;
        let wanted = resolve(repo, &path, [versions[1], on_disk, merged.version()])?;
        if [&merged, &wanted].iter().any(|it| matches!(it, Resolved::Conflict(_))) {
            ensure!(
                occasion == Occasion::Command || path != policy::PATH.as_bytes(),
                "pull hit a conflict in policy.yaml — run `doss sync` to get both devices' edits"
            );
            conflicts.push(String::from_utf8_lossy(&path).into_owned());
        }
        committed.insert(
            path.clone(),
            if let Resolved::Clean(version) = merged { version } else { versions[2] },
        );
        before.insert(path.clone(), on_disk);
        after.insert(path, wanted.version());
    }
    let to = match ours.filter(|_| ours != base) {
        Some(ours) => repo.write_commit(
            repo.edited(trees[1], &committed)?,
            &[ours, theirs],
            &dated_subject(),
        )?,
        None => theirs,
    };
    let plan = Plan {
        from: ours,
        to,
        before: repo.edited(None, &before)?,
        after: repo.edited(None, &after)?,
    };
    Ok(Some((plan, conflicts)))
}

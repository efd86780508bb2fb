//! A remote whose history was rewritten or set back. What it withdrew stays withdrawn, unless
//! that would widen anything or lose a record.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use git2::{Oid, Sort};

use super::merge::Merged;
use super::repo::{self, Changes, Repo, Upstream, Version};
use super::resolve::{self, Resolved, resolve};
use super::{conflict_copy, dated_subject, withhold};
use crate::disclosure::policy::{self, Policy};
use crate::vault::ledger;

pub const OTHER_VAULT: &str = "the remote holds another vault — attach to it with `doss init --from`, or name an empty repository";
/// Under this, each tip that the branch had before a rewrite is kept from git's garbage collection.
pub const KEPT: &str = "refs/doss/before-rewrite";

/// What this device keeps of the withdrawn commits.
#[derive(Default)]
pub struct Retained {
    /// Changes to the remote's tree.
    pub files: Merged,
    /// Withdrawn text, for the work tree alone.
    pub copies: Changes,
    pub warnings: Vec<String>,
}

/// The newest commit of this device's branch that the remote once had as its tip and now lacks.
/// The reflog knows those tips, also the ones that the owner's own git fetched or pushed.
pub fn withdrawn_tip(repo: &Repo, upstream: &Upstream, theirs: Oid) -> Result<Option<Oid>> {
    let Some(ours) = repo.head()?.filter(|ours| *ours != theirs) else { return Ok(None) };
    let mut walk = repo.git.revwalk()?;
    walk.set_sorting(Sort::TOPOLOGICAL)?;
    walk.push(ours)?;
    walk.hide(theirs)?;
    let only_here = walk.collect::<Result<Vec<_>, _>>()?;
    if only_here.is_empty() {
        return Ok(None);
    }
    let reflog = repo.git.reflog(&upstream.tracking_ref())?;
    let tips: HashSet<_> = reflog.iter().flat_map(|it| [it.id_old(), it.id_new()]).collect();
    Ok(only_here.into_iter().find(|commit| tips.contains(commit)))
}

pub fn retain(repo: &Repo, withdrawn: Oid, theirs: Oid) -> Result<Retained> {
    let base = repo.tree(repo.merge_base(Some(withdrawn), Some(theirs))?)?;
    let (old, new) = (repo.tree(Some(withdrawn))?, repo.tree(Some(theirs))?);
    let shares_a_device = || -> Result<bool> {
        let mut paths = repo.changes(None, old.as_ref())?.into_keys();
        Ok(paths.any(|path| {
            repo::is_device_record(&path) && repo::version_in(new.as_ref(), &path).is_some()
        }))
    };
    ensure!(base.is_some() || shares_a_device()?, OTHER_VAULT);

    let rules = repo::version_in(old.as_ref(), policy::PATH.as_bytes());
    let rules = withhold::policy_of(repo, rules)?.unwrap_or_default();
    let mut retained = Retained::default();
    retained.warnings.push(format!(
        "the remote's history was rewritten, and this device follows it, but keeps the narrowings, \
         deactivations and ledger lines that it withdrew; the old commits are under {KEPT}"
    ));
    for path in repo.changes(old.as_ref(), new.as_ref())?.into_keys() {
        let versions = [&base, &old, &new].map(|tree| repo::version_in(tree.as_ref(), &path));
        let [base, old, new] = versions;
        let kept = if ledger::is_ledger_path(&path) || repo::is_device_record(&path) {
            // With no ancestor, nothing counts as removed.
            resolve(repo, &path, [None, old, new])?.version()
        } else if repo::same(base, old) || !repo::may_travel(&path) {
            continue;
        } else if path == policy::PATH.as_bytes() {
            retained.policy(repo, versions)?
        } else {
            retained.text(repo, &path, versions, &rules)?
        };
        retained.files.committed.insert(path, kept);
    }
    Ok(retained)
}

impl Retained {
    /// A merge holds the withdrawn narrowings and the remote's new grants, and the remote lacks
    /// the withdrawn grants. So the lower of the two is what the owner meant.
    fn policy(&mut self, repo: &Repo, versions: [Option<Version>; 3]) -> Result<Option<Version>> {
        let [_, Some(old), Some(new)] = versions else { return Ok(versions[2]) };
        let merged = match resolve(repo, policy::PATH.as_bytes(), versions)? {
            Resolved::Clean(Some(it)) if withhold::policy_of(repo, Some(it))?.is_some() => it,
            _ => old,
        };
        let lower = withhold::lower_policy(repo, new, merged)?;
        if lower.is_none() {
            let both = resolve::side_by_side(&repo.bytes(old)?, &repo.bytes(new)?);
            self.files.conflicts.insert(policy::PATH.into(), repo.store(&both)?);
        }
        Ok(lower.or(Some(new)))
    }

    fn text(
        &mut self,
        repo: &Repo,
        path: &[u8],
        versions @ [base, old, new]: [Option<Version>; 3],
        policy: &Policy,
    ) -> Result<Option<Version>> {
        if old.is_none() && repo::same(base, new) {
            return Ok(None);
        }
        let texts = repo.texts(versions)?;
        let [base_lines, old_lines, new_lines] =
            texts.each_ref().map(|text| resolve::lines(text).collect::<HashSet<_>>());
        if !old_lines.is_subset(&new_lines) {
            let copy = conflict_copy::free_path(&repo.root, path);
            let [path, name] = [path, &copy].map(String::from_utf8_lossy);
            self.warnings.push(format!("what the remote withdrew of {path} is kept as `{name}`"));
            self.copies.insert(copy, old);
        }
        // The withdrawn edit may have been a redaction.
        let revives = new_lines.difference(&old_lines).any(|line| base_lines.contains(line));
        let is_hidden = |it: Option<Version>| -> Result<bool> {
            Ok(it.is_some() && withhold::served(repo, path, it, policy)?.is_none())
        };
        let unhides = is_hidden(old)? && !is_hidden(base)?;
        let kept = if revives || unhides { withhold::mark(repo, path, new, policy)? } else { new };
        if kept != new {
            self.files.withheld.insert(path.to_owned());
        }
        Ok(kept)
    }
}

/// The commit that takes the place of `ours`: `tree`, straight on top of `theirs`.
pub fn replant(repo: &Repo, ours: Oid, tree: Oid, theirs: Oid, body: &str) -> Result<Oid> {
    repo.git.reference(&format!("{KEPT}/{ours}"), ours, true, "doss sync")?;
    if repo.git.find_commit(theirs)?.tree_id() == tree {
        return Ok(theirs);
    }
    repo.write_commit(tree, &[theirs], &format!("{}\n\n{body}", dated_subject()))
}

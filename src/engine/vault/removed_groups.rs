//! Which groups the policy has lost, by git's history.
//!
//! `local/access.yaml` is not synced, so the device that deletes a group cannot know who names it.
//! History tells such a group from a typing mistake, whichever tool brought the change.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use doss_gate::policy::{self, Policy};
use git2::{Branch, Oid, Repository};

use super::git;

/// Those of `names` that an earlier commit's policy defines and the latest one's does not.
/// None if the history cannot be read.
pub fn among(vault: &Path, names: &BTreeSet<&str>) -> BTreeSet<String> {
    git::open_history(vault).ok().and_then(|it| search(&it, names)).unwrap_or_default()
}

fn search(repository: &Repository, names: &BTreeSet<&str>) -> Option<BTreeSet<String>> {
    let head = repository.head().ok()?;
    let mut tips = vec![head.target()?];
    // A pull changes the files before it moves the branch, but after it has fetched.
    let upstream = head.is_branch().then(|| Branch::wrap(head).upstream().ok()).flatten();
    tips.extend(upstream.and_then(|branch| branch.get().target()));
    let policy_in = |commit: Oid| {
        Some(repository.find_commit(commit).ok()?.tree().ok()?.get_name(policy::PATH)?.id())
    };
    let defined_in = |blob: Oid| -> BTreeSet<String> {
        let policy =
            repository.find_blob(blob).ok().and_then(|it| Policy::parse(it.content()).ok());
        let groups = policy.into_iter().flat_map(|policy| policy.groups).map(|group| group.name);
        groups.filter(|name| names.contains(name.as_str())).collect()
    };
    // A group that every tip still has was deleted here, by an edit that is not committed yet.
    let at_tips = tips.iter().map(|tip| policy_in(*tip).map(defined_in).unwrap_or_default());
    let current = at_tips.reduce(|one, other| &one & &other)?;

    let mut walk = repository.revwalk().ok()?;
    // The log of HEAD also leads to commits that a rewritten remote has dropped.
    let reflog = repository.reflog("HEAD").ok();
    tips.extend(reflog.iter().flat_map(|log| log.iter()).map(|entry| entry.id_new()));
    tips.into_iter().for_each(|tip| _ = walk.push(tip));
    let (mut once_defined, mut seen) = (BTreeSet::new(), HashSet::new());
    for blob in walk.map_while(Result::ok).filter_map(policy_in).filter(|blob| seen.insert(*blob)) {
        once_defined.extend(defined_in(blob));
        if once_defined.len() == names.len() {
            break;
        }
    }
    Some(&once_defined - &current)
}

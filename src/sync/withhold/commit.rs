//! Keeps a grant out of a commit while a fact that it would expose stays behind.

use std::collections::BTreeSet;

use anyhow::Result;
use doss_engine::compare::Comparison;
use jiff::Timestamp;

use super::holds::{from_everyone, know_rules, save};
use super::rough;
use crate::git::repo::{self, Repo};
use crate::sync::policies::{self, POLICY, gains, served};
use crate::sync::selection::Selection;

/// A fact that is left behind keeps its old text in the commit. If that would gain a reader, only
/// the policy's narrowings are committed, and its widenings wait with the fact.
pub fn before_commit(repo: &Repo, selection: &mut Selection) -> Result<()> {
    if !selection.left.iter().any(|path| repo::fact_path(path).is_some()) {
        return Ok(());
    }
    let head = repo.head()?;
    let pushed = repo.upstream().map_or(Ok(None), |it| repo.tip(&it.tracking_ref()))?;
    // The widening may be in a commit that the owner made with git.
    let (pushed, head) = (repo.tree(repo.merge_base(head, pushed)?)?, repo.tree(head)?);
    let in_head = |path: &[u8]| repo::version_in(head.as_ref(), path);
    let earlier = [repo::version_in(pushed.as_ref(), POLICY), in_head(POLICY)];
    let mut held_for = BTreeSet::new();
    for old in earlier.into_iter().flatten() {
        let new = selection.changes.get(POLICY).copied().unwrap_or(in_head(POLICY));
        let Some(new) = new.filter(|new| new.id != old.id) else { continue };
        let before = policies::parse(repo, Some(old))?.unwrap_or_default();
        let after = policies::parse(repo, Some(new))?.unwrap_or_default();
        let comparison = Comparison::new(&before, &after, Timestamp::now());
        let mut gaining = Vec::new();
        for path in &selection.left {
            if let Some(text) = served(repo, path, in_head(path), &after)?
                && (gains(&comparison, path, path)
                    || served(repo, path, in_head(path), &before)? != Some(text))
            {
                gaining.push(path.clone());
            }
        }
        if gaining.is_empty() {
            continue;
        }
        match policies::lower(repo, new, old)? {
            Some(lower) => {
                selection.changes.insert(POLICY.into(), Some(lower));
                held_for.extend(gaining);
            }
            None => {
                let holds = gaining.iter().flat_map(|path| from_everyone(path, in_head(path)));
                let mut holds = Vec::from_iter(holds);
                know_rules(&mut holds, &[&after]);
                save(repo, &holds, &mut selection.changes)?;
            }
        }
    }
    if !held_for.is_empty() {
        selection.left.insert(POLICY.into());
        selection.warnings.push(format!(
            "what policy.yaml newly grants waits for {}, whose old text it would expose; what it \
             takes away is synced",
            repo::listed(&held_for)
        ));
    }
    let mut earlier = Vec::from_iter(earlier.into_iter().flatten());
    earlier.dedup_by_key(|old| old.id);
    earlier
        .into_iter()
        .try_for_each(|old| rough::hide_old_values(repo, head.as_ref(), old, selection))
}

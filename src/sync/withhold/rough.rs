//! Keeps a narrowing from showing a rough value that the owner has replaced.

use anyhow::Result;
use doss_engine::compare::Comparison;
use doss_gate::fact::owners_copy::OwnersCopy;
use doss_gate::policy::Level;
use jiff::Timestamp;

use super::merge::topic_of;
use crate::git::repo::{self, Repo};
use crate::git::work_tree;
use crate::sync::formats;
use crate::sync::policies::{self, POLICY};
use crate::sync::selection::Selection;

/// Whoever is lowered from `full` sees the rough value for the first time. So if the commit leaves
/// an edit of that value among the `waiting`, other devices withhold the fact until it follows.
pub fn hide_old_rough_values(
    repo: &Repo,
    waiting: &[Vec<u8>],
    selection: &mut Selection,
) -> Result<()> {
    let head = repo.tree(repo.head()?)?;
    let in_head = |path: &[u8]| repo::version_in(head.as_ref(), path);
    let Some(&new) = selection.changes.get(POLICY).filter(|_| !waiting.is_empty()) else {
        return Ok(());
    };
    let before = policies::parse(repo, in_head(POLICY))?.unwrap_or_default();
    let after = policies::parse(repo, new)?.unwrap_or_default();
    let taken = Comparison::new(&after, &before, Timestamp::now());
    let mut hidden = Vec::new();
    for path in waiting.iter().filter(|path| repo::fact_path(path).is_some()) {
        let topic = topic_of(path);
        let is_lowered = taken.gains(&topic, &topic).any(|it| it.before.level(&topic) > Level::No);
        let is_due = is_lowered && !selection.changes.contains_key(path);
        let Some(committed) = in_head(path).filter(|_| is_due) else { continue };
        let on_disk = work_tree::read(repo, path)?;
        let texts = repo.texts([Some(committed), on_disk.version])?;
        let [old, new] = texts.each_ref().map(|text| OwnersCopy::of(text).rough);
        if old.is_some()
            && (old != new || on_disk.is_being_written)
            && let Some(marked) = formats::mark(repo, committed, |marked| marked != texts[0])?
        {
            selection.changes.insert(path.clone(), Some(marked));
            hidden.push(path);
        }
    }
    if !hidden.is_empty() {
        selection.warnings.push(format!(
            "other devices withhold all of {} until `doss sync` brings your edit of its rough value",
            repo::listed(hidden)
        ));
    }
    Ok(())
}

//! Keeps a narrowing from showing a rough value that the owner has replaced.

use anyhow::Result;
use doss_engine::compare::Comparison;
use doss_gate::fact::owners_copy::OwnersCopy;
use doss_gate::policy::Level;
use doss_gate::text;
use git2::Tree;
use jiff::Timestamp;

use super::merge::topic_of;
use crate::git::repo::{self, Repo, Version};
use crate::git::work_tree;
use crate::sync::formats;
use crate::sync::policies::{self, POLICY};
use crate::sync::selection::Selection;

/// Whoever had `full` under the `old` policy and is lowered sees the rough value for the first time.
/// So if an edit of that value is left behind, the committed one is hidden until the edit follows.
pub fn hide_old_values(
    repo: &Repo,
    head: Option<&Tree>,
    old: Version,
    selection: &mut Selection,
) -> Result<()> {
    let new = selection.changes.get(POLICY).copied().unwrap_or(repo::version_in(head, POLICY));
    if repo::same(new, Some(old)) {
        return Ok(());
    }
    let before = policies::parse(repo, Some(old))?.unwrap_or_default();
    let after = policies::parse(repo, new)?.unwrap_or_default();
    let taken = Comparison::new(&after, &before, Timestamp::now());
    let mut hidden = Vec::new();
    for path in selection.left.iter().filter(|path| repo::fact_path(path).is_some()) {
        let topic = topic_of(path);
        let is_lowered = taken.gains(&topic, &topic).any(|it| it.before.level(&topic) > Level::No);
        let is_due = is_lowered && !selection.changes.contains_key(path);
        let Some(committed) = repo::version_in(head, path).filter(|_| is_due) else { continue };
        let on_disk = work_tree::read(repo, path)?;
        let texts = repo.texts([Some(committed), on_disk.version])?;
        let [value, edited] = texts.each_ref().map(|text| OwnersCopy::of(text).rough);
        let is_shown = value.is_some() && !formats::is_marked(&texts[0]);
        if is_shown && (value != edited || on_disk.is_being_written) {
            let version = match commented_out(&texts[0]) {
                Some(text) => Some(repo.store(text.as_bytes())?),
                None => formats::mark(repo, committed, |marked| marked != texts[0])?,
            };
            selection.changes.insert(path.clone(), version);
            hidden.push(path);
        }
    }
    if !hidden.is_empty() {
        selection.warnings.push(format!(
            "other devices serve no rough value of {} until `doss sync` brings your edit",
            repo::listed(hidden)
        ));
    }
    Ok(())
}

/// It changes no line but one that the edit changes too, so it causes no conflict of its own. `None`
/// if the value is written in some other way.
fn commented_out(bytes: &[u8]) -> Option<String> {
    let text = text::decode("", bytes).ok()?.replacen("\nrough:", "\n# rough:", 1);
    (OwnersCopy::of(text.as_bytes()) == OwnersCopy { rough: None, ..OwnersCopy::of(bytes) })
        .then_some(text)
}

//! Sound changes that a sync must keep on this device, and a pull that must not release one.

use std::collections::BTreeSet;

use doss_engine::lint::exposure::Exposure;
use doss_engine::vault::save::Read;
use doss_engine::vault::survey::Survey;
use doss_engine::vault::{FACTS, rules};
use doss_gate::topic::Topic;
use doss_gate::{fact, moved};
use jiff::Timestamp;

use super::select::Selection;
use crate::sync::git::repo::{self, Changes, Repo};

fn from_root(path: &str) -> Vec<u8> {
    format!("{FACTS}/{path}").into()
}

/// Leaves behind the deletion of a fact for as long as its new name is left behind. The last commit
/// is all that shows it to be a move.
pub fn old_names(repo: &Repo, facts: &Survey, selection: &mut Selection) {
    let Ok(policy) = rules::policy(&repo.root) else { return };
    let limited = moved::limited_topics(&policy);
    let is_limited = |path: &str| Topic::of_file(path).lineage().any(|it| limited.contains(it));
    let left_moves = facts.files.iter().filter_map(|(path, reading)| {
        let moved = reading.moved.as_ref()?;
        (!selection.changes.contains_key(&from_root(path))).then(|| from_root(&moved.from))
    });
    let mut held = BTreeSet::from_iter(left_moves);
    // Half a save resembles nothing yet.
    let is_open = |path| matches!(repo.root.read_save(path, fact::MAX_BYTES), Read::BeingWritten);
    if selection.left.iter().any(|path| repo::fact_path(path).is_some() && is_open(path)) {
        let deleted = selection.changes.iter().filter(|(_, version)| version.is_none());
        let deleted = deleted.filter(|(path, _)| repo::fact_path(path).is_some_and(is_limited));
        held.extend(deleted.map(|(path, _)| path.clone()));
    }
    held.retain(|path| selection.leave(path));
    if !held.is_empty() {
        let held = repo::listed(&held);
        selection.warnings.push(format!(
            "the deletion of {held} waits for the file that it may have been moved to"
        ));
    }
}

/// The facts that are withheld for a move from a path that `incoming` changes. Once that path is
/// back on disk or out of the commit, nothing would show the move, so they need the withheld mark.
pub fn moves_lost_to(repo: &Repo, incoming: &Changes) -> Vec<Vec<u8>> {
    let policy = rules::policy(&repo.root).ok();
    let facts = Survey::of_area(
        &repo.vault,
        &repo.root,
        FACTS,
        Some(policy.as_ref().unwrap_or(&Default::default())),
    )
    .files;
    let exposure = policy.as_ref().map(|policy| Exposure::new(policy, Timestamp::now()));
    let lost = facts.iter().filter(|(path, reading)| {
        reading.moved.as_ref().is_some_and(|moved| {
            incoming.contains_key(&from_root(&moved.from))
                && exposure.as_ref().is_none_or(|it| it.moved(path, moved).is_some())
        })
    });
    lost.map(|(path, _)| from_root(path)).collect()
}

//! Records the holds on what a sync commits, so that its commit can count as judged.

use anyhow::Result;
use doss_engine::vault::check::Checked;
use doss_engine::vault::holds::recorded;
use doss_engine::vault::{FACTS, held_facts, records};
use doss_gate::holds::Cause;
use doss_gate::topic::Topic;
use jiff::Timestamp;

use crate::git::repo::{self, Repo};
use crate::sync::selection::Selection;

/// Adds every record that bears on a hold to `selection`, even if git ignores or has lost it. Says
/// whether every fact in the resulting commit was judged.
pub fn record(repo: &Repo, checked: &Checked, selection: &mut Selection) -> Result<bool> {
    let is_judged = add_records(repo, checked, selection)?;
    let head = repo.tree(repo.head()?)?;
    let is_committed = |path: &str, blob| {
        let path = format!("{FACTS}/{path}").into_bytes();
        let changed = selection.changes.get(&path).copied();
        changed
            .unwrap_or_else(|| repo::version_in(head.as_ref(), &path))
            .is_some_and(|it| it.id == blob)
    };
    if is_judged {
        checked.surveys[0].evidence.settle(is_committed);
    }
    Ok(is_judged)
}

fn add_records(repo: &Repo, checked: &Checked, selection: &mut Selection) -> Result<bool> {
    let facts = &checked.surveys[0];
    let Some(policy) = checked.policy.as_ref().filter(|_| facts.evidence.is_read()) else {
        return Ok(false);
    };
    let mut new = held_facts::unrecorded(facts, policy, Timestamp::now());
    // Not even the name of a fact that git ignores leaves this device.
    new.retain(|hold| {
        let topic = Topic::of_folder(&hold.topic);
        let mut paths = facts.files.paths_of(&topic).map(|path| format!("{FACTS}/{path}"));
        !paths.all(|path| {
            selection.left.contains(path.as_bytes()) && repo.git.is_path_ignored(&path) == Ok(true)
        })
    });
    records::add(&repo.root, recorded::KIND, &new)?;
    facts.evidence.record_emptied_rules(&repo.root, |topic| !facts.files.covers(topic))?;

    let history = facts.evidence.history.as_deref();
    let failed = |problem| anyhow::anyhow!("{problem}");
    let accepted = history.map(recorded::accepted_files).transpose().map_err(failed)?;
    for (path, bytes) in accepted.iter().flatten() {
        if selection.changes.contains_key(path.as_bytes()) || repo.root.stat(path).is_err() {
            records::save(&repo.root, path, bytes)?;
        }
    }
    let tip = repo.head()?;
    let head = repo.tree(tip)?;
    let committed = head.as_ref().and_then(|tree| tree.get_path(records::FOLDER.as_ref()).ok());
    let committed = committed.and_then(|entry| repo.git.find_tree(entry.id()).ok());
    for path in recorded::paths(&repo.root).map_err(failed)? {
        let name = &path[records::FOLDER.len() + 1..];
        let is_committed = committed.as_ref().is_some_and(|it| it.get_name(name).is_some());
        if !is_committed || selection.changes.contains_key(path.as_bytes()) {
            let version = repo.store(&records::bytes(&repo.root, &path).map_err(failed)?)?;
            selection.changes.insert(path.into(), Some(version));
        }
    }

    let mut all = facts.files.iter().flat_map(|(_, reading)| &reading.holds.0);
    if all.any(|hold| hold.cause == Cause::Unchecked) {
        return Ok(false);
    }
    let is_fact = |path: &Vec<u8>| repo::fact_path(path).is_some();
    let Some(history) = history else { return Ok(selection.changes.keys().any(is_fact)) };
    // What was judged is the work tree. A fact that stays behind is committed as it was before.
    let accepted = repo.tree(Some(history.accepted))?;
    let is_unjudged = |path: &Vec<u8>| {
        let [old, new] = [&accepted, &head].map(|tree| repo::version_in(tree.as_ref(), path));
        is_fact(path)
            && !selection.changes.contains_key(path)
            && new.is_some()
            && !repo::same(old, new)
    };
    Ok(tip == history.checked_out && !selection.left.iter().any(is_unjudged))
}

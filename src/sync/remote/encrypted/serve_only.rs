//! What a serve-only device may push: its ledger, its own record, new requests and narrowings.
//!
//! It sends a straight line of such commits, so that no merge can hide anything in them. The same
//! checks tell an honest device what to leave out, and the others what to refuse.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use doss_engine::vault::devices::{self, Device};
use doss_engine::vault::holds::history;
use doss_engine::vault::holds::recorded::HoldRecords;
use doss_engine::vault::ledger::texts;
use doss_engine::vault::requests;
use doss_gate::policy::{self, Level, Policy};
use git2::{Commit, Oid};

use super::state::{Bundle, Opened, RECEIPTS, State};
use crate::edit::group;
use crate::git::repo::{self, Repo, Version};
use crate::sync::merging::resolve;
use crate::sync::policies;

/// doss starts a new file long before this.
const MAX_LEDGER_BYTES: usize = 16 << 20;

/// Whether `after` differs from `before` only in what is its writer's own.
pub(super) fn check_state(before: &Opened, after: &Opened) -> Result<()> {
    let (old, new, id) = (before.push.state(), after.push.state(), &after.writer);
    ensure!(new.parent == before.push.signed.hash, "its pushes were reordered, or one is missing");
    let others = |state: &State| {
        let mut pushes = state.last_pushes.clone();
        pushes.remove(id);
        pushes
    };
    let trusted = |state: &State| -> Vec<Bundle> {
        state.bundles.iter().filter(|bundle| bundle.is_trusted).cloned().collect()
    };
    let signals_are_own = new.signals.iter().all(|(name, signal)| {
        let is_own = *name == format!("{RECEIPTS}{id}");
        let is_plain = signal.summary.len() <= 64 && !signal.summary.contains(char::is_control);
        old.signals.get(name) == Some(signal) || (is_own && is_plain)
    });
    ensure!(
        Some(new.number) == old.number.checked_add(1)
            && (new.repaired, new.began) == (old.repaired, old.began)
            && new.last_pushes.get(id).is_some_and(|last| last.number == new.number)
            && others(new) == others(old)
            && after.roster.log.starts_with(&before.roster.log)
            && trusted(new) == trusted(old)
            && new.bundles.starts_with(&trusted(old))
            && signals_are_own,
        "{id} only serves, but changed what is not its own"
    );
    Ok(())
}

pub(super) fn check_push(repo: &Repo, before: &Opened, after: &Opened) -> Result<()> {
    let (from, id) = (before.push.state().tip.0, &after.writer);
    if before.roster.device(&after.push.signed.signer).is_none() {
        let record =
            repo::version_in(repo.tree(Some(from))?.as_ref(), devices::path_of(id).as_bytes());
        ensure!(record.is_none(), "a new device took the id {id}, which was another's");
    }
    check_commits(repo, id, from, after.push.state().tip.0)
}

pub fn check_commits(repo: &Repo, id: &str, from: Oid, mut to: Oid) -> Result<()> {
    while to != from {
        let commit = repo.git.find_commit(to)?;
        ensure!(commit.parent_count() == 1, "{id} only serves, but merged or rewrote history");
        let (parent, tree) = (commit.parent(0)?, commit.tree()?);
        // Calling the facts judged would release what is held.
        let stamp = history::stamp("", tree.id(), history::is_judged(&parent));
        let is_stamped = commit.message_bytes().ends_with(stamp.as_bytes());
        ensure!(is_stamped, "{id} only serves, but made a commit that is not a sync's");
        for (path, version) in repo.changes(Some(&parent.tree()?), Some(&tree))? {
            let is_allowed = may_send(repo, id, &parent, &path, version)?;
            ensure!(is_allowed, "{id} only serves, but changed {}", repo::listed([&path]));
        }
        to = parent.id();
    }
    Ok(())
}

pub fn may_send(
    repo: &Repo,
    id: &str,
    on: &Commit,
    path: &[u8],
    new: Option<Version>,
) -> Result<bool> {
    let new = new.filter(|new| new.mode == repo::FILE);
    let Some((path, new)) = str::from_utf8(path).ok().zip(new) else { return Ok(false) };
    let old = repo::version_in(Some(&on.tree()?), path.as_bytes());
    let (size, _) = repo.git.odb()?.read_header(new.id)?;
    if path == devices::path_of(id) {
        let read = |version| Device::parse(&format!("{id}.yaml"), &repo.bytes(version).ok()?).ok();
        let was_active = old.is_none_or(|old| read(old).is_some_and(|device| device.active));
        return Ok(size <= devices::MAX_BYTES && was_active && read(new).is_some());
    }
    if path == policy::PATH {
        let old = old.filter(|_| size <= policy::MAX_BYTES);
        return old.map_or(Ok(false), |old| only_narrows(repo, on, old, new));
    }
    if is_ledger_of(id, path) {
        return Ok(size <= MAX_LEDGER_BYTES && keeps_lines(repo, path, old, new)?);
    }
    let is_request = requests::id_at(path).is_some() && size <= doss_gate::fact::MAX_BYTES;
    Ok(is_request && old.is_none())
}

/// Whether a ledger still has every read that it had. Kept texts lapse.
fn keeps_lines(repo: &Repo, path: &str, old: Option<Version>, new: Version) -> Result<bool> {
    let [old, new] = repo.texts([old.filter(|_| !texts::is_path(path.as_bytes())), Some(new)])?;
    let lines = HashSet::<_>::from_iter(resolve::lines(&new));
    Ok(resolve::lines(&old).all(|line| lines.contains(line)))
}

fn is_ledger_of(id: &str, path: &str) -> bool {
    let between = |folder: &str, extension: &str| {
        path.strip_prefix(folder)?.strip_prefix(id)?.strip_suffix(extension)
    };
    let is_number = |it: &str| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_hexdigit());
    let part = between("ledger/", ".log");
    let texts = between(&format!("{}/", texts::FOLDERS[0]), ".jsonl");
    part.is_some_and(|it| it.is_empty() || it.strip_prefix(".part-").is_some_and(is_number))
        || texts.is_some_and(|it| it.strip_prefix('.').is_some_and(is_number))
}

/// That nobody gains a level is not enough. A group's members get its folders on other devices, a
/// denial guards against later grants, and a rule on a held fact releases it.
fn only_narrows(repo: &Repo, on: &Commit, old: Version, new: Version) -> Result<bool> {
    let policies = policies::parse(repo, Some(old))?.zip(policies::parse(repo, Some(new))?);
    let Some((before, after)) = policies else { return Ok(false) };
    let keeps_group = |group: &policy::Group| {
        after.group(&group.name).is_some_and(|same| {
            let mut denials =
                group.rules.iter().filter(|(_, rule)| rule.terms.level() == Level::No);
            after.members_of(same).is_subset(&before.members_of(group))
                && denials.all(|(topic, _)| same.rules.contains_key(topic))
        })
    };
    // Any other new group would lie in wait for the owner to grant something to that name.
    let is_known_or_a_revocation = |group: &policy::Group| {
        let is_own = matches!(Vec::from_iter(&group.members)[..], [only] if group::is_own_name(&group.name, only));
        let denies = group.rules.iter().all(|(_, rule)| rule.terms.level() == Level::No);
        before.group(&group.name).is_some() || (is_own && denies)
    };
    let holds = HoldRecords::in_tree(&repo.git, Some(&on.tree()?))?;
    let may_release = |policy: &Policy| {
        policy.rules().any(|(group, topic, rule)| {
            let earlier = before.group(&group.name).and_then(|group| group.rules.get(topic));
            rule.terms.level() != Level::No
                && earlier.is_none_or(|earlier| earlier.terms != rule.terms)
                && !(history::is_judged(on) && holds.on(topic).is_empty())
        })
    };
    Ok(policies::lower(repo, new, old)?.is_some_and(|lower| lower.id == new.id)
        && before.groups.iter().all(keeps_group)
        && after.groups.iter().all(is_known_or_a_revocation)
        && !may_release(&after))
}

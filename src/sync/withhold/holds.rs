//! Makes and records the holds that a sync causes.

use anyhow::{Result, anyhow};
use doss_engine::vault::holds::recorded::{self, HoldRecords};
use doss_engine::vault::records;
use doss_gate::holds::{self, Cause, Hold};
use doss_gate::policy::{Level, Policy};
use doss_gate::topic::Topic;

use crate::git::repo::{self, Changes, Repo, Version};
use crate::git::work_tree;
use crate::sync::policies::{self, POLICY};

/// Holds on the body and the rough value of `version`, if that is a fact.
pub fn from_everyone(path: &[u8], version: Option<Version>) -> Vec<Hold> {
    let Some((inside, version)) = repo::fact_path(path).zip(version) else { return Vec::new() };
    let (topic, text) = (Topic::of_file(inside), version.id.to_string());
    [Level::Full, Level::Rough].map(|level| Hold::new(&topic, level, Cause::Sync, "", &text)).into()
}

/// Tells new `holds` of the `policies` that they arise under, whose rules are no decision on them.
pub fn know_rules(holds: &mut [Hold], policies: &[&Policy]) {
    for hold in holds {
        let topic = Topic::of_folder(&hold.topic);
        let rules = policies.iter().flat_map(|policy| holds::rules_on(policy, &topic));
        // An approval of the same text under other rules does not cover this.
        let evidence = String::from_iter(policies.iter().map(|it| &*it.hash).chain([&*hold.id]));
        hold.id = Hold::new(&topic, hold.level, hold.cause, &hold.from, &evidence).id;
        hold.rules.extend(rules);
    }
}

/// Adds the record of new `holds` to `files`.
pub fn record(
    repo: &Repo,
    holds: &mut [Hold],
    policies: &[&Policy],
    files: &mut Changes,
) -> Result<()> {
    know_rules(holds, policies);
    add(repo, holds, files)
}

pub fn add(repo: &Repo, holds: &[Hold], files: &mut Changes) -> Result<()> {
    for (path, bytes) in records::files(recorded::KIND, holds)? {
        files.insert(path.into(), Some(repo.store(&bytes)?));
    }
    Ok(())
}

/// A newer rule on a held fact releases it, but only one that the owner wrote while it was held is
/// a decision. So this gives those of the `recorded` holds again that must know another rule of
/// `written`. `decided` gives the policies that the owner had beside a hold. The holds keep their
/// ids, so one approval still ends each.
pub fn despite_other_rules<'p>(
    recorded: &HoldRecords,
    written: &Policy,
    decided: impl Fn(&Hold) -> &'p [&'p Policy],
) -> Vec<Hold> {
    let mut again = Vec::new();
    for topic in recorded.topics().map(Topic::of_folder) {
        let (all, rules) = (recorded.on(&topic), holds::rules_on(written, &topic));
        for hold in all.iter().take_while(|_| !rules.is_empty()) {
            let others = (decided(hold).iter())
                .fold(rules.clone(), |rest, policy| &rest - &holds::rules_on(policy, &topic));
            let rules = &hold.rules | &others;
            let is_it = |it: &Hold| (&it.id, &it.allowed) == (&hold.id, &hold.allowed);
            if !all.iter().any(|it| is_it(it) && it.rules.is_superset(&rules)) {
                again.push(Hold { rules, ..Hold::clone(hold) });
            }
        }
    }
    again
}

/// Adds to `changes` what keeps the holds in force, if `changes` commit another policy than the one
/// on disk.
pub fn keep_holds(repo: &Repo, changes: &mut Changes) -> Result<()> {
    let is_holds = |path: &Vec<u8>| records::kind_of(path) == Some(recorded::KIND);
    if !changes.contains_key(POLICY) && !changes.keys().any(is_holds) {
        return Ok(());
    }
    let head = repo.tree(repo.head()?)?;
    let written = changes.get(POLICY).copied().unwrap_or(repo::version_in(head.as_ref(), POLICY));
    let meant = work_tree::read(repo, POLICY)?.version;
    if repo::same(meant, written) {
        return Ok(());
    }
    let policies = policies::parse(repo, meant)?.zip(policies::parse(repo, written)?);
    let Some((meant, written)) = policies else { return Ok(()) };
    let tree = repo.tree(Some(repo.edited(head.as_ref(), changes)?))?;
    let recorded = HoldRecords::in_tree(&repo.git, tree.as_ref())?;
    let meant = [&meant];
    save(repo, &despite_other_rules(&recorded, &written, |_| &meant), changes)
}

/// Adds the record of `holds` to `files`, and to the work tree.
pub fn save(repo: &Repo, holds: &[Hold], files: &mut Changes) -> Result<()> {
    for (path, bytes) in records::files(recorded::KIND, holds)? {
        records::save(&repo.root, &path, &bytes)?;
        files.insert(path.into(), Some(repo.store(&bytes)?));
    }
    Ok(())
}

/// The files of holds that the last commit lacks.
pub fn uncommitted_holds(repo: &Repo) -> Result<Changes> {
    let head = repo.tree(repo.head()?)?;
    let mut paths = records::paths(&repo.root, recorded::KIND).map_err(|it| anyhow!("{it}"))?;
    paths.retain(|path| repo::version_in(head.as_ref(), path.as_bytes()).is_none());
    let stored =
        |path: String| Ok((path.clone().into(), work_tree::read(repo, path.as_bytes())?.version));
    paths.into_iter().map(stored).collect()
}

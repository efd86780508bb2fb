//! Makes and records the holds that a sync causes.

use anyhow::Result;
use doss_engine::vault::holds::recorded;
use doss_engine::vault::records;
use doss_gate::holds::{self, Cause, Hold};
use doss_gate::policy::{Level, Policy};
use doss_gate::topic::Topic;

use crate::sync::git::repo::{self, Changes, Repo, Version};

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
    for (path, bytes) in records::files(recorded::KIND, holds)? {
        files.insert(path.into(), Some(repo.store(&bytes)?));
    }
    Ok(())
}

//! Which records of the ledger the owner asks for.

use anyhow::{Result, ensure};
use doss_engine::vault::ledger::Entry;
use doss_engine::vault::{Vault, rules};
use doss_gate::topic::Topic;
use jiff::Timestamp;

use super::reads::Who;
use crate::owner::typed;
use crate::when;

pub struct Typed<'t> {
    /// An id or a group.
    pub who: Option<&'t str>,
    pub device: Option<&'t str>,
    pub topic: Option<&'t str>,
    pub since: Option<&'t str>,
    pub until: Option<&'t str>,
}

pub struct Filter<'t> {
    who: Option<Who>,
    device: Option<&'t str>,
    pub topic: Option<Topic>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    /// A word that names no group matches no record, and is no error.
    pub warning: Option<String>,
}

impl<'t> Filter<'t> {
    pub fn new(vault: &Vault, asked: Typed<'t>) -> Result<Self> {
        let topic = asked.topic.map(typed::topic).transpose()?;
        let since = asked.since.map(|typed| when::since("--since", typed)).transpose()?;
        let until = asked.until.map(|typed| when::until("--until", typed)).transpose()?;
        ensure!(
            since.zip(until).is_none_or(|(since, until)| since <= until),
            "--until is before --since"
        );
        let group = asked.who.filter(|who| !who.contains(':')).map(|name| Who::group(vault, name));
        let warning = group.as_ref().and_then(|group| Some(group.as_ref().err()?.to_string()));
        let warning = warning.or_else(|| misspelt(vault, asked.who?));
        let who = group.and_then(Result::ok).or(asked.who.map(|id| Who::Id(id.into())));
        Ok(Self { who, device: asked.device, topic, since, until, warning })
    }

    pub fn admits(&self, entry: &Entry) -> bool {
        self.who.as_ref().is_none_or(|who| who.includes(&entry.to))
            && self.device.is_none_or(|device| device == entry.device)
            && self.topic.as_ref().is_none_or(|it| Topic::of_folder(&entry.topic).is_within(it))
            && self.since.is_none_or(|since| entry.instant >= since)
            && self.until.is_none_or(|until| entry.instant <= until)
    }
}

/// No match for a misspelt id would read as if they had read nothing.
fn misspelt(vault: &Vault, typed: &str) -> Option<String> {
    let (id, policy) = (typed.parse().ok()?, rules::policy(&vault.root().ok()?).ok()?);
    let near = policy.near_requester(&id).filter(|_| policy.groups_of(&id).next().is_none())?;
    Some(format!("{id} is in no group — did you mean {near}?"))
}

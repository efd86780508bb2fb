//! Each change that the owner can ask of the policy, by a command or on a page.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use doss_engine::vault::requests::Request;
use doss_engine::vault::{FACTS, Vault, walk};
use doss_gate::policy::member::Member;
use doss_gate::policy::only_for::Tag;
use doss_gate::policy::terms::Terms;
use doss_gate::text;
use doss_gate::topic::{self, Topic};
use jiff::Timestamp;

use super::delivery::Delivery;
use super::outcome::UpdateOutcome;
use crate::edit::grant::Grant;
use crate::edit::{Edited, PolicyFile, group, revoke, slips, tag, unset};
use crate::owner::policy_update::PolicyUpdate;
use crate::owner::reports::tags;

pub enum PolicyChange {
    Grant(Grant),
    Revoke { who: Member, topic: Topic },
    Unset { who: Member, topic: Topic },
    AddMembers { group: String, members: Vec<Member> },
    RemoveMembers { group: String, members: Vec<Member> },
    KeepTag { tag: Tag, groups: Vec<String> },
    UnsetTag(Tag),
}

/// A change that is about to be saved.
pub struct PendingChange<'d> {
    pub old: &'d PolicyFile,
    pub new: &'d PolicyFile,
    /// The signs that it will not do what the owner meant.
    pub slips: Vec<String>,
}

/// What a change needs to know of the facts. It is read before the policy is locked.
#[derive(Default)]
struct Facts {
    topics: BTreeSet<Topic>,
    tags: BTreeMap<Tag, usize>,
}

impl PolicyChange {
    /// The grant that answers `request`. A request would be lost on a misspelt topic.
    pub fn answering(vault: &Vault, request: &Request, topic: Topic, terms: Terms) -> Result<Self> {
        if let Some(typo) = slips::topic(&topic, &topics(vault)?) {
            bail!(
                "{typo}\nThe request is kept. For a fact that is yet to be written, use `doss \
                 grant`."
            );
        }
        let who = Member::Id(request.requester.clone());
        Ok(Self::Grant(Grant { who, topic, terms, lift_never: false }))
    }

    /// Saves it unless `accept` fails, and at once sends the remote what it took away. A dry run
    /// does neither.
    pub fn make(
        &self,
        vault: &Vault,
        dry_run: bool,
        accept: impl FnOnce(PendingChange) -> Result<()>,
    ) -> Result<UpdateOutcome> {
        let facts = match self {
            Self::Grant(_) | Self::Revoke { .. } => {
                Facts { topics: topics(vault)?, ..Facts::default() }
            }
            Self::KeepTag { .. } => Facts { tags: tags::counts(vault)?, ..Facts::default() },
            _ => Facts::default(),
        };
        let (update, now) = (PolicyUpdate::open(vault, dry_run)?, Timestamp::now());
        let (Edited { file: new, notes }, slips) = self.apply(&update.file, &facts, now)?;
        accept(PendingChange { old: &update.file, new: &new, slips })?;
        update.save(&new)?;
        let old = update.finish();
        Ok(UpdateOutcome {
            old,
            new,
            notes,
            now,
            delivery: (!dry_run).then(|| Delivery::send(vault)),
        })
    }

    /// With its slips.
    fn apply(
        &self,
        file: &PolicyFile,
        facts: &Facts,
        now: Timestamp,
    ) -> Result<(Edited, Vec<String>)> {
        let (policy, mut found) = (&file.policy, Vec::new());
        let edited = match self {
            Self::Grant(grant) => {
                let exists = |topic: &Topic| topic::any_within(&facts.topics, topic.as_str());
                let mut edited = grant.apply(file, exists, now)?;
                found.extend(slips::new_member(policy, &grant.who));
                found.extend(slips::topic(&grant.topic, &facts.topics));
                found.extend(grant.misleading_limit(file, now)?);
                edited.notes.extend(unmatched(&grant.topic, &facts.topics));
                edited
            }
            Self::Revoke { who, topic } => {
                let mut edited = revoke::revoke(file, who, topic, now)?;
                found.extend(slips::revoked_member(policy, who));
                found.extend(slips::topic(topic, &facts.topics));
                edited.notes.extend(unmatched(topic, &facts.topics));
                edited
            }
            Self::Unset { who, topic } => unset::unset(file, who, topic, now)?,
            Self::AddMembers { group, members } => {
                found.extend(members.iter().filter_map(|it| slips::new_member(policy, it)));
                found.extend(slips::new_group(policy, group));
                group::add(file, group, members)?
            }
            Self::RemoveMembers { group, members } => {
                let edited = group::remove(file, group, members)?;
                let after = &edited.file.policy;
                found.extend(members.iter().filter_map(|it| group::still_held(after, group, it)));
                found.extend(slips::gain_by_leaving(policy, after, now));
                edited
            }
            Self::KeepTag { tag, groups } => {
                let mut edited = tag::keep_to(file, tag, groups)?;
                if !facts.tags.contains_key(tag) && !policy.reading.tags.contains(tag) {
                    found.extend(misspelt_tag(tag, &facts.tags));
                    edited.notes.push(format!("no fact has {tag} yet, so the rule waits for one"));
                }
                edited
            }
            Self::UnsetTag(tag) => tag::unset(file, tag)?,
        };
        Ok((edited, found))
    }
}

/// The topic of each fact. No file is opened, so a revocation does not wait on a large vault.
fn topics(vault: &Vault) -> Result<BTreeSet<Topic>> {
    let Ok(facts) = vault.root()?.folder(FACTS) else { return Ok(BTreeSet::new()) };
    let listing = walk::on_all_cores(|| walk::walk(&facts, "", &|_, _| {}));
    Ok(listing.entries.iter().map(|(path, _)| Topic::of_file(path)).collect())
}

/// A note for a rule that comes before its fact.
fn unmatched(topic: &Topic, facts: &BTreeSet<Topic>) -> Option<String> {
    let is_matched = topic.is_everything() || topic::any_within(facts, topic.as_str());
    (!is_matched)
        .then(|| format!("no fact is at or under `{topic}` yet, so the rule waits for one"))
}

fn misspelt_tag(tag: &Tag, used: &BTreeMap<Tag, usize>) -> Option<String> {
    let name = tag.as_str();
    match text::near_miss(name, used.keys().map(Tag::as_str)) {
        Some(near) => Some(format!("no fact has {tag} — did you mean `{near}`?")),
        None => name
            .contains(' ')
            .then(|| format!("no fact has the one tag `{name}` — name one at a time")),
    }
}

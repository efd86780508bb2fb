//! All that waits for the owner, as one list, and their decisions on it. Nothing here prints.
//!
//! The list is made anew from the vault each time. An id is a hash of all that a decision covers,
//! so an item whose text or readers have changed is another item.

pub mod baseline;
mod choices;
mod held;
pub mod news;
pub mod notify;
mod properties;
pub mod proposal;
mod stale;
pub mod upkeep;
pub mod visible;

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use anyhow::{Context, Result, bail};
use doss_engine::vault::check::{self, Checked};
use doss_engine::vault::decisions::{self, Choice};
use doss_engine::vault::requests::{self, Request};
use doss_engine::vault::{Vault, held_facts};
use serde::Serialize;
use upkeep::Chore;

use super::readers::{ReaderNames, ShownText};
use super::reports::VaultState;
use crate::edit::undecided::Undecided;
use crate::git::repo::Repo;
use crate::sync::remote::encrypted;

/// In the order of the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ItemKind {
    Held,
    Choice,
    Proposal,
    Request,
    Visible,
    Upkeep,
}

#[derive(Serialize)]
pub struct Item {
    pub id: String,
    pub kind: ItemKind,
    /// As the policy spells it. A note outside `self/` keeps its area in front.
    pub topic: Option<String>,
    /// Who reads it, would read it, or asks.
    pub readers: ReaderNames,
    pub why: String,
    #[serde(flatten)]
    pub subject: Subject,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Subject {
    Held(Box<held::HeldFact>),
    Proposal(Box<proposal::Proposed>),
    Choice {
        change: Undecided,
    },
    Request {
        /// The need is a stranger's text, and this says so.
        notice: &'static str,
        request: Request,
    },
    /// An unknown frontmatter key, and the notes that it withholds.
    Property {
        property: String,
        paths: Vec<String>,
    },
    Visible {
        path: String,
    },
    Upkeep {
        chore: Chore,
        path: String,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Approve,
    Reject,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Leaves out the upkeep that takes a pass over git's history or the ledger.
    Quick,
    Full,
}

pub struct Review {
    vault: Vault,
    state: VaultState,
    effort: Effort,
    pub items: Vec<Item>,
}

impl Review {
    pub fn of(vault: &Vault) -> Result<Self> {
        Self::of_checked(vault, check::everything(vault)?, Effort::Full)
    }

    /// For a command that has checked the vault for its own ends, and must stay quick.
    pub fn in_passing(vault: &Vault, checked: Checked) -> Result<Self> {
        let effort = if news::is_small(vault) { Effort::Full } else { Effort::Quick };
        Self::of_checked(vault, checked, effort)
    }

    pub fn of_checked(vault: &Vault, checked: Checked, effort: Effort) -> Result<Self> {
        let mut items = upkeep::items(vault, &checked, effort)?;
        items.extend(held::items(&checked));
        let properties = properties::find(vault, &checked)?;
        items.retain(|item| {
            !matches!(&item.subject, Subject::Upkeep { chore: Chore::Error, path } if properties.paths.contains(path))
        });
        items.extend(properties.items);
        let state = VaultState::of_checked(checked);
        items.extend(proposal::items(vault, &state.policy)?);
        items.extend(choices::items(vault)?);
        items.extend(request_items(vault)?);
        items.extend(visible::items(vault, &state)?);
        items.sort_by_key(|item| item.kind);
        Ok(Self { vault: vault.clone(), state, effort, items })
    }

    pub fn state(&self) -> &VaultState {
        &self.state
    }

    /// Fails if any of them does not wait, so that a slip decides nothing.
    pub fn find(&self, ids: &[String]) -> Result<Vec<&Item>> {
        let mut by_id = HashMap::<_, _>::from_iter(self.items.iter().map(|it| (&*it.id, Some(it))));
        let mut found = Vec::new();
        for id in ids.iter().map(|typed| typed.trim().to_ascii_lowercase()) {
            let item = by_id.get_mut(&*id).with_context(|| {
                format!(
                    "no item `{id}` waits; an item gets a new id when its text or readers \
                     change — see `doss review`"
                )
            })?;
            found.extend(item.take());
        }
        Ok(found)
    }

    /// The texts that a decision on `item` is about.
    pub fn passages(&self, item: &Item) -> Result<Vec<ShownText>> {
        match &item.subject {
            Subject::Held(fact) => fact.passages(&self.vault, &self.state.policy, &item.readers),
            Subject::Property { paths, .. } => {
                properties::passages(&self.vault, paths, &item.readers)
            }
            Subject::Proposal(proposed) => proposed.passages(&self.vault),
            Subject::Visible { path } => visible::passages(&self.vault, &self.state, path),
            Subject::Choice { .. } | Subject::Request { .. } | Subject::Upkeep { .. } => {
                Ok(Vec::new())
            }
        }
    }

    /// Decides nothing if the decision does not fit one of the items.
    pub fn decide(&self, items: &[&Item], decision: Answer) -> Result<()> {
        items.iter().try_for_each(|item| item.admits(decision))?;
        if decision == Answer::Approve {
            proposal::refuse_rivals(items)?;
            let releases = items.iter().any(|item| matches!(item.subject, Subject::Held(_)));
            if let Some(repo) = releases.then(|| Repo::inspect_history(&self.vault).ok()).flatten()
            {
                encrypted::refuse_if_serve_only(&repo)?;
            }
        }
        let (root, mut seen, mut acknowledged) = (self.vault.root()?, Vec::new(), Vec::new());
        let (mut held, mut saved) = (Vec::new(), Vec::new());
        for Item { id, topic, subject, .. } in items {
            match subject {
                Subject::Held(fact) if decision == Answer::Reject => held.push(&fact.held),
                Subject::Held(fact) => {
                    fact.read(&self.vault)?;
                    held.push(&fact.held);
                    saved.push((fact.path.clone(), fact.digest));
                }
                Subject::Proposal(proposed) => {
                    saved.extend(proposed.decide(&self.vault, decision)?)
                }
                Subject::Choice { change } => choices::decide(&self.vault, change, decision)?,
                Subject::Request { request, .. } => requests::remove(&root, request)?,
                Subject::Property { property, .. } => match decision {
                    Answer::Approve => properties::approve(&self.vault, property)?,
                    Answer::Reject => properties::reject(&self.vault, property)?,
                },
                Subject::Visible { path } => seen.push(&**path),
                Subject::Upkeep { .. } => acknowledged.push(decisions::Decision {
                    id: id.clone(),
                    topic: topic.clone().unwrap_or_default(),
                    choice: Choice::Approved,
                }),
            }
        }
        match decision {
            Answer::Approve => held_facts::approve(&root, &held)?,
            Answer::Reject => held_facts::reject(&root, &held)?,
        }
        visible::mark_approved(&self.vault, &saved)?;
        if !seen.is_empty() {
            visible::mark_seen(&self.vault, &self.state, Some(&seen))?;
        }
        decisions::add(&root, &acknowledged)
    }

    /// The holds on the facts that these proposals have just been saved to. A proposal's text is
    /// traced only once it is in the vault.
    pub fn holds_on_saved(&self, approved: &[&Item]) -> Result<Vec<Item>> {
        let saved = Vec::from_iter(approved.iter().filter(|item| item.kind == ItemKind::Proposal));
        if saved.is_empty() {
            return Ok(Vec::new());
        }
        let mut holds = held::items(&check::everything(&self.vault)?);
        holds.retain(|hold| saved.iter().any(|item| item.topic == hold.topic));
        Ok(holds)
    }

    /// Takes the whole vault as seen, with what its readers have lost, so that a grant that comes
    /// back is listed again.
    pub fn mark_all_seen(&self) -> Result<()> {
        visible::mark_seen(&self.vault, &self.state, None)
    }

    /// How many items of each kind wait, in a line. `None` if nothing does.
    pub fn summary(&self) -> Option<String> {
        summary(&self.items, self.effort)
    }
}

fn summary<'i>(items: impl IntoIterator<Item = &'i Item>, effort: Effort) -> Option<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    items.into_iter().for_each(|item| *counts.entry(item.kind).or_default() += 1);
    let kinds = Vec::from_iter(counts.iter().map(|(kind, count)| format!("{count} {kind}")));
    let (total, kinds) = (counts.values().sum::<usize>(), kinds.join(", "));
    let bound = if effort == Effort::Quick { "at least " } else { "" };
    (total > 0).then(|| format!("{bound}{total} item(s) wait: {kinds}  (doss review)"))
}

impl Item {
    /// Says what to do instead, if `decision` does not fit this item.
    pub fn admits(&self, decision: Answer) -> Result<()> {
        let (id, topic) = (&self.id, self.topic.as_deref().unwrap_or_default());
        match (&self.subject, decision) {
            (Subject::Request { .. }, Answer::Approve) => bail!(
                "{id} is a request, which needs to be told what to grant — run `doss requests \
                 approve {id} TOPIC LEVEL`"
            ),
            (Subject::Visible { .. }, Answer::Reject) => bail!(
                "{id} is being served already — to hide it, run `doss revoke anyone {}`",
                shlex::try_quote(topic)?
            ),
            (Subject::Upkeep { .. }, Answer::Reject) => {
                bail!("{id} is upkeep — mend it, or acknowledge it with `doss review approve {id}`")
            }
            _ => Ok(()),
        }
    }
}

/// Oldest first.
pub fn request_items(vault: &Vault) -> Result<Vec<Item>> {
    let item = |request: Request| Item {
        id: request.id.clone(),
        kind: ItemKind::Request,
        topic: None,
        readers: [request.requester.to_string()].into(),
        why: "asks for more than they may read".into(),
        subject: Subject::Request { notice: requests::NOTICE, request },
    };
    Ok(requests::waiting(&vault.root()?)?.into_iter().map(item).collect())
}

impl ItemKind {
    /// What became of an item, in a word or two.
    pub fn outcome(self, decision: Answer) -> &'static str {
        match (self, decision) {
            (Self::Held, Answer::Approve) => "released",
            (Self::Held, Answer::Reject) => "kept hidden",
            (Self::Choice | Self::Proposal, Answer::Approve) => "saved",
            (Self::Choice | Self::Proposal | Self::Request, _) => "dropped",
            (Self::Visible, _) => "seen",
            (Self::Upkeep, _) => "acknowledged",
        }
    }
}

impl fmt::Display for ItemKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

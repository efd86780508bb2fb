//! The edits of the policy that a merge set aside, since another device had narrowed the same thing.

use anyhow::Result;
use doss_engine::compare::Comparison;
use doss_engine::vault::{Vault, acknowledged};
use doss_gate::policy;
use jiff::Timestamp;

use super::{Answer, Item, ItemKind, Subject};
use crate::edit::undecided::{self, Undecided};
use crate::edit::{PolicyFile, settings};
use crate::owner::policy_update::PolicyUpdate;
use crate::owner::readers;

pub fn items(vault: &Vault) -> Result<Vec<Item>> {
    let saved = vault.root()?.read(policy::PATH, policy::MAX_BYTES).ok();
    // A policy that has a fault is listed as upkeep.
    let Some(file) = saved.and_then(|saved| PolicyFile::parse(saved.bytes).ok()) else {
        return Ok(Vec::new());
    };
    let item = |change: Undecided| {
        // It may no longer fit the policy, and then it can only be rejected.
        let after = settings::decide(&file, &change, true).ok();
        let after = after.as_ref().map_or(&file.policy, |edited| &edited.file.policy);
        let readers =
            readers::names(Comparison::new(&file.policy, after, Timestamp::now()).widenings());
        let topic =
            if let Undecided::Rule(_, topic, _) = &change { Some(topic.to_string()) } else { None };
        Item {
            id: acknowledged::item_id(&["choice", &change.to_string(), &readers.join(" ")]),
            kind: ItemKind::Choice,
            topic,
            readers,
            why: format!("one device wrote `{change}`, and another gave less, which holds for now"),
            subject: Subject::Choice { change },
        }
    };
    Ok(undecided::list(&file)?.into_iter().map(item).collect())
}

pub fn decide(vault: &Vault, change: &Undecided, decision: Answer) -> Result<()> {
    let update = PolicyUpdate::open(vault, false)?;
    update.save(&settings::decide(&update.file, change, decision == Answer::Approve)?.file)
}

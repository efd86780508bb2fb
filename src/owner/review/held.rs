//! Facts that are held from some readers until the owner decides.

use anyhow::{Context, Result};
use doss_engine::vault::check::Checked;
use doss_engine::vault::held_facts::{self, Held};
use doss_engine::vault::{FACTS, Vault, survey};
use doss_gate::fact;
use doss_gate::policy::Policy;
use jiff::Timestamp;
use serde::Serialize;

use super::baseline::Baseline;
use super::{Item, ItemKind, Subject, visible};
use crate::owner::readers::{self, ReaderNames, ShownText};

#[derive(Serialize)]
pub struct HeldFact {
    /// In the vault.
    pub path: String,
    /// Of the file as it was listed.
    #[serde(skip)]
    pub digest: u64,
    #[serde(skip)]
    pub held: Held,
}

pub fn items(Checked { surveys: [facts, ..], policy, .. }: &Checked) -> Vec<Item> {
    let item = |held: Held| Item {
        id: held.id.clone(),
        kind: ItemKind::Held,
        topic: Some(held.topic.to_string()),
        readers: held.readers.iter().map(ToString::to_string).collect(),
        why: held.why.clone(),
        subject: Subject::Held(Box::new(HeldFact {
            path: format!("{FACTS}/{}", held.path),
            digest: facts.files.get(&held.path).map_or(0, |reading| reading.digest),
            held,
        })),
    };
    policy
        .iter()
        .flat_map(|policy| held_facts::list(facts, policy, Timestamp::now()))
        .map(item)
        .collect()
}

impl HeldFact {
    /// Fails if the file is no longer as it was listed.
    pub(super) fn read(&self, vault: &Vault) -> Result<Vec<u8>> {
        let file = vault.root()?.read(&self.path, fact::MAX_BYTES).ok().map(|it| it.bytes);
        file.filter(|file| survey::digest(file) == self.digest).with_context(|| {
            format!("{} has changed since it was listed — run `doss review` again", self.path)
        })
    }

    /// What an approval would serve to those among `held_from`, beside what they had.
    pub(super) fn passages(
        &self,
        vault: &Vault,
        policy: &Policy,
        held_from: &ReaderNames,
    ) -> Result<Vec<ShownText>> {
        let mut passages = readers::unless_held(policy, &self.held.path, &self.read(vault)?);
        for ShownText { readers, .. } in &mut passages {
            *readers = readers.iter().filter(|name| held_from.contains(name)).cloned().collect();
        }
        passages.retain(|passage| !passage.readers.is_empty());
        // Damaged history is itself a cause of holds, and must not keep the text from being shown.
        let baseline = Baseline::read(&vault.root()?);
        let _ =
            visible::add_earlier_texts(vault, &baseline, (policy, &self.held.path), &mut passages);
        Ok(passages)
    }
}

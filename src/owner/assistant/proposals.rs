//! Writes that wait for the owner. Each is a record, so those of several devices merge, and it waits
//! until there is a decision on its key.

use anyhow::{Context, Result, ensure};
use doss_engine::vault::decisions::{self, Choice, Decision, Decisions};
use doss_engine::vault::folder::Folder;
use doss_engine::vault::ledger::spares;
use doss_engine::vault::records;
use doss_gate::fact::Fact;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::note::{Note, NoteChange};

const KIND: &str = "proposal";
const MAX_WAITING: usize = 500;

#[derive(Clone, Serialize, Deserialize)]
pub struct Proposal {
    /// Random, so that the same words may be proposed again after a decision.
    key: String,
    pub topic: String,
    /// The version of the fact that it was made for. `None` if there was no such fact.
    pub base: Option<String>,
    pub change: NoteChange,
    pub writer: String,
    pub ts: String,
}

impl Proposal {
    /// Two that are equal in this are one proposal, whatever their sources and evidence.
    pub fn gist(&self) -> (&str, Option<(&str, Option<&str>)>) {
        match &self.change {
            NoteChange::Remember(it) => (&self.topic, Some((&it.text, it.rough.as_deref()))),
            NoteChange::Retract { .. } => (&self.topic, None),
        }
    }
}

/// Oldest first.
pub fn waiting(root: &Folder) -> Result<Vec<Proposal>> {
    // A vault that cannot be written to is read as it is.
    let _ = spares::restore(root);
    let mut all = records::read::<Proposal>(root, KIND).context("cannot read the proposals")?;
    if !all.is_empty() {
        let decisions = Decisions::read(root).context("cannot read the owner's decisions")?;
        all.retain(|proposal| decisions.get(&proposal.key).is_none());
    }
    all.sort_by_cached_key(|it| (it.ts.parse::<Timestamp>().ok(), it.key.clone()));
    Ok(all)
}

/// A repeat adds nothing.
pub(super) fn add(root: &Folder, note: &Note, change: NoteChange, writer: &str) -> Result<()> {
    let new = Proposal {
        key: doss_engine::random::hex(8)?,
        topic: note.name.topic.to_string(),
        base: note.version(),
        change,
        writer: writer.into(),
        ts: Timestamp::now().to_string(),
    };
    // A record is a note too, and one with a fault would not reach the other devices.
    let files = records::files(KIND, &[&new])?;
    for (path, bytes) in &files {
        let faults = Fact::parse(path, bytes, &Default::default()).err().unwrap_or_default();
        ensure!(faults.is_empty(), "it cannot be proposed: {} — shorten it", faults[0].message);
    }
    let waiting = waiting(root)?;
    if waiting.iter().any(|old| old.gist() == new.gist() && old.base == new.base) {
        return Ok(());
    }
    ensure!(
        waiting.len() < MAX_WAITING,
        "{MAX_WAITING} proposals are waiting already — ask the owner to run `doss review`"
    );
    files.iter().try_for_each(|(path, bytes)| {
        records::save(root, path, bytes).map(|()| spares::link(root, path, 0))
    })
}

pub fn close(root: &Folder, proposals: &[Proposal], choice: Choice) -> Result<()> {
    let decision = |it: &Proposal| Decision { id: it.key.clone(), topic: it.topic.clone(), choice };
    decisions::add(root, &Vec::from_iter(proposals.iter().map(decision)))
        .context("cannot record the decision")
}

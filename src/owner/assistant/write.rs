//! `remember` and `retract`. A write is saved only if nobody else could read the fact, before it or
//! after it.

use anyhow::{Result, bail, ensure};
use doss_engine::vault::{FACTS, Vault, rules};
use serde::Serialize;

use super::name::Name;
use super::note::{Note, NoteChange, lock};
use super::proposals;
use crate::owner::readers::ReaderNames;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WriteStatus {
    Saved,
    Proposed,
}

#[derive(Serialize)]
pub struct WriteOutcome {
    pub status: WriteStatus,
    /// Who else could read the fact.
    pub readers: ReaderNames,
}

pub fn submit(
    vault: &Vault,
    topic: &str,
    change: NoteChange,
    writer: &str,
) -> Result<WriteOutcome> {
    let (name, change, root) = (Name::parse(topic)?, change.checked()?, vault.root()?);
    ensure!(!name.is_bookkeeping(), "`{name}` is one of doss's own files — choose another topic");
    let _one_at_a_time = lock(&root)?;
    let note = Note::read(&root, name)?;
    if note.file.is_none() && matches!(change, NoteChange::Retract { .. }) {
        bail!("there is no `{}` to retract — search for its topic first", note.name);
    }
    // Under a faulty policy nobody can tell who will read a fact once that is mended.
    let policy = rules::policy(&root).ok();
    let new = note.after(&change, policy.as_ref())?;
    let readers = policy.as_ref().map(|policy| note.readers(new.as_deref(), policy));
    let is_private = note.name.area != FACTS || readers.as_ref().is_some_and(|it| it.is_empty());
    let status = if note.already_says(&change) {
        WriteStatus::Saved
    } else if is_private {
        note.save(vault, new.as_deref(), &change, writer)?;
        WriteStatus::Saved
    } else {
        proposals::add(&root, &note, change, writer)?;
        WriteStatus::Proposed
    };
    Ok(WriteOutcome { status, readers: readers.unwrap_or_default() })
}

//! Copies whose notes have left their app. They are kept, so the owner is told who still reads them.

use std::cell::LazyCell;

use doss_engine::vault::folder::Folder;
use doss_engine::vault::survey::Survey;
use doss_gate::policy::Policy;
use doss_gate::topic::Topic;

use super::record::ImportRecord;
use crate::owner::readers::{Everyone, ReaderNames, name_some};

pub struct Orphan {
    /// In `self/`.
    pub place: String,
    readers: ReaderNames,
}

impl Orphan {
    /// `None` if nobody reads it.
    pub fn warning(&self) -> Option<String> {
        let (readers, topic) = (name_some(&self.readers), Topic::of_file(&self.place).as_rule());
        let topic = shlex::try_quote(&topic).ok().filter(|_| !self.readers.is_empty())?;
        Some(format!("still read by {readers} — delete the file, or run `doss forget {topic}`"))
    }
}

/// Those of `places` that `facts` has.
pub(super) fn among(places: Vec<String>, facts: &Survey, policy: &Policy) -> Vec<Orphan> {
    let everyone = LazyCell::new(|| Everyone::under(policy));
    let orphan = |place: String| Orphan {
        readers: everyone.who(|gate| facts.verdict(gate, &place).offer().is_some()),
        place,
    };
    places.into_iter().filter(|place| facts.files.get(place).is_some()).map(orphan).collect()
}

/// Those that the last import into each folder found, on this device.
pub fn on_record(root: &Folder, facts: &Survey, policy: &Policy) -> Vec<Orphan> {
    let notes = ImportRecord::all(root).flat_map(|record| record.notes.into_values());
    let gone = notes.filter(|it| it.is_gone && it.version.is_some());
    among(gone.map(|it| it.place).collect(), facts, policy)
}

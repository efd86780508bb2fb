//! Finds the notes that the vault has under another name. Copying one again would undo its move,
//! and could take its text out from under a rule.

use std::collections::{HashMap, HashSet};

use doss_engine::vault::FACTS;
use doss_engine::vault::folder::Folder;
use doss_engine::vault::survey::Reading;
use doss_gate::catalog::Catalog;
use doss_gate::fact;
use rayon::prelude::*;

use super::source::Note;

/// For the path of each such note, the path in `self/` that has its bytes. The notes go to `folder`.
pub fn find(
    root: &Folder,
    existing: &Catalog<Reading>,
    folder: &str,
    notes: &[Note],
) -> HashMap<String, String> {
    let place = |note: &Note| format!("{folder}/{}", note.path);
    let new =
        || notes.iter().filter(|it| !it.bytes.is_empty() && existing.get(&place(it)).is_none());
    let wanted: HashSet<_> = new().map(|note| &*note.bytes).collect();
    if wanted.is_empty() {
        return HashMap::new();
    }
    let places: HashMap<_, _> = notes.iter().map(|note| (place(note), &*note.bytes)).collect();
    let holder = |path: &str| {
        let there = root.read(format!("{FACTS}/{path}"), fact::MAX_BYTES).ok()?;
        let bytes = *wanted.get(&*there.bytes)?;
        // The folder may hold one text twice, and the copy of one note is no move of the other.
        (places.get(path) != Some(&bytes)).then(|| (bytes, path.to_owned()))
    };
    let paths = Vec::from_iter(existing.iter().map(|(path, _)| path));
    let holders: HashMap<_, _> = paths.into_par_iter().filter_map(holder).collect();
    new().filter_map(|it| Some((it.path.clone(), holders.get(&*it.bytes)?.clone()))).collect()
}

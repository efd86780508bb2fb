//! Saves another note that took the forgotten fact's name, unknown to the device that forgot it.
//!
//! Whatever a path has held is erased from history as one file, since all devices must rewrite it
//! alike. So the note is kept on disk, as a conflict copy.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use doss_engine::vault::folder;
use doss_gate::holds::wording::{Phrases, Wording};
use doss_gate::names;
use git2::Oid;

use super::history::{History, Step};
use super::lineage::Lineage;
use super::plan::{text_of, words};
use crate::git::repo;
use crate::sync::incoming::conflict_copy;
use crate::sync::tombstone::Tombstone;

/// The copy of a forgotten name would be erased with it.
const NAME: &str = "recovered.md";

/// Returns a warning for each note that it has set aside.
pub fn keep(history: &History, lineage: &Lineage, tombstone: &Tombstone) -> Result<Vec<String>> {
    let (repo, mut warnings) = (history.repo, Vec::new());
    let is_text = |path: &&Vec<u8>| !names::is_attachment(&String::from_utf8_lossy(path));
    let paths = Vec::from_iter(lineage.on_disk().iter().filter(is_text));
    if paths.is_empty() {
        return Ok(warnings);
    }
    let known = known_versions(history, lineage, tombstone)?;
    for path in paths.into_iter().filter(|_| !known.is_empty()) {
        let Some(blob) = history.text_blob(history.work_tree(), path)? else { continue };
        let text = text_of(repo, blob);
        if known.contains(&blob) || known.iter().any(|old| is_related(&text_of(repo, *old), &text))
        {
            continue;
        }
        let Some((parent, name)) = folder::split_last(path) else { continue };
        let parent = repo.root.folder(parent).map_err(std::io::Error::from)?;
        let copy = conflict_copy::keep((&parent, name), &parent, NAME.as_bytes())?;
        warnings.push(format!(
            "another device forgot {}, which held another text here — that is kept beside it as `{}`",
            repo::listed([path]),
            String::from_utf8_lossy(&copy)
        ));
    }
    Ok(warnings)
}

/// The fact's versions in the commits that the tombstone was put on. Those are cleared by now, so
/// they are matched by what no rewrite changes.
fn known_versions(
    history: &History,
    lineage: &Lineage,
    tombstone: &Tombstone,
) -> Result<BTreeSet<Oid>> {
    let commits = &history.steps[..history.work_tree()];
    let has_it = (0..commits.len()).map(|at| Ok(tombstone.is_in(Some(&history.tree(at)?))));
    let has_it = has_it.collect::<Result<Vec<_>>>()?;
    let first = commits.iter().zip(&has_it).filter(|(step, has_it_too)| {
        **has_it_too && !step.parents.iter().any(|parent| has_it[*parent])
    });
    let earlier = history.up_to(first.flat_map(|(step, _)| step.parents.clone()));
    let earlier = HashSet::<_>::from_iter(earlier.map(Step::place));
    let known = commits.iter().zip(&lineage.paths).filter(|(it, _)| earlier.contains(&it.place()));
    Ok(known
        .flat_map(|(step, own)| own.iter().filter_map(|it| step.written.get(it)))
        .copied()
        .collect())
}

/// Whether they share a phrase, or half of the words of the shorter one.
fn is_related(old: &str, new: &str) -> bool {
    let phrases = |text| Phrases::from_iter(Wording::of(text).phrases());
    let [old_words, new_words] = [old, new].map(|text| BTreeSet::from_iter(words(text)));
    let (shared, fewest) = (&old_words & &new_words, old_words.len().min(new_words.len()));
    !phrases(old).is_disjoint(&phrases(new)) || (fewest > 0 && 2 * shared.len() >= fewest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_is_related_however_short_the_fact_and_another_note_is_not() {
        assert!(is_related("Pay is 100", "Pay is 200"));
        assert!(is_related("Vegan", "Vegan, and no nuts at all"));
        assert!(!is_related("The pay is 100 a year", "The marathon is in May"));
        assert!(!is_related("", "The marathon is in May"));
    }
}

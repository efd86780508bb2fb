//! What went and what came in each step since the accepted commit: each commit, and then the work
//! tree. A fact that went with no sign of where may be one that came, in other words.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use doss_gate::holds::audience::Audience;
use doss_gate::holds::wording::{Phrases, Wording};
use doss_gate::topic::Topic;
use doss_gate::{catalog, fact};
use git2::Oid;

use super::history::History;
use super::index::Version;
use super::repository::{OUTSIDE, Repository};
use crate::vault::folder::Folder;

#[derive(Default)]
pub struct Step {
    /// The facts that went, and that no new one carries.
    pub lost: Vec<Version>,
    /// The new facts that carry none of those that went. Empty if none is lost.
    pub unexplained: HashSet<String>,
    /// Whether any fact went at all.
    pub has_gone: bool,
}

/// The hidden facts that one step lost, and the new facts that may be them.
#[derive(Default)]
pub(super) struct Loss {
    /// One topic for each pair of audiences, in full and roughly.
    pub lost: HashMap<[Audience; 2], Topic>,
    pub unexplained: HashSet<String>,
    pub has_gone: bool,
}

/// Which of the facts that are `gone` each of those that `came` was made from, by their indexes.
/// Each is given by its blob, and `read` gets the bytes of one that came.
pub fn pair(
    (gone, came): (&[Oid], &[Oid]),
    mut blob: impl FnMut(Oid) -> Result<Vec<u8>>,
    mut read: impl FnMut(usize) -> Result<Vec<u8>>,
) -> Result<Vec<(usize, usize)>> {
    // Most moves change nothing, and so need no comparing.
    let mut by_blob = HashMap::<_, Vec<_>>::new();
    gone.iter().enumerate().for_each(|(old, id)| by_blob.entry(id).or_default().push(old));
    let (mut pairs, mut edited) = (Vec::new(), Vec::new());
    for (new, id) in came.iter().enumerate() {
        match by_blob.get(id) {
            // Of many equal facts, each is paired once or twice, and not with every other.
            Some(equal) => pairs.push((equal[new % equal.len()], new)),
            None => edited.push(new),
        }
    }
    let arrived: HashMap<_, _> = came.iter().zip(0..).collect();
    let mut by_phrase = HashMap::<_, Vec<_>>::new();
    for (old, id) in gone.iter().enumerate() {
        if let Some(&new) = arrived.get(id) {
            pairs.push((old, new));
        } else if !edited.is_empty() {
            let sample = Wording::of_file(&blob(*id)?).sample();
            sample.into_iter().for_each(|phrase| by_phrase.entry(phrase).or_default().push(old));
        }
    }
    for new in edited.into_iter().take_while(|_| !by_phrase.is_empty()) {
        let wording = Wording::of_file(&read(new)?);
        let mut scores = HashMap::<usize, usize>::new();
        for holders in wording.phrases().filter_map(|phrase| by_phrase.get(&phrase)) {
            holders
                .iter()
                .for_each(|old| *scores.entry(*old).or_default() += (1 << 20) / holders.len());
        }
        let mut ranked = Vec::from_iter(scores);
        ranked.sort_unstable_by_key(|&(old, score)| (usize::MAX - score, old));
        // What the closest fact explains says nothing of another, which may share its template.
        let mut known = Phrases::default();
        for (old, _) in ranked.into_iter().take(MOST_JOINED) {
            let origin = Wording::of_file(&blob(gone[old])?);
            if wording.carries(&origin, &known).is_half_of_origin() {
                pairs.push((old, new));
                known.extend(origin.phrases());
            }
        }
    }
    pairs.sort_unstable();
    pairs.dedup();
    Ok(pairs)
}

/// How many facts one new fact is compared with.
const MOST_JOINED: usize = 8;

impl Step {
    pub fn of_commit(repository: &Repository, commit: Oid) -> Result<Self> {
        let (mut gone, mut came) = (Vec::new(), Vec::new());
        repository.changes(commit, &mut |(path, old, new)| {
            match (old, new) {
                _ if path.starts_with(OUTSIDE) => {}
                (Some(blob), None) => {
                    gone.push(Version {
                        path,
                        blob,
                        added_by: commit,
                        ended_by: Some(commit),
                        is_stray: false,
                    });
                }
                (None, Some(blob)) => came.push((path, blob)),
                _ => {}
            }
            Ok(())
        })?;
        Self::new(repository, gone, &came, |new| Ok(repository.blob(came[new].1)?))
    }

    pub fn of_work_tree(history: &History, facts: &Folder) -> Result<Self> {
        let repository = history.repository.another_handle()?;
        let (mut gone, mut new_paths) = (Vec::new(), Vec::new());
        let mut folders = vec![(String::new(), history.head_facts.id)];
        while let Some((folder, tree)) = folders.pop() {
            let mut committed = repository.names(tree)?;
            for key in super::names_on_disk(facts, &folder)? {
                match (committed.remove(&key), key) {
                    (tree, (name, true)) => folders.push((catalog::prefix(&folder) + &name, tree)),
                    (None, (name, false)) => new_paths.push(catalog::prefix(&folder) + &name),
                    (Some(_), _) => {}
                }
            }
            for ((name, is_folder), id) in committed {
                let path = catalog::prefix(&folder) + &name;
                match is_folder {
                    true => folders.push((path, Some(id))),
                    false => gone.push(Version {
                        path,
                        blob: id,
                        added_by: history.head,
                        ended_by: None,
                        is_stray: false,
                    }),
                }
            }
        }
        let read = |path: &str| -> Result<Vec<u8>> {
            Ok(super::read_on_disk(facts, path, fact::MAX_BYTES)?.map_or(vec![], |it| it.bytes))
        };
        let mut came = Vec::new();
        for path in new_paths.into_iter().take_while(|_| !gone.is_empty()) {
            let blob = super::blob_of(&read(&path)?);
            came.push((path, blob));
        }
        Self::new(&repository, gone, &came, |new| read(&came[new].0))
    }

    fn new(
        repository: &Repository,
        gone: Vec<Version>,
        came: &[(String, Oid)],
        read: impl FnMut(usize) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        if gone.is_empty() || came.is_empty() {
            return Ok(Self { has_gone: !gone.is_empty(), ..Self::default() });
        }
        let old = Vec::from_iter(gone.iter().map(|version| version.blob));
        let new = Vec::from_iter(came.iter().map(|(_, blob)| *blob));
        let pairs = pair((&old, &new), |id| Ok(repository.blob(id)?), read)?;
        let (found, explained): (HashSet<_>, HashSet<_>) = pairs.into_iter().unzip();
        let lost = gone.into_iter().enumerate().filter(|(old, _)| !found.contains(old));
        let lost = Vec::from_iter(lost.map(|(_, version)| version));
        let others = came.iter().enumerate().filter(|(new, _)| !explained.contains(new));
        let unexplained = others.take_while(|_| !lost.is_empty()).map(|(_, it)| it.0.clone());
        Ok(Self { unexplained: unexplained.collect(), lost, has_gone: true })
    }
}

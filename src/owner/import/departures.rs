//! What became of the notes that an earlier import found, and this one does not. Moving a note is
//! how its owner hides it in an app, so a copy that stayed where it was would leak.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashSet};

use doss_engine::vault::FACTS;
use doss_engine::vault::folder::Folder;
use doss_engine::vault::records::Moves;
use doss_engine::vault::survey::Reading;
use doss_gate::catalog::Catalog;
use doss_gate::topic::Topic;

use super::record::{Imported, SourceVersion};
use super::{Plan, SkipReason, SourceNote, places};

pub struct Departures {
    /// The old path of each note that was moved in the app, by its new one.
    pub moved: BTreeMap<String, String>,
    /// The places of the copies of those that were deleted.
    pub deleted: Vec<String>,
}

/// Sets aside in `plan` what the app now hides, and records each moved note under its new path.
/// `paths` are all that the app has, and `notes` those of them that could be read.
pub fn find(
    plan: &mut Plan,
    (root, existing): (&Folder, &Catalog<Reading>),
    (paths, notes): (&[String], &[SourceNote]),
) -> Departures {
    let Plan { records: [found, record], left_out, set_aside, folder, from, source, .. } = plan;
    let hidden = left_out.iter().filter(|it| it.reason == SkipReason::HiddenByApp);
    let hidden: HashSet<_> = hidden.map(|it| &*it.path).collect();
    let hidden_names: HashSet<_> = hidden.iter().map(|path| split(path).1).collect();
    let hidden_texts = LazyCell::new(|| -> HashSet<_> {
        hidden.iter().filter_map(|path| Some(SourceVersion::at(source, path)?.sha256)).collect()
    });
    let is_listed = |path: &str| paths.binary_search_by(|it| it.as_str().cmp(path)).is_ok();
    let is_new = |path: &str| is_listed(path) && !found.notes.contains_key(path);
    let (in_vault, prefix) = (LazyCell::new(|| Moves::read(root)), format!("{folder}/"));
    let (mut moved, mut departed) = (BTreeMap::new(), Vec::new());
    for (path, imported) in &mut record.notes {
        let (was_gone, is_ours) = (imported.is_gone, imported.from == *from);
        imported.is_gone = !is_listed(path) && (is_ours || was_gone);
        let Some(version) = imported.version.as_ref().filter(|_| !is_listed(path)) else {
            continue;
        };
        if existing.get(&imported.place).is_none() {
            let is_copy = |topic: &Topic| {
                let version_at = |place| SourceVersion::at(root, &format!("{FACTS}/{place}"));
                existing.file_of(topic).and_then(version_at).as_ref() == Some(version)
            };
            let topic = in_vault.follow(&Topic::of_file(&imported.place), is_copy);
            if let Some(place) = topic.and_then(|topic| existing.file_of(&topic)) {
                imported.place = place.into();
            }
        }
        let mut lineage = std::iter::successors(Some(&**path), |it| Some(it.rsplit_once('/')?.0));
        if lineage.any(|it| hidden.contains(it))
            || (is_ours && hidden_names.contains(split(path).1))
            || (version.size > 0 && hidden_texts.contains(&version.sha256))
        {
            set_aside.extend(existing.get(&imported.place).map(|_| path.clone()));
        } else if let Some(new) =
            imported.place.strip_prefix(&prefix).filter(|it| is_ours && is_new(it))
        {
            // The owner made the same move in the vault.
            moved.insert(new.to_owned(), path.clone());
        } else if is_ours {
            departed.push((path.clone(), Imported { is_gone: was_gone, ..imported.clone() }));
        }
    }
    let arrived = notes.iter().filter(|SourceNote { path, .. }| {
        !departed.is_empty()
            && is_new(path)
            && !moved.contains_key(path)
            && !places::is_taken(existing, &[&*prefix, path].concat())
    });
    let arrived = Vec::from_iter(arrived);
    moved.extend(pair(&mut departed, arrived));
    for (new, old) in &moved {
        let imported = record.notes.remove(old).map(|it| Imported { is_gone: false, ..it });
        record.notes.extend(imported.map(|it| (new.clone(), it)));
    }
    Departures { moved, deleted: departed.into_iter().map(|(_, it)| it.place).collect() }
}

/// Takes from `departed` each note that is among `arrived`, and gives its old path by its new one.
///
/// A note is known by its text. An edited one is known by its name, if no other has that and it has
/// only just gone.
fn pair(
    departed: &mut Vec<(String, Imported)>,
    mut arrived: Vec<&SourceNote>,
) -> BTreeMap<String, String> {
    let mut moved = BTreeMap::new();
    for (by_text, by_name) in [(true, true), (true, false), (false, true)] {
        let key = |path: &str, sha256: &str| {
            (by_text.then(|| sha256.to_owned()), by_name.then(|| split(path).1.to_owned()))
        };
        let mut alike = BTreeMap::<_, [Vec<String>; 2]>::new();
        for (path, Imported { version, is_gone, .. }) in &*departed {
            if let Some(it) =
                version.as_ref().filter(|it| if by_text { it.size > 0 } else { !is_gone })
            {
                alike.entry(key(path, &it.sha256)).or_default()[0].push(path.clone());
            }
        }
        for SourceNote { path, sha256, .. } in &arrived {
            alike.entry(key(path, sha256)).and_modify(|[_, new]| new.push(path.clone()));
        }
        let sure =
            alike.into_values().filter(|[old, new]| by_text || (old.len(), new.len()) == (1, 1));
        moved.extend(sure.flat_map(|[old, new]| new.into_iter().zip(old)));
        let taken = HashSet::<_>::from_iter(moved.values());
        departed.retain(|(path, _)| !taken.contains(path));
        arrived.retain(|note| !moved.contains_key(&note.path));
    }
    moved
}

/// Into its folder and its name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

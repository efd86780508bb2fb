//! The files that were moved between two trees.

use anyhow::Result;
use doss_engine::vault::{FACTS, records};
use git2::{Delta, DiffFindOptions, Tree};

use super::repo::{self, Changes, Repo};

/// The old and the new path of each. `doss mv` leaves a record, and any other move is told by the
/// file's contents.
pub fn between(
    repo: &Repo,
    old: Option<&Tree>,
    new: Option<&Tree>,
) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let (mut gone, mut added, mut recorded) =
        (Changes::new(), Changes::new(), Vec::<records::Move>::new());
    for (path, after) in repo.changes(old, new)? {
        match (repo::version_in(old, &path), after) {
            (None, Some(file)) if records::kind_of(&path) == Some(records::Move::KIND) => {
                recorded.extend(records::parse("", &repo.bytes(file)?).unwrap_or_default());
            }
            (before, None) => drop(gone.insert(path, before)),
            (None, after) => drop(added.insert(path, after)),
            _ => {}
        }
    }
    recorded.sort();
    let mut moves = Vec::new();
    gone.retain(|from, _| {
        let to = recorded.iter().fold(from.clone(), after_move);
        added.remove(&to).map(|_| moves.push((from.clone(), to))).is_none()
    });
    let [gone, added] = [gone, added].map(|files| repo.tree(Some(repo.edited(None, &files)?)));
    let mut diff = repo.git.diff_tree_to_tree(gone?.as_ref(), added?.as_ref(), None)?;
    diff.find_similar(Some(DiffFindOptions::new().renames(true)))?;
    for delta in diff.deltas().filter(|delta| delta.status() == Delta::Renamed) {
        let paths = delta.old_file().path_bytes().zip(delta.new_file().path_bytes());
        moves.extend(paths.map(|(from, to)| (from.into(), to.into())));
    }
    Ok(moves)
}

fn after_move(path: Vec<u8>, record: &records::Move) -> Vec<u8> {
    let rest = path.strip_prefix(format!("{FACTS}/{}", record.from).as_bytes());
    let rest = rest.filter(|rest| rest.is_empty() || rest.starts_with(b"/"));
    rest.map(|rest| [format!("{FACTS}/{}", record.topic).as_bytes(), rest].concat()).unwrap_or(path)
}

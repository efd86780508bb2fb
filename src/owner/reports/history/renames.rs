//! Which files one change moved, as git tells it.

use anyhow::Result;
use doss_engine::vault::folder::Folder;
use doss_engine::vault::git;
use doss_gate::fact::owners_copy::OwnersCopy;
use doss_gate::names;
use git2::{Delta, DiffFile, DiffOptions, Repository, Tree};

const SHORT_BYTES: usize = 1 << 10;
const MOST_COMPARED: usize = 50;
/// The share of letter pairs that two wordings of one fact have in common.
const ALIKE: f64 = 0.8;

/// The old and the new path in `area` of each note that moved. `None` stands for the work tree.
pub fn between(
    repository: &Repository,
    root: &Folder,
    area: &str,
    old: &Tree,
    new: Option<&Tree>,
) -> Result<Vec<(String, String)>> {
    let mut options = DiffOptions::new();
    options.pathspec(area).include_untracked(true).recurse_untracked_dirs(true);
    let mut diff = match new {
        Some(new) => repository.diff_tree_to_tree(Some(old), Some(new), Some(&mut options))?,
        None => repository.diff_tree_to_workdir(Some(old), Some(&mut options))?,
    };
    let renamed = git::find_renames(&mut diff)?;
    let note = |path: &str| {
        let path = path.strip_prefix(area)?.strip_prefix('/')?;
        names::strip_markdown_extension(path)?;
        (!path.split('/').any(names::is_ignored)).then(|| path.to_owned())
    };
    let of = |status| diff.deltas().filter(move |delta| delta.status() == status);
    let mut moves =
        Vec::from_iter(renamed.iter().filter_map(|(old, new)| note(old).zip(note(new))));

    // Git compares whole lines, and many a fact is one line that was reworded as it moved.
    let short_text = |file: DiffFile| {
        let bytes = match repository.find_blob(file.id()) {
            Ok(blob) => blob.content().to_owned(),
            Err(_) => root.read(file.path_bytes()?, SHORT_BYTES).ok()?.bytes,
        };
        let text = OwnersCopy::of(&bytes).text.filter(|_| bytes.len() <= SHORT_BYTES)?;
        Some((note(file.path()?.to_str()?)?, text))
    };
    let gone = of(Delta::Deleted).take(MOST_COMPARED).filter_map(|it| short_text(it.old_file()));
    let added = of(Delta::Added).chain(of(Delta::Untracked)).take(MOST_COMPARED);
    let mut added = Vec::from_iter(added.filter_map(|it| short_text(it.new_file())));
    for (old, text) in gone {
        let is_alike = |(_, new): &(_, String)| strsim::sorensen_dice(&text, new) >= ALIKE;
        moves.extend(added.iter().position(is_alike).map(|at| (old, added.remove(at).0)));
    }
    Ok(moves)
}

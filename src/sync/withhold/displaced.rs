//! Holds a text that the owner may have taken out, in a save that a sync made a conflict copy of.

use anyhow::Result;
use doss_engine::vault::holds::{recorded, steps};
use doss_engine::vault::{records, rules};
use git2::Oid;

use super::holds::{from_everyone, know_rules};
use crate::git::repo::{self, Repo, Version};
use crate::git::work_tree;

/// Holds the file now at `path`, and each of those just `written` that has the text of `old`, which
/// the save was to replace.
pub fn after_displacing<'w>(
    repo: &Repo,
    path: &[u8],
    old: Option<Oid>,
    written: impl Iterator<Item = (&'w [u8], Oid)>,
) -> Result<()> {
    let mut holds = from_everyone(path, work_tree::read(repo, path)?.version);
    let others = written.filter(|(other, _)| *other != path && repo::fact_path(other).is_some());
    let (paths, ids): (Vec<_>, Vec<_>) = others.unzip();
    let version = |id| Version { id, mode: repo::FILE };
    let read = |id| repo.bytes(version(id));
    for (_, at) in steps::pair((old.as_slice(), &ids), read, |at| read(ids[at]))? {
        holds.extend(from_everyone(paths[at], Some(version(ids[at]))));
    }
    know_rules(&mut holds, &[&rules::policy(&repo.root).unwrap_or_default()]);
    records::add(&repo.root, recorded::KIND, &holds)
}

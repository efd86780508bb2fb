//! Facts that nobody has changed for a long time.

use std::collections::HashSet;

use anyhow::Result;
use doss_engine::vault::{Vault, git};
use git2::{ObjectType, Repository, Tree};

pub const DAYS: i64 = 180;

/// The stale ones of `facts`, which are paths in the vault. A fact's age is that of its last commit, since a clone resets modification
/// times. An uncommitted file's age comes from its modification time.
pub fn among<T>(
    vault: &Vault,
    facts: impl Iterator<Item = (String, T)>,
) -> Result<Vec<(String, T)>> {
    let cutoff = jiff::Timestamp::now().as_second() - DAYS * 24 * 3600;
    let history = git::open(vault.path())
        .and_then(|repository| Ok(History::since(&repository, cutoff)?))
        .unwrap_or_default();
    let root = vault.root()?;
    let is_stale = |path: &String| match history.committed.contains(path.as_bytes()) {
        true => !history.recent.contains(path.as_bytes()),
        false => root.stat(path).is_ok_and(|stat| stat.st_mtime < cutoff),
    };
    Ok(facts.filter(|(path, _)| is_stale(path)).collect())
}

type Paths = HashSet<Vec<u8>>;

#[derive(Default)]
struct History {
    /// The files that are unchanged since their last commit.
    committed: Paths,
    /// The files that a commit since the cutoff changed.
    recent: Paths,
}

impl History {
    fn since(repository: &Repository, cutoff: i64) -> Result<Self, git2::Error> {
        let mut committed: Paths = repository.index()?.iter().map(|entry| entry.path).collect();
        for path in git::changed_paths(repository)? {
            committed.remove(&path);
        }
        let mut recent = Paths::new();
        let mut commits = repository.revwalk()?;
        commits.push_head()?;
        for id in commits {
            let commit = repository.find_commit(id?)?;
            if commit.time().seconds() >= cutoff {
                let parents = commit.parents().map(|parent| parent.tree());
                let parents = parents.collect::<Result<Vec<_>, _>>()?;
                add_changes(repository, b"", &commit.tree()?, &parents, &mut recent)?;
            }
        }
        Ok(Self { committed, recent })
    }
}

/// Adds the files of `tree` that none of `parents` has. Unlike libgit2's diff, this skips a folder
/// that did not change, so a commit costs little in a large vault.
fn add_changes(
    repository: &Repository,
    prefix: &[u8],
    tree: &Tree,
    parents: &[Tree],
    changed: &mut Paths,
) -> Result<(), git2::Error> {
    for entry in tree {
        let before = || {
            parents
                .iter()
                .filter_map(|parent| Some(parent.get_name_bytes(entry.name_bytes())?.id()))
        };
        if before().any(|id| id == entry.id()) {
            continue;
        }
        let path = [prefix, entry.name_bytes()].concat();
        if entry.kind() == Some(ObjectType::Tree) {
            let parents: Vec<_> = before().filter_map(|id| repository.find_tree(id).ok()).collect();
            let (prefix, inner) = ([&path[..], b"/"].concat(), repository.find_tree(entry.id())?);
            add_changes(repository, &prefix, &inner, &parents, changed)?;
        } else {
            changed.insert(path);
        }
    }
    Ok(())
}

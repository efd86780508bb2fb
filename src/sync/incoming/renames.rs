//! Finds the facts and folders that moved between two trees. Paths are relative to `self/`.

use std::collections::BTreeMap;

use anyhow::Result;
use doss_engine::vault::{FACTS, records};
use doss_gate::policy;
use doss_gate::topic::Topic;
use git2::{Delta, DiffFindOptions, Tree};

use crate::sync::git::repo::{self, Changes, Repo, Version};
use crate::sync::withhold;

/// The new path of each old one. No old path is in use any more, and no new one was before.
#[derive(Default)]
pub struct Renames {
    pub files: BTreeMap<String, String>,
    pub folders: BTreeMap<String, String>,
}

/// The files that are not yet known to have moved.
struct Unpaired {
    gone: BTreeMap<String, Version>,
    added: BTreeMap<String, Version>,
}

impl Renames {
    /// `doss mv` leaves a record. Any other move is told by the file's contents, as git tells it.
    pub fn between(repo: &Repo, old: Option<&Tree>, new: Option<&Tree>) -> Result<Self> {
        let mut left = Unpaired { gone: BTreeMap::new(), added: BTreeMap::new() };
        let mut recorded = Vec::<records::Move>::new();
        for (path, after) in repo.changes(old, new)? {
            match (inside_facts(&path), repo::version_in(old, &path), after) {
                (Some(inside), Some(before), None) => _ = left.gone.insert(inside.into(), before),
                (Some(inside), None, Some(after)) => _ = left.added.insert(inside.into(), after),
                (None, None, Some(it)) if records::kind_of(&path) == Some(records::Move::KIND) => {
                    recorded.extend(records::parse("", &repo.bytes(it)?).unwrap_or_default());
                }
                _ => {}
            }
        }
        if left.gone.is_empty() || left.added.is_empty() {
            return Ok(Self::default());
        }
        let has = |tree: Option<&Tree>, path: &str| {
            tree.is_some_and(|tree| tree.get_path(repo::as_path(&from_root(path))).is_ok())
        };
        let mut renames = Self::default();
        recorded.sort();
        for records::Move { from, .. } in &recorded {
            let (to, is_file) = (destination(&recorded, from), left.gone.contains_key(from));
            if !is_file && has(old, from) && !has(new, from) && has(new, &to) && !has(old, &to) {
                renames.folders.insert(from.clone(), to);
            }
        }
        renames.files = left.pair(|path| Some(destination(&recorded, path)));

        let guessed = left.pair_by_contents(repo)?;
        let rules =
            |tree| withhold::policy_of(repo, repo::version_in(tree, policy::PATH.as_bytes()));
        let [before, after] = [rules(old)?, rules(new)?].map(Option::unwrap_or_default);
        for ((from, to), files) in folders_implied_by(&guessed) {
            // A folder whose rules stayed is still where the owner expects its new facts.
            let topic = Topic::of_folder(from);
            let is_moved =
                !after.has_rule_within(&topic) && (files > 1 || before.has_rule_within(&topic));
            if is_moved && !has(new, from) && !has(old, to) && renames.by_folder(from).is_none() {
                renames.folders.insert(from.into(), to.into());
            }
        }
        let reworded = left.pair(|path| renames.by_folder(path));
        renames.files.extend(guessed.into_iter().chain(reworded));
        Ok(renames)
    }

    /// Where `path` goes, if it is a folder that moved or lies in one.
    pub fn by_folder(&self, path: &str) -> Option<String> {
        let mut folders = std::iter::successors(Some(path), |it| Some(it.rsplit_once('/')?.0));
        folders.find_map(|from| Some(format!("{}{}", self.folders.get(from)?, &path[from.len()..])))
    }
}

/// The old and the new path of each file that moved, also into `self/` or out of it. These paths are
/// relative to the vault's root.
pub fn in_vault(
    repo: &Repo,
    old: Option<&Tree>,
    new: Option<&Tree>,
) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let mut left = Unpaired { gone: BTreeMap::new(), added: BTreeMap::new() };
    for (path, after) in repo.changes(old, new)? {
        match (repo::version_in(old, &path), after, String::from_utf8(path)) {
            (Some(before), None, Ok(path)) => _ = left.gone.insert(path, before),
            (None, Some(after), Ok(path)) => _ = left.added.insert(path, after),
            _ => {}
        }
    }
    let facts = Renames::between(repo, old, new)?.files;
    let mut pairs =
        left.pair(|from| Some(format!("{FACTS}/{}", facts.get(inside_facts(from.as_bytes())?)?)));
    pairs.extend(left.pair_by_contents(repo)?);
    Ok(pairs.into_iter().map(|(from, to)| (from.into(), to.into())).collect())
}

impl Unpaired {
    /// Takes out the pairs that `destination` finds for the paths that are gone.
    fn pair(&mut self, destination: impl Fn(&str) -> Option<String>) -> BTreeMap<String, String> {
        let mut pairs = BTreeMap::new();
        self.gone.retain(|from, _| {
            let to = destination(from).filter(|to| self.added.remove(to).is_some());
            to.map(|to| pairs.insert(from.clone(), to)).is_none()
        });
        pairs
    }

    fn pair_by_contents(&mut self, repo: &Repo) -> Result<BTreeMap<String, String>> {
        // Git gives up on a large folder, and cannot tell files with the same text apart.
        let key = |path: &str, it: &Version| (it.id, path.rsplit('/').next().map(String::from));
        let unchanged =
            BTreeMap::from_iter(self.added.iter().map(|(to, it)| (key(to, it), to.clone())));
        let gone = self.gone.clone();
        let mut pairs = self.pair(|from| unchanged.get(&key(from, &gone[from])).cloned());

        let tree = |files: &BTreeMap<String, Version>| {
            let files = files.iter().map(|(path, it)| (path.as_bytes().to_owned(), Some(*it)));
            repo.tree(Some(repo.edited(None, &Changes::from_iter(files))?))
        };
        let (gone, added) = (tree(&self.gone)?, tree(&self.added)?);
        let mut diff = repo.git.diff_tree_to_tree(gone.as_ref(), added.as_ref(), None)?;
        diff.find_similar(Some(DiffFindOptions::new().renames(true)))?;
        let name = |file: git2::DiffFile| Some(file.path()?.to_str()?.to_owned());
        let renamed = diff.deltas().filter(|delta| delta.status() == Delta::Renamed);
        let similar = BTreeMap::from_iter(
            renamed.filter_map(|it| name(it.old_file()).zip(name(it.new_file()))),
        );
        pairs.extend(self.pair(|from| similar.get(from).cloned()));
        Ok(pairs)
    }
}

/// Where `records`, which are in order of time, took `path`.
fn destination(records: &[records::Move], path: &str) -> String {
    records.iter().fold(path.to_owned(), |path, record| {
        let rest =
            path.strip_prefix(&record.from).filter(|it| it.is_empty() || it.starts_with('/'));
        rest.map(|rest| format!("{}{rest}", record.topic)).unwrap_or(path)
    })
}

/// The pairs of folders between which files kept their names, with how many did. Outer ones first.
fn folders_implied_by(files: &BTreeMap<String, String>) -> BTreeMap<(&str, &str), usize> {
    let mut folders = BTreeMap::new();
    for (from, to) in files {
        let mut pair = (from.as_str(), to.as_str());
        while let Some(((from, old), (to, new))) =
            pair.0.rsplit_once('/').zip(pair.1.rsplit_once('/'))
            && old == new
        {
            pair = (from, to);
            *folders.entry(pair).or_default() += 1;
        }
    }
    folders
}

/// The part below `self/`, of a fact or an attachment.
pub fn inside_facts(path: &[u8]) -> Option<&str> {
    str::from_utf8(path).ok()?.strip_prefix(FACTS)?.strip_prefix('/')
}

pub fn from_root(path: &str) -> Vec<u8> {
    format!("{FACTS}/{path}").into()
}

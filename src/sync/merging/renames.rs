//! Finds the facts and folders that moved between two trees. Paths are relative to `self/`.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use doss_engine::vault::{FACTS, git, records};
use doss_gate::names;
use doss_gate::topic::Topic;
use git2::Tree;

use super::likeness::{CommonText, wording};
use super::resolve;
use crate::git::repo::{self, Changes, Repo, Version};
use crate::sync::policies::{self, POLICY};

/// The new path of each old one. Another file may have a file's old path now, or have had its new
/// one. That is never so of a folder.
#[derive(Default)]
pub struct Renames {
    pub files: BTreeMap<String, String>,
    pub folders: BTreeMap<String, String>,
}

/// The files that are not yet known to have moved.
#[derive(Default)]
struct Unpaired<'t> {
    old: Option<&'t Tree<'t>>,
    /// What stands before each name in its path.
    area: &'static str,
    gone: BTreeMap<String, Version>,
    added: BTreeMap<String, Version>,
    /// With their old and new versions.
    edited: BTreeMap<String, [Version; 2]>,
}

impl Renames {
    /// `doss mv` leaves a record. Any other move is told by the file's contents.
    pub fn between(repo: &Repo, old: Option<&Tree>, new: Option<&Tree>) -> Result<Self> {
        let changes = repo.changes(old, new)?;
        let mut left = Unpaired::of(old, &changes, "self/");
        let mut renames = Self { files: recorded(repo, old, &changes)?, ..Self::default() };
        left.take_out(&renames.files);
        let has = |tree: Option<&Tree>, path: &str| {
            tree.is_some_and(|tree| tree.get_path(repo::as_path(&from_root(path))).is_ok())
        };
        let records = new_records(repo, old, &changes)?;
        for records::Move { from, .. } in &records {
            let is_folder = has(old, from) && repo::version_in(old, &from_root(from)).is_none();
            let to = destination(&records, from).filter(|to| has(new, to) && !has(old, to));
            if let Some(to) = to.filter(|_| is_folder && !has(new, from)) {
                renames.folders.insert(from.clone(), to);
            }
        }

        let guessed = left.pair_by_contents(repo)?;
        if !guessed.is_empty() {
            let rules = |tree| policies::parse(repo, repo::version_in(tree, POLICY));
            let [before, after] = [rules(old)?, rules(new)?].map(Option::unwrap_or_default);
            for ((from, to), files) in folders_implied_by(&guessed) {
                // A folder whose rules stayed is still where the owner expects its new facts.
                let topic = Topic::of_folder(from);
                let is_moved =
                    !after.has_rule_within(&topic) && (files > 1 || before.has_rule_within(&topic));
                let is_free = !has(new, from) && !has(old, to);
                if is_moved && is_free && renames.by_folder(from).is_none() {
                    renames.folders.insert(from.into(), to.into());
                }
            }
        }
        let reworded = left.pair(|path| renames.by_folder(path));
        let replaced = left.pair_replaced(repo)?;
        renames.files.extend(guessed.into_iter().chain(reworded).chain(replaced));
        Ok(renames)
    }

    /// Where `path` goes, if it is a folder that moved or lies in one.
    pub fn by_folder(&self, path: &str) -> Option<String> {
        let mut folders = std::iter::successors(Some(path), |it| Some(it.rsplit_once('/')?.0));
        folders.find_map(|from| Some(format!("{}{}", self.folders.get(from)?, &path[from.len()..])))
    }
}

/// Where `doss mv` took the files of `old`, by the records that `changes` add.
pub fn recorded(
    repo: &Repo,
    old: Option<&Tree>,
    changes: &Changes,
) -> Result<BTreeMap<String, String>> {
    let records = new_records(repo, old, changes)?;
    let moved = |path: &Vec<u8>| {
        let from = repo::inside_facts(path)?;
        let to = destination(&records, from).filter(|to| to != from)?;
        let has_arrived = changes.get(&from_root(&to)).is_some_and(Option::is_some);
        (has_arrived && repo::version_in(old, path).is_some()).then(|| (from.to_owned(), to))
    };
    Ok(changes.keys().take_while(|_| !records.is_empty()).filter_map(moved).collect())
}

/// In order of time.
pub fn new_records(
    repo: &Repo,
    old: Option<&Tree>,
    changes: &Changes,
) -> Result<Vec<records::Move>> {
    let mut all = Vec::<records::Move>::new();
    for (path, version) in changes {
        if let Some(file) = version.filter(|_| records::kind_of(path) == Some(records::Move::KIND))
            && repo::version_in(old, path).is_none()
        {
            all.extend(records::parse("", &repo.bytes(file)?).unwrap_or_default());
        }
    }
    all.sort();
    Ok(all)
}

/// The old and the new path of each file that moved, also into `self/` or out of it. These paths are
/// relative to the vault's root.
pub fn in_vault(
    repo: &Repo,
    old: Option<&Tree>,
    new: Option<&Tree>,
) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let mut left = Unpaired::of(old, &repo.changes(old, new)?, "");
    let facts = Renames::between(repo, old, new)?.files.into_iter();
    let mut pairs =
        facts.map(|(from, to)| (format!("{FACTS}/{from}"), format!("{FACTS}/{to}"))).collect();
    left.take_out(&pairs);
    pairs.extend(left.pair_by_contents(repo)?);
    Ok(pairs.into_iter().map(|(from, to)| (from.into(), to.into())).collect())
}

impl<'t> Unpaired<'t> {
    /// The files among `changes` that lie in `area`.
    fn of(old: Option<&'t Tree<'t>>, changes: &Changes, area: &'static str) -> Self {
        let mut files = Self { old, area, ..Self::default() };
        for (path, after) in changes {
            let name = str::from_utf8(path).ok().and_then(|path| path.strip_prefix(area));
            let Some(name) = name.map(str::to_owned) else { continue };
            match (repo::version_in(old, path), *after) {
                (Some(before), Some(after)) => _ = files.edited.insert(name, [before, after]),
                (Some(before), None) => _ = files.gone.insert(name, before),
                (None, after) => files.added.extend(after.map(|after| (name, after))),
            }
        }
        files
    }

    /// What else is at either end of a move has come or gone.
    fn take_out(&mut self, moves: &BTreeMap<String, String>) {
        for path in moves.iter().flat_map(|(from, to)| [from, to]) {
            if let Some([before, after]) = self.edited.remove(path) {
                self.gone.insert(path.clone(), before);
                self.added.insert(path.clone(), after);
            }
        }
        for (from, to) in moves {
            self.gone.remove(from);
            self.added.remove(to);
        }
    }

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
        if self.gone.is_empty() || self.added.is_empty() {
            return Ok(BTreeMap::new());
        }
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
        let mut similar = BTreeMap::from_iter(git::find_renames(&mut diff)?);
        for from in self.only_alike(repo, &similar)? {
            similar.remove(&from);
        }
        pairs.extend(self.pair(|from| similar.get(from).cloned()));
        Ok(pairs)
    }

    /// The notes that share no more with their `similar` ones than a template.
    fn only_alike(&self, repo: &Repo, similar: &BTreeMap<String, String>) -> Result<Vec<String>> {
        let is_edited_note = |(from, to): &(&String, &String)| {
            !names::is_attachment(from) && self.gone[*from].id != self.added[*to].id
        };
        let edited = Vec::from_iter(similar.iter().filter(is_edited_note));
        if edited.is_empty() {
            return Ok(Vec::new());
        }
        let paths = Vec::from_iter(edited.iter().map(|(from, _)| [self.area, from].concat()));
        let paths = Vec::from_iter(paths.iter().map(String::as_bytes));
        let (common, mut alike) = (CommonText::of(repo, self.old, &paths)?, Vec::new());
        for (from, to) in edited {
            let [old, new] = [self.gone[from].id, self.added[to].id].map(|it| wording(repo, it));
            alike.extend((!common.is_move(&old?, &new?)).then(|| from.clone()));
        }
        Ok(alike)
    }

    /// A file that has kept under half of its text may have moved, and left its name to another.
    fn pair_replaced(mut self, repo: &Repo) -> Result<BTreeMap<String, String>> {
        self.gone.clear();
        for (path, versions) in self.edited.iter().take_while(|_| !self.added.is_empty()) {
            let [before, after] = repo.texts(versions.map(Some))?;
            let after = HashSet::<_>::from_iter(resolve::lines(&after));
            let kept = resolve::lines(&before).filter(|line| after.contains(line));
            if 2 * kept.map(|line| line.len() + 1).sum::<usize>() < before.len() {
                self.gone.insert(path.clone(), versions[0]);
            }
        }
        self.pair_by_contents(repo)
    }
}

/// Where `records`, which are in order of time, took `path`. Nowhere, if it was deleted.
pub fn destination(records: &[records::Move], path: &str) -> Option<String> {
    records.iter().try_fold(path.to_owned(), |path, record| {
        match path.strip_prefix(&record.from).filter(|it| it.is_empty() || it.starts_with('/')) {
            Some(rest) => Some(format!("{}{rest}", record.topic)),
            // `doss mv` takes only a free name.
            None => (path != record.topic).then_some(path),
        }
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

pub fn from_root(path: &str) -> Vec<u8> {
    format!("{FACTS}/{path}").into()
}

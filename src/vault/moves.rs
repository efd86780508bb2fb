//! Finds the facts that were moved since the last commit, from under a rule that limits them.
//!
//! Usually no such fact is gone, and then no file's contents are compared.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use git2::{ObjectType, Oid, Repository};
use parking_lot::Mutex;

use super::{FACTS, git};
use crate::disclosure::moved::{self, Move};
use crate::disclosure::policy::{self, Policy};
use crate::disclosure::similarity::Originals;
use crate::disclosure::topic::{self, Topic};
use crate::disclosure::{catalog, names, text};

/// How much closer to a gone fact an edit must bring a committed one, to count as a move onto it.
const CLOSER: u32 = 60;

/// Paths are relative to `self/`. Without a commit that can be read, nothing is found.
#[derive(Default)]
pub struct Moves {
    commit: Option<Commit>,
    /// The limited topics under which no fact is gone.
    searched: BTreeSet<Topic>,
    gone: Option<Gone>,
}

struct Commit {
    repository: Mutex<Repository>,
    /// The tree of `self/`.
    facts: Oid,
    policy: Vec<u8>,
}

/// Every committed fact that is gone, limited or not: a new file is paired with the closest.
struct Gone {
    paths: Vec<Box<str>>,
    originals: Originals,
    policy: Arc<Policy>,
}

impl Moves {
    /// `exists` says whether a path is in the vault now.
    pub fn find(vault: &Path, policy: &Policy, exists: &dyn Fn(&str) -> bool) -> Self {
        let mut moves = Self::since_last_commit(vault);
        moves.search(policy, exists);
        moves
    }

    /// Finds nothing until [`Self::search`] is called.
    pub fn since_last_commit(vault: &Path) -> Self {
        Self { commit: Commit::last(vault), ..Self::default() }
    }

    /// Looks for gone facts under the limits of `policy`, and of the committed one, but not again
    /// where it has looked before.
    pub fn search(&mut self, policy: &Policy, exists: &dyn Fn(&str) -> bool) {
        let Some(commit) = self.commit.as_ref().filter(|_| self.gone.is_none()) else { return };
        let committed = || Policy::parse(&commit.policy).unwrap_or_default();
        let mut limited = moved::limited_topics(policy);
        if self.searched.is_empty() && text::sha256_hex(&commit.policy) != policy.hash {
            limited.extend(moved::limited_topics(&committed()));
        }
        limited.retain(|topic| !topic.lineage().any(|above| self.searched.contains(above)));
        let repository = commit.repository.lock();
        let mut is_any_gone = false;
        walk(&repository, commit.facts, "", Some(&limited), &mut |path, _| {
            is_any_gone |= !exists(path)
        });
        self.searched.extend(limited);
        if is_any_gone {
            let (mut paths, mut originals) = (Vec::new(), Originals::default());
            walk(&repository, commit.facts, "", None, &mut |path, id| {
                if !exists(path)
                    && let Ok(blob) = repository.find_blob(id)
                {
                    paths.push(path.into());
                    originals.add(blob.content());
                }
            });
            self.gone = Some(Gone { paths, originals, policy: Arc::new(committed()) });
        }
    }

    /// Whether the last commit has a file at `path`.
    pub fn is_committed(&self, path: &str) -> bool {
        self.commit.as_ref().is_some_and(|commit| commit.entry(path).is_some())
    }

    /// The gone fact that the file at `path`, which holds `bytes`, was made from.
    pub fn origin(&self, path: &str, bytes: &[u8]) -> Option<Move> {
        let (commit, gone) = self.commit.as_ref().zip(self.gone.as_ref())?;
        let committed = commit.entry(path);
        if committed.is_some() && committed == Oid::hash_object(ObjectType::Blob, bytes).ok() {
            return None;
        }
        let mut similar = gone.originals.resembling(bytes);
        if let Some(before) = committed.and_then(|id| commit.blob(id)) {
            let before = gone.originals.resembling(&before);
            similar.retain(|&(number, score)| {
                let found = before.binary_search_by_key(&number, |&(number, _)| number);
                score >= CLOSER + found.map_or(50, |at| before[at].1)
            });
        }
        let has_same_name =
            |number: usize| gone.paths[number].rsplit('/').next() == path.rsplit('/').next();
        let best = similar.iter().map(|&(_, score)| score).max()?;
        similar.retain(|&(_, score)| score == best);
        let is_limited = |number: usize| {
            Topic::of_file(&gone.paths[number]).lineage().any(|it| self.searched.contains(it))
        };
        let numbers = || similar.iter().map(|&(number, _)| number);
        let number = numbers().find(|&it| has_same_name(it));
        let number = number.or_else(|| numbers().find(|&it| is_limited(it))).or(numbers().next())?;
        let mut folders = path.match_indices('/').map(|(slash, _)| &path[..slash]);
        Some(Move {
            from: gone.paths[number].clone(),
            committed: gone.policy.clone(),
            new_folder: folders.find(|folder| commit.entry(folder).is_none()).map(Topic::of_folder),
        })
    }
}

impl Commit {
    fn last(vault: &Path) -> Option<Self> {
        let repository = git::open_history(vault).ok()?;
        let (facts, policy) = {
            let root = repository.head().ok()?.peel_to_tree().ok()?;
            let policy =
                root.get_name(policy::PATH).and_then(|it| repository.find_blob(it.id()).ok());
            (
                root.get_name(FACTS)?.id(),
                policy.map(|it| it.content().to_owned()).unwrap_or_default(),
            )
        };
        Some(Self { repository: Mutex::new(repository), facts, policy })
    }

    fn entry(&self, path: &str) -> Option<Oid> {
        let repository = self.repository.lock();
        Some(repository.find_tree(self.facts).ok()?.get_path(Path::new(path)).ok()?.id())
    }

    fn blob(&self, id: Oid) -> Option<Vec<u8>> {
        Some(self.repository.lock().find_blob(id).ok()?.content().to_owned())
    }
}

/// Calls `each` for the facts in `tree`, which is the folder at `folder`: all of them, or those at
/// or under the topics in `only`.
fn walk(
    repository: &Repository,
    tree: Oid,
    folder: &str,
    only: Option<&BTreeSet<Topic>>,
    each: &mut dyn FnMut(&str, Oid),
) {
    let Ok(tree) = repository.find_tree(tree) else { return };
    let mut path = catalog::prefix(folder);
    let prefix = path.len();
    for entry in &tree {
        let name = String::from_utf8_lossy(entry.name_bytes());
        path.replace_range(prefix.., &name);
        if names::is_ignored(&name) {
        } else if entry.kind() == Some(ObjectType::Tree) {
            let topic = Topic::of_folder(&path);
            let only = only.filter(|only| !only.contains(&topic));
            let is_wanted = only.is_none_or(|only| topic::any_within(only, topic.as_str()));
            if is_wanted && path.matches('/').count() < names::MAX_DEPTH {
                walk(repository, entry.id(), &path, only, each);
            }
        } else if names::strip_markdown_extension(&name).is_some()
            && only.is_none_or(|only| only.contains(&Topic::of_file(&path)))
        {
            each(&path, entry.id());
        }
    }
}

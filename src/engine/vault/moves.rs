//! Finds the facts that were moved since the last commit, from under a rule that limits them.
//!
//! Usually no such fact is gone, and then no file's contents are compared.

mod commit;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use commit::Commit;
use doss_gate::catalog;
use doss_gate::moved::{self, Move};
use doss_gate::policy::Policy;
use doss_gate::topic::{self, Topic};
use git2::{ObjectType, Oid};

use crate::vault::similarity::GoneFacts;

/// Paths are relative to `self/`. Without a commit that can be read, nothing is found.
#[derive(Clone, Default)]
pub struct Moves {
    commit: Option<Arc<Commit>>,
    /// The topics of the rules that limit facts. `None` before the first search.
    limited: Option<Arc<BTreeSet<Topic>>>,
    gone: Option<Arc<Gone>>,
}

/// Every committed fact that is gone, limited or not: a new file is paired with the closest.
struct Gone {
    facts: GoneFacts,
    /// Every fact of the commit. Looking one up in git takes as long as reading its folder.
    committed: BTreeMap<Box<str>, Oid>,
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
        Self { commit: Commit::last(vault).map(Arc::new), ..Self::default() }
    }

    /// Looks for gone facts under the limits of `policy`, and of the committed one, but not again
    /// where it has looked before.
    pub fn search(&mut self, policy: &Policy, exists: &dyn Fn(&str) -> bool) {
        let Some(commit) = &self.commit else { return };
        let mut topics = moved::limited_topics(policy);
        if self.limited.is_none() && !commit.has_policy(policy) {
            topics.extend(moved::limited_topics(&commit.policy()));
        }
        topics.retain(|topic| !self.is_limited(topic));
        let mut is_any_gone = false;
        if self.gone.is_none() && !topics.is_empty() {
            commit.each_fact(Some(&topics), &mut |path, _| is_any_gone |= !exists(path));
        }
        Arc::make_mut(self.limited.get_or_insert_default()).extend(topics);
        if is_any_gone {
            self.gone = Some(Arc::new(Gone::among(commit, exists)));
        }
    }

    pub fn is_searched(&self) -> bool {
        self.commit.is_none() || self.limited.is_some()
    }

    /// Whether [`Self::origin`] could find anything.
    pub fn has_gone_facts(&self) -> bool {
        self.gone.is_some()
    }

    /// Whether the two commits hold the same facts and policy.
    pub fn has_same_commit(&self, other: &Self) -> bool {
        self.commit.as_ref().map(|it| it.ids()) == other.commit.as_ref().map(|it| it.ids())
    }

    /// Whether the search is out of date once the file or folder at `path` has gone.
    pub fn is_outdated_without(&self, path: &str) -> bool {
        let topic = Topic::of_file(path);
        self.is_limited(&topic)
            || self.limited.as_ref().is_some_and(|it| topic::any_within(it, topic.as_str()))
            || self.gone.as_ref().is_some_and(|gone| gone.had(path))
    }

    /// The same, once one has come.
    pub fn is_outdated_with(&self, path: &str) -> bool {
        let holds = |gone: &str| {
            gone.strip_prefix(path).is_some_and(|it| it.is_empty() || it.starts_with('/'))
        };
        self.gone.as_ref().is_some_and(|gone| gone.facts.paths().any(holds))
    }

    pub fn is_committed(&self, path: &str) -> bool {
        self.blob_at(path).is_some()
    }

    /// Whether the commit has these `bytes` at `path`. Such a file was not moved.
    pub fn is_unchanged(&self, path: &str, bytes: &[u8]) -> bool {
        self.blob_at(path).is_some_and(|id| Oid::hash_object(ObjectType::Blob, bytes) == Ok(id))
    }

    /// The gone fact that the file at `path`, which holds `bytes`, was made from.
    pub fn origin(&self, path: &str, bytes: &[u8]) -> Option<Move> {
        let (commit, gone) = self.commit.as_ref().zip(self.gone.as_ref())?;
        if self.is_unchanged(path, bytes) {
            return None;
        }
        let before = self.blob_at(path).and_then(|id| commit.blob(id));
        let sources = gone.facts.sources(path, bytes, before.as_deref());
        let limited = sources.iter().find(|from| self.is_limited(&Topic::of_file(from)));
        let from = *limited.or(sources.first())?;
        let mut folders = path.match_indices('/').map(|(slash, _)| &path[..slash]);
        let new_folder = folders.find(|folder| !gone.had(folder)).map(Topic::of_folder);
        Some(Move { from: from.into(), committed: gone.policy.clone(), new_folder })
    }

    fn is_limited(&self, topic: &Topic) -> bool {
        self.limited.as_ref().is_some_and(|it| topic.lineage().any(|above| it.contains(above)))
    }

    fn blob_at(&self, path: &str) -> Option<Oid> {
        match &self.gone {
            Some(gone) => gone.committed.get(path).copied(),
            None => self.commit.as_ref()?.entry(path),
        }
    }
}

impl Gone {
    fn among(commit: &Commit, exists: &dyn Fn(&str) -> bool) -> Self {
        let mut committed = BTreeMap::<Box<str>, _>::new();
        commit.each_fact(None, &mut |path, id| _ = committed.insert(path.into(), id));
        let mut facts = GoneFacts::default();
        for (path, id) in committed.iter().filter(|(path, _)| !exists(path)) {
            facts.add(path, &commit.blob(*id).unwrap_or_default());
        }
        Self { facts, committed, policy: Arc::new(commit.policy()) }
    }

    /// Whether the commit has a fact at or beneath `path`.
    fn had(&self, path: &str) -> bool {
        self.committed.contains_key(path)
            || catalog::starting_with(&self.committed, catalog::prefix(path)).next().is_some()
    }
}

//! The accepted commit: the last one whose facts need no judging. Whatever differs from it is
//! judged, committed or not, so a plain `git commit` is no consent.
//!
//! A sync that has recorded every hold says so in its commit's message. That line names the commit's
//! tree, so it does not survive an amend or a rebase.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use doss_gate::topic::Topic;
use git2::{Commit, Oid};

use super::repository::{FactTree, Repository, Result, unless_absent};
use crate::vault::{FACTS, git};

const TRAILER: &str = "Doss-Judged: ";
/// How earlier releases and the Go tool begin the subject of a sync.
const EARLIER_SYNC: &str = "doss sync";

/// How far the facts of the accepted commit were judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    Judged,
    /// An earlier release synced them. It withheld copies by their names, without a record.
    EarlierRelease,
    /// They are the first facts in history, so nothing says which came first.
    Unordered,
}

pub struct History {
    pub(super) repository: Repository,
    /// The last commit of the history: the one that is checked out, unless that has none behind it.
    pub head: Oid,
    pub checked_out: Option<Oid>,
    pub(super) head_facts: Arc<FactTree>,
    pub accepted: Oid,
    pub(super) accepted_facts: Arc<FactTree>,
    pub trust: Trust,
}

/// `message` with the line that says whether the commit of `tree` was judged.
pub fn stamp(message: &str, tree: Oid, is_judged: bool) -> String {
    let value = if is_judged { tree.to_string() } else { "no".into() };
    format!("{}\n\n{TRAILER}{value}\n", message.trim_end())
}

/// The message for a commit whose tree is rewritten in a way that shows nobody more.
pub fn restamp(message: &str, old_tree: Oid, new_tree: Oid) -> String {
    message.replace(&format!("{TRAILER}{old_tree}"), &format!("{TRAILER}{new_tree}"))
}

pub fn is_judged(commit: &Commit) -> bool {
    trust_in(commit) == Some(Trust::Judged)
}

fn trust_in(commit: &Commit) -> Option<Trust> {
    let message = String::from_utf8_lossy(commit.message_bytes());
    match message.lines().rev().find_map(|line| line.strip_prefix(TRAILER)) {
        Some(tree) => (tree == commit.tree_id().to_string()).then_some(Trust::Judged),
        None => message.starts_with(EARLIER_SYNC).then_some(Trust::EarlierRelease),
    }
}

impl History {
    /// `None` if no commit holds a fact. `known` is an earlier result, and is returned again if the
    /// commits since have changed no fact.
    pub fn read(vault: &Path, known: Option<&Arc<Self>>) -> Result<Option<Arc<Self>>> {
        let Some(repository) = Repository::open(vault) else {
            // Unless the repository is gone, this may be a lack of descriptors.
            return Ok(known.filter(|_| git::state::nearest_folder(vault).is_some()).cloned());
        };
        let checked_out = repository.with(|git| unless_absent(git.refname_to_id("HEAD")))?;
        if let Some(known) = known.filter(|known| Some(known.head) == checked_out) {
            return Ok(Some(known.clone()));
        }
        let Some((head, (accepted, trust))) = find_head(&repository, checked_out)? else {
            return Ok(None);
        };
        let head_facts = Arc::new(FactTree::new(repository.facts(Some(head))?));
        let accepted_facts = match repository.facts(Some(accepted))? {
            id if id == head_facts.id => head_facts.clone(),
            id => Arc::new(FactTree::new(id)),
        };
        let history =
            Self { repository, head, checked_out, head_facts, accepted, accepted_facts, trust };
        let is_same = |known: &&Arc<Self>| {
            let follows = |git: &git2::Repository| git.graph_descendant_of(head, known.head);
            (head == known.head || history.repository.with(follows) == Ok(true))
                && known.outline().is_ok_and(|known| Ok(known) == history.outline())
        };
        Ok(Some(known.filter(is_same).cloned().unwrap_or_else(|| history.into())))
    }

    /// All that a hold depends on. A mount commits its ledger every minute, which changes none of it.
    fn outline(&self) -> Result<(Vec<Option<Oid>>, Trust)> {
        let policy = |commit| self.repository.entry(commit, doss_gate::policy::PATH);
        let [new, old] = [policy(self.head)?, policy(self.accepted)?];
        let areas = self.repository.areas(Some(self.head))?;
        Ok(([&areas[..], &[self.accepted_facts.id, new, old]].concat(), self.trust))
    }

    pub fn accepted_blob(&self, path: &str) -> Result<Option<Oid>> {
        self.accepted_facts.blob(&self.repository, path)
    }

    /// Whether the accepted commit has a fact at `topic`, or a folder there that is not empty.
    pub fn accepted_has(&self, topic: &Topic) -> Result<bool> {
        Ok(self.accepted_blob(&format!("{}.md", topic.as_str()))?.is_some() || {
            let folder = format!("{FACTS}/{}", topic.as_str());
            !self.repository.names(self.repository.entry(self.accepted, &folder)?)?.is_empty()
        })
    }

    pub fn committed_blob(&self, path: &str) -> Result<Option<Oid>> {
        self.head_facts.blob(&self.repository, path)
    }
}

/// The last commit of the history, and its accepted one. A branch that starts afresh, as after
/// `git checkout --orphan`, has judged nothing, so the history that it left behind still counts.
fn find_head(
    repository: &Repository,
    checked_out: Option<Oid>,
) -> Result<Option<(Oid, (Oid, Trust))>> {
    let of = |head| find_accepted(repository, head).map(|found| found.map(|it| (head, it)));
    let mut best = checked_out.map_or(Ok(None), of)?;
    if best.is_some_and(|(_, (_, trust))| trust != Trust::Unordered) {
        return Ok(best);
    }
    let mut passed = HashSet::new();
    for stray in repository.strays(checked_out, &["HEAD"])? {
        let is_tip = !passed.contains(&stray);
        passed.extend(repository.parents(stray)?);
        let Some(found @ (_, (accepted, trust))) = is_tip.then(|| of(stray)).transpose()?.flatten()
        else {
            continue;
        };
        if trust != Trust::Unordered {
            return Ok(Some(found));
        } else if best.is_none_or(|(_, (first, _))| first != accepted) {
            best = Some(found);
        }
    }
    Ok(best)
}

/// Follows first parents. A judged commit wins over a later one of an earlier release, which may
/// run on another device.
fn find_accepted(repository: &Repository, head: Oid) -> Result<Option<(Oid, Trust)>> {
    let (mut next, mut passed, mut earlier_sync) = (Some(head), Vec::new(), None);
    while let Some(id) = next {
        let found = repository.with(|git| {
            let commit = unless_absent(git.find_commit(id))?;
            Ok(commit.map(|commit| (trust_in(&commit), commit.parent_ids().next())))
        })?;
        let Some((trust, parent)) = found else { break };
        match trust {
            Some(Trust::Judged) => return Ok(Some((id, Trust::Judged))),
            Some(trust) => earlier_sync = earlier_sync.or(Some((id, trust))),
            None => {}
        }
        passed.push(id);
        next = parent;
    }
    if earlier_sync.is_some() {
        return Ok(earlier_sync);
    }
    for id in passed.into_iter().rev() {
        if !repository.names(repository.facts(Some(id))?)?.is_empty() {
            return Ok(Some((id, Trust::Unordered)));
        }
    }
    Ok(None)
}

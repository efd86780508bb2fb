//! What a fact is held against. Each slow part is gathered when a fact first needs it, so a vault
//! that is as it was last judged pays for none.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use doss_gate::diagnostic::Diagnostic;
use doss_gate::holds::audience::Audience;
use doss_gate::holds::names::{self, Narrowings};
use doss_gate::holds::{Hold, Holds};
use doss_gate::policy::Policy;
use doss_gate::policy::only_for::Tag;
use doss_gate::topic::Topic;
use git2::Oid;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::drafts::Drafts;
use super::history::History;
use super::index::Index;
use super::lazy::Lazy;
use super::memory::Memory;
use super::recorded::{self, HoldRecords};
use super::steps::Loss;
use crate::vault::FACTS;
use crate::vault::decisions::{self, Choice, Decision};
use crate::vault::folder::Folder;

/// A clone shares what has been gathered, and is not affected when a part is outdated later.
#[derive(Clone, Default)]
pub struct Evidence {
    /// The vault's root and `self/`. Without them nothing is found.
    pub(super) folders: Option<[Arc<Folder>; 2]>,
    pub history: Option<Arc<History>>,
    pub recorded: Arc<HoldRecords>,
    pub narrowings: Arc<Narrowings>,
    pub(super) past: Arc<Lazy<Past>>,
    pub(super) commits: Arc<Lazy<Vec<Loss>>>,
    pub(super) work_tree: Arc<Lazy<Loss>>,
    pub(super) drafts: Arc<Lazy<Drafts>>,
    /// An earlier result, whose unchanged files need not be read again.
    pub(super) known_drafts: Arc<Lazy<Drafts>>,
    /// Sorted by the hash of the topic.
    pub(super) edits: Arc<Lazy<Vec<(u64, Edit)>>>,
    /// Whether any fact has the tag.
    pub(super) tags_in_use: Arc<Mutex<HashMap<Tag, Arc<Lazy<bool>>>>>,
    /// By the hash of all that each depends on.
    pub(super) audiences: Arc<Mutex<HashMap<u64, Arc<Audience>>>>,
    /// Unlike the rest, this goes on growing in every clone.
    pub(super) memory: Arc<Memory>,
    /// How many saves it has been told of.
    pub(super) saves: u64,
}

/// A fact's blob before a commit since the accepted one, and after it unless it was deleted.
pub(super) type Edit = (Oid, Option<Oid>);

pub(super) struct Past {
    pub index: Index,
    pub strays: Index,
    /// The commits since the accepted one, numbered from 1.
    pub recent: HashMap<Oid, usize>,
}

impl Evidence {
    /// For a command that looks once.
    pub fn read(vault: &Path, root: &Folder, policy: &Policy) -> Result<Self, Diagnostic> {
        let open = |path| root.folder(path).map(Arc::new).map_err(|it| it.diagnostic(path));
        let found = Self::default().reread(vault, [open(".")?, open(FACTS)?], true)?;
        let mut evidence = found.unwrap_or_default();
        evidence.follow_policy(policy);
        Ok(evidence)
    }

    /// Holds only what is on record, for the facts of a commit.
    pub fn of_records(recorded: HoldRecords) -> Self {
        Self { recorded: recorded.into(), ..Self::default() }
    }

    /// The evidence after git has done something or the records have changed, if that made a
    /// difference.
    pub fn reread(
        &self,
        vault: &Path,
        folders: [Arc<Folder>; 2],
        with_records: bool,
    ) -> Result<Option<Self>, Diagnostic> {
        let history = History::read(vault, self.history.as_ref()).map_err(recorded::unreadable)?;
        let [old, new] = [&self.history, &history].map(|it| it.as_ref().map(Arc::as_ptr));
        let is_same = old == new && self.folders.is_some();
        if is_same && !with_records {
            return Ok(None);
        }
        let recorded = Arc::new(HoldRecords::read(&folders[0], history.as_deref())?);
        if is_same {
            return Ok((recorded != self.recorded).then(|| Self { recorded, ..self.clone() }));
        }
        let (folders, memory, saves) = (Some(folders), self.memory.clone(), self.saves);
        let new = Self { folders, history, recorded, memory, saves, ..Self::default() };
        if !self.is_read() {
            new.load_seen();
        }
        Ok(Some(new))
    }

    /// False if this is the default, which finds nothing.
    pub fn is_read(&self) -> bool {
        self.folders.is_some()
    }

    /// Must be called before any fact is traced under `policy`.
    pub fn follow_policy(&mut self, policy: &Policy) {
        let narrowings = Narrowings::of(policy);
        if narrowings != *self.narrowings {
            self.narrowings = narrowings.into();
            self.outdate_drafts();
        }
        (self.commits, self.tags_in_use) = Default::default();
        self.outdate_work_tree();
    }

    /// Call this when a fact under a narrowing rule has changed.
    pub fn outdate_drafts(&mut self) {
        let old = std::mem::take(&mut self.drafts);
        if old.get().is_some() {
            self.known_drafts = old;
        }
    }

    /// Call this when a committed fact has gone, or a fact has come while one is gone.
    pub fn outdate_work_tree(&mut self) {
        self.work_tree = Arc::default();
    }

    /// Call this after a save, which may be the first with some tag. True if that would matter.
    pub fn outdate_unused_tags(&mut self) -> bool {
        let unused = self.tags_in_use.lock().extract_if(|_, it| it.get() != Some(&true)).count();
        unused > 0
    }

    /// Whether a new fact may have been traced by what went and came in the work tree.
    pub fn has_step(&self) -> bool {
        self.work_tree.get().is_some()
    }

    /// Whether this knows of a committed fact that has gone, and `current` must look at it again.
    pub fn has_stale_loss(&self, current: &Self) -> bool {
        self.work_tree.get().is_some_and(|loss| loss.has_gone)
            && !Arc::ptr_eq(&self.work_tree, &current.work_tree)
    }

    /// False only if every committed fact is known to be on disk.
    pub fn may_have_gone_facts(&self) -> bool {
        self.history.is_some() && self.work_tree.get().is_none_or(|loss| loss.has_gone)
    }

    /// Whether a rule on `topic` matched a fact of the accepted commit, and so is not misspelt.
    fn matched(&self, topic: &Topic) -> bool {
        self.history.as_ref().is_some_and(|it| it.accepted_has(topic) == Ok(true))
    }

    /// Whether a sync or a `forget` has seen the last fact of a rule on `topic` go.
    pub fn is_known_to_have_matched(&self, topic: &Topic) -> bool {
        self.recorded.decisions.get(&spelling(topic).id) == Some(Choice::Approved)
    }

    /// Records that the rules whose facts have gone are not misspelt, since history will not say so.
    pub fn record_emptied_rules(
        &self,
        root: &Folder,
        has_gone: impl Fn(&Topic) -> bool,
    ) -> anyhow::Result<()> {
        let emptied = self.narrowings.denied.iter().filter(|it| has_gone(it));
        let new = emptied.filter(|it| !self.is_known_to_have_matched(it) && self.matched(it));
        decisions::add(root, &Vec::from_iter(new.map(spelling)))
    }

    /// Adds the holds that do not depend on the fact's text: those on record, and those of the
    /// `unmatched` rules that may have been meant for it. Those are approved for one `version`.
    pub fn add_standing(
        &self,
        holds: &mut Holds,
        (policy, now): (&Policy, Timestamp),
        unmatched: &[Topic],
        (path, version): (&str, Option<u32>),
    ) {
        if unmatched.is_empty() && self.recorded.is_empty() {
            return;
        }
        let topic = &Topic::of_file(path);
        let near = unmatched.iter().filter(|it| names::meant_by(it, topic).is_some());
        let near = near.filter(|it| !self.is_known_to_have_matched(it) && !self.matched(it));
        let typos = near.flat_map(|it| names::on_near_miss(policy, it, topic, now));
        let typos = typos.map(|hold| hold.on_version(version.unwrap_or_default()));
        let typos = typos.filter(|hold: &Hold| !self.recorded.is_approved(hold)).map(Arc::new);
        holds.0.extend(self.recorded.on(topic).iter().cloned().chain(typos));
    }
}

/// Says that the rules on `topic` are spelt as they were meant. It outlasts a `forget`, as they do.
fn spelling(topic: &Topic) -> Decision {
    let mut id = doss_gate::text::sha256_hex(format!("spelling\n{topic}"));
    id.truncate(32);
    Decision { id, topic: String::new(), choice: Choice::Approved }
}

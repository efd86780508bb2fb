//! Finds the holds on one version of a fact. Paths are relative to `self/`.

use std::cell::{Cell, LazyCell};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use doss_gate::holds::audience::{Audience, Presence};
use doss_gate::holds::wording::Passages;
use doss_gate::holds::{self, Cause, Hold, Holds, names, tags};
use doss_gate::policy::only_for::Tag;
use doss_gate::policy::{Level, Policy};
use doss_gate::topic::Topic;
use doss_gate::{catalog, fact};
use git2::Oid;
use jiff::Timestamp;

use super::drafts::Drafts;
use super::evidence::{Edit, Evidence, Past};
use super::history::{History, Trust};
use super::index::{Index, Version};
use super::lazy::{NotGathered, Pace};
use super::steps::{Loss, Step};
use crate::vault::folder::Folder;

/// Comparing more than this is left to a caller who can wait.
const QUICK_BYTES: usize = 32 << 10;
const AUDIENCES_KEPT: usize = 32;

/// How a version stands to the accepted commit, which says what can change its holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Age {
    /// As it was judged. Only records hold it.
    Judged,
    /// As old as history, and never judged. Narrowing rules can hold it too.
    Unjudged,
    /// It differs, has differed since, or came after a text that was seen. Any rule can hold it.
    Changed,
    New,
}

/// What tracing one version of a fact has found.
pub struct Traced {
    pub age: Age,
    pub holds: Holds,
    /// Tells it from other versions of the file, on any device.
    pub version: u32,
    /// Its blob, unless the accepted commit has that.
    pub(super) unaccepted: Option<Oid>,
}

pub(super) struct Tracer<'e> {
    pub evidence: &'e Evidence,
    pub root: &'e Folder,
    pub facts: &'e Folder,
    pub policy: &'e Policy,
    pub now: Timestamp,
    pub pace: Pace,
    pub path: &'e str,
    pub topic: Topic,
    pub blob: Oid,
    /// How many bytes of facts have been compared.
    spent: Cell<usize>,
}

impl Evidence {
    /// The holds that follow from the name and the `bytes` of the fact at `path`. `None` only at
    /// [`Pace::Quick`], if something has to be gathered first.
    pub fn trace(
        &self,
        (policy, now): (&Policy, Timestamp),
        (path, bytes): (&str, &[u8]),
        pace: Pace,
    ) -> Option<Traced> {
        // An attachment is served only by a rule that names it, which is the owner's decision.
        let is_fact = !doss_gate::names::is_attachment(path);
        let blob = super::blob_of(if is_fact { bytes } else { &[] });
        let version = blob.as_bytes().first_chunk().copied().map_or(0, u32::from_le_bytes);
        let mut traced =
            Traced { age: Age::Judged, holds: Holds::default(), version, unaccepted: None };
        let Some([root, facts]) = self.folders.as_ref().filter(|_| is_fact) else {
            return Some(traced);
        };
        let (topic, spent) = (Topic::of_file(path), Cell::new(bytes.len()));
        let tracer =
            Tracer { evidence: self, root, facts, policy, now, pace, path, topic, blob, spent };
        let mut find = || -> Result<_> {
            let accepted = self.history.as_ref().map_or(Ok(None), |it| it.accepted_blob(path))?;
            traced.unaccepted = (accepted != Some(blob)).then_some(blob);
            let age = tracer.age(accepted)?;
            let may_follow_seen = age == Age::Unjudged && tracer.may_follow_seen()?;
            traced.age = if may_follow_seen { Age::Changed } else { age };
            Ok([tracer.holds((age, may_follow_seen), bytes)?, tracer.by_tags(bytes)?].concat())
        };
        let holds = match find() {
            Ok(holds) => holds,
            Err(error) if error.is::<NotGathered>() => return None,
            Err(error) => {
                log::debug!("self/{path} cannot be traced: {error:#}");
                traced.age = Age::New;
                names::at_both_levels(&tracer.topic, Cause::Unchecked, "", |_| Vec::new()).into()
            }
        };
        // A hold by text names the text. Any other is approved for the file as it is.
        let named = |it: Hold| if it.cause == Cause::Text { it } else { it.on_version(version) };
        let stands = |it: &Hold| it.cause == Cause::Unchecked || !self.recorded.is_approved(it);
        traced.holds = Holds(holds.into_iter().map(named).filter(stands).map(Arc::new).collect());
        Some(traced)
    }

    /// Spares the first edit of a large vault the wait for its index.
    pub fn gather_past(&self) {
        if let Some((history, [root, _])) = self.history.as_ref().zip(self.folders.as_ref()) {
            let _ = self.past(history, root, Pace::Patient);
        }
    }

    fn past(&self, history: &History, root: &Folder, pace: Pace) -> Result<&Past> {
        self.past.or_gather(pace, || {
            let recent = history.repository.commits(Some(history.accepted), history.head)?;
            let recent = recent.into_iter().zip(1..).collect();
            Ok(Past {
                index: Index::of(history, root)?,
                strays: Index::of_strays(history)?,
                recent,
            })
        })
    }
}

impl Tracer<'_> {
    fn age(&self, accepted: Option<Oid>) -> Result<Age> {
        let Some(history) = &self.evidence.history else { return Ok(Age::Unjudged) };
        let was_seen_changed = || -> Result<bool> {
            Ok(self.evidence.memory.may_know(self.path) && {
                let seen = self.evidence.seen(self.policy, self.pace)?;
                seen.of(&self.topic).any(|it| !it.is_judged && it.blob != self.blob.to_string())
            })
        };
        Ok(match accepted {
            None => Age::New,
            Some(blob) if blob != self.blob => Age::Changed,
            Some(_) if !self.edits(history, &self.topic)?.is_empty() => Age::Changed,
            Some(_) if was_seen_changed()? => Age::Changed,
            Some(_) if history.trust == Trust::Judged => Age::Judged,
            Some(_) => Age::Unjudged,
        })
    }

    /// What the commits since the accepted one did to a fact that was there before them.
    pub fn edits(&self, history: &History, topic: &Topic) -> Result<Vec<Edit>> {
        if history.head == history.accepted {
            return Ok(Vec::new());
        }
        let all = self.evidence.edits.or_gather(self.pace, || {
            let (repository, mut all) = (history.repository.another_handle()?, Vec::new());
            for commit in repository.commits(Some(history.accepted), history.head)? {
                repository.changes(commit, &mut |(path, old, new)| {
                    all.extend(old.map(|old| (super::hash(Topic::of_file(&path)), (old, new))));
                    Ok(())
                })?;
            }
            all.sort_unstable();
            Ok(all)
        })?;
        let key = super::hash(topic);
        let from = &all[all.partition_point(|it| it.0 < key)..];
        Ok(from.iter().take_while(|it| it.0 == key).map(|it| it.1).collect())
    }

    /// For a tag that is nearly a restricted one.
    fn by_tags(&self, bytes: &[u8]) -> Result<Vec<Hold>> {
        let mut holds = Vec::new();
        for near in tags::near_misses(self.policy, bytes) {
            if near.is_clear || !self.is_in_use(near.tag)? {
                holds.extend(near.holds(self.policy, &self.topic, self.now));
            }
        }
        Ok(holds)
    }

    fn is_in_use(&self, tag: &Tag) -> Result<bool> {
        let has_it = |path: &str| {
            let file = super::read_on_disk(self.facts, path, fact::MAX_BYTES)?;
            Ok(file.is_some_and(|it| {
                fact::may_have_tag(&it.bytes, |it| it == tag)
                    && fact::tags_in(&it.bytes).contains(tag)
            }))
        };
        let known = self.evidence.tags_in_use.lock().entry(tag.clone()).or_default().clone();
        known.or_gather(self.pace, || super::any_on_disk(self.facts, "", has_it)).copied()
    }

    /// Whether `doss mv` gave the fact its name since the last sync, which is then no sign of a copy.
    fn was_named_by_owner(&self) -> Result<bool> {
        for moved in &self.evidence.recorded.moves {
            let origin = self.path.strip_prefix(&catalog::prefix(&moved.topic));
            let origin = origin.map(|rest| catalog::prefix(&moved.from) + rest);
            let committed = self.evidence.history.as_ref().zip(origin);
            if moved.topic == self.path
                || committed.map_or(Ok(None), |(it, origin)| it.committed_blob(&origin))?.is_some()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The first facts can only have come from what was seen before them.
    fn may_follow_seen(&self) -> Result<bool> {
        let Evidence { history, memory, .. } = self.evidence;
        Ok((history.is_none() || memory.precedes_history())
            && !self.evidence.seen(self.policy, self.pace)?.is_among_first(&self.topic, self.blob))
    }

    fn holds(&self, (age, may_follow_seen): (Age, bool), bytes: &[u8]) -> Result<Vec<Hold>> {
        let Evidence { history, narrowings, .. } = self.evidence;
        if age == Age::Judged
            || (age == Age::Unjudged && !may_follow_seen && narrowings.topics.is_empty())
        {
            return Ok(Vec::new());
        }
        let readers = [Level::Full, Level::Rough].map(|level| self.audience(&self.topic, level));
        if readers[1].is_nobody() {
            return Ok(Vec::new());
        }
        let history = history.as_deref();
        let trust = history.map_or(Trust::Unordered, |history| history.trust);
        let fact = LazyCell::new(|| Passages::of(bytes, &self.policy.reading));
        let mut holds = Vec::new();
        if age == Age::New || trust != Trust::Judged {
            holds = self.evidence.narrowings.on_look_alike(self.policy, &self.topic, self.now);
        }
        if let (Age::New, Some(history)) = (age, history) {
            holds.extend(self.by_neighbours(history)?);
            holds.extend(self.by_losses(history)?);
        }
        if !holds.is_empty() && self.was_named_by_owner()? {
            holds.retain(|hold| hold.cause != Cause::Name);
        }
        holds.retain(|hold| {
            let readers = readers[usize::from(hold.level == Level::Rough)].clone();
            let readers = &readers.with_tags(&fact.tags());
            !hold.allowed.iter().any(|allowed| allowed.covers(readers))
        });
        if trust == Trust::Unordered && self.drafts()?.may_have_duplicate(bytes) {
            holds.extend(self.by_duplicates(&fact)?);
        }
        if age >= Age::Changed || may_follow_seen {
            holds.extend(self.by_text(history.filter(|_| age >= Age::Changed), &fact)?);
        }
        Ok(holds)
    }

    pub fn audience(&self, topic: &Topic, level: Level) -> Audience {
        self.audience_through(&[self.policy], Presence::Present, (topic, level))
    }

    /// As [`Audience::through`]. Facts under one rule fare alike, and a policy may have thousands of
    /// groups, so it is worked out once for them all.
    pub fn audience_through(
        &self,
        policies: &[&Policy],
        presence: Presence,
        (topic, level): (&Topic, Level),
    ) -> Audience {
        let ruled = |it: &Policy| topic.lineage().find(|scope| it.has_rule_on(scope));
        let rules = Vec::from_iter(policies.iter().map(|it| (&it.hash, ruled(it))));
        let key = super::hash((rules, presence as u8, level as u8, self.now.as_second()));
        let known = self.evidence.audiences.lock().get(&key).cloned();
        let audience = known.unwrap_or_else(|| {
            let audience =
                Arc::new(Audience::through(policies, presence, (topic, level), self.now));
            let mut all = self.evidence.audiences.lock();
            if all.len() == AUDIENCES_KEPT {
                all.clear();
            }
            all.insert(key, audience.clone());
            audience
        });
        Audience::clone(&audience)
    }

    /// The rules on this fact that were not written for the text that has come since.
    pub fn older_rules(&self, history: Option<&History>) -> Result<BTreeSet<String>> {
        let accepted = history.map(|it| it.repository.policy(it.accepted)).transpose()?;
        let mut rules = holds::rules_on(&accepted.unwrap_or_default(), &self.topic);
        rules.extend(self.evidence.recorded.moved_rules(self.path));
        Ok(rules)
    }

    /// Who could read `version`, going by the policy that it stood under and the changes since.
    pub fn audience_of(
        &self,
        history: &History,
        version: &Version,
        level: Level,
    ) -> Result<Audience> {
        let repository = &history.repository;
        let presence = match version.ended_by {
            _ if version.is_stray => Presence::JustGone,
            None if self.facts.stamp(&version.path).is_some() => Presence::Present,
            Some(end) if !self.past(history)?.recent.contains_key(&end) => Presence::LongGone,
            _ => Presence::JustGone,
        };
        let mut commits =
            Vec::from_iter((presence != Presence::LongGone).then_some(history.accepted));
        match version.ended_by {
            _ if version.is_stray => commits = vec![version.added_by],
            Some(end) => commits.extend(repository.parents(end)?.into_iter().take(1).chain([end])),
            None => commits.push(history.head),
        }
        let earlier = commits.into_iter().map(|commit| repository.policy(commit));
        let earlier = earlier.collect::<Result<Vec<_>, _>>()?;
        let policies = Vec::from_iter(earlier.iter().map(|it| &**it).chain([self.policy]));
        Ok(self.audience_through(&policies, presence, (&Topic::of_file(&version.path), level)))
    }

    pub fn past(&self, history: &History) -> Result<&Past> {
        self.evidence.past(history, self.root, self.pace)
    }

    pub fn drafts(&self) -> Result<&Drafts> {
        let Evidence { narrowings, history, drafts, known_drafts, .. } = self.evidence;
        // Without a narrowing rule there is nothing to wait for.
        let pace = if narrowings.topics.is_empty() { Pace::Patient } else { self.pace };
        drafts.or_gather(pace, || {
            let none = Drafts::default();
            let known = known_drafts.get().unwrap_or(&none);
            Drafts::find(self.facts, narrowings, history.as_deref(), known)
        })
    }

    /// Counts `bytes` as compared with the fact.
    pub fn spend_on(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        self.spent.set(self.spent.get() + bytes.len());
        anyhow::ensure!(self.pace == Pace::Patient || self.spent.get() <= QUICK_BYTES, NotGathered);
        Ok(bytes)
    }

    pub fn on_disk(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let file = super::read_on_disk(self.facts, path, fact::MAX_BYTES)?;
        file.map(|file| self.spend_on(file.bytes)).transpose()
    }

    /// Who could read any of `version`, in full and roughly. `None` for a suggestion or a faulty
    /// file, which the owner did not hide.
    fn audiences_of(&self, history: &History, version: &Version) -> Result<Option<[Audience; 2]>> {
        let fact = Passages::of(&history.repository.blob(version.blob)?, &self.policy.reading);
        if fact.is_withheld {
            return Ok(fact.hides_itself.then(Default::default));
        }
        let recorded = self.evidence.recorded.on(&Topic::of_file(&version.path));
        let at = |level| -> Result<Audience> {
            Ok(match recorded.iter().any(|hold| hold.level == level) {
                true => Audience::default(),
                false => self.audience_of(history, version, level)?.with_tags(&fact.tags()),
            })
        };
        Ok(Some([at(Level::Full)?, at(Level::Rough)?]))
    }

    fn as_copy_of(&self, cause: Cause, from: &Topic, audiences: &[Audience; 2]) -> [Hold; 2] {
        let allowed = |level| vec![audiences[usize::from(level == Level::Rough)].clone()];
        names::at_both_levels(&self.topic, cause, from.as_str(), allowed)
    }

    /// For a name that holds that of a fact beside it, which something other than a rule hides.
    fn by_neighbours(&self, history: &History) -> Result<Vec<Hold>> {
        let folder = catalog::prefix(self.path.rsplit_once('/').map_or("", |(folder, _)| folder));
        let name = self.topic.as_str().rsplit('/').next().unwrap_or_default();
        let mut holds = Vec::new();
        for path in names::inner_names(name).map(|inner| format!("{folder}{inner}.md")) {
            let Some(blob) = history.accepted_blob(&path)? else { continue };
            let from = Topic::of_file(&path);
            let version =
                Version { path, blob, added_by: history.accepted, ended_by: None, is_stray: false };
            if let Some(audiences) = self.audiences_of(history, &version)?
                && (audiences[1].is_nobody() || !audiences[1].tags.is_empty())
                && !self.evidence.narrowings.topics.contains(&from)
            {
                holds.extend(self.as_copy_of(Cause::Name, &from, &audiences));
            }
        }
        Ok(holds)
    }

    fn by_losses(&self, history: &History) -> Result<Vec<Hold>> {
        let committed = self.evidence.commits.or_gather(self.pace, || {
            let repository = history.repository.another_handle()?;
            let mut losses = Vec::new();
            for commit in repository.commits(Some(history.accepted), history.head)? {
                // A merge only repeats the steps of its other parent.
                if repository.parents(commit)?.len() == 1 {
                    losses.push(self.loss(history, Step::of_commit(&repository, commit)?)?);
                }
            }
            losses.retain(|loss| !loss.lost.is_empty());
            Ok(losses)
        })?;
        let gather = || self.loss(history, Step::of_work_tree(history, self.facts)?);
        let uncommitted = self.evidence.work_tree.or_gather(self.pace, gather)?;
        let steps = committed.iter().chain([uncommitted]);
        let lost = steps.filter(|it| it.unexplained.contains(self.path)).flat_map(|it| &it.lost);
        Ok(lost.flat_map(|(those, from)| self.as_copy_of(Cause::Deletion, from, those)).collect())
    }

    fn loss(&self, history: &History, step: Step) -> Result<Loss> {
        let Step { mut lost, unexplained, has_gone } = step;
        let mut loss = Loss { lost: HashMap::new(), unexplained, has_gone };
        // In order, so that every process names the same origin and so makes the same hold.
        lost.sort_by(|a, b| a.path.cmp(&b.path));
        for version in lost.iter().take_while(|_| !loss.unexplained.is_empty()) {
            if let Some(audiences) = self.audiences_of(history, version)? {
                loss.lost.entry(audiences).or_insert_with(|| Topic::of_file(&version.path));
            }
        }
        Ok(loss)
    }
}

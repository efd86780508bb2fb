//! Carries out a merge: the files, then the branch, then the index.
//!
//! The plan is on disk first, and each step can be done twice, so after a kill the next sync runs
//! it again. While files change, [`sync_markers::APPLYING`] keeps every view from serving.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use doss_engine::vault::folder::{Failure, Stamp};
use doss_engine::vault::holds::recorded;
use doss_engine::vault::{FACTS, decisions, ledger, policy_lock, records, sync_markers};
use doss_gate::policy;
use git2::{Oid, Tree};

use super::merge;
use super::stage::{Stage, Step};
use crate::git::repo::{self, Changes, Repo};
use crate::git::{changed, work_tree};
use crate::sync::SyncRun;
use crate::sync::merging::Merged;

/// Four object ids, in the order of the fields of [`MergePlan`].
const PLAN: &str = "local/sync.plan";
/// A save that is under way gets this many pauses to finish, so that it can be merged.
const PAUSES: usize = 10;
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub struct MergePlan {
    /// The branch's tip before and after.
    pub from: Option<Oid>,
    pub to: Oid,
    /// Two trees. The difference between them is merged into the files on disk.
    pub before: Oid,
    pub after: Oid,
}

/// The work tree, as far as it bears on a plan.
struct Snapshot {
    tree: Oid,
    stamps: Vec<(Vec<u8>, Option<Stamp>)>,
    being_written: BTreeSet<Vec<u8>>,
}

impl SyncRun {
    pub fn apply(&mut self, plan: MergePlan) -> Result<()> {
        // If the owner has moved the branch since, the next merge starts from there.
        let is_due = self.repo.head()? == plan.from;
        let has_displaced = (is_due || sync_markers::applying(&self.repo.root).is_some())
            && self.change_files(plan)?;
        let repo = &self.repo;
        if is_due {
            repo.move_branch(plan.from, plan.to)?;
        }
        if repo.head()? == Some(plan.to) {
            let (from, to) = (repo.tree(plan.from)?, repo.tree(Some(plan.to))?);
            let mut changes = repo.changes(from.as_ref(), to.as_ref())?;
            changes.retain(|path, _| repo::may_travel(path));
            repo.update_index(&self.lock, &changes)?;
        }
        repo.root.remove(PLAN)?;
        if has_displaced {
            self.commit_holds()?;
        }
        Ok(())
    }

    /// Finishes the work of a sync that was killed.
    pub fn resume(&mut self) -> Result<()> {
        self.clear_stage()?;
        let text = match self.repo.root.read(PLAN, 256) {
            Err(Failure::Missing) => return Ok(self.repo.root.remove(sync_markers::APPLYING)?),
            read => read.map_err(io::Error::from)?.bytes,
        };
        MergePlan::parse(&text)
            .context("it is damaged")
            .and_then(|plan| self.apply(plan))
            .with_context(|| format!("cannot finish the interrupted sync in {PLAN}"))
    }

    /// A program may have found a file by name just before it was replaced, and opened it just
    /// after. So what was displaced is looked at once more, as late as can be.
    pub fn clear_stage(&mut self) -> Result<()> {
        self.warnings.extend(Stage::clear(&self.repo)?);
        Ok(())
    }

    /// Returns whether it made a conflict copy of a save.
    fn change_files(&mut self, plan: MergePlan) -> Result<bool> {
        // A command that is stuck must not keep out a revocation, so this goes on without it too.
        let _no_update = policy_lock::take(&self.repo.root, Duration::from_secs(5));
        let repo = &self.repo;
        let (before, after) = (repo.tree(Some(plan.before))?, repo.tree(Some(plan.after))?);
        let incoming = repo.changes(before.as_ref(), after.as_ref())?;
        let changes_ledger = incoming.keys().any(|path| ledger::is_ledger_path(path));
        let _no_appends = changes_ledger.then(|| ledger::Lock::take(&repo.root)).transpose()?;
        let mut stage = Stage::open(repo)?;
        let mut pauses = 0;
        let (snapshot, merged, steps, new_facts) = loop {
            let snapshot = Snapshot::take(repo, before.as_ref(), after.as_ref())?;
            let on_disk = repo.tree(Some(snapshot.tree))?;
            let merged = merge::merge(
                repo,
                [&before, &on_disk, &after].map(Option::as_ref),
                Some(&snapshot.being_written),
            )?;
            let mut steps = steps(on_disk.as_ref(), &merged);
            let meets_writer = steps.iter().any(|step| snapshot.being_written.contains(&step.path));
            // These come last, so that a revocation does not wait for them. But one of them may have
            // the text that the writer is taking out, and must be held when it comes.
            let are_many =
                !meets_writer && steps.iter().filter(|step| step.adds_fact()).count() > repo::MANY;
            let new_facts = Vec::from_iter(steps.extract_if(.., |it| are_many && it.adds_fact()));
            stage.prepare(&steps)?;
            if pauses == PAUSES || (!meets_writer && snapshot.is_current(repo)) {
                break (snapshot, merged, steps, new_facts);
            }
            pauses += 1;
            std::thread::sleep(PAUSE);
        };
        merged.refuse_unattended_policy_conflict(self.trigger)?;
        // The rest of it may hold a revocation, which must not end in a conflict copy.
        let is_open_policy = |step: &Step| {
            step.path == policy::PATH.as_bytes() && snapshot.being_written.contains(&step.path)
        };
        ensure!(
            !steps.iter().any(is_open_policy),
            "policy.yaml is being written, and another device changed it — close it, then run `doss sync`"
        );

        let on_disk = repo.tree(Some(snapshot.tree))?;
        let [before, after] = repo.before_and_after(on_disk.as_ref(), &merged.on_disk())?;
        MergePlan { before, after, ..plan }.save(repo)?;
        let changed = [steps, new_facts].iter().try_for_each(|steps| -> Result<()> {
            stage.prepare(steps)?;
            if !steps.iter().all(|step| ledger::is_ledger_path(&step.path)) {
                repo.root.replace(sync_markers::APPLYING, b"")?;
            }
            if !steps.is_empty() {
                stage.carry_out(steps)?;
                repo.root.remove(sync_markers::APPLYING)?;
            }
            Ok(())
        });
        let has_displaced = !stage.copies.is_empty();
        self.warnings.extend(stage.copies);
        changed?;
        // A sync that was killed after its last step has left it.
        repo.root.remove(sync_markers::APPLYING)?;
        self.for_owner.add(&merged);
        Ok(has_displaced)
    }
}

fn steps(on_disk: Option<&Tree>, merged: &Merged) -> Vec<Step> {
    let step = |(path, wanted): (Vec<u8>, _)| Step {
        expected: repo::version_in(on_disk, &path),
        path,
        wanted,
    };
    merged.on_disk().into_iter().map(step).filter(|step| step.expected != step.wanted).collect()
}

impl MergePlan {
    fn parse(text: &[u8]) -> Option<Self> {
        let ids = str::from_utf8(text).ok()?.split_whitespace().map(|id| id.parse().ok());
        let [from, to, before, after]: [Oid; 4] =
            ids.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Self { from: Some(from).filter(|id| !id.is_zero()), to, before, after })
    }

    fn save(self, repo: &Repo) -> Result<()> {
        let Self { from, to, before, after } = self;
        let text = format!("{} {to} {before} {after}\n", from.unwrap_or(Oid::ZERO_SHA1));
        repo.root.replace(PLAN, text.as_bytes()).with_context(|| format!("cannot write {PLAN}"))
    }
}

impl Snapshot {
    /// `before`, with each path that is about to change as it is on disk. Unless only the ledger
    /// changes, also the policy. Also every fact that is not committed, if a new rule or decision may expose it,
    /// or if a fact that changes is gone and may have been moved there.
    fn take(repo: &Repo, before: Option<&Tree>, after: Option<&Tree>) -> Result<Self> {
        let incoming = repo.changes(before, after)?;
        let mut paths = BTreeSet::from_iter(incoming.keys().cloned());
        paths.retain(|path| repo::may_travel(path));
        if !paths.iter().all(|path| ledger::is_ledger_path(path)) {
            paths.insert(policy::PATH.into());
        }
        let is_gone = |path: &Vec<u8>| {
            repo::fact_path(path).is_some()
                && repo.root.stamp(path).is_none()
                && repo::version_in(before, path).is_some()
        };
        let meets_gone_fact = incoming.keys().any(is_gone);
        let decides = incoming.keys().any(|path| records::kind_of(path) == Some(decisions::KIND));
        if meets_gone_fact || decides || incoming.contains_key(policy::PATH.as_bytes()) {
            let changed = changed::candidates(repo, &[FACTS.as_bytes()])?;
            let skipped = changed::skipped(repo, &[FACTS], &changed)?;
            let paths_on_disk = changed.into_iter().chain(skipped.into_iter().map(|it| it.path));
            paths.extend(paths_on_disk.filter(|path| repo::fact_path(path).is_some()));
            // Their holds may not be committed either.
            let holds = records::paths(&repo.root, recorded::KIND).map_err(|it| anyhow!("{it}"))?;
            paths.extend(holds.into_iter().map(String::into_bytes));
        }
        let (mut changes, mut stamps) = (Changes::new(), Vec::new());
        let mut being_written = BTreeSet::new();
        for path in paths {
            stamps.push((path.clone(), repo.root.stamp(&path)));
            let on_disk = work_tree::read(repo, &path)?;
            if on_disk.is_being_written {
                being_written.insert(path.clone());
                // Half a save is never merged, and half a policy judges nothing.
                if incoming.contains_key(&path) || path == policy::PATH.as_bytes() {
                    continue;
                }
            }
            changes.insert(path, on_disk.version);
        }
        Ok(Self { tree: repo.edited(before, &changes)?, stamps, being_written })
    }

    fn is_current(&self, repo: &Repo) -> bool {
        self.stamps.iter().all(|(path, stamp)| repo.root.stamp(path) == *stamp)
    }
}

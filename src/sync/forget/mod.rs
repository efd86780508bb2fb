//! Erases a fact for good: here, on the remote, and on each device at its next sync.
//!
//! `doss forget` only writes a [`Tombstone`]. Every sync does the rest alike, on any device: it
//! clears all the history that it holds or fetches of what the tombstones name, before it merges
//! or pushes any of it. Each step can be done twice, so the next sync finishes after a kill.

mod commits;
mod history;
mod holds;
mod lineage;
mod names;
mod plan;
mod predecessors;
mod references;
mod remote;
mod replacements;
mod traces;

use std::collections::BTreeSet;

use super::tombstone::{self, Tombstone};
use anyhow::{Context, Result, bail, ensure};
use doss_engine::vault::{Sealed, Vault, records, rules};
use doss_gate::topic::Topic;
use git2::Oid;
use history::History;
use lineage::Lineage;
use references::References;

use super::outgoing::commit::Committed;
use super::remote::mirrors::Update;
use super::remote::{encrypted, network};
use super::selection::Selection;
use super::{SyncRun, Trigger, formats, this_device, withhold};
use crate::git::repo::{self, Changes, Repo};
use crate::git::timeout::Timeout;
use crate::git::{gc, work_tree};

pub use plan::Plan;

/// Exists from before the first change until git has dropped the old objects.
const UNFINISHED: &str = "local/forget.unfinished";

/// What one sync has erased so far.
#[derive(Default)]
pub struct Erasure {
    /// The remote's references that still lead to a forgotten fact, and what is to replace them.
    updates: Vec<Update>,
    /// The versions that no other file shares.
    blobs: BTreeSet<Oid>,
}

pub struct Forgotten {
    /// Why the remote may still hold the fact.
    pub remote: Result<()>,
    pub warnings: Vec<String>,
}

pub fn plan(vault: &Vault, topics: &[Topic]) -> Result<Plan> {
    // It would keep the text as a conflict copy, and push the ledger's hashes again.
    if let Some(device) = formats::outdated(vault)?.first() {
        bail!(
            "{} is too old to forget — {}; `doss revoke` hides the fact meanwhile",
            device.id,
            formats::way_out(device)
        );
    }
    // Without it, nothing says which copies of the fact must stay held.
    rules::policy(&vault.root()?).map_err(Sealed)?;
    Plan::make(&Repo::open(vault)?, topics)
}

/// `shown` is the plan that the owner agreed to. Nothing of theirs is committed with it.
pub fn forget(vault: &Vault, topics: &[Topic], shown: &Plan) -> Result<Forgotten> {
    let mut session = SyncRun::begin(vault, Trigger::Command)?;
    this_device::refuse_if_deactivated(&session.repo)?;
    encrypted::refuse_if_serve_only(&session.repo)?;
    let plan = Plan::make(&session.repo, topics)?;
    plan.require_same_fact(shown)?;
    let Plan { tombstone, versions, .. } = plan;
    ensure!(
        versions.keys().all(|path| shown.versions.contains_key(path)),
        "the fact has got another name meanwhile, so nothing was erased — run this again"
    );
    session.repo.root.replace(UNFINISHED, b"")?;
    records::save(&session.repo.root, &tombstone.path, &tombstone.bytes)?;
    session.erase(vec![tombstone]).context("the fact is not wholly erased — run `doss sync`")?;
    // A large history may take minutes to push, but a remote that hangs must not take as long.
    let reached = session.repo.upstream().map_or(Ok(()), |upstream| {
        network::fetch(&session.repo, &upstream, &Timeout::of(Trigger::Narrowing))
    });
    let remote = match reached {
        Ok(()) => session.exchange().and_then(|()| {
            let (repo, timeout) = (&session.repo, &session.timeout);
            repo.upstream()
                .map_or(Ok(()), |it| encrypted::refuse_plain_references(repo, &it, timeout))
        }),
        Err(error) => session.prune().and(Err(error.context("cannot reach the remote"))),
    };
    Ok(Forgotten { remote, warnings: session.warnings })
}

impl SyncRun {
    /// Finishes what a kill interrupted, even if the remote cannot be reached.
    pub(super) fn resume_forgetting(&mut self) -> Result<()> {
        if self.repo.root.stat(UNFINISHED).is_err() {
            return Ok(());
        }
        self.erase(tombstone::due(&self.repo, self.repo.head()?.as_slice())?)
    }

    fn erase(&mut self, mut tombstones: Vec<Tombstone>) -> Result<()> {
        while let Some(tombstone) = tombstones.pop() {
            tombstones.extend(self.erase_one(&tombstone)?);
        }
        // Only now, since a commit that has a tombstone counts as coming after it.
        let head = self.repo.tree(self.repo.head()?)?;
        let mut changes = Changes::new();
        for new in tombstone::all(&self.repo, &[])?.iter().filter(|it| !it.is_in(head.as_ref())) {
            changes.insert(new.path.clone().into(), Some(self.repo.store(&new.bytes)?));
        }
        // Other devices can no longer tell where the text of a copy came from.
        changes.extend(withhold::uncommitted_holds(&self.repo)?);
        drop(head);
        let selection = Selection { changes, ..Selection::default() };
        self.commit_selection(selection, "doss: forget a fact", &mut Committed::default())
    }

    /// Returns a further tombstone, if the fact has had names that this one's device never knew.
    fn erase_one(&mut self, tombstone: &Tombstone) -> Result<Option<Tombstone>> {
        let repo = &self.repo;
        let (head, references) = (repo.head()?, References::read(repo)?);
        let history = History::load(repo, &references.commits(repo))?;
        let lineage = history.follow(tombstone)?;
        let is_new_here = !tombstone.is_in(repo.tree(head)?.as_ref());
        if is_new_here || !lineage.versions.is_empty() {
            repo.root.replace(UNFINISHED, b"")?;
        }
        if !lineage.versions.is_empty() {
            holds::record_others(repo, &lineage)?;
            holds::record_unseen_copies(&history, &lineage, tombstone)?;
        }
        let further = further_tombstone(&history, &lineage, tombstone)?;
        self.warnings.extend(replacements::keep(&history, &lineage, tombstone)?);
        // The copies first: once the file is gone, nothing may show whose they were.
        let files = plan::files_on_disk(&history, &lineage)?;
        for path in files.difference(lineage.on_disk()).chain(lineage.on_disk()) {
            repo.root
                .remove(path)
                .with_context(|| format!("cannot delete {}", repo::listed([path])))?;
            work_tree::remove_emptied_folders(&repo.root, path);
        }

        let rewritten = commits::rewrite(&history, &lineage, tombstone)?;
        let new_head = head.and_then(|head| rewritten.get(&head).copied());
        if !rewritten.is_empty() {
            repo.root.replace(UNFINISHED, b"")?;
        }
        if is_new_here || new_head.is_some() {
            traces::erase(repo, tombstone)?;
            let (old, new) = (repo.tree(head)?, repo.tree(new_head.or(head))?);
            let mut changes = repo.changes(old.as_ref(), new.as_ref())?;
            let as_committed =
                |path: &Vec<u8>| (path.clone(), repo::version_in(new.as_ref(), path));
            changes.extend(lineage.versions.keys().map(as_committed));
            repo.update_index(&self.lock, &changes)?;
        }
        ensure!(repo.head()? == head, "the branch was moved meanwhile — run `doss sync` again");
        references.update(repo, &rewritten)?;
        if new_head.is_some() {
            traces::drop_caches(repo)?;
        }

        let shared =
            BTreeSet::from_iter(history.other_versions(&lineage).into_iter().map(|it| it.1));
        self.erasure
            .blobs
            .extend(lineage.versions.values().flatten().filter(|it| !shared.contains(it)));
        Ok(further)
    }

    /// Has git drop the objects that nothing leads to any more, and sees that it did.
    pub(super) fn prune(&mut self) -> Result<()> {
        // While the remote refuses to be cleared, a server would fetch it all again each time.
        let is_futile = self.trigger == Trigger::Background && !self.erasure.updates.is_empty();
        if is_futile || self.repo.root.stat(UNFINISHED).is_err() {
            return Ok(());
        }
        traces::drop_caches(&self.repo)?;
        let vault = &self.repo.vault;
        gc::prune(vault.path(), &self.timeout)
            .context("git still holds a forgotten fact, until `doss sync` succeeds")?;
        let reopened = Repo::inspect_history(vault)?;
        let objects = reopened.git.odb()?;
        // A remote that refuses to be cleared is named already, and its mirror holds the fact.
        let is_left = |blob: &Oid| self.erasure.updates.is_empty() && objects.exists(*blob);
        for blob in std::mem::take(&mut self.erasure.blobs).into_iter().filter(is_left) {
            self.warnings.push(format!(
                "git still holds a forgotten version, {blob} — look for a linked work tree, a \
                 `.keep` pack or an alternate, then run `git gc --prune=now` in the vault"
            ));
        }
        Ok(self.repo.root.remove(UNFINISHED)?)
    }
}

/// The ledger may hold reads under those names, and other devices must clear them too.
fn further_tombstone(
    history: &History,
    lineage: &Lineage,
    tombstone: &Tombstone,
) -> Result<Option<Tombstone>> {
    let names = history.further_names(lineage, tombstone)?;
    if names.all.is_empty() {
        return Ok(None);
    }
    let further = Tombstone::new(&[], &names)?;
    records::save(&history.repo.root, &further.path, &further.bytes)?;
    Ok(Some(further))
}

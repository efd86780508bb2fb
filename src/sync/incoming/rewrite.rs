//! A remote whose history was rewritten or set back. What it withdrew stays withdrawn, unless
//! that would widen anything or lose a record.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, ensure};
use doss_engine::vault::{ledger, records};
use doss_gate::policy::{self, Policy};
use git2::{Oid, Sort, Tree};

use super::conflict_copy;
use crate::edit::merge::moves::{Move, OURS};
use crate::git::repo::{self, Changes, Repo, Upstream, Version};
use crate::sync::merging::moves::Moves;
use crate::sync::merging::renames::{Renames, from_root};
use crate::sync::merging::resolve::{self, Resolved, resolve};
use crate::sync::merging::{self, Merged};
use crate::sync::tombstone;
use crate::sync::{dated_subject, policies, withhold};

pub const OTHER_VAULT: &str = "the remote holds another vault — attach to it with `doss init --from`, or name an empty repository";
/// Under this, each tip that the branch had before a rewrite is kept from git's garbage collection.
pub const KEPT: &str = "refs/doss/before-rewrite";
/// The remote's tip at the last sync. It outlasts the reflog, which goes with a deleted branch.
const SYNCED_TIP: &str = "refs/doss/synced";
/// In git's configuration: the remote's URL at that sync.
const SYNCED_URL: &str = "doss.syncedUrl";

/// Each version that a path had in the withdrawn commits, or before the first of them.
type Earlier = HashSet<Option<Version>>;

/// What this device keeps of the withdrawn commits.
#[derive(Default)]
pub struct Retained {
    /// Changes to the remote's tree.
    pub files: Merged,
    /// Withdrawn text, for the work tree alone.
    pub copies: Changes,
    pub warnings: Vec<String>,
}

pub fn note_synced(repo: &Repo, upstream: &Upstream, tip: Option<Oid>) -> Result<()> {
    let Some(tip) = tip else { return Ok(()) };
    if repo.tip(SYNCED_TIP)? != Some(tip) {
        repo.git.reference(SYNCED_TIP, tip, true, "doss sync")?;
    }
    repo.set(SYNCED_URL, &repo.setting(&upstream.url_key()).unwrap_or_default())
}

/// Emptying a repository is a way to purge it, and whichever device synced next would undo that.
pub fn refuse_to_refill(repo: &Repo, upstream: &Upstream) -> Result<()> {
    ensure!(
        repo.setting(SYNCED_URL) != repo.setting(&upstream.url_key()),
        "the remote held this vault, and is now empty — on the device whose history is right, run \
         `git push {} HEAD:{}` in the vault; then `doss sync` on each",
        upstream.remote,
        upstream.branch
    );
    Ok(())
}

/// The newest commit of this device's branch that the remote once had as its tip and now lacks.
/// The reflog knows those tips, also the ones that the owner's own git fetched or pushed.
pub fn withdrawn_tip(repo: &Repo, upstream: &Upstream, theirs: Oid) -> Result<Option<Oid>> {
    let Some(ours) = repo.head()? else { return Ok(None) };
    let only_here = commits_between(repo, theirs, ours)?;
    if only_here.is_empty() {
        return Ok(None);
    }
    let reflog = repo.git.reflog(&upstream.tracking_ref())?;
    let logged = reflog.iter().flat_map(|it| [it.id_old(), it.id_new()]);
    let tips: HashSet<_> = logged.chain(repo.tip(SYNCED_TIP)?).collect();
    Ok(only_here.into_iter().find(|commit| tips.contains(commit)))
}

/// Those that `to` leads to and `from` does not, newest first.
fn commits_between(repo: &Repo, from: Oid, to: Oid) -> Result<Vec<Oid>> {
    let mut walk = repo.git.revwalk()?;
    walk.set_sorting(Sort::TOPOLOGICAL)?;
    walk.push(to)?;
    walk.hide(from)?;
    Ok(walk.collect::<Result<_, _>>()?)
}

pub fn retain(repo: &Repo, withdrawn: Oid, theirs: Oid) -> Result<Retained> {
    let base = repo.tree(repo.merge_base(Some(withdrawn), Some(theirs))?)?;
    let (old, new) = (repo.tree(Some(withdrawn))?, repo.tree(Some(theirs))?);
    ensure!(base.is_some() || share_a_device(repo, old.as_ref(), new.as_ref())?, OTHER_VAULT);

    // The new history may hold any part of the old one, so each state that it passed through counts:
    // a grant may have been written again without the revocation that followed it.
    let differing = repo.changes(old.as_ref(), new.as_ref())?.into_keys();
    let mut earlier = BTreeMap::from_iter(differing.map(|path| {
        let first = repo::version_in(base.as_ref(), &path);
        (path, Earlier::from([first]))
    }));
    for commit in commits_between(repo, theirs, withdrawn)? {
        let parent = repo.tree(repo.git.find_commit(commit)?.parent_ids().next())?;
        for (path, version) in repo.changes(parent.as_ref(), repo.tree(Some(commit))?.as_ref())? {
            earlier.entry(path).and_modify(|versions| _ = versions.insert(version));
        }
    }

    // A withdrawn move is no deletion: the fact is back under the name that it had.
    let mut renames = Renames::between(repo, new.as_ref(), old.as_ref())?;
    renames.files.retain(|from, to| {
        let (from, to) = (from_root(from), from_root(to));
        let is_reused =
            repo::version_in(old.as_ref(), &from).or(repo::version_in(new.as_ref(), &to));
        is_reused.is_none() && earlier[&from].iter().any(Option::is_some)
    });
    let undone = Moves::undoing(&renames);
    for (from, to) in &renames.files {
        let moved = earlier.remove(&from_root(to)).unwrap_or_default();
        let versions = earlier.entry(from_root(from)).or_default();
        versions.extend(moved);
        versions.remove(&None);
    }
    let old = repo.tree(undone.renamed(repo, old.as_ref(), OURS)?)?.or(old);
    let moves = undone.of_topics(repo, new.as_ref(), &Changes::new())?;

    let rules = repo::version_in(old.as_ref(), policy::PATH.as_bytes());
    let rules = policies::parse(repo, rules)?.unwrap_or_default();
    let mut retained = Retained::default();
    retained.warnings.push(format!(
        "the remote's history was rewritten, and this device follows it, but keeps the narrowings, \
         deactivations and ledger lines that it withdrew; the old commits are under {KEPT}"
    ));
    for (path, mut earlier) in earlier {
        let [old, new] = [&old, &new].map(|tree| repo::version_in(tree.as_ref(), &path));
        earlier.remove(&old);
        let is_record = [ledger::is_ledger_path, repo::is_device_record, tombstone::is_path];
        let kept = if is_record.iter().any(|is| is(&path)) {
            // With no ancestor, nothing counts as removed.
            resolve(repo, &path, [None, old, new])?.version()
        } else if earlier.is_empty() || !repo::may_travel(&path) || records::is_path(&path) {
            continue;
        } else if path == policy::PATH.as_bytes() {
            retained.policy(repo, &earlier, [old, new], &moves)?
        } else {
            retained.text(repo, &path, &earlier, [old, new], &rules)?
        };
        retained.files.committed.insert(path, kept);
    }
    let incoming = repo::version_in(new.as_ref(), policy::PATH.as_bytes());
    let incoming = policies::parse(repo, incoming)?.unwrap_or_default();
    let Merged { holds, committed, .. } = &mut retained.files;
    withhold::record(repo, holds, &[&rules, &incoming], committed)?;
    Ok(retained)
}

fn share_a_device(repo: &Repo, one: Option<&Tree>, other: Option<&Tree>) -> Result<bool> {
    let mut paths = repo.changes(None, one)?.into_keys();
    Ok(paths.any(|path| repo::is_device_record(&path) && repo::version_in(other, &path).is_some()))
}

impl Retained {
    /// A merge from an earlier version holds the narrowings made since and the remote's new grants,
    /// and the remote lacks the withdrawn grants. So the lowest of them is what the owner meant.
    fn policy(
        &mut self,
        repo: &Repo,
        earlier: &Earlier,
        versions: [Option<Version>; 2],
        moves: &[Move],
    ) -> Result<Option<Version>> {
        let [Some(old), Some(new)] = versions else { return Ok(versions[1]) };
        let mut limits = BTreeMap::new();
        for base in earlier {
            let limit = match merging::policy::merge(repo, [*base, Some(old), Some(new)], moves)? {
                Resolved::Clean(Some(it)) if policies::parse(repo, Some(it))?.is_some() => it,
                _ => old,
            };
            limits.insert(limit.id, limit);
        }
        let mut lowest = new;
        for limit in limits.into_values() {
            let Some(lower) = policies::lower(repo, lowest, limit)? else {
                let both = resolve::side_by_side(&repo.bytes(old)?, &repo.bytes(new)?);
                self.files.conflicts.insert(policy::PATH.into(), repo.store(&both)?);
                break;
            };
            lowest = lower;
        }
        if lowest.id != new.id {
            self.warnings.push(
                "policy.yaml now gives less than the remote's did — grant again what you meant"
                    .into(),
            );
        }
        Ok(Some(lowest))
    }

    fn text(
        &mut self,
        repo: &Repo,
        path: &[u8],
        earlier: &Earlier,
        [old, new]: [Option<Version>; 2],
        policy: &Policy,
    ) -> Result<Option<Version>> {
        if old.is_none() && earlier.contains(&new) {
            return Ok(None);
        }
        let texts = repo.texts([old, new])?;
        let [old_lines, new_lines] =
            texts.each_ref().map(|text| resolve::lines(text).collect::<HashSet<_>>());
        if !old_lines.is_subset(&new_lines) {
            let copy = conflict_copy::free_path(&repo.root, path);
            let [path, name] = [path, &copy].map(String::from_utf8_lossy);
            self.warnings.push(format!("what the remote withdrew of {path} is kept as `{name}`"));
            self.copies.insert(copy, old);
        }
        // A withdrawn edit may have hidden the fact, or been a redaction.
        let mut comes_back = old.is_some() && policies::served(repo, path, old, policy)?.is_none();
        comes_back |= withhold::undoes_redaction(repo, &policy.reading, [old, old, new])?;
        for version in earlier.iter().flatten() {
            let text = repo.bytes(*version)?;
            comes_back |=
                resolve::lines(&text).any(|it| new_lines.contains(it) && !old_lines.contains(it));
        }
        if comes_back {
            self.files.holds.extend(withhold::from_everyone(path, new));
        }
        Ok(new)
    }
}

/// The commit that takes the place of `ours`: `tree`, straight on top of `theirs`.
pub fn replant(repo: &Repo, ours: Oid, tree: Oid, theirs: Oid, body: &str) -> Result<Oid> {
    repo.git.reference(&format!("{KEPT}/{ours}"), ours, true, "doss sync")?;
    if repo.git.find_commit(theirs)?.tree_id() == tree {
        return Ok(theirs);
    }
    let is_judged = repo.is_judged(ours) && repo.is_judged(theirs);
    repo.write_commit_as(is_judged, tree, &[theirs], &format!("{}\n\n{body}", dated_subject()))
}

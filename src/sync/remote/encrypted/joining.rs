//! How a device comes to be on the roster: as the first, by invitation, or by the recovery code.

use anyhow::{Context, Result, ensure};
use doss_engine::vault::devices;
use git2::build::CheckoutBuilder;
use jiff::Timestamp;

use super::pin::Pin;
use super::publish::StateDraft;
use super::roster::{Change, Role, Roster};
use super::{DEVICE_KEY, Remote};
use crate::git::repo::{self, Changes, Repo, Upstream};
use crate::git::timeout::Timeout;
use crate::git::work_tree;
use crate::keys::Key;

/// Makes this device the only one of an encrypted remote, which the next sync fills.
pub fn found(repo: &Repo, recovery: &Key) -> Result<()> {
    let id = devices::this_id(repo.vault.path(), &repo.root)?;
    let key = Key::read_or_make(&repo.root, DEVICE_KEY)?;
    Pin { roster: Roster::found(&key, &id, recovery)?, push: None }.save(&repo.root)?;
    let origin = || Upstream { remote: "origin".into(), branch: String::new() };
    super::turn_on(repo, &repo.upstream().unwrap_or_else(origin))
}

/// Fills a new repository, which has its remote and this device's record. The record and the
/// place on the roster are one push, so a failure before that leaves the code as it was.
pub fn join(repo: &Repo, timeout: &Timeout, code: &Key, id: &str) -> Result<()> {
    let upstream = repo.upstream().context("the vault has no remote")?;
    let key = Key::read_or_make(&repo.root, DEVICE_KEY)?;
    let store = super::Store::open(repo, &upstream, timeout)?;
    let pin = Pin::default();
    let mut remote =
        Remote { repo, upstream: &upstream, store, key, code: Some(code), pin, unanswered: None };
    remote.refresh()?;
    ensure!(
        remote.pin.push.is_some(),
        "that is no encrypted vault — check the address, or drop --invite"
    );
    let path = devices::path_of(id).into_bytes();
    let record = Changes::from([(path.clone(), work_tree::read(repo, &path)?.version)]);
    remote.publish_by_itself(|remote| {
        let mut draft = remote.draft(None)?;
        draft.roster.redeem(code, &remote.key, id)?;
        let tree = repo.tree(Some(draft.tip))?;
        ensure!(
            repo::version_in(tree.as_ref(), &path).is_none(),
            "the id {id} is taken — try again"
        );
        let (tree, subject) =
            (repo.edited(tree.as_ref(), &record)?, format!("doss: register device {id}"));
        draft.tip = repo.write_commit(tree, &[draft.tip], &subject)?;
        Ok(draft)
    })?;
    remote.mirror_all()?;

    let tip = remote.draft(None)?.tip;
    let mut files = repo.changes(repo.tree(Some(tip))?.as_ref(), None)?;
    files.retain(|path, _| !repo::may_travel(path));
    let tree = repo.edited(repo.tree(Some(tip))?.as_ref(), &files)?;
    repo.git
        .checkout_tree(&repo.git.find_object(tree, None)?, Some(CheckoutBuilder::new().force()))?;
    repo.move_branch(None, tip)
}

/// Returns a code that lets one device join.
pub fn invite(repo: &Repo, timeout: &Timeout, role: Role, until: Timestamp) -> Result<Key> {
    let code = Key::generate()?;
    change_roster(repo, timeout, |draft, by| {
        draft.roster.invite(by, &code, role, until.as_second())
    })?;
    Ok(code)
}

/// Puts `code` in place of the recovery code, and has the host drop all that the old one opens.
pub fn renew_recovery(repo: &Repo, timeout: &Timeout, code: &Key) -> Result<()> {
    change_roster(repo, timeout, |draft, by| {
        draft.drops_history = true;
        draft.roster.set_recovery(by, code)
    })
}

pub fn confirm_recovery(repo: &Repo, timeout: &Timeout, code: &Key) -> Result<()> {
    change_roster(repo, timeout, |StateDraft { roster, .. }, by| {
        ensure!(
            roster.recovery() == Some(&code.public()),
            "that is not this vault's recovery code — if it is lost, run `doss remote recovery --new`"
        );
        roster.change(by, Change { confirms: true, ..Change::default() })
    })
}

fn change_roster(
    repo: &Repo,
    timeout: &Timeout,
    change: impl Fn(&mut StateDraft, &Key) -> Result<()>,
) -> Result<()> {
    super::refuse_if_serve_only(repo)?;
    let upstream =
        repo.upstream().context("the vault has no remote — see `doss remote encrypt --help`")?;
    let mut remote = Remote::open(repo, &upstream, timeout)?;
    remote.refresh()?;
    remote.publish_by_itself(|remote| {
        let mut draft = remote.draft(None)?;
        // First, since a dismissal cancels every invitation.
        remote.dismiss(&mut draft)?;
        change(&mut draft, &remote.key).map(|()| draft)
    })
}

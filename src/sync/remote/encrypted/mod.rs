//! A remote that is trusted with nothing. It lies beneath [`super::network`], so the rest of sync sees the
//! same mirrors as of a plain one. docs/encryption.md gives the format.
//!
//! Each push is one commit on the host, which holds a signed [`state`] and all that it names.
//!
//! 1. The host gets only age files, under fixed names and a fixed author. Its objects stay in a
//!    repository of their own ([`store`]), so no id of the vault's is ever offered to it.
//! 2. A state is encrypted to the [`roster`] of that moment, and every other file to a key of its
//!    own that only states hold. So whoever has left the roster can read nothing new.
//! 3. A mirror moves only to a state that [`verify`] has accepted, and which is then the [`pin`].
//! 4. A state is accepted only if it has all of the pin: its roster, and each device's last push.
//!    So a device's own pushes form one line, and one number for each device stands for them all.
//! 5. A full device's signature vouches for all before it. Each push by a [`serve_only`] device
//!    since then is checked, and the next full device packs its commits afresh.

mod bundles;
pub mod joining;
mod pin;
mod publish;
pub mod roster;
pub mod serve_only;
mod state;
mod store;
#[cfg(test)]
mod tests;
mod turns;
pub mod upkeep;
mod verify;

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use git2::Oid;
use pin::Pin;
use publish::StateDraft;
use roster::Role;
use state::Signal;
use store::Store;

use super::mirrors::{self, BRANCHES, SIGNALS, TAGS, Update, WAITING};
use crate::git::repo::{self, Repo, Upstream};
use crate::git::timeout::Timeout;
use crate::keys::{self, Key};

/// Set in git's configuration, and never unset: without its keys such a vault pushes nothing.
const SETTING: &str = "doss.encrypted";
/// This device's key, in [`keys::FOLDER`].
const DEVICE_KEY: &str = "device.key";

/// The remote as one device knows it.
struct Remote<'r> {
    repo: &'r Repo,
    upstream: &'r Upstream,
    store: Store<'r>,
    key: Key,
    /// What a device reads with until it has joined.
    code: Option<&'r Key>,
    pin: Pin,
    /// A push that failed, which may have arrived all the same.
    unanswered: Option<Pin>,
}

pub fn is_on(repo: &Repo) -> bool {
    repo.setting(SETTING).is_some()
}

/// Has the owner's own `git push`, or a note app's, fail instead of sending plain text: git looks
/// for a helper of this name, and there is none. To any other address, git may use no transport.
pub fn turn_on(repo: &Repo, upstream: &Upstream) -> Result<()> {
    repo.set(SETTING, "true")?;
    repo.set("protocol.allow", "never")?;
    repo.set(&format!("remote.{}.vcs", upstream.remote), "use-doss-sync")
}

/// Lifts that for a command of doss's own.
pub fn allow_transport(git: &mut Command) {
    git.args(["-c", "protocol.allow=user", "-c", "protocol.ext.allow=never"]);
}

/// A `doss init --from` that was killed leaves a folder with no commit.
pub fn refuse_half_joined(repo: &Repo) -> Result<()> {
    ensure!(
        !is_on(repo) || repo.head()?.is_some(),
        "this device never finished joining — delete {}, and run `doss init --from` again",
        repo.vault.path().display()
    );
    Ok(())
}

/// Fails if the host has a branch or tag beside the encrypted one, which doss cannot clear.
pub fn refuse_plain_references(repo: &Repo, upstream: &Upstream, timeout: &Timeout) -> Result<()> {
    if !is_on(repo) {
        return Ok(());
    }
    let others = Store::open(repo, upstream, timeout)?.other_references()?;
    ensure!(
        others.is_empty(),
        "the remote also has {}, which may hold your facts in plain text — delete that on the host",
        repo::listed(&Vec::from_iter(others.into_iter().map(String::into_bytes)))
    );
    Ok(())
}

/// Keeps a vault that has no keys from pushing plain text next to what is encrypted.
pub fn refuse_if_seen(repo: &git2::Repository, remote: &str) -> Result<()> {
    ensure!(
        repo.find_reference(&format!("refs/remotes/{remote}/{}", store::BRANCH)).is_err(),
        "the remote is encrypted — run `doss devices invite` on a device that is in, and attach \
         with `doss init --from URL --invite -`"
    );
    Ok(())
}

/// Whether a clone of the remote says that this device was shut out.
pub fn is_removed_in(repo: &Repo, clone: &git2::Repository) -> Result<bool> {
    let tip = clone.refname_to_id(&format!("{BRANCHES}{}", store::BRANCH)).ok();
    let key = Key::read(&repo.root, DEVICE_KEY)?;
    Ok(tip.zip(key).is_some_and(|(tip, key)| store::lists_as_removed(clone, tip, &key.public())))
}

/// This device's id, if it may only serve.
pub fn serve_only_id(repo: &Repo) -> Result<Option<String>> {
    if !is_on(repo) {
        return Ok(None);
    }
    let (key, pin) = (device_key(repo)?, Pin::read(&repo.root)?);
    let device = pin.roster.device(&key.public());
    Ok(device.filter(|(_, role)| *role == Role::ServeOnly).map(|(id, _)| id.to_owned()))
}

pub fn refuse_if_serve_only(repo: &Repo) -> Result<()> {
    ensure!(serve_only_id(repo)?.is_none(), "this device only serves — do that on another one");
    Ok(())
}

fn device_key(repo: &Repo) -> Result<Key> {
    Key::read(&repo.root, DEVICE_KEY)?.with_context(|| {
        format!(
            "{}/{DEVICE_KEY} is missing — restore it, or attach a fresh copy with `doss init --from`",
            keys::FOLDER
        )
    })
}

pub fn fetch(repo: &Repo, upstream: &Upstream, timeout: &Timeout) -> Result<()> {
    let mut remote = Remote::open(repo, upstream, timeout)?;
    remote.refresh()?;
    remote.mirror_all()
}

/// The updates succeed or fail together, but for those that only say who waits.
pub fn push(repo: &Repo, upstream: &Upstream, updates: &[Update], timeout: &Timeout) -> Result<()> {
    let mut remote = Remote::open(repo, upstream, timeout)?;
    let (turns, signed): (Vec<_>, Vec<_>) =
        updates.iter().cloned().partition(|update| update.name.starts_with(WAITING));
    let published = match signed.is_empty() {
        true => Ok(()),
        false => remote.publish_retrying(|remote| remote.draft_of(&signed)),
    };
    turns.iter().try_for_each(|update| remote.update_turn(update))?;
    published?;
    // As with git, a push of signals leaves the branch's mirror where it was.
    match updates.iter().all(|update| update.name.starts_with(SIGNALS)) {
        true => remote.mirror_below(&[SIGNALS]),
        false => remote.mirror_all(),
    }
}

impl<'r> Remote<'r> {
    fn open(repo: &'r Repo, upstream: &'r Upstream, timeout: &'r Timeout) -> Result<Self> {
        ensure!(is_on(repo), "the remote is not encrypted — see `doss remote encrypt --help`");
        turn_on(repo, upstream)?;
        let (key, pin) = (device_key(repo)?, Pin::read(&repo.root)?);
        let store = Store::open(repo, upstream, timeout)?;
        Ok(Self { repo, upstream, store, key, code: None, pin, unanswered: None })
    }

    fn branch(&self) -> String {
        format!("{BRANCHES}{}", self.upstream.branch)
    }

    /// What a plain remote would list.
    fn references(&self) -> Result<BTreeMap<String, Oid>> {
        let Some(state) = self.pin.state() else { return Ok(BTreeMap::new()) };
        let mut references = BTreeMap::from([(self.branch(), state.tip.0)]);
        for (name, signal) in &state.signals {
            references.insert(format!("{SIGNALS}{name}"), signal.to_commit(self.repo)?);
        }
        references.extend(self.turns()?);
        Ok(references)
    }

    fn mirror_all(&self) -> Result<()> {
        self.mirror_below(&[BRANCHES, TAGS, SIGNALS])
    }

    fn mirror_below(&self, prefixes: &[&str]) -> Result<()> {
        let mut references = self.references()?;
        references.retain(|name, _| prefixes.iter().any(|prefix| name.starts_with(prefix)));
        for prefix in prefixes {
            for name in mirrors::below(self.repo, self.upstream, prefix)?.into_keys() {
                let name = format!("{prefix}{name}");
                if !references.contains_key(&name) {
                    self.mirror(&name, None)?;
                }
            }
        }
        references.iter().try_for_each(|(name, id)| self.mirror(name, Some(*id)))
    }

    fn mirror(&self, name: &str, id: Option<Oid>) -> Result<()> {
        let (git, mirror) = (&self.repo.git, mirrors::name(self.upstream, name));
        match id {
            _ if self.repo.tip(&mirror)? == id => {}
            None => git.find_reference(&mirror)?.delete()?,
            Some(id) => {
                if name.starts_with(BRANCHES) {
                    // That is how a rewritten history is known.
                    git.reference_ensure_log(&mirror)?;
                }
                git.reference(&mirror, id, true, "doss sync")?;
            }
        }
        Ok(())
    }

    fn draft_of(&self, updates: &[Update]) -> Result<StateDraft> {
        let references = self.references()?;
        let new_tip = updates.iter().find(|it| it.name == self.branch()).and_then(|it| it.to);
        let mut draft = self.draft(new_tip)?;
        for Update { name, from, to } in updates {
            ensure!(references.get(name) == from.as_ref(), "another device has pushed meanwhile");
            match (name.strip_prefix(SIGNALS), to) {
                (Some(name), None) => drop(draft.signals.remove(name)),
                (Some(name), Some(commit)) => {
                    draft.signals.insert(name.into(), Signal::of_commit(self.repo, *commit)?);
                }
                (None, to) => ensure!(
                    to.is_some() && *name == self.branch(),
                    "an encrypted remote holds only the vault's branch, not {name}"
                ),
            }
        }
        Ok(draft)
    }
}

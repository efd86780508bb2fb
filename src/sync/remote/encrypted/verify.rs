//! Decides whether to believe what the host has.

use std::io::Read;

use anyhow::{Context, Result, anyhow, bail, ensure};
use git2::Oid;

use super::pin::Pin;
use super::roster::Role;
use super::state::{Opened, Push, State};
use super::{Remote, serve_only};
use crate::git::timeout::Interrupted;
use crate::sync::this_device::Deactivated;

const MAX_ROSTER_BYTES: u64 = 16 << 20;
const SET_BACK: &str = "it was set back to an earlier push, or one was replayed";
const FORKED: &str = "it lacks a push that this device has seen, so the host has hidden one";

impl Remote<'_> {
    /// Fetches, and moves the pin to the host's tip. The vault's repository then has its commits.
    pub(super) fn refresh(&mut self) -> Result<()> {
        let tip = self.store.fetch()?;
        self.accept(tip)
    }

    pub(super) fn accept(&mut self, tip: Option<Oid>) -> Result<()> {
        if tip == self.pin.commit() {
            ensure!(
                tip.is_some() || self.code.is_some() || self.store.is_host_empty(None)?,
                "the remote is not empty — name an empty repository with `git remote set-url`"
            );
            self.import(self.pin.state().map_or(&[], |state| &state.bundles))?;
        } else {
            if tip.is_some_and(|tip| self.store.lists_as_removed(tip, &self.key.public())) {
                bail!(Deactivated);
            }
            // A deactivated device may have pushed on top of its own deactivation.
            for commit in self.store.undone_removals(tip, self.pin.commit()) {
                if let Ok(pin) = self.verify(Some(commit)) {
                    self.pin = pin;
                    self.pin.save(&self.repo.root)?;
                }
            }
            self.pin = self.verify(tip).map_err(|why| self.refusal(why))?;
            self.pin.save(&self.repo.root)?;
        }
        self.pin.state().map_or(Ok(()), |state| self.store.prune_before(state.began))
    }

    fn refusal(&self, why: anyhow::Error) -> anyhow::Error {
        match self.code {
            _ if why.is::<Interrupted>() => why,
            Some(_) => anyhow!("the remote is refused: {why:#}"),
            None => anyhow!(
                "the remote is refused, and nothing of it was applied: {why:#} — see who can write \
                 to it, then run `doss remote repair` on the full device that synced last, with --force \
                 if it finds nothing wrong"
            ),
        }
    }

    fn verify(&mut self, tip: Option<Oid>) -> Result<Pin> {
        // Newest first, back to one that needs no other to vouch for it.
        let mut line = vec![self.open_push(tip.context("it has been emptied")?, None)?];
        loop {
            let oldest = line.last().expect("it is never empty");
            if self.pin.push.as_ref().is_some_and(|it| it.signed.hash == oldest.push.signed.hash) {
                break;
            }
            follows(&self.pin, oldest)?;
            if oldest.role == Role::Full {
                break;
            }
            let parent = self.store.parent(oldest.push.commit, 16 + 4 * line.len())?;
            let parent = parent.context("a push before it is missing")?;
            let parent = self.open_push(parent, Some(oldest))?;
            serve_only::check_state(&parent, oldest)?;
            line.push(parent);
        }
        let newest = line[0].push.state();
        self.import(&newest.bundles)?;
        self.repo.git.find_commit(newest.tip.0).ok().context("its bundles lack its last commit")?;
        for (after, before) in line.iter().zip(&line[1..]).rev() {
            serve_only::check_push(self.repo, before, after)?;
        }
        let Opened { push, roster, .. } = line.swap_remove(0);
        Ok(Pin { roster, push: Some(push) })
    }

    /// `next` spares reading the same roster again.
    pub(super) fn open_push(&self, commit: Oid, next: Option<&Opened>) -> Result<Opened> {
        let reader = self.code.unwrap_or(&self.key);
        let text =
            reader.decrypt(&self.store.encrypted_state(commit)?).map_err(|_| match self.code {
                Some(_) => {
                    anyhow!("the code does not open it: it is used, lapsed or another vault's")
                }
                None => anyhow!("it was altered, or comes from another vault"),
            })?;
        let push = Push::open(commit, String::from_utf8(text)?).context("it is forged")?;
        let state = push.state();
        let known = next.map(|next| (next.push.state(), &next.roster));
        let roster = match known.or(self.pin.state().map(|state| (state, &self.pin.roster))) {
            Some((known, roster)) if known.roster == state.roster => roster.clone(),
            _ => {
                let mut log = Vec::new();
                let part = self.store.read_part(&state.roster).context("it was altered")?;
                part.take(MAX_ROSTER_BYTES).read_to_end(&mut log)?;
                self.pin.roster.replay(serde_json::from_slice(&log)?).context("it is forged")?
            }
        };
        // For a code, this is what proves that the roster is its own vault's.
        ensure!(roster.holder(&reader.public()).is_some(), "it comes from another vault");
        let device = roster.device(&push.signed.signer);
        let (writer, role) = device.context("it is forged: no device of this vault signed it")?;
        let writer = writer.to_owned();
        ensure!(self.store.is_whole(commit, state, &roster)?, "its files were altered");
        Ok(Opened { push, roster, writer, role })
    }
}

fn follows(pin: &Pin, next: &Opened) -> Result<()> {
    let (known, roster) = (&pin.roster, &next.roster);
    if !roster.log.starts_with(&known.log) {
        ensure!(roster.log.first() == known.log.first(), "it comes from another vault");
        let lacking = known.removals_beyond(roster).join(", ");
        ensure!(
            lacking.is_empty(),
            "it lacks the deactivation of {lacking}: it was set back, or a deactivated device \
             wrote it, so repair it from this device"
        );
        ensure!(
            roster.outranks(known) && known.device(&next.push.signed.signer).is_some(),
            "it lacks a change to the devices: it was set back"
        );
        // The other side's repairs count for nothing, so this needs no later one.
        return Ok(());
    }
    let Some(pinned) = pin.state() else { return Ok(()) };
    let next: &State = next.push.state();
    if next.repaired > pinned.repaired {
        return Ok(());
    }
    ensure!(next.repaired == pinned.repaired && next.number >= pinned.number, SET_BACK);
    let has_all = pinned.last_pushes.iter().all(|(device, seen)| {
        next.last_pushes.get(device).is_some_and(|last| last.number >= seen.number)
    });
    ensure!(has_all && next.number > pinned.number, FORKED);
    Ok(())
}

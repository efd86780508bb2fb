//! All pushes share one branch on the host, so one can lose to another that it does not clash with.
//! Whoever has lost asks the others to wait, as on a plain remote.

use anyhow::Result;
use doss_gate::text::sha256_hex;
use git2::Oid;

use super::Remote;
use super::publish::StateDraft;
use super::roster::{Holder, Member};
use super::state::Signal;
use crate::sync::remote::mirrors::{Update, WAITING};

const ATTEMPTS: usize = 8;

/// As on a plain remote. One that is joining has only its code.
fn name(member: &Member) -> String {
    match &member.holder {
        Holder::Device { id, .. } => format!("{WAITING}{id}"),
        _ => format!("{WAITING}{}", sha256_hex(member.key.to_string())),
    }
}

impl Remote<'_> {
    /// The signals of those who wait. One of a deactivated device counts for nothing.
    pub(super) fn turns(&self) -> Result<Vec<(String, Oid)>> {
        let waiting = self.pin.roster.members.iter().filter(|it| self.store.is_waiting(&it.key));
        let signal = Signal { summary: "waiting to push".into(), time: 0 };
        waiting.map(|member| Ok((name(member), signal.to_commit(self.repo)?))).collect()
    }

    pub(super) fn update_turn(&self, update: &Update) -> Result<()> {
        let member = self.pin.roster.members.iter().find(|member| name(member) == update.name);
        member.map_or(Ok(()), |member| self.store.set_waiting(&member.key, update.to.is_some()))
    }

    /// `draft` is asked again after each loss, and fails if the two pushes do clash.
    pub(super) fn publish_retrying(
        &mut self,
        draft: impl Fn(&Self) -> Result<StateDraft>,
    ) -> Result<()> {
        let (own, mut has_asked) = (self.code.unwrap_or(&self.key).public(), false);
        let mut attempts = || {
            for _ in 1..ATTEMPTS {
                let (before, next) = (self.pin.commit(), draft(self)?);
                let Err(error) = self.publish(next) else { return Ok(()) };
                let Ok(tip) = self.store.fetch() else { return Err(error) };
                if let Some(sent) = self.unanswered.take().filter(|sent| sent.commit() == tip) {
                    return self.move_pin(sent);
                }
                if self.accept(tip).is_err() || self.pin.commit() == before {
                    return Err(error);
                }
                draft(self)?;
                if !self.store.is_waiting(&own) && self.store.set_waiting(&own, true).is_ok() {
                    has_asked = true;
                    self.refresh()?;
                }
            }
            self.publish(draft(self)?)
        };
        let published = attempts();
        if has_asked {
            // If it stays, the others take it down.
            _ = self.store.set_waiting(&own, false);
        }
        published
    }
}

//! The owner's handle on an engine. What it tells never reaches a requester.

use std::sync::Arc;

use doss_gate::diagnostic::Diagnostic;
use doss_gate::policy;
use doss_gate::policy::access::Grants;
use jiff::Timestamp;

use super::core::{Answer, Pending, Snapshot, WaitFor};
use super::disk::Disk;
use super::problem_log::FirstReport;
use super::report::{self, Priority, Report, Viewers};
use super::shared::{Listening, News, Shared, now};
use crate::vault::{Sealed, Vault, status};

/// A vault with more files than this is served before they are counted.
const SMALL_VAULT: usize = 5000;

#[derive(Clone)]
pub struct Owner {
    shared: Arc<Shared>,
}

impl Owner {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared }
    }

    pub fn vault(&self) -> &Vault {
        &self.shared.vault
    }

    /// A number that moves when a fact or a rule may have changed. `None` once the engine has stopped.
    pub fn generation(&self) -> Option<u64> {
        (!self.shared.is_stopped()).then(|| self.shared.with_core(|core| core.generation()))
    }

    /// Calls `listener` when git's configuration or branch may have changed. It must return at once.
    pub fn on_git_settings(&self, listener: impl Fn() + Send + 'static) -> Listening {
        self.shared.listen(News::GitSettings, listener)
    }

    /// Why the vault is sealed, if it is.
    pub fn seal(&self) -> Option<Vec<Diagnostic>> {
        // Something that keeps changing is given the time of several saves to hold still.
        let mut answers = (0..8).map(|_| self.ask(|_, _| Ok(())));
        match answers.find(|answer| !matches!(answer, Answer::Pending(_))) {
            Some(Answer::Sealed(causes)) => Some(causes),
            Some(_) => None,
            None => Some(status::being_written(policy::PATH).into()),
        }
    }

    pub fn require_open(&self) -> Result<(), Sealed> {
        self.seal().map_or(Ok(()), |causes| Err(Sealed(causes)))
    }

    /// Seals the vault from `moment` on, in place of any earlier such plan.
    pub fn seal_at(&self, moment: Timestamp, cause: Diagnostic) {
        self.shared.with_core(|core| {
            core.seal_at = Some((moment, cause));
            core.ask(now(), |_| Ok(()));
        });
    }

    /// The folder rules of all groups. `None` while the vault is sealed.
    pub fn grants_of_everyone(&self) -> Option<Grants> {
        self.ask(|state, _| Ok(state.rules.access.of_everyone())).ready()
    }

    /// Looks at every granted fact. Empty while the vault is sealed.
    pub fn report(&self, audience: &Viewers) -> Report {
        report::on(self, audience, &["".into()].into(), Priority::Foreground)
    }

    /// The report on the facts that need no more reading. After a search, those are all that are
    /// withheld.
    pub fn report_so_far(&self, audience: &Viewers) -> Report {
        let paths = self.ask(|state, _| Ok(state.known_paths()));
        report::on(self, audience, &paths.ready().unwrap_or_default(), Priority::Foreground)
    }

    /// The whole report on a small vault. On a large one, only the part that needs no fact.
    pub fn first_report(&self, audience: Viewers) -> FirstReport {
        let changes = self.shared.with_core(|core| core.follow_changes());
        let report = match self.is_small() {
            true => self.report(&audience),
            false => report::partial(self, &audience),
        };
        FirstReport { report, audience, changes }
    }

    /// A partial report that waits for nothing, for a process that readers are waiting for.
    #[cfg(target_os = "linux")]
    pub fn empty_report(&self, audience: Viewers) -> FirstReport {
        let changes = self.shared.with_core(|core| core.follow_changes());
        FirstReport { report: Report { is_partial: true, ..Report::default() }, audience, changes }
    }

    /// Lists the vault until that is known.
    pub(super) fn is_small(&self) -> bool {
        loop {
            let (is_listing, files) = self.shared.with_core(|core| {
                core.list_more();
                core.ask(now(), |_| Ok(()));
                (core.is_listing(), core.known_files())
            });
            if !is_listing || files > SMALL_VAULT {
                return files <= SMALL_VAULT;
            }
        }
    }

    /// Waits as a reader would. Still pending only if the vault does not hold still, or the engine
    /// has stopped.
    pub(super) fn ask<T>(
        &self,
        mut question: impl FnMut(&mut Snapshot<Disk>, WaitFor) -> Result<T, Pending>,
    ) -> Answer<T> {
        self.shared.waiting(|wait_for| {
            if self.shared.is_stopped() {
                return Ok(Answer::Pending(Pending::Work));
            }
            match self.shared.ask(|state| question(state, wait_for)) {
                Answer::Pending(pending) => wait_for.or(Err(pending), Answer::Pending(pending)),
                answer => Ok(answer),
            }
        })
    }
}

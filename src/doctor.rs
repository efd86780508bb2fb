//! What is wrong with the vault, the agents and this machine. It changes nothing.
//!
//! `doctor`, `tidy`, `check` and the first screen all ask here, so they cannot disagree.

use std::fmt::Display;
use std::path::Path;

use anyhow::Result;
use doss_engine::search::model;
use doss_engine::vault::Vault;
use doss_engine::vault::check::{self, Checked};
use doss_engine::vault::devices::{self, Registry};
use doss_engine::vault::lint::exposure;
use doss_engine::view::rfc3339;
use doss_gate::diagnostic::Diagnostic;
use doss_gate::text::printable;
use jiff::Timestamp;

use crate::agents::locations::{AgentFile, FileKind};
use crate::agents::wiring::{Wiring, WiringState};
use crate::owner::review::{Effort, Review, upkeep};
use crate::sync::device::{deactivation, rule_files};
use crate::sync::follow::{Schedule, stale};
use crate::sync::remote::encrypted;
use crate::sync::{self, RemoteStatus, formats, last_success, narrowing, status};

const FIX: &str = "run `doss connect`";
/// More faults than this in the files are counted, not named.
const MOST_NAMED: usize = 3;

#[derive(Default)]
pub struct Diagnosis {
    /// A label and its text. A line with an empty label continues the one before.
    pub lines: Vec<(&'static str, String)>,
    /// Any of these fails the command.
    pub problems: Vec<String>,
    /// The warnings that mean one. They do not fail the command.
    pub possible_leaks: Vec<String>,
    /// The commands that cannot work on this machine. They do not fail the command either.
    pub unavailable: Vec<&'static str>,
    /// Whether anything may wait in review.
    pub is_waiting: bool,
}

impl Diagnosis {
    pub fn of_everything(vault_path: &Path) -> Result<Self> {
        let (mut found, vault) = (Self::default(), Vault::open(vault_path));
        let binary = std::env::current_exe().unwrap_or_default();
        found.line("binary:", format!("{} ({})", binary.display(), env!("CARGO_PKG_VERSION")));
        match &vault {
            Ok(vault) => {
                let mut checked = check::everything(vault)?;
                found.line("vault:", vault_path.display());
                found.contents(&checked);
                found.remote(vault);
                found.add(Self::of_vault(vault, &mut checked)?);
                found.review(vault, checked);
            }
            Err(error) => {
                found.line("vault:", "missing");
                found.problems.push(error.to_string());
                found.add(Self::of_wiring(vault_path)?);
            }
        }
        found.search();
        found.machine(vault.as_ref().ok());
        Ok(found)
    }

    pub fn of_vault(vault: &Vault, checked: &mut Checked) -> Result<Self> {
        let mut found = Self::default();
        let errors = Vec::from_iter(checked.problems.iter().filter(|it| it.is_error()));
        match errors.len() {
            ..=MOST_NAMED => found.problems.extend(errors.iter().map(ToString::to_string)),
            _ => found.problems.extend(faulty_files(&checked.problems)),
        }
        found.possible_leaks.extend(exposure::possible_leaks(&checked.problems));
        found.add(Self::beyond_files(vault, checked)?);
        Ok(found)
    }

    /// All that is wrong but for what `check` finds in the files.
    pub fn beyond_files(vault: &Vault, checked: &mut Checked) -> Result<Self> {
        let mut found = Self::default();
        let mut causes = check::other_seal_causes(vault, &checked.problems);
        causes.extend(checked.surveys[0].withhold_unfinished(&vault.root()?));
        found.problems.extend(causes.iter().map(ToString::to_string));
        found.sync(vault);
        found.devices(vault)?;
        found.possible_leaks.extend(formats::warnings(vault, checked)?);
        found.add(Self::of_wiring(vault.path())?);
        #[cfg(target_os = "linux")]
        found.mounts(vault.path());
        Ok(found)
    }

    /// The problems, each after a `!`, and the possible leaks, each after a `?`.
    pub fn troubles(&self) -> impl Iterator<Item = String> {
        let problems = self.problems.iter().map(|it| format!("! {}", printable(it)));
        problems.chain(self.possible_leaks.iter().map(|it| format!("? {}", printable(it))))
    }

    fn add(&mut self, other: Self) {
        self.lines.extend(other.lines);
        self.problems.extend(other.problems);
        self.possible_leaks.extend(other.possible_leaks);
    }

    pub fn of_wiring(vault: &Path) -> Result<Self> {
        let (mut found, wiring) = (Self::default(), Wiring::find()?);
        found.problems.extend(wiring.list.as_ref().err().map(|why| format!("{why:#}")));
        let of = |kind| Vec::from_iter(wiring.targets.iter().filter(move |it| it.kind == kind));
        let [agents, hooks, tools] =
            [FileKind::Instructions, FileKind::Hooks, FileKind::Tools].map(of);
        for (index, agent) in agents.iter().enumerate() {
            let state = match agent.is_installed {
                true => found.wiring_state(agent, wiring.state(agent, vault)),
                false => "not installed".to_owned(),
            };
            let label = if index == 0 { "wiring:" } else { "" };
            found.line(label, format!("{:<12} {state}", agent.name));
        }
        for profile in &wiring.other_profiles {
            let state = format!("profile `{profile}` not checked; OPENCLAW_PROFILE selects it");
            found.line("", format!("{:<12} {state}", "OpenClaw"));
        }
        for hooks in hooks.into_iter().filter(|hooks| hooks.is_installed) {
            let state = found.wiring_state(hooks, wiring.state(hooks, vault));
            found.line("hooks:", state);
        }
        for (index, agent) in tools.into_iter().filter(|it| it.is_installed).enumerate() {
            // An agent works without them, but must not keep them once it answers others.
            let state = match wiring.state(agent, vault) {
                Ok(WiringState::Missing) => "none; `doss connect` adds them".to_owned(),
                Err(why) => format!("none: {why:#}"),
                state => found.wiring_state(agent, state),
            };
            found.line(
                if index == 0 { "tools:" } else { "" },
                format!("{:<12} {state}", agent.name),
            );
        }
        if Vault::exists_at(vault) && agents.iter().any(|agent| agent.is_installed) {
            let pages = rule_files::missing(vault);
            found.problems.extend(pages.map(|(name, _)| format!("{name} is missing — {FIX}")));
        }
        Ok(found)
    }

    fn line(&mut self, label: &'static str, text: impl Display) {
        self.lines.push((label, text.to_string()));
    }

    fn contents(&mut self, checked: &Checked) {
        let (problems, notes) = (&checked.problems, upkeep::notes(checked));
        let [facts, peers, _] = checked.surveys.each_ref().map(|it| it.files.iter().count());
        self.line("facts:", format!("{facts} self, {peers} peers, {notes} notes"));
        let errors = problems.iter().filter(|problem| problem.is_error()).count();
        let verdict = if errors == 0 { "clean".to_owned() } else { format!("{errors} problem(s)") };
        match problems.len() - errors {
            0 => self.line("check:", verdict),
            warnings => self.line("check:", format!("{verdict}, {warnings} warning(s)")),
        }
    }

    fn review(&mut self, vault: &Vault, checked: Checked) {
        let due = upkeep::due(vault, &checked);
        let review = Review::of_checked(vault, checked, Effort::Full);
        let summary =
            review.map_or_else(|why| Some(format!("unavailable: {why:#}")), |it| it.summary());
        self.is_waiting = summary.is_some();
        self.line("review:", summary.unwrap_or("nothing waits".into()));
        let otherwise = if self.is_waiting { "nothing pressing" } else { "nothing due" };
        self.line("tidy:", due.map_or(otherwise.into(), |due| due + "  (doss tidy)"));
    }

    fn remote(&mut self, vault: &Vault) {
        let status = sync::status(vault);
        self.line("sync:", status.map_or_else(|why| format!("unavailable: {why:#}"), describe));
        if let Some(last) = last_success::time(vault).filter(|_| status::has_remote(vault)) {
            self.line("", format!("the last sync that succeeded was at {}", rfc3339(last)));
        }
    }

    fn sync(&mut self, vault: &Vault) {
        if narrowing::is_unsent(vault).unwrap_or(false) {
            let problem = "other devices still serve what you took away here — run `doss sync`";
            self.problems.push(problem.into());
        }
        match encrypted::upkeep::status(vault) {
            Ok(None) => {}
            Ok(Some(status)) => {
                self.line("", "the remote is encrypted");
                self.problems.extend(status.recovery_problem.map(String::from));
            }
            Err(why) => self.problems.push(format!("{why:#}")),
        }
        match Schedule::of(vault, None, None).map(|it| stale::deadline(vault, it.max_stale)) {
            Ok((moment, cause)) if moment <= Timestamp::now() => {
                self.problems.push(cause.to_string())
            }
            Ok(_) => {}
            Err(why) => self.problems.push(format!("{why:#}")),
        }
    }

    fn devices(&mut self, vault: &Vault) -> Result<()> {
        let root = vault.root()?;
        let (registry, id) = (Registry::read(&root), devices::known_id(vault.path(), &root));
        let active = registry.devices.iter().filter(|device| device.active).count();
        let this = id.as_ref().and_then(|id| registry.get(id));
        let name = this.map_or("not registered", |device| &device.id);
        let total = registry.devices.len();
        self.line("devices:", format!("{active} active / {total} total; this one is {name}"));
        self.problems.extend(registry.problems.iter().map(ToString::to_string));
        // Without git there is no sync, and no other device to tell apart.
        if this.is_none() && root.stat(".git").is_ok() {
            self.problems.push("this device is not registered — run `doss sync`".to_owned());
        }
        self.problems.extend(deactivation::unrevoked(vault).iter().map(|id| {
            format!("the deploy key of {id} is not revoked — run `doss deactivate {id}` again")
        }));
        Ok(())
    }

    /// Describes `state`, and notes a problem unless the file is wired.
    fn wiring_state(
        &mut self,
        AgentFile { name, file, .. }: &AgentFile,
        state: Result<WiringState>,
    ) -> String {
        let (word, remedy) = match state {
            Ok(WiringState::Wired) => ("wired", None),
            Ok(WiringState::Outdated) => ("outdated", Some(FIX.to_owned())),
            Ok(WiringState::Missing) => ("missing", Some(FIX.to_owned())),
            Err(why) => ("unreadable", Some(format!("{why:#}"))),
        };
        let state = format!("{word} ({})", file.display());
        self.problems.extend(remedy.map(|remedy| format!("{name}: {state} — {remedy}")));
        state
    }

    /// Never a problem: search works without the model.
    fn search(&mut self) {
        let state = match model::state() {
            _ if !model::SUPPORTED => format!("by words only: {}", model::UNSUPPORTED),
            model::Installation::Ready(path) => {
                format!("by meaning and words ({})", path.display())
            }
            model::Installation::Damaged(why) => format!("by words only: {why:#}"),
            model::Installation::Absent => {
                "by words only — run `doss model install` to search by meaning too".into()
            }
        };
        self.line("search:", state);
    }

    /// A mount can be sealed while its vault is not, as by `--max-stale`.
    #[cfg(target_os = "linux")]
    fn mounts(&mut self, vault: &Path) {
        use crate::daemon::calls::MountState;
        use crate::daemon::registry;

        for mount in registry::list().into_iter().flatten().filter(|it| it.record.vault == vault) {
            let (health, path) = (mount.health(), mount.record.path.display());
            if let Some(release) = health.older_release() {
                self.problems.push(format!(
                    "the mount at {path} is served by {release}, which misses what this one \
                     hides — run `doss restart --all`"
                ));
            }
            if let (MountState::Sealed, Some(cause)) = (health.state, health.cause) {
                self.problems.push(format!("the mount at {path} is sealed: {cause}"));
            }
        }
    }

    /// None of this is a problem: a machine that cannot mount may still hold a vault.
    #[cfg(target_os = "linux")]
    fn machine(&mut self, vault: Option<&Vault>) {
        use crate::agents::watch_limits;
        use crate::{daemon, sandbox};

        let mut line = |label, found: Result<String>| {
            self.line(label, found.unwrap_or_else(|why| format!("unavailable: {why:#}")));
        };
        let (mount, sandbox) = (daemon::probe(), sandbox::probe());
        let unavailable = [("`doss mount`", mount.is_err()), ("`doss run`", sandbox.is_err())];
        line("mount:", mount);
        line("sandbox:", sandbox.map(|()| "ready".into()));
        if let Some(watches) = vault.map(watch_limits::needed_and_allowed) {
            let describe = |(needed, allowed)| format!("a mount needs {needed} of {allowed}");
            line("watches:", watches.map(describe));
        }
        self.unavailable.extend(unavailable.iter().filter(|(_, is)| *is).map(|(name, _)| name));
    }

    #[cfg(not(target_os = "linux"))]
    fn machine(&mut self, _: Option<&Vault>) {
        self.line("mount:", "unavailable: mounts and sandboxes need Linux");
        self.unavailable.extend(["`doss mount`", "`doss run`"]);
    }
}

/// A sentence on the errors among what `check` has found.
pub fn faulty_files(problems: &[Diagnostic]) -> Option<String> {
    let errors = problems.iter().filter(|problem| problem.is_error()).count();
    (errors > 0).then(|| format!("the vault has {errors} problem(s) — run `doss check`"))
}

fn describe(RemoteStatus { remote, uncommitted, ahead, behind }: RemoteStatus) -> String {
    let work_tree = match uncommitted {
        0 => "clean".to_owned(),
        files => format!("dirty ({files} uncommitted file(s))"),
    };
    let Some(remote) = remote else { return format!("{work_tree}; local only") };
    let position = match (ahead, behind) {
        (0, 0) => "up to date with".to_owned(),
        (_, 0) => format!("{ahead} commit(s) ahead of"),
        (0, _) => format!("{behind} commit(s) behind"),
        _ => format!("diverged ({ahead} ahead, {behind} behind) from"),
    };
    format!("{work_tree}; {position} {remote}, as last fetched")
}

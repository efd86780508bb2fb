use std::fmt::Display;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::connect;
use crate::agents::claude_hooks::Edit;
use crate::agents::rule_files;
use crate::agents::tidy::Chores;
use crate::agents::wiring::{Agent, Home, State};
use crate::disclosure::text::printable;
use crate::sync::{self, Standing};
use crate::terminal;
use crate::vault::check::{self, Checked};
use crate::vault::devices::{self, Registry};
use crate::vault::{Vault, git, sync_markers};

const FIX: &str = "run `doss doctor --fix`";

/// Show how the vault, the agents and this machine stand
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss doctor --fix")]
pub struct Args {
    /// First run `doss connect`, if the wiring is broken
    #[arg(long)]
    fix: bool,
}

/// Labelled lines, and the problems that fail the command.
#[derive(Default)]
struct Report {
    lines: Vec<String>,
    problems: Vec<String>,
}

pub fn run(args: Args, place: &Path) -> Result<ExitCode> {
    let home = Home::find()?;
    let vault = Vault::open(place);
    if let Ok(vault) = &vault
        && args.fix
        && !Report::of_wiring(&home, place).problems.is_empty()
    {
        // Whatever it could not mend shows up again below.
        connect::wire(vault).unwrap_or_else(|error| tell!("warning: {error:#}"));
        say!("");
    }
    let mut report = Report::default();
    let binary = std::env::current_exe().unwrap_or_default();
    report.line("binary:", format!("{} ({})", binary.display(), env!("CARGO_PKG_VERSION")));
    let mut tidy = None;
    match &vault {
        Ok(vault) => {
            let checked = terminal::with_progress("checking", || check::everything(vault))?;
            report.line("vault:", place.display());
            report.contents(&checked);
            report.sync(vault)?;
            report.devices(vault)?;
            tidy = Some(Chores::of(&checked).due());
        }
        Err(error) => {
            report.line("vault:", "missing");
            report.problems.push(error.to_string());
        }
    }
    let wiring = Report::of_wiring(&home, place);
    report.lines.extend(wiring.lines);
    report.problems.extend(wiring.problems);
    if let Some(due) = tidy {
        report.line("tidy:", due.map_or("nothing due".into(), |due| due + "  (doss tidy)"));
    }
    report.machine(vault.as_ref().ok());

    report.lines.iter().for_each(|line| say!("{}", printable(line)));
    say!("");
    report.problems.iter().for_each(|problem| say!("  ! {}", printable(problem)));
    ensure!(report.problems.is_empty(), "{} problem(s) found", report.problems.len());
    say!("✓ everything looks good");
    Ok(ExitCode::SUCCESS)
}

impl Report {
    fn line(&mut self, label: &str, text: impl Display) {
        self.lines.push(format!("{label:<9}{text}"));
    }

    fn contents(&mut self, Checked { problems, surveys }: &Checked) {
        let [facts, peers, notes] = surveys.each_ref().map(|survey| survey.files.iter().count());
        self.line("facts:", format!("{facts} self, {peers} peers, {notes} notes"));
        let errors = problems.iter().filter(|problem| problem.is_error()).count();
        let verdict = if errors == 0 { "clean".to_owned() } else { format!("{errors} problem(s)") };
        match problems.len() - errors {
            0 => self.line("check:", verdict),
            warnings => self.line("check:", format!("{verdict}, {warnings} warning(s)")),
        }
        if errors > 0 {
            self.problems.push(format!("the vault has {errors} problem(s) — run `doss check`"));
        }
    }

    fn sync(&mut self, vault: &Vault) -> Result<()> {
        let standing = sync::standing(vault);
        self.line("sync:", standing.map_or_else(|why| format!("unavailable: {why:#}"), describe));
        // Each of these seals every view, and `check` knows of none.
        let root = vault.root()?;
        let operation = git::folder(vault.path()).and_then(|it| git::operation_under_way(&it));
        let seals = [operation, sync_markers::applying(&root), sync_markers::blocked(&root)];
        self.problems.extend(seals.iter().flatten().map(ToString::to_string));
        Ok(())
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
        self.problems.extend(match this {
            Some(device) => registry.deactivation(&device.id).map(|problem| problem.to_string()),
            None => Some("this device is not registered — run `doss sync`".to_owned()),
        });
        Ok(())
    }

    fn of_wiring(home: &Home, vault: &Path) -> Self {
        let mut report = Self::default();
        let custom = home.custom_agents().map_err(|why| report.problems.push(format!("{why:#}")));
        let agents = Vec::from_iter(home.known_agents().chain(custom.unwrap_or_default()));
        let section = home.section(vault);
        for (index, agent) in agents.iter().enumerate() {
            let state = match agent.is_installed {
                true => report.judge(agent, agent.state(&section)),
                false => "not installed".to_owned(),
            };
            let label = if index == 0 { "wiring:" } else { "" };
            report.line(label, format!("{:<12} {state}", agent.name));
        }
        let hooks = home.hooks();
        if hooks.is_installed {
            let state = Edit::plan(&hooks.file, Some(vault)).map(|edit| edit.state());
            let state = report.judge(&hooks, state);
            report.line("hooks:", state);
        }
        if Vault::exists_at(vault) && agents.iter().any(|agent| agent.is_installed) {
            let pages = rule_files::missing(vault);
            report.problems.extend(pages.map(|(name, _)| format!("{name} is missing — {FIX}")));
        }
        report
    }

    fn judge(&mut self, Agent { name, file, .. }: &Agent, state: Result<State>) -> String {
        let (word, remedy) = match state {
            Ok(State::Wired) => ("wired", None),
            Ok(State::Outdated) => ("outdated", Some(FIX.to_owned())),
            Ok(State::Missing) => ("missing", Some(FIX.to_owned())),
            Err(why) => ("unreadable", Some(format!("{why:#}"))),
        };
        let state = format!("{word} ({})", file.display());
        self.problems.extend(remedy.map(|remedy| format!("{name}: {state} — {remedy}")));
        state
    }

    /// None of this is a problem: a machine that cannot mount may still hold a vault.
    #[cfg(target_os = "linux")]
    fn machine(&mut self, vault: Option<&Vault>) {
        use crate::agents::watch_limits;
        use crate::serve::{fuse, sandbox};

        let mut line = |label, found: Result<String>| {
            self.line(label, found.unwrap_or_else(|why| format!("unavailable: {why:#}")));
        };
        line("mount:", fuse::prerequisites().map(|()| "ready".into()));
        line("sandbox:", sandbox::probe().map(|()| "ready".into()));
        if let Some(watches) = vault.map(watch_limits::needed_and_allowed) {
            let describe = |(needed, allowed)| format!("a mount needs {needed} of {allowed}");
            line("watches:", watches.map(describe));
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn machine(&mut self, _: Option<&Vault>) {
        self.line("mount:", "unavailable: mounts and sandboxes need Linux");
    }
}

fn describe(Standing { remote, uncommitted, ahead, behind }: Standing) -> String {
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

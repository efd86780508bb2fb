use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::agents::claude_hooks::Edit;
use crate::agents::rule_files;
use crate::agents::wiring::{Agent, Home, State};
use crate::disclosure::text::printable;
use crate::vault::Vault;

/// Tell the agents on this machine about the vault
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  doss connect\n  doss connect --file ~/project/AGENTS.md")]
pub struct Args {
    /// Take out everything that connect put in
    #[arg(long)]
    remove: bool,
    /// Also wire the known agents that are not installed
    #[arg(long)]
    all: bool,
    /// Also wire this instruction file, now and on every later run
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
}

pub fn run(args: Args, place: &Path) -> Result<ExitCode> {
    if args.remove {
        ensure!(args.file.is_none(), "--remove unwires every file, so it takes no --file");
        unwire()?;
    } else {
        let vault = Vault::open(place)?;
        if let Some(file) = &args.file {
            Home::find()?.add_custom(&vault, file)?;
        }
        wire_agents(&vault, args.all)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Does and prints what `doss connect` does.
pub fn wire(vault: &Vault) -> Result<()> {
    wire_agents(vault, false)
}

fn wire_agents(vault: &Vault, all: bool) -> Result<()> {
    rule_files::write_missing(vault.path())?;
    let home = Home::find()?;
    let section = home.section(vault.path());
    let mut report = Report::default();
    let custom = report.custom_agents(&home);
    for agent in home.known_agents().chain(custom) {
        if all || agent.is_installed {
            report.outcome(&agent, agent.wire(&section).map(|was| wired("section", was)));
        } else {
            line('–', &agent, "not installed");
        }
    }
    let hooks = home.hooks();
    if let Some(edit) = hooks.is_installed.then(|| plan(&hooks, Some(vault))).flatten() {
        let was = edit.save().map(|_| edit.state());
        report.outcome(&hooks, was.map(|was| wired("hooks", was)));
    }
    say!("\nFor any other agent, run `doss connect --file PATH` with its instruction file.");
    say!("Cursor keeps its rules in its settings: paste the section from such a file there.");
    report.finish()
}

/// Does and prints what `doss connect --remove` does.
pub fn unwire() -> Result<()> {
    let home = Home::find()?;
    let mut report = Report::default();
    let custom = report.custom_agents(&home);
    let has_custom = !custom.is_empty();
    for agent in home.known_agents().chain(custom) {
        report.outcome(&agent, agent.unwire().map(|changed| removed("section", changed)));
    }
    let hooks = home.hooks();
    if let Some(edit) = hooks.is_installed.then(|| plan(&hooks, None)).flatten() {
        report.outcome(&hooks, edit.save().map(|changed| removed("hooks", changed)));
        for command in &edit.shared_commands {
            line('–', &hooks, &format!("kept `{command}`, which is your own command"));
        }
    }
    if has_custom {
        // A file that still holds the section stays listed, for the next try.
        home.edit_custom_list(|files| files.retain(|file| report.failed.contains(file)))?;
    }
    report.finish()
}

fn plan(hooks: &Agent, vault: Option<&Vault>) -> Option<Edit> {
    Edit::plan(&hooks.file, vault.map(Vault::path))
        .map_err(|why| line('–', hooks, &format!("hooks skipped: {why:#}")))
        .ok()
}

fn wired(what: &str, was: State) -> (char, String) {
    match was {
        State::Missing => ('✓', format!("{what} added")),
        State::Outdated => ('✓', format!("{what} updated")),
        State::Wired => ('✓', "already up to date".to_owned()),
    }
}

fn removed(what: &str, changed: bool) -> (char, String) {
    if changed {
        ('✓', format!("{what} removed"))
    } else {
        ('–', "nothing to remove".to_owned())
    }
}

fn line(mark: char, agent: &Agent, state: &str) {
    let line = format!("  {mark} {:<12} {state} ({})", agent.name, agent.file.display());
    say!("{}", printable(&line));
}

/// One file that cannot be edited does not hold up the others.
#[derive(Default)]
struct Report {
    failed: Vec<PathBuf>,
    unreadable_list: Option<anyhow::Error>,
}

impl Report {
    fn custom_agents(&mut self, home: &Home) -> Vec<Agent> {
        home.custom_agents().map_err(|error| self.unreadable_list = Some(error)).unwrap_or_default()
    }

    fn outcome(&mut self, agent: &Agent, outcome: Result<(char, String)>) {
        let (mark, state) = outcome.unwrap_or_else(|why| {
            self.failed.push(agent.file.clone());
            ('!', format!("left as it was: {why:#}"))
        });
        line(mark, agent, &state);
    }

    fn finish(self) -> Result<()> {
        self.unreadable_list.map_or(Ok(()), Err)?;
        ensure!(self.failed.is_empty(), "{} file(s) above could not be edited", self.failed.len());
        Ok(())
    }
}

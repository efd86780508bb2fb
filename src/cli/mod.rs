//! The command line. One file a command: arguments and printing only.

mod args;
mod help;
mod manual;
mod packages;
mod prompt;
mod remember;
mod reports;
mod review;
mod rules;
mod serving;
mod table;
mod ui;
mod upkeep;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use args::go_flags;
use clap::{CommandFactory, Parser, Subcommand};
use doss_engine::vault::{self, Sealed};
use packages::{receive, share};
use reports::{check, diff, explain, history, log, overview, tidy};
use rules::{grant, group, mv, requests, revoke, tag, unset};
use serving::{context, mcp, model, mount, run, serve, token, view};
use upkeep::{connect, deactivate, devices, doctor, hook, import, init, remote, sync, uninstall};

#[cfg(target_os = "linux")]
use serving::{fstab, mounts, restart, unmount};

/// The exit code of a bad command line, and of a hook's rejection.
const USAGE: u8 = 2;

#[derive(Parser)]
#[command(name = "doss", version, about, args_override_self = true)]
#[command(after_help = "Example:\n  doss grant kordi:pedro profile/diet full\n  \
    doss mount --for kordi:pedro ~/pedro")]
struct Cli {
    /// The vault [default: $DOSS_HOME, else ~/.doss]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    vault: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

// `help::GROUPS` says where each command is listed.
#[derive(Subcommand)]
enum Command {
    Mount(mount::Args),
    #[cfg(target_os = "linux")]
    Unmount(unmount::Args),
    #[cfg(target_os = "linux")]
    Mounts(mounts::Args),
    #[cfg(target_os = "linux")]
    Restart(restart::Args),
    Run(run::Args),
    View(view::Args),
    Mcp(mcp::Args),
    Context(context::Args),
    Serve(serve::Args),
    Token(token::Args),
    Share(share::Args),
    Receive(receive::Args),
    Check(check::Args),
    Explain(explain::Args),
    Diff(diff::Args),
    Log(log::Args),
    Requests(requests::Args),
    Review(review::Args),
    Ui(ui::Args),
    Remember(remember::Args),
    History(history::Args),
    Grant(grant::Args),
    Revoke(revoke::Args),
    Unset(unset::Args),
    Tag(tag::Args),
    Group(group::Args),
    Mv(mv::Args),
    Init(init::Args),
    Import(import::Args),
    Sync(sync::Args),
    Forget(upkeep::forget::Args),
    Devices(devices::Args),
    Deactivate(deactivate::Args),
    Remote(remote::Args),
    Uninstall(uninstall::Args),
    Model(model::Args),
    Connect(connect::Args),
    Hook(hook::Args),
    Tidy(tidy::Args),
    #[command(visible_alias = "status")]
    Doctor(doctor::Args),
    Completions(manual::CompletionsArgs),
    Man(manual::ManArgs),
    /// Print the version
    #[command(after_help = "Example:\n  doss version")]
    Version,
}

impl Command {
    fn says_who_sees_what(&self) -> bool {
        use Command::*;
        matches!(self, Grant(_) | Revoke(_) | Unset(_) | Tag(_) | Group(_) | Mv(_) | Import(_))
            || matches!(self, Explain(_) | Diff(_) | Review(_) | Sync(_) | Forget(_))
    }
}

fn run(Cli { vault, command }: Cli) -> Result<ExitCode> {
    let vault_path = &vault::locate(vault)?;
    let Some(command) = command else { return overview::run(vault_path) };
    #[cfg(target_os = "linux")]
    if command.says_who_sees_what() {
        restart::older_mounts(vault_path);
    }
    match command {
        Command::Mount(args) => mount::run(args, vault_path),
        #[cfg(target_os = "linux")]
        Command::Unmount(args) => unmount::run(args),
        #[cfg(target_os = "linux")]
        Command::Mounts(args) => mounts::run(args),
        #[cfg(target_os = "linux")]
        Command::Restart(args) => restart::run(args),
        Command::Run(args) => run::run(args, vault_path),
        Command::View(args) => view::run(args, vault_path),
        Command::Mcp(args) => mcp::run(args, vault_path),
        Command::Context(args) => context::run(args, vault_path),
        Command::Serve(args) => serve::run(args, vault_path),
        Command::Token(args) => token::run(args, vault_path),
        Command::Share(args) => share::run(args, vault_path),
        Command::Receive(args) => receive::run(args, vault_path),
        Command::Check(args) => check::run(args, vault_path),
        Command::Explain(args) => explain::run(args, vault_path),
        Command::Diff(args) => diff::run(args, vault_path),
        Command::Log(args) => log::run(args, vault_path),
        Command::Requests(args) => requests::run(args, vault_path),
        Command::Review(args) => review::run(args, vault_path),
        Command::Ui(args) => ui::run(args, vault_path),
        Command::Remember(args) => remember::run(args, vault_path),
        Command::History(args) => history::run(args, vault_path),
        Command::Grant(args) => grant::run(args, vault_path),
        Command::Revoke(args) => revoke::run(args, vault_path),
        Command::Tag(args) => tag::run(args, vault_path),
        Command::Unset(args) => unset::run(args, vault_path),
        Command::Group(args) => group::run(args, vault_path),
        Command::Mv(args) => mv::run(args, vault_path),
        Command::Init(args) => init::run(args, vault_path),
        Command::Import(args) => import::run(args, vault_path),
        Command::Sync(args) => sync::run(args, vault_path),
        Command::Forget(args) => upkeep::forget::run(args, vault_path),
        Command::Devices(args) => devices::run(args, vault_path),
        Command::Deactivate(args) => deactivate::run(args, vault_path),
        Command::Remote(args) => remote::run(args, vault_path),
        Command::Uninstall(args) => uninstall::run(args, vault_path),
        Command::Model(args) => model::run(args),
        Command::Connect(args) => connect::run(args, vault_path),
        Command::Hook(args) => hook::run(args, vault_path),
        Command::Tidy(args) => tidy::run(args, vault_path),
        Command::Doctor(args) => doctor::run(args, vault_path),
        Command::Completions(args) => manual::completions(args),
        Command::Man(args) => manual::man(args),
        Command::Version => {
            say!("{}", Cli::command().render_version().trim_end());
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// Runs another command of ours on `vault`, as if the owner had typed it.
fn run_words(vault: &vault::Vault, words: &[&str]) -> Result<()> {
    let cli = Cli::try_parse_from(["doss"].iter().chain(words))?;
    run(Cli { vault: Some(vault.path().into()), ..cli }).map(drop)
}

pub fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if let Some(outcome) = crate::sandbox::helper(std::env::args_os()) {
        return outcome.unwrap_or_else(failure);
    }
    #[cfg(target_os = "linux")]
    if let Some(outcome) = fstab::helper(&Cli::command(), std::env::args_os().collect()) {
        return outcome.unwrap_or_else(failure);
    }
    let typed = Vec::from_iter(std::env::args_os());
    if help::asks_for_all(&typed) {
        return help::print_all();
    }
    let words = match go_flags::translate(&Cli::command(), typed) {
        Ok(words) => words,
        Err(error) => return failure(error),
    };
    let cli = match Cli::try_parse_from(&words) {
        Ok(cli) => cli,
        Err(error) => return help::print(&words, error),
    };
    run(cli).unwrap_or_else(|error| failure(help::with_next_step(&words, error)))
}

fn failure(error: anyhow::Error) -> ExitCode {
    for problem in error.downcast_ref().into_iter().flat_map(|Sealed(problems)| problems) {
        tell!("{problem}");
    }
    tell!("error: {error:#}");
    ExitCode::FAILURE
}

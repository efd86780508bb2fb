//! `doss --help` with the everyday commands, `doss help --all` with all of them by job, and what
//! a bad command line prints.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::anyhow;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, Command, CommandFactory};

use doss_engine::vault::Sealed;

use super::{Cli, USAGE};

/// What `doss --help` lists, in the order in which a new owner needs them.
const EVERYDAY: [(&str, &[&str]); 4] = [
    ("Keep facts", &["init", "import", "sync", "forget"]),
    ("Decide who sees what", &["group", "grant", "revoke", "tag", "review"]),
    ("See for yourself", &["ui", "explain", "log"]),
    ("Let someone's agent read", &["mount", "run"]),
];

/// Every command belongs to exactly one group. `doss help --all` lists them in this order.
const GROUPS: [(&str, &[&str]); 9] = [
    ("Keep facts", &["init", "import", "sync", "mv", "forget"]),
    ("Decide who sees what", &["grant", "revoke", "unset", "tag", "group", "review", "requests"]),
    ("See for yourself", &["ui", "explain", "diff", "log", "history", "check", "doctor"]),
    ("Let someone's agent read", &["mount", "run", "mcp", "serve", "context", "view"]),
    ("Manage what is being served", &["mounts", "restart", "unmount", "token"]),
    ("Manage devices", &["devices", "deactivate", "remote", "model", "uninstall"]),
    ("Exchange facts with another vault", &["share", "receive"]),
    ("Work with your own agents", &["connect", "remember", "hook", "tidy"]),
    ("About doss", &["completions", "man", "version", "help"]),
];

const MORE: &str =
    "`doss` alone shows how your vault stands. `doss help --all` lists every command.";

/// What other tools call a command.
const SYNONYMS: [(&str, &str); 8] = [
    ("stop", "unmount"),
    ("list", "explain"),
    ("search", "context"),
    ("allow", "grant"),
    ("deny", "revoke"),
    ("ungrant", "unset"),
    ("unrevoke", "unset"),
    ("upgrade", "restart"),
];

const TEMPLATE: &str = "\
{about-with-newline}
{usage-heading} {usage}

{before-help}Options:
{options}{after-help}";

pub fn asks_for_all(words: &[OsString]) -> bool {
    matches!(words, [_, help, all] if (help == "help" || help == "--help") && (all == "--all" || all == "all"))
}

pub fn print_all() -> ExitCode {
    let help = Cli::command().help_template(TEMPLATE).before_help(listed(&GROUPS)).render_help();
    say!("{}", help.to_string().trim_end());
    ExitCode::SUCCESS
}

/// Most errors end with what to do, after a dash. Any other is told where to look.
pub fn with_next_step(words: &[OsString], error: anyhow::Error) -> anyhow::Error {
    let (text, doss) = (format!("{error:#}"), Cli::command());
    let command = words.iter().skip(1).find_map(|word| doss.find_subcommand(word));
    match command.map(Command::get_name) {
        _ if text.contains(" — ") || text.contains("`doss ") || error.is::<Sealed>() => error,
        None => anyhow!("{text} — run `doss doctor`"),
        Some("sync") => anyhow!("{text} — your changes are safe here; mend that, and sync again"),
        Some(name) => anyhow!("{text} — see `doss {name} --help`"),
    }
}

/// Prints the help, version or error that `words` call for, on the stream where the Go tool does.
pub fn print(words: &[OsString], error: clap::Error) -> ExitCode {
    // Parsed again, so that a command line without a fault never pays for laying out the help.
    let commands = format!("{}\n\n{MORE}", listed(&EVERYDAY));
    let doss = Cli::command().help_template(TEMPLATE).before_help(commands);
    let mut error = keep_best_suggestion(doss.try_get_matches_from(words).err().unwrap_or(error));
    add_suggestion(words, &mut error);
    let text = error.render().to_string();
    let text = text.trim_end();
    let lists_flags = words.len() > 2 && words.iter().any(|word| word == "-h");
    match error.kind() {
        ErrorKind::DisplayHelp if lists_flags => tell!("{text}"),
        ErrorKind::DisplayHelp
        | ErrorKind::DisplayVersion
        | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => say!("{text}"),
        ErrorKind::InvalidSubcommand | ErrorKind::MissingSubcommand => {
            let (fault, usage) = text.split_at(text.rfind("\n\nUsage:").unwrap_or(text.len()));
            tell!("{fault}");
            say!("{}", usage.trim_start());
        }
        ErrorKind::MissingRequiredArgument => {
            tell!("{text}{}", examples(words).unwrap_or_default())
        }
        _ => tell!("{text}"),
    }
    ExitCode::from(if error.exit_code() == 0 { 0 } else { USAGE })
}

/// Those in the help of the command that `words` name. They show best what is missing.
fn examples(words: &[OsString]) -> Option<String> {
    let doss = Cli::command();
    let command = words
        .iter()
        .skip(1)
        .fold(&doss, |outer, word| outer.find_subcommand(word).unwrap_or(outer));
    let help = command.get_after_help()?.to_string();
    Some(format!("\n\n{}", &help[help.find("Example")?..]))
}

/// clap suggests every command that is at all similar, with the best one last.
fn keep_best_suggestion(mut error: clap::Error) -> clap::Error {
    if let Some(ContextValue::Strings(similar)) = error.get(ContextKind::SuggestedSubcommand)
        && let Some(best) = similar.last().cloned()
    {
        error.insert(ContextKind::SuggestedSubcommand, ContextValue::String(best));
    }
    error
}

/// clap knows no synonyms, and misses a slip in a short flag.
fn add_suggestion(words: &[OsString], error: &mut clap::Error) -> Option<()> {
    let typed = error.get(ContextKind::InvalidSubcommand).or(error.get(ContextKind::InvalidArg));
    let (typed, doss) = (typed?.to_string(), Cli::command());
    let before = words.iter().skip(1).take_while(|word| **word != *typed);
    let command = before.fold(&doss, |outer, word| outer.find_subcommand(word).unwrap_or(outer));
    match error.kind() {
        ErrorKind::InvalidSubcommand => {
            let (_, meant) = SYNONYMS.iter().find(|(synonym, _)| *synonym == typed)?;
            let meant = command.find_subcommand(meant)?.get_name().into();
            error.insert(ContextKind::SuggestedSubcommand, ContextValue::String(meant));
        }
        ErrorKind::UnknownArgument => {
            let typed = typed.strip_prefix("--")?;
            let mut flags =
                command.get_arguments().filter(|it| !it.is_hide_set()).filter_map(Arg::get_long);
            let meant = flags.find(|flag| strsim::osa_distance(typed, flag) == 1)?;
            error.insert(ContextKind::SuggestedArg, ContextValue::String(format!("--{meant}")));
            // The tip on how to pass it as a value.
            error.remove(ContextKind::Suggested);
        }
        _ => {}
    }
    Some(())
}

/// clap's own list of these commands, aligned and wrapped, with a heading before each group.
fn listed(groups: &[(&str, &[&str])]) -> String {
    let group_of = |name: &str| groups.iter().position(|(_, names)| names.contains(&name));
    let mut doss = in_order_of(groups)
        .disable_help_subcommand(group_of("help").is_none())
        .mut_subcommands(|command| {
            let is_unlisted = group_of(command.get_name()).is_none();
            command.hide(is_unlisted)
        })
        .help_template("{subcommands}");
    let mut lists = Vec::from_iter(groups.iter().map(|(heading, _)| format!("{heading}:")));
    let mut group = 0;
    for line in doss.render_help().to_string().lines() {
        // The rest of a wrapped description is indented further, so its name is empty.
        let name = line.strip_prefix("  ").unwrap_or(line).split(' ').next().unwrap_or_default();
        group = group_of(name).unwrap_or(group);
        lists[group].extend(["\n", line]);
    }
    lists.join("\n\n")
}

/// The command line's definition, with its commands ordered as in the help.
pub fn in_group_order() -> Command {
    in_order_of(&GROUPS)
}

fn in_order_of(groups: &[(&str, &[&str])]) -> Command {
    let names = || groups.iter().flat_map(|(_, names)| *names);
    Cli::command().mut_subcommands(|command| {
        let position = names().position(|name| *name == command.get_name());
        command.display_order(position)
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_in_exactly_one_group() {
        let mut doss = Cli::command();
        doss.build();
        let mut commands = Vec::from_iter(doss.get_subcommands().map(Command::get_name));
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        commands.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, commands);
    }
}

//! Rewrites a command line in the Go tool's flag style into one that clap reads the same way.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail};
use clap::Command;
use doss_gate::text::printable;

/// The Go tool's commands that take no positional word. It stops reading at the first one.
const GO_COMMANDS: [&str; 11] = [
    "check",
    "connect",
    "doctor",
    "init",
    "log",
    "status",
    "sync",
    "tidy",
    "uninstall",
    "version",
    "view",
];

/// Flags whose loss would have a command act on another vault, or skip a change that was asked for.
const DECISIVE_FLAGS: [&str; 3] = ["vault", "fix", "record"];

/// Flags that say whom a command is for, or what it records. Of any other flag the last one counts;
/// here that would serve, or leave out, someone whom the caller named.
const SINGLE_FLAGS: [&str; 6] = ["for", "who", "to", "platform", "group", "shared"];

/// Takes `-flag` for `--flag`, `--flag=false` or an empty value for its absence, and any word as a
/// flag's value. Words that the Go tool ignores are left for clap to refuse, or dropped with a
/// warning where that can do no harm.
pub fn translate(doss: &Command, words: Vec<OsString>) -> Result<Vec<OsString>> {
    let mut words = words.into_iter();
    let mut out = Vec::from_iter(words.next());
    let mut command = doss;
    let mut is_go_command = false;
    let mut given = BTreeSet::new();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let Some(flag) = text.strip_prefix('-').filter(|flag| !matches!(*flag, "" | "-")) else {
            match command.find_subcommand(&word) {
                Some(inner) => {
                    is_go_command |= GO_COMMANDS.contains(&&*text);
                    command = inner;
                }
                None if is_go_command && command.get_positionals().next().is_none() => {
                    let rest = Vec::from_iter([word].into_iter().chain(words));
                    match may_ignore(command.get_name(), &out, &rest) {
                        _ if rest == ["--"] => {}
                        true => warn_ignored(&rest),
                        false => out.extend(rest),
                    }
                    break;
                }
                // What follows belongs to another program.
                None if text == "--" || command.get_name() == "run" => {
                    out.extend([word].into_iter().chain(words));
                    break;
                }
                None => {}
            }
            out.push(word);
            continue;
        };
        let flag = flag.strip_prefix('-').unwrap_or(flag);
        let (name, value) =
            flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let known = command
            .get_arguments()
            .chain(doss.get_arguments())
            .find(|arg| arg.get_long() == Some(name));
        let long = OsString::from(format!("--{name}"));
        let assign = join([&long, &"=".into()]);
        match (known.map(|arg| arg.get_action().takes_values()), value) {
            (Some(true), _) => {
                if SINGLE_FLAGS.contains(&name) && !given.insert(name.to_owned()) {
                    bail!("--{name} is given twice — {}", instead_of_twice(command, name));
                }
                let joined = match value {
                    None => words.next().map_or(long, |value| join([&assign, &value])),
                    Some(_) if text.starts_with("--") => word,
                    Some(_) => join([&"-".into(), &word]),
                };
                // An empty `--vault` stays an error, lest a script fall back on the real vault,
                // and an empty `--with`, lest it leave a listener out.
                if joined == assign && is_go_command && !matches!(name, "vault" | "with") {
                    out.retain(|earlier| !earlier.as_bytes().starts_with(assign.as_bytes()));
                } else {
                    out.push(joined);
                }
            }
            (Some(false), None | Some("1" | "t" | "T" | "true" | "True" | "TRUE")) => {
                out.push(long)
            }
            (Some(false), Some("0" | "f" | "F" | "false" | "False" | "FALSE")) => {
                out.retain(|earlier| *earlier != long);
            }
            (None, _) if name == "help" => out.push(long),
            (None, _) if matches!(name, "v" | "version") && out.len() == 1 => {
                out.push("version".into())
            }
            (None, _) if command.get_name() == "tidy" && name != "h" => warn_ignored(&[word]),
            _ => out.push(word),
        }
    }
    if is_go_command {
        warn_of_unused_flags(command.get_name(), &out)?;
    }
    Ok(out)
}

fn instead_of_twice(command: &Command, flag: &str) -> &'static str {
    match flag == "for" && command.get_arguments().any(|arg| arg.get_long() == Some("with")) {
        true => "give it once, and name the others who will hear the answer with --with",
        false => "run the command once for each",
    }
}

/// Names the flags that belong to another form of `command` than the one that `words` select.
fn warn_of_unused_flags(command: &str, words: &[OsString]) -> Result<()> {
    let given = flag_names(words);
    let has = |flag: &str| given.iter().any(|name| name == flag);
    let (unused, why): (&[&str], _) = match command {
        "log" if has("record") => {
            (&["who", "device", "topic", "since", "until", "json"], "with --record")
        }
        "log" if has("shared") => bail!("nothing was recorded — add --record"),
        "log" => (&["to", "level", "note"], "without --record"),
        "cleanup" => (&["for", "out", "ttl"], "on `view cleanup`"),
        _ => return Ok(()),
    };
    for flag in unused.iter().filter(|flag| has(flag)) {
        tell!("warning: ignored `--{flag}`, which has no effect {why}");
    }
    Ok(())
}

fn flag_names(words: &[OsString]) -> Vec<String> {
    let name = |word: &OsString| {
        let text = word.to_string_lossy();
        Some(text.strip_prefix('-')?.trim_start_matches('-').split('=').next()?.to_owned())
    };
    words.iter().filter_map(name).collect()
}

/// Whether `command`, with the words `before`, can do no harm by running without `rest`.
fn may_ignore(command: &str, before: &[OsString], rest: &[OsString]) -> bool {
    let is_decisive = |flag: &String| DECISIVE_FLAGS.contains(&flag.as_str());
    match command {
        // The stray words may be the rest of an unquoted note.
        "log" if flag_names(before).iter().any(|flag| flag == "record") => false,
        "check" | "doctor" | "log" | "tidy" | "version" => {
            !flag_names(rest).iter().any(is_decisive)
        }
        // A scheduled `doss sync now` must go on delivering revocations.
        "sync" => flag_names(rest).is_empty(),
        _ => false,
    }
}

pub fn warn_ignored(words: &[OsString]) {
    tell!("warning: ignored `{}`", printable(&words.join(" ".as_ref()).to_string_lossy()));
}

fn join<const N: usize>(parts: [&OsString; N]) -> OsString {
    parts.into_iter().map(OsString::as_os_str).collect()
}

//! Rewrites a command line in the Go tool's flag style into one that clap reads the same way.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use clap::Command;

/// The Go tool's commands that stop reading at their first positional word, and ignore the rest.
const IGNORE_POSITIONALS: [&str; 11] = [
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

/// Takes `-flag` for `--flag`, `--flag=false` or an empty value for its absence, and any word as a
/// flag's value.
pub fn translate(doss: &Command, words: Vec<OsString>) -> Vec<OsString> {
    let mut words = words.into_iter();
    let mut out = Vec::from_iter(words.next());
    let mut command = doss;
    let mut is_go_command = false;
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let Some(flag) = text.strip_prefix('-').filter(|flag| !matches!(*flag, "" | "-")) else {
            match command.find_subcommand(&word) {
                Some(inner) => {
                    is_go_command |= IGNORE_POSITIONALS.contains(&&*text);
                    command = inner;
                }
                None if is_go_command => break,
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
                let joined = match value {
                    None => words.next().map_or(long, |value| join([&assign, &value])),
                    Some(_) if text.starts_with("--") => word,
                    Some(_) => join([&"-".into(), &word]),
                };
                // An empty `--vault` stays an error, lest a script fall back on the real vault.
                if joined == assign && is_go_command && name != "vault" {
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
            (None, _) if command.get_name() == "tidy" && name != "h" => {}
            _ => out.push(word),
        }
    }
    out
}

fn join<const N: usize>(parts: [&OsString; N]) -> OsString {
    parts.into_iter().map(OsString::as_os_str).collect()
}

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

/// Run a command in a sandbox that holds a person's view and folders, and nothing else of yours
///
/// The view is at /doss. The vault, mounts and their logs stay hidden even in a granted folder.
/// Copies of the vault that you keep in one, such as backups and exports, are not protected.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  doss run --for kordi:pedro -- grep -r coffee /doss
  doss run --for kordi:pedro --api ANTHROPIC_BASE_URL=https://api.anthropic.com,ANTHROPIC_API_KEY -- claude -p 'Where should we have dinner?'")]
pub struct Args {
    #[command(flatten)]
    listeners: crate::cli::args::audience::Listeners,
    /// End the command after this long, as in 30m or 8h
    #[arg(long, value_name = "DURATION")]
    ttl: Option<String>,
    /// Let the command use this API for inference, with the key in your KEY_VAR added outside the sandbox; may be repeated
    #[arg(long, value_name = "URL_VAR=URL,KEY_VAR")]
    api: Vec<String>,
    /// Let that API pass more: a field or tool, as in web_search, or a call, as in 'GET /v1/files/*'; may be repeated
    #[arg(long, value_name = "URL_VAR=WHAT")]
    api_allow: Vec<String>,
    /// Let the command reach this host or *.domain through a proxy, at port 443 by default; may be repeated
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<String>,
    /// Let the command reach this port of your loopback, as for a local model; may be repeated
    #[arg(long, value_name = "PORT")]
    forward: Vec<String>,
    /// Share the host's whole network, which opens the services on its loopback too
    #[arg(long)]
    network: bool,
    /// Pass in one of your variables, or set one with NAME=VALUE; may be repeated
    #[arg(long, value_name = "NAME")]
    env: Vec<OsString>,
    /// Show a file or folder read-only, beyond what the program needs to start; may be repeated
    #[arg(long, value_name = "PATH")]
    ro_bind: Vec<PathBuf>,
    #[command(flatten)]
    syncing: super::syncing::Args,
    /// The program, from the sandbox's PATH or else yours, and its arguments
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[cfg(not(target_os = "linux"))]
pub fn run(_: Args, _: &Path) -> Result<ExitCode> {
    anyhow::bail!("a sandbox needs Linux — use `doss view` or `doss mcp` here")
}

#[cfg(target_os = "linux")]
pub use linux::run;

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::{OsStr, OsString};
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::process::ExitStatusExt;

    use anyhow::{bail, ensure};
    use doss_engine::vault::Vault;
    use doss_gate::text::printable;

    use super::{Args, ExitCode, Path, Result};
    use crate::cli::args::values;
    use crate::cli::serving::syncing::Follower;
    use crate::sandbox::{self, Egress, Ending, Log, Network, RunRequest, SEALED_GRACE};

    /// The same code as `timeout` uses.
    const EXPIRED: u8 = 124;
    const REVOKED: u8 = 125;

    pub fn run(args: Args, vault: &Path) -> Result<ExitCode> {
        let vault = Vault::open(vault)?;
        let room = args.listeners.room()?;
        ensure!(!args.command.is_empty(), "there is no command — give one after `--`");
        let variables = args.env.iter().filter_map(|typed| variable(typed).transpose());
        let has_egress = [&args.api, &args.api_allow, &args.allow_host, &args.forward]
            .iter()
            .any(|flag| !flag.is_empty());
        let network = match (args.network, has_egress) {
            (true, true) => bail!(
                "--network opens the whole network, so it cannot be mixed with --api, --allow-host \
                 or --forward — leave it out"
            ),
            (true, false) => Network::Host,
            (false, true) => Network::Proxied(Egress::parse(
                &args.api,
                &args.api_allow,
                &args.allow_host,
                &args.forward,
            )?),
            (false, false) => Network::None,
        };
        let schedule = args.syncing.schedule(&vault)?;
        let request = RunRequest {
            room,
            max_stale: schedule.max_stale,
            expires: args.ttl.as_deref().map(values::expiry).transpose()?,
            network,
            variables: variables.collect::<Result<_>>()?,
            ro_binds: args.ro_bind.iter().map(std::path::absolute).collect::<Result<_, _>>()?,
            command: args.command,
        };
        if args.network {
            warn("--network also opens every service on this machine's loopback to the command");
        }
        let _follower = Follower::start(&vault, schedule)?;
        let (code, why) = match sandbox::run(&vault, request, Log { warn, note })? {
            Ending::Exited(status) => {
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                return Ok(code.map_or(ExitCode::FAILURE, |code| (code as u8).into()));
            }
            Ending::Expired => (EXPIRED, "its --ttl has run out".to_owned()),
            Ending::GrantsShrank => (REVOKED, "its folder grants have shrunk".to_owned()),
            Ending::StayedSealed => {
                let seconds = SEALED_GRACE.as_secs();
                (REVOKED, format!("the vault was sealed for {seconds} s — `doss check` says why"))
            }
            Ending::Exposed(path) => {
                let path = path.to_string_lossy();
                (
                    REVOKED,
                    format!("{} was replaced, and the new one is not hidden", printable(&path)),
                )
            }
        };
        tell!("error: the command was ended: {why}");
        Ok(code.into())
    }

    fn warn(text: &str) {
        tell!("warning: {text}");
    }

    fn note(text: &str) {
        tell!("note: {text}");
    }

    /// `None` if the owner has no such variable.
    fn variable(typed: &OsStr) -> Result<Option<(OsString, OsString)>> {
        let mut parts = typed.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        let name = parts.next().unwrap_or_default();
        ensure!(!name.is_empty(), "--env has no name — write --env NAME or --env NAME=VALUE");
        let value = parts.next().map(OsString::from).or_else(|| std::env::var_os(name));
        if value.is_none() {
            warn(&format!(
                "{} is not set, so it is not passed",
                printable(&name.to_string_lossy())
            ));
        }
        Ok(value.map(|value| (name.into(), value)))
    }
}

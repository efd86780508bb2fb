use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use doss_engine::vault::Vault;
use doss_engine::vault::tokens::{Holder, Token, Tokens};
use doss_engine::view::rfc3339;
use jiff::Timestamp;
use serde_json::json;

use crate::cli::args::{values, when};
use crate::cli::table::{self, ALERT, Cell, HEADING};
use crate::terminal;

const LONGEST_WAIT: Duration = Duration::from_secs(7 * 24 * 3600);

/// Invite assistants to `doss serve`, and create, list and revoke its tokens
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  doss token invite --for kordi:pedro\n  \
                        doss token create --for kordi:pedro --until 30d\n  \
                        doss token create --platform telegram\n  doss token list")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a code with which a person connects their own assistant, by OAuth
    #[command(after_help = "Example:\n  doss token invite --for kordi:pedro --until 90d")]
    Invite {
        /// The person whose view the assistant gets
        #[arg(long = "for", value_name = "ID")]
        requester: Option<String>,
        /// How long the code may wait to be entered, at most 7d
        #[arg(long, value_name = "DURATION", default_value = "1h")]
        within: String,
        /// When the connection expires: 12h, 30d, 2027-01-31 [default: never]
        #[arg(long, value_name = "WHEN")]
        until: Option<String>,
    },
    /// Print a new token, which is never shown again
    #[command(after_help = "Example:\n  doss token create --for kordi:pedro --until 30d")]
    Create {
        /// The person whose view the token opens
        #[arg(long = "for", value_name = "ID")]
        requester: Option<String>,
        /// In place of --for: a host's token, which speaks for any person of this platform
        #[arg(long, value_name = "NAME")]
        platform: Option<String>,
        /// When it expires: 12h, 30d, 2027-01-31 [default: never]
        #[arg(long, value_name = "WHEN")]
        until: Option<String>,
    },
    /// List this device's tokens
    #[command(after_help = "Example:\n  doss token list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End a token, and the streams that it has open
    #[command(after_help = "Example:\n  doss token revoke 3f9a1c07be52")]
    Revoke {
        /// An id from `doss token list`, or the token or invitation's code itself
        // Several words, or the error for an unquoted `Bearer doss_…` would repeat the secret.
        #[arg(required = true)]
        id: Vec<String>,
    },
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let tokens = Tokens::of(&Vault::open(vault_path)?);
    match args.action {
        Action::Invite { requester, within, until } => {
            let requester = values::requester("--for", requester.as_deref())?;
            let wait = when::duration("--within", &within)?;
            ensure!(
                wait <= LONGEST_WAIT,
                "--within may be at most 7d — invite them nearer the time"
            );
            let lapses_at = when::deadline("--within", &within)?.1;
            let (id, code) = tokens.invite(requester.clone(), lapses_at, expiry(until)?)?;
            say!("{code}");
            tell!(
                "invited {requester} as token {id}. Send them this code and the address of `doss \
                 serve`, which ends in /mcp; the code works once, until {}",
                rfc3339(lapses_at)
            );
        }
        Action::Create { requester, platform, until } => {
            let holder = match (requester, platform) {
                (Some(_), Some(_)) => bail!(
                    "--for and --platform exclude each other — a host's token speaks for every \
                     requester of its platform"
                ),
                (None, Some(platform)) => Holder::host(&platform)?,
                (typed, None) => Holder::Requester(values::requester("--for", typed.as_deref())?),
            };
            let (id, secret) = tokens.create(&holder, expiry(until)?)?;
            say!("{secret}");
            tell!("created token {id} for {holder}; it is not shown again");
        }
        Action::List { json } => list(&tokens, json)?,
        Action::Revoke { id } => say!("✓ revoked token {}", tokens.revoke(&id.join(" "))?),
    }
    Ok(ExitCode::SUCCESS)
}

fn expiry(until: Option<String>) -> Result<Option<Timestamp>> {
    until.map(|typed| Ok(when::deadline("--until", &typed)?.1)).transpose()
}

fn list(tokens: &Tokens, json: bool) -> Result<()> {
    let listed = tokens.list()?.into_iter();
    let warn = |damaged: &anyhow::Error| tell!("warning: {damaged:#}");
    let listed = Vec::from_iter(listed.filter_map(|token| token.inspect_err(warn).ok()));
    if json {
        return terminal::say_json(&Vec::from_iter(listed.iter().map(to_json)));
    }
    if listed.is_empty() {
        say!("no tokens — make one with `doss token create --for ID`");
        return Ok(());
    }
    let heading =
        ["ID", "FOR", "CREATED", "UNTIL", "CLIENT"].map(|title| Cell::new(title, HEADING)).into();
    table::print(&Vec::from_iter([heading].into_iter().chain(listed.iter().map(row))));
    Ok(())
}

fn row(token: &Token) -> Vec<Cell> {
    let until = match token.expires_at.map(rfc3339) {
        Some(expiry) if token.has_expired() => Cell::new(format!("{expiry} (expired)"), ALERT),
        expiry => Cell::plain(expiry.as_deref().unwrap_or("no expiry")),
    };
    let client = match token.client() {
        _ if token.is_invitation() && token.has_expired() => "(invitation lapsed)".into(),
        _ if token.is_invitation() => "(invited)".into(),
        // The address first, since the name is whatever the client says.
        Some(client) => format!("{} {:?}", client.redirect_uri, client.name),
        None => "(bearer)".into(),
    };
    let (holder, created) = (&token.holder, rfc3339(token.created_at));
    vec![
        Cell::plain(&token.id),
        Cell::plain(holder),
        Cell::plain(created),
        until,
        Cell::plain(client),
    ]
}

fn to_json(token: &Token) -> serde_json::Value {
    let (requester, platform) = token.holder.fields();
    json!({
        "id": token.id,
        "requester": requester,
        "platform": platform,
        "created_at": rfc3339(token.created_at),
        "expires_at": token.expires_at.map(rfc3339),
        "expired": token.has_expired(),
        "invited": token.is_invitation(),
        "client": token.client(),
    })
}

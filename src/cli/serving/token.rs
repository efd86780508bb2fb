use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use doss_engine::vault::Vault;
use doss_engine::vault::tokens::{Holder, Token, Tokens};
use doss_engine::view::rfc3339;
use serde_json::json;

use crate::cli::args::{values, when};
use crate::cli::table::{self, ALERT, Cell, HEADING};
use crate::terminal;

/// Create, list and revoke the bearer tokens of `doss serve`
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  doss token create --for kordi:pedro --until 30d\n  \
                        doss token create --platform telegram\n  doss token list")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a new token, which is never shown again
    #[command(after_help = "Example:\n  doss token create --for kordi:pedro --until 30d")]
    Create {
        /// The requester whose view the token opens
        #[arg(long = "for", value_name = "ID")]
        requester: Option<String>,
        /// In place of --for: a host's token, which speaks for any requester of this platform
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
        /// An id from `doss token list`, or the token itself
        // Several words, or the error for an unquoted `Bearer doss_…` would repeat the secret.
        #[arg(required = true)]
        id: Vec<String>,
    },
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let tokens = Tokens::of(&Vault::open(vault_path)?);
    match args.action {
        Action::Create { requester, platform, until } => {
            let holder = match (requester, platform) {
                (Some(_), Some(_)) => bail!(
                    "--for and --platform exclude each other — a host's token speaks for every \
                     requester of its platform"
                ),
                (None, Some(platform)) => Holder::host(&platform)?,
                (typed, None) => Holder::Requester(values::requester("--for", typed.as_deref())?),
            };
            let expiry = until.map(|typed| when::deadline("--until", &typed)).transpose()?;
            let (id, secret) = tokens.create(&holder, expiry.map(|(_, instant)| instant))?;
            say!("{secret}");
            tell!("created token {id} for {}; it is not shown again", speaks_for(&holder));
        }
        Action::List { json } => list(&tokens, json)?,
        Action::Revoke { id } => say!("✓ revoked token {}", tokens.revoke(&id.join(" "))?),
    }
    Ok(ExitCode::SUCCESS)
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
    let heading = ["ID", "FOR", "CREATED", "UNTIL"].map(|title| Cell::new(title, HEADING)).into();
    table::print(&Vec::from_iter([heading].into_iter().chain(listed.iter().map(row))));
    Ok(())
}

fn row(token: &Token) -> Vec<Cell> {
    let until = match token.expires_at.map(rfc3339) {
        Some(expiry) if token.has_expired() => Cell::new(format!("{expiry} (expired)"), ALERT),
        expiry => Cell::plain(expiry.as_deref().unwrap_or("no expiry")),
    };
    let (holder, created) = (speaks_for(&token.holder), rfc3339(token.created_at));
    vec![Cell::plain(&token.id), Cell::plain(holder), Cell::plain(created), until]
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
    })
}

fn speaks_for(holder: &Holder) -> String {
    match holder {
        Holder::Requester(requester) => requester.to_string(),
        Holder::Platform(platform) => format!("anyone on {platform}"),
    }
}

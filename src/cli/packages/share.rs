use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use doss_engine::live::{Engine, Viewers};
use doss_engine::vault::Vault;
use doss_engine::vault::drafts::{self, Draft};
use doss_engine::vault::folder::Folder;
use doss_engine::view::rfc3339;
use doss_gate::requester::Room;

use super::receive;
use crate::cli::args::values;
use crate::cli::serving::{owner_log, syncing};
use crate::keys::{self, Key, PublicKey};
use crate::packages::{self, Package};
use crate::when;

/// Write a person's view as a signed file for their vault; every fact counts as read
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss share --for kordi:pedro --out pedro.doss")]
pub struct Args {
    /// The person, as platform:id
    #[arg(long = "for", value_name = "ID")]
    requester: Option<String>,
    /// A new file, or an earlier package to replace
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// When it ends: a duration or a date
    #[arg(long, value_name = "WHEN", default_value = "90d")]
    until: String,
    /// Encrypt it to this key, which the recipient gets from `doss receive --key`
    #[arg(long, value_name = "KEY")]
    to: Option<String>,
    #[command(flatten)]
    syncing: syncing::Args,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let room = Room::new(values::requester("--for", args.requester.as_deref())?, Vec::new());
    let (_, until) = when::deadline("--until", &args.until)?;
    let to = args.to.map(|typed| typed.trim().parse::<PublicKey>()).transpose().context("--to")?;
    let (out, shown) = (vault.keep_apart(&args.out)?, args.out.display());
    // Nothing in an encrypted file says whether it is a package.
    let is_named_so = out.extension().is_some_and(|extension| extension == "doss");
    let is_package = |file: Vec<u8>| {
        file.starts_with(packages::KIND.as_bytes()) || (is_named_so && keys::is_encrypted(&file))
    };
    ensure!(
        !out.exists() || receive::read(&out).is_ok_and(is_package),
        "{shown} exists, and is no package — choose another name"
    );
    // Before anything is recorded as read.
    let cannot_write = || format!("cannot write {shown}");
    let (parent, name) = out.parent().zip(out.file_name()).with_context(cannot_write)?;
    let parent = Folder::open_root(parent).with_context(cannot_write)?;
    drafts::clear(&parent, 0);
    let mut draft = Draft::file(&parent, 0o600).with_context(cannot_write)?;
    let key = Key::read_or_make(&vault.root()?, packages::KEY)?;

    let engine = args.syncing.read(&vault, || Engine::start(&vault, "share"))?;
    owner_log::tell_report(&engine.owner().report(&Viewers::One(room.clone())));
    let package = Package::of(&engine.session(room, Some(until)), until);
    engine.owner().require_open()?;
    let (package, attachments) = package?;
    let file = package.seal(&key, to.as_ref()).context("no package was written")?;
    draft.file.write_all(&file).with_context(cannot_write)?;
    draft.finish(name.as_encoded_bytes()).with_context(cannot_write)?;
    let kind = if to.is_some() { "encrypted" } else { "not encrypted" };
    say!("✓ {shown}: {} fact(s) until {}, {kind}", package.facts.len(), rfc3339(until));
    if attachments > 0 {
        tell!("warning: {attachments} attachment(s) left out, since a package holds only text");
    }
    say!("signed by {}", key.public());
    Ok(ExitCode::SUCCESS)
}

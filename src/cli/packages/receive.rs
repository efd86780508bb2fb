use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use doss_engine::vault::folder::Folder;
use doss_engine::vault::{Vault, git};
use doss_engine::view::rfc3339;
use doss_gate::text::printable;
use serde_json::json;

use crate::cli::prompt;
use crate::keys::{Key, PublicKey, Signed};
use crate::packages::peer::{self, Authenticity, Peer};
use crate::packages::{self, Package};
use crate::sync::outgoing::commit;
use crate::terminal;

/// Check a package from `doss share`, and keep its facts in peers/NAME/
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  doss receive ana.doss --inspect\n  doss receive ana.doss --as ana"
)]
pub struct Args {
    /// The package
    #[arg(value_name = "FILE", required_unless_present = "key")]
    file: Option<PathBuf>,
    /// Your name for the sender
    #[arg(long = "as", value_name = "NAME", required_unless_present_any = ["inspect", "key"])]
    name: Option<String>,
    /// Pin a new sender's key without asking
    #[arg(long)]
    yes: bool,
    /// Take it only from this key, even if another is pinned
    #[arg(long, value_name = "KEY")]
    trust: Option<String>,
    /// Only say whether it is whole, and who signed it
    #[arg(long)]
    inspect: bool,
    /// With --inspect: print JSON
    #[arg(long, requires = "inspect")]
    json: bool,
    /// Print this device's key, which signs your packages and opens those encrypted to you
    #[arg(long, conflicts_with = "file")]
    key: bool,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let root = vault.root()?;
    let Some(path) = &args.file else {
        say!("{}", Key::read_or_make(&root, packages::KEY)?.public());
        return Ok(ExitCode::SUCCESS);
    };
    let peer = args.name.as_ref().map(|name| Peer::new(&root, name)).transpose()?;
    let trusted =
        args.trust.map(|typed| typed.trim().parse::<PublicKey>()).transpose().context("--trust")?;
    let opened = packages::open(&read(path)?, Key::read(&root, packages::KEY)?.as_ref());
    if args.json && opened.is_err() {
        terminal::say_json(&json!({"integrity": false, "authenticity": "unknown"}))?;
    }
    let refused = "the package is refused, and nothing was changed";
    let signed =
        opened.map_err(|why| anyhow::anyhow!("{refused}: {why:#} — ask the sender for another"))?;
    let authenticity = report(&root, peer.as_ref(), &signed, args.json)?;
    let is_other = trusted.as_ref().is_some_and(|key| *key != signed.signer);
    ensure!(!is_other, "{refused}: the key given with --trust did not sign it");
    let Some(peer) = peer.filter(|_| !args.inspect) else { return Ok(ExitCode::SUCCESS) };

    peer.plan(&signed, trusted.is_some()).context(refused)?;
    if authenticity == Authenticity::Unknown && !args.yes && trusted.is_none() {
        tell!("Ask the sender whether `doss receive --key` prints that key for them.");
        ensure!(
            prompt::is_possible() && prompt::choose("Pin it", ["no", "yes"])? == "yes",
            "nothing was changed — to pin that key, add --yes"
        );
    }
    let delivery = peer.receive(&signed, trusted.is_some())?;
    // Only then is a copy of its text in self/ known for one, and held.
    if git::folder(vault.path()).is_some()
        && let Err(error) = commit::folder(&vault, &peer.folder, "doss: receive a package")
    {
        tell!("warning: it is not committed — run `doss sync`: {error:#}");
    }
    let (written, retracted) = (delivery.writes.len(), delivery.retractions.len());
    say!("✓ {}/: {written} fact(s) written, {retracted} retracted", peer.folder);
    Ok(ExitCode::SUCCESS)
}

/// Cut off one byte past the limit.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || -> Result<Vec<u8>> {
        let file = std::fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        ensure!(file.metadata()?.is_file(), "it is not a regular file");
        let mut bytes = Vec::new();
        file.take(packages::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn report(
    root: &Folder,
    peer: Option<&Peer>,
    signed: &Signed<Package>,
    json: bool,
) -> Result<Authenticity> {
    let Signed { signer, body: package, .. } = signed;
    let name = peer::name_of(root, signer);
    let authenticity = match peer {
        Some(peer) => peer.authenticity(signer)?,
        None if name.is_some() => Authenticity::Known,
        None => Authenticity::Unknown,
    };
    let (made, until) = (rfc3339(package.made.0), rfc3339(package.until.0));
    if json {
        let facts = package
            .facts
            .iter()
            .map(|it| json!({"path": it.path, "level": it.level, "until": it.until}));
        terminal::say_json(&json!({
            "integrity": true,
            "authenticity": authenticity.as_str(),
            "sender": name,
            "key": signer,
            "for": package.requester,
            "made": made,
            "until": until,
            "facts": Vec::from_iter(facts),
        }))?;
    } else {
        let pinned =
            name.map(|name| format!(" (the key is pinned for {name})")).unwrap_or_default();
        say!("integrity:    whole, as it was signed");
        say!("authenticity: {}{pinned}", authenticity.as_str());
        say!("key:          {signer}");
        let (count, requester) = (package.facts.len(), printable(&package.requester));
        say!("contents:     {count} fact(s) for {requester}, from {made} until {until}");
    }
    Ok(authenticity)
}

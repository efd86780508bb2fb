use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use doss_engine::vault::{self, Vault};

use super::{connect, remote};
use crate::cli::prompt;
use crate::keys::Key;
use crate::sync::device::setup::{self, Author, Backup};
use crate::sync::remote::github;
use crate::sync::{self, Address, GitHubToken};

const DEFAULT_REPO: &str = "my-doss";

/// Make a vault, or attach this device to one
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  doss init --sample\n  doss init --github --encrypt\n  doss init --from you/my-doss"
)]
pub struct Args {
    /// Where the vault goes [default: --vault, $DOSS_HOME, else ~/.doss]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Your name in the vault's commits [default: git's user.name]
    #[arg(long, value_name = "NAME")]
    git_name: Option<String>,
    /// Your email in the vault's commits [default: git's user.email]
    #[arg(long, value_name = "EMAIL")]
    git_email: Option<String>,
    /// Sync with this empty repository
    #[arg(long, value_name = "URL")]
    remote: Option<String>,
    /// Sync with a new private repository on GitHub
    #[arg(long)]
    github: bool,
    /// The name of that repository [default: my-doss]
    #[arg(long, value_name = "NAME")]
    repo: Option<String>,
    /// Let the remote's host read and change nothing; prints the recovery code
    #[arg(long)]
    encrypt: bool,
    /// Keep the remote in plain text, without asking
    #[arg(long, conflicts_with = "encrypt")]
    no_encrypt: bool,
    /// Attach to an existing vault: a URL, a folder, or owner/repo on GitHub
    #[arg(long, value_name = "REF")]
    from: Option<String>,
    /// With --from: read an invitation or the recovery code from standard input
    #[arg(long, value_name = "-")]
    invite: Option<String>,
    /// Fill the new vault with sample facts, and kordi:pedro among the friends
    #[arg(long)]
    sample: bool,
    /// Do not wire the installed agents to the vault
    #[arg(long)]
    no_connect: bool,
}

pub fn run(mut args: Args, vault_path: &Path) -> Result<ExitCode> {
    // To the Go tool an empty value is none, and scripts pass unset variables.
    for value in [&mut args.git_name, &mut args.git_email, &mut args.remote, &mut args.from] {
        value.take_if(|value| value.trim().is_empty());
    }
    let folder = &vault::locate(args.dir.take().or(Some(vault_path.into())))?;
    setup::refuse_existing(folder)?;
    let has_backup = args.github || args.remote.is_some();
    ensure!(
        args.from.is_none() || !(has_backup || args.sample),
        "--from attaches to a vault that exists — drop --github, --remote and --sample"
    );
    ensure!(
        !(args.github && args.remote.is_some()),
        "--github and --remote exclude each other — give one"
    );
    ensure!(
        args.invite.as_ref().is_none_or(|it| it == "-" && args.from.is_some()),
        "give `--from URL --invite -`, and the code on standard input, where no other user sees it"
    );
    let guided = prompt::is_possible() && !has_backup && args.from.is_none() && !args.sample;
    if guided
        && prompt::choose("Make a new vault, or attach to yours", ["new", "attach"])? == "attach"
    {
        args.from = Some(prompt::ask("Its URL, or owner/repo on GitHub", "")?);
        let is_encrypted = prompt::choose("Is it encrypted", ["no", "yes"])? == "yes";
        args.invite = is_encrypted.then(|| "-".into());
    }
    let from = args.from.as_deref().map(Address::parse).transpose()?;
    let remote = args.remote.as_deref().map(Address::parse).transpose()?;
    let author = Author::new(
        identity("name", args.git_name, guided)?,
        identity("email", args.git_email, guided)?,
    )?;
    if guided
        && from.is_none()
        && prompt::choose("Back it up to a private GitHub repository", ["no", "yes"])? == "yes"
    {
        let offered = args.repo.as_deref().unwrap_or(DEFAULT_REPO);
        (args.github, args.repo) = (true, Some(prompt::ask("The repository's name", offered)?));
    }
    if args.repo.is_some() && !args.github {
        tell!("warning: ignored `--repo`, which has no effect without --github");
    }
    let has_backup = args.github || remote.is_some();
    ensure!(
        has_backup || !args.encrypt,
        "--encrypt is for a new remote — give --remote or --github"
    );
    if has_backup && !args.encrypt && !args.no_encrypt && prompt::is_possible() {
        let question = "Encrypt it, so that its host can read and change nothing (recommended)";
        args.encrypt = prompt::choose(question, ["yes", "no"])? == "yes";
    }
    let recovery = args.encrypt.then(Key::generate).transpose()?;
    let code = args.invite.map(|_| prompt::code("The invitation or recovery code")).transpose()?;
    let needs_token = args.github
        || matches!(from.as_ref().or(remote.as_ref()), Some(Address::GitHub { token: None, .. }));
    let token = needs_token.then(token).transpose()?.flatten();

    let backup = match remote {
        Some(remote) => Backup::Remote(remote),
        None if args.github => Backup::GitHub(args.repo.unwrap_or(DEFAULT_REPO.into())),
        None => Backup::Nowhere,
    };
    if from.is_none()
        && let Some(warning) = setup::check_prior_files(folder, &backup)?
    {
        tell!("warning: {warning}");
    }

    say!("author: {} <{}>", author.name, author.email);
    let vault = match &from {
        Some(from) => setup::attach(folder, &author, from, token, code.as_ref())?,
        None => setup::create(folder, &author, args.sample, backup, token, recovery.as_ref())?,
    };
    describe(&vault, from.is_some())?;
    if !args.no_connect {
        connect::wire(&vault)?;
    }
    if *folder != vault::locate(None)? {
        tell!("note: set DOSS_HOME to {}, so that other commands find it", folder.display());
    }
    match &recovery {
        Some(code) => remote::show_recovery_code(code),
        None => say!("\nNext: run `doss`, which shows how the vault stands and what to do"),
    }
    Ok(ExitCode::SUCCESS)
}

/// `what` is `name` or `email`.
fn identity(what: &str, flag: Option<String>, guided: bool) -> Result<String> {
    let known = flag.clone().or_else(|| Author::configured(&format!("user.{what}")));
    if flag.is_none() && (guided || (known.is_none() && prompt::is_possible())) {
        return prompt::ask(
            &format!("Your {what}, for the vault's commits"),
            &known.unwrap_or_default(),
        );
    }
    known.with_context(|| {
        format!(
            "the vault's commits need your {what} — give --git-{what}, or set git's user.{what}"
        )
    })
}

fn token() -> Result<Option<GitHubToken>> {
    match github::logged_in_token() {
        None if prompt::is_possible() => Ok(GitHubToken::new(&rpassword::prompt_password(
            "A GitHub token that may manage your repositories (not shown, not stored): ",
        )?)),
        token => Ok(token),
    }
}

fn describe(vault: &Vault, attached: bool) -> Result<()> {
    say!("✓ vault {}: {}", if attached { "attached" } else { "ready" }, vault.path().display());
    if !attached {
        say!("  self/        facts about you, one to a file");
        say!("  peers/       what others have shared");
        say!("  notes/       drafts, never served");
        say!("  policy.yaml  who may receive what");
    }
    say!("cloud sync: {}", sync::status(vault)?.remote.as_deref().unwrap_or("local only"));
    super::devices::list(vault, false).map(drop)
}

//! doss as mount(8)'s helper for the type `fuse.doss`. It runs `doss mount` as the vault's owner.

mod account;
mod options;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use account::Account;
use anyhow::{Context, Result, ensure};
use clap::Parser;
use doss_engine::dirs;
use doss_engine::vault::Vault;
use options::FstabOptions;
use rustix::process::geteuid;

const NAME: &str = "mount.fuse.doss";
/// mount(8)'s exit code for a mount that failed.
const FAILED: u8 = 32;

/// Mount a view for mount(8), from an fstab line of type fuse.doss
#[derive(Parser)]
#[command(name = NAME)]
#[command(after_help = "Example, in /etc/fstab:\n  doss /mnt/pedro fuse.doss \
                        vault=/home/ana/.doss,for=kordi:pedro,nofail 0 0")]
struct Args {
    /// `doss`, or the vault's path
    source: PathBuf,
    /// The mount point
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// for=ID or all, and vault=, with=, allow_other, until=, sync_every=, max_stale=, setuid=
    #[arg(short = 'o', value_name = "OPTIONS")]
    options: Vec<String>,
    /// Check the options, and mount nothing
    #[arg(short = 'f')]
    fake: bool,
    /// Say what is served
    #[arg(short = 'v')]
    verbose: bool,
    // Unknown options are refused even so: a misspelt `with=` would widen the view.
    #[arg(short = 's', hide = true)]
    _sloppy: bool,
    #[arg(short = 'n', hide = true)]
    _no_mtab: bool,
    #[arg(short = 't', hide = true)]
    _filesystem: Option<String>,
}

/// Mounts, if `words` come from mount(8): under the helper's name, or through mount.fuse3, which
/// runs `doss SOURCE DIR -o OPTIONS`.
pub fn helper(doss: &clap::Command, words: Vec<OsString>) -> Option<Result<ExitCode>> {
    let is_from_mount = match &words[..] {
        [program, ..] if Path::new(program).ends_with(NAME) => true,
        [_, source, _, flag, _] if flag == "-o" => {
            doss.find_subcommand(source).is_none() && !source.as_encoded_bytes().starts_with(b"-")
        }
        _ => false,
    };
    is_from_mount.then(|| match Args::try_parse_from(words) {
        Ok(args) => mount(&args),
        // To mount(8), clap's 2 would mean a system error.
        Err(error) if error.use_stderr() => {
            tell!("{}", error.to_string().trim_end());
            Ok(ExitCode::FAILURE)
        }
        Err(help) => {
            say!("{}", help.to_string().trim_end());
            Ok(ExitCode::SUCCESS)
        }
    })
}

fn mount(args: &Args) -> Result<ExitCode> {
    let options = FstabOptions::parse(&args.source, &args.options.join(","))?;
    // Whoever can change the source's path would choose whose vault is opened to them.
    let is_open = options.flags.iter().any(|flag| flag == "--allow-other");
    ensure!(
        !(is_open && options.is_source && options.user.is_none() && geteuid().is_root()),
        "with allow_other, write the source `doss` and the option vault={} — root cannot tell \
         through whose links a source has led",
        args.source.display()
    );
    let account = Account::choose(options.user.as_deref(), options.vault.as_deref())?;
    let vault = options.vault.unwrap_or_else(|| "~/.doss".into());
    let vault = Vault::open(&dirs::expand_tilde(&vault, &account.home))
        .context("cannot mount this line's vault, which vault=PATH names")?;
    account.require_own(vault.path())?;
    if args.fake {
        return Ok(ExitCode::SUCCESS);
    }
    let mut doss = Command::new(std::env::current_exe()?);
    doss.arg("mount").arg("--vault").arg(vault.path()).args(options.flags);
    doss.arg(std::path::absolute(&args.folder)?).current_dir("/").stdin(Stdio::null());
    if !args.verbose {
        doss.stdout(Stdio::null());
    }
    let name = &account.name;
    account.prepare(&mut doss)?;
    if doss.status().with_context(|| format!("cannot run doss as {name}"))?.success() {
        return Ok(ExitCode::SUCCESS);
    }
    tell!("note: the mount is made as {name}, who must own {}", args.folder.display());
    Ok(FAILED.into())
}

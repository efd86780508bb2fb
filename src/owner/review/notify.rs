//! Runs the owner's own command when something new waits.
//!
//! The command is kept outside the vault, where no sync can put one. It is given counts and no
//! topic or text, since it may send them to someone's server.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, ensure};
use doss_engine::dirs::BaseDir;
use doss_engine::live::Owner;
use doss_engine::vault::folder::Folder;
use doss_engine::vault::{Vault, check, records, requests};

use super::Review;
use crate::git::program;
use crate::git::timeout::Prompts;

const FILE: &str = "notify";
/// How long doss stays to hear of a failure. A slower command goes on by itself.
const TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_LOOK: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_secs(1);

pub fn command() -> Option<String> {
    let mut folders = BaseDir::config().ok()?.all();
    let command = folders.find_map(|folder| fs::read_to_string(folder.join(FILE)).ok())?;
    Some(command.trim().to_owned()).filter(|command| !command.is_empty())
}

/// An empty command turns notifications off.
pub fn set_command(command: &str) -> Result<()> {
    let folder = BaseDir::config()?.current;
    let save = || -> io::Result<()> {
        fs::create_dir_all(&folder)?;
        let folder = Folder::open_root(&folder)?;
        // It may hold a service's token, and a replacement keeps this mode.
        let flags = rustix::fs::OFlags::RDONLY | rustix::fs::OFlags::CREATE;
        rustix::fs::fchmod(folder.open(FILE, flags)?, 0o600.into())?;
        folder.replace(FILE, format!("{command}\n").as_bytes())
    };
    save().with_context(|| format!("cannot write to {}", folder.display()))
}

pub(super) fn if_news(review: &Review) -> Result<()> {
    let Some(command) = command() else { return Ok(()) };
    let has_news = !review.take_unheard("notified")?.is_empty();
    review.summary().filter(|_| has_news).map_or(Ok(()), |summary| run(&command, &summary))
}

/// Looks for news, if the owner wants to hear of it.
pub fn look(vault: &Vault) -> Result<()> {
    if command().is_none() {
        return Ok(());
    }
    if_news(&Review::in_passing(vault, check::everything(vault)?)?)
}

/// For a process that goes on serving. After each change to the facts or the requests, it has
/// a child look for news, so that a review takes none of this process's memory.
pub fn keep_looking(owner: Owner) {
    let (vault, doss) = (owner.vault().clone(), std::env::current_exe());
    let Some(doss) = doss.ok().filter(|_| command().is_some()) else { return };
    thread::spawn(move || {
        let mut known = None;
        while let Some(generation) = owner.generation() {
            let stamp = |folder| vault.root().ok()?.stamp(folder);
            let now = (generation, [requests::FOLDER, records::FOLDER].map(stamp));
            let started = Instant::now();
            if known.replace(now) != Some(now) {
                let mut look = Command::new(&doss);
                look.args(["review", "notify", "--now", "--vault"]).arg(vault.path());
                if let Err(error) = program::run(&mut look, LONGEST_LOOK, Prompts::Never) {
                    log::warn!("no notification was sent: {error:#}");
                }
            }
            // A busy, large vault spends at most a tenth of its time on this.
            thread::sleep(POLL.max(started.elapsed() * 10));
        }
    });
}

/// The summary is the command's `$1`.
pub fn run(command: &str, summary: &str) -> Result<()> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command, "doss", summary]);
    // With none of our streams it cannot write into a protocol, or keep a hook's reader waiting.
    shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = shell.spawn().context("cannot start the notification command")?;
    let (sender, ended) = std::sync::mpsc::channel();
    thread::spawn(move || sender.send(child.wait()));
    if let Ok(status) = ended.recv_timeout(TIMEOUT) {
        let status = status?;
        ensure!(
            status.success(),
            "the notification command failed ({status}) — `doss review notify` shows it"
        );
    }
    Ok(())
}

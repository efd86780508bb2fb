//! Points agents at the vault, takes that out again, and says how each agent's file stands.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use doss_engine::dirs;
use doss_engine::vault::{self, Vault};

use super::claude_hooks::SettingsEdit;
use super::connect_list::ConnectList;
use super::locations::{self, AgentFile, FileKind};
use super::mcp_settings::ServerEdit;
use super::user_file::UserFile;
use super::{openclaw, section};
use crate::sync::device::rule_files;

const ANSWERS_OTHERS: &str = "it also answers other people, so it must not reach the whole vault";

/// How a file stands, or stood before it was wired.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WiringState {
    Wired,
    Outdated,
    Missing,
}

/// What became of one file.
pub enum FileOutcome {
    /// It is wired now, and was in this state before.
    Wired(WiringState),
    Removed,
    NothingToRemove,
    NotInstalled,
    /// Settings that are not understood are left alone, which is no failure.
    Skipped(Error),
    /// A command of the user's own, which runs one of our hooks among other things.
    KeptCommand(String),
    Failed(Error),
}

/// The result of wiring or unwiring. One file that cannot be edited does not hold up the others.
pub struct WiringReport {
    pub files: Vec<(AgentFile, FileOutcome)>,
    /// Whether `connect.json` could be read and written.
    list: Result<()>,
}

/// The agents of this user, and the vault that they should point at.
pub struct Wiring {
    /// Instruction files first, then settings.
    pub targets: Vec<AgentFile>,
    /// OpenClaw profiles that the environment does not select.
    pub other_profiles: Vec<String>,
    /// Whether `connect.json` could be read.
    pub list: Result<()>,
    moved: Vec<PathBuf>,
    home: PathBuf,
}

impl Wiring {
    pub fn find() -> Result<Self> {
        let home = dirs::home()?;
        let (ConnectList { custom, moved }, list) = match ConnectList::read() {
            Ok(list) => (list, Ok(())),
            Err(error) => (ConnectList::default(), Err(error)),
        };
        let mut targets = locations::known(&home);
        targets.extend(custom.into_iter().map(AgentFile::custom));
        targets.sort_by_key(|target| target.kind);
        let other_profiles = openclaw::other_profiles(&home);
        Ok(Self { targets, other_profiles, list, moved, home })
    }

    pub fn state(&self, target: &AgentFile, vault: &Path) -> Result<WiringState> {
        let (has_ours, needs_change) = match target.kind {
            FileKind::Hooks => SettingsEdit::plan(&target.file, Some(vault))
                .map(|it| (it.had_ours, it.changes()))?,
            FileKind::Tools => ServerEdit::plan(&target.file, Some(vault)).and_then(|edit| {
                ensure!(!edit.answers_others || edit.had_ours, ANSWERS_OTHERS);
                Ok((edit.had_ours, edit.changes()))
            })?,
            FileKind::Instructions => {
                let text = UserFile::read(&target.file)?.text;
                (section::is_in(&text), section::replace(&text, Some(&self.section(vault))) != text)
            }
        };
        Ok(WiringState::of(has_ours, needs_change))
    }

    /// Wires the installed agents, or with `all` every known one.
    pub fn connect(self, vault: &Vault, all: bool) -> Result<WiringReport> {
        rule_files::write_missing(vault.path())?;
        let (section, defaults) = (self.section(vault.path()), locations::defaults(&self.home));
        let (mut files, mut moved) = (Vec::new(), Vec::new());
        for target in self.targets {
            let change = match (target.kind, all || target.is_installed) {
                (FileKind::Hooks | FileKind::Tools, false) => continue,
                (FileKind::Tools, true) => set_tools(&target.file, Some(vault.path())),
                (FileKind::Instructions, false) => FileOutcome::NotInstalled,
                (FileKind::Instructions, true) => {
                    wire(&target.file, &section).unwrap_or_else(FileOutcome::Failed)
                }
                (FileKind::Hooks, true) => {
                    match SettingsEdit::plan(&target.file, Some(vault.path())) {
                        Err(why) => FileOutcome::Skipped(why),
                        Ok(edit) => edit.save().map_or_else(FileOutcome::Failed, |changed| {
                            FileOutcome::Wired(WiringState::of(edit.had_ours, changed))
                        }),
                    }
                }
            };
            if matches!(change, FileOutcome::Wired(_))
                && !target.is_custom()
                && !defaults.contains(&target.file)
            {
                moved.push(target.file.clone());
            }
            files.push((target, change));
        }
        let list = self.list.and_then(|()| ConnectList { custom: Vec::new(), moved }.store());
        Ok(WiringReport { files, list })
    }

    /// Unwires every file that is or ever was wired, wherever the environment points today.
    pub fn disconnect(mut self) -> WiringReport {
        let current = self.targets.len();
        for file in self.moved.into_iter().chain(locations::defaults(&self.home)) {
            if !self.targets.iter().any(|target| target.file == file) {
                self.targets.push(AgentFile::former(file));
            }
        }
        let mut files = Vec::new();
        for (index, target) in self.targets.into_iter().enumerate() {
            let changes = match target.kind {
                FileKind::Instructions => {
                    vec![
                        unwire(&target.file)
                            .map_or_else(FileOutcome::Failed, FileOutcome::of_removal),
                    ]
                }
                FileKind::Hooks if target.is_installed => remove_hooks(&target.file),
                FileKind::Tools if target.file.is_file() => vec![set_tools(&target.file, None)],
                FileKind::Hooks | FileKind::Tools => Vec::new(),
            };
            let is_of_interest = |change: &FileOutcome| {
                index < current || !matches!(change, FileOutcome::NothingToRemove)
            };
            files.extend(
                changes.into_iter().filter(is_of_interest).map(|change| (target.clone(), change)),
            );
        }
        // A file that still holds the section stays listed, for the next try.
        let list = self.list.and_then(|()| ConnectList::clear_except(&failed(&files)));
        WiringReport { files, list }
    }

    fn section(&self, vault: &Path) -> String {
        section::for_vault(vault, vault == self.home.join(".doss"))
    }
}

/// Has `file` wired by this and every later `connect`.
pub fn add_custom(vault: &Vault, file: &Path) -> Result<()> {
    let file = dirs::expand_tilde(file, &dirs::home()?);
    let (real, shown) = (vault::real_path(&file)?, file.display());
    ensure!(
        !real.is_dir() && !file.to_string_lossy().ends_with('/'),
        "{shown} is a folder — name the file that the agent reads its instructions from"
    );
    ensure!(
        !real.starts_with(vault.path().canonicalize()?),
        "{shown} is inside the vault — name the agent's own instruction file"
    );
    UserFile::read(&file).with_context(|| format!("cannot use {shown}"))?;
    ConnectList { custom: vec![std::path::absolute(&file)?], moved: Vec::new() }.store()
}

fn wire(path: &Path, section: &str) -> Result<FileOutcome> {
    let file = UserFile::read(path)?;
    let changed = file.save(&section::replace(&file.text, Some(section)))?;
    Ok(FileOutcome::Wired(WiringState::of(section::is_in(&file.text), changed)))
}

/// Returns whether there was anything to remove.
fn unwire(path: &Path) -> Result<bool> {
    if !path.is_file() {
        return Ok(false);
    }
    let file = UserFile::read(path)?;
    file.save(&section::replace(&file.text, None))
}

/// With no `vault`, removes them.
fn set_tools(settings: &Path, vault: Option<&Path>) -> FileOutcome {
    let edit = match ServerEdit::plan(settings, vault) {
        Ok(edit) => edit,
        Err(why) => return FileOutcome::Skipped(why),
    };
    match edit.save() {
        Err(why) => FileOutcome::Failed(why),
        Ok(changed) if vault.is_none() => FileOutcome::of_removal(changed),
        Ok(_) if edit.answers_others => FileOutcome::Skipped(Error::msg(ANSWERS_OTHERS)),
        Ok(changed) => FileOutcome::Wired(WiringState::of(edit.had_ours, changed)),
    }
}

fn remove_hooks(settings: &Path) -> Vec<FileOutcome> {
    match SettingsEdit::plan(settings, None) {
        Err(why) => vec![FileOutcome::Skipped(why)],
        Ok(edit) => {
            let removal = edit.save().map_or_else(FileOutcome::Failed, FileOutcome::of_removal);
            let kept = edit.shared_commands.into_iter().map(FileOutcome::KeptCommand);
            [removal].into_iter().chain(kept).collect()
        }
    }
}

fn failed(files: &[(AgentFile, FileOutcome)]) -> Vec<PathBuf> {
    let failed = files.iter().filter(|(_, change)| matches!(change, FileOutcome::Failed(_)));
    failed.map(|(target, _)| target.file.clone()).collect()
}

impl WiringReport {
    /// An error if any file could not be edited.
    pub fn into_result(self) -> Result<()> {
        self.list?;
        let count = failed(&self.files).len();
        ensure!(count == 0, "{count} file(s) above could not be edited");
        Ok(())
    }
}

impl FileOutcome {
    fn of_removal(changed: bool) -> Self {
        if changed { Self::Removed } else { Self::NothingToRemove }
    }
}

impl WiringState {
    fn of(has_ours: bool, needs_change: bool) -> Self {
        match (has_ours, needs_change) {
            (_, false) => Self::Wired,
            (true, true) => Self::Outdated,
            (false, true) => Self::Missing,
        }
    }
}

//! Which agents' files point at the vault.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::claude_hooks;
use super::section;
use super::user_file::UserFile;
use crate::vault::{self, Vault};

/// Each agent's instructions, below the home folder. It is installed if the first folder exists.
const AGENTS: [(&str, &str); 5] = [
    ("Claude Code", ".claude/CLAUDE.md"),
    ("Codex CLI", ".codex/AGENTS.md"),
    ("Gemini CLI", ".gemini/GEMINI.md"),
    ("OpenClaw", ".openclaw/workspace/AGENTS.md"),
    ("Windsurf", ".codeium/windsurf/memories/global_rules.md"),
];
const CUSTOM_LIST: &str = ".config/doss/connect.json";

pub struct Home(PathBuf);

pub struct Agent {
    pub name: &'static str,
    pub file: PathBuf,
    pub is_installed: bool,
}

/// How a file stands, or stood before it was wired.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Wired,
    Outdated,
    Missing,
}

#[derive(Default, Deserialize, Serialize)]
struct CustomList {
    files: Option<Vec<PathBuf>>,
}

impl Home {
    pub fn find() -> Result<Self> {
        let home = std::env::home_dir().context("cannot tell where the home folder is — set HOME");
        Ok(Self(std::path::absolute(home?)?))
    }

    pub fn known_agents(&self) -> impl Iterator<Item = Agent> {
        AGENTS.into_iter().map(|(name, file)| Agent {
            name,
            file: self.0.join(file),
            is_installed: self.has_first_folder_of(file),
        })
    }

    /// Claude Code's settings, as an agent of their own.
    pub fn hooks(&self) -> Agent {
        Agent {
            name: "Claude hooks",
            file: self.0.join(claude_hooks::PATH),
            is_installed: self.has_first_folder_of(claude_hooks::PATH),
        }
    }

    /// The files that were named with `connect --file`.
    pub fn custom_agents(&self) -> Result<Vec<Agent>> {
        let agent = |file| Agent { name: "custom", file, is_installed: true };
        Ok(self.custom_list()?.1.into_iter().map(agent).collect())
    }

    pub fn add_custom(&self, vault: &Vault, file: &Path) -> Result<()> {
        // A shell leaves the `~` of `--file=~/x` alone.
        let file = file.strip_prefix("~").map_or(file.to_owned(), |rest| self.0.join(rest));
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
        let file = std::path::absolute(&file)?;
        self.edit_custom_list(|files| {
            if !files.contains(&file) {
                files.push(file);
            }
        })
    }

    pub fn edit_custom_list(&self, edit: impl FnOnce(&mut Vec<PathBuf>)) -> Result<()> {
        let (list, before) = self.custom_list()?;
        let mut files = before.clone();
        edit(&mut files);
        if files != before {
            let files = Some(files).filter(|files| !files.is_empty());
            let text = serde_json::to_string_pretty(&CustomList { files })? + "\n";
            list.save(text.as_bytes()).with_context(|| format!("cannot write ~/{CUSTOM_LIST}"))?;
        }
        Ok(())
    }

    /// What an agent's instructions should say of `vault`.
    pub fn section(&self, vault: &Path) -> String {
        section::for_vault(vault, vault == self.0.join(".doss"))
    }

    fn custom_list(&self) -> Result<(UserFile, Vec<PathBuf>)> {
        let path = self.0.join(CUSTOM_LIST);
        let read = || -> Result<_> {
            let file = UserFile::read(&path)?;
            let list = match file.text.trim_ascii() {
                [] => CustomList::default(),
                _ => serde_json::from_slice(&file.text)?,
            };
            let files = list.files.unwrap_or_default();
            ensure!(files.iter().all(|file| file.is_absolute()), "its paths must be absolute");
            Ok((file, files))
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    fn has_first_folder_of(&self, file: &str) -> bool {
        file.split('/').next().is_some_and(|folder| self.0.join(folder).is_dir())
    }
}

impl Agent {
    pub fn state(&self, section: &str) -> Result<State> {
        let text = UserFile::read(&self.file)?.text;
        Ok(State::of(section::is_in(&text), section::replace(&text, Some(section)) != text))
    }

    pub fn wire(&self, section: &str) -> Result<State> {
        let file = UserFile::read(&self.file)?;
        let changed = file.save(&section::replace(&file.text, Some(section)))?;
        Ok(State::of(section::is_in(&file.text), changed))
    }

    /// Returns whether there was anything to remove.
    pub fn unwire(&self) -> Result<bool> {
        if !self.file.is_file() {
            return Ok(false);
        }
        let file = UserFile::read(&self.file)?;
        file.save(&section::replace(&file.text, None))
    }
}

impl State {
    pub fn of(has_ours: bool, needs_change: bool) -> Self {
        match (has_ours, needs_change) {
            (_, false) => Self::Wired,
            (true, true) => Self::Outdated,
            (false, true) => Self::Missing,
        }
    }
}

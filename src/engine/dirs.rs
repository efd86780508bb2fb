//! Where doss keeps files outside the vault, by the XDG base directory rules.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// One of doss's own folders.
pub struct BaseDir {
    /// Where new files go.
    pub current: PathBuf,
    /// The default folder, if a variable names another. It holds what was written before the
    /// variable was set, or by a process that does not have it.
    default: Option<PathBuf>,
}

pub fn home() -> Result<PathBuf> {
    let home = std::env::home_dir().context("cannot tell where the home folder is — set HOME")?;
    Ok(std::path::absolute(home)?)
}

/// Replaces a leading `~`, which a shell leaves alone in quotes and after `--flag=`.
pub fn expand_tilde(path: &Path, home: &Path) -> PathBuf {
    path.strip_prefix("~").map_or(path.to_owned(), |rest| home.join(rest))
}

/// The absolute path in an environment variable. `None` if it is unset or empty.
pub fn in_variable(variable: &str, home: &Path) -> Option<PathBuf> {
    std::path::absolute(expand_tilde(std::env::var_os(variable)?.as_ref(), home)).ok()
}

impl BaseDir {
    pub fn state() -> Result<Self> {
        Self::locate("XDG_STATE_HOME", ".local/state")
    }

    pub fn data() -> Result<Self> {
        Self::locate("XDG_DATA_HOME", ".local/share")
    }

    pub fn config() -> Result<Self> {
        Self::locate("XDG_CONFIG_HOME", ".config")
    }

    /// Every folder to read from, the current one first.
    pub fn all(self) -> impl Iterator<Item = PathBuf> {
        [self.current].into_iter().chain(self.default)
    }

    fn locate(variable: &str, below_home: &str) -> Result<Self> {
        let default = home().map(|home| home.join(below_home).join("doss"));
        // The specification has an empty or relative value ignored.
        let named = std::env::var_os(variable).map(PathBuf::from).filter(|it| it.is_absolute());
        let Some(current) = named.map(|base| base.join("doss")) else {
            return Ok(Self { current: default?, default: None });
        };
        let real = |path: &Path| path.canonicalize().unwrap_or(path.to_owned());
        Ok(Self { default: default.ok().filter(|it| real(it) != real(&current)), current })
    }
}

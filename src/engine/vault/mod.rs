//! The vault: a folder on disk, usually a git work tree.

pub mod acknowledged;
pub mod check;
pub mod decisions;
pub mod devices;
pub mod drafts;
pub mod folder;
pub mod git;
pub mod held_facts;
pub mod holds;
pub mod ledger;
pub mod lint;
pub mod local;
pub mod policy_lock;
pub mod records;
mod removed_groups;
mod rename;
pub mod requests;
pub mod rules;
pub mod save;
pub mod status;
pub mod survey;
pub mod sync_markers;
pub mod time;
pub mod tokens;
pub mod walk;
pub mod watch;

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use doss_gate::diagnostic::Diagnostic;
use doss_gate::policy;
use folder::Folder;

pub const FACTS: &str = "self";
pub const LOCAL: &str = "local";
/// The areas that hold Markdown. Only the first is ever served.
pub const AREAS: [&str; 3] = [FACTS, "peers", "notes"];
/// What makes a folder a vault.
const PARTS: [&str; 2] = [policy::PATH, FACTS];

#[derive(Clone, Debug)]
pub struct Vault {
    path: PathBuf,
}

/// The problems that keep a vault from being served at all.
#[derive(Debug)]
pub struct Sealed(pub Vec<Diagnostic>);

/// Where the vault is or would be: `--vault`, else `$DOSS_HOME`, else `~/.doss`. Absolute.
pub fn locate(flag: Option<PathBuf>) -> Result<PathBuf> {
    let named = flag.or(std::env::var_os("DOSS_HOME").filter(|v| !v.is_empty()).map(Into::into));
    let path = named.or_else(|| Some(std::env::home_dir()?.join(".doss")));
    let path = path.context("cannot tell where the vault is — set DOSS_HOME or pass --vault")?;
    let path = std::path::absolute(path)?;
    // In `../vault`, the working folder may be deleted while a mount runs.
    let climb = path.ancestors().find(|it| it.ends_with("..")).unwrap_or(Path::new("/"));
    Ok(real_path(climb)?.join(path.strip_prefix(climb)?).components().collect())
}

impl Vault {
    pub fn exists_at(path: &Path) -> bool {
        PARTS.iter().all(|name| path.join(name).symlink_metadata().is_ok())
    }

    pub fn open(path: &Path) -> Result<Self> {
        if !Self::exists_at(path) {
            bail!(
                "no vault at {} (it needs policy.yaml and self/) — run `doss init`, or name one \
                 with --vault or DOSS_HOME",
                path.display()
            );
        }
        Ok(Self { path: path.to_owned() })
    }

    /// For a vault that is being served, which is only sealed while it lacks a part.
    #[cfg(target_os = "linux")]
    pub fn reopen(path: &Path) -> Result<Self> {
        match PARTS.iter().any(|name| path.join(name).symlink_metadata().is_ok()) {
            true => Ok(Self { path: path.to_owned() }),
            false => Self::open(path),
        }
    }

    /// Absolute, with symlinks left in: the root may be one, and may be pointed elsewhere.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn root(&self) -> Result<Folder> {
        Folder::open_root(&self.path)
            .with_context(|| format!("cannot open {}", self.path.display()))
    }

    /// Refuses a place for a view that lies inside the vault or holds it. Returns its real path.
    pub fn keep_apart(&self, place: &Path) -> Result<PathBuf> {
        let (real, vault) = (real_path(place)?, self.path.canonicalize()?);
        if real.starts_with(&vault) {
            bail!("{} is inside the vault — choose a folder outside it", place.display());
        }
        let links = self.path.ancestors().filter_map(|up| up.parent()?.canonicalize().ok());
        if links.chain([vault]).any(|on_the_way| on_the_way.starts_with(&real)) {
            bail!("{} holds the vault — choose a folder apart from it", place.display());
        }
        Ok(real)
    }
}

/// Resolves the symlinks in a path whose end may not exist yet, or may be a dead mount.
pub fn real_path(path: &Path) -> Result<PathBuf> {
    const MAX_LINKS: usize = 40;
    let mut real = PathBuf::new();
    let mut rest = std::path::absolute(path).context("the path is empty")?;
    let mut links = 0;
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return Ok(real) };
        let mut after = parts.as_path().to_owned();
        match part {
            std::path::Component::ParentDir => drop(real.pop()),
            std::path::Component::CurDir => {}
            _ => match real.join(part).read_link() {
                Ok(_) if links == MAX_LINKS => bail!("{} is a loop of symlinks", path.display()),
                Ok(target) => (links, after) = (links + 1, target.join(after)),
                Err(_) => real.push(part),
            },
        }
        rest = after;
    }
}

impl fmt::Display for Sealed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the vault is sealed, so nothing is served — mend the {} problem(s) above",
            self.0.len()
        )
    }
}

impl std::error::Error for Sealed {}

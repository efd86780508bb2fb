//! What no grant can show, and the watch on hidden paths while a command runs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use doss_engine::vault::{self, AREAS, Vault, git};

use super::folders::RESERVED;
use super::layout::Layout;
use super::mounts::{Mounts, exposes_processes};
use super::realpath::{self, RealPath};
use crate::daemon::is_view;

/// The vault, the git folders and local remotes that hold its text, and the state of mounts.
pub fn of(vault: &Vault, state: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut vaults = vec![vault.path().to_owned()];
    // The owner's default vault stays hidden when `--vault` names another.
    let usual = [vault::locate(None).ok(), std::env::home_dir().map(|home| home.join(".doss"))];
    vaults.extend(usual.into_iter().flatten().filter(|path| Vault::exists_at(path)));

    let mut secrets = Vec::from_iter(state);
    for vault in vaults {
        secrets.extend(AREAS.map(|area| vault.join(area)));
        secrets.extend(git_storage(&vault));
        secrets.push(vault);
    }
    secrets
}

/// The real paths of `named`, wherever they are mounted, and every view and process table.
pub fn locate(named: &[PathBuf], mounts: &Mounts) -> Vec<PathBuf> {
    let mut paths: BTreeSet<_> = named.iter().map(|path| RealPath::of(path).real).collect();
    paths.extend(paths.iter().flat_map(|real| mounts.aliases(real)).collect::<Vec<_>>());
    let private = mounts.iter().filter(|mount| is_view(mount) || exposes_processes(mount));
    paths.extend(private.map(|mount| mount.path.clone()));
    // These are never bound, and bubblewrap needs them as they are.
    paths.retain(|real| !RESERVED.iter().any(|own| real.starts_with(own)));
    paths.into_iter().collect()
}

fn git_storage(vault: &Path) -> Vec<PathBuf> {
    let Some(own) = git::folder(vault) else { return Vec::new() };
    let lines = |file: PathBuf| fs::read_to_string(file).unwrap_or_default();
    let common = own.join(lines(own.join("commondir")).trim());
    let objects = common.join("objects");
    let alternates = lines(objects.join("info/alternates"));
    let mut paths: Vec<_> = alternates.lines().map(|line| objects.join(line)).collect();
    if let Some(config) = git::config(vault)
        && let Ok(urls) = config.entries(Some(r"^remote\..*\.(push)?url$"))
    {
        let _ = urls.for_each(|url| {
            let url = String::from_utf8_lossy(url.value_bytes());
            let path = url.strip_prefix("file://").unwrap_or(&url);
            let path = match (path.strip_prefix("~/"), std::env::home_dir()) {
                (Some(rest), Some(home)) => home.join(rest),
                _ => vault.join(path),
            };
            // Git tries both. Any other kind of URL makes a path inside the vault.
            paths.extend([path.with_added_extension("git"), path]);
        });
    }
    paths.extend([own, common, objects]);
    paths
}

/// Notices when a hidden path is replaced, as many editors do on saving. A mask is mounted on a
/// file, not on its name, so the replacement is visible inside.
pub struct Watch(Vec<Watched>);

struct Watched {
    named: PathBuf,
    real: PathBuf,
    /// Kept open, so that its inode number is not given to its successor.
    masked: Option<File>,
}

impl Watch {
    pub fn start(hidden: impl IntoIterator<Item = PathBuf>) -> Self {
        let watch = |named: PathBuf| {
            let real = RealPath::of(&named).real;
            Watched { masked: realpath::open(&real).ok().map(File::from), named, real }
        };
        Self(hidden.into_iter().map(watch).collect())
    }

    /// A hidden path that now resolves to something that the command can read.
    pub fn exposed(&self, layout: &Layout) -> Option<&Path> {
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        let is_exposed = |watched: &&Watched| {
            let real = RealPath::of(&watched.named).real;
            if !real.parent().is_some_and(|parent| layout.shows(parent)) {
                return false;
            }
            let before = watched.masked.as_ref().and_then(|file| file.metadata().ok());
            let is_new = |now| real != watched.real || before.map(identity) != Some(identity(now));
            real.metadata().is_ok_and(is_new)
        };
        self.0.iter().find(is_exposed).map(|watched| &*watched.named)
    }
}

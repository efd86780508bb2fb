//! What no grant can show, and the watch on hidden places while a command runs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::folders::RESERVED;
use super::layout::Layout;
use super::mounts::{Mounts, shows_processes};
use super::trail::{self, Trail};
use crate::serve::fuse::is_view;
use crate::vault::{self, AREAS, Vault, git};

/// The vault, whatever git knows to hold its text, and the records and logs of mounts.
pub fn of(vault: &Vault, state: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut vaults = vec![vault.path().to_owned()];
    // A command that is served another vault has no claim on the owner's usual one.
    let usual = [vault::locate(None).ok(), std::env::home_dir().map(|home| home.join(".doss"))];
    vaults.extend(usual.into_iter().flatten().filter(|path| Vault::exists_at(path)));

    let mut secrets = Vec::from_iter(state);
    for vault in vaults {
        secrets.extend(AREAS.map(|area| vault.join(area)));
        secrets.extend(history(&vault));
        secrets.push(vault);
    }
    secrets
}

/// The real places of `named`, wherever they are mounted, and every view and process table.
pub fn locate(named: &[PathBuf], mounts: &Mounts) -> Vec<PathBuf> {
    let mut places: BTreeSet<_> = named.iter().map(|path| Trail::of(path).real).collect();
    places.extend(places.iter().flat_map(|real| mounts.aliases(real)).collect::<Vec<_>>());
    let private = mounts.iter().filter(|mount| is_view(mount) || shows_processes(mount));
    places.extend(private.map(|mount| mount.path.clone()));
    // These are never bound, and bubblewrap needs them as they are.
    places.retain(|real| !RESERVED.iter().any(|own| real.starts_with(own)));
    places.into_iter().collect()
}

fn history(vault: &Path) -> Vec<PathBuf> {
    let Some(own) = git::folder(vault) else { return Vec::new() };
    let lines = |file: PathBuf| fs::read_to_string(file).unwrap_or_default();
    let common = own.join(lines(own.join("commondir")).trim());
    let objects = common.join("objects");
    let alternates = lines(objects.join("info/alternates"));
    let mut places: Vec<_> = alternates.lines().map(|line| objects.join(line)).collect();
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
            places.extend([path.with_added_extension("git"), path]);
        });
    }
    places.extend([own, common, objects]);
    places
}

/// A cover belongs to a file, not to its name. When the owner puts a new file or folder in a
/// hidden one's place, as many editors do on saving, the new one is in plain view.
pub struct Watch(Vec<Watched>);

struct Watched {
    named: PathBuf,
    real: PathBuf,
    /// Kept open, so that its inode number is not given to its successor.
    covered: Option<File>,
}

impl Watch {
    pub fn start(hidden: impl IntoIterator<Item = PathBuf>) -> Self {
        let watch = |named: PathBuf| {
            let real = Trail::of(&named).real;
            Watched { covered: trail::open(&real).ok().map(File::from), named, real }
        };
        Self(hidden.into_iter().map(watch).collect())
    }

    /// A hidden path that has come to lead to something that the command can reach.
    pub fn exposed(&self, layout: &Layout) -> Option<&Path> {
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        let is_exposed = |watched: &&Watched| {
            let real = Trail::of(&watched.named).real;
            if !real.parent().is_some_and(|parent| layout.shows(parent)) {
                return false;
            }
            let before = watched.covered.as_ref().and_then(|file| file.metadata().ok());
            let is_new = |now| real != watched.real || before.map(identity) != Some(identity(now));
            real.metadata().is_ok_and(is_new)
        };
        self.0.iter().find(is_exposed).map(|watched| &*watched.named)
    }
}

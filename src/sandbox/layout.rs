//! The sandbox's mount plan. Every path is real, and the same as on the host.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use doss_gate::policy::access::{self, FolderLevel};

use super::folders::{Folders, Host, RESERVED};
use super::mounts::Mounts;
use super::realpath::{self, RealPath};

const PROGRAMS: [&str; 7] = ["usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32"];

/// The parts of `/etc` that programs need. The rest may hold credentials.
const SETTINGS: &str = "alternatives ca-certificates crypto-policies fonts gai.conf group \
    host.conf hosts inputrc ld.so.cache ld.so.conf ld.so.conf.d locale.alias localtime magic \
    mime.types nsswitch.conf os-release passwd pki/ca-trust pki/java pki/tls/cert.pem \
    pki/tls/certs pki/tls/openssl.cnf protocols resolv.conf services shells ssl/cert.pem \
    ssl/certs ssl/openssl.cnf terminfo timezone";

/// Runtimes whose folders in `/etc` carry a version in their names.
const RUNTIMES: [&str; 3] = ["java", "perl", "python"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// Empty, writable and gone with the sandbox.
    Scratch,
    HiddenFolder,
    HiddenFile,
    ReadOnly,
    Writable,
}

#[derive(Default)]
pub struct Layout {
    /// Sorted, so a parent comes before what is mounted in it.
    pub paths: BTreeMap<PathBuf, Visibility>,
    /// The host's symlinks that lead to these paths and lie outside them.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Entries of writable folders that must not be renamed, removed or replaced, since the next
    /// run would then hide or show something else.
    pub pins: BTreeSet<PathBuf>,
    secrets: Vec<PathBuf>,
}

impl Layout {
    /// `secrets` are the paths, as named, that lead to `host.secrets`.
    pub fn plan(
        folders: &Folders,
        host: &Host,
        secrets: &[PathBuf],
        mounts: &Mounts,
    ) -> Result<Self> {
        let mut layout = Self { secrets: host.secrets.clone(), ..Self::default() };
        let mut reachable = folders.granted.clone();
        for (real, level) in &folders.levels {
            let visibility = match level {
                FolderLevel::No => Visibility::HiddenFolder,
                FolderLevel::Read => Visibility::ReadOnly,
                FolderLevel::Full => Visibility::Writable,
            };
            layout.paths.insert(real.clone(), visibility);
        }
        layout.expand_root_grant();

        let home = host.home.as_deref().filter(|home| home.is_absolute()).map(RealPath::of);
        let own_home = home.as_ref().filter(|home| !layout.shows(&home.real));
        for scratch in own_home.map(|home| &*home.real).into_iter().chain([Path::new("/tmp")]) {
            let is_masked = layout.paths.contains_key(scratch) && layout.shows_parent(scratch);
            if scratch != "/" && !is_masked && !layout.paths.get(scratch).is_some_and(is_shown) {
                layout.paths.insert(scratch.to_owned(), Visibility::Scratch);
            }
        }
        home.iter().for_each(|home| layout.protect_settings_in(&home.real, host));
        reachable.extend(home);
        for path in system().iter().map(|path| RealPath::of(path)) {
            if path.real.exists() && !host.is_secret(&path.real) {
                let is_denied = |above: &Path| {
                    above.parent().is_some() && folders.levels.get(above) == Some(&FolderLevel::No)
                };
                if !layout.shows(&path.real) && !path.real.ancestors().any(is_denied) {
                    layout.paths.insert(path.real.clone(), Visibility::ReadOnly);
                }
                reachable.push(path);
            }
        }

        layout.mask_denied(mounts)?;
        let links = reachable.iter().flat_map(|path| &path.links);
        let is_missing = |link: &Path| !layout.shows(link) && !host.is_secret(link);
        let links: Vec<_> = links.filter(|(link, _)| is_missing(link)).cloned().collect();
        layout.links.extend(links);

        let hidden = secrets.iter().chain(&host.secrets).chain(&folders.denied);
        let named = hidden.chain(layout.paths.keys());
        reachable.extend(named.map(|path| RealPath::of(path)));
        let entries = reachable.into_iter().flat_map(|path| path.entries);
        layout.pins = entries.filter(|entry| layout.needs_pin(entry)).collect();
        Ok(layout)
    }

    /// Whether the command sees the host's own file at this path.
    pub fn shows(&self, real: &Path) -> bool {
        self.visibility_of(real).is_some_and(is_shown)
    }

    /// Whether the path resolves inside as it does on the host, through all of its symlinks.
    pub fn reaches(&self, path: &RealPath) -> bool {
        let is_inside = |link: &PathBuf| self.shows(link) || self.links.contains_key(link);
        self.shows(&path.real) && path.links.iter().all(|(link, _)| is_inside(link))
    }

    pub fn is_writable(&self, real: &Path) -> bool {
        self.visibility_of(real) == Some(&Visibility::Writable)
    }

    fn shows_parent(&self, real: &Path) -> bool {
        real.parent().is_some_and(|parent| self.shows(parent))
    }

    fn visibility_of(&self, real: &Path) -> Option<&Visibility> {
        let is_secret = self.secrets.iter().any(|secret| real.starts_with(secret));
        access::in_force(&self.paths, real).filter(|_| !is_secret)
    }

    /// A mount point needs no pin: it already cannot be renamed.
    fn needs_pin(&self, entry: &Path) -> bool {
        self.is_writable(entry) && !self.paths.contains_key(entry)
    }

    /// The root is the sandbox's own, so a grant of `/` becomes a grant of each entry in it.
    fn expand_root_grant(&mut self) {
        let Some(visibility) = self.paths.remove(Path::new("/")).filter(is_shown) else { return };
        for path in entries_of("/") {
            if RESERVED.iter().chain(&["/tmp"]).any(|own| path == Path::new(own)) {
                continue;
            }
            if let Ok(text) = path.read_link() {
                self.links.insert(path, text);
            } else {
                self.paths.entry(path).or_insert(visibility);
            }
        }
    }

    /// A shell profile, or a program in `~/bin`, would later run as the owner, outside the sandbox.
    /// So of a writable home only its other folders are, and whatever a rule names by itself.
    fn protect_settings_in(&mut self, home: &Path, host: &Host) {
        if !self.is_writable(home) {
            return;
        }
        self.paths.insert(home.to_owned(), Visibility::ReadOnly);
        for entry in std::fs::read_dir(home).into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name(), entry.path());
            let is_setting = name == "bin" || name.as_encoded_bytes().starts_with(b".");
            if !is_setting && entry.file_type().is_ok_and(|it| it.is_dir()) && host.can_show(&path)
            {
                self.paths.entry(path).or_insert(Visibility::Writable);
            }
        }
    }

    /// Masks each `no` path that lies in a shown folder, also where a bind mount repeats it.
    fn mask_denied(&mut self, mounts: &Mounts) -> Result<()> {
        let denied =
            self.paths.iter().filter(|(_, visibility)| **visibility == Visibility::HiddenFolder);
        let mut masked: BTreeSet<_> = denied.map(|(real, _)| real.clone()).collect();
        let aliases = masked.iter().flat_map(|real| mounts.aliases(real));
        let aliases = aliases.filter(|alias| !self.paths.contains_key(alias) && alias.exists());
        masked.extend(aliases.collect::<Vec<_>>());
        for real in masked {
            if !self.shows_parent(&real) || self.secrets.contains(&real) {
                self.paths.remove(&real);
                continue;
            }
            let visibility = match real.metadata() {
                Ok(found) if found.is_dir() => Visibility::HiddenFolder,
                Ok(_) => Visibility::HiddenFile,
                Err(error) if realpath::is_absent(&error) => bail!(
                    "cannot hide {}: it does not exist, and would show as soon as it did — create \
                     it, or take its `no` rule out of {}",
                    real.display(),
                    access::PATH
                ),
                Err(error) => bail!("cannot hide {}: {error}", real.display()),
            };
            self.paths.insert(real, visibility);
        }
        Ok(())
    }
}

fn is_shown(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::ReadOnly | Visibility::Writable)
}

fn system() -> Vec<PathBuf> {
    let is_runtime = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        RUNTIMES.iter().any(|runtime| name.starts_with(runtime))
    };
    let programs = PROGRAMS.iter().map(|name| Path::new("/").join(name));
    let settings = SETTINGS.split_whitespace().map(|name| Path::new("/etc").join(name));
    programs.chain(settings).chain(entries_of("/etc").filter(is_runtime)).collect()
}

pub fn entries_of(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

//! The requester's folder rules and the owner's `--ro-bind` paths, resolved to real paths.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use doss_gate::policy::access::{self, FolderLevel, Grants};
use doss_gate::text::printable;

use super::realpath::{self, RealPath};

/// Never taken from the host.
pub const RESERVED: [&str; 4] = ["/dev", "/proc", "/sys", super::VIEW];

/// What the rules are resolved against.
#[derive(Default)]
pub struct Host {
    pub home: Option<PathBuf>,
    /// Real paths that no rule can show, parents first.
    pub secrets: Vec<PathBuf>,
    /// Real folders that some requester, not only this one, may write to.
    pub writable: Vec<PathBuf>,
    pub ro_binds: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Folders {
    /// The level from each real path downwards.
    pub levels: BTreeMap<PathBuf, FolderLevel>,
    /// The granted paths. Their symlinks have to work inside too.
    pub granted: Vec<RealPath>,
    /// The paths of the `no` rules in force.
    pub denied: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl Folders {
    pub fn resolve(grants: &Grants, host: &Host) -> Result<Self> {
        let mut folders = Self::default();
        let mut paths = BTreeMap::new();
        let mut left_out = Vec::new();
        let granted = grants.folders();
        let names: BTreeMap<_, _> = grants.rules().collect();
        for typed in names.into_keys() {
            let named = access::locate(typed, host.home.as_deref());
            let shown = printable(typed);
            if named.is_relative() {
                let fix = format!("in {}, start it with / or ~/", access::PATH);
                if grants.rules().any(|rule| rule == (typed, FolderLevel::No)) {
                    bail!("cannot hide `{shown}`, as it could be anywhere — {fix}");
                }
                folders.warnings.push(format!("`{shown}` is left out — {fix}"));
                paths.insert(typed, named);
                continue;
            }
            let resolved = RealPath::of(&named);
            paths.insert(typed, resolved.real.clone());
            match granted.contains_key(typed).then(|| host.why_not_shown(&resolved)) {
                Some(Some(why)) => {
                    folders.warnings.push(format!("`{shown}` is left out: {why}"));
                    left_out.push(typed);
                }
                Some(None) => folders.granted.push(resolved),
                None => {}
            }
            if grants.rules().any(|rule| rule == (typed, FolderLevel::No)) {
                folders.denied.push(named);
            }
        }

        // A rule that is left out gives nothing, but it still narrows the grant around it.
        let with_all = grants.levels(|typed| paths[typed].clone());
        let with_usable = grants.levels(|typed| match left_out.contains(&typed) {
            true => PathBuf::from("nowhere"),
            false => paths[typed].clone(),
        });
        for (path, &level) in with_all.iter().filter(|(path, _)| path.is_absolute()) {
            let level = level.min(level_at(&with_usable, path));
            if level == FolderLevel::No || host.can_show(path) {
                folders.levels.insert(path.clone(), level);
            }
        }
        folders.denied.retain(|named| folders.levels.get(&RealPath::of(named).real) == NO);
        folders.add_ro_binds(host)?;
        Ok(folders)
    }

    /// Adds the `--ro-bind` paths. The owner asked for each, so an unusable one is an error.
    fn add_ro_binds(&mut self, host: &Host) -> Result<()> {
        for path in &host.ro_binds {
            let resolved = RealPath::of(path);
            let shown = printable(&path.to_string_lossy()).into_owned();
            if self.hides(&resolved.real, host) {
                self.warnings.push(format!("--ro-bind {shown} is left out: it stays hidden"));
            } else if let Some(why) = host.why_not_shown(&resolved) {
                bail!("cannot use --ro-bind {shown}: {why}");
            } else {
                self.levels.insert(resolved.real.clone(), FolderLevel::Read);
                self.granted.push(resolved);
            }
        }
        Ok(())
    }

    /// Whether a `no` rule or a secret covers this path, so that no `--ro-bind` can show it.
    pub fn hides(&self, real: &Path, host: &Host) -> bool {
        access::in_force(&self.levels, real) == NO || host.is_secret(real)
    }

    pub fn is_empty(&self) -> bool {
        self.levels.values().all(|&level| level == FolderLevel::No)
    }

    /// Whether some path is at a lower level than it was.
    pub fn are_narrower_than(&self, before: &Self) -> bool {
        let mut paths = self.levels.keys().chain(before.levels.keys());
        paths.any(|path| level_at(&self.levels, path) < level_at(&before.levels, path))
    }
}

const NO: Option<&FolderLevel> = Some(&FolderLevel::No);

fn level_at(levels: &BTreeMap<PathBuf, FolderLevel>, path: &Path) -> FolderLevel {
    access::in_force(levels, path).copied().unwrap_or(FolderLevel::No)
}

impl Host {
    pub fn is_secret(&self, real: &Path) -> bool {
        self.secrets.iter().any(|secret| real.starts_with(secret))
    }

    /// Whether some requester could have created or replaced this entry.
    fn requesters_can_write(&self, entry: &Path) -> bool {
        self.writable.iter().any(|folder| entry != folder && entry.starts_with(folder))
    }

    pub fn can_show(&self, real: &Path) -> bool {
        self.why_not_shown(&RealPath { real: real.to_owned(), ..RealPath::default() }).is_none()
    }

    /// `None` if the path can be shown.
    pub fn why_not_shown(&self, resolved: &RealPath) -> Option<String> {
        if self.is_secret(&resolved.real) {
            return Some("the vault, views and their logs stay hidden".into());
        }
        if let Some(own) = RESERVED.iter().find(|own| resolved.real.starts_with(own)) {
            return Some(format!("a sandbox never gets the host's {own}"));
        }
        if let Some((link, _)) =
            resolved.links.iter().find(|(link, _)| self.requesters_can_write(link))
        {
            return Some(format!(
                "the symlink {} lies in a `full` folder, so a requester may have made it — name \
                 the real path instead",
                printable(&link.to_string_lossy())
            ));
        }
        realpath::open(&resolved.real).err().map(|error| match realpath::is_absent(&error) {
            true => "it does not exist".into(),
            false => error.to_string(),
        })
    }
}

//! The requester's folder rules and the owner's `--ro-bind` paths, as real places on this machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::trail::{self, Trail};
use crate::disclosure::access::{self, FolderLevel, Grants};
use crate::disclosure::text::printable;

/// The sandbox has its own of each, or none.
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
    /// The ways to granted places, which have to work inside too.
    pub granted: Vec<Trail>,
    /// The paths of the `no` rules in force.
    pub denied: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl Folders {
    pub fn resolve(grants: &Grants, host: &Host) -> Result<Self> {
        let mut folders = Self::default();
        let mut places = BTreeMap::new();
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
                places.insert(typed, named);
                continue;
            }
            let trail = Trail::of(&named);
            places.insert(typed, trail.real.clone());
            match granted.contains_key(typed).then(|| host.obstacle(&trail)) {
                Some(Some(why)) => {
                    folders.warnings.push(format!("`{shown}` is left out: {why}"));
                    left_out.push(typed);
                }
                Some(None) => folders.granted.push(trail),
                None => {}
            }
            if grants.rules().any(|rule| rule == (typed, FolderLevel::No)) {
                folders.denied.push(named);
            }
        }

        // A rule that is left out gives nothing, but it still narrows the grant around it.
        let with_all = grants.levels(|typed| places[typed].clone());
        let with_usable = grants.levels(|typed| match left_out.contains(&typed) {
            true => PathBuf::from("nowhere"),
            false => places[typed].clone(),
        });
        for (place, &level) in with_all.iter().filter(|(place, _)| place.is_absolute()) {
            let level = level.min(level_at(&with_usable, place));
            if level == FolderLevel::No || host.can_show(place) {
                folders.levels.insert(place.clone(), level);
            }
        }
        folders.denied.retain(|named| folders.levels.get(&Trail::of(named).real) == NO);
        folders.add_ro_binds(host)?;
        Ok(folders)
    }

    /// Adds the `--ro-bind` paths. The owner asked for each, so one that cannot be had is an error.
    fn add_ro_binds(&mut self, host: &Host) -> Result<()> {
        for path in &host.ro_binds {
            let trail = Trail::of(path);
            let rule = trail.real.ancestors().find_map(|above| self.levels.get(above));
            let shown = printable(&path.to_string_lossy()).into_owned();
            if rule == NO || host.is_secret(&trail.real) {
                self.warnings.push(format!("--ro-bind {shown} is left out: it stays hidden"));
            } else if let Some(why) = host.obstacle(&trail) {
                bail!("cannot use --ro-bind {shown}: {why}");
            } else {
                self.levels.insert(trail.real.clone(), FolderLevel::Read);
                self.granted.push(trail);
            }
        }
        Ok(())
    }

    pub fn grant_nothing(&self) -> bool {
        self.levels.values().all(|&level| level == FolderLevel::No)
    }

    /// Whether some place is at a lower level than it was.
    pub fn are_less_than(&self, before: &Self) -> bool {
        let mut places = self.levels.keys().chain(before.levels.keys());
        places.any(|place| level_at(&self.levels, place) < level_at(&before.levels, place))
    }
}

const NO: Option<&FolderLevel> = Some(&FolderLevel::No);

fn level_at(levels: &BTreeMap<PathBuf, FolderLevel>, place: &Path) -> FolderLevel {
    place.ancestors().find_map(|above| levels.get(above).copied()).unwrap_or(FolderLevel::No)
}

impl Host {
    pub fn is_secret(&self, real: &Path) -> bool {
        self.secrets.iter().any(|secret| real.starts_with(secret))
    }

    fn can_show(&self, real: &Path) -> bool {
        self.obstacle(&Trail { real: real.to_owned(), ..Trail::default() }).is_none()
    }

    /// Why the end of this trail cannot be shown.
    fn obstacle(&self, trail: &Trail) -> Option<String> {
        let is_open_to_requesters = |link: &Path| {
            self.writable.iter().any(|folder| link != folder && link.starts_with(folder))
        };
        if self.is_secret(&trail.real) {
            return Some("the vault, views and their logs stay hidden".into());
        }
        if let Some(own) = RESERVED.iter().find(|own| trail.real.starts_with(own)) {
            return Some(format!("a sandbox never gets the host's {own}"));
        }
        if let Some((link, _)) = trail.links.iter().find(|(link, _)| is_open_to_requesters(link)) {
            return Some(format!(
                "the symlink {} lies in a `full` folder, so a requester may have made it — name \
                 the real path instead",
                printable(&link.to_string_lossy())
            ));
        }
        trail::open(&trail.real).err().map(|error| match trail::is_absent(&error) {
            true => "it does not exist".into(),
            false => error.to_string(),
        })
    }
}

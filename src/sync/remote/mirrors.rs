//! The remote's references, and their mirrors in this repository.

use std::collections::BTreeMap;

use anyhow::Result;
use git2::Oid;

use crate::git::repo::{Repo, Upstream};

pub const BRANCHES: &str = "refs/heads/";
pub const TAGS: &str = "refs/tags/";
/// What the devices tell each other beside the vault's history.
pub const SIGNALS: &str = "refs/doss/devices/";

/// Those of the signals by which a device asks for its turn to push.
pub const WAITING: &str = "refs/doss/devices/waiting/";

/// A change to one of the remote's references, which fails unless it is still at `from`. `None`
/// stands for no such reference.
#[derive(Clone)]
pub struct Update {
    pub name: String,
    pub from: Option<Oid>,
    pub to: Option<Oid>,
}

impl Update {
    pub fn of_branch(upstream: &Upstream, from: Option<Oid>, to: Oid) -> Self {
        Self { name: upstream.branch_ref(), from, to: Some(to) }
    }
}

/// The name here of the remote's reference `name`.
pub fn name(upstream: &Upstream, name: &str) -> String {
    match name.strip_prefix(BRANCHES) {
        Some(branch) => format!("refs/remotes/{}/{branch}", upstream.remote),
        None => name.replacen("refs/", "refs/doss/remote/", 1),
    }
}

/// The remote's references that start with `prefix`, as last seen, by the rest of their names.
pub fn below(repo: &Repo, upstream: &Upstream, prefix: &str) -> Result<BTreeMap<String, Oid>> {
    let (prefix, mut found) = (name(upstream, prefix), BTreeMap::new());
    for reference in repo.git.references_glob(&format!("{prefix}*"))? {
        let reference = reference?;
        let name = String::from_utf8_lossy(&reference.name_bytes()[prefix.len()..]).into_owned();
        found.extend(reference.target().map(|id| (name, id)));
    }
    Ok(found)
}

/// As last seen, by their full names.
pub fn branches_and_tags(repo: &Repo, upstream: &Upstream) -> Result<BTreeMap<String, Oid>> {
    let mut all = BTreeMap::new();
    for prefix in [BRANCHES, TAGS] {
        let found = below(repo, upstream, prefix)?.into_iter();
        all.extend(found.map(|(name, id)| (format!("{prefix}{name}"), id)));
    }
    Ok(all)
}

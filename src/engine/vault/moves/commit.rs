//! The facts and the policy of the last commit. Paths are relative to `self/`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use doss_gate::policy::{self, Policy};
use doss_gate::topic::{self, Topic};
use doss_gate::{catalog, names, text};
use git2::{ObjectType, Oid, Repository};
use parking_lot::Mutex;

use crate::vault::{FACTS, git};

pub struct Commit {
    repository: Mutex<Repository>,
    /// The tree of `self/`.
    facts: Oid,
    policy: Option<Oid>,
}

impl Commit {
    pub fn last(vault: &Path) -> Option<Self> {
        let own = git::open_history(vault).ok().map(|repository| (repository, PathBuf::new()));
        let (repository, inside) = own.or_else(|| {
            let larger = Repository::discover(vault).ok()?;
            let inside =
                vault.canonicalize().ok()?.strip_prefix(larger.workdir()?).ok()?.to_owned();
            Some((larger, inside))
        })?;
        let [facts, policy] = {
            let root = repository.head().ok()?.peel_to_tree().ok()?;
            [FACTS, policy::PATH].map(|name| Some(root.get_path(&inside.join(name)).ok()?.id()))
        };
        Some(Self { repository: Mutex::new(repository), facts: facts?, policy })
    }

    pub fn ids(&self) -> (Oid, Option<Oid>) {
        (self.facts, self.policy)
    }

    /// Empty if it is missing or faulty.
    pub fn policy(&self) -> Policy {
        self.policy_file().and_then(|bytes| Policy::parse(&bytes).ok()).unwrap_or_default()
    }

    pub fn has_policy(&self, policy: &Policy) -> bool {
        self.policy_file().is_some_and(|bytes| text::sha256_hex(bytes) == policy.hash)
    }

    fn policy_file(&self) -> Option<Vec<u8>> {
        self.blob(self.policy?)
    }

    pub fn entry(&self, path: &str) -> Option<Oid> {
        let repository = self.repository.lock();
        Some(repository.find_tree(self.facts).ok()?.get_path(Path::new(path)).ok()?.id())
    }

    pub fn blob(&self, id: Oid) -> Option<Vec<u8>> {
        Some(self.repository.lock().find_blob(id).ok()?.content().to_owned())
    }

    /// Calls `each` for every fact, or for those at or under the topics in `only`.
    pub fn each_fact(&self, only: Option<&BTreeSet<Topic>>, each: &mut dyn FnMut(&str, Oid)) {
        // libgit2 keeps every tree that it has read until the handle is closed.
        let kept = self.repository.lock();
        let passing = Repository::open(kept.path());
        walk(passing.as_ref().unwrap_or(&kept), self.facts, "", only, each);
    }
}

/// `tree` is the folder at `folder`.
fn walk(
    repository: &Repository,
    tree: Oid,
    folder: &str,
    only: Option<&BTreeSet<Topic>>,
    each: &mut dyn FnMut(&str, Oid),
) {
    let Ok(tree) = repository.find_tree(tree) else { return };
    let mut path = catalog::prefix(folder);
    let prefix = path.len();
    for entry in &tree {
        let name = String::from_utf8_lossy(entry.name_bytes());
        path.replace_range(prefix.., &name);
        if names::is_ignored(&name) {
        } else if entry.kind() == Some(ObjectType::Tree) {
            let topic = Topic::of_folder(&path);
            let only = only.filter(|only| !only.contains(&topic));
            let is_wanted = only.is_none_or(|only| topic::any_within(only, topic.as_str()));
            if is_wanted && path.matches('/').count() < names::MAX_DEPTH {
                walk(repository, entry.id(), &path, only, each);
            }
        } else if names::strip_markdown_extension(&name).is_some()
            && only.is_none_or(|only| only.contains(&Topic::of_file(&path)))
        {
            each(&path, entry.id());
        }
    }
}

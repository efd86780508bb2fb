//! The facts and policies in the vault's commits. Paths of facts are relative to `self/`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use doss_gate::policy::{self, Policy};
use doss_gate::topic::Topic;
use doss_gate::{catalog, names};
use git2::{ErrorCode, ObjectType, Oid, Tree};
use parking_lot::Mutex;

use crate::vault::{AREAS, FACTS, git};

pub type Result<T> = std::result::Result<T, git2::Error>;

/// libgit2 keeps the trees and packs that it has read until its handle is closed.
const USES_OF_A_HANDLE: usize = 256;
const POLICIES_KEPT: usize = 8;
/// Starts the path of a note in `peers/` or `notes/`, where it stands among paths in `self/`.
pub const OUTSIDE: char = '/';
/// What doss itself keeps among the notes, which is no origin of anything.
const OWN_FOLDERS: [&str; 2] = ["/notes/doss", "/notes/checkpoints"];
/// How far back the reflog is read, and how many commits beside the branch are looked at.
const MOST_STRAYS: usize = 200;

/// The vault's own repository, or one around it.
pub struct Repository {
    handle: Mutex<(git2::Repository, usize)>,
    /// The vault's place in the work tree.
    inside: PathBuf,
    policies: Mutex<HashMap<Oid, Arc<Policy>>>,
}

/// A fact that differs between two trees: its path, its old blob and its new one.
pub type BlobChange = (String, Option<Oid>, Option<Oid>);

/// The tree of `self/` in one commit. Git reads a whole folder to find one name, so this keeps them.
#[derive(Default)]
pub struct FactTree {
    pub id: Option<Oid>,
    folders: Mutex<HashMap<Box<str>, Blobs>>,
}

/// Those of one folder, sorted by the hash of their topic.
type Blobs = Arc<[(u64, Oid)]>;

pub fn unless_absent<T>(found: Result<T>) -> Result<Option<T>> {
    match found {
        Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
        found => found.map(Some),
    }
}

impl Repository {
    pub fn open(vault: &Path) -> Option<Self> {
        let own = git::open_history(vault).ok().map(|handle| (handle, PathBuf::new()));
        let (handle, inside) = own.or_else(|| {
            let larger = git2::Repository::discover(vault).ok()?;
            let inside =
                vault.canonicalize().ok()?.strip_prefix(larger.workdir()?).ok()?.to_owned();
            Some((larger, inside))
        })?;
        Some(Self { handle: Mutex::new((handle, 0)), inside, policies: Mutex::default() })
    }

    /// For long work, which must not keep others waiting.
    pub fn another_handle(&self) -> Result<Self> {
        let handle = self.with(|git| git2::Repository::open(git.path()))?;
        let (inside, policies) = (self.inside.clone(), Mutex::default());
        Ok(Self { handle: Mutex::new((handle, 0)), inside, policies })
    }

    pub fn with<T>(&self, work: impl FnOnce(&git2::Repository) -> Result<T>) -> Result<T> {
        let (handle, uses) = &mut *self.handle.lock();
        *uses += 1;
        if *uses % USES_OF_A_HANDLE == 0 {
            *handle = git2::Repository::open(handle.path())?;
        }
        work(handle)
    }

    /// The file or folder at `path`, from the vault's root, in `commit`.
    pub fn entry(&self, commit: Oid, path: &str) -> Result<Option<Oid>> {
        self.with(|git| {
            let found = git.find_commit(commit)?.tree()?.get_path(&self.inside.join(path));
            Ok(unless_absent(found)?.map(|entry| entry.id()))
        })
    }

    pub fn facts(&self, commit: Option<Oid>) -> Result<Option<Oid>> {
        commit.map_or(Ok(None), |commit| self.entry(commit, FACTS))
    }

    /// The trees of `self/`, `peers/` and `notes/`.
    pub fn areas(&self, commit: Option<Oid>) -> Result<Vec<Option<Oid>>> {
        AREAS.iter().map(|area| commit.map_or(Ok(None), |it| self.entry(it, area))).collect()
    }

    pub fn parents(&self, commit: Oid) -> Result<Vec<Oid>> {
        self.with(|git| Ok(git.find_commit(commit)?.parent_ids().collect()))
    }

    /// Empty if the repository lacks it, as a partial clone may.
    pub fn blob(&self, id: Oid) -> Result<Vec<u8>> {
        self.with(|git| {
            Ok(unless_absent(git.find_blob(id))?.map_or(vec![], |it| it.content().into()))
        })
    }

    /// Empty if it is missing or faulty.
    pub fn policy(&self, commit: Oid) -> Result<Arc<Policy>> {
        let Some(id) = self.entry(commit, policy::PATH)? else { return Ok(Arc::default()) };
        if let Some(known) = self.policies.lock().get(&id) {
            return Ok(known.clone());
        }
        let policy = Arc::new(Policy::parse(&self.blob(id)?).unwrap_or_default());
        let mut policies = self.policies.lock();
        if policies.len() == POLICIES_KEPT {
            policies.clear();
        }
        policies.insert(id, policy.clone());
        Ok(policy)
    }

    /// The commits that `tip` leads to and `since` does not, parents first.
    pub fn commits(&self, since: Option<Oid>, tip: Oid) -> Result<Vec<Oid>> {
        self.with(|git| {
            let mut walk = git.revwalk()?;
            walk.set_sorting(git2::Sort::TOPOLOGICAL | git2::Sort::REVERSE)?;
            walk.push(tip)?;
            since.map_or(Ok(()), |since| walk.hide(since))?;
            walk.collect()
        })
    }

    /// The newest commits that `head` does not lead to: on other branches, or in these reflogs, as
    /// after an amend or a reset.
    pub fn strays(&self, head: Option<Oid>, logs: &[&str]) -> Result<Vec<Oid>> {
        self.with(|git| {
            let mut walk = git.revwalk()?;
            walk.set_sorting(git2::Sort::TOPOLOGICAL | git2::Sort::TIME)?;
            walk.push_glob("refs/heads/*")?;
            for log in logs.iter().filter(|log| git.reference_has_log(log) == Ok(true)) {
                // A reflog can name a commit that has been pruned.
                git.reflog(log)?.iter().take(MOST_STRAYS).for_each(|it| _ = walk.push(it.id_new()));
            }
            head.map_or(Ok(()), |head| walk.hide(head))?;
            walk.take(MOST_STRAYS).collect()
        })
    }

    /// The names in a tree that are not ignored, each with its id and whether it is a folder.
    pub fn names(&self, tree: Option<Oid>) -> Result<HashMap<(String, bool), Oid>> {
        let Some(tree) = tree else { return Ok(HashMap::new()) };
        let entries = |tree: Tree| {
            let entries = tree.iter().map(|entry| {
                let name = String::from_utf8_lossy(entry.name_bytes()).into_owned();
                ((name, entry.kind() == Some(ObjectType::Tree)), entry.id())
            });
            let is_wanted = |(name, is_folder): &(String, bool)| {
                !names::is_ignored(name)
                    && (*is_folder || names::strip_markdown_extension(name).is_some())
            };
            entries.filter(|(key, _)| is_wanted(key)).collect()
        };
        self.with(|git| Ok(unless_absent(git.find_tree(tree))?.map(entries).unwrap_or_default()))
    }

    /// Calls `each` for the facts and the other notes that `commit` changed from its first parent.
    pub fn changes(
        &self,
        commit: Oid,
        each: &mut dyn FnMut(BlobChange) -> Result<()>,
    ) -> Result<()> {
        let parent = self.parents(commit)?.first().copied();
        let trees = self.areas(parent)?.into_iter().zip(self.areas(Some(commit))?);
        AREAS.iter().zip(trees).try_for_each(|(&area, trees)| {
            let folder = if area == FACTS { String::new() } else { format!("{OUTSIDE}{area}") };
            self.compare(&folder, trees.into(), each)
        })
    }

    fn compare(
        &self,
        folder: &str,
        [old, new]: [Option<Oid>; 2],
        each: &mut dyn FnMut(BlobChange) -> Result<()>,
    ) -> Result<()> {
        if old == new
            || OWN_FOLDERS.contains(&folder)
            || folder.matches('/').count() > names::MAX_DEPTH
        {
            return Ok(());
        }
        let (old, new) = (self.names(old)?, self.names(new)?);
        for key in new.keys().chain(old.keys().filter(|key| !new.contains_key(key))) {
            let [before, after] = [&old, &new].map(|names| names.get(key).copied());
            let path = || catalog::prefix(folder) + &key.0;
            match key.1 {
                _ if before == after => {}
                true => self.compare(&path(), [before, after], each)?,
                false => each((path(), before, after))?,
            }
        }
        Ok(())
    }
}

impl FactTree {
    pub fn new(id: Option<Oid>) -> Self {
        Self { id, ..Self::default() }
    }

    /// The fact at `path`, however the file's own name is spelt.
    pub fn blob(&self, repository: &Repository, path: &str) -> Result<Option<Oid>> {
        let Some(root) = self.id else { return Ok(None) };
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let key = |name: &str| super::hash(Topic::of_file(name).as_str());
        let known = self.folders.lock().get(folder).cloned();
        let blobs = match known {
            Some(blobs) => blobs,
            None => {
                let tree = repository.with(|git| match folder {
                    "" => Ok(Some(root)),
                    _ => unless_absent(git.find_tree(root)?.get_path(Path::new(folder)))
                        .map(|entry| entry.map(|entry| entry.id())),
                })?;
                let files = repository.names(tree)?.into_iter().filter(|(key, _)| !key.1);
                let mut blobs = Vec::from_iter(files.map(|((name, _), id)| (key(&name), id)));
                blobs.sort_unstable();
                self.folders.lock().entry(folder.into()).or_insert(blobs.into()).clone()
            }
        };
        Ok(blobs.binary_search_by_key(&key(name), |(key, _)| *key).ok().map(|at| blobs[at].1))
    }
}

//! The vault's git repository, as sync reads and writes it: by paths and their versions.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use doss_engine::vault::folder::Folder;
use doss_engine::vault::holds::history;
use doss_engine::vault::{FACTS, LOCAL, Vault, devices, git, ledger};
use doss_gate::names;
use doss_gate::text::printable;
use git2::{
    Commit, DiffOptions, ErrorCode, Index, IndexEntry, IndexTime, ObjectType, Oid, Repository,
    Tree, TreeBuilder,
};
use jiff::Timestamp;
use rustix::fs::FileType;

use super::lock::SyncLock;

const FOLDER: u32 = 0o040_000;
pub const FILE: u32 = 0o100_644;
pub const EXECUTABLE: u32 = 0o100_755;
pub const LINK: u32 = 0o120_000;
pub const SUBMODULE: u32 = 0o160_000;

/// A message names this many files at most.
pub const MOST_LISTED: usize = 20;

/// No ignore rule of the owner's, such as `*.log`, reaches doss's own records. libgit2 keeps an
/// exception only after a rule that it undoes.
const NEVER_IGNORED: &str = "/ledger\n!/ledger\n/devices\n!/devices\n/policy.yaml\n!/policy.yaml\n\
                             /ledger.log\n!/ledger.log\n!/ledger/**\n!/devices/**\n\
                             /.texts\n!/.texts\n!/.texts/**";

/// So many files take long to write, and to note in the index.
pub const MANY: usize = 100;

/// An editor's `git status` holds the index for a moment.
const INDEX_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    pub id: Oid,
    pub mode: u32,
}

/// The new version of each path, or nothing where it is removed.
pub type Changes = BTreeMap<Vec<u8>, Option<Version>>;

pub struct Repo {
    pub git: Repository,
    pub vault: Vault,
    pub root: Folder,
    /// As in `refs/heads/main`.
    branch: String,
}

pub struct Upstream {
    pub remote: String,
    /// As in `main`.
    pub branch: String,
}

/// The owner is in the middle of something with git, which is theirs to finish.
#[derive(Debug)]
pub struct Unsettled(String);

impl Repo {
    /// Fails with [`Unsettled`] unless git is at rest on a branch.
    pub fn open(vault: &Vault) -> Result<Self> {
        let repo = Self::inspect(vault)?;
        if let Some(operation) = git::state::operation(repo.git.path()) {
            bail!(Unsettled(format!(
                "{} — {}",
                operation.message,
                operation.hint.unwrap_or_default()
            )));
        }
        if repo.branch.is_empty() {
            bail!(Unsettled("the vault is on no branch — run `git switch main` in it".into()));
        }
        if repo.git.index()?.has_conflicts() {
            bail!(Unsettled("git has unmerged files — resolve them and `git add` them".into()));
        }
        Ok(repo)
    }

    /// For reading only, in whatever state it is.
    pub fn inspect(vault: &Vault) -> Result<Self> {
        Self::with(git::open(vault.path())?, vault)
    }

    /// The same, before the index is read, which is slow in a large vault.
    pub fn inspect_history(vault: &Vault) -> Result<Self> {
        Self::with(git::open_history(vault.path())?, vault)
    }

    fn with(git: Repository, vault: &Vault) -> Result<Self> {
        git.add_ignore_rule(NEVER_IGNORED)?;
        let branch = git.find_reference("HEAD")?.symbolic_target()?.unwrap_or_default().to_owned();
        Ok(Self { git, vault: vault.clone(), root: vault.root()?, branch })
    }

    pub fn setting(&self, key: &str) -> Option<String> {
        self.git.config().and_then(|config| config.get_string(key)).ok()
    }

    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        if self.setting(key).as_deref() != Some(value) {
            self.git.config()?.set_str(key, value)?;
        }
        Ok(())
    }

    fn branch_key(&self, key: &str) -> String {
        format!("branch.{}.{key}", short(&self.branch))
    }

    /// What the branch follows; else the branch of the same name at `origin`.
    pub fn upstream(&self) -> Option<Upstream> {
        let followed = self.setting(&self.branch_key("remote")).filter(|remote| remote != ".");
        let merge = followed.as_ref().and_then(|_| self.setting(&self.branch_key("merge")));
        let branch = short(merge.as_ref().unwrap_or(&self.branch)).to_owned();
        let upstream = Upstream { remote: followed.unwrap_or("origin".into()), branch };
        self.setting(&upstream.url_key()).map(|_| upstream)
    }

    /// Has plain `git pull` and `git push` go to the same place.
    pub fn track(&self, upstream: &Upstream) -> Result<()> {
        self.set(&self.branch_key("remote"), &upstream.remote)?;
        self.set(&self.branch_key("merge"), &upstream.branch_ref())
    }

    pub fn head(&self) -> Result<Option<Oid>> {
        self.tip("HEAD")
    }

    pub fn tip(&self, reference: &str) -> Result<Option<Oid>> {
        unless_absent(self.git.refname_to_id(reference))
    }

    pub fn merge_base(&self, one: Option<Oid>, other: Option<Oid>) -> Result<Option<Oid>> {
        let Some((one, other)) = one.zip(other) else { return Ok(None) };
        unless_absent(self.git.merge_base(one, other))
    }

    /// The tree of a commit, or the tree itself. Nothing stands for an empty one.
    pub fn tree(&self, id: Option<Oid>) -> Result<Option<Tree<'_>>> {
        Ok(id.map(|id| self.git.find_object(id, None)?.peel_to_tree()).transpose()?)
    }

    pub fn changes(&self, from: Option<&Tree>, to: Option<&Tree>) -> Result<Changes> {
        let mut changes = Changes::new();
        self.compare(b"", [from, to], &mut changes)?;
        Ok(changes)
    }

    /// Unlike libgit2's diff, this enters no folder that is the same on both sides.
    fn compare(
        &self,
        folder: &[u8],
        trees: [Option<&Tree>; 2],
        changes: &mut Changes,
    ) -> Result<()> {
        let mut entries = BTreeMap::<Vec<u8>, [Option<Version>; 2]>::new();
        for (side, tree) in trees.into_iter().enumerate() {
            for entry in tree.into_iter().flatten() {
                let version = Version { id: entry.id(), mode: entry.filemode() as u32 };
                entries.entry(entry.name_bytes().into()).or_default()[side] = Some(version);
            }
        }
        for (name, versions) in entries.into_iter().filter(|(_, [old, new])| old != new) {
            let path = [folder, &name].concat();
            let [old, new] = versions.map(|it| it.filter(|it| it.mode == FOLDER).map(|it| it.id));
            if old != new {
                let (old, new) = (self.tree(old)?, self.tree(new)?);
                self.compare(&[&path, &b"/"[..]].concat(), [old.as_ref(), new.as_ref()], changes)?;
            }
            let [old, new] = versions.map(|it| it.filter(|it| it.mode != FOLDER));
            if old != new {
                changes.insert(path, new);
            }
        }
        Ok(())
    }

    /// Whether `tip` has nothing but ledger lines that `other` lacks.
    pub fn adds_only_ledger(&self, tip: Option<Oid>, other: Option<Oid>) -> Result<bool> {
        let base = self.tree(self.merge_base(tip, other)?)?;
        let changes = self.changes(base.as_ref(), self.tree(tip)?.as_ref())?;
        Ok(changes.keys().all(|path| ledger::is_ledger_path(path)))
    }

    /// Writes the tree that `changes` make of `tree`.
    pub fn edited(&self, tree: Option<&Tree>, changes: &Changes) -> Result<Oid> {
        let changes = Vec::from_iter(changes.iter().map(|(path, version)| (&path[..], *version)));
        Ok(self.edit_folder(tree, &changes)?.write()?)
    }

    /// It enters only the folders that change. A name is a file or a folder, never both.
    fn edit_folder(
        &self,
        tree: Option<&Tree>,
        changes: &[(&[u8], Option<Version>)],
    ) -> Result<TreeBuilder<'_>> {
        let mut folder = self.git.treebuilder(tree)?;
        let mut inner = BTreeMap::<_, Vec<_>>::new();
        let old =
            |name: &[u8]| tree?.get_name_bytes(name).map(|it| (it.id(), it.filemode() as u32));
        for &(path, version) in changes {
            match (path.iter().position(|&byte| byte == b'/'), version) {
                (Some(slash), _) => {
                    inner.entry(&path[..slash]).or_default().push((&path[slash + 1..], version))
                }
                (None, Some(Version { id, mode })) => drop(folder.insert(path, id, mode as i32)?),
                (None, None) if old(path).is_some_and(|(_, mode)| mode != FOLDER) => {
                    folder.remove(path)?
                }
                (None, None) => {}
            }
        }
        for (name, changes) in inner {
            let kept =
                folder.get(name)?.filter(|it| it.filemode() as u32 == FOLDER).map(|it| it.id());
            match self.edit_folder(self.tree(kept)?.as_ref(), &changes)? {
                edited if !edited.is_empty() => {
                    drop(folder.insert(name, edited.write()?, FOLDER as i32)?)
                }
                _ if kept.is_some() => folder.remove(name)?,
                _ => {}
            }
        }
        Ok(folder)
    }

    /// Two trees that differ by just `changes`. Neither holds a file that is only in the way of
    /// one, as `a` is of `a/b`: that file is not to be deleted.
    pub fn before_and_after(&self, tree: Option<&Tree>, changes: &Changes) -> Result<[Oid; 2]> {
        let after = self.edited(tree, changes)?;
        let mut in_the_way = self.changes(tree, self.tree(Some(after))?.as_ref())?;
        in_the_way.retain(|path, _| !changes.contains_key(path));
        Ok([self.edited(tree, &in_the_way)?, after])
    }

    /// Whether every hold on the facts of `commit` is on record.
    pub fn is_judged(&self, commit: Oid) -> bool {
        self.git.find_commit(commit).is_ok_and(|commit| history::is_judged(&commit))
    }

    /// Writes a commit, which no branch holds yet. It is judged if its parents are, so any fact
    /// that none of them has must come from a merge that recorded its holds.
    pub fn write_commit(&self, tree: Oid, parents: &[Oid], message: &str) -> Result<Oid> {
        let is_judged = !parents.is_empty() && parents.iter().all(|it| self.is_judged(*it));
        self.write_commit_as(is_judged, tree, parents, message)
    }

    pub fn write_commit_as(
        &self,
        is_judged: bool,
        tree: Oid,
        parents: &[Oid],
        message: &str,
    ) -> Result<Oid> {
        let (author, committer) =
            self.git.author_from_env().ok().zip(self.git.committer_from_env().ok()).context(
                "git does not know who you are — run `git config user.name NAME` and `git config \
             user.email ADDRESS` in the vault",
            )?;
        let parents =
            parents.iter().map(|id| self.git.find_commit(*id)).collect::<Result<Vec<_>, _>>()?;
        let (tree, message) = (self.git.find_tree(tree)?, history::stamp(message, tree, is_judged));
        Ok(self.git.commit(
            None,
            &author,
            &committer,
            &message,
            &tree,
            &Vec::from_iter(&parents),
        )?)
    }

    /// Writes a commit that is no part of the history, and only carries a message.
    pub fn write_signal(&self, message: &str) -> Result<Oid> {
        self.write_commit(self.git.treebuilder(None)?.write()?, &[], message)
    }

    /// Fails if the branch is no longer at `from`.
    pub fn move_branch(&self, from: Option<Oid>, to: Oid) -> Result<()> {
        let from = from.unwrap_or(Oid::ZERO_SHA1);
        self.git.reference_matching(&self.branch, to, true, from, "doss sync").map_err(
            |error| anyhow!("cannot move the branch: {} — run `doss sync` again", error.message()),
        )?;
        Ok(())
    }

    /// Brings these paths of the index into line. What else the owner has staged stays staged.
    pub fn update_index(&self, lock: &SyncLock, changes: &Changes) -> Result<()> {
        let write = || {
            let mut index = self.git.index()?;
            index.read(true)?;
            edit(&mut index, changes)?;
            index.write()?;
            // Notes each file's size and times, so that the next status need not read it. libgit2
            // would look up the attributes of each, which takes longer than reading it.
            if changes.len() > MANY {
                for (path, version) in changes {
                    let entry = version.and_then(|version| self.entry_if_on_disk(path, version));
                    entry.iter().try_for_each(|entry| index.add(entry))?;
                }
                index.write()?;
            }
            let mut options = DiffOptions::new();
            self.git.diff_index_to_workdir(Some(&index), Some(options.update_index(true))).map(drop)
        };
        let started = Instant::now();
        loop {
            match lock.indexing(write)? {
                Err(error) if error.code() == ErrorCode::Locked => {
                    match started.elapsed() < INDEX_TIMEOUT {
                        true => std::thread::sleep(Duration::from_millis(20)),
                        false => bail!(
                            "git's index is locked — if no git is running, delete .git/index.lock"
                        ),
                    }
                }
                written => return Ok(written?),
            }
        }
    }

    /// With the file's size and times, if it is a small one that has just these bytes.
    fn entry_if_on_disk(&self, path: &[u8], version: Version) -> Option<IndexEntry> {
        // First, so that a save from here on makes the entry stale.
        let stat =
            self.root.stat(path).ok().filter(|it| FileType::from_raw_mode(it.st_mode).is_file())?;
        let bytes = self.root.read_listed(path, 1 << 20).ok()?.bytes;
        (Oid::hash_object(ObjectType::Blob, &bytes) == Ok(version.id)).then(|| IndexEntry {
            ctime: IndexTime::new(stat.st_ctime as i32, stat.st_ctime_nsec as u32),
            mtime: IndexTime::new(stat.st_mtime as i32, stat.st_mtime_nsec as u32),
            dev: stat.st_dev as u32,
            ino: stat.st_ino as u32,
            uid: stat.st_uid,
            gid: stat.st_gid,
            file_size: stat.st_size as u32,
            ..entry(path, version)
        })
    }

    pub fn bytes(&self, version: Version) -> Result<Vec<u8>> {
        Ok(match version.mode {
            SUBMODULE => Vec::new(),
            _ => self.git.find_blob(version.id)?.content().to_owned(),
        })
    }

    /// An absent version is empty.
    pub fn texts<const N: usize>(&self, versions: [Option<Version>; N]) -> Result<[Vec<u8>; N]> {
        let mut texts = [const { Vec::new() }; N];
        for (text, version) in texts.iter_mut().zip(versions) {
            *text = version.map_or(Ok(Vec::new()), |version| self.bytes(version))?;
        }
        Ok(texts)
    }

    pub fn store(&self, bytes: &[u8]) -> Result<Version> {
        Ok(Version { id: self.git.blob(bytes)?, mode: FILE })
    }
}

impl Upstream {
    pub fn tracking_ref(&self) -> String {
        format!("refs/remotes/{}/{}", self.remote, self.branch)
    }

    /// The branch's full name on the remote.
    pub fn branch_ref(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    pub fn url_key(&self) -> String {
        format!("remote.{}.url", self.remote)
    }
}

pub fn version_in(tree: Option<&Tree>, path: &[u8]) -> Option<Version> {
    let entry = tree?.get_path(as_path(path)).ok()?;
    let version = Version { id: entry.id(), mode: entry.filemode() as u32 };
    (entry.kind() != Some(ObjectType::Tree)).then_some(version)
}

/// Whether both have the same contents, or both are absent. The executable bit is no difference.
pub fn same(one: Option<Version>, other: Option<Version>) -> bool {
    let essence = |version: Version| (version.id, version.mode == LINK);
    one.map(essence) == other.map(essence)
}

/// Whether a path may travel between devices. A remote must not write this device's folder
/// grants, its keys or git's own files.
pub fn may_travel(path: &[u8]) -> bool {
    path.split(|&byte| byte == b'/').enumerate().all(|(depth, name)| {
        !(matches!(name, b"" | b"." | b"..")
            || name.eq_ignore_ascii_case(b".git")
            || (depth == 0 && name.eq_ignore_ascii_case(LOCAL.as_bytes())))
    })
}

/// Git refuses a name that some filesystem takes for `.git`, such as `git~1`.
pub fn is_valid_path(path: &[u8]) -> bool {
    let file = Changes::from([(path.into(), Some(Version { id: Oid::ZERO_SHA1, mode: FILE }))]);
    !path.contains(&b'~') || Index::new().and_then(|mut index| edit(&mut index, &file)).is_ok()
}

/// The part below `self/` of a path that could be served.
pub fn fact_path(path: &[u8]) -> Option<&str> {
    let inside = str::from_utf8(path).ok()?.strip_prefix(FACTS)?.strip_prefix('/')?;
    names::strip_markdown_extension(inside)?;
    (!inside.split('/').any(names::is_ignored)).then_some(inside)
}

pub fn is_device_record(path: &[u8]) -> bool {
    path.strip_prefix(devices::FOLDER.as_bytes()).is_some_and(|rest| rest.starts_with(b"/"))
}

/// The first few paths, for a message.
pub fn listed<'p>(paths: impl IntoIterator<Item = &'p Vec<u8>>) -> String {
    let mut paths = paths.into_iter().map(|it| printable(&String::from_utf8_lossy(it)).to_string());
    let first = Vec::from_iter(paths.by_ref().take(MOST_LISTED)).join(", ");
    match paths.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

pub fn as_path(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(path))
}

fn short(branch: &str) -> &str {
    branch.strip_prefix("refs/heads/").unwrap_or(branch)
}

fn unless_absent<T>(found: Result<T, git2::Error>) -> Result<Option<T>> {
    match found {
        Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
        found => Ok(Some(found?)),
    }
}

fn edit(index: &mut Index, changes: &Changes) -> Result<(), git2::Error> {
    for (path, _) in changes.iter().filter(|(_, version)| version.is_none()) {
        index.remove_path(as_path(path))?;
    }
    for (path, version) in changes {
        let Some(version) = *version else { continue };
        // A name is a file or a folder, never both.
        index.remove_dir(as_path(path), 0)?;
        let mut folders = as_path(path).ancestors().skip(1).filter(|it| it.file_name().is_some());
        folders.try_for_each(|folder| index.remove_path(folder))?;
        index.add(&entry(path, version))?;
    }
    Ok(())
}

/// With no size or times, so that git reads the file.
fn entry(path: &[u8], Version { id, mode }: Version) -> IndexEntry {
    let never = IndexTime::new(0, 0);
    IndexEntry {
        ctime: never,
        mtime: never,
        dev: 0,
        ino: 0,
        mode,
        uid: 0,
        gid: 0,
        file_size: 0,
        id,
        flags: 0,
        flags_extended: 0,
        path: path.into(),
    }
}

impl fmt::Display for Unsettled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unsettled {}

/// The part below `self/`, of a fact or an attachment.
pub fn inside_facts(path: &[u8]) -> Option<&str> {
    str::from_utf8(path).ok()?.strip_prefix(FACTS)?.strip_prefix('/')
}

pub fn time_of(commit: &Commit) -> Timestamp {
    Timestamp::from_second(commit.time().seconds()).unwrap_or_default()
}

//! This device's copy of what the host has: a bare repository inside the vault's own. It is a
//! cache, and nothing in it is believed unless a signed state names it.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use doss_gate::text::sha256_hex;
use git2::{FileMode, Oid, Repository};

use super::roster::{self, Roster};
use super::state::{self, Id, Part, State};
use crate::git::repo::{Repo, Upstream};
use crate::git::timeout::Timeout;
use crate::git::{gc, program};
use crate::keys::{self, Key, PublicKey};

pub const BRANCH: &str = "doss-encrypted";
const FETCHED: &str = "refs/fetched/tip";
/// On the host and here. Below it is a name for each key whose holder waits to push. That must not
/// be a push on the branch, which a slow device is waiting to win.
const WAITING: &str = "refs/doss/waiting/";
const STATE: &str = "state.age";
const REMOVED: &str = "removed";
const PUSH: [&str; 5] =
    ["push", "--quiet", "--no-verify", "--no-follow-tags", "--no-recurse-submodules"];
/// GitHub warns of a file over 50 MiB.
const MAX_BLOB_BYTES: usize = 32 << 20;
const MAX_STATE_BYTES: usize = 1 << 20;
/// In its configuration: [`State::began`] when the files before that were dropped.
const PRUNED: &str = "doss.pruned";

pub struct Store<'r> {
    git: Repository,
    vault: &'r Repo,
    url: String,
    pub timeout: &'r Timeout,
}

impl<'r> Store<'r> {
    pub fn open(vault: &'r Repo, upstream: &Upstream, timeout: &'r Timeout) -> Result<Self> {
        let path = vault.git.commondir().join(BRANCH);
        let git = Repository::open_bare(&path).or_else(|_| Repository::init_bare(&path))?;
        let url = vault.setting(&upstream.url_key()).context("the vault has no remote")?;
        Ok(Self { git, vault, url, timeout })
    }

    /// With the vault's configuration, which says how to reach the host.
    fn command(&self) -> Command {
        let (mut git, mut include) = (program::git(), std::ffi::OsString::from("include.path="));
        include.push(PathBuf::from(self.vault.git.commondir()).join("config"));
        git.current_dir(self.vault.vault.path()).arg("--git-dir").arg(self.git.path());
        git.arg("-c").arg(include);
        for setting in [
            "core.bare=true",
            "core.hooksPath=/dev/null",
            "core.logAllRefUpdates=false",
            // A signed push would name the owner.
            "push.gpgSign=false",
            "gc.autoDetach=false",
            // Ciphertext has nothing in common with other ciphertext.
            "pack.window=0",
        ] {
            git.args(["-c", setting]);
        }
        super::allow_transport(&mut git);
        git
    }

    fn fetched(&self) -> Option<Oid> {
        self.git.refname_to_id(FETCHED).ok()
    }

    /// Returns the host's tip. A tip holds everything, so a new device leaves out the history.
    pub fn fetch(&mut self) -> Result<Option<Oid>> {
        match self.fetched() {
            Some(_) => self.fetch_with(None)?,
            // With a depth, git fails if there is nothing to fetch.
            None if self.is_host_empty(Some(BRANCH))? => {}
            None => self.fetch_with(Some("--depth=1".into()))?,
        }
        Ok(self.fetched())
    }

    /// By pattern, so that a branch which does not exist yet is no error.
    fn fetch_with(&mut self, depth: Option<String>) -> Result<()> {
        let mut git = self.command();
        git.args(["fetch", "--quiet", "--prune", "--no-tags", "--no-recurse-submodules"]);
        git.args(["--no-write-fetch-head", "--no-auto-gc"]).args(depth);
        git.args(["--", &self.url, &format!("+refs/heads/{BRANCH}*:{FETCHED}*")]);
        git.arg(format!("+{WAITING}*:{WAITING}*"));
        program::run_within(&mut git, self.timeout)?;
        // libgit2 reads where the history is cut off only as it opens.
        self.git = Repository::open_bare(self.git.path())?;
        Ok(())
    }

    /// Whether the host has no reference, or none that matches `pattern`.
    pub fn is_host_empty(&self, pattern: Option<&str>) -> Result<bool> {
        Ok(self.list(pattern)?.is_empty())
    }

    /// The host's branches and tags that doss did not make.
    pub fn other_references(&self) -> Result<Vec<String>> {
        let mut names = self.list(None)?;
        names.retain(|name| !name.starts_with(WAITING) && *name != format!("refs/heads/{BRANCH}"));
        Ok(names)
    }

    fn list(&self, pattern: Option<&str>) -> Result<Vec<String>> {
        let mut git = self.command();
        git.args(["ls-remote", "--refs", "--", &self.url]).args(pattern);
        let listed = program::run_within(&mut git, self.timeout)?;
        Ok(listed.lines().filter_map(|line| Some(line.split_once('\t')?.1.to_owned())).collect())
    }

    /// As last fetched.
    pub fn is_waiting(&self, key: &PublicKey) -> bool {
        self.git.find_reference(&waiting_name(key)).is_ok()
    }

    /// Nothing signs this. It only makes others wait a while, which the host can do anyway.
    pub fn set_waiting(&self, key: &PublicKey, is_waiting: bool) -> Result<()> {
        let (name, mut git) = (waiting_name(key), self.command());
        let (by, empty) = (state::nobody(0)?, self.git.treebuilder(None)?.write()?);
        let commit = self.git.commit(None, &by, &by, "doss\n", &self.git.find_tree(empty)?, &[])?;
        let source = if is_waiting { commit.to_string() } else { String::new() };
        git.args(PUSH).args(["--force", "--", &self.url, &format!("{source}:{name}")]);
        program::run_within(&mut git, self.timeout)?;
        match self.git.find_reference(&name) {
            Ok(mut reference) if !is_waiting => reference.delete()?,
            Err(_) if is_waiting => drop(self.git.reference(&name, commit, true, "")?),
            _ => {}
        }
        Ok(())
    }

    /// The commits after `known`, oldest first, that list a removed device which the next one does
    /// not. Only an attack or a repair leaves any.
    pub fn undone_removals(&self, tip: Option<Oid>, known: Option<Oid>) -> Vec<Oid> {
        /// A stranger must not make this device verify pushes without end.
        const MOST: usize = 16;
        let parent = |commit: &Oid| Some(self.git.find_commit(*commit).ok()?.parent(0).ok()?.id());
        let line = std::iter::successors(tip, parent).take_while(|it| Some(*it) != known);
        let (mut found, mut later) = (Vec::new(), None::<Vec<u8>>);
        for commit in line.take_while(|_| known.is_some()) {
            let marks = small_file(&self.git, commit, REMOVED).unwrap_or_default();
            found.extend(later.is_some_and(|later| !later.starts_with(&marks)).then_some(commit));
            later = Some(marks);
        }
        found.into_iter().rev().take(MOST).collect()
    }

    /// If it has not been fetched, this fetches `more` commits.
    pub fn parent(&mut self, commit: Oid, more: usize) -> Result<Option<Oid>> {
        let parent = |git: &Repository| Some(git.find_commit(commit).ok()?.parent(0).ok()?.id());
        if parent(&self.git).is_none() && self.git.is_shallow() {
            self.fetch_with(Some(format!("--deepen={more}")))?;
        }
        Ok(parent(&self.git))
    }

    /// Fails unless the host's branch is still at `from`.
    pub fn push(&self, from: Option<Oid>, to: Oid) -> Result<()> {
        let (mut git, from) = (self.command(), from.map_or(String::new(), |id| id.to_string()));
        git.args(PUSH);
        git.arg(format!("--force-with-lease=refs/heads/{BRANCH}:{from}"));
        git.args(["--", &self.url, &format!("{to}:refs/heads/{BRANCH}")]);
        program::run_within(&mut git, self.timeout)?;
        Ok(self.git.reference(FETCHED, to, true, "").map(drop)?)
    }

    pub fn encrypted_state(&self, commit: Oid) -> Result<Vec<u8>> {
        small_file(&self.git, commit, STATE)
    }

    pub fn lists_as_removed(&self, commit: Oid, key: &PublicKey) -> bool {
        lists_as_removed(&self.git, commit, key)
    }

    /// Whether `commit` holds exactly the files that its state names.
    pub fn is_whole(&self, commit: Oid, state: &State, roster: &Roster) -> Result<bool> {
        let tree = self.tree(&self.encrypted_state(commit)?, state, roster);
        Ok(tree.ok() == Some(self.git.find_commit(commit)?.tree_id()))
    }

    fn tree(&self, encrypted: &[u8], state: &State, roster: &Roster) -> Result<Oid> {
        let (mut root, file) = (self.git.treebuilder(None)?, FileMode::Blob.into());
        root.insert(STATE, self.git.blob(encrypted)?, file)?;
        let marks = roster.removed_devices.iter().map(|(key, _)| roster::mark_of(key) + "\n");
        root.insert(REMOVED, self.git.blob(String::from_iter(marks).as_bytes())?, file)?;
        let bundles = (1..).zip(&state.bundles).map(|(n, it)| (format!("bundle-{n:05}"), &it.part));
        for (name, part) in bundles.chain([("roster".into(), &state.roster)]) {
            let mut folder = self.git.treebuilder(None)?;
            for (number, blob) in (1..).zip(&part.blobs) {
                folder.insert(format!("{number:05}"), blob.0, file)?;
            }
            root.insert(name, folder.write()?, FileMode::Tree.into())?;
        }
        Ok(root.write()?)
    }

    /// `text` is `state`, signed.
    pub fn commit(
        &self,
        parent: Option<Oid>,
        text: &str,
        state: &State,
        roster: &Roster,
    ) -> Result<Oid> {
        let encrypted = keys::encrypt(&roster.readers(), text.as_bytes(), Vec::new())?;
        let tree = self.git.find_tree(self.tree(&encrypted, state, roster)?)?;
        let parent = parent.map(|id| self.git.find_commit(id)).transpose()?;
        let by = state::nobody(roster::now().try_into()?)?;
        Ok(self.git.commit(None, &by, &by, "doss\n", &tree, &Vec::from_iter(&parent))?)
    }

    /// A file with no name, on the vault's own disk.
    pub fn scratch(&self) -> Result<File> {
        Ok(tempfile::tempfile_in(self.git.path())?)
    }

    pub fn write_part(&self, plain: impl Read) -> Result<Part> {
        let key = Key::generate()?;
        let mut file = keys::encrypt(&[&key.public()], plain, self.scratch()?)?;
        let (size, mut blobs) = (file.stream_position()?, Vec::new());
        file.rewind()?;
        for _ in 0..size.div_ceil(MAX_BLOB_BYTES as u64) {
            let mut bytes = Vec::new();
            (&file).take(MAX_BLOB_BYTES as u64).read_to_end(&mut bytes)?;
            blobs.push(Id(self.git.blob(&bytes)?));
        }
        Ok(Part { key: key.expose(), blobs, size })
    }

    pub fn read_part(&self, part: &Part) -> Result<impl Read + use<>> {
        let mut file = self.scratch()?;
        for id in &part.blobs {
            file.write_all(&blob(&self.git, id.0, MAX_BLOB_BYTES)?)?;
        }
        file.rewind()?;
        Key::parse(&part.key)?.decrypting(std::io::BufReader::new(file))
    }

    /// Drops the files from before `began`, which may hold a forgotten fact.
    pub fn prune_before(&self, began: u64) -> Result<()> {
        let mut config = self.git.config()?;
        if config.get_string(PRUNED).unwrap_or("1".into()) != began.to_string() {
            self.gc(&["-c", "gc.bigPackThreshold=0", "gc", "--prune=now", "--quiet"])?;
            config.set_str(PRUNED, &began.to_string())?;
        }
        Ok(())
    }

    pub fn pack_when_due(&self) -> Result<()> {
        match gc::may_be_due(self.git.path()) {
            true => self.gc(&["gc", "--auto", "--quiet"]),
            false => Ok(()),
        }
    }

    fn gc(&self, words: &[&str]) -> Result<()> {
        program::run_within(self.command().args(words), &self.timeout.for_local_work()).map(drop)
    }
}

/// The host knows no public key, so this tells it only that it is the same device as before.
fn waiting_name(key: &PublicKey) -> String {
    format!("{WAITING}{}", sha256_hex(format!("doss-waiting {key}")))
}

pub fn lists_as_removed(git: &Repository, commit: Oid, key: &PublicKey) -> bool {
    let marks = small_file(git, commit, REMOVED).unwrap_or_default();
    String::from_utf8_lossy(&marks).contains(&roster::mark_of(key))
}

fn small_file(git: &Repository, commit: Oid, name: &str) -> Result<Vec<u8>> {
    let entry = git.find_commit(commit)?.tree()?.get_name(name).map(|entry| entry.id());
    blob(git, entry.with_context(|| format!("it has no {name}"))?, MAX_STATE_BYTES)
}

fn blob(git: &Repository, id: Oid, limit: usize) -> Result<Vec<u8>> {
    let (size, _) = git.odb()?.read_header(id).ok().context("a file of it is missing")?;
    ensure!(size <= limit, "a file of it is too large");
    Ok(git.find_blob(id)?.content().to_owned())
}

//! A vault as a commit holds it. Names and files are judged as those on disk are.

use std::io;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use doss_engine::vault::folder::{Contents, Failure, Kind};
use doss_engine::vault::holds::recorded::HoldRecords;
use doss_engine::vault::holds::{Evidence, Finder};
use doss_engine::vault::save::Read;
use doss_engine::vault::status::{self, Files};
use doss_engine::vault::survey::{Reading, Survey};
use doss_engine::vault::walk::{self, Classified};
use doss_engine::vault::{FACTS, LOCAL, Vault, devices, ledger, rules};
use doss_gate::catalog::Catalog;
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::holds::Cause;
use doss_gate::policy::access::Access;
use doss_gate::policy::{self, Policy};
use doss_gate::{catalog, names};
use git2::{
    ErrorCode, FileMode, ObjectType, Oid, Repository, Tree, TreeEntry, TreeWalkMode, TreeWalkResult,
};

use super::VaultState;

impl VaultState {
    /// The vault at `revision`, by default HEAD. Before the first commit it serves nothing.
    pub fn committed(vault: &Vault, revision: Option<&str>) -> Result<Self> {
        let repository = doss_engine::vault::git::open_history(vault.path()).map_err(|error| {
            anyhow!("cannot read the vault's git history, so only `doss diff --policy FILE` works: {error}")
        })?;
        let unborn = repository.head().is_err_and(|error| error.code() == ErrorCode::UnbornBranch);
        let revision = revision.unwrap_or("HEAD");
        if unborn && revision == "HEAD" {
            return Ok(Self::default());
        }
        let found = repository.revparse_single(revision).and_then(|found| found.peel_to_commit());
        let tree = found.and_then(|commit| commit.tree()).map_err(|error| {
            let why = error.message();
            anyhow!("`{revision}` is not a commit of the vault: {why} — name one, as in HEAD~1")
        })?;
        let device = devices::known_id(vault.path(), &vault.root()?);
        Commit { repository: &repository, tree, device }
            .state((revision == "HEAD").then_some(vault))
            .with_context(|| format!("cannot read the vault at {revision}"))
    }
}

struct Commit<'r> {
    repository: &'r Repository,
    tree: Tree<'r>,
    device: Option<String>,
}

impl Commit<'_> {
    /// `vault` is given if this is its last commit, which no sync may have judged yet.
    fn state(mut self, vault: Option<&Vault>) -> Result<VaultState> {
        let seal = status::status(&mut self).err().unwrap_or_default();
        let policy = rules::parse_policy(&self.contents(policy::PATH));
        let options = policy.as_ref().map(|policy| policy.reading.clone()).unwrap_or_default();
        let evidence =
            Evidence::of_records(HoldRecords::in_tree(self.repository, Some(&self.tree))?);
        let finder =
            policy.as_ref().map(|it| Finder::new(evidence, it, |_| false, Catalog::default));
        let (finder, mut readings) = (finder.unwrap_or_default(), Vec::new());
        let by_name = vault.zip(policy.as_ref().ok()).and_then(|(vault, policy)| {
            let evidence = Evidence::read(vault.path(), &vault.root().ok()?, policy).ok()?;
            Some(Finder::new(evidence, policy, |_| true, || self.fact_names()))
        });
        let by_name = by_name.unwrap_or_default();
        let read = |path: &str, bytes: &[u8]| {
            let reading = Reading::of(&format!("{FACTS}/{path}"), bytes, &options);
            // The other causes may lie in changes that came after the commit.
            let mut unrecorded = by_name.holds_on(path, bytes).0;
            unrecorded.retain(|hold| matches!(hold.cause, Cause::Name | Cause::Typo));
            let mut reading = reading.with_holds(&finder, path, bytes);
            reading.holds.0.extend(unrecorded);
            reading
        };
        match self.folder(FACTS) {
            Ok(facts) => self.read_facts(&facts, "", &read, &mut readings)?,
            Err(Failure::Io(error)) if error.kind() == io::ErrorKind::Other => {
                return Err(error.into());
            }
            // The status has named it, unless there are no facts.
            Err(_) => {}
        }
        let survey = Survey { files: readings.into_iter().collect(), ..Survey::default() };
        drop((finder, by_name));
        Ok(VaultState::new(policy.map(Into::into), survey, seal))
    }

    fn fact_names(&self) -> Catalog<()> {
        let mut paths = Vec::new();
        // A folder that cannot be read fails the reading of the facts.
        let _ = self.folder(FACTS).map(|facts| {
            facts.walk(TreeWalkMode::PreOrder, |folder, entry| {
                let path = folder.to_owned() + &name_of(entry);
                if kind_of(entry) != Kind::Folder && !path.split('/').any(names::is_ignored) {
                    paths.push((path.into(), ()));
                }
                TreeWalkResult::Ok
            })
        });
        paths.into_iter().collect()
    }

    fn read_facts(
        &self,
        tree: &Tree,
        folder: &str,
        read: &dyn Fn(&str, &[u8]) -> Reading,
        readings: &mut Vec<(Box<str>, Reading)>,
    ) -> Result<()> {
        for entry in tree {
            let path = catalog::prefix(folder) + &name_of(&entry);
            let from_root = format!("{FACTS}/{path}");
            let reading = match walk::classify(folder, entry.name_bytes(), kind_of(&entry)) {
                Classified::Ignored => continue,
                Classified::Folder => {
                    self.read_facts(
                        &self.repository.find_tree(entry.id())?,
                        &path,
                        read,
                        readings,
                    )?;
                    continue;
                }
                Classified::Entry(Some(names::Refusal::Attachment)) => {
                    let (size, _) = self.repository.odb()?.read_header(entry.id())?;
                    Reading::of_attachment(&from_root, Ok(size))
                }
                Classified::Entry(Some(refusal)) => {
                    Reading::refused(refusal.diagnostic(&from_root).into())
                }
                Classified::Entry(None) => {
                    read(&path, self.repository.find_blob(entry.id())?.content())
                }
            };
            readings.push((path.into(), reading));
        }
        Ok(())
    }

    fn entry(&self, path: &str) -> Result<(Kind, Oid), Failure> {
        match self.tree.get_path(Path::new(path)) {
            // A commit never holds this device's own state.
            _ if path.split('/').next() == Some(LOCAL) => Err(Failure::Missing),
            _ if path == "." => Ok((Kind::Folder, self.tree.id())),
            Ok(entry) => Ok((kind_of(&entry), entry.id())),
            Err(error) if error.code() == ErrorCode::NotFound => Err(Failure::Missing),
            Err(error) => Err(io::Error::other(error).into()),
        }
    }

    fn folder(&self, path: &str) -> Result<Tree<'_>, Failure> {
        match self.entry(path)? {
            (Kind::Folder, id) => Ok(self.repository.find_tree(id).map_err(io::Error::other)?),
            (Kind::File, _) => Err(io::Error::from(io::ErrorKind::NotADirectory).into()),
            (Kind::Special, _) => Err(Failure::Special),
        }
    }

    fn contents(&self, path: &str) -> rules::Loaded {
        let blob = match self.entry(path)? {
            (Kind::File, id) => self.repository.find_blob(id).map_err(io::Error::other)?,
            (Kind::Folder, _) => return Err(io::Error::from(io::ErrorKind::IsADirectory).into()),
            (Kind::Special, _) => return Err(Failure::Special),
        };
        Ok(Contents { bytes: blob.content().to_owned(), stamp: Default::default() })
    }
}

impl Files for Commit<'_> {
    fn read(&mut self, path: &str, _limit: usize) -> Read {
        match self.contents(path) {
            Ok(contents) => Read::Whole(contents),
            Err(Failure::Missing) => Read::Missing,
            Err(failure) => Read::Refused(failure),
        }
    }

    fn names(&mut self, folder: &str) -> Result<Vec<String>, Failure> {
        Ok(self.folder(folder)?.iter().map(|entry| name_of(&entry)).collect())
    }

    fn operation(&mut self) -> Option<Diagnostic> {
        None
    }

    fn is_checking_out(&mut self) -> bool {
        false
    }

    fn other_causes(&mut self) -> Vec<Diagnostic> {
        let present = |path: &str, failure| match failure {
            Failure::Missing => Vec::new(),
            failure => failure.diagnostic(path).into(),
        };
        let unlistable =
            |path| self.folder(path).map_or_else(|it| present(path, it), |_| Vec::new());
        let mut causes = [FACTS, ledger::FOLDER].map(unlistable).concat();
        let found = self.names(ledger::FOLDER).unwrap_or_default();
        let found = found.iter().filter(|name| !names::is_ignored(name));
        let ledgers = found.map(|name| (name, format!("{}/{name}", ledger::FOLDER)));
        for (name, path) in ledgers
            .map(|(name, path)| (&**name, path))
            .chain([(ledger::LEGACY, ledger::LEGACY.into())])
        {
            causes.extend(match self.contents(&path) {
                _ if !name.strip_suffix(".log").is_some_and(names::is_plain) => {
                    Diagnostic::new(path, Code::Ledger, "this is not a ledger").into()
                }
                Ok(contents) => ledger::validate_text(&path, &contents.bytes),
                Err(failure) => present(&path, failure),
            });
        }
        causes
    }

    fn device_id(&mut self) -> Option<String> {
        self.device.clone()
    }

    fn parse_access(&mut self, _: &rules::Loaded, _: &Policy) -> Result<Access, Vec<Diagnostic>> {
        Ok(Access::default())
    }
}

fn name_of(entry: &TreeEntry) -> String {
    String::from_utf8_lossy(entry.name_bytes()).into_owned()
}

/// A submodule counts as special: the commit does not hold its files.
fn kind_of(entry: &TreeEntry) -> Kind {
    match entry.kind() {
        Some(ObjectType::Tree) => Kind::Folder,
        Some(ObjectType::Blob) if entry.filemode() != i32::from(FileMode::Link) => Kind::File,
        _ => Kind::Special,
    }
}

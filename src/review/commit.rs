//! A vault as a commit holds it. Names and files are judged as those on disk are.

use anyhow::{Context, Result, anyhow};
use git2::{ErrorCode, FileMode, ObjectType, Repository, Tree, TreeEntry};

use super::State;
use crate::disclosure::diagnostic::{Code, Diagnostic};
use crate::disclosure::policy::{self, Policy};
use crate::disclosure::reading::ReadOptions;
use crate::disclosure::{catalog, names};
use crate::vault::devices::{self, Device, Registry};
use crate::vault::folder::{Failure, Kind};
use crate::vault::survey::{Reading, Survey};
use crate::vault::walk::{self, Classified};
use crate::vault::{FACTS, Vault, ledger};

impl State {
    /// The vault at `revision`, by default HEAD. Before the first commit it serves nothing.
    pub fn committed(vault: &Vault, revision: Option<&str>) -> Result<Self> {
        let repository = crate::vault::git::open_history(vault.path()).map_err(|error| {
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
        Commit { repository: &repository, tree }
            .state(device.as_deref())
            .with_context(|| format!("cannot read the vault at {revision}"))
    }
}

struct Commit<'r> {
    repository: &'r Repository,
    tree: Tree<'r>,
}

impl<'r> Commit<'r> {
    fn state(&self, device: Option<&str>) -> Result<State> {
        let mut seal = Vec::new();
        let policy = match self.tree.get_name(policy::PATH) {
            Some(entry) => self.file(policy::PATH, &entry)?.map_err(Vec::from),
            None => Err(Failure::Missing.diagnostic(policy::PATH).into()),
        };
        for name in self.tree.iter().map(|entry| name_of(&entry)) {
            if names::is_conflict_copy_of(&name, "policy") {
                seal.push(Diagnostic::new(name, Code::Conflict, "a conflict copy of the policy"));
            }
        }

        let mut registry = Registry::default();
        for (name, bytes) in self.files_in(devices::FOLDER, &mut seal)? {
            registry.devices.extend(Device::parse(&name, &bytes).map_err(|bad| seal.push(bad)));
        }
        seal.extend(device.and_then(|id| registry.deactivation(id)));

        for (name, bytes) in self.files_in(ledger::FOLDER, &mut seal)? {
            let path = format!("{}/{name}", ledger::FOLDER);
            match name.strip_suffix(".log").is_some_and(names::is_plain) {
                true => seal.extend(ledger::validate_text(&path, &bytes)),
                false => seal.push(Diagnostic::new(path, Code::Ledger, "this is not a ledger")),
            }
        }
        if let Some(entry) = self.tree.get_name(ledger::LEGACY) {
            let file = self.file(ledger::LEGACY, &entry)?;
            seal.extend(
                file.map_or_else(Vec::from, |bytes| ledger::validate_text(ledger::LEGACY, &bytes)),
            );
        }

        let policy = policy.and_then(|bytes| Policy::parse(&bytes));
        let options = policy.as_ref().map(|policy| policy.reading.clone()).unwrap_or_default();
        let mut readings = Vec::new();
        if let Some(facts) = self.folder(FACTS, &mut seal)? {
            self.read_facts(&facts, "", &options, &mut readings)?;
        }
        let survey = Survey { files: readings.into_iter().collect(), problems: Vec::new() };
        Ok(State::new(policy, survey, seal))
    }

    fn read_facts(
        &self,
        tree: &Tree,
        folder: &str,
        options: &ReadOptions,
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
                        options,
                        readings,
                    )?;
                    continue;
                }
                Classified::Entry(Some(refusal)) => {
                    Reading::refused(refusal.diagnostic(&from_root).into())
                }
                Classified::Entry(None) => Reading::of(
                    &from_root,
                    self.repository.find_blob(entry.id())?.content(),
                    options,
                ),
            };
            readings.push((path.into(), reading));
        }
        Ok(())
    }

    /// A folder of the root. Something else in its place seals the vault.
    fn folder(&self, name: &str, seal: &mut Vec<Diagnostic>) -> Result<Option<Tree<'r>>> {
        let Some(entry) = self.tree.get_name(name) else { return Ok(None) };
        if kind_of(&entry) != Kind::Folder {
            seal.push(Diagnostic::new(name, Code::Read, "this is not a folder"));
            return Ok(None);
        }
        Ok(Some(self.repository.find_tree(entry.id())?))
    }

    /// The names and contents of the files in a folder of the root that may hold nothing else.
    fn files_in(&self, folder: &str, seal: &mut Vec<Diagnostic>) -> Result<Vec<(String, Vec<u8>)>> {
        let mut files = Vec::new();
        for entry in self.folder(folder, seal)?.iter().flatten() {
            let name = name_of(&entry);
            if !names::is_ignored(&name) {
                match self.file(&format!("{folder}/{name}"), &entry)? {
                    Ok(bytes) => files.push((name, bytes)),
                    Err(problem) => seal.push(problem),
                }
            }
        }
        Ok(files)
    }

    /// The outer error is git's, and the inner one the vault's.
    fn file(&self, path: &str, entry: &TreeEntry) -> Result<Result<Vec<u8>, Diagnostic>> {
        Ok(match kind_of(entry) {
            Kind::File => Ok(self.repository.find_blob(entry.id())?.content().to_owned()),
            Kind::Folder => Err(Diagnostic::new(path, Code::Read, "this is a folder")),
            Kind::Special => Err(Failure::Special.diagnostic(path)),
        })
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

//! Brings a folder of notes into `self/`, byte for byte. All is judged before anything is written.

mod copy;
mod duplicates;
mod settings;
mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::AtomicUsize;

use anyhow::{Context, Result, anyhow, ensure};
use doss_engine::lint::exposure::Exposure;
use doss_engine::vault::folder::{Failure, Folder};
use doss_engine::vault::holds::Finder;
use doss_engine::vault::survey::{Reading, Survey};
use doss_engine::vault::{FACTS, Vault, check};
use doss_gate::catalog::Catalog;
use doss_gate::decision::Gate;
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::fact::frontmatter::{self, Unlisted};
use doss_gate::policy::Level;
use doss_gate::policy::reading::ReadOptions;
use doss_gate::topic::Topic;
use doss_gate::{fact, names};
use jiff::Timestamp;
use rayon::prelude::*;
use source::Note;

use crate::edit::PolicyFile;
use crate::owner::amend::Amendment;

/// What an import would do. The paths of notes are relative to their folder, and sorted.
pub struct Plan {
    /// In `self/`.
    pub folder: String,
    pub notes: Vec<Note>,
    /// The number of notes that the vault already has.
    pub unchanged: usize,
    /// The keys to list, each with the number of notes that need it.
    pub keys: BTreeMap<String, usize>,
    /// The keys that are not to be listed, each with the reason.
    pub refused_keys: BTreeMap<String, String>,

    pub hidden: Vec<String>,
    pub commented: Vec<String>,
    /// Sorted by reason.
    pub left_out: Vec<LeftOut>,
    pub gains: Vec<Gain>,
    /// Of the policy that all this was judged by.
    policy_hash: String,
    /// That policy with the new settings, if there are any.
    edited: Option<PolicyFile>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    AppFolder,
    Ignored,
    Attachment,
    Link,
    ConflictCopy,
    Template,
    NoBody,
    Differs,
    Duplicate,
    Faulty,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct LeftOut {
    pub reason: Reason,
    pub path: String,
    /// Follows the path on its line.
    pub detail: Option<String>,
}

/// The numbers of notes that a group would get.
pub struct Gain {
    pub group: String,
    pub full: usize,
    pub rough: usize,
}

/// A note that the vault lacks.
struct Candidate {
    note: Note,
    /// Where it would lie in `self/`.
    path: String,
    /// Those that it needs listed, and that the policy does not list yet.
    keys: Vec<Unlisted>,
}

impl LeftOut {
    fn faulty(path: &str, problem: &Diagnostic) -> Self {
        let detail = Diagnostic { path: String::new(), ..problem.clone() }.to_string();
        Self { reason: Reason::Faulty, path: path.to_owned(), detail: Some(detail) }
    }
}

impl Plan {
    pub fn new(vault: &Vault, dir: &Path, topic: &str) -> Result<Self> {
        let unreadable = || format!("cannot read the folder {}", dir.display());
        let source = Folder::open_root(dir).with_context(unreadable)?;
        vault.keep_apart(dir)?;
        let root = vault.root()?;
        // Not locked yet, since the owner may take long to answer.
        let file = Amendment::open(vault, true)?.finish();
        let policy = &file.policy;
        let surveys = Survey::of_areas(vault, &root, Some(policy));
        let existing = &surveys[0].files;
        let folder = folder_for(topic, &root, existing)?;
        let (notes, left_out) = source::read(&source, &folder).with_context(unreadable)?;
        let mut plan = Self {
            folder,
            notes: Vec::new(),
            unchanged: 0,
            keys: BTreeMap::new(),
            refused_keys: BTreeMap::new(),

            hidden: Vec::new(),
            commented: Vec::new(),
            left_out,
            gains: Vec::new(),
            policy_hash: policy.hash.clone(),
            edited: None,
        };
        let candidates = plan.keep_new(&root, existing, notes, &policy.reading);
        let needed = Vec::from_iter(candidates.iter().flat_map(|candidate| &candidate.keys));
        let allowed = settings::allowed(&root, &surveys, &policy.reading, &needed);
        let finder = Finder::new(surveys[0].evidence.clone(), policy, |_| false, Catalog::default);
        let exposure = Exposure::new(policy, Timestamp::now());
        let (candidates, readings) =
            plan.keep_sound(candidates, existing, &allowed, &finder, &exposure);

        plan.keys = settings::count(candidates.iter().flat_map(|candidate| &candidate.keys));
        plan.refused_keys = allowed.refused_keys;
        plan.gains = gains(&exposure, &candidates, &readings);
        for (Candidate { note, .. }, reading) in candidates.into_iter().zip(readings) {
            plan.hidden.extend((!reading.is_servable()).then(|| note.path.clone()));
            plan.commented.extend(reading.outline.has_comments.then(|| note.path.clone()));
            plan.notes.push(note);
        }
        plan.left_out.sort();
        plan.edited = settings::add(&file, plan.keys.keys())?;
        Ok(plan)
    }

    /// Saves the policy first, so that no note is ever read without it.
    pub fn carry_out(&self, vault: &Vault, copied: &AtomicUsize) -> Result<()> {
        let amendment = Amendment::open(vault, false)?;
        ensure!(
            amendment.file.policy.hash == self.policy_hash,
            "the policy has changed, so nothing was imported — run this again"
        );
        self.edited.as_ref().map_or(Ok(()), |edited| amendment.save(edited))?;
        amendment.finish();
        copy::copy(&vault.root()?, &self.folder, &self.notes, copied)
    }

    /// The notes that the vault lacks, and whose place in it is free.
    fn keep_new(
        &mut self,
        root: &Folder,
        existing: &Catalog<Reading>,
        notes: Vec<Note>,
        options: &ReadOptions,
    ) -> Vec<Candidate> {
        let duplicates = duplicates::find(root, existing, &self.folder, &notes);
        let sort = |note: Note| {
            if let Some(there) = duplicates.get(&note.path) {
                let detail = Some(format!(": {FACTS}/{there}"));
                return Err(Some(LeftOut { reason: Reason::Duplicate, path: note.path, detail }));
            }
            let path = format!("{}/{}", self.folder, note.path);
            let mut folders = path.match_indices('/').map(|(slash, _)| &path[..slash]);
            let is_blocked = folders.any(|folder| existing.get(folder).is_some())
                || existing.beneath(&path).next().is_some();
            if existing.get(&path).is_none() && !is_blocked {
                let mut keys = frontmatter::keys_to_list(&note.bytes);
                keys.retain(|it| !options.lists(&it.key));
                return Ok(Candidate { note, path, keys });
            }
            let there = root.read(format!("{FACTS}/{path}"), fact::MAX_BYTES);
            let differs = !there.is_ok_and(|there| there.bytes == note.bytes);
            Err(differs.then_some(LeftOut {
                reason: Reason::Differs,
                path: note.path,
                detail: None,
            }))
        };
        let mut candidates = Vec::with_capacity(notes.len());
        for sorted in notes.into_par_iter().map(sort).collect::<Vec<_>>() {
            match sorted {
                Ok(candidate) => candidates.push(candidate),
                Err(Some(left_out)) => self.left_out.push(left_out),
                Err(None) => self.unchanged += 1,
            }
        }
        candidates
    }

    /// The candidates that would pass `check`, and how each reads.
    fn keep_sound(
        &mut self,
        candidates: Vec<Candidate>,
        existing: &Catalog<Reading>,
        allowed: &settings::Allowed,
        finder: &Finder,
        exposure: &Exposure,
    ) -> (Vec<Candidate>, Vec<Reading>) {
        let paths =
            existing.iter().map(|(path, _)| path).chain(candidates.iter().map(|it| &*it.path));
        let neighbours: Catalog<()> = paths.map(|path| (path.into(), ())).collect();
        let judge = |candidate: Candidate| {
            let Candidate { note, path, .. } = &candidate;
            let reading = Reading::of(&format!("{FACTS}/{path}"), &note.bytes, &allowed.options);
            let reading = finder.attach(path, &note.bytes, reading);
            let mut problems = reading.problems.clone();
            problems.extend(check::against_policy(exposure, path, &reading, &neighbours));
            let is_template = || {
                [&b"{{"[..], b"<%"].iter().any(|it| memchr::memmem::find(&note.bytes, it).is_some())
            };
            let plain = |reason, detail| Err(LeftOut { reason, path: note.path.clone(), detail });
            match problems.iter().find(|problem| problem.is_error()) {
                Some(problem) if problem.code == Code::Empty => plain(Reason::NoBody, None),
                Some(problem) if problem.code == Code::Yaml && is_template() => {
                    plain(Reason::Template, None)
                }
                Some(problem) => Err(LeftOut::faulty(&note.path, problem)),
                None => Ok((candidate, reading)),
            }
        };
        let judged: Vec<_> = candidates.into_par_iter().map(judge).collect();
        judged.into_iter().filter_map(|it| it.map_err(|why| self.left_out.push(why)).ok()).unzip()
    }
}

/// The folder in `self/` for `typed`, spelt as the vault already has it, or else as it was typed.
fn folder_for(typed: &str, root: &Folder, existing: &Catalog<Reading>) -> Result<String> {
    let topic = Topic::parse(typed).map_err(|why| anyhow!("`{typed}` is not a topic: {why}"))?;
    let depth = topic.lineage().count();
    let mut parts = Vec::from_iter(typed.trim().trim_end_matches('/').split('/').map(str::trim));
    parts.drain(..parts.len().saturating_sub(depth));
    ensure!(
        Topic::of_folder(&parts.join("/")) == topic
            && !parts.iter().any(|it| names::is_ignored(it)),
        "`{typed}` cannot be a folder in {FACTS}/ — choose a plain name, such as `notes`"
    );
    let folders = existing
        .iter()
        .filter_map(|(path, _)| Some(&path[..path.match_indices('/').nth(depth - 1)?.0]));
    let mut spellings = BTreeSet::from_iter(folders);
    spellings.retain(|folder| Topic::of_folder(folder) == topic);
    let as_typed = parts.join("/");
    let other = spellings.first().filter(|_| !spellings.contains(&*as_typed));
    let folder = other.map_or(as_typed, |&other| other.to_owned());
    match root.folder(format!("{FACTS}/{folder}")) {
        Ok(_) | Err(Failure::Missing) => Ok(folder),
        Err(failure) => {
            Err(anyhow!("cannot use {FACTS}/{folder}: {}", std::io::Error::from(failure)))
        }
    }
}

fn gains(exposure: &Exposure, candidates: &[Candidate], readings: &[Reading]) -> Vec<Gain> {
    let servable = candidates.iter().zip(readings);
    let servable = servable.filter(|(_, it)| it.is_servable());
    let topics: Vec<_> = servable.map(|(candidate, _)| Topic::of_file(&candidate.path)).collect();
    let count =
        |gate: &Gate, level| topics.iter().filter(|topic| gate.level(topic) == level).count();
    let gains = exposure.groups().map(|(group, gate)| Gain {
        group: group.name.clone(),
        full: count(&gate, Level::Full),
        rough: count(&gate, Level::Rough),
    });
    gains.filter(|gain| gain.full + gain.rough > 0).collect()
}

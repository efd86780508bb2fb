//! Decides what becomes of each note.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::convert::Infallible;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use doss_engine::progress::Progress;
use doss_engine::vault::folder::{Failure, Folder};
use doss_engine::vault::lint::exposure::Exposure;
use doss_engine::vault::survey::{Reading, Survey};
use doss_engine::vault::{FACTS, Vault};
use doss_gate::catalog::Catalog;
use doss_gate::decision::{self, Gate};
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::fact::{self, Summary};
use doss_gate::holds::Holds;
use doss_gate::names;
use doss_gate::policy::Level;
use doss_gate::topic::Topic;
use jiff::Timestamp;

use super::departures::{self, Departures, split};
use super::places::{self, Place};
use super::record::{ImportRecord, Imported, SourceVersion};
use super::source::{self, Listing, SourceNote};
use super::{
    CopyMove, Gain, LeftOut, Plan, SkipReason, Transfer, counter, doubts, orphans, settings,
};
use crate::edit::PolicyFile;
use crate::owner::policy_update::PolicyUpdate;

/// A plan whose doubts are still open.
pub struct OpenPlan {
    plan: Plan,
    root: Folder,
    file: PolicyFile,
    /// Of `self/`.
    existing: Survey,
}

impl OpenPlan {
    /// With `restores`, a note that the owner took out of the vault is copied again.
    pub fn new(
        vault: &Vault,
        dir: &Path,
        topic: &str,
        restores: bool,
        progress: &Progress,
    ) -> Result<Self> {
        let unreadable =
            |why| anyhow!("cannot read the folder {}: {why} — check the path", dir.display());
        let source = Folder::open_root(dir).map_err(unreadable)?;
        vault.keep_apart(dir)?;
        let (root, dir) = (vault.root()?, dir.canonicalize().map_err(unreadable)?);
        // Not locked yet, since the owner may take long to answer.
        let file = PolicyUpdate::open(vault, true)?.finish();
        let existing = Survey::of_area(vault, &root, FACTS, Some(&file.policy));
        let folder = folder_for(topic, &root, &existing.files)?;
        let record = ImportRecord::load(&root, &folder)?;

        let Listing { paths, mut left_out } = Listing::of(&source, &dir, &folder)?;
        let (options, count) = (&file.policy.reading, counter(progress, "reading", paths.len()));
        let is_settled = |key: &str| options.lists(key) && !record.has_accepted_key(key);
        let notes = source::read(&source, &paths, |path, bytes| {
            count();
            SourceNote::of(path, bytes, options, is_settled)
        });
        let notes = Vec::from_iter(
            notes.into_iter().filter_map(|it| it.map_err(|why| left_out.push(why)).ok()),
        );

        let (transfers, keys, refused_keys, set_aside, moves, orphans, gains) = Default::default();
        let mut plan = Plan {
            folder,
            transfers,
            unchanged: 0,
            keys,
            refused_keys,
            set_aside,
            moves,
            orphans,
            left_out,
            gains,
            is_shared: false,
            source,
            from: dir.to_string_lossy().into_owned(),
            records: [record.clone(), record],
            policy_hash: file.policy.hash.clone(),
            edited: None,
        };
        let Departures { moved, deleted } =
            departures::find(&mut plan, (&root, &existing.files), (&paths, &notes));
        plan.orphans = orphans::among(deleted, &existing, &file.policy);
        let record = (&*plan.folder, &plan.records[1]);
        let places = places::find((vault, &root), &existing.files, record, &notes)?;
        let mut draft = Self { plan, root, file, existing };
        for (note, place) in notes.into_iter().zip(places) {
            match moved.get(&note.path) {
                Some(old) => draft.follow(old, note, place, restores),
                None => draft.sort(note, place, restores),
            }
        }
        Ok(draft)
    }

    /// Each property that the owner has yet to judge, with the notes that have it.
    pub fn doubts(&self) -> BTreeMap<String, Vec<String>> {
        let mut doubts = BTreeMap::<_, Vec<_>>::new();
        for Transfer { note, .. } in &self.plan.transfers {
            for doubt in note.doubts.difference(&self.plan.records[1].accepted) {
                doubts.entry(doubt.clone()).or_default().push(note.path.clone());
            }
        }
        doubts
    }

    /// Takes the owner's word that this property does not mean "private".
    pub fn accept(&mut self, property: String) {
        self.plan.records[1].accepted.insert(property);
    }

    pub fn finish(self) -> Result<Plan> {
        let Self { mut plan, root, file, existing } = self;
        let accepted = &plan.records[1].accepted;
        let waiting = plan.transfers.extract_if(.., |it| !it.note.doubts.is_subset(accepted));
        for Transfer { note, replaces, .. } in waiting {
            let detail = note.doubts.difference(accepted).next().map(|it| format!(": `{it}`"));
            plan.left_out.push(LeftOut::new(SkipReason::Doubtful, &note.path, detail));
            plan.set_aside.extend(replaces.map(|_| note.path));
        }

        let sound = plan.transfers.iter().filter(|it| it.note.summary.is_ok());
        let needed = Vec::from_iter(sound.flat_map(|it| &it.note.keys));
        plan.refused_keys =
            settings::refused(&root, &existing.files, &file.policy.reading, &needed);
        let left = HashSet::<_>::from_iter(plan.moves.values().map(|it| &*it.from));
        let staying = existing.files.iter().map(|(path, _)| path).filter(|it| !left.contains(it));
        let coming = plan.transfers.iter().map(|it| &*it.place);
        let paths = staying.chain(coming).chain(plan.moves.values().map(|it| &*it.to));
        let neighbours: Catalog<()> = paths.map(|path| (path.into(), ())).collect();
        let mut transfers = std::mem::take(&mut plan.transfers);
        transfers.retain_mut(|Transfer { note, place, replaces }| {
            if let Some(refused) =
                note.keys.iter().find(|it| plan.refused_keys.contains_key(&it.key))
            {
                let message = format!("unknown frontmatter key `{}`", refused.key);
                note.summary = Err(Diagnostic::new("", Code::Field, message).into());
            }
            let clash = decision::clash(FACTS, &neighbours, place, &Topic::of_file(place));
            // A faulty edit may have been meant to hide something, so it replaces the old text.
            let problem = note.summary.as_ref().err().map(|it| &**it).or(clash.as_ref());
            let problem = problem.filter(|it| replaces.is_none() || it.code == Code::Size);
            plan.left_out.extend(problem.map(|problem| match problem.code {
                Code::Yaml if note.has_placeholders => {
                    LeftOut::new(SkipReason::Template, &note.path, None)
                }
                _ => LeftOut::faulty(&note.path, problem),
            }));
            plan.set_aside.extend(problem.and(replaces.as_ref()).map(|_| note.path.clone()));
            problem.is_none()
        });

        let sound = transfers.iter().filter(|it| it.note.summary.is_ok());
        plan.keys = settings::count(sound.flat_map(|it| &it.note.keys));
        plan.edited = settings::add(&file, plan.keys.keys())?;
        plan.transfers = transfers;
        let exposure = Exposure::new(&file.policy, Timestamp::now());
        plan.is_shared = is_shared(&exposure, &plan);
        plan.gains = gains(&exposure, (&existing, &neighbours), &plan);
        plan.left_out.sort();
        plan.set_aside.sort();
        Ok(plan)
    }

    /// Sorts a note that was at `old` in the app, and has its copy move with it.
    fn follow(&mut self, old: &str, note: SourceNote, place: Place, restores: bool) {
        let path = note.path.clone();
        let [usual, to] = [old, &path].map(|path| format!("{}/{path}", self.plan.folder));
        match &place {
            // The owner gave the copy a place of its own, and the note has only a new name.
            Place::Taken(from, Some(_)) if *from != usual && split(old).0 == split(&path).0 => {
                return self.sort(note, place, restores);
            }
            Place::Taken(from, Some(_)) => {
                let moved = (*from != to).then(|| CopyMove { from: from.clone(), to: to.clone() });
                self.plan.moves.extend(moved.map(|it| (path.clone(), it)));
                self.sort(note, place, restores);
            }
            _ => self.sort(note, Place::Removed(to.clone()), restores),
        }
        if let Some(transfer) = self.plan.transfers.last_mut().filter(|it| it.note.path == path) {
            transfer.place.clone_from(&to);
        }
        self.plan.records[1].notes.entry(path).and_modify(|imported| imported.place = to);
    }

    fn sort(&mut self, note: SourceNote, place: Place, restores: bool) {
        let (reason, detail) = match place {
            Place::Taken(place, Some(there)) => return self.compare(note, place, there),
            Place::Free(place) => return self.add(note, place, None),
            Place::Removed(place) if restores => return self.add(note, place, None),
            Place::Removed(_) => (SkipReason::Removed, None),
            Place::Taken(_, None) => (SkipReason::Differs, None),
            Place::Duplicate(there) => (SkipReason::Duplicate, Some(format!(": {FACTS}/{there}"))),
        };
        self.plan.left_out.push(LeftOut::new(reason, &note.path, detail));
    }

    fn add(&mut self, note: SourceNote, place: String, replaces: Option<SourceVersion>) {
        self.plan.transfers.push(Transfer { note, place, replaces });
    }

    /// `there` is the file at `place`.
    fn compare(&mut self, mut note: SourceNote, place: String, there: SourceVersion) {
        let Plan { records: [_, record], from, .. } = &mut self.plan;
        // Another folder may have a note of the same name, which is then no new version.
        let is_ours =
            |it: &&mut Imported| it.from == *from || !Path::new(&it.from).join(&note.path).exists();
        let mut imported = record.notes.get_mut(&note.path).filter(is_ours);
        imported.iter_mut().for_each(|it| it.place.clone_from(&place));
        let last = imported.and_then(|it| it.version.as_ref()).map(|it| it.sha256.clone());
        if there.sha256 == note.sha256 {
            let imported =
                Imported { from: from.clone(), place, version: Some(there), is_gone: false };
            record.notes.insert(note.path, imported);
            self.plan.unchanged += 1;
            return;
        } else if last.as_ref() == Some(&note.sha256) {
            self.plan.unchanged += 1;
            return;
        }
        // What the vault's copy says already is no new doubt.
        let old = self.root.read(format!("{FACTS}/{place}"), fact::MAX_BYTES).map(|it| it.bytes);
        note.doubts = &note.doubts - &doubts::of(&old.unwrap_or_default(), |_| false);
        if last.as_ref() == Some(&there.sha256) {
            return self.add(note, place, Some(there));
        }
        let old = self.existing.files.get(&place).and_then(|reading| reading.summary.as_ref().ok());
        let hides_more = match (&note.summary, old) {
            (Ok(new), Some(old)) => {
                !note.doubts.is_subset(&record.accepted) || hides_more(new, old)
            }
            _ => false,
        };
        self.plan.set_aside.extend((last.is_some() && hides_more).then(|| note.path.clone()));
        self.plan.left_out.push(LeftOut::new(SkipReason::Differs, &note.path, None));
    }
}

fn hides_more(new: &Summary, old: &Summary) -> bool {
    !old.is_suggested()
        && (new.is_suggested() || new.tags().any(|tag| old.tags().all(|it| it != tag)))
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

fn is_shared(exposure: &Exposure, plan: &Plan) -> bool {
    let set_aside = plan.set_aside.iter().filter_map(|path| plan.records[1].notes.get(path));
    let places = (plan.transfers.iter().map(|it| &it.place))
        .chain(plan.moves.values().flat_map(|it| [&it.from, &it.to]))
        .chain(set_aside.map(|it| &it.place));
    let topics = Vec::from_iter(places.map(|place| Topic::of_file(place)));
    exposure.groups().any(|(_, gate)| topics.iter().any(|topic| gate.level(topic) > Level::No))
}

/// Holds are found only once a note is in the vault, so this is the most that anyone gains.
fn gains(
    exposure: &Exposure,
    (existing, neighbours): (&Survey, &Catalog<()>),
    plan: &Plan,
) -> Vec<Gain> {
    let level = |gate: &Gate, Transfer { note, place, replaces }: &Transfer| {
        let summary = note.summary.clone().map_err(|problem| problem.code);
        let summary = || Ok::<_, Infallible>(summary.map(|it| (it, Holds::default())));
        let Ok(verdict) = gate.judge(neighbours, place, summary);
        let level = verdict.offer()?.level();
        let former = plan.moves.get(&note.path).map_or(place, |moved| &moved.from);
        let had = replaces.as_ref().and_then(|_| existing.verdict(gate, former).offer());
        had.is_none_or(|had| had.level() < level).then_some(level)
    };
    let gains = exposure.groups().map(|(group, gate)| {
        let levels = Vec::from_iter(plan.transfers.iter().filter_map(|it| level(&gate, it)));
        let full = levels.iter().filter(|level| **level == Level::Full).count();
        Gain { group: group.name.clone(), full, rough: levels.len() - full }
    });
    gains.filter(|gain| gain.full + gain.rough > 0).collect()
}

//! Decides what becomes of each note.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::convert::Infallible;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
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

use super::places::{self, Place};
use super::record::{Imported, Record, Version};
use super::source::{self, Listing, Note};
use super::{Gain, LeftOut, Plan, Reason, Transfer, counter, doubts, settings};
use crate::edit::PolicyFile;
use crate::owner::update::PolicyUpdate;

/// A plan whose doubts are still open.
pub struct Draft {
    plan: Plan,
    root: Folder,
    file: PolicyFile,
    existing: Catalog<Reading>,
}

impl Draft {
    /// With `restores`, a note that the owner took out of the vault is copied again.
    pub fn new(
        vault: &Vault,
        dir: &Path,
        topic: &str,
        restores: bool,
        progress: &Progress,
    ) -> Result<Self> {
        let unreadable = || format!("cannot read the folder {}", dir.display());
        let source = Folder::open_root(dir).with_context(unreadable)?;
        vault.keep_apart(dir)?;
        let (root, dir) = (vault.root()?, dir.canonicalize().with_context(unreadable)?);
        // Not locked yet, since the owner may take long to answer.
        let file = PolicyUpdate::open(vault, true)?.finish();
        let existing = Survey::of_area(vault, &root, FACTS, Some(&file.policy)).files;
        let folder = folder_for(topic, &root, &existing)?;
        let record = Record::load(&root, &folder)?;

        let Listing { paths, mut left_out } = Listing::of(&source, &dir, &folder)?;
        let (options, count) = (&file.policy.reading, counter(progress, "reading", paths.len()));
        let is_settled = |key: &str| options.lists(key) && !record.has_accepted_key(key);
        let notes = source::read(&source, &paths, |path, bytes| {
            count();
            Note::of(path, bytes, options, is_settled)
        });
        let notes = Vec::from_iter(
            notes.into_iter().filter_map(|it| it.map_err(|why| left_out.push(why)).ok()),
        );
        let places = places::find((vault, &root), &existing, (&folder, &record), &notes)?;

        let (transfers, keys, refused_keys, set_aside, orphans, gains) = Default::default();
        let plan = Plan {
            folder,
            transfers,
            unchanged: 0,
            keys,
            refused_keys,
            set_aside,
            orphans,
            left_out,
            gains,
            source,
            from: dir.to_string_lossy().into_owned(),
            records: [record.clone(), record],
            policy_hash: file.policy.hash.clone(),
            edited: None,
        };
        let mut draft = Self { plan, root, file, existing };
        draft.find_departed(&paths);
        for (note, place) in notes.into_iter().zip(places) {
            draft.sort(note, place, restores);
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
            plan.left_out.push(LeftOut::new(Reason::Doubtful, &note.path, detail));
            plan.set_aside.extend(replaces.map(|_| note.path));
        }

        let sound = plan.transfers.iter().filter(|it| it.note.summary.is_ok());
        let needed = Vec::from_iter(sound.flat_map(|it| &it.note.keys));
        plan.refused_keys = settings::refused(&root, &existing, &file.policy.reading, &needed);
        let paths =
            existing.iter().map(|(path, _)| path).chain(plan.transfers.iter().map(|it| &*it.place));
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
                    LeftOut::new(Reason::Template, &note.path, None)
                }
                _ => LeftOut::faulty(&note.path, problem),
            }));
            plan.set_aside.extend(problem.and(replaces.as_ref()).map(|_| note.path.clone()));
            problem.is_none()
        });

        let sound = transfers.iter().filter(|it| it.note.summary.is_ok());
        plan.keys = settings::count(sound.flat_map(|it| &it.note.keys));
        plan.edited = settings::add(&file, plan.keys.keys())?;
        plan.gains = gains(&Exposure::new(&file.policy, Timestamp::now()), &neighbours, &transfers);
        plan.transfers = transfers;
        plan.left_out.sort();
        plan.set_aside.sort();
        Ok(plan)
    }

    /// Looks at the copies of earlier imports whose notes are not among `paths` any more.
    fn find_departed(&mut self, paths: &[String]) {
        let Plan { records: [record, _], left_out, set_aside, orphans, from, source, .. } =
            &mut self.plan;
        let hidden = left_out.iter().filter(|it| it.reason == Reason::HiddenByApp);
        let hidden: HashSet<_> = hidden.map(|it| &*it.path).collect();
        // A note is often hidden by moving it into a folder that the app hides.
        let name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
        let hidden_names: HashSet<_> = hidden.iter().map(|path| name(path)).collect();
        let hidden_texts = LazyCell::new(|| -> HashSet<_> {
            hidden.iter().filter_map(|path| Some(Version::at(source, path)?.sha256)).collect()
        });
        for (path, imported) in
            record.notes.iter().filter(|(it, _)| paths.binary_search(it).is_err())
        {
            let mut lineage =
                std::iter::successors(Some(&**path), |it| Some(it.rsplit_once('/')?.0));
            if imported.version.is_none() || self.existing.get(&imported.place).is_none() {
                continue;
            } else if lineage.any(|it| hidden.contains(it))
                || (imported.from == *from && hidden_names.contains(&name(path)))
                || imported
                    .version
                    .as_ref()
                    .is_some_and(|it| it.size > 0 && hidden_texts.contains(&it.sha256))
            {
                set_aside.push(path.clone());
            } else if imported.from == *from {
                orphans.push(imported.place.clone());
            }
        }
    }

    fn sort(&mut self, note: Note, place: Place, restores: bool) {
        let (reason, detail) = match place {
            Place::Taken(place, Some(there)) => return self.compare(note, place, there),
            Place::Free(place) => return self.add(note, place, None),
            Place::Removed(place) if restores => return self.add(note, place, None),
            Place::Removed(_) => (Reason::Removed, None),
            Place::Taken(_, None) => (Reason::Differs, None),
            Place::Duplicate(there) => (Reason::Duplicate, Some(format!(": {FACTS}/{there}"))),
        };
        self.plan.left_out.push(LeftOut::new(reason, &note.path, detail));
    }

    fn add(&mut self, note: Note, place: String, replaces: Option<Version>) {
        self.plan.transfers.push(Transfer { note, place, replaces });
    }

    /// `there` is the file at `place`.
    fn compare(&mut self, mut note: Note, place: String, there: Version) {
        let Plan { records: [_, record], from, .. } = &mut self.plan;
        // Another folder may have a note of the same name, which is then no new version.
        let is_ours =
            |it: &&mut Imported| it.from == *from || !Path::new(&it.from).join(&note.path).exists();
        let mut imported = record.notes.get_mut(&note.path).filter(is_ours);
        imported.iter_mut().for_each(|it| it.place.clone_from(&place));
        let last = imported.and_then(|it| it.version.as_ref()).map(|it| it.sha256.clone());
        if there.sha256 == note.sha256 {
            let imported = Imported { from: from.clone(), place, version: Some(there) };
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
        let old = self.existing.get(&place).and_then(|reading| reading.summary.as_ref().ok());
        let hides_more = match (&note.summary, old) {
            (Ok(new), Some(old)) => {
                !note.doubts.is_subset(&record.accepted) || hides_more(new, old)
            }
            _ => false,
        };
        self.plan.set_aside.extend((last.is_some() && hides_more).then(|| note.path.clone()));
        self.plan.left_out.push(LeftOut::new(Reason::Differs, &note.path, None));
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

fn gains(exposure: &Exposure, neighbours: &Catalog<()>, transfers: &[Transfer]) -> Vec<Gain> {
    let level = |gate: &Gate, Transfer { note, place, .. }: &Transfer| {
        let summary = note.summary.clone().map_err(|problem| problem.code);
        let summary = || Ok::<_, Infallible>(summary.map(|it| (it, Holds::default())));
        let Ok(verdict) = gate.judge(neighbours, place, summary);
        verdict.offer().map(|offer| offer.level())
    };
    let gains = exposure.groups().map(|(group, gate)| {
        let levels = Vec::from_iter(transfers.iter().filter_map(|it| level(&gate, it)));
        let full = levels.iter().filter(|level| **level == Level::Full).count();
        Gain { group: group.name.clone(), full, rough: levels.len() - full }
    });
    gains.filter(|gain| gain.full + gain.rough > 0).collect()
}

//! Each version of one fact: what it said, who could see it, and who read it.

mod kept;
mod lineage;
mod readers;
mod renames;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;

use anyhow::Result;
use doss_engine::compare::{self, Someone};
use doss_engine::vault::ledger::{Entry, Snapshot};
use doss_engine::vault::{FACTS, Vault, git, rules, time};
use doss_gate::catalog::Catalog;
use doss_gate::decision::Gate;
use doss_gate::fact::Fact;
use doss_gate::fact::owners_copy::OwnersCopy;
use doss_gate::policy::{Level, Policy, Rule};
use doss_gate::topic::Topic;
use jiff::Timestamp;
use kept::Kept;
use lineage::{Lineage, Sighting, Tracer};
use readers::Sorter;
use serde::{Serialize, Serializer};

use super::pieces::TagRuling;

pub use readers::Readers;

/// A version whose text is not known has only `since`, `topic` and `reads`.
#[derive(Serialize)]
pub struct FactVersion {
    #[serde(flatten)]
    pub says: OwnersCopy,
    #[serde(serialize_with = "local_time")]
    pub since: Timestamp,
    /// `None` if it is in no commit.
    pub commit: Option<String>,
    /// `None` if its text is not known.
    pub found_in: Option<FoundIn>,
    /// The assistant that wrote it, or else the author of its commit.
    pub writer: Option<String>,
    /// The text that it replaced.
    pub supersedes: Option<String>,
    /// Why an assistant retracted it, if one did.
    pub retracted: Option<String>,
    /// The last that it had.
    pub topic: Topic,
    /// Whether the fact was deleted after this version.
    pub deleted: bool,
    pub visible_to: Vec<Viewer>,
    pub reads: Readers,
    #[serde(skip)]
    hashes: Vec<(Level, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FoundIn {
    Commit,
    File,
    /// It came and went between two commits, or is a part of a version that was served alone.
    Ledger,
}

/// Someone whom the policy gave a version, from when it appeared or from a later grant.
#[derive(Serialize)]
pub struct Viewer {
    pub requester: Someone,
    pub level: Level,
    #[serde(serialize_with = "local_time")]
    pub since: Timestamp,
    /// The parts that their tags kept back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub without: Vec<TagRuling>,
}

/// Newest first. A topic that a fact has moved away from stands for that fact.
pub fn versions(vault: &Vault, area: &'static str, topic: &Topic) -> Result<Vec<FactVersion>> {
    let Traced { topic, lineage, mut versions, kept } = trace(vault, area, topic)?;
    // The versions that only a read tells of are put after the known ones, at first.
    let (known, mut unknown, mut reads) = (versions.len(), BTreeMap::new(), Sorter::new());
    Snapshot::take(vault)?.each(|entry| {
        let read_topic = Topic::of_folder(&entry.topic);
        let left = lineage.former_topics.get(&read_topic).filter(|_| read_topic != topic);
        if area != FACTS || (read_topic != topic && left.is_none()) {
            return;
        }
        let hash = entry.sha256();
        let served = hash.as_deref().and_then(|hash| kept.served(hash));
        // After the move, the old topic may be another fact's.
        let is_ours = left.is_none_or(|left| entry.instant <= *left);
        let found = version_read(&versions[..known], entry, hash.as_deref());
        let at = match found.filter(|_| is_ours || hash.is_some()) {
            Some(at) => at,
            None if is_ours => {
                let at = *unknown.entry(hash).or_insert_with(|| {
                    versions.push(FactVersion::as_served(entry, served.as_deref(), read_topic));
                    versions.len() - 1
                });
                versions[at].since = versions[at].since.min(entry.instant);
                at
            }
            None => return,
        };
        reads.add((at, &mut versions[at]), entry, served);
    })?;
    reads.hand_to(&mut versions)?;
    versions.split_off(known).into_iter().for_each(|it| insert_by_time(&mut versions, it));
    versions.reverse();
    Ok(versions)
}

/// Every text that the fact is known to have had, or was served as. This reads no record.
pub fn texts(vault: &Vault, area: &'static str, topic: &Topic) -> Result<Vec<String>> {
    let Traced { versions, kept, .. } = trace(vault, area, topic)?;
    let stored = versions.into_iter().flat_map(|FactVersion { says, .. }| {
        says.text.into_iter().chain(says.rough.map(|rough| format!("{rough}\n")))
    });
    Ok(stored.chain(kept.all_served().map(Into::into)).collect())
}

/// What is known of a fact without the records of its reads.
struct Traced {
    /// The last that it had.
    topic: Topic,
    lineage: Lineage,
    /// Oldest first.
    versions: Vec<FactVersion>,
    kept: Kept,
}

fn trace(vault: &Vault, area: &'static str, topic: &Topic) -> Result<Traced> {
    let is_under_git = git::folder(vault.path()).is_some();
    let repository = is_under_git.then(|| git::open_history(vault.path())).transpose()?;
    let root = vault.root()?;
    let tracer =
        Tracer { repository: repository.as_ref(), root: &root, area, now: Timestamp::now() };
    let (mut topic, mut tried) = (topic.clone(), HashSet::new());
    let mut lineage = tracer.trace(&topic)?;
    while let Some((_, Some(next))) = &lineage.gone
        && tried.insert(topic.clone())
    {
        topic = next.clone();
        lineage = tracer.trace(&topic)?;
    }
    let mut versions = stored_versions(&tracer, &lineage)?;
    let is_gone = lineage.sightings.first().is_some_and(|newest| newest.point.is_some());
    if let Some(last) = versions.last_mut() {
        last.deleted = is_gone;
    }
    let kept = Kept::of(&root, area, lineage.former_topics.keys().chain([&topic]))?;
    kept.add_saved_versions(&mut versions);
    name_superseded(&mut versions);
    Ok(Traced { topic, lineage, versions, kept })
}

impl FactVersion {
    fn new(says: OwnersCopy, since: Timestamp, topic: Topic, found_in: Option<FoundIn>) -> Self {
        Self {
            hashes: says.hashes(),
            says,
            since,
            commit: None,
            found_in,
            writer: None,
            supersedes: None,
            retracted: None,
            topic,
            deleted: false,
            visible_to: Vec::new(),
            reads: Readers::default(),
        }
    }

    /// A version of which no more is known than the text that the gate gave.
    fn as_served(entry: &Entry, text: Option<&str>, topic: Topic) -> Self {
        let mut says = OwnersCopy::default();
        match entry.level {
            Level::Rough => says.rough = text.map(|text| text.trim_end().into()),
            _ => says.text = text.map(Into::into),
        }
        Self::new(says, entry.instant, topic, text.map(|_| FoundIn::Ledger))
    }
}

/// `versions` are oldest first. What is in the work tree is the newest, whatever the clocks say.
fn insert_by_time(versions: &mut Vec<FactVersion>, version: FactVersion) {
    let is_on_disk = versions.last().is_some_and(|last| last.found_in == Some(FoundIn::File));
    let end = versions.len() - usize::from(is_on_disk);
    let earlier = versions[..end].iter().rposition(|it| it.since <= version.since);
    versions.insert(earlier.map_or(0, |index| index + 1), version);
}

/// Where its writer did not say so, a version replaced the one before it.
fn name_superseded(versions: &mut [FactVersion]) {
    let mut earlier = None;
    for version in versions {
        version.supersedes = version.supersedes.take().or(earlier);
        earlier = version.says.text.clone().filter(|_| !version.deleted);
    }
}

/// The versions in git and on disk, oldest first, without their reads.
fn stored_versions(tracer: &Tracer, lineage: &Lineage) -> Result<Vec<FactVersion>> {
    let mut versions = Vec::<FactVersion>::new();
    let (mut version_at, mut judged) = (HashMap::new(), HashSet::new());
    let mut granted = HashSet::new();
    for sighting in lineage.sightings.iter().rev() {
        let Sighting { point, time, path, contents, policy, unchanged_from } = sighting;
        let topic = Topic::of_file(path);
        let known = unchanged_from.as_ref().and_then(|earlier| version_at.get(earlier)).copied();
        let (index, mut time) = (known.unwrap_or(versions.len()), *time);
        if known.is_none() {
            let file = format!("{}/{path}", tracer.area);
            let saved = point.is_none().then(|| tracer.root.stat(file).ok());
            let saved = saved.flatten().and_then(|stat| Timestamp::from_second(stat.st_mtime).ok());
            time = saved.unwrap_or(time);
            let says = OwnersCopy::of(&tracer.bytes(contents)?);
            let place = if point.is_some() { FoundIn::Commit } else { FoundIn::File };
            versions.push(FactVersion {
                commit: point.map(|id| id.to_string()),
                writer: tracer.author(*point),
                ..FactVersion::new(says, time, topic.clone(), Some(place))
            });
        }
        version_at.insert((*point, path.clone()), index);
        versions[index].topic = topic;
        // Under one policy, time only narrows.
        if tracer.area != FACTS || !judged.insert((index, path, point.is_some(), *policy)) {
            continue;
        }
        let policy = match (tracer.repository.zip(*policy), point) {
            (Some((repository, id)), _) => Policy::parse(repository.find_blob(id)?.content()).ok(),
            (None, None) => rules::policy(tracer.root).ok(),
            (None, Some(_)) => None,
        };
        let Some(policy) = policy else { continue };
        let Ok(fact) = Fact::parse(path, &tracer.bytes(contents)?, &policy.reading) else {
            continue;
        };
        if fact.summary.is_tagged() {
            versions[index].hashes.extend(fact.text_hashes());
        }
        for viewer in viewers(&policy, path, &fact, time) {
            let cut = Vec::from_iter(viewer.without.iter().map(|it| it.lines));
            if granted.insert((index, viewer.requester.to_string(), viewer.level, cut)) {
                versions[index].visible_to.push(viewer);
            }
        }
    }
    Ok(versions)
}

/// Whom the gate serves this file at `time`.
fn viewers(policy: &Policy, path: &str, fact: &Fact, time: Timestamp) -> Vec<Viewer> {
    let parts = fact.outline().parts;
    let viewer = |requester: Someone| {
        let gate = Gate::at(policy, requester.id(), time);
        let summary = || Ok::<_, Infallible>(Ok((fact.summary.clone(), Default::default())));
        let Ok(verdict) = gate.judge(&Catalog::<()>::default(), path, summary);
        let (level, mut without) = (verdict.offer()?.level(), TagRuling::all(&gate, &[], &parts));
        without.retain(|it| !it.allowed && level == Level::Full);
        Some(Viewer { requester, level, since: time, without })
    };
    compare::everyone(&[policy], Rule::is_never).into_iter().filter_map(viewer).collect()
}

/// Which of `versions`, oldest first, a record is of. Several may have the text, and a version is
/// often read before it is committed. So the one in force is tried first, then the next.
fn version_read(versions: &[FactVersion], entry: &Entry, hash: Option<&str>) -> Option<usize> {
    let in_force = versions.iter().rposition(|version| version.since <= entry.instant);
    let Some(hash) = hash else { return in_force };
    let next = in_force.map_or(0, |index| index + 1);
    let order = in_force.into_iter().chain([next]).chain((0..next).rev());
    order.chain(next..versions.len()).find(|&index| {
        let hashes = versions.get(index).into_iter().flat_map(|version| &version.hashes);
        hashes.into_iter().any(|(level, known)| *level == entry.level && known == hash)
    })
}

fn local_time<S: Serializer>(instant: &Timestamp, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&time::local(*instant))
}

//! Finds a fact in the work tree and in every commit, under each name that it has had.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use doss_engine::vault::folder::Folder;
use doss_engine::vault::walk;
use doss_gate::catalog::Catalog;
use doss_gate::topic::Topic;
use doss_gate::{fact, names, policy};
use git2::{FileMode, ObjectType, Oid, Repository, Sort, Tree};
use jiff::Timestamp;

use super::renames;

/// A commit, or `None` for the work tree.
pub type Point = Option<Oid>;

/// The fact as it was at one point.
pub struct Sighting {
    pub point: Point,
    pub time: Timestamp,
    /// Relative to the area.
    pub path: String,
    pub contents: Contents,
    /// The policy's blob, in a commit.
    pub policy: Option<Oid>,
    /// Where the same contents were just before, unless they are new here.
    pub unchanged_from: Option<(Point, String)>,
}

#[derive(Clone)]
pub enum Contents {
    Blob(Oid),
    OnDisk(Vec<u8>),
}

#[derive(Default)]
pub struct Lineage {
    /// Newest first, and each before those that it comes from.
    pub sightings: Vec<Sighting>,
    /// Each earlier topic, and when the fact left it.
    pub former_topics: HashMap<Topic, Timestamp>,
    /// If the fact is not in the work tree: when it went, and the topic that it moved to, if any.
    pub gone: Option<(Timestamp, Option<Topic>)>,
}

/// A file's path in its area, and its contents.
type Found = (String, Contents);

pub struct Tracer<'a> {
    pub repository: Option<&'a Repository>,
    pub root: &'a Folder,
    /// `self`, `peers` or `notes`.
    pub area: &'static str,
    pub now: Timestamp,
}

impl<'a> Tracer<'a> {
    pub fn trace(&self, topic: &Topic) -> Result<Lineage> {
        let mut lineage = Lineage::default();
        // The topics to look for at each point: the fact's own, and those that it came from later.
        let mut wanted = HashMap::from([(None, BTreeSet::from([topic.clone()]))]);
        let mut lookups = HashMap::new();
        for point in self.points()? {
            let (time, parents) = self.time_and_parents(point)?;
            let mut topics = wanted.remove(&point).unwrap_or_default();
            for sought in topics.clone() {
                let here = self.find(point, &sought, &mut lookups)?;
                let mut earlier = Vec::new();
                for &parent in &parents {
                    earlier
                        .extend(self.find(parent, &sought, &mut lookups)?.map(|it| (parent, it)));
                }
                let Some((path, contents)) = here else {
                    // A merge only passes on a deletion that one of its parents made.
                    if let Some((parent, (old, _))) = earlier.first()
                        && earlier.len() == parents.len()
                        && lineage.gone.is_none()
                        && lineage.sightings.first().is_none_or(|newest| newest.point.is_some())
                    {
                        let moved =
                            self.renames(*parent, point)?.into_iter().find(|it| it.0 == *old);
                        lineage.gone = Some((time, moved.map(|(_, new)| Topic::of_file(&new))));
                    }
                    continue;
                };
                for &parent in &parents {
                    if earlier.iter().any(|(at, _)| *at == parent) {
                        continue;
                    }
                    let moved = self.renames(parent, point)?.into_iter().find(|it| it.1 == path);
                    let Some(old) = moved.map(|(old, _)| Topic::of_file(&old)) else { continue };
                    earlier.extend(self.find(parent, &old, &mut lookups)?.map(|it| (parent, it)));
                    lineage.former_topics.entry(old.clone()).or_insert(time);
                    topics.insert(old);
                }
                let same = earlier.into_iter().find(|(_, (_, old))| self.is_same(old, &contents));
                let unchanged_from = same.map(|(parent, (old, _))| (parent, old));
                let policy = self.tree(point)?.and_then(|it| Some(it.get_name(policy::PATH)?.id()));
                lineage.sightings.push(Sighting {
                    point,
                    time,
                    path,
                    contents,
                    policy,
                    unchanged_from,
                });
            }
            for parent in parents {
                wanted.entry(parent).or_default().extend(topics.iter().cloned());
            }
        }
        Ok(lineage)
    }

    /// Cut off just past the limit for a fact.
    pub fn bytes(&self, contents: &Contents) -> Result<Vec<u8>> {
        Ok(match (contents, self.repository) {
            (Contents::OnDisk(bytes), _) => bytes.clone(),
            (Contents::Blob(id), Some(repository)) => {
                let blob = repository.find_blob(*id)?;
                blob.content()[..blob.size().min(fact::MAX_BYTES + 1)].to_owned()
            }
            (Contents::Blob(_), None) => Vec::new(),
        })
    }

    /// Git may have changed the line ends of a file on disk.
    fn is_same(&self, one: &Contents, other: &Contents) -> bool {
        if let (Contents::Blob(one), Contents::Blob(other)) = (one, other) {
            return one == other;
        }
        let bare = |it| {
            self.bytes(it)
                .ok()
                .map(|it| Vec::from_iter(it.into_iter().filter(|&byte| byte != b'\r')))
        };
        bare(one) == bare(other)
    }

    fn head(&self) -> Option<Oid> {
        self.repository?.refname_to_id("HEAD").ok()
    }

    /// The work tree, and then every commit before its parents.
    fn points(&self) -> Result<Vec<Point>> {
        let mut points = vec![None];
        if let Some((repository, head)) = self.repository.zip(self.head()) {
            let mut walk = repository.revwalk()?;
            walk.set_sorting(Sort::TOPOLOGICAL | Sort::TIME)?;
            walk.push(head)?;
            for commit in walk {
                points.push(Some(commit?));
            }
        }
        Ok(points)
    }

    /// The author's time, which a rebase keeps.
    fn time_and_parents(&self, point: Point) -> Result<(Timestamp, Vec<Point>)> {
        let Some((repository, id)) = self.repository.zip(point) else {
            return Ok((self.now, self.head().into_iter().map(Some).collect()));
        };
        let commit = repository.find_commit(id)?;
        let time = Timestamp::from_second(commit.author().when().seconds()).unwrap_or_default();
        Ok((time, commit.parent_ids().map(Some).collect()))
    }

    pub fn author(&self, point: Point) -> Option<String> {
        let commit = self.repository?.find_commit(point?).ok()?;
        Some(String::from_utf8_lossy(commit.author().name_bytes()).into_owned())
    }

    fn tree(&self, point: Point) -> Result<Option<Tree<'a>>> {
        let commit = self.repository.zip(point).map(|(repository, id)| repository.find_commit(id));
        Ok(commit.transpose()?.map(|commit| commit.tree()).transpose()?)
    }

    fn renames(&self, old: Point, new: Point) -> Result<Vec<(String, String)>> {
        let Some((repository, old)) = self.repository.zip(self.tree(old)?) else {
            return Ok(Vec::new());
        };
        renames::between(repository, self.root, self.area, &old, self.tree(new)?.as_ref())
    }

    /// `lookups` holds the answers so far by the area's tree, which most commits leave alone.
    fn find(
        &self,
        point: Point,
        topic: &Topic,
        lookups: &mut HashMap<(Oid, Topic), Option<Found>>,
    ) -> Result<Option<Found>> {
        let Some((repository, tree)) = self.repository.zip(self.tree(point)?) else {
            return Ok(on_disk(self.root, self.area, topic));
        };
        let Some(facts) = tree.get_name(self.area).map(|entry| entry.id()) else { return Ok(None) };
        let found = lookups.entry((facts, topic.clone()));
        Ok(found.or_insert_with(|| in_tree(repository, facts, topic.as_str())).clone())
    }
}

fn on_disk(root: &Folder, area: &str, topic: &Topic) -> Option<Found> {
    let facts = root.folder(area).ok()?;
    let catalog: Catalog<_> = walk::walk(&facts, "", &|_, _| {}).entries.into_iter().collect();
    let path =
        catalog.paths_of(topic).find(|path| names::strip_markdown_extension(path).is_some())?;
    Some((path.to_owned(), Contents::OnDisk(facts.read(path, fact::MAX_BYTES).ok()?.bytes)))
}

/// The file in `tree` whose path folds to `topic`.
fn in_tree(repository: &Repository, tree: Oid, topic: &str) -> Option<Found> {
    repository.find_tree(tree).ok()?.iter().find_map(|entry| {
        let name = String::from_utf8_lossy(entry.name_bytes());
        match topic.split_once('/') {
            Some((folder, rest)) if Topic::of_folder(&name).as_str() == folder => {
                let (path, contents) = in_tree(repository, entry.id(), rest)?;
                Some((format!("{name}/{path}"), contents))
            }
            None if entry.kind() == Some(ObjectType::Blob)
                && entry.filemode() != i32::from(FileMode::Link)
                && names::strip_markdown_extension(&name).is_some()
                && Topic::of_file(&name).as_str() == topic =>
            {
                Some((name.into_owned(), Contents::Blob(entry.id())))
            }
            _ => None,
        }
    })
}

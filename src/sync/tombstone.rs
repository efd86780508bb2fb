//! The record of a `forget`, by which each device finds what to erase in its own history.
//!
//! It must not help to guess the text, so it holds no hash of that, and no id of a commit or a
//! tree. It says only where the fact's files began.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, ensure};
use doss_engine::vault::{FACTS, records};
use doss_gate::text::sha256_hex;
use doss_gate::topic::Topic;
use git2::{Oid, Tree};
use serde::{Deserialize, Serialize};

use crate::git::repo::{self, Repo};

pub const KIND: &str = "forgotten";
/// A commit that, with all that it leads to, was cleared of all that its tombstones name.
const CLEARED: &str = "refs/doss/cleared";

#[derive(Clone)]
pub struct Tombstone {
    pub path: String,
    pub bytes: Vec<u8>,
    record: Record,
}

/// Each set holds salted hashes.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Record {
    salt: String,
    births: BTreeSet<String>,
    names: BTreeSet<String>,
    /// Those of the names that another fact has taken since.
    reused: BTreeSet<String>,
    holds: BTreeSet<String>,
}

/// What the device that forgets knows of the fact's names.
#[derive(Default)]
pub struct Names {
    pub all: BTreeSet<Topic>,
    /// Those that another file has now.
    pub reused: BTreeSet<Topic>,
    /// The holds on them that may be erased.
    pub spent_holds: BTreeSet<String>,
}

/// Where a file first has a path. No rewrite changes any of this.
pub struct Birth<'a> {
    /// How many commits lie on the longest way to the first one.
    pub generation: u32,
    pub time: i64,
    pub path: &'a [u8],
}

/// A file's topic with its area, as in `self/work/pay`.
pub fn name_of(path: &[u8]) -> Topic {
    Topic::of_file(&String::from_utf8_lossy(path))
}

pub fn is_path(path: &[u8]) -> bool {
    records::kind_of(path) == Some(KIND)
}

impl Tombstone {
    pub fn new(
        births: &[Birth],
        Names { all: names, reused, spent_holds }: &Names,
    ) -> Result<Self> {
        let salt = doss_engine::random::hex(8)?;
        let mut record = Record { salt, ..Record::default() };
        record.births = births.iter().map(|birth| record.of_birth(birth)).collect();
        record.names = names.iter().map(|name| record.hash(name.as_str())).collect();
        record.reused = reused.iter().map(|name| record.hash(name.as_str())).collect();
        record.holds = spent_holds.iter().map(|id| record.hash(id)).collect();
        let (path, bytes) = records::files(KIND, &[&record])?.remove(0);
        ensure!(
            bytes.len() <= doss_gate::fact::MAX_BYTES,
            "{} names are too many to forget at once — forget the folders inside one by one",
            names.len()
        );
        Ok(Self { path, bytes, record })
    }

    fn parse(path: &str, bytes: Vec<u8>) -> Result<Self> {
        let mut all = records::parse(path, &bytes).map_err(|problem| anyhow!("{problem}"))?;
        Ok(Self { path: path.into(), record: all.pop().unwrap_or_default(), bytes })
    }

    pub fn marks(&self, birth: &Birth) -> bool {
        self.record.births.contains(&self.record.of_birth(birth))
    }

    pub fn has_name(&self, name: &Topic) -> bool {
        self.record.names.contains(&self.record.hash(name.as_str()))
    }

    /// Whether the fact once had this topic.
    pub fn had(&self, topic: &Topic) -> bool {
        self.record.names.contains(&self.record.hash(&format!("{FACTS}/{topic}")))
    }

    /// Whether it was also the last to have it.
    pub fn had_last(&self, topic: &Topic) -> bool {
        self.had(topic)
            && !self.record.reused.contains(&self.record.hash(&format!("{FACTS}/{topic}")))
    }

    pub fn lists_hold(&self, plain_id: &str) -> bool {
        self.record.holds.contains(&self.record.hash(plain_id))
    }

    pub fn is_in(&self, tree: Option<&Tree>) -> bool {
        repo::version_in(tree, self.path.as_bytes()).is_some()
    }
}

impl Record {
    fn hash(&self, text: &str) -> String {
        sha256_hex(format!("{} {text}", self.salt).as_bytes())[..16].to_owned()
    }

    fn of_birth(&self, Birth { generation, time, path }: &Birth) -> String {
        self.hash(&format!("{generation} {time} {}", String::from_utf8_lossy(path)))
    }
}

/// The tombstones on disk and in these commits.
pub fn all(repo: &Repo, tips: &[Oid]) -> Result<Vec<Tombstone>> {
    let mut files = BTreeMap::new();
    for path in records::paths(&repo.root, KIND).map_err(|problem| anyhow!("{problem}"))? {
        let contents = repo.root.read(&path, doss_gate::fact::MAX_BYTES);
        files.insert(path, contents.map_err(std::io::Error::from)?.bytes);
    }
    for tip in tips {
        let tree = repo.git.find_commit(*tip)?.tree()?;
        let folder = tree.get_path(records::FOLDER.as_ref()).ok();
        let folder = folder.and_then(|entry| repo.git.find_tree(entry.id()).ok());
        for entry in folder.iter().flatten() {
            let path =
                format!("{}/{}", records::FOLDER, String::from_utf8_lossy(entry.name_bytes()));
            if is_path(path.as_bytes()) {
                files.insert(path, repo.git.find_blob(entry.id())?.content().to_owned());
            }
        }
    }
    files.into_iter().map(|(path, bytes)| Tombstone::parse(&path, bytes)).collect()
}

/// Those that some commit lacks which is new to this device, and so may still hold the fact. That
/// also finds a history that plain git has merged back in.
pub fn due(repo: &Repo, tips: &[Oid]) -> Result<Vec<Tombstone>> {
    let (mut rest, mut due) = (all(repo, tips)?, Vec::new());
    if rest.is_empty() {
        return Ok(due);
    }
    let (mut walk, cleared) = (repo.git.revwalk()?, repo.tip(CLEARED)?);
    tips.iter().try_for_each(|tip| walk.push(*tip))?;
    cleared.map(|commit| walk.hide(commit)).transpose()?;
    for commit in cleared.into_iter().map(Ok).chain(walk) {
        let tree = repo.tree(Some(commit?))?;
        due.extend(rest.extract_if(.., |tombstone| !tombstone.is_in(tree.as_ref())));
    }
    Ok(due)
}

/// Call it after a pull that has erased what was due.
pub fn note_cleared(repo: &Repo) -> Result<()> {
    let has_any = records::paths(&repo.root, KIND).is_ok_and(|paths| !paths.is_empty());
    if let Some(head) = repo.head()?.filter(|_| has_any)
        && repo.tip(CLEARED)? != Some(head)
    {
        repo.git.reference(CLEARED, head, true, "doss sync")?;
    }
    Ok(())
}

//! The versions of facts that this device has seen, and that no judged commit has.
//!
//! With them, a text that was hidden between two syncs is an origin like any committed one. Each is
//! kept as hashes, with the policy that it stood under and the order in which its phrases came.
//! Every process appends to one log under `local/`, and reads what the others have added.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use doss_gate::holds::wording::{Passages, Phrases};
use doss_gate::policy::{self, Policy};
use doss_gate::text;
use doss_gate::topic::Topic;
use git2::Oid;
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::lazy::Pace;
use crate::vault::folder::{Failure, Folder};
use crate::vault::{local, rules};

pub const FOLDER: &str = "local/seen";
const LOG: &str = "local/seen/versions";
const LOCK: &str = ".lock";
/// Of the files that are remembered, in all. The oldest are forgotten first.
pub const MOST_BYTES: usize = 1 << 20;
/// What a version counts for besides its text.
pub const OVERHEAD: usize = 128;

#[derive(Clone, Serialize, Deserialize)]
pub struct Sighting {
    /// In `self/`. Under this key, `doss forget` erases it like any record.
    #[serde(rename = "topic")]
    pub path: String,
    pub blob: String,
    size: usize,
    /// The hash of the policy that it stood under.
    policy: String,
    pub fact: Passages,
    #[serde(default)]
    unfinished: Option<Unfinished>,
    /// Looks are numbered. What one look found has no order.
    look: u32,
    /// For each of its phrases, the look since which the file has had it.
    since: Vec<u32>,
    /// No commit held any fact yet.
    is_before_history: bool,
    /// A sync has recorded the holds that followed from it then.
    pub is_judged: bool,
}

/// An app saves while a comment or a block of code is still open. What the open marker cuts for that
/// moment was not hidden by the owner, if it was shown just before.
#[derive(Clone, Serialize, Deserialize)]
struct Unfinished {
    without_marker: Passages,
    spared: Phrases,
}

#[derive(Serialize, Deserialize)]
struct PolicyLine {
    text: String,
}

/// A version of a fact, as it was just read.
pub struct ReadVersion {
    pub path: String,
    pub blob: Oid,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Seen {
    /// In the order in which they were seen.
    sightings: BTreeMap<u32, Sighting>,
    by_topic: HashMap<Topic, Vec<u32>>,
    by_phrase: BTreeSet<(u32, u32)>,
    policies: HashMap<String, (String, OnceLock<Policy>)>,
    last_look: u32,
    /// The size of all versions in the log, and of those that are still remembered.
    logged: usize,
    live: usize,
    /// Read up to its position. While it is open, no other file can have its inode.
    log: Option<File>,
    /// The topics of the versions that were added since this was last emptied.
    pub(super) news: Vec<Topic>,
}

impl Sighting {
    pub fn stood_under(&self, policy: &Policy) -> bool {
        self.policy == policy.hash
    }

    /// Without the effect of a marker that was left open.
    pub fn as_meant(&self) -> &Passages {
        self.unfinished.as_ref().map_or(&self.fact, |it| &it.without_marker)
    }

    /// The phrases that the version before showed, and that at most an open marker cuts.
    pub fn spared(&self) -> impl Iterator<Item = u64> {
        self.unfinished.iter().flat_map(|it| it.spared.iter().copied())
    }

    /// Each phrase, with the look since which the file has had it.
    pub fn since(&self) -> impl Iterator<Item = (u64, u32)> {
        self.fact.phrases().zip(self.since.iter().copied())
    }

    fn is_same_as(&self, other: &Self) -> bool {
        let key = |it: &Self| (it.is_judged, it.is_before_history);
        (&self.blob, &self.policy, &self.path) == (&other.blob, &other.policy, &other.path)
            && key(self) == key(other)
            && self.unfinished.is_none()
            && other.unfinished.is_none()
    }

    fn sample(&self) -> impl Iterator<Item = u32> {
        self.fact.passages.iter().flat_map(|it| it.wording.sample()).map(|phrase| phrase as u32)
    }
}

impl Seen {
    /// Takes in what has been added to the log.
    pub fn refresh(&mut self, root: &Folder) {
        let stat = match root.stat(LOG) {
            Ok(stat) => stat,
            Err(Failure::Missing) if self.log.is_some() => return *self = Self::default(),
            Err(_) => return,
        };
        let is_same = |log: &File| rustix::fs::fstat(log).is_ok_and(|it| it.st_ino == stat.st_ino);
        if !self.log.as_ref().is_some_and(is_same) {
            let Ok(log) = root.open(LOG, OFlags::RDONLY) else { return };
            *self = Self { log: Some(log), ..Self::default() };
        }
        let (Some(log), mut bytes) = (&mut self.log, Vec::new()) else { return };
        let _ = log.read_to_end(&mut bytes);
        let whole = memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1);
        let _ = log.seek_relative(whole as i64 - bytes.len() as i64);
        self.take_in(&bytes[..whole]);
    }

    /// A line that a crash has cut short is passed over.
    fn take_in(&mut self, lines: &[u8]) {
        for line in lines.split(|&byte| byte == b'\n') {
            if let Ok(sighting) = serde_json::from_slice(line) {
                self.insert(sighting);
            } else if let Ok(PolicyLine { text }) = serde_json::from_slice(line) {
                self.policies.insert(text::sha256_hex(&text), (text, OnceLock::new()));
            }
        }
    }

    fn insert(&mut self, new: Sighting) {
        let topic = Topic::of_file(&new.path);
        let number = self.sightings.last_key_value().map_or(0, |(last, _)| last + 1);
        // An app saves every few keys, and each save has nearly all of the last.
        let last = self.by_topic.get(&topic).and_then(|numbers| numbers.last().copied());
        let is_replaced = |old: &Sighting| {
            !old.is_judged
                && old.fact.lives_on_in(&new.fact)
                && (new.unfinished.is_none() || old.as_meant().lives_on_in(new.as_meant()))
        };
        if let Some(last) = last.filter(|last| is_replaced(&self.sightings[last])) {
            self.remove(last);
        }
        // Of a version that keeps coming back, the first sighting says since when its text is known.
        let numbers = self.by_topic.get(&topic).into_iter().flatten().copied();
        if let Some(repeat) = numbers.filter(|it| self.sightings[it].is_same_as(&new)).nth(1) {
            self.remove(repeat);
        }
        (self.live, self.logged) = (self.live + new.size, self.logged + new.size);
        self.last_look = self.last_look.max(new.look);
        self.by_phrase.extend(new.sample().map(|phrase| (phrase, number)));
        self.by_topic.entry(topic.clone()).or_default().push(number);
        self.news.push(topic);
        self.sightings.insert(number, new);
        while let Some(&oldest) = self.sightings.keys().next().filter(|_| self.live > MOST_BYTES) {
            self.remove(oldest);
        }
    }

    fn remove(&mut self, number: u32) {
        let Some(old) = self.sightings.remove(&number) else { return };
        old.sample().for_each(|phrase| _ = self.by_phrase.remove(&(phrase, number)));
        self.live -= old.size;
        let topic = Topic::of_file(&old.path);
        let mut numbers = self.by_topic.remove(&topic).unwrap_or_default();
        numbers.retain(|other| *other != number);
        self.by_topic.extend((!numbers.is_empty()).then_some((topic, numbers)));
    }

    /// The line for `policy`. Empty if the log has it, and `None` if it is not the one on disk, as a
    /// draft is not.
    fn introduce(&self, root: &Folder, policy: &Policy) -> Option<Vec<u8>> {
        if self.policies.contains_key(&policy.hash) {
            return Some(Vec::new());
        }
        let text = String::from_utf8(rules::read(root, policy::PATH).ok()?.bytes).ok()?;
        (text::sha256_hex(&text) == policy.hash).then(|| line(&PolicyLine { text }))
    }

    /// Remembers what one look has `found` under `policy`.
    pub fn add(
        &mut self,
        root: &Folder,
        (policy, is_before_history): (&Policy, bool),
        mut found: Vec<ReadVersion>,
        pace: Pace,
    ) {
        found.retain(|it| {
            let last = self.of(&Topic::of_file(&it.path)).rfind(|old| old.path == it.path);
            !last.is_some_and(|last| last.blob == it.blob.to_string() && last.policy == policy.hash)
        });
        if found.is_empty() {
            return;
        }
        let lock = lock(root, pace);
        self.refresh(root);
        let Some(mut lines) = self.introduce(root, policy) else { return };
        let look = self.last_look + 1;
        for ReadVersion { path, blob, bytes } in found {
            let last = self.of(&Topic::of_file(&path)).last();
            let had = HashMap::<_, _>::from_iter(last.into_iter().flat_map(Sighting::since));
            let fact = Passages::of(&bytes, &policy.reading);
            let unfinished = doss_gate::fact::without_open_marker(&bytes).map(|text| {
                let without_marker = Passages::of(text.as_bytes(), &policy.reading);
                let shown = last.into_iter().flat_map(|it| it.fact.uncut().chain(it.spared()));
                let shown = Phrases::from_iter(shown);
                let spared = without_marker.uncut().filter(|it| shown.contains(it)).collect();
                Unfinished { without_marker, spared }
            });
            lines.extend(line(&Sighting {
                unfinished,
                since: fact.phrases().map(|it| had.get(&it).copied().unwrap_or(look)).collect(),
                size: bytes.len() + OVERHEAD,
                blob: blob.to_string(),
                policy: policy.hash.clone(),
                is_judged: false,
                is_before_history,
                path,
                fact,
                look,
            }));
        }
        let append = |_| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND;
            root.open(LOG, flags)?.write_all(&[b"\n", &*lines].concat())
        };
        match lock.as_ref().map(append) {
            Ok(Ok(())) => self.refresh(root),
            // In a vault that cannot be written to, this process at least remembers.
            _ => self.take_in(&lines),
        }
    }

    /// Drops what is no longer remembered from the log, once that is most of it.
    pub fn compact(&mut self, root: &Folder) {
        if self.logged > 2 * self.live + MOST_BYTES / 4
            && let Ok(_lock) = lock(root, Pace::Patient)
        {
            self.refresh(root);
            self.rewrite(root, |_| true);
        }
    }

    /// A sync has judged all that was seen so far. What `is_committed` is in history from now on.
    pub fn settle(&mut self, root: &Folder, is_committed: impl Fn(&str, Oid) -> bool) {
        if self.sightings.is_empty() {
            return;
        }
        let (judged, Ok(_lock)) = (self.last_look, lock(root, Pace::Patient)) else { return };
        self.refresh(root);
        self.rewrite(root, |it| {
            it.is_judged |= it.look <= judged;
            !(it.is_judged && it.blob.parse().is_ok_and(|blob| is_committed(&it.path, blob)))
        });
    }

    fn rewrite(&mut self, root: &Folder, mut keep: impl FnMut(&mut Sighting) -> bool) {
        let _ = root.replace_with(LOG, |file| {
            let (mut out, mut policies) = (io::BufWriter::new(file), BTreeSet::new());
            for mut sighting in self.sightings.values().cloned() {
                if !keep(&mut sighting) {
                    continue;
                }
                if let Some((text, _)) = self.policies.get(&sighting.policy)
                    && policies.insert(sighting.policy.clone())
                {
                    out.write_all(&line(&PolicyLine { text: text.clone() }))?;
                }
                out.write_all(&line(&sighting))?;
            }
            out.flush()
        });
        self.refresh(root);
    }

    /// The versions of one fact, the oldest first.
    pub fn of(&self, topic: &Topic) -> impl DoubleEndedIterator<Item = &Sighting> + use<'_> {
        self.by_topic.get(topic).into_iter().flatten().map(|number| &self.sightings[number])
    }

    pub fn unjudged(&self) -> impl Iterator<Item = &Sighting> {
        self.sightings.values().filter(|it| !it.is_judged)
    }

    /// Whether the facts of the first commit may have come from any of them.
    pub fn precedes_history(&self) -> bool {
        self.unjudged().next().is_some_and(|first| first.is_before_history)
    }

    /// Whether nothing was seen before this version of a fact, and no other version of it since.
    pub fn is_among_first(&self, topic: &Topic, blob: Oid) -> bool {
        let mut own = self.of(topic);
        let is_first =
            |it: &Sighting| it.blob == blob.to_string() && it.since.iter().all(|at| *at == 1);
        self.sightings.is_empty() || (own.next().is_some_and(is_first) && own.next().is_none())
    }

    /// The versions that share the most of `phrases`, best first.
    pub fn find(&self, phrases: &Phrases) -> impl Iterator<Item = &Sighting> + use<'_> {
        /// A phrase that more have is from a template.
        const MOST_PER_PHRASE: usize = 64;
        let mut scores = HashMap::<u32, usize>::new();
        for phrase in phrases.iter().map(|&phrase| phrase as u32) {
            let holders = self.by_phrase.range((phrase, 0)..=(phrase, u32::MAX));
            let holders = Vec::from_iter(holders.take(MOST_PER_PHRASE));
            holders
                .iter()
                .for_each(|it| *scores.entry(it.1).or_default() += (1 << 20) / holders.len());
        }
        let mut ranked = Vec::from_iter(scores);
        ranked.sort_unstable_by_key(|&(number, score)| (usize::MAX - score, number));
        ranked.into_iter().map(|(number, _)| &self.sightings[&number])
    }

    /// Empty if its line is lost.
    pub fn policy_of<'s>(&'s self, sighting: &Sighting, present: &'s Policy) -> &'s Policy {
        static EMPTY: LazyLock<Policy> = LazyLock::new(Policy::default);
        match self.policies.get(&sighting.policy) {
            _ if sighting.stood_under(present) => present,
            Some((text, parsed)) => {
                parsed.get_or_init(|| Policy::parse(text.as_bytes()).unwrap_or_default())
            }
            None => &EMPTY,
        }
    }
}

fn line(line: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(line).expect("it is plain data");
    bytes.push(b'\n');
    bytes
}

/// Keeps an append from falling between another process's reading and rewriting of the log. That is
/// so rare that a holder who does not let go is not waited for.
fn lock(root: &Folder, pace: Pace) -> io::Result<File> {
    let file = local::private_folder(root, FOLDER)?.open(LOCK, OFlags::WRONLY | OFlags::CREATE)?;
    let wait = Duration::from_millis(if pace == Pace::Quick { 2 } else { 1000 });
    let _ = local::lock_within(&file, wait);
    Ok(file)
}

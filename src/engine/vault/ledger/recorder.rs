//! Records a read before its text is handed out: once for each requester, text and UTC day, and
//! again if that record is lost.
//!
//! Lock order: `journal`, the journal's file lock, `today`. A read that is already recorded takes
//! only the last, under which nothing waits for another process.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::time::Duration;

use doss_gate::decision::Disclosed;
use doss_gate::requester::Requester;
use doss_gate::text;
use doss_gate::topic::Topic;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::Excerpt;
use super::journal::Journal;
use super::line::{self, Provenance, Record};
use super::locator::Locator;
use super::texts::KeptText;
use crate::vault::FACTS;
use crate::vault::folder::Folder;

/// How many records are remembered, in about 26 MiB. Past it all are forgotten, as at midnight,
/// which costs repeated lines and loses none.
const REMEMBERED: usize = 1 << 20;

/// One text going to everyone who will hear it.
pub struct Disclosure<'a> {
    /// They share a line.
    pub to: &'a [Requester],
    pub uid: u32,
    /// Relative to `self/`.
    pub path: &'a str,
    pub disclosed: &'a Disclosed,
    /// What is sent of it, if not all. Another part is another read.
    pub part: Option<&'a Excerpt>,
    pub policy_hash: &'a str,
    /// The id of the bearer token that asked. A read with another token is another read.
    pub token: Option<&'a str>,
}

pub struct Recorder {
    via: &'static str,
    keys: [RandomState; 2],
    journal: Mutex<Journal>,
    today: Mutex<Today>,
}

/// A keyed hash of a requester, a topic and a text.
type Key = [u32; 3];

struct Today {
    /// Since the epoch, in UTC.
    day: i64,
    /// The serial number of each record's line. A hash map would hold two tables while it grows.
    recorded: BTreeMap<Key, u32>,
    /// A keyed hash of each topic and text that has gone into the journal.
    texts: BTreeSet<u64>,
    next_serial: u32,
    locator: Locator,
}

impl Recorder {
    /// Fails now where every record would. `via` is the way out that the ledger names.
    pub fn new(via: &'static str, root: &Folder, now: Timestamp) -> io::Result<Self> {
        let mut journal = Journal::default();
        journal.prepare(root)?;
        let (keys, today) = (Default::default(), Today::new(root, now)?.into());
        Ok(Self { via, keys, journal: journal.into(), today })
    }

    /// On success the text may be handed out. True if lines were written, so that [`Self::flush`]
    /// is due. Fails with [`io::ErrorKind::WouldBlock`] if a line is needed and the journal stays
    /// locked for `wait_for`; other processes hold it for one write or one rename.
    pub fn record(
        &self,
        root: &Folder,
        now: Timestamp,
        read: &Disclosure,
        wait_for: Duration,
    ) -> io::Result<bool> {
        let (topic, offer) = (Topic::of_file(read.path), read.disclosed.offer());
        let key_of = |to: &Requester| {
            let [a, b] = self
                .keys
                .each_ref()
                .map(|it| it.hash_one((to.as_str(), &topic, offer, read.part, read.token)));
            [a as u32, (a >> 32) as u32, b as u32]
        };
        if read.to.iter().all(|to| self.today.lock().has(root, now, key_of(to))) {
            return Ok(false);
        }
        let mut journal = self.journal.try_lock_for(wait_for).ok_or(io::ErrorKind::WouldBlock)?;
        let sha256 = text::sha256_hex(read.disclosed.bytes());
        let (mut lines, mut written) = (String::new(), Vec::new());
        let mut today = self.today.lock();
        if today.day != day_of(now) || today.recorded.len() >= REMEMBERED {
            *today = Today::new(root, now)?;
        }
        // Another thread may have recorded it meanwhile, and a listener may be named twice.
        let mut named = HashSet::new();
        let mut listeners = Vec::from_iter(read.to);
        listeners.retain(|to| named.insert(*to) && !today.has(root, now, key_of(to)));
        for (serial, group) in (today.next_serial..).zip(line::groups(&listeners)) {
            let id = &today.locator.id(serial);
            let reading = Some(Provenance {
                id,
                via: self.via,
                uid: read.uid,
                sha256: &sha256,
                policy_hash: read.policy_hash,
                token: read.token,
                with: &group[1..],
                part: read.part,
            });
            let (to, level) = (group[0], offer.level());
            lines += &Record { at: now, to, topic: &topic, level, note: "", reading }.to_line();
            written.push((serial, group));
        }
        if written.is_empty() {
            return Ok(false);
        }
        let text_key = self.keys[0].hash_one((&topic, offer));
        if !offer.is_attachment() && !today.texts.contains(&text_key) {
            let (path, text) = (format!("{FACTS}/{}", read.path), &**read.disclosed.text());
            // First, so that no record outlives its text in a power cut.
            lines =
                KeptText { path: path.into(), text: text.into(), saved: None }.to_line() + &lines;
        }
        drop(today);
        journal.append(root, lines.as_bytes(), wait_for)?;
        let mut today = self.today.lock();
        today.texts.insert(text_key);
        for (serial, group) in written {
            today.next_serial = serial + 1;
            today.recorded.extend(group.iter().map(|to| (key_of(to), serial)));
            today.locator.note_written(root, serial);
        }
        Ok(true)
    }

    /// Puts the records made so far on disk. It is slow, and holds no lock meanwhile.
    pub fn flush(&self) -> io::Result<()> {
        let files = self.journal.lock().take_unflushed();
        files.iter().try_for_each(|file| file.sync_data())
    }
}

impl Today {
    fn new(root: &Folder, now: Timestamp) -> io::Result<Self> {
        let locator = Locator::new(root)?;
        let (recorded, texts) = Default::default();
        Ok(Self { day: day_of(now), recorded, texts, next_serial: 0, locator })
    }

    /// Whether the record was made today, and is still on disk.
    fn has(&mut self, root: &Folder, now: Timestamp, key: Key) -> bool {
        let Some(&serial) = self.recorded.get(&key).filter(|_| self.day == day_of(now)) else {
            return false;
        };
        if self.locator.is_on_disk(root, serial) {
            return true;
        }
        let (before, kept) = (self.recorded.len(), self.locator.last_seen());
        self.recorded.retain(|_, serial| kept(*serial));
        self.texts.clear();
        log::warn!(
            "warning: {} record(s) of today's reads were lost from the journal or the ledger; each \
             is made again when its fact is next read",
            before - self.recorded.len()
        );
        false
    }
}

fn day_of(now: Timestamp) -> i64 {
    now.as_second().div_euclid(24 * 60 * 60)
}

#[cfg(test)]
mod tests;

//! Records a fact's first read before its text is handed out.

use std::collections::HashSet;
use std::io;

use sha2::{Digest, Sha256};

use crate::disclosure::gate::Disclosed;
use crate::disclosure::requester::Requester;
use crate::disclosure::text;
use crate::disclosure::topic::Topic;
use crate::vault::folder::Folder;
use crate::vault::ledger::{Journal, Reading, Record};

pub struct Audit {
    via: &'static str,
    pub journal: Journal,
    /// A hash of the requester, topic and content of each record made.
    recorded: HashSet<[u8; 16]>,
    /// Sets this process's record ids apart from all others.
    run: u64,
}

pub struct Reader<'a> {
    pub requester: &'a Requester,
    pub uid: u32,
}

impl Audit {
    pub fn new(via: &'static str, root: &Folder) -> io::Result<Self> {
        let mut journal = Journal::default();
        journal.prepare(root)?;
        let run = getrandom::u64().map_err(io::Error::other)?;
        Ok(Self { via, journal, recorded: HashSet::new(), run })
    }

    /// True if this is a first read, and so was written.
    pub fn record(
        &mut self,
        (root, policy_hash): (&Folder, &str),
        reader: &Reader,
        path: &str,
        disclosed: &Disclosed,
    ) -> io::Result<bool> {
        let (topic, offer) = (Topic::of_file(path), disclosed.offer());
        let mut key = Sha256::new();
        for part in [reader.requester.as_str(), topic.as_str(), offer.level().as_str()] {
            key.update(part);
            key.update([0]);
        }
        key.update(offer.fingerprint().hash().to_le_bytes());
        let digest = key.finalize();
        let key = std::array::from_fn(|index| digest[index]);
        if self.recorded.contains(&key) {
            return Ok(false);
        }
        let reading = Reading {
            id: &format!("{:016x}-{}", self.run, self.recorded.len()),
            via: self.via,
            uid: reader.uid,
            sha256: &text::sha256_hex(disclosed.text().as_bytes()),
            policy_hash,
        };
        let (to, level) = (reader.requester, offer.level());
        self.journal
            .append(root, &Record { to, topic: &topic, level, note: "", reading: Some(reading) })?;
        Ok(self.recorded.insert(key))
    }
}

//! What each requester has read, in sum.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use jiff::Timestamp;
use serde::Serialize;

use super::Entry;

#[derive(Default)]
pub struct Summary {
    totals: BTreeMap<String, Total>,
    /// A hash of each requester and topic that were seen together. The names would not fit.
    pairs: BTreeSet<u64>,
    hasher: RandomState,
}

#[derive(Default, Serialize)]
pub struct Total {
    pub requester: String,
    /// How many different topics.
    pub facts: usize,
    pub reads: usize,
    /// The time of the last, as it is stored.
    pub last: String,
    #[serde(skip)]
    latest: Option<Timestamp>,
}

impl Summary {
    pub fn add(&mut self, entry: &Entry) {
        let total = match self.totals.get_mut(&*entry.to) {
            Some(total) => total,
            None => self.totals.entry(entry.to.to_string()).or_default(),
        };
        total.reads += 1;
        total.facts +=
            usize::from(self.pairs.insert(self.hasher.hash_one((&entry.to, &entry.topic))));
        if total.latest <= Some(entry.instant) {
            total.latest = Some(entry.instant);
            (*entry.ts).clone_into(&mut total.last);
        }
    }

    /// By requester.
    pub fn totals(self) -> Vec<Total> {
        self.totals.into_iter().map(|(requester, total)| Total { requester, ..total }).collect()
    }
}

//! What each requester has read, in sum.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Entry, Tally};

pub struct Summary(Tally<(String, String), Count>);

#[derive(Serialize)]
pub struct Total {
    pub requester: String,
    /// How many different topics.
    pub facts: usize,
    pub reads: usize,
    /// The time of the last, as it is stored.
    pub last: String,
}

/// How many records there are of something, and when the last was made.
#[derive(Serialize, Deserialize)]
pub struct Count {
    pub reads: usize,
    /// As it is stored.
    pub last: String,
    /// The same, in microseconds.
    pub latest: i64,
}

impl Count {
    pub fn of(entry: &Entry) -> Self {
        Self { reads: 1, last: entry.ts.to_string(), latest: entry.instant.as_microsecond() }
    }

    pub fn add(&mut self, other: Self) {
        let reads = self.reads + other.reads;
        if self.latest <= other.latest {
            *self = other;
        }
        self.reads = reads;
    }
}

impl Default for Summary {
    fn default() -> Self {
        Self(Tally::new(Count::add))
    }
}

impl Summary {
    pub fn add(&mut self, entry: &Entry) {
        self.0.add((entry.to.to_string(), entry.topic.to_string()), Count::of(entry));
    }

    /// By requester.
    pub fn totals(self) -> Result<Vec<Total>> {
        let mut totals = Vec::<(String, usize, Count)>::new();
        for row in self.0.sorted()? {
            let ((requester, _), count) = row?;
            match totals.last_mut().filter(|(last, ..)| *last == requester) {
                Some((_, facts, sum)) => {
                    *facts += 1;
                    sum.add(count);
                }
                None => totals.push((requester, 1, count)),
            }
        }
        let total =
            |(requester, facts, Count { reads, last, .. })| Total { requester, facts, reads, last };
        Ok(totals.into_iter().map(total).collect())
    }
}

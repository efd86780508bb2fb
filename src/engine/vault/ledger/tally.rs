//! Sorts and groups a report's rows in bounded memory, by merging sorted runs.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BinaryHeap};
use std::{iter, mem};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::rows::{Rows, Spool};

/// How many keys are held in memory, in about 8 MiB.
const RUN: usize = 1 << 15;

/// A value for each key.
pub struct Tally<K, V> {
    /// Adds a later value to an earlier one of the same key.
    merge: fn(&mut V, V),
    run_length: usize,
    recent: BTreeMap<K, V>,
    spool: Spool,
    /// The first failure is kept for the end, since a ledger is read by a visitor that cannot fail.
    runs: Result<Vec<Rows<(K, V)>>>,
}

impl<K, V> Tally<K, V>
where
    K: Ord + Serialize + DeserializeOwned + 'static,
    V: Serialize + DeserializeOwned + 'static,
{
    pub fn new(merge: fn(&mut V, V)) -> Self {
        let (recent, spool) = Default::default();
        Self { merge, run_length: RUN, recent, spool, runs: Ok(Vec::new()) }
    }

    pub fn add(&mut self, key: K, value: V) {
        match self.recent.entry(key) {
            Entry::Occupied(known) => (self.merge)(known.into_mut(), value),
            Entry::Vacant(place) => _ = place.insert(value),
        }
        if self.recent.len() >= self.run_length {
            self.end_run();
        }
    }

    fn end_run(&mut self) {
        let recent = mem::take(&mut self.recent).into_iter().map(Ok);
        if let Ok(runs) = &mut self.runs {
            match self.spool.store(recent) {
                Ok(run) => runs.push(run),
                Err(why) => self.runs = Err(why),
            }
        }
    }

    /// Each key once, in order.
    pub fn sorted(self) -> Result<impl Iterator<Item = Result<(K, V)>>> {
        type Run<K, V> = Box<dyn Iterator<Item = Result<(K, V)>>>;
        let stored = self.runs?.into_iter().map(|run| Box::new(run.iter()) as Run<K, V>);
        let recent: Run<K, V> = Box::new(self.recent.into_iter().map(Ok));
        let runs = Vec::from_iter(stored.chain([recent]).map(|run| (run, None)));
        let mut merger = Merger { merge: self.merge, runs, keys: BinaryHeap::new() };
        (0..merger.runs.len()).try_for_each(|run| merger.advance(run).map(drop))?;
        Ok(iter::from_fn(move || merger.next().transpose()))
    }
}

struct Merger<K, V, R> {
    merge: fn(&mut V, V),
    /// Oldest first, each with the value of its next key.
    runs: Vec<(R, Option<V>)>,
    /// The next key of each run that has one.
    keys: BinaryHeap<Reverse<(K, usize)>>,
}

impl<K: Ord, V, R: Iterator<Item = Result<(K, V)>>> Merger<K, V, R> {
    fn next(&mut self) -> Result<Option<(K, V)>> {
        let Some(Reverse((key, run))) = self.keys.pop() else { return Ok(None) };
        let mut value = self.advance(run)?.expect("a key has a value");
        while self.keys.peek().is_some_and(|Reverse((next, _))| *next == key)
            && let Some(Reverse((_, run))) = self.keys.pop()
        {
            let later = self.advance(run)?.expect("a key has a value");
            (self.merge)(&mut value, later);
        }
        Ok(Some((key, value)))
    }

    /// Moves a run to its next key, and returns the value of the one before.
    fn advance(&mut self, run: usize) -> Result<Option<V>> {
        let (rest, value) = &mut self.runs[run];
        let (key, next) = rest.next().transpose()?.unzip();
        self.keys.extend(key.map(|key| Reverse((key, run))));
        Ok(mem::replace(value, next))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_merged_in_the_order_of_adding_whatever_the_length_of_a_run() {
        let mut random = fastrand::Rng::with_seed(1);
        // Enough to leave memory for a file.
        let rows = Vec::from_iter((0..300).map(|at| (random.u8(..40), format!("{at:5000}\n"))));
        let mut expected = BTreeMap::<_, String>::new();
        rows.iter().for_each(|(key, text)| *expected.entry(*key).or_default() += text);
        for run_length in [1, 7, RUN] {
            let mut tally = Tally { run_length, ..Tally::new(|a: &mut String, b| *a += &b) };
            rows.iter().for_each(|(key, text)| tally.add(*key, text.clone()));
            assert!(tally.recent.len() < run_length);
            let sorted: Result<Vec<_>> = tally.sorted().expect("stored").collect();
            assert!(sorted.expect("read") == Vec::from_iter(expected.clone()), "{run_length}");
        }
    }
}

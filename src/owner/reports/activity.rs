//! How much each person read on each day, and the latest reads, from one pass over the ledger.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use doss_engine::vault::Vault;
use doss_engine::vault::ledger::Snapshot;
use doss_gate::policy::Level;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::filter::Filter;

/// The number of reads on each local day that has any.
pub type Days = BTreeMap<Date, usize>;

pub struct Activity {
    pub days: Days,
    /// Those who read most come first.
    pub people: Vec<Person>,
    /// Newest first.
    pub latest: Vec<RecentRead>,
    /// Where the list goes on, if it does.
    pub earlier: Option<Position>,
}

pub struct Person {
    pub id: String,
    pub reads: usize,
    pub days: Days,
}

pub struct RecentRead {
    pub instant: Timestamp,
    pub to: String,
    pub topic: String,
    pub level: Level,
    pub device: String,
    pub note: String,
}

/// A record's time, and its number in the pass, which orders those of one time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(Timestamp, usize);

impl Activity {
    /// Lists at most `most` reads, from before `before`.
    pub fn of(
        vault: &Vault,
        filter: &Filter,
        before: Option<Position>,
        most: usize,
    ) -> Result<Self> {
        let (zone, mut by_person) = (TimeZone::system(), HashMap::<String, Days>::new());
        let (mut latest, mut number, mut listable) = (BTreeMap::new(), 0, 0);
        Snapshot::take(vault)?.each(|entry| {
            if !filter.admits(entry) {
                return;
            }
            let days = match by_person.get_mut(&*entry.to) {
                Some(days) => days,
                None => by_person.entry(entry.to.to_string()).or_default(),
            };
            *days.entry(zone.to_datetime(entry.instant).date()).or_default() += 1;
            number += 1;
            let position = Position(entry.instant, number);
            if before.is_none_or(|before| position < before) {
                listable += 1;
                let read = RecentRead {
                    instant: entry.instant,
                    to: entry.to.to_string(),
                    topic: entry.topic.to_string(),
                    level: entry.level,
                    device: entry.device.into(),
                    note: entry.note.clone(),
                };
                latest.insert(position, read);
                if latest.len() > most {
                    latest.pop_first();
                }
            }
        })?;
        let mut days = Days::new();
        by_person
            .values()
            .flatten()
            .for_each(|(day, reads)| *days.entry(*day).or_default() += reads);
        let person = |(id, days): (String, Days)| Person { id, reads: days.values().sum(), days };
        let mut people = Vec::from_iter(by_person.into_iter().map(person));
        people.sort_by(|a, b| (Reverse(a.reads), &a.id).cmp(&(Reverse(b.reads), &b.id)));
        let earlier = latest.keys().next().copied().filter(|_| listable > most);
        Ok(Self { days, people, latest: latest.into_values().rev().collect(), earlier })
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.0, self.1)
    }
}

impl FromStr for Position {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (instant, number) = text.split_once('_').context("no position")?;
        Ok(Self(instant.parse()?, number.parse()?))
    }
}

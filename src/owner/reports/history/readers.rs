//! Who read each version of a fact, and what they got.

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;

use anyhow::Result;
use doss_engine::vault::ledger::{self, Entry, Rows, Spool, Tally};
use doss_gate::policy::Level;
use doss_gate::text;
use serde::{Deserialize, Serialize, Serializer};

use super::FactVersion;

#[derive(Serialize, Deserialize)]
pub struct VersionRead {
    pub requester: String,
    pub level: Level,
    pub ts: String,
    pub device: String,
    /// False for a record made by hand, which has no hash and is placed by its time.
    pub exact: bool,
    /// Whether it is not exact because `doss forget` erased its hash.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forgotten: bool,
    /// Whether a search sent only a passage.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub part: bool,
    /// What was served, where that was not the version's whole text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<Arc<str>>,
}

/// The reads of one version, oldest first. They may not fit in memory.
#[derive(Default)]
pub struct Readers {
    rows: Rows<Row>,
    /// Each once.
    texts: Vec<Arc<str>>,
}

/// A read without its text, and the place of that among the version's texts.
type Row = (VersionRead, Option<usize>);

impl Readers {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Result<VersionRead>> {
        let with_text =
            |(read, at): Row| VersionRead { text: at.map(|at| self.texts[at].clone()), ..read };
        self.rows.iter().map(move |row| row.map(with_text))
    }

    /// What was served, other than the version's whole text.
    pub fn texts(&self) -> &[Arc<str>] {
        &self.texts
    }
}

impl Serialize for Readers {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        ledger::serialize_rows(self.iter(), out)
    }
}

/// Takes the reads of a list of versions in any order.
pub struct Sorter {
    /// By the version's place, the time, and the order of adding.
    rows: Tally<(usize, i64, usize), Row>,
    added: usize,
    /// By the version's place.
    texts: HashMap<(usize, Arc<str>), usize>,
}

impl Sorter {
    pub fn new() -> Self {
        Self { rows: Tally::new(|_, _| {}), added: 0, texts: HashMap::new() }
    }

    /// `served` is the text with the record's hash, if the ledger has kept it.
    pub fn add(
        &mut self,
        (at, version): (usize, &mut FactVersion),
        entry: &Entry,
        served: Option<Arc<str>>,
    ) {
        let (hash, part, says) = (entry.sha256(), entry.part(), &version.says);
        let rough = says.rough.as_ref().filter(|_| entry.level == Level::Rough && hash.is_some());
        let mut text = served.or_else(|| rough.map(|rough| format!("{rough}\n").into()));
        if let Some(part) = &part {
            let own = || says.text.as_deref().filter(|own| Some(text::sha256_hex(own)) == hash);
            text = text.as_deref().or_else(own).and_then(|whole| part.of(whole)).map(Into::into);
        }
        let texts = &mut version.reads.texts;
        let text = text.filter(|text| says.text.as_deref() != Some(text)).map(|text| {
            *self.texts.entry((at, text.clone())).or_insert_with(|| {
                texts.push(text);
                texts.len() - 1
            })
        });
        let read = VersionRead {
            requester: entry.to.to_string(),
            level: entry.level,
            ts: entry.ts.to_string(),
            device: entry.device.to_owned(),
            exact: hash.is_some(),
            forgotten: entry.is_forgotten(),
            part: part.is_some(),
            text: None,
        };
        self.added += 1;
        self.rows.add((at, entry.instant.as_microsecond(), self.added), (read, text));
    }

    pub fn hand_to(self, versions: &mut [FactVersion]) -> Result<()> {
        let (mut rows, spool) = (self.rows.sorted()?.peekable(), Spool::default());
        for (at, version) in versions.iter_mut().enumerate() {
            let own = || rows.next_if(|row| !matches!(row, Ok(((other, ..), _)) if *other != at));
            version.reads.rows = spool.store(iter::from_fn(own).map(|row| Ok(row?.1)))?;
        }
        Ok(())
    }
}

//! One stored record, as the owner's reports see it.

use std::borrow::Cow;

use doss_gate::policy::Level;
use jiff::Timestamp;
use memchr::memmem;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::line;

pub struct Entry<'a> {
    pub instant: Timestamp,
    pub ts: Cow<'a, str>,
    pub device: &'a str,
    /// As it was, not as it is folded for the Go tool.
    pub to: Cow<'a, str>,
    /// Likewise.
    pub topic: Cow<'a, str>,
    pub level: Level,
    pub note: String,
    line: &'a [u8],
}

/// Other tools may use these keys for other things, so they may be of any type.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Extras {
    to_exact: Value,
    shared_exact: Value,
    sha256: Value,
    token: Value,
}

impl Extras {
    /// Parses the line a second time only if it holds `word`, as most do not.
    fn of(line: &[u8], word: &str) -> Self {
        let found = memmem::find(line, word.as_bytes());
        found.and_then(|_| serde_json::from_slice(line).ok()).unwrap_or_default()
    }
}

fn text(value: Value) -> Option<String> {
    if let Value::String(text) = value { Some(text) } else { None }
}

impl<'a> Entry<'a> {
    pub(super) fn parse(device: &'a str, line: &'a [u8]) -> Result<Self, String> {
        let (fields, instant) = line::parse(line)?;
        let exact = Extras::of(line, "_exact");
        Ok(Self {
            instant,
            ts: fields.ts,
            device,
            to: text(exact.to_exact).map_or(fields.to, Cow::Owned),
            topic: text(exact.shared_exact).map_or(fields.shared, Cow::Owned),
            level: if fields.level == "full" { Level::Full } else { Level::Rough },
            note: fields.note.unwrap_or_default(),
            line,
        })
    }

    /// Of the text that was served, if doss served it.
    pub fn sha256(&self) -> Option<String> {
        text(Extras::of(self.line, "sha256").sha256)
    }

    /// The id of the bearer token that it was served to, if any.
    pub fn token(&self) -> Option<String> {
        text(Extras::of(self.line, "token").token)
    }

    /// Every key of the line, as it stands in the ledger.
    pub fn keys(&self) -> Map<String, Value> {
        serde_json::from_slice(self.line).unwrap_or_default()
    }
}

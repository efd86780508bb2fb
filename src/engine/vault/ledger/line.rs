//! One ledger line: compact JSON with sorted keys and text values, which the Go tool accepts.

use std::borrow::Cow;

use doss_gate::policy::Level;
use doss_gate::requester::Requester;
use doss_gate::topic::Topic;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Excerpt, alphabet};
use crate::vault::time;

/// How much of a line may name other listeners. The Go tool reads lines of up to 64 KiB.
const MAX_WITH_BYTES: usize = 48 << 10;

/// One disclosure.
pub struct Record<'a> {
    pub at: Timestamp,
    pub to: &'a Requester,
    pub topic: &'a Topic,
    pub level: Level,
    pub note: &'a str,
    /// Absent when a person or an agent reports the disclosure.
    pub reading: Option<Provenance<'a>>,
}

/// What doss knows of a disclosure that it made itself.
pub struct Provenance<'a> {
    /// Makes the line unique.
    pub id: &'a str,
    pub via: &'a str,
    pub uid: u32,
    pub sha256: &'a str,
    pub policy_hash: &'a str,
    pub token: Option<&'a str>,
    /// The others in the room.
    pub with: &'a [&'a Requester],
    pub part: Option<&'a Excerpt>,
}

/// A room's listeners, in as few groups as fit a line each.
pub(super) fn groups<'r>(listeners: &'r [&Requester]) -> impl Iterator<Item = &'r [&'r Requester]> {
    let mut bytes = 0;
    listeners.chunk_by(move |_, next| {
        // An escape takes up to six bytes.
        let escapes = next.as_str().matches(['<', '>', '&', '"', '\\']).count();
        bytes += next.as_str().len() + 5 * escapes + 1;
        let fits = bytes <= MAX_WITH_BYTES;
        bytes = if fits { bytes } else { 0 };
        fits
    })
}

impl Record<'_> {
    pub fn to_line(&self) -> String {
        #[derive(Serialize)]
        struct Line<'a> {
            #[serde(skip_serializing_if = "Option::is_none")]
            id: Option<&'a str>,
            level: Level,
            note: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            part: Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            policy_hash: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            sha256: Option<&'a str>,
            shared: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            shared_exact: Option<&'a str>,
            to: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            to_exact: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            token: Option<&'a str>,
            ts: String,
            #[serde(skip_serializing_if = "Option::is_none")]
            uid: Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            via: Option<&'a str>,
            #[serde(skip_serializing_if = "String::is_empty")]
            with: String,
        }
        let shared = alphabet::fold_topic(self.topic.as_str());
        let to = alphabet::fold_requester(self.to.parts());
        let reading = self.reading.as_ref();
        let with = reading.iter().flat_map(|reading| reading.with).map(|other| other.as_str());
        let line = Line {
            id: reading.map(|reading| reading.id),
            level: self.level,
            note: self.note,
            part: reading.and_then(|reading| reading.part).map(Excerpt::to_string),
            policy_hash: reading.map(|reading| reading.policy_hash),
            sha256: reading.map(|reading| reading.sha256),
            shared: &shared,
            shared_exact: Some(self.topic.as_str()).filter(|exact| *exact != shared),
            to: &to,
            to_exact: Some(self.to.as_str()).filter(|exact| *exact != to),
            token: reading.and_then(|reading| reading.token),
            ts: time::local(self.at),
            uid: reading.map(|reading| reading.uid.to_string()),
            via: reading.map(|reading| reading.via),
            with: Vec::from_iter(with).join(" "),
        };
        let mut json = serde_json::to_string(&line).expect("a line holds only text");
        if memchr::memchr3(b'<', b'>', b'&', json.as_bytes()).is_some() {
            json = json.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
        }
        json + "\n"
    }
}

/// The keys that every line has.
#[derive(Deserialize)]
pub(super) struct Fields<'a> {
    #[serde(borrow)]
    pub ts: Cow<'a, str>,
    #[serde(borrow)]
    pub to: Cow<'a, str>,
    #[serde(borrow)]
    pub shared: Cow<'a, str>,
    #[serde(borrow)]
    pub level: Cow<'a, str>,
    #[serde(default)]
    pub note: Option<String>,
}

/// Reads a line that is not blank, or says what is wrong with it.
pub(super) fn parse(line: &[u8]) -> Result<(Fields<'_>, Timestamp), String> {
    // A struct can also be read from a list.
    if !line.trim_ascii_start().starts_with(b"{") {
        return Err("the line is not a JSON object".into());
    }
    let fields: Fields = serde_json::from_slice(line).map_err(|error| {
        let cause = error.to_string();
        format!("the line is not a record: {}", cause.split(" at line ").next().unwrap_or(&cause))
    })?;
    let instant = time::parse(&fields.ts).ok_or("`ts` is not an RFC 3339 time")?;
    if !alphabet::is_requester(&fields.to) {
        Err("`to` is not a requester id".into())
    } else if !alphabet::is_topic(&fields.shared) {
        Err("`shared` is not a topic".into())
    } else if !matches!(&*fields.level, "rough" | "full") {
        Err("`level` must be rough or full".into())
    } else {
        Ok((fields, instant))
    }
}

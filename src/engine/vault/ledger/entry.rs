//! One disclosure to one person, as the owner's reports see it. A room's line holds one for each
//! listener.

use std::borrow::Cow;
use std::cell::OnceCell;

use doss_gate::policy::Level;
use doss_gate::requester::Requester;
use jiff::Timestamp;
use memchr::memmem;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Excerpt, alphabet, line};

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
    /// The others who heard it.
    with: Option<String>,
    extras: OnceCell<Extras>,
    keys: OnceCell<Map<String, Value>>,
}

/// Other tools may use these keys for other things, so they may be of any type.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Extras {
    to_exact: Value,
    shared_exact: Value,
    with: Value,
    sha256: Value,
    part: Value,
    token: Value,
    via: Value,
}

impl<'a> Entry<'a> {
    pub(super) fn parse(device: &'a str, line: &'a [u8]) -> Result<Self, String> {
        let (fields, instant) = line::parse(line)?;
        let mut entry = Self {
            instant,
            ts: fields.ts,
            device,
            to: fields.to,
            topic: fields.shared,
            level: if fields.level == "full" { Level::Full } else { Level::Rough },
            note: fields.note.unwrap_or_default(),
            line,
            with: None,
            extras: OnceCell::new(),
            keys: OnceCell::new(),
        };
        if let Some(to) = entry.extra("to_exact", |it| &it.to_exact) {
            entry.to = to.to_owned().into();
        }
        if let Some(topic) = entry.extra("shared_exact", |it| &it.shared_exact) {
            entry.topic = topic.to_owned().into();
        }
        let is_room = |with: &&str| with.split(' ').all(|id| id.parse::<Requester>().is_ok());
        entry.with = entry.extra("\"with\"", |it| &it.with).filter(is_room).map(Into::into);
        Ok(entry)
    }

    /// Parses the line a second time only if it holds `word`, as most do not.
    fn extra(&self, word: &str, pick: fn(&Extras) -> &Value) -> Option<&str> {
        self.extras
            .get()
            .map(drop)
            .or_else(|| memmem::find(self.line, word.as_bytes()).map(drop))?;
        pick(self.extras.get_or_init(|| serde_json::from_slice(self.line).unwrap_or_default()))
            .as_str()
    }

    /// Visits this entry, and then that of each other listener. Ends early if `visit` returns `Some`.
    pub(super) fn each_listener<T>(
        mut self,
        mut visit: impl FnMut(&Self) -> Option<T>,
    ) -> Option<T> {
        let with = self.with.clone().unwrap_or_default();
        visit(&self).or_else(|| {
            with.split_terminator(' ').find_map(|listener| {
                listener.clone_into(self.to.to_mut());
                visit(&self)
            })
        })
    }

    /// Of the whole text that the gate gave, if doss served it.
    pub fn sha256(&self) -> Option<String> {
        self.extra("sha256", |it| &it.sha256).map(Into::into)
    }

    /// What was sent of that text, if not all of it.
    pub fn part(&self) -> Option<Excerpt> {
        Excerpt::parse(self.extra("\"part\"", |it| &it.part)?)
    }

    /// Whether doss served it, and its text has been forgotten since.
    pub fn is_forgotten(&self) -> bool {
        self.sha256().is_none() && self.extra("\"via\"", |it| &it.via).is_some()
    }

    /// How many others heard it in the same read.
    pub fn others(&self) -> usize {
        self.with.as_ref().map_or(0, |with| memchr::memchr_iter(b' ', with.as_bytes()).count() + 1)
    }

    /// The id of the bearer token that it was served to, if any.
    pub fn token(&self) -> Option<String> {
        self.extra("token", |it| &it.token).map(Into::into)
    }

    /// Every key of the line, as it stands in the ledger. In a room's, `to` is this person, and
    /// `others` counts the rest, since their names in each row would be the room's size squared.
    pub fn keys(&self) -> Map<String, Value> {
        let parse = || serde_json::from_slice(self.line).unwrap_or_default();
        let Some(to) = self.with.as_ref().and_then(|_| self.to.split_once(':')) else {
            return parse();
        };
        let shared = self.keys.get_or_init(|| {
            let mut keys = parse();
            keys.retain(|key, _| key != "with" && key != "to_exact");
            keys.insert("others".into(), self.others().into());
            keys
        });
        let (mut keys, folded) = (shared.clone(), alphabet::fold_requester(to));
        keys.extend((folded != self.to).then(|| ("to_exact".into(), (*self.to).into())));
        keys.insert("to".into(), folded.into());
        keys
    }
}

//! One requester's view as a signed file, for another person's vault. docs/packages.md gives the
//! format.
//!
//! 1. A package is made only of what a recorded session has read, so it passes the gate and the
//!    ledger like any view.
//! 2. A file is a stranger's input. [`open`] bounds its size, checks the signature before it parses
//!    the body, and returns only a package whose every fact is a sound note with a harmless path.
//! 3. [`peer`] writes nothing until all of that holds, and only under `peers/NAME/`, which is never
//!    served.

pub mod peer;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, ensure};
use doss_engine::live::Session;
use doss_gate::fact::Fact;
use doss_gate::names::{self, Refusal};
use doss_gate::policy::Level;
use doss_gate::requester::Requester;
use doss_gate::topic::Topic;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::git::repo;
use crate::keys::{self, Key, PublicKey, Signed};

pub const KIND: &str = "doss-package-1";
/// This device's key, in [`keys::FOLDER`].
pub const KEY: &str = "packages.key";
pub const MAX_BYTES: usize = 32 << 20;
const MAX_FACTS: usize = 20_000;
const MAX_PATH_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 240;
/// The record of the sender, and the files that agents take for the owner's instructions.
const RESERVED: [&str; 6] =
    [peer::RECORD, "agents.md", "agents.override.md", "claude.md", "claude.local.md", "gemini.md"];
/// The property that tells a received fact from the owner's own notes beside it.
const SENDER: &str = "x-sender:";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Package {
    #[serde(rename = "for")]
    pub requester: String,
    pub made: Moment,
    pub until: Moment,
    pub facts: Vec<SharedFact>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SharedFact {
    /// Below the sender's `self/`.
    pub path: String,
    pub level: SharedLevel,
    pub until: Moment,
    pub text: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SharedLevel {
    Full,
    Rough,
}

/// In RFC 3339.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Moment(pub Timestamp);

impl Package {
    /// Each fact ends with its own grant, if that comes before `until`.
    /// Also returns how many attachments it leaves out, which are not read.
    pub fn of(view: &Session, until: Timestamp) -> Result<(Self, usize)> {
        let (made, before) = (Moment(Timestamp::now()), view.generation());
        let changing = "the vault keeps changing — try again when it is still";
        let (served, attachments): (Vec<_>, Vec<_>) = view
            .facts()
            .into_iter()
            .partition(|(it, _)| names::strip_markdown_extension(it).is_some());
        ensure!(served.len() <= MAX_FACTS, "a package holds at most {MAX_FACTS} facts");
        let (mut facts, uid) = (Vec::new(), rustix::process::getuid().as_raw());
        for path in served.iter().map(|(path, _)| &**path) {
            let Some(disclosed) = view.read(path, uid)? else { continue };
            let is_full = disclosed.offer().level() == Level::Full;
            facts.push(SharedFact {
                path: path.into(),
                level: if is_full { SharedLevel::Full } else { SharedLevel::Rough },
                until: Moment(
                    view.first_end([path].into_iter()).map_or(until, |end| end.min(until)),
                ),
                text: disclosed.text().to_string(),
            });
        }
        ensure!(before.is_some() && view.generation() == before && !view.is_over(), changing);
        let requester = view.requester().to_string();
        Ok((Self { requester, made, until: Moment(until), facts }, attachments.len()))
    }

    /// The file, which is first seen to be one that `doss receive` takes.
    pub fn seal(&self, key: &Key, to: Option<&PublicKey>) -> Result<Vec<u8>> {
        self.check(&key.public())?;
        let signed = key.sign(KIND, self)?.into_bytes();
        let file = match to {
            Some(to) => keys::encrypt(&[to], &*signed, Vec::new())?,
            None => signed,
        };
        refuse_large(&file).map(|()| file)
    }

    fn check(&self, sender: &PublicKey) -> Result<()> {
        ensure!(self.facts.len() <= MAX_FACTS, "it has more than {MAX_FACTS} facts");
        let is_for_someone =
            self.requester.len() <= 1024 && self.requester.parse::<Requester>().is_ok();
        ensure!(is_for_someone, "it names no requester");
        let (mut topics, mut folders) = (BTreeSet::new(), BTreeMap::new());
        for fact in &self.facts {
            ensure!(fact.path.len() <= MAX_PATH_BYTES, "a path in it is too long");
            // Quoted, so that a control character shows.
            let path = format!("{:?}", fact.path);
            ensure!(is_harmless(&fact.path), "{path} is not the path of a fact");
            ensure!(topics.insert(Topic::of_file(&fact.place())), "it has {path} twice");
            for folder in fact.path.match_indices('/').map(|(end, _)| &fact.path[..end]) {
                let first = *folders.entry(Topic::of_folder(folder)).or_insert(folder);
                ensure!(first == folder, "it spells a folder of {path} in two ways");
            }
            ensure!(fact.until <= self.until, "{path} ends after the package does");
            Fact::parse(&fact.path, fact.note(sender).as_bytes(), &Default::default())
                .map_err(|_| anyhow!("{path} is too long, or is not sound text"))?;
        }
        Ok(())
    }
}

/// `key` is this device's, for a package that was encrypted to it.
pub fn open(file: &[u8], key: Option<&Key>) -> Result<Signed<Package>> {
    refuse_large(file)?;
    let decrypted = keys::is_encrypted(file).then(|| {
        key.and_then(|key| key.decrypt(file).ok()).context(
            "it is damaged, or encrypted to another key than the one that `doss receive --key` prints",
        )
    });
    let decrypted = decrypted.transpose()?;
    let text =
        str::from_utf8(decrypted.as_deref().unwrap_or(file)).ok().context("it is not text")?;
    let signed = Signed::<Package>::open(KIND, text)?;
    signed.body.check(&signed.signer).map(|()| signed)
}

fn refuse_large(file: &[u8]) -> Result<()> {
    ensure!(file.len() <= MAX_BYTES, "it is larger than {} MiB", MAX_BYTES >> 20);
    Ok(())
}

/// Hidden names are refused, and with them `..`, `.git` and every tool's settings.
fn is_harmless(path: &str) -> bool {
    let last = path.matches('/').count();
    repo::is_valid_path(path.as_bytes())
        && path.split('/').enumerate().all(|(depth, name)| {
            let is_folder = depth < last;
            name.len() <= MAX_NAME_BYTES
                && !name.is_empty()
                && !names::is_ignored(name)
                && names::strip_markdown_extension(name).is_some() != is_folder
                && Refusal::by_name(name.as_bytes(), is_folder, depth + 1).is_none()
        })
}

impl SharedFact {
    /// Its path below `peers/NAME/`.
    fn place(&self) -> String {
        let name = self.path.rsplit('/').next().unwrap_or_default();
        match names::strip_markdown_extension(&self.path) {
            Some(stem) if RESERVED.contains(&&*name.to_lowercase()) => {
                format!("{stem} (received).md")
            }
            _ => self.path.clone(),
        }
    }

    /// The sender writes only the body, so they can set no key of the frontmatter. The tag keeps it
    /// from being served even if the file is moved to `self/`.
    fn note(&self, sender: &PublicKey) -> String {
        let level = match self.level {
            SharedLevel::Full => "full",
            SharedLevel::Rough => "rough",
        };
        let (Self { until: Moment(until), text, .. }, day) =
            (self, TimeZone::UTC.to_datetime(self.until.0).date());
        format!(
            "---\nsource: peer\n{SENDER} {sender}\nx-level: {level}\nx-until: {until}\nverify_by: {day}\n\
             tags: [private]\n---\n{text}"
        )
    }
}

impl TryFrom<String> for Moment {
    type Error = jiff::Error;

    fn try_from(text: String) -> Result<Self, jiff::Error> {
        text.parse().map(Self)
    }
}

impl From<Moment> for String {
    fn from(moment: Moment) -> Self {
        moment.0.to_string()
    }
}

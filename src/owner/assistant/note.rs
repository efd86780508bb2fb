//! A note as an assistant reads and changes it. Whatever a change replaces is first kept for
//! `doss history`.

use std::fs::File;
use std::io;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use doss_engine::vault::folder::Folder;
use doss_engine::vault::ledger::texts::{self, KeptText, Saved};
use doss_engine::vault::save::Read;
use doss_engine::vault::{FACTS, LOCAL, Vault, local};
use doss_gate::decision::Gate;
use doss_gate::fact::owners_copy::OwnersCopy;
use doss_gate::fact::{self, Fact};
use doss_gate::policy::{Level, Policy};
use doss_gate::text;
use jiff::Timestamp;
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::compose::{self, Source, Statement};
use super::name::Name;
use crate::owner::readers::{Everyone, ReaderNames};

pub const MAX_TEXT_BYTES: usize = 32 << 10;
const MAX_FIELD_BYTES: usize = 2 << 10;
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NoteChange {
    Remember(Statement),
    Retract { reason: String },
}

/// A note as it is on disk.
pub struct Note {
    pub name: Name,
    pub path: String,
    /// `None` if there is none.
    pub file: Option<String>,
}

/// Keeps assistants, and the owner's approvals, from saving over each other.
pub fn lock(root: &Folder) -> Result<File> {
    let take = || -> io::Result<_> {
        let folder = local::ignored_folder(root, LOCAL, 0o755)?;
        let file = folder.open("assistant.lock", OFlags::RDWR | OFlags::CREATE)?;
        local::lock_within(&file, LOCK_TIMEOUT).map(|()| file)
    };
    take().context("cannot write to the vault — try again")
}

/// Trimmed, and refused if it is blank or long.
pub fn field(what: &str, value: &str, limit: usize) -> Result<String> {
    ensure!(!value.trim().is_empty(), "the {what} is blank — give one");
    ensure!(
        value.len() <= limit,
        "the {what} is over the limit of {} KiB — shorten it",
        limit >> 10
    );
    ensure!(!value.contains('\0'), "the {what} holds a NUL byte — give plain text");
    Ok(value.trim().to_owned())
}

impl NoteChange {
    pub(super) fn checked(self) -> Result<Self> {
        let optional = |what, value: Option<String>| {
            let given = value.filter(|value| !value.trim().is_empty());
            given.map(|value| field(what, &value, MAX_FIELD_BYTES)).transpose()
        };
        Ok(match self {
            Self::Retract { reason } => {
                Self::Retract { reason: field("reason", &reason, MAX_FIELD_BYTES)? }
            }
            Self::Remember(Statement { text, rough, source, evidence }) => {
                Self::Remember(Statement {
                    text: field("text", &text.replace("\r\n", "\n"), MAX_TEXT_BYTES)?,
                    rough: optional("rough value", rough)?,
                    source,
                    evidence: optional("evidence", evidence)?,
                })
            }
        })
    }
}

impl Note {
    pub fn read(root: &Folder, name: Name) -> Result<Self> {
        let path = name.path(root);
        let bytes = match root.read_save(&path, fact::MAX_BYTES) {
            Read::Whole(contents) | Read::Unproven { contents, .. } => contents.bytes,
            Read::Missing => return Ok(Self { name, path, file: None }),
            Read::BeingWritten => bail!("another program is writing {path} — try again"),
            Read::Refused(failure) => bail!("{}", failure.diagnostic(&path)),
        };
        let file = text::within_limit(&path, "the file", bytes.len(), fact::MAX_BYTES)
            .and_then(|()| text::decode(&path, &bytes))
            .map_err(|fault| anyhow!("{fault}"))?;
        Ok(Self { file: Some(file.into()), name, path })
    }

    /// Names its present version, on any device.
    pub fn version(&self) -> Option<String> {
        self.file.as_ref().map(|file| text::sha256_hex(file.replace('\r', "")))
    }

    pub fn says(&self) -> OwnersCopy {
        self.file.as_ref().map(|file| OwnersCopy::of(file.as_bytes())).unwrap_or_default()
    }

    /// The file once `change` is made. `None` if it is then gone.
    pub fn after(&self, change: &NoteChange, policy: Option<&Policy>) -> Result<Option<String>> {
        let NoteChange::Remember(statement) = change else { return Ok(None) };
        let options = policy.map(|policy| policy.reading.clone()).unwrap_or_default();
        compose::file(&self.path, self.file.as_deref(), statement, &options).map(Some)
    }

    /// A guess never demotes the same words, but the owner's word confirms a guess.
    pub fn already_says(&self, change: &NoteChange) -> bool {
        let NoteChange::Remember(new) = change else { return self.file.is_none() };
        let OwnersCopy { text, rough, source, .. } = self.says();
        let is_guess = source.is_some_and(|source| source.eq_ignore_ascii_case("inferred"));
        text.is_some_and(|text| text.replace("\r\n", "\n").trim() == new.text)
            && (new.rough.is_none() || new.rough == rough)
            && (new.source == Source::Inferred || !is_guess)
    }

    /// Who could read it as it is or as `new`. Only the policy and tags count: a fault, a hold or
    /// `suggested` may be gone tomorrow.
    pub fn readers(&self, new: Option<&str>, policy: &Policy) -> ReaderNames {
        let parse = |file: &str| Fact::parse(&self.path, file.as_bytes(), &policy.reading).ok();
        let versions = Vec::from_iter(self.file.as_deref().into_iter().chain(new).map(parse));
        let is_open_to = |gate: &Gate, fact: &Fact| {
            fact.parts().iter().any(|(_, tags)| tags.iter().all(|tag| gate.allows(tag)))
        };
        Everyone::under(policy).who(|gate| {
            self.name.area == FACTS
                && gate.level(&self.name.topic) > Level::No
                && versions.iter().any(|fact| fact.as_ref().is_none_or(|it| is_open_to(gate, it)))
        })
    }

    /// Puts `new` in its place. The caller holds the [`lock`].
    pub fn save(
        &self,
        vault: &Vault,
        new: Option<&str>,
        change: &NoteChange,
        writer: &str,
    ) -> Result<()> {
        let (root, path) = (vault.root()?, &*self.path);
        let keep = |file: &str, saved| {
            texts::keep_version(vault, &KeptText { path: path.into(), text: file.into(), saved })
        };
        if let Some(old) = &self.file {
            let modified = vault.path().join(path).metadata().and_then(|file| file.modified());
            let retracted = match change {
                NoteChange::Retract { reason } => Some(format!("{reason} ({writer})")),
                NoteChange::Remember(_) => None,
            };
            let ts = Timestamp::try_from(modified?)?.to_string();
            keep(old, Some(Saved { ts, retracted, ..Saved::default() }))?;
        }
        let ts = Timestamp::now().to_string();
        ensure!(
            Self::read(&root, self.name.clone())?.file == self.file,
            "another program changed {path} meanwhile — read it, and try again"
        );
        let Some(new) = new else {
            return root.remove(path).with_context(|| format!("cannot remove {path}"));
        };
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let write = || root.make_folder(folder, 0o755)?.replace(name, new.as_bytes());
        write().with_context(|| format!("cannot write {path}"))?;
        let (writer, supersedes) = (Some(writer.into()), self.says().text);
        keep(new, Some(Saved { ts, writer, supersedes, retracted: None }))
    }
}

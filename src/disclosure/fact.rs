//! One Markdown file: private text, and a summary of it that is safe to keep in an index.

use std::fmt;
use std::hash::{DefaultHasher, Hasher};

use jiff::civil::Date;

use super::diagnostic::{Code, Diagnostic};
use super::frontmatter::Frontmatter;
use super::policy::Level;
use super::{fence, portable, text};

pub const MAX_BYTES: usize = 128 << 10;

/// Has no `Display` and no `Serialize`: its text leaves through the gate or not at all.
pub struct Fact {
    body: Box<str>,
    /// As served: trimmed, with a newline.
    rough: Option<Box<str>>,
    pub summary: Summary,
    pub verify_by: Option<Date>,
    /// Problems that do not withhold the fact.
    pub remarks: Vec<Diagnostic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    pub suggested: bool,
    body: Fingerprint,
    /// Of length 0 when there is no rough value.
    rough: Fingerprint,
}

/// Tells versions of a text apart. Never shown to a requester, who could guess short texts from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fingerprint {
    pub len: u32,
    hash: [u8; 8],
}

impl Fingerprint {
    pub(super) fn of(text: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(text);
        Self { len: text.len() as u32, hash: hasher.finish().to_le_bytes() }
    }

    pub fn hash(self) -> u64 {
        u64::from_le_bytes(self.hash)
    }
}

impl Summary {
    /// What a grant at `level` would serve.
    pub fn fingerprint(&self, level: Level) -> Option<Fingerprint> {
        match level {
            Level::No => None,
            Level::Rough => (self.rough.len > 0).then_some(self.rough),
            Level::Full => Some(self.body),
        }
    }
}

impl Fact {
    /// `path` is relative to the vault's root, and only labels the diagnostics.
    pub fn parse(path: &str, bytes: &[u8]) -> Result<Self, Vec<Diagnostic>> {
        text::within_limit(path, "the file", bytes.len(), MAX_BYTES)?;
        let text = text::decode(path, bytes)?;
        text::refuse_conflict_markers(path, &text)?;
        let parts = fence::split(path, &text)?;
        let front = match parts.frontmatter {
            Some((yaml, lines_above)) => Frontmatter::parse(path, yaml, lines_above)?,
            None => Frontmatter::default(),
        };
        if fence::is_blank(parts.body) {
            let problem = Diagnostic::new(path, Code::Empty, "the file has no body");
            return Err(problem.hint("write the fact below the frontmatter, or delete it").into());
        }
        let mut remarks = Vec::from_iter(portable::fact(path, bytes, &parts, &front));
        if front.rough.as_deref() == Some("") {
            let problem = Diagnostic::new(path, Code::Rough, "the rough value is blank");
            remarks.push(problem.hint("ask the owner for one, or delete the key"));
        }
        let rough = front.rough.filter(|rough| !rough.is_empty()).map(|rough| rough + "\n");
        let summary = Summary {
            suggested: front.suggested,
            body: Fingerprint::of(parts.body.as_bytes()),
            rough: rough
                .as_ref()
                .map(|rough| Fingerprint::of(rough.as_bytes()))
                .unwrap_or_default(),
        };
        let (body, rough) = (parts.body.into(), rough.map(Into::into));
        Ok(Self { body, rough, summary, verify_by: front.verify_by, remarks })
    }

    /// The hash that the ledger would record for a disclosure at `level`.
    pub fn sha256(&self, level: Level) -> Option<String> {
        self.text(level).map(text::sha256_hex)
    }

    pub(super) fn text(&self, level: Level) -> Option<&str> {
        match level {
            Level::No => None,
            Level::Rough => self.rough.as_deref(),
            Level::Full => Some(&self.body),
        }
    }
}

impl fmt::Debug for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Fact(<private>)")
    }
}

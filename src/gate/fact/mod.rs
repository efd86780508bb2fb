//! One Markdown file: private text, and a summary of it that is safe to keep in an index.

mod body;
mod comments;
mod displaced;
pub mod fence;
pub mod frontmatter;
mod hiding;
mod markdown;
#[cfg(test)]
mod notes_tests;
pub mod owners_copy;
pub mod withheld_mark;

use std::fmt;

use body::Body;
use frontmatter::Frontmatter;
use jiff::civil::Date;
use siphasher::sip128::SipHasher13;

use crate::diagnostic::{Code, Diagnostic};
use crate::keys::Keys;
use crate::policy::Level;
use crate::policy::reading::ReadOptions;
use crate::text;

pub const MAX_BYTES: usize = 128 << 10;

/// Has no `Display` and no `Serialize`: its text leaves through the gate or not at all.
pub struct Fact {
    body: Body,
    /// As served: trimmed, with a newline.
    rough: Option<Box<str>>,
    pub summary: Summary,
    pub verify_by: Option<Date>,
    /// Hidden by another app's key, so not waiting for the owner to confirm it.
    pub hides_itself: bool,
    /// Problems that do not withhold the fact.
    pub remarks: Vec<Diagnostic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    /// Never served: it is suggested, or it hides itself.
    pub suggested: bool,
    body: Fingerprint,
    /// Of length 0 when there is no rough value.
    rough: Fingerprint,
}

/// What a body holds that its owner may not expect a reader to get.
#[derive(Debug, Default)]
pub struct Outline {
    /// The first one.
    pub comment: Option<Comment>,
    pub links: Vec<Link>,
}

/// With the line that it starts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comment {
    Served(usize),
    Hidden(usize),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Link {
    pub line: usize,
    pub target: String,
}

/// Tells versions of a text apart. Never shown to a requester, who could guess short texts from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fingerprint {
    pub len: u32,
    hash: [[u8; 8]; 2],
}

impl Fingerprint {
    pub(crate) fn of(text: &[u8]) -> Self {
        let hash = SipHasher13::new_with_key(&Keys::get().fingerprints).hash(text);
        Self { len: text.len() as u32, hash: [hash.h1, hash.h2].map(u64::to_le_bytes) }
    }

    /// Half of it. It means nothing to a process with other keys.
    pub fn hash(self) -> u64 {
        u64::from_le_bytes(self.hash[0])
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
    pub fn parse(path: &str, bytes: &[u8], options: &ReadOptions) -> Result<Self, Vec<Diagnostic>> {
        text::within_limit(path, "the file", bytes.len(), MAX_BYTES)?;
        let text = text::decode(path, bytes)?;
        let conflict = text::refuse_conflict_markers(path, &text);
        let parts = fence::split(path, &text).map_err(|it| conflict.clone().err().unwrap_or(it))?;
        let above = &text[..text.len() - parts.body.len()];
        let first_line = text::line_at(&text, above.len());
        let without_comments = || Body::without_comments(parts.body, first_line);
        let body = match options.hides_comments {
            true => without_comments().map_err(|_| too_many_comments(path))?,
            false => Body::whole(parts.body, first_line),
        };
        // A conflict that lies wholly inside one comment changes nothing that is served.
        if conflict.is_err() && [above, &body.text].into_iter().any(has_conflict_marker) {
            conflict?;
        }
        fence::refuse_near_miss(path, &body, parts.frontmatter.is_some())?;
        let front = match parts.frontmatter {
            Some((yaml, lines_above)) => Frontmatter::parse(path, yaml, lines_above, options)?,
            None => Frontmatter::default(),
        };
        if fence::is_blank(&body.text) {
            let message = match body.first_cut() {
                Some(_) => "the file has no body but comments, which are hidden",
                None => "the file has no body",
            };
            let problem = Diagnostic::new(path, Code::Empty, message);
            return Err(problem.hint("write the fact below the frontmatter, or delete it").into());
        }
        displaced::refuse_frontmatter(path, &body)?;
        if body.text.contains("::") {
            displaced::refuse_properties(path, &body)?;
            // Properties still lead a body when a comment that is served stands above them.
            if !options.hides_comments
                && let Ok(bare) = without_comments()
            {
                displaced::refuse_properties(path, &bare)?;
            }
        }
        let mut remarks = Vec::new();
        if let Some((yaml, lines_above)) = parts.frontmatter.filter(|_| front.suggested) {
            remarks.extend(withheld_mark::warning(path, yaml, lines_above));
        }
        if front.rough.as_deref() == Some("") {
            let problem = Diagnostic::new(path, Code::Rough, "the rough value is blank");
            remarks.push(problem.hint("ask the owner for one, or delete the key"));
        }
        let rough = front.rough.filter(|rough| !rough.is_empty()).map(|rough| rough + "\n");
        let summary = Summary {
            suggested: front.suggested || front.hides,
            body: Fingerprint::of(body.text.as_bytes()),
            rough: rough
                .as_ref()
                .map(|rough| Fingerprint::of(rough.as_bytes()))
                .unwrap_or_default(),
        };
        let (rough, hides_itself) = (rough.map(Into::into), front.hides && !front.suggested);
        Ok(Self { body, rough, summary, verify_by: front.verify_by, hides_itself, remarks })
    }

    /// For the owner's checks. It parses the Markdown, which serving a fact seldom needs.
    pub fn outline(&self) -> Outline {
        let served = || comments::first(&self.body.text).map(self.body.line_finder());
        let mut line = self.body.line_finder();
        let links = markdown::links(&self.body.text).into_iter();
        Outline {
            comment: (self.body.first_cut().map(Comment::Hidden))
                .or_else(|| served().map(Comment::Served)),
            links: links.map(|(offset, target)| Link { line: line(offset), target }).collect(),
        }
    }

    /// The hash that the ledger would record for a disclosure at `level`.
    pub fn sha256(&self, level: Level) -> Option<String> {
        self.text(level).map(text::sha256_hex)
    }

    /// Looks at the text for the owner's own ends. Nothing of it may reach a requester.
    pub fn analyze<T>(&self, level: Level, look: impl FnOnce(&str) -> T) -> Option<T> {
        self.text(level).map(look)
    }

    pub(crate) fn text(&self, level: Level) -> Option<&str> {
        match level {
            Level::No => None,
            Level::Rough => self.rough.as_deref(),
            Level::Full => Some(&self.body.text),
        }
    }
}

fn has_conflict_marker(text: &str) -> bool {
    let markers = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];
    text::lines(text).any(|line| markers.iter().any(|marker| line.starts_with(marker)))
}

fn too_many_comments(path: &str) -> Diagnostic {
    Diagnostic::new(path, Code::Size, "the file has too many comments among its code to hide them")
        .hint("split it")
}

impl fmt::Debug for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Fact(<private>)")
    }
}

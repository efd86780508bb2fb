//! What one version of a fact says, for the owner's own eyes. It is read leniently, since a version
//! that has a fault today may once have been served.

use serde::Serialize;

use super::body::Body;
use super::{Fact, comments, fence, frontmatter};
use crate::policy::Level;
use crate::policy::only_for::Tag;
use crate::text;
use crate::yaml::{Node, YamlText};

#[derive(Clone, Default, PartialEq, Serialize)]
pub struct OwnersCopy {
    /// The body, with any comments. `None` if the text is not known.
    pub text: Option<String>,
    pub rough: Option<String>,
    pub source: Option<String>,
    pub evidence: Option<String>,
}

impl OwnersCopy {
    pub fn of(bytes: &[u8]) -> Self {
        let whole = text::decode("", bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes));
        let parts = fence::split("", &whole).ok();
        let yaml = parts.as_ref().and_then(|parts| parts.frontmatter).map_or("", |(yaml, _)| yaml);
        let source =
            YamlText::new("", if yaml.len() <= frontmatter::MAX_BYTES { yaml } else { "" }, 0);
        let tree = source.parse().ok();
        let entries = tree.as_ref().and_then(Node::entries).unwrap_or_default();
        let value = |key: &str| {
            let entry = entries.iter().find(|entry| entry.key.eq_ignore_ascii_case(key))?;
            let values = Vec::from_iter(entry.value.items().iter().filter_map(Node::scalar));
            Some(values.join(", ").trim().to_owned()).filter(|value| !value.is_empty())
        };
        Self {
            text: Some(parts.as_ref().map_or(&*whole, |parts| parts.body).to_owned()),
            rough: value("rough"),
            source: value("source"),
            evidence: value("evidence"),
        }
    }

    /// Each hash that the ledger may hold for a read of this version. Comments may have been
    /// hidden, and git may have checked the file out with other line ends.
    pub fn hashes(&self) -> Vec<(Level, String)> {
        let and_bare = |text: &String| {
            let bare = Body::without(&comments::all(text).unwrap_or_default(), text, 1);
            [text.clone(), bare.text.into()]
        };
        let bodies = self.text.iter().flat_map(and_bare);
        let full = bodies.flat_map(|body| {
            let unix = body.replace("\r\n", "\n");
            [unix.replace('\n', "\r\n"), unix, body].map(|text| (Level::Full, text))
        });
        let rough = self
            .rough
            .iter()
            .flat_map(and_bare)
            .map(|it| (Level::Rough, format!("{}\n", it.trim())));
        full.chain(rough).map(|(level, text)| (level, text::sha256_hex(text))).collect()
    }
}

/// A stretch of a body that each reader gets whole or not at all.
pub struct Piece<'f> {
    pub text: &'f str,
    /// Whether it is a comment that is cut for everyone.
    pub is_comment: bool,
    /// A reader must be allowed each of these.
    pub tags: Vec<&'f Tag>,
}

impl Fact {
    /// Its [`Self::parts`] with the comments back in. `typed` is its [`OwnersCopy::text`].
    pub fn pieces<'f>(&'f self, typed: &'f str) -> Vec<Piece<'f>> {
        let (mut pieces, mut cuts, mut start) = (Vec::new(), self.body.cuts().peekable(), 0);
        for (mut rest, tags) in self.parts() {
            let mut add =
                |text, is_comment| pieces.push(Piece { text, is_comment, tags: tags.clone() });
            let end = start + rest.len();
            while let Some((at, range)) = cuts.next_if(|(at, _)| *at <= end) {
                let (before, after) = rest.split_at(at - start);
                add(before, false);
                add(typed.get(range).unwrap_or_default(), true);
                (rest, start) = (after, at);
            }
            add(rest, false);
            start = end;
        }
        pieces.retain(|piece| !piece.text.is_empty());
        pieces
    }
}

//! All that the gate needs to know of a fact. It holds no text, so it is safe to keep in an index.

use std::sync::Arc;

use siphasher::sip128::SipHasher13;

use crate::diagnostic::Diagnostic;
use crate::keys::Keys;
use crate::policy::Level;
use crate::policy::only_for::Tag;
use crate::text;

/// Tells texts apart, and depends on nothing else. Never shown to a requester, who could guess
/// short texts from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fingerprint {
    pub len: u32,
    hash: [u8; 8],
    more: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary(Shape);

/// Most facts have no restricted tag, and need no memory for them.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Shape {
    Untagged(Uncut),
    Tagged(Arc<(Uncut, Tagging)>),
}

/// A text that is missing or blank has a length of 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Uncut {
    pub is_suggested: bool,
    pub body: Fingerprint,
    pub rough: Fingerprint,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Tagging {
    pub whole: Vec<Tag>,
    pub of_parts: Vec<Tag>,
    /// The body for each set of refused tags. Bit `n` of the index stands for `of_parts[n]`.
    pub bodies: Vec<Fingerprint>,
}

impl Fingerprint {
    pub(crate) fn of(text: &[u8]) -> Self {
        let hash = SipHasher13::new_with_key(&Keys::get().fingerprints).hash(text);
        Self { len: text.len() as u32, hash: hash.h1.to_le_bytes(), more: hash.h2 as u32 }
    }

    /// Most of it. It means nothing to a process with other keys.
    pub fn hash(self) -> u64 {
        u64::from_le_bytes(self.hash)
    }

    fn if_any(self) -> Option<Self> {
        (self.len > 0).then_some(self)
    }
}

impl Summary {
    pub(super) fn new(uncut: Uncut, tagging: Tagging) -> Self {
        Self(match tagging.whole.is_empty() && tagging.of_parts.is_empty() {
            true => Shape::Untagged(uncut),
            false => Shape::Tagged(Arc::new((uncut, tagging))),
        })
    }

    /// `bytes` are the file's, or for a report that serves nothing, any that stand for them.
    pub fn of_attachment(path: &str, size: usize, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let within = text::within_limit(path, "the file", size, super::MAX_STORED_BYTES);
        within.map_err(|problem| problem.hint("move it out of the vault"))?;
        let body = if size == 0 { Fingerprint::default() } else { Fingerprint::of(bytes) };
        Ok(Self(Shape::Untagged(Uncut {
            is_suggested: false,
            body,
            rough: Fingerprint::default(),
        })))
    }

    fn uncut(&self) -> &Uncut {
        match &self.0 {
            Shape::Untagged(uncut) => uncut,
            Shape::Tagged(tagged) => &tagged.0,
        }
    }

    pub(super) fn tagging(&self) -> Option<&Tagging> {
        if let Shape::Tagged(tagged) = &self.0 { Some(&tagged.1) } else { None }
    }

    /// Never served: it is suggested, or it hides itself.
    pub fn is_suggested(&self) -> bool {
        self.uncut().is_suggested
    }

    /// Whether it has no body, comments aside.
    pub fn is_empty(&self) -> bool {
        self.fingerprint(Level::Full).is_none()
    }

    pub fn is_tagged(&self) -> bool {
        self.tagging().is_some()
    }

    /// The restricted tags that cover the whole fact.
    pub fn whole_tags(&self) -> &[Tag] {
        self.tagging().map_or(&[], |tagging| &tagging.whole)
    }

    /// Those, and then the tags of its parts.
    pub fn tags(&self) -> impl Iterator<Item = &Tag> {
        self.tagging().into_iter().flat_map(|it| it.whole.iter().chain(&it.of_parts))
    }

    /// What a grant at `level` would serve, if no tag stood in the way.
    pub fn fingerprint(&self, level: Level) -> Option<Fingerprint> {
        match level {
            Level::No => None,
            Level::Rough => self.uncut().rough.if_any(),
            Level::Full => self.uncut().body.if_any(),
        }
    }

    /// What is left of the body for a reader of the tags that `allows`, if anything is.
    pub(crate) fn body_for(&self, allows: impl Fn(&Tag) -> bool) -> Option<Fingerprint> {
        let Some(tagging) = self.tagging() else { return self.fingerprint(Level::Full) };
        let refused = tagging.of_parts.iter().enumerate().filter(|(_, tag)| !allows(tag));
        let body = tagging.bodies[refused.map(|(bit, _)| 1 << bit).sum::<usize>()];
        body.if_any().filter(|_| tagging.whole.iter().all(&allows))
    }
}

//! One Markdown file: private text, and a summary of it that is safe to keep in an index.

mod body;
mod comments;
mod displaced;
pub mod fence;
pub mod frontmatter;
mod hiding;
mod markdown;
mod misfenced;
#[cfg(test)]
mod notes_tests;
pub mod owners_copy;
mod parts;
mod summary;
mod tags;
#[cfg(test)]
mod tags_tests;
mod unfinished;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use body::Body;
use frontmatter::Frontmatter;
use jiff::civil::Date;
pub use markdown::Blocks;
pub use parts::Part;
use parts::{Coverage, MAX_PART_TAGS, MAX_PARTS, Stretch};
use sha2::{Digest, Sha256};
pub use summary::{Fingerprint, Summary};
use summary::{Tagging, Uncut};
pub use unfinished::without_open_marker;

use crate::diagnostic::{Code, Diagnostic};
use crate::policy::Level;
use crate::policy::only_for::Tag;
use crate::policy::reading::ReadOptions;
use crate::{names, text};

pub const MAX_BYTES: usize = 128 << 10;
/// Of any file that is stored. An attachment is held in memory while it is open.
pub const MAX_STORED_BYTES: usize = 32 << 20;

/// The most of the file at `path` that can be served.
pub fn max_bytes(path: &str) -> usize {
    if names::is_attachment(path) { MAX_STORED_BYTES } else { MAX_BYTES }
}

/// Has no `Display` and no `Serialize`: its text leaves through the gate or not at all.
pub struct Fact {
    body: Body,
    /// As served: trimmed, with a newline.
    rough: Option<Box<str>>,
    parts: Vec<Part>,
    /// Empty if there are no parts.
    stretches: Vec<Stretch>,
    has_comments: bool,
    pub summary: Summary,
    pub verify_by: Option<Date>,
    /// Hidden by another app's key, so not waiting for the owner to confirm it.
    pub hides_itself: bool,
    /// Problems that do not withhold the fact.
    pub remarks: Vec<Diagnostic>,
}

/// What the owner is told of a fact's text.
#[derive(Debug, Default)]
pub struct Outline {
    pub has_comments: bool,
    pub parts: Vec<Part>,
    pub links: Vec<Link>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Link {
    pub line: usize,
    pub target: String,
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
        let comments = comments::all(parts.body).map_err(|_| too_many_comments(path))?;
        let cut = if options.shows_comments { &[][..] } else { &comments };
        let body = Body::without(cut, parts.body, first_line);
        // A conflict that lies wholly inside one comment changes nothing that is served.
        if conflict.is_err() && [above, &body.text].into_iter().any(has_conflict_marker) {
            conflict?;
        }
        misfenced::refuse(path, &body, parts.frontmatter.is_some())?;
        let front = match parts.frontmatter {
            Some((yaml, lines_above)) => Frontmatter::parse(path, yaml, lines_above, options)?,
            None => Frontmatter::default(),
        };
        displaced::refuse_frontmatter(path, &body, options)?;
        if body.text.contains("::") {
            displaced::refuse_properties(path, &body)?;
            // Properties still lead a body when a comment that is served stands above them.
            if options.shows_comments {
                displaced::refuse_properties(
                    path,
                    &Body::without(&comments, parts.body, first_line),
                )?;
            }
        }
        let mut remarks = Vec::new();
        if front.rough.as_deref() == Some("") {
            let problem = Diagnostic::new(path, Code::Rough, "the rough value is blank");
            remarks.push(problem.hint("ask the owner for one, or delete the key"));
        }
        let typed_rough = front.rough.unwrap_or_default();
        let in_rough = comments::all(&typed_rough).map_err(|_| too_many_comments(path))?;
        let rough =
            Body::without(if options.shows_comments { &[] } else { &in_rough }, &typed_rough, 1);
        let rough = Some(rough.text.trim()).filter(|it| !it.is_empty()).map(|it| format!("{it}\n"));

        let mut coverage = Coverage::of((parts.body, first_line), &comments, options)
            .map_err(|_| too_many_parts(path))?;
        coverage.whole.extend(front.tags.iter().flat_map(|name| options.restricted(name)).cloned());
        let stretches =
            if coverage.parts.is_empty() { Vec::new() } else { coverage.stretches(&body) };
        let uncut = Uncut {
            is_suggested: front.suggested || front.hides,
            body: fingerprint(&body.text),
            rough: fingerprint(rough.as_deref().unwrap_or_default()),
        };
        Ok(Self {
            summary: Summary::new(uncut, tagging(&coverage, &body, &stretches)),
            body,
            rough: rough.map(Into::into),
            parts: coverage.parts,
            stretches,
            has_comments: !comments.is_empty() || !in_rough.is_empty(),
            verify_by: front.verify_by,
            hides_itself: front.hides && !front.suggested,
            remarks,
        })
    }

    pub fn has_comments(&self) -> bool {
        self.has_comments
    }

    /// For the owner's checks. It parses the Markdown, which serving a fact seldom needs.
    pub fn outline(&self) -> Outline {
        let mut line = self.body.line_finder();
        let links = markdown::links(&self.body.text).into_iter();
        Outline {
            has_comments: self.has_comments,
            parts: self.parts.clone(),
            links: links.map(|(offset, target)| Link { line: line(offset), target }).collect(),
        }
    }

    /// Each hash that the ledger could record for a read of this version, by any reader.
    pub fn text_hashes(&self) -> Vec<(Level, String)> {
        let sets = self.summary.tagging().map_or(1, |tagging| tagging.bodies.len());
        let bodies = (0..sets).map(|set| (Level::Full, self.body_without(set)));
        let rough = self.rough.as_deref().map(|rough| (Level::Rough, rough.into()));
        bodies.chain(rough).map(|(level, text)| (level, text::sha256_hex(&*text))).collect()
    }

    /// The SHA-256 of what is left to a reader of the tags that `allows`.
    pub fn digest_for(&self, level: Level, allows: impl Fn(&Tag) -> bool) -> Option<[u8; 32]> {
        let body = self.summary.body_for(allows)?;
        let wanted = if level == Level::Full { body } else { self.summary.fingerprint(level)? };
        self.text_with(level, wanted).map(|text| Sha256::digest(&*text).into())
    }

    /// The body in stretches, each with all the tags that a reader must be allowed to get it. For
    /// the owner's own ends.
    pub fn parts(&self) -> Vec<(&str, Vec<&Tag>)> {
        let whole = self.summary.whole_tags();
        if self.stretches.is_empty() {
            return vec![(&self.body.text, whole.iter().collect())];
        }
        let stretches = self.stretches.iter();
        stretches
            .map(|it| (&self.body.text[it.range.clone()], whole.iter().chain(&it.tags).collect()))
            .collect()
    }

    pub(crate) fn text(&self, level: Level) -> Option<&str> {
        match level {
            Level::No => None,
            Level::Rough => self.rough.as_deref(),
            Level::Full => Some(&self.body.text),
        }
    }

    /// The text that some reader gets at `level`, if it has this fingerprint.
    pub(crate) fn text_with(&self, level: Level, wanted: Fingerprint) -> Option<Cow<'_, str>> {
        if self.summary.fingerprint(level) == Some(wanted) {
            return self.text(level).map(Cow::from);
        }
        let tagging = self.summary.tagging().filter(|_| level == Level::Full)?;
        Some(self.body_without(tagging.bodies.iter().position(|body| *body == wanted)?))
    }

    /// Whether `old` has a line that is now only in parts whose tags `allows` refuses.
    pub(crate) fn now_keeps_back(&self, old: &str, allows: impl Fn(&Tag) -> bool) -> bool {
        fn lines(text: &str) -> impl Iterator<Item = &str> {
            text::lines(text).map(|line| line.trim_start_matches(['>', ' ', '\t']).trim_end())
        }
        let (mut cut, mut kept) = (BTreeSet::new(), BTreeSet::from([""]));
        for (text, tags) in self.parts() {
            if tags.into_iter().all(&allows) { &mut kept } else { &mut cut }.extend(lines(text));
        }
        lines(old).any(|line| cut.contains(line) && !kept.contains(line))
    }

    fn body_without(&self, set: usize) -> Cow<'_, str> {
        match self.summary.tagging().filter(|_| set > 0) {
            Some(tagging) => assemble(&self.body, &self.stretches, &tagging.of_parts, set).into(),
            None => Cow::from(&*self.body.text),
        }
    }
}

/// Every tag in a file, restricted or not, as in `pay` and `pay/2026`. For the owner.
pub fn tags_in(bytes: &[u8]) -> BTreeSet<Tag> {
    let text = text::decode("", bytes).unwrap_or_default();
    let Ok(fence::Parts { frontmatter, body }) = fence::split("", &text) else {
        return BTreeSet::new();
    };
    let in_body = parts::tag_names(body, &comments::all(body).unwrap_or_default());
    let above = frontmatter.map(|(yaml, _)| frontmatter::tags_in(yaml)).unwrap_or_default();
    in_body.into_iter().chain(above.iter().map(|name| &**name)).flat_map(Tag::all_in).collect()
}

/// False only if no tag of [`tags_in`] is `wanted`. It parses neither Markdown nor YAML.
pub fn may_have_tag(bytes: &[u8], wanted: impl Fn(&Tag) -> bool) -> bool {
    let text = text::decode("", bytes).unwrap_or_default();
    let Ok(fence::Parts { frontmatter, body }) = fence::split("", &text) else { return false };
    let yaml = frontmatter.map_or("", |(yaml, _)| yaml);
    let has_key = yaml.as_bytes().windows(3).any(|word| word.eq_ignore_ascii_case(b"tag"));
    let above = tags::listed(if has_key { yaml } else { "" });
    let written = [yaml, body].into_iter().flat_map(tags::in_text).map(|tag| tag.name);
    written.chain(above).flat_map(Tag::all_in).any(|tag| wanted(&tag))
}

fn tagging(coverage: &Coverage, body: &Body, stretches: &[Stretch]) -> Tagging {
    let of_parts = Vec::from_iter(coverage.part_tags().into_iter().cloned());
    let is_untagged = coverage.whole.is_empty() && of_parts.is_empty();
    let without = |set| match set {
        0 => fingerprint(&body.text),
        _ => fingerprint(&assemble(body, stretches, &of_parts, set)),
    };
    let bodies =
        if is_untagged { Vec::new() } else { (0..1 << of_parts.len()).map(without).collect() };
    Tagging { whole: coverage.whole.iter().cloned().collect(), of_parts, bodies }
}

/// The body without the parts that have one of `tags` whose bit is in `set`.
fn assemble(body: &Body, stretches: &[Stretch], tags: &[Tag], set: usize) -> String {
    let refused = Vec::from_iter((0..).zip(tags).filter(|(bit, _)| set >> bit & 1 == 1));
    let kept = stretches.iter().filter(|it| !refused.iter().any(|(_, tag)| it.tags.contains(*tag)));
    kept.map(|stretch| &body.text[stretch.range.clone()]).collect()
}

fn fingerprint(text: &str) -> Fingerprint {
    if text::is_blank(text) { Fingerprint::default() } else { Fingerprint::of(text.as_bytes()) }
}

fn has_conflict_marker(text: &str) -> bool {
    let markers = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];
    text::lines(text).any(|line| markers.iter().any(|marker| line.starts_with(marker)))
}

fn too_many_comments(path: &str) -> Diagnostic {
    Diagnostic::new(path, Code::Size, "the file has too many comments among its code to hide them")
        .hint("split it")
}

fn too_many_parts(path: &str) -> Diagnostic {
    let message = format!(
        "the file is over the limit of {MAX_PARTS} tagged sections and callouts, or of \
         {MAX_PART_TAGS} different tags on them"
    );
    Diagnostic::new(path, Code::Size, message).hint("split it")
}

impl fmt::Debug for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Fact(<private>)")
    }
}

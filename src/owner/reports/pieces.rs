//! Which pieces of a fact's text a reader gets: its tagged parts, and its comments.

use std::fmt;

use doss_gate::decision::Gate;
use doss_gate::fact::Part;
use doss_gate::policy::Level;
use doss_gate::policy::only_for::Tag;
use doss_gate::topic::Topic;
use serde::Serialize;

use super::VaultState;

/// What one gate makes of one restricted tag in a fact.
#[derive(Clone, Serialize)]
pub struct TagRuling {
    pub tag: Tag,
    /// The first and last that it covers. `None` for the whole fact.
    pub lines: Option<[usize; 2]>,
    /// Whether the reader is in a group for this tag. Another tag may still keep the text back.
    pub allowed: bool,
    pub only_for: Vec<String>,
}

impl TagRuling {
    pub fn all(gate: &Gate, whole: &[Tag], parts: &[Part]) -> Vec<Self> {
        let ruling = |tag: &Tag, lines| {
            let only_for = gate.policy().groups_for(tag).map(|group| group.name.clone()).collect();
            Self { tag: tag.clone(), lines, allowed: gate.allows(tag), only_for }
        };
        let of_parts = parts.iter().map(|it| ruling(&it.tag, Some([it.first_line, it.last_line])));
        whole.iter().map(|tag| ruling(tag, None)).chain(of_parts).collect()
    }
}

/// As in: without lines 3-5, since #pay is only for partner
impl fmt::Display for TagRuling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some([first, last]) = self.lines {
            let gets = if self.allowed { "" } else { "without " };
            write!(f, "{gets}lines {first}-{last}: ")?;
        }
        match &self.only_for[..] {
            [] => write!(f, "{} is for nobody", self.tag),
            groups => write!(f, "{} is only for {}", self.tag, groups.join(", ")),
        }
    }
}

/// What a reader gets of a fact in one state and not in another, at the same level.
#[derive(Clone, Default, Serialize)]
pub struct Pieces<'s> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<&'s Part>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub comments: bool,
}

impl Pieces<'_> {
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty() && !self.comments
    }
}

impl fmt::Display for Pieces<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self
            .parts
            .iter()
            .map(|it| format!("lines {}-{} ({})", it.first_line, it.last_line, it.tag));
        f.write_str(
            &Vec::from_iter(parts.chain(self.comments.then(|| "comments".into()))).join(", "),
        )
    }
}

impl VaultState {
    pub(super) fn tag_rulings(&self, gate: &Gate, topic: &Topic) -> Vec<TagRuling> {
        let Some(reading) = self.reading(topic) else { return Vec::new() };
        let whole = reading.summary.as_ref().map(|it| it.whole_tags()).unwrap_or_default();
        TagRuling::all(gate, whole, &reading.outline.parts)
    }

    pub(super) fn parts_cut(&self, gate: &Gate, topic: &Topic) -> Vec<&Part> {
        let parts = self.reading(topic).into_iter().flat_map(|it| &it.outline.parts);
        parts.filter(|part| !gate.allows(&part.tag)).collect()
    }

    /// What is cut for `gate` here, and no longer in `other`. A part is known by its first line, so
    /// one that was deleted or renamed counts too, unless the reader's text is the same.
    pub(super) fn pieces_uncut_in(
        &self,
        (gate, topic): (&Gate, &Topic),
        (other, other_gate, other_topic): (&Self, &Gate, &Topic),
    ) -> Pieces<'_> {
        let offer = |state: &Self, gate, topic: &Topic| {
            state.survey.verdict(gate, state.facts.get(topic)?).offer()
        };
        let Some((here, there)) =
            offer(self, gate, topic).zip(offer(other, other_gate, other_topic))
        else {
            return Pieces::default();
        };
        if here == there || here.level() != there.level() {
            return Pieces::default();
        }
        let mut still_cut = other.parts_cut(other_gate, other_topic);
        let mut parts = self.parts_cut(gate, topic);
        parts.retain(|part| {
            let same = still_cut.iter().position(|it| it.title == part.title);
            same.map(|at| still_cut.swap_remove(at)).is_none() && here.level() == Level::Full
        });
        let comments = !self.policy.reading.shows_comments
            && other.policy.reading.shows_comments
            && other.reading(other_topic).is_some_and(|it| it.outline.has_comments);
        Pieces { parts, comments }
    }
}

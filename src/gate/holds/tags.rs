//! Holds on a fact with a tag that is nearly a restricted one, and so hides nothing.

use jiff::Timestamp;

use super::audience::Audience;
use super::{Cause, Hold, names};
use crate::fact;
use crate::policy::Policy;
use crate::policy::only_for::Tag;
use crate::topic::Topic;

/// In a shorter tag, one letter more or less usually makes another word.
const LONG: usize = 6;

/// A restricted tag that a fact nearly has.
pub struct NearMiss<'p> {
    pub tag: &'p Tag,
    /// If not, the two may well be different words, unless no fact has `tag` itself.
    pub is_clear: bool,
}

pub fn near_misses<'p>(policy: &'p Policy, file: &[u8]) -> Vec<NearMiss<'p>> {
    let is_covered = |written: &str| policy.reading.restricted(written).next().is_some();
    let near = |written: &Tag| {
        let others = policy.reading.tags.iter().filter(|_| !policy.reading.tags.contains(written));
        Vec::from_iter(others.filter_map(|tag| {
            let (listed, written) = (tag.as_str(), written.as_str());
            let is_built_in = !policy.only_for.contains_key(tag);
            let is_clear = is_clear_slip(listed, written)
                || (is_built_in && !is_covered(written) && has_word(written, listed));
            let slips = || names::usual_slips(listed).max(names::usual_slips(written));
            let is_near = || names::is_slip(listed, written, slips());
            (is_clear || (!is_built_in && is_near())).then_some(NearMiss { tag, is_clear })
        }))
    };
    match fact::may_have_tag(file, |written| !near(written).is_empty()) {
        true => fact::tags_in(file).iter().flat_map(near).collect(),
        false => Vec::new(),
    }
}

/// `helth` is one for `health`, and neither `wealth` nor `healthy` is.
fn is_clear_slip(listed: &str, written: &str) -> bool {
    listed.chars().next() == written.chars().next()
        && listed.chars().count().max(written.chars().count()) >= LONG
        && !written.starts_with(listed)
        && names::is_slip(listed, written, 1)
}

/// `secret` is a word of `secrets`, `top-secret` and `work/secret`, and not of `secretary`.
fn has_word(written: &str, word: &str) -> bool {
    written.split(['/', '-', '_']).any(|it| matches!(it.strip_prefix(word), Some("" | "s")))
}

impl NearMiss<'_> {
    /// They keep the fact from whoever may not read the tag. No rule on its topic lifts a tag.
    pub fn holds(&self, policy: &Policy, topic: &Topic, now: Timestamp) -> [Hold; 2] {
        let tags = [self.tag.as_str().to_owned()].into();
        let allowed = |level| vec![Audience::of(policy, topic, level, now).with_tags(&tags)];
        names::at_both_levels(topic, Cause::Typo, &self.tag.to_string(), allowed)
            .map(|hold| Hold { rules: super::rules_on(policy, topic), ..hold })
    }
}

//! Holds that follow from names alone: a fact named like a copy, and a misspelt rule.

use std::collections::BTreeSet;

use jiff::Timestamp;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::audience::{self, Audience, Grant};
use super::{Cause, Hold, wording};
use crate::catalog;
use crate::policy::{Level, Policy};
use crate::rulings::Ruling;
use crate::topic::{self, Topic};

/// The topics of the rules that take something away.
#[derive(Default, PartialEq, Eq)]
pub struct Narrowings {
    /// Of each `never`, and each rule that gives less than its group has of the folder above.
    pub topics: BTreeSet<Topic>,
    /// Those, and of each other `no`.
    pub denied: BTreeSet<Topic>,
}

impl Narrowings {
    pub fn of(policy: &Policy) -> Self {
        let mut found = Self::default();
        for (group, topic, rule) in policy.rules() {
            let Some(folder) = topic.scopes().nth(1) else { continue };
            let gives_more = |wider: Ruling| {
                wider.schedule().gain_over(rule.terms.schedule(), Timestamp::MIN).is_some()
            };
            let narrows =
                rule.is_never() || group.ruling(&Topic::of_folder(folder)).is_some_and(gives_more);
            found.topics.extend(narrows.then(|| topic.clone()));
            found
                .denied
                .extend((narrows || rule.terms.level() == Level::No).then(|| topic.clone()));
        }
        found
    }

    pub fn apply_to(&self, topic: &Topic) -> bool {
        topic.lineage().any(|scope| self.topics.contains(scope))
    }

    /// Whether one applies to `folder` or to something in it.
    pub fn reach(&self, folder: &Topic) -> bool {
        self.apply_to(folder)
            || topic::any_within(&self.topics, folder.as_str())
            || (folder.is_everything() && !self.topics.is_empty())
    }

    /// The holds on a new fact whose name, or a folder's in its path, holds a narrowed name.
    pub fn on_look_alike(&self, policy: &Policy, topic: &Topic, now: Timestamp) -> Vec<Hold> {
        let mut holds = Vec::new();
        for copy in topic.lineage().take_while(|_| !self.topics.is_empty()) {
            let (folder, name) = copy.rsplit_once('/').unwrap_or(("", copy));
            let folder = Topic::of_folder(folder);
            let beside = inner_names(name).take_while(|_| self.reach(&folder));
            // A folder with a rule of its own was named on purpose, unless it is `hr 2` beside `hr`.
            let is_meant = copy != topic.as_str() && policy.has_rule_on(copy);
            let beside = beside.filter(|inner| !is_meant || name.starts_with(inner));
            let beside = beside.map(|inner| catalog::prefix(folder.as_str()) + inner);
            for original in beside {
                let origin = Topic::of_folder(&[&original, &topic.as_str()[copy.len()..]].concat());
                let mut scopes = origin.lineage().take_while(|it| it.len() >= original.len());
                if scopes.any(|scope| self.topics.contains(scope)) {
                    let mut own = audience::grants(policy, topic);
                    own.retain(|_, grant| grant.scope.as_str().len() >= copy.len());
                    let allowed = |level| {
                        let own = Audience::of_grants(&own, level, now);
                        vec![Audience::of(policy, &origin, level, now), own]
                    };
                    holds.extend(at_both_levels(topic, Cause::Name, origin.as_str(), allowed));
                }
            }
        }
        holds
    }
}

/// Holds on the body and on the rough value, for when it is not known which text came along.
pub fn at_both_levels(
    topic: &Topic,
    cause: Cause,
    from: &str,
    allowed: impl Fn(Level) -> Vec<Audience>,
) -> [Hold; 2] {
    [Level::Full, Level::Rough]
        .map(|level| Hold { allowed: allowed(level), ..Hold::new(topic, level, cause, from, "") })
}

/// Each shorter name that stands in `name` as whole words: `pay` in `pay2`, but not in `payroll`.
pub fn inner_names(name: &str) -> impl Iterator<Item = &str> {
    let continues = |before: char, after: char| {
        (before.is_numeric() && after.is_numeric())
            || [before, after].iter().all(|&c| c.is_alphabetic() && !wording::is_a_word(c))
    };
    let pairs = name.chars().zip(name.char_indices().skip(1));
    let inside = pairs.filter(|&(before, (_, after))| !continues(before, after));
    let bounds = Vec::from_iter([0].into_iter().chain(inside.map(|it| it.1.0)).chain([name.len()]));
    let count = bounds.len();
    let spans = (0..count).flat_map(move |start| (start + 1..count).map(move |end| (start, end)));
    let names = spans.map(move |(start, end)| &name[bounds[start]..bounds[end]]);
    names.filter(move |inner| inner.len() < name.len() && inner.trim() == *inner)
}

/// The fact or folder in `topic` that a rule on `typed` may be a slip for.
pub fn meant_by<'t>(typed: &Topic, topic: &'t Topic) -> Option<&'t str> {
    topic.lineage().find(|scope| is_slip(typed.as_str(), scope, usual_slips(typed.as_str())))
}

/// How many letters may be wrong in a name of this length.
pub(super) fn usual_slips(typed: &str) -> usize {
    match typed.rsplit('/').next().unwrap_or(typed).chars().count() {
        0..3 => 0,
        3..5 => 1,
        _ => 2,
    }
}

pub(super) fn is_slip(typed: &str, meant: &str, slips: usize) -> bool {
    fn digits(text: &str) -> impl Iterator<Item = char> {
        text.chars().filter(|c| c.is_numeric())
    }
    if !(typed.is_ascii() && meant.is_ascii()) {
        // Wide letters, accents and the dot that `İ` leaves are no further from a name than none.
        let plain = |text: &str| String::from_iter(text.nfkd().filter(|c| !is_combining_mark(*c)));
        if plain(typed) == plain(meant) {
            return true;
        }
    }
    meant.len().abs_diff(typed.len()) <= 4 * slips
        // Another number is another day or part, not a slip.
        && digits(meant).eq(digits(typed))
        && strsim::osa_distance(meant, typed) <= slips
}

/// The holds on `topic` if the rules on `typed`, which match nothing, may have been meant for it.
pub fn on_near_miss(policy: &Policy, typed: &Topic, topic: &Topic, now: Timestamp) -> Vec<Hold> {
    let Some(meant) = meant_by(typed, topic) else { return Vec::new() };
    let mut grants = audience::grants(policy, topic);
    for group in &policy.groups {
        let Some((topic, rule)) = group.rules.get_key_value(typed) else { continue };
        let misspelt = Grant::of(Ruling { group, topic, rule });
        let grant = grants.entry(&group.name).or_insert(misspelt);
        if grant.scope.as_str().len() < meant.len() {
            *grant = grant.lower(misspelt);
        }
    }
    let allowed = |level| vec![Audience::of_grants(&grants, level, now)];
    at_both_levels(topic, Cause::Typo, typed.as_str(), allowed).into()
}

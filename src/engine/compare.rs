//! Who gets more under one policy than under another: every requester that could exist, at every
//! instant from now on. It asks the gate, so it compares what is granted, not what facts hold.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use doss_gate::decision::Gate;
use doss_gate::policy::member::{ANYONE, Pattern};
use doss_gate::policy::{Level, Policy, Rule};
use doss_gate::requester::Requester;
use doss_gate::topic::Topic;
use jiff::Timestamp;
use serde::{Serialize, Serializer};

/// An id that a policy lists, or one that stands for many that it does not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Someone {
    Named(Requester),
    /// An unlisted id that one or two patterns match, and as few others as can be.
    Matching(Requester),
    /// Matched only by `anyone`.
    Stranger(Requester),
}

/// Requesters whom each of the two policies treats alike.
pub struct Cohort<'p> {
    /// Sorted, and never empty.
    pub who: Vec<Someone>,
    pub before: Gate<'p>,
    pub after: Gate<'p>,
}

pub struct Comparison<'p> {
    /// If anyone at all gains or loses a topic, so does one of these.
    pub cohorts: Vec<Cohort<'p>>,
}

impl<'p> Comparison<'p> {
    pub fn new(before: &'p Policy, after: &'p Policy, now: Timestamp) -> Self {
        let mut positions = HashMap::new();
        let mut cohorts = Vec::new();
        for someone in everyone(&[before, after], Rule::is_never) {
            let gates = [before, after].map(|policy| Gate::at(policy, someone.id(), now));
            let key = gates.each_ref().map(Gate::identity);
            let position = *positions.entry(key).or_insert_with(|| {
                let [before, after] = gates;
                cohorts.push(Cohort { who: Vec::new(), before, after });
                cohorts.len() - 1
            });
            cohorts[position].who.push(someone);
        }
        Self { cohorts }
    }

    /// Who gets more of `new` under the second policy than of `old` under the first.
    pub fn gains(&self, old: &Topic, new: &Topic) -> impl Iterator<Item = &Cohort<'p>> {
        self.cohorts.iter().filter(|cohort| cohort.gains(old, new))
    }

    /// Who gains any text that could exist. Empty exactly if the second policy widens nothing.
    pub fn widenings(&self) -> impl Iterator<Item = &Cohort<'p>> {
        let gains_any = |it: &&Cohort| it.topics().into_iter().any(|topic| it.gains(topic, topic));
        self.cohorts.iter().filter(move |it| gains_any(it) || it.reads_more())
    }
}

impl<'p> Cohort<'p> {
    pub fn gains(&self, old: &Topic, new: &Topic) -> bool {
        self.after.schedule(new).gain_over(self.before.schedule(old), self.after.now()).is_some()
    }

    /// Whether they get more of a fact at the same level: its comments, or text under some tag.
    pub fn reads_more(&self) -> bool {
        let (old, new) = (&self.before.policy().reading, &self.after.policy().reading);
        let is_gained =
            |tag| !self.before.allows(tag) && (!new.tags.contains(tag) || self.after.allows(tag));
        ((new.shows_comments && !old.shows_comments) || old.tags.iter().any(is_gained))
            && self.after.ruled_topics().any(|topic| self.after.level(topic) > Level::No)
    }

    /// The topics of their rules. Any other topic fares as the nearest of these above it does.
    pub fn topics(&self) -> BTreeSet<&'p Topic> {
        self.before.ruled_topics().chain(self.after.ruled_topics()).collect()
    }
}

impl Someone {
    /// An id to ask the gate about.
    pub fn id(&self) -> &Requester {
        let (Self::Named(id) | Self::Matching(id) | Self::Stranger(id)) = self;
        id
    }
}

/// As a group would list them: `kordi:pedro`, `any email:*@acme.example` or `anyone`.
impl fmt::Display for Someone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Matching(id) if id.as_str().contains('*') => {
                let (prefix, suffix) = id.as_str().split_once('*').unwrap_or_default();
                write!(f, "any {prefix}*{}", suffix.trim_start_matches('*'))
            }
            Self::Named(id) | Self::Matching(id) => id.fmt(f),
            Self::Stranger(_) => f.write_str(ANYONE),
        }
    }
}

impl Serialize for Someone {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The listed ids, an id for each pattern, and a stranger.
///
/// One more group only adds to what someone gets, unless it has a rule that `denies`. So whatever
/// holds for an id in many patterns holds for an id in at most two of them, of which one denies.
/// Those overlaps are included. Tagged text can need several groups at once, and then all are.
pub fn everyone(policies: &[&Policy], denies: impl Fn(&Rule) -> bool) -> BTreeSet<Someone> {
    let named: BTreeSet<_> = policies.iter().flat_map(|policy| policy.requesters()).collect();
    let (mut patterns, mut denied) = (BTreeSet::new(), BTreeSet::new());
    let has_tags = |policy: &&Policy| {
        policy.patterns().any(|(_, mut groups)| groups.any(|group| !group.tags.is_empty()))
    };
    let combines = policies.iter().any(has_tags);
    for (pattern, mut groups) in policies.iter().flat_map(|policy| policy.patterns()) {
        patterns.insert(pattern);
        if combines || groups.any(|group| group.rules.values().any(&denies)) {
            denied.insert(pattern);
        }
    }
    let mut shapes: BTreeSet<_> = patterns.iter().map(|it| (&*it.prefix, &*it.suffix)).collect();
    for one in denied {
        shapes.extend(patterns.iter().filter_map(|other| overlap(one, other)));
    }

    let mut everyone: BTreeSet<_> = named.iter().map(|&id| Someone::Named(id.clone())).collect();
    let unlisted = |id: String| id.parse().ok().filter(|id| !named.contains(id));
    for (prefix, suffix) in shapes {
        // No prefix or suffix holds a `*`, so stars match no pattern by accident.
        let starred = (1..=named.len() + 1).map(|n| format!("{prefix}{}{suffix}", "*".repeat(n)));
        // `k:abc` matches `k:ab*` and `k:*bc`, but unlike `k:ab*bc` it escapes that pattern.
        let shared = (1..=suffix.len()).filter(|&shared| prefix.ends_with(&suffix[..shared]));
        let short = shared.map(|shared| format!("{prefix}{}", &suffix[shared..]));
        let ids = starred.filter_map(unlisted).take(1).chain(short.filter_map(unlisted));
        everyone.extend(ids.map(Someone::Matching));
    }
    let strangers = (0_usize..).filter_map(|n| unlisted(format!("stranger{n}:x")));
    let mut unmatched = strangers.filter(|id| !patterns.iter().any(|it| it.matches(id)));
    everyone.extend(unmatched.next().map(Someone::Stranger));
    everyone
}

/// The prefix and suffix of the ids that both patterns match.
fn overlap<'p>(a: &'p Pattern, b: &'p Pattern) -> Option<(&'p str, &'p str)> {
    let longer = |a: &'p str, b: &'p str, extends: fn(&str, &str) -> bool| {
        [(a, b), (b, a)].into_iter().find_map(|(long, short)| extends(long, short).then_some(long))
    };
    let prefix = longer(&a.prefix, &b.prefix, |long, short| long.starts_with(short))?;
    Some((prefix, longer(&a.suffix, &b.suffix, |long, short| long.ends_with(short))?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_policy::{self as random, parse};

    #[test]
    fn a_comparison_finds_a_gain_exactly_if_some_id_has_one_at_some_instant() {
        let mut outcomes = [0, 0];
        for mut rng in random::rounds(150) {
            let old_text = random::text(&mut rng);
            let edit = random::pick(&mut rng, &[&random::MEMBERS[..], &random::TERMS[..4]]);
            let (cut, put) = (random::pick(&mut rng, edit), random::pick(&mut rng, edit));
            // Replacing a part of a member would make one that `random::ids` cannot tell apart.
            let is_whole =
                |at: &usize| old_text[at + cut.len()..].starts_with([',', ']', '}', ' ', '\n']);
            let mut new_text = old_text.clone();
            if let Some(at) = old_text.match_indices(cut).map(|(at, _)| at).find(is_whole) {
                new_text.replace_range(at..at + cut.len(), put);
            }
            let (old, Ok(new)) = (parse(&old_text), Policy::parse(new_text.as_bytes())) else {
                continue;
            };
            let comparison = Comparison::new(&old, &new, random::instants()[0]);
            let gains = |from: &Topic, to: &Topic| {
                random::ids().iter().any(|id| {
                    let level = |policy, topic, at| Gate::at(policy, id, at).level(topic);
                    random::instants().iter().any(|&at| level(&new, to, at) > level(&old, from, at))
                })
            };
            let topics = random::topics();
            let (from, to) = (rng.choice(&topics).unwrap(), rng.choice(&topics).unwrap());
            let shown = format!("{from} to {to}\n{old_text}\n{new_text}");
            assert_eq!(comparison.gains(from, to).next().is_some(), gains(from, to), "{shown}");
            let widens = topics.iter().any(|topic| gains(topic, topic));
            assert_eq!(comparison.widenings().next().is_some(), widens, "{shown}");
            outcomes[usize::from(widens)] += 1;
        }
        assert!(outcomes.iter().all(|&count| count > 5), "{outcomes:?}");
    }

    #[test]
    fn a_gain_is_found_where_only_the_overlap_of_two_patterns_has_it() {
        let policy = |denied| {
            let groups = format!("groups: {{in: [any k:ab*], out: [{denied}]}}");
            parse(&(groups + "\ncan-see: {in: {a: full}, out: {a: never}}"))
        };
        let who = |before, after| {
            let (before, after) = (policy(before), policy(after));
            let comparison = Comparison::new(&before, &after, Timestamp::UNIX_EPOCH);
            let gains = comparison.widenings().flat_map(|cohort| &cohort.who);
            gains.map(ToString::to_string).collect::<Vec<_>>()
        };
        assert_eq!(who("any k:*c", ""), ["any k:ab*c"]);
        assert_eq!(who("any k:*bc", "any k:ab*bc"), ["k:abc"]);
        assert!(who("any k:ab*bc", "any k:*bc").is_empty());
    }
}

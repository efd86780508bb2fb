//! The one place that decides what a requester receives.

use std::fmt;
use std::sync::Arc;

use super::catalog::{self, Catalog};
use super::diagnostic::{Code, Diagnostic};
use super::fact::{Fact, Fingerprint, Summary};
use super::policy::{Group, Level, Policy, Rule};
use super::requester::Requester;
use super::topic::Topic;

/// The policy, as it applies to one set of groups.
pub struct Gate<'p> {
    policy: &'p Policy,
    groups: Vec<&'p Group>,
}

/// The rule of one group that decides a topic.
#[derive(Clone, Copy, Debug)]
pub struct Ruling<'p> {
    pub group: &'p Group,
    pub topic: &'p Topic,
    pub rule: &'p Rule,
}

/// What a requester would get of one fact, short of the text itself. Only the gate makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Offer {
    level: Level,
    fingerprint: Fingerprint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Served(Offer),
    Denied,
    Suggested,
    MissingRough,
    Withheld(Code),
}

/// Text that has passed the gate.
#[derive(Clone)]
pub struct Disclosed {
    offer: Offer,
    text: Arc<str>,
}

impl Group {
    /// This group's most specific rule on `topic`.
    pub fn ruling(&self, topic: &Topic) -> Option<Ruling<'_>> {
        let (topic, rule) = topic.lineage().find_map(|at| self.rules.get_key_value(at))?;
        Some(Ruling { group: self, topic, rule })
    }

    pub fn level(&self, topic: &Topic) -> Level {
        self.ruling(topic).map_or(Level::No, |ruling| ruling.rule.level)
    }
}

impl<'p> Gate<'p> {
    pub fn new(policy: &'p Policy, requester: &Requester) -> Self {
        Self::of_groups(policy, policy.groups_of(requester))
    }

    /// The gate of someone who is in exactly these groups.
    pub fn of_groups(policy: &'p Policy, groups: impl IntoIterator<Item = &'p Group>) -> Self {
        Self { policy, groups: groups.into_iter().collect() }
    }

    pub fn groups(&self) -> &[&'p Group] {
        &self.groups
    }

    /// The highest ruling across the groups; of equals, the first group's.
    pub fn ruling(&self, topic: &Topic) -> Option<Ruling<'p>> {
        let rulings = self.groups.iter().rev().filter_map(|group| group.ruling(topic));
        rulings.max_by_key(|ruling| ruling.rule.level)
    }

    pub fn level(&self, topic: &Topic) -> Level {
        self.ruling(topic).map_or(Level::No, |ruling| ruling.rule.level)
    }

    /// False only if nothing inside `folder` can be served, so that it need not be searched.
    pub fn may_reach(&self, folder: &str) -> bool {
        let topic = Topic::of_folder(folder);
        let grants_inside = |group: &&Group| {
            catalog::starting_with(&group.rules, catalog::prefix(topic.as_str()))
                .any(|(_, rule)| rule.level > Level::No)
        };
        self.level(&topic) > Level::No || self.groups.iter().any(grants_inside)
    }

    /// Judges the file at `path` in `self/`. `read` is called only if the file is granted, and
    /// gives its summary or the code of its error.
    pub fn judge<T, E>(
        &self,
        facts: &Catalog<T>,
        path: &str,
        read: impl FnOnce() -> Result<Result<Summary, Code>, E>,
    ) -> Result<Verdict, E> {
        let topic = Topic::of_file(path);
        let level = self.level(&topic);
        if level == Level::No {
            return Ok(Verdict::Denied);
        }
        if let Some(problem) = misplaced(self.policy, facts, path, &topic) {
            return Ok(Verdict::Withheld(problem.code));
        }
        Ok(match read()? {
            Err(code) => Verdict::Withheld(code),
            Ok(summary) if summary.suggested => Verdict::Suggested,
            Ok(summary) => match summary.fingerprint(level) {
                Some(fingerprint) => Verdict::Served(Offer { level, fingerprint }),
                None => Verdict::MissingRough,
            },
        })
    }
}

impl Offer {
    pub fn level(self) -> Level {
        self.level
    }

    pub fn fingerprint(self) -> Fingerprint {
        self.fingerprint
    }

    /// The offered text, if `fact` is still the version that was judged.
    pub fn redeem(self, fact: &Fact) -> Option<Disclosed> {
        let same = !fact.summary.suggested
            && fact.summary.fingerprint(self.level) == Some(self.fingerprint);
        let text = fact.text(self.level).filter(|_| same)?;
        Some(Disclosed { offer: self, text: text.into() })
    }

    /// The offered text, if `file` ends with it, as most do with their body. This needs no parsing.
    pub fn redeem_from_end(self, file: &[u8]) -> Option<Disclosed> {
        let end = &file[file.len().checked_sub(self.fingerprint.len as usize)?..];
        let text = str::from_utf8(end).ok().filter(|_| Fingerprint::of(end) == self.fingerprint)?;
        Some(Disclosed { offer: self, text: text.into() })
    }
}

impl Verdict {
    pub fn offer(self) -> Option<Offer> {
        if let Self::Served(offer) = self { Some(offer) } else { None }
    }
}

impl Disclosed {
    pub fn offer(&self) -> Offer {
        self.offer
    }

    pub fn text(&self) -> &Arc<str> {
        &self.text
    }
}

impl fmt::Debug for Disclosed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Disclosed({})", self.offer.level)
    }
}

/// Why the fact at `path` in `self/` is withheld from everyone for its name alone.
pub fn misplaced<T>(
    policy: &Policy,
    facts: &Catalog<T>,
    path: &str,
    topic: &Topic,
) -> Option<Diagnostic> {
    clash("self", facts, path, topic).or_else(|| {
        let (copy, original) = look_alikes(policy, topic, &[' ']).find(|(copy, original)| {
            let has_own_rule = |group: &Group| {
                group.ruling(topic).is_some_and(|ruling| ruling.topic.as_str().len() >= copy.len())
            };
            // One group's rule on the copy does not speak for a group that it would leak to.
            let leaks = |group: &Group| !has_own_rule(group) && gains(group, topic, original);
            !policy.groups.iter().any(has_own_rule) || policy.groups.iter().any(leaks)
        })?;
        let message = format!("this looks like a copy of `{original}`, whose rule would miss it");
        Some(
            Diagnostic::new(format!("self/{path}"), Code::Copy, message)
                .hint(format!("rename or delete it, or give `{copy}` a rule of its own")),
        )
    })
}

pub fn clash<T>(area: &str, files: &Catalog<T>, path: &str, topic: &Topic) -> Option<Diagnostic> {
    let message = format!("{area}/{} has the same topic", files.twin(path, topic)?);
    Some(Diagnostic::new(format!("{area}/{path}"), Code::Case, message).hint("join or rename them"))
}

/// Each part of `topic` that is a ruled name, a separator and more; and that ruled topic.
pub(super) fn look_alikes<'t>(
    policy: &'t Policy,
    topic: &'t Topic,
    separators: &'t [char],
) -> impl Iterator<Item = (&'t str, &'t str)> {
    let text = topic.as_str();
    let is_separator = |c: char| separators.contains(if c.is_whitespace() { &' ' } else { &c });
    text.match_indices(is_separator).filter(|(at, _)| policy.has_rule_on(&text[..*at])).map(
        move |(at, _)| {
            let end = text[at..].find('/').map_or(text.len(), |slash| at + slash);
            (&text[..end], &text[..at])
        },
    )
}

/// Whether `group` gets more of `topic` than its rule on `original` allows.
pub(super) fn gains(group: &Group, topic: &Topic, original: &str) -> bool {
    group.rules.get(original).is_some_and(|rule| group.level(topic) > rule.level)
}

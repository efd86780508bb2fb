//! `policy.yaml`: groups of requesters, and each group's rules. The gate evaluates them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use jiff::Timestamp;
use member::{Member, Pattern};
use membership::Membership;
use only_for::Tag;
use reading::ReadOptions;
pub use terms::Level;
use terms::Terms;

use crate::diagnostic::Diagnostic;
use crate::requester::Requester;
use crate::text;
use crate::topic::{self, Topic};

pub mod access;
pub mod member;
mod membership;
pub mod only_for;
mod parse;
#[cfg(test)]
pub(crate) mod random_policy;
pub mod reading;
pub mod rule_file;
pub mod terms;

pub const PATH: &str = "policy.yaml";
pub const MAX_BYTES: usize = rule_file::MAX_BYTES;

#[derive(Clone, Debug)]
pub struct Rule {
    pub terms: Terms,
    /// The topic as the owner typed it.
    pub typed: String,
    pub line: Option<usize>,
    /// Stands in for a rule typed with `.md`, in case a folder or topic really has that name.
    pub is_alias: bool,
}

#[derive(Debug)]
pub struct Group {
    pub name: String,
    /// As listed: nested groups are not expanded.
    pub members: BTreeSet<Member>,
    pub rules: BTreeMap<Topic, Rule>,
    /// Those that `only-for:` lists it for.
    pub tags: BTreeSet<Tag>,
}

#[derive(Debug, Default)]
pub struct Policy {
    /// In the order of the file.
    pub groups: Vec<Group>,
    /// SHA-256 of the file.
    pub hash: String,
    pub warnings: Vec<Diagnostic>,
    pub reading: ReadOptions,
    /// The tags under `only-for:`, each with its key as it was typed.
    pub only_for: BTreeMap<Tag, String>,
    membership: Membership,
    /// Every fact or folder that some group has a rule on.
    ruled: BTreeSet<Topic>,
}

impl Policy {
    /// Every id that a group lists, sorted. Patterns and `anyone` cover others too.
    pub fn requesters(&self) -> impl Iterator<Item = &Requester> {
        self.membership.ids.keys()
    }

    /// Whether some id of `platform` is in a group.
    pub fn covers_platform(&self, platform: &str) -> bool {
        let Ok(any_id) = format!("{platform}:*").parse::<Requester>() else { return false };
        let is_on_it = |id: &str| id.split(':').next() == Some(platform);
        is_on_it(any_id.as_str())
            && (self.groups_of(&any_id).next().is_some()
                || self.requesters().any(|id| is_on_it(id.as_str()))
                || self.membership.patterns.keys().any(|pattern| is_on_it(&pattern.prefix)))
    }

    /// Each pattern, with the groups that hold it at any depth.
    pub fn patterns(&self) -> impl Iterator<Item = (&Pattern, impl Iterator<Item = &Group>)> {
        let patterns = self.membership.patterns.iter();
        patterns.map(|(pattern, groups)| (pattern, self.at(self.membership.around(groups.clone()))))
    }

    pub fn group(&self, name: &str) -> Option<&Group> {
        self.membership.positions.get(name).map(|&position| &self.groups[position])
    }

    /// The group that the owner typed on a command line.
    pub fn require_group(&self, name: &str) -> anyhow::Result<&Group> {
        self.group(name).with_context(|| {
            let hint = match self.near_group(name) {
                Some(near) => format!("did you mean `{near}`?"),
                None if crate::names::is_plain(name) => format!(
                    "write platform:id as in kordi:pedro, or make the group with \
                     `doss group add {name} ID`"
                ),
                None => "write a group's name, or platform:id as in kordi:pedro".to_owned(),
            };
            format!("`{}` is not a person or a group — {hint}", text::printable(name))
        })
    }

    /// The group that `name` may be a slip for.
    pub fn near_group(&self, name: &str) -> Option<&str> {
        text::near_miss(&name.to_lowercase(), self.groups.iter().map(|group| &*group.name))
    }

    pub fn near_requester(&self, id: &Requester) -> Option<&str> {
        let others = self.requesters().filter(|other| *other != id);
        text::near_miss(id.as_str(), others.map(Requester::as_str))
    }

    pub fn is_in(&self, requester: &Requester, group: &Group) -> bool {
        self.groups_of(requester).any(|own| own.name == group.name)
    }

    /// `group`, and those that hold it at any depth.
    pub fn groups_around(&self, group: &Group) -> impl Iterator<Item = &Group> + use<'_> {
        self.at(self.membership.around(self.membership.positions.get(&group.name).copied()))
    }

    /// In the order of the file.
    pub fn groups_of(&self, requester: &Requester) -> impl Iterator<Item = &Group> + use<'_> {
        self.at(self.membership.of(requester))
    }

    /// The groups that every member of `group` is in, itself included.
    pub fn groups_implied_by(&self, group: &Group) -> impl Iterator<Item = &Group> + use<'_> {
        self.at(self.membership.implied_by(self.membership.positions.get(&group.name).copied()))
    }

    /// The ids, patterns and `anyone` in `group`, at any depth.
    pub fn members_of<'p>(&'p self, group: &'p Group) -> BTreeSet<&'p Member> {
        let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(&group.members));
        while let Some(member) = pending.pop() {
            if let (true, Member::Group(name)) = (found.insert(member), member) {
                pending.extend(self.group(name).into_iter().flat_map(|inner| &inner.members));
            }
        }
        found.retain(|member| !matches!(member, Member::Group(_)));
        found
    }

    /// The groups that `only-for:` keeps `tag` to.
    pub fn groups_for(&self, tag: &Tag) -> impl Iterator<Item = &Group> {
        self.groups.iter().filter(move |group| group.tags.contains(tag))
    }

    pub fn has_rule_on(&self, topic: &str) -> bool {
        self.ruled.contains(topic)
    }

    /// Whether some group has a rule on `topic` or beneath it.
    pub fn has_rule_within(&self, topic: impl AsRef<str>) -> bool {
        topic::any_within(&self.ruled, topic.as_ref())
    }

    /// Every rule as the owner wrote it, with its group and topic.
    pub fn rules(&self) -> impl Iterator<Item = (&Group, &Topic, &Rule)> {
        self.groups.iter().flat_map(|group| {
            let written = group.rules.iter().filter(|(_, rule)| !rule.is_alias);
            written.map(move |(topic, rule)| (group, topic, rule))
        })
    }

    /// The first instant after `now` at which a grant ends.
    pub fn next_end(&self, now: Timestamp) -> Option<Timestamp> {
        self.rules().flat_map(|(_, _, rule)| rule.terms.schedule().ends(now)).min()
    }

    fn at(&self, positions: BTreeSet<usize>) -> impl Iterator<Item = &Group> + use<'_> {
        positions.into_iter().map(|position| &self.groups[position])
    }
}

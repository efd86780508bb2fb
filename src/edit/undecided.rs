//! The edits that a merge set aside, since another device had narrowed the same thing.
//!
//! They wait in the policy itself, where they have no effect. So they sync with it, and deciding
//! one is a single save.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;
use doss_gate::policy::member::Member;
use doss_gate::policy::only_for::{SECTION as ONLY_FOR, Tag};
use doss_gate::policy::terms::Terms;
use doss_gate::topic::Topic;

use super::tree::{Child, Value};
use super::{Editor, GROUPS, PolicyFile, RULES};

/// Every format of the policy passes over a key that starts with `x-`.
pub const SECTION: &str = "x-undecided";
/// In place of a value: the rule is removed.
const UNSET: &str = "unset";

/// One edit of a policy. The first field of a rule or a member is its group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Undecided {
    Rule(String, Topic, Option<Terms>),
    Member(String, Member),
    Tag(Tag, Option<BTreeSet<String>>),
}

/// A line that is no change, as after an edit by hand, is passed over.
pub fn list(file: &PolicyFile) -> Result<Vec<Undecided>> {
    Ok(file.edit()?.undecided().iter().filter_map(|line| Undecided::parse(line)).collect())
}

impl Undecided {
    pub fn parse(line: &str) -> Option<Self> {
        let (place, value) = line.rsplit_once(": ")?;
        let (section, name) = place.split_once(' ')?;
        let given = Some(value).filter(|value| *value != UNSET);
        match section {
            RULES => {
                let (group, topic) = name.split_once(' ')?;
                let terms = given.map(str::parse).transpose().ok()?;
                Some(Self::Rule(group.into(), Topic::parse_rule(topic).ok()?, terms))
            }
            GROUPS => Some(Self::Member(name.into(), value.parse().ok()?)),
            ONLY_FOR => {
                let groups = |list: &str| {
                    let names = list.split(['[', ',', ' ', ']']).filter(|name| !name.is_empty());
                    names.map(String::from).collect()
                };
                Some(Self::Tag(name.parse().ok()?, given.map(groups)))
            }
            _ => None,
        }
    }
}

/// As in `can-see friends work: full`: the way to its place in the policy, and its value there.
impl fmt::Display for Undecided {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rule(group, topic, terms) => {
                let terms = terms.map_or(UNSET.into(), |terms| terms.to_string());
                write!(f, "{RULES} {group} {}: {terms}", topic.as_rule())
            }
            Self::Member(group, member) => write!(f, "{GROUPS} {group}: {member}"),
            Self::Tag(tag, None) => write!(f, "{ONLY_FOR} {}: {UNSET}", tag.as_str()),
            Self::Tag(tag, Some(groups)) => {
                let groups = Vec::from_iter(groups.clone()).join(", ");
                write!(f, "{ONLY_FOR} {}: [{groups}]", tag.as_str())
            }
        }
    }
}

impl serde::Serialize for Undecided {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Editor<'_> {
    pub(super) fn undecided(&self) -> Vec<String> {
        let items = self.wanted.get(&[SECTION]).map_or(&[][..], Value::children);
        let text =
            |item: &Child| if let Value::Text(it) = &item.value { Some(it.clone()) } else { None };
        items.iter().filter_map(text).collect()
    }

    /// The section goes with its last line.
    pub(super) fn retain_undecided(&mut self, keep: impl Fn(&str) -> bool) {
        if self.undecided().iter().any(|line| !keep(line)) {
            self.retain(&[SECTION], keep);
            if self.undecided().is_empty() {
                self.remove(&[SECTION]);
            }
        }
    }

    /// A later edit of a rule settles what waited for it.
    pub(super) fn settle_rule(&mut self, group: &str, topic: &Topic) {
        self.retain_undecided(|line| match Undecided::parse(line) {
            Some(Undecided::Rule(its_group, its_topic, _)) => {
                its_group != group || its_topic != *topic
            }
            _ => true,
        });
    }

    pub(super) fn settle_tag(&mut self, tag: &Tag) {
        self.retain_undecided(
            |line| !matches!(Undecided::parse(line), Some(Undecided::Tag(its, _)) if its == *tag),
        );
    }
}

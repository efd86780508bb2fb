//! `policy.yaml`: groups of requesters, and each group's rules. The gate evaluates them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::diagnostic::{Code, Diagnostic};
use super::requester::Requester;
use super::topic::Topic;
use super::yaml::{Entry, Node, Source};
use super::{names, portable, rule_file, text};

pub const PATH: &str = "policy.yaml";
pub const MAX_BYTES: usize = rule_file::MAX_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    No,
    Rough,
    Full,
}

impl Level {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::No => "no",
            Self::Rough => "rough",
            Self::Full => "full",
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub level: Level,
    /// The topic as the owner typed it.
    pub typed: String,
    pub line: Option<usize>,
    /// Stands in for a rule typed with `.md`, in case a folder or topic really has that name.
    pub is_alias: bool,
}

#[derive(Debug)]
pub struct Group {
    pub name: String,
    pub members: BTreeSet<Requester>,
    pub rules: BTreeMap<Topic, Rule>,
}

#[derive(Debug, Default)]
pub struct Policy {
    /// In the order of the file.
    pub groups: Vec<Group>,
    /// SHA-256 of the file.
    pub hash: String,
    pub warnings: Vec<Diagnostic>,
    /// Indexes into `groups`.
    memberships: BTreeMap<Requester, Vec<usize>>,
    /// Every topic that some group has a rule on.
    ruled: BTreeSet<Topic>,
}

impl Policy {
    /// One bad rule fails the whole: skipping it would let its parent's grant apply.
    pub fn parse(bytes: &[u8]) -> Result<Self, Vec<Diagnostic>> {
        let text = rule_file::decode(PATH, bytes)?;
        let source = Source::new(PATH, &text, 0);
        let tree = source.parse()?;
        let [groups, grants] =
            rule_file::sections(&source, &tree, ["groups", "can-see"], Code::Policy)?;
        let mut reader = Reader { source: &source, remarks: Vec::new() };
        let positions: BTreeMap<_, _> =
            groups.iter().map(|group| &*group.key).zip(0_usize..).collect();
        let mut groups: Vec<_> = groups.iter().map(|entry| reader.group(entry)).collect();
        for entry in grants {
            match positions.get(&*entry.key) {
                Some(&position) => groups[position].rules = reader.rules(entry),
                None => {
                    // Hints cost a pass over the groups each, so only the first few get one.
                    let defined =
                        positions.keys().copied().take_while(|_| reader.remarks.len() < 9);
                    let problem =
                        rule_file::undefined_group(&source, &entry.key, Code::Policy, defined);
                    reader.remarks.push(problem);
                }
            }
        }
        let (errors, warnings): (Vec<_>, _) =
            reader.remarks.into_iter().partition(Diagnostic::is_error);
        if !errors.is_empty() {
            return Err(errors);
        }
        let mut memberships = BTreeMap::<_, Vec<_>>::new();
        for (position, group) in groups.iter().enumerate() {
            for member in &group.members {
                memberships.entry(member.clone()).or_default().push(position);
            }
        }
        let ruled = groups.iter().flat_map(|group| group.rules.keys().cloned()).collect();
        Ok(Self { groups, hash: text::sha256_hex(bytes), warnings, memberships, ruled })
    }

    /// Every member of every group, sorted.
    pub fn requesters(&self) -> impl Iterator<Item = &Requester> {
        self.memberships.keys()
    }

    pub fn groups_of(&self, requester: &Requester) -> impl Iterator<Item = &Group> + use<'_> {
        self.memberships.get(requester).into_iter().flatten().map(|&index| &self.groups[index])
    }

    pub fn has_rule_on(&self, topic: &str) -> bool {
        self.ruled.contains(topic)
    }
}

struct Reader<'s> {
    source: &'s Source<'s>,
    remarks: Vec<Diagnostic>,
}

impl Reader<'_> {
    fn refuse(&mut self, near: &str, message: String, hint: &str) {
        self.remarks.push(self.source.problem(near, Code::Policy, message).hint(hint));
    }

    fn go_refuses(&mut self, near: &str, what: String, hint: String) {
        self.remarks.push(portable::refuses(PATH, what).at(self.source.line(near)).hint(hint));
    }

    fn group(&mut self, Entry { key: name, value }: &Entry) -> Group {
        if !names::is_plain(name) {
            let hint = "use only a-z, 0-9, `.`, `_` and `-`";
            self.refuse(name, format!("`{name}` is not a group name"), hint);
        }
        if let Some(member) = value.scalar() {
            self.go_refuses(name, "a member without brackets".into(), format!("write [{member}]"));
        }
        let mut members = BTreeSet::new();
        for item in value.items() {
            let Some(typed) = item.scalar() else {
                let hint = "write [platform:id, …] with no space after the colon of an id";
                self.refuse(name, format!("`{name}` holds something that is not an id"), hint);
                continue;
            };
            match typed.parse() {
                Ok(member) => drop(members.insert(member)),
                Err(error) => {
                    self.remarks.push(self.source.problem(typed, Code::Policy, format!("{error}")));
                }
            }
            if !portable::is_requester(typed) {
                let hint = "it takes only letters, digits, `.`, `_`, `@` and `-` in an id";
                self.go_refuses(typed, format!("the id `{typed}`"), hint.into());
            }
        }
        Group { name: name.to_string(), members, rules: BTreeMap::new() }
    }

    fn rules(&mut self, Entry { key: group, value }: &Entry) -> BTreeMap<Topic, Rule> {
        let mut rules = BTreeMap::<Topic, Rule>::new();
        let Some(entries) = value.entries() else {
            let hint = "put each on an indented line of its own, as `topic: level`";
            self.refuse(group, format!("the rules of `{group}` must be a map"), hint);
            return rules;
        };
        if matches!(value, Node::Absent) {
            self.go_refuses(
                group,
                "a group with no rules".into(),
                format!("write `{group}: {{}}`"),
            );
        }
        let mut aliases = Vec::new();
        for entry in entries {
            let Some((topic, rule)) = self.rule(entry) else { continue };
            if let Some(earlier) = rules.get(&topic) {
                let message = format!("`{}` and `{}` are one topic", earlier.typed, rule.typed);
                self.refuse(&entry.key, message, "keep one");
            }
            if names::strip_markdown_extension(entry.key.trim_end_matches('/')).is_some() {
                let literal = Topic::of_folder(&format!("{topic}.md"));
                aliases.push((literal, Rule { is_alias: true, ..rule.clone() }));
            }
            rules.insert(topic, rule);
        }
        for (literal, rule) in aliases {
            rules.entry(literal).or_insert(rule);
        }
        rules
    }

    fn rule(&mut self, entry: &Entry) -> Option<(Topic, Rule)> {
        let typed = &*entry.key;
        let levels = [Level::No, Level::Rough, Level::Full].map(|level| (level.as_str(), level));
        let level = rule_file::level(self.source, entry, levels, Code::Policy)
            .map_err(|problem| self.remarks.push(problem));
        let topic = Topic::parse(typed)
            .map_err(|why| self.refuse(typed, format!("`{typed}` is not a topic"), why));
        let (topic, level) = (topic.ok()?, level.ok()?);
        let line = self.source.line(typed);
        let clean = format!("write `\"{topic}\": {level}`");
        if !portable::is_topic(typed)
            || entry.value.scalar() != Some(level.as_str())
            || self.source.is_unquoted_number(typed)
        {
            self.go_refuses(typed, format!("the rule on `{typed}` as it is written"), clean);
        } else if typed != topic.as_str() {
            let skipped = format!("it matches no fact to `{typed}`, and skips the rule");
            let warning = match level {
                Level::Full => Diagnostic::new(
                    PATH,
                    Code::WarnPortable,
                    format!("the Go doss reads this differently: {skipped}"),
                ),
                _ => portable::discloses_more(PATH, skipped),
            };
            self.remarks.push(warning.at(line).hint(clean));
        }
        Some((topic, Rule { level, typed: typed.to_owned(), line, is_alias: false }))
    }
}

//! Reads `policy.yaml`, and says what is wrong with it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Group, PATH, Policy, Rule, only_for};
use crate::diagnostic::{Code, Diagnostic};
use crate::policy::member::{ANYONE, Member};
use crate::policy::membership::{BadNesting, MAX_NESTING, Membership};
use crate::policy::reading::{self, ReadOptions};
use crate::policy::rule_file;
use crate::policy::terms::Terms;
use crate::topic::Topic;
use crate::yaml::{Entry, Scalar, YamlText};
use crate::{names, text};

/// A hint costs a pass over the groups, so only this many problems get one.
const HINTS: usize = 9;

impl Policy {
    /// One bad rule fails the whole: skipping it would let its parent's grant apply.
    pub fn parse(bytes: &[u8]) -> Result<Self, Vec<Diagnostic>> {
        let text = rule_file::decode(PATH, bytes)?;
        let source = YamlText::new(PATH, &text, 0);
        let tree = source.parse()?;
        let [listed, grants, tags, settings] = rule_file::sections(
            &source,
            &tree,
            ["groups", "can-see", only_for::SECTION, reading::SECTION],
            Code::Policy,
        )?;
        let mut reader = Reader {
            source: &source,
            positions: listed.iter().map(|group| &*group.key).zip(0..).collect(),
            remarks: Vec::new(),
            errors: 0,
        };
        let mut groups: Vec<_> = listed.iter().map(|entry| reader.group(entry)).collect();
        for entry in grants {
            match reader.positions.get(&*entry.key) {
                Some(&position) => groups[position].rules = reader.rules(entry),
                None => reader.report(rule_file::undefined_group(
                    &source,
                    &entry.key,
                    Code::Policy,
                    reader.candidates(),
                )),
            }
        }
        let reading = ReadOptions::parse(&source, settings);
        let mut reading =
            reading.map_err(|errors| reader.remarks.extend(errors)).unwrap_or_default();
        let only_for = only_for::parse((&source, &text), tags, &mut groups);
        let only_for = only_for.map_err(|errors| reader.remarks.extend(errors)).unwrap_or_default();
        reading.tags.extend(only_for.keys().cloned());
        let membership = Membership::new(&groups);
        if let Err(fault) = membership.check_nesting() {
            reader.bad_nesting(fault, listed);
        }
        let (errors, warnings): (Vec<_>, Vec<_>) =
            reader.remarks.into_iter().partition(Diagnostic::is_error);
        if !errors.is_empty() {
            return Err(errors);
        }
        let topics = groups.iter().flat_map(|group| group.rules.keys());
        let ruled = topics.filter(|topic| !topic.is_everything()).cloned().collect();
        Ok(Self {
            groups,
            hash: text::sha256_hex(bytes),
            warnings,
            reading,
            only_for,
            membership,
            ruled,
        })
    }
}

struct Reader<'s> {
    source: &'s YamlText<'s>,
    /// Of each group in the file, by name.
    positions: BTreeMap<&'s str, usize>,
    remarks: Vec<Diagnostic>,
    errors: usize,
}

impl Reader<'_> {
    fn report(&mut self, error: Diagnostic) {
        self.errors += 1;
        self.remarks.push(error);
    }

    fn refuse(&mut self, near: &Scalar, message: String, hint: &str) {
        self.report(self.source.problem(near, Code::Policy, message).hint(hint));
    }

    /// The groups that a misspelt name may stand for.
    fn candidates(&self) -> impl Iterator<Item = &str> {
        self.positions.keys().copied().take_while(|_| self.errors < HINTS)
    }

    fn group(&mut self, Entry { key: name, value }: &Entry) -> Group {
        if !names::is_plain(name) {
            let hint = "use only a-z, 0-9, `.`, `_` and `-`";
            self.refuse(name, format!("`{name}` is not a group name"), hint);
        }
        let mut members = BTreeSet::new();
        for item in value.items() {
            let Some(typed) = item.placed() else {
                let hint = "write [platform:id, …] with no space after the colon of an id";
                self.refuse(name, format!("`{name}` holds something that is not an id"), hint);
                continue;
            };
            match typed.parse() {
                Ok(member) => {
                    self.check_member(typed, &member);
                    members.insert(member);
                }
                Err(error) => self.report(self.source.problem(typed, Code::Policy, error)),
            }
        }
        Group { name: name.to_string(), members, rules: BTreeMap::new(), tags: BTreeSet::new() }
    }

    fn check_member(&mut self, typed: &Scalar, member: &Member) {
        match member {
            Member::Id(_) if typed.contains('*') => {
                let message = format!("`{typed}` is one literal id, and matches no other");
                let warning = self.source.problem(typed, Code::WarnWildcard, message);
                self.remarks.push(warning.hint(format!("for a pattern, write `any {typed}`")));
            }
            Member::Anyone if self.positions.contains_key(ANYONE) => self.refuse(
                typed,
                format!("`{typed}` could mean everyone, or the group of that name"),
                "rename the group",
            ),
            Member::Group(name) if !self.positions.contains_key(&**name) => {
                let hint = match text::near_miss(&name.to_ascii_lowercase(), self.candidates()) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None => "write platform:id, as in kordi:pedro, or add the group".to_owned(),
                };
                self.refuse(typed, format!("`{typed}` is not a person or a group"), &hint);
            }
            _ => {}
        }
    }

    fn bad_nesting(&mut self, fault: BadNesting, groups: &[Entry]) {
        match fault {
            BadNesting::TooDeep(group) => {
                let name = &groups[group].key;
                let message = format!("`{name}` is over the limit of {MAX_NESTING} nested groups");
                self.refuse(name, message, "list the inner groups directly");
            }
            BadNesting::Cycle(cycle) => {
                let name = &groups[cycle[0]].key;
                let path = cycle.iter().chain(&cycle[..1]).map(|&group| &*groups[group].key);
                let path = Vec::from_iter(path.take(MAX_NESTING)).join(" in ");
                let message = format!("`{name}` is a member of itself: {path}");
                self.refuse(name, message, "take one of these groups out of the next");
            }
        }
    }

    fn rules(&mut self, Entry { key: group, value }: &Entry) -> BTreeMap<Topic, Rule> {
        let mut rules = BTreeMap::<Topic, Rule>::new();
        let Some(entries) = value.entries() else {
            let hint = "put each on an indented line of its own, as `topic: level`";
            self.refuse(group, format!("the rules of `{group}` must be a map"), hint);
            return rules;
        };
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
        let (typed, value) = (&entry.key, entry.value.scalar().unwrap_or_default());
        let terms = value.parse::<Terms>().map_err(|hint| {
            self.report(rule_file::bad_level(self.source, entry, Code::Policy).hint(hint));
        });
        let topic = Topic::parse_rule(typed)
            .map_err(|why| self.refuse(typed, format!("`{typed}` is not a topic"), why));
        let (topic, terms) = (topic.ok()?, terms.ok()?);
        let line = self.source.line(typed);
        Some((topic, Rule { terms, typed: typed.to_string(), line, is_alias: false }))
    }
}

//! Reads `policy.yaml`, and says what is wrong with it or will not work on other devices.

use std::collections::{BTreeMap, BTreeSet};

use super::{Group, Level, PATH, Policy, Rule};
use crate::disclosure::diagnostic::{Code, Diagnostic};
use crate::disclosure::member::{ANYONE, Member};
use crate::disclosure::membership::{BadNesting, MAX_NESTING, Membership};
use crate::disclosure::reading::{self, ReadOptions};
use crate::disclosure::terms::Terms;
use crate::disclosure::topic::Topic;
use crate::disclosure::yaml::{Entry, Node, Source};
use crate::disclosure::{names, portable, rule_file, text};

/// A hint costs a pass over the groups, so only this many problems get one.
const HINTS: usize = 9;

impl Policy {
    /// One bad rule fails the whole: skipping it would let its parent's grant apply.
    pub fn parse(bytes: &[u8]) -> Result<Self, Vec<Diagnostic>> {
        let text = rule_file::decode(PATH, bytes)?;
        let source = Source::new(PATH, &text, 0);
        let tree = source.parse()?;
        let [listed, grants, settings] = rule_file::sections(
            &source,
            &tree,
            ["groups", "can-see", reading::SECTION],
            Code::Policy,
        )?;
        let mut reader = Reader {
            source: &source,
            positions: listed.iter().map(|group| &*group.key).zip(0..).collect(),
            remarks: Vec::new(),
            errors: 0,
            format_2: None,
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
        let reading = reading.map_err(|errors| reader.remarks.extend(errors)).unwrap_or_default();
        if let Some(first) = settings.first() {
            reader.format_2.get_or_insert_with(|| {
                let message =
                    "`reading` needs format 2: format 1 refuses it, and the Go doss ignores it";
                source
                    .problem(&first.key, Code::WarnPortable, message)
                    .hint("if another device runs one, upgrade doss there and run `doss sync`")
            });
        }
        let membership = Membership::new(&groups);
        if let Err(fault) = membership.check_nesting() {
            reader.bad_nesting(fault, listed);
        }
        let (errors, mut warnings): (Vec<_>, Vec<_>) =
            reader.remarks.into_iter().partition(Diagnostic::is_error);
        if !errors.is_empty() {
            return Err(errors);
        }
        let format_2 = reader.format_2;
        warnings.extend(format_2.clone());
        let topics = groups.iter().flat_map(|group| group.rules.keys());
        let ruled = topics.filter(|topic| !topic.is_everything()).cloned().collect();
        Ok(Self {
            groups,
            hash: text::sha256_hex(bytes),
            warnings,
            format_2,
            reading,
            membership,
            ruled,
        })
    }
}

struct Reader<'s> {
    source: &'s Source<'s>,
    /// Of each group in the file, by name.
    positions: BTreeMap<&'s str, usize>,
    remarks: Vec<Diagnostic>,
    errors: usize,
    format_2: Option<Diagnostic>,
}

impl Reader<'_> {
    fn report(&mut self, error: Diagnostic) {
        self.errors += 1;
        self.remarks.push(error);
    }

    fn refuse(&mut self, near: &str, message: String, hint: &str) {
        self.report(self.source.problem(near, Code::Policy, message).hint(hint));
    }

    fn go_refuses(&mut self, near: &str, what: String, hint: String) {
        self.remarks.push(portable::refuses(PATH, what).at(self.source.line(near)).hint(hint));
    }

    fn needs_format_2(&mut self, typed: &str) {
        self.format_2.get_or_insert_with(|| {
            let message =
                format!("`{typed}` needs format 2, which the Go doss and format 1 refuse");
            self.source.problem(typed, Code::WarnPortable, message).hint(
                "a device that runs one serves nothing; upgrade doss there and run `doss sync`",
            )
        });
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
                Ok(member) => {
                    self.check_member(typed, &member);
                    members.insert(member);
                }
                Err(error) => self.report(self.source.problem(typed, Code::Policy, error)),
            }
        }
        Group { name: name.to_string(), members, rules: BTreeMap::new() }
    }

    fn check_member(&mut self, typed: &str, member: &Member) {
        match member {
            Member::Id(_) if portable::is_requester(typed) => {}
            Member::Id(_) => {
                let hint = "it takes only letters, digits, `.`, `_`, `@` and `-` in an id";
                self.go_refuses(typed, format!("the id `{typed}`"), hint.into());
                if typed.contains('*') {
                    let message = format!("`{typed}` is one literal id, and matches no other");
                    let warning = self.source.problem(typed, Code::WarnWildcard, message);
                    self.remarks.push(warning.hint(format!("for a pattern, write `any {typed}`")));
                }
            }
            Member::Anyone if self.positions.contains_key(ANYONE) => self.refuse(
                typed,
                format!("`{typed}` could mean every requester, or the group of that name"),
                "rename the group",
            ),
            Member::Group(name) if !self.positions.contains_key(&**name) => {
                let hint = match text::near_miss(&name.to_ascii_lowercase(), self.candidates()) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None => "write platform:id, as in kordi:pedro, or add the group".to_owned(),
                };
                self.refuse(typed, format!("`{typed}` is not a requester id or a group"), &hint);
            }
            Member::Anyone | Member::Group(_) | Member::Matching(_) => self.needs_format_2(typed),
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
        let (typed, value) = (&*entry.key, entry.value.scalar().unwrap_or_default());
        let terms = value.parse::<Terms>().map_err(|hint| {
            self.report(rule_file::bad_level(self.source, entry, Code::Policy).hint(hint));
        });
        let topic = Topic::parse_rule(typed)
            .map_err(|why| self.refuse(typed, format!("`{typed}` is not a topic"), why));
        let (topic, terms) = (topic.ok()?, terms.ok()?);
        let line = self.source.line(typed);
        match terms {
            _ if topic.is_everything() => self.needs_format_2(typed),
            Terms::Always(level) => self.check_spelling(entry, &topic, level),
            Terms::Never | Terms::Until(..) => self.needs_format_2(value),
        }
        Some((topic, Rule { terms, typed: typed.to_owned(), line, is_alias: false }))
    }

    /// Warns of a format 1 rule that the Go tool would refuse or skip.
    fn check_spelling(&mut self, entry: &Entry, topic: &Topic, level: Level) {
        let typed = &*entry.key;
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
            self.remarks.push(warning.at(self.source.line(typed)).hint(clean));
        }
    }
}

//! A naive reading of the model's vaults, which shares no code with doss.
//!
//! Every line that an owner writes holds a token, such as `t17`, that is never used again.

use std::collections::{BTreeMap, BTreeSet};

pub const READERS: [&str; 3] = ["kordi:pedro", "kordi:amara", "kordi:mei"];
pub const GROUPS: [&str; 2] = ["friends", "family"];
pub const FOLDERS: [&str; 3] = ["a", "b", "c"];
/// The first four exist when a history begins.
pub const FACTS: [&str; 7] = ["a/x", "a/y", "b/x", "b/y", "a/z", "b/z", "c/x"];
pub const TERMS: [&str; 8] = [
    "no",
    "rough",
    "full",
    "never",
    "full until 2001-01-08",
    "full until 2001-01-08 then rough",
    "rough until 2999-01-08",
    "full until 2999-01-08",
];
/// The topic of a rule on everything.
pub const ALL: &str = "*";
pub const POLICY: &str = "policy.yaml";
pub const FAULT: &str = "source: ownr\n";
pub const HEADING: &str = "## Part\n";
pub const TAGGED: &str = "## Part #pay\n";

/// Contents by path.
pub type Files = BTreeMap<String, String>;
/// A token, and a reader. `kordi:mei+friends` is what Mei would be if she joined that group.
pub type Pair = (String, String);

#[derive(Clone, Default, PartialEq)]
pub struct Policy {
    pub groups: BTreeMap<String, Vec<String>>,
    /// By group and topic: what is typed after the colon, comment included.
    pub rules: BTreeMap<(String, String), String>,
    /// The groups that `#pay` is kept to, if it is restricted.
    pub pay: Option<Vec<String>>,
    /// The frontmatter keys that the owner has passed over.
    other_keys: Option<String>,
    /// Other comments, and what waits for review.
    rest: Vec<String>,
}

pub fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let is_token = |word: &&str| word.strip_prefix('t').is_some_and(|n| n.parse::<u32>().is_ok());
    text.split_whitespace().filter(is_token)
}

pub fn all_tokens(files: &Files) -> BTreeSet<String> {
    files.values().flat_map(|text| tokens(text)).map(Into::into).collect()
}

pub fn path_of(topic: &str) -> String {
    format!("self/{topic}.md")
}

pub fn topic_of(path: &str) -> Option<&str> {
    path.strip_prefix("self/")?.strip_suffix(".md")
}

/// The path of the fact of which this may be a conflict copy.
pub fn original(path: &str) -> &str {
    path.split(" (").next().unwrap()
}

pub fn is_conflicted(text: &str) -> bool {
    text.contains("<<<<<<<")
}

/// Each token outside comments, with the level that shows it and whether it is under `#pay`.
fn passages(fact: &str) -> Vec<(String, usize, bool)> {
    let pieces = Vec::from_iter(fact.split("%%"));
    let is_open =
        |at: &usize| at.is_multiple_of(2) || at + 1 == pieces.len() || is_conflicted(fact);
    let open = String::from_iter((0..pieces.len()).filter(is_open).map(|at| pieces[at]));
    let (mut found, mut is_tagged) = (Vec::new(), false);
    for line in open.lines() {
        if line.starts_with("## ") {
            is_tagged = line.contains("#pay") && !is_conflicted(fact);
        }
        let level = if line.starts_with("rough:") { 1 } else { 2 };
        found.extend(tokens(line).map(|token| (token.to_owned(), level, is_tagged)));
    }
    found
}

/// Tokens stand apart, so that git can merge edits to different ones.
pub fn fact(rough: &str, body: &[String]) -> String {
    let part = |(index, token)| format!("{HEADING}line {index}\n\n{token}\n\nend {index}\n");
    let body = String::from_iter(body.iter().enumerate().map(part));
    format!("---\nrough: {rough}\n---\nbegin\n{body}")
}

/// The reader, alone and with each choice of these groups to join.
pub fn with_groups(reader: &str, groups: &[&str]) -> Vec<String> {
    let add = |all: Vec<String>, group: &&str| {
        Vec::from_iter(all.iter().flat_map(|who| [who.clone(), format!("{who}+{group}")]))
    };
    groups.iter().fold(vec![reader.to_owned()], add)
}

/// The most that each reader may get of these files. A fault or a hold gives them less.
pub fn allowed(files: &Files) -> BTreeSet<Pair> {
    let (policy, mut pairs) = (Policy::read(&files[POLICY]), BTreeSet::new());
    let facts = files.iter().filter_map(|(path, text)| Some((topic_of(path)?, passages(text))));
    let facts = Vec::from_iter(facts);
    for who in READERS.iter().flat_map(|reader| with_groups(reader, &GROUPS)) {
        let groups = BTreeSet::from_iter(who.split('+').flat_map(|it| policy.groups_of(it)));
        let gets_pay = policy.pay.as_ref().is_none_or(|to| to.iter().any(|it| groups.contains(it)));
        for (topic, passages) in &facts {
            let given = policy.level(&groups, topic);
            let shown = passages
                .iter()
                .filter(|(_, level, is_tagged)| *level <= given && (gets_pay || !is_tagged));
            pairs.extend(shown.map(|(token, ..)| (token.clone(), who.clone())));
        }
    }
    pairs
}

impl Policy {
    /// Pedro is in a nested group, and a pattern covers Amara.
    pub fn first() -> Self {
        Self::read(
            "groups:\n  friends: [pedro]\n  family: [any kordi:am*]\n  pedro: [kordi:pedro]\n\
             can-see:\n  friends:\n    hello: full\n    a: full\n  family:\n    b: full\n\
             only-for:\n  pay: [family]\n",
        )
    }

    /// Of two rules on one topic, the later counts.
    pub fn read(text: &str) -> Self {
        assert!(!is_conflicted(text), "a merge left markers in the policy:\n{text}");
        let (mut policy, mut section, mut group) = (Self::default(), "", "");
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let (content, comment) = line.split_once('#').unwrap_or((line, ""));
            let (key, value) = content.split_once(':').unwrap_or_default();
            let (depth, key) = (key.len() - key.trim_start().len(), key.trim().trim_matches('"'));
            let items = value.split(['[', ',', ']']).map(str::trim).filter(|it| !it.is_empty());
            match (depth, section) {
                _ if key.is_empty() => {}
                (0, _) if key.starts_with("x-") => policy.rest.push(content.into()),
                (0, _) => section = key,
                (2, "groups") => {
                    _ = policy.groups.insert(key.into(), items.map(Into::into).collect())
                }
                (2, "only-for") => policy.pay = Some(items.map(Into::into).collect()),
                (2, "reading") if key == "other-keys" => policy.other_keys = Some(value.into()),
                (2, "can-see") => group = key,
                (4, "can-see") => {
                    let typed = line.split_once(':').unwrap().1.trim();
                    policy.rules.insert((group.into(), key.into()), typed.into());
                    continue;
                }
                _ => panic!("the model cannot read `{line}` in\n{text}"),
            }
            policy.rest.extend((!comment.is_empty()).then(|| format!("#{comment}")));
        }
        policy
    }

    /// Of a reader, or of anyone in a group.
    pub fn groups_of(&self, who: &str) -> BTreeSet<String> {
        let covers = |member: &String| {
            let prefix = member.strip_prefix("any ").map(|it| it.trim_end_matches('*'));
            member == who || member == "anyone" || prefix.is_some_and(|it| who.starts_with(it))
        };
        let mut found = BTreeSet::new();
        for _ in 0..self.groups.len() {
            for (name, members) in &self.groups {
                if name == who || members.iter().any(|it| covers(it) || found.contains(it)) {
                    found.insert(name.clone());
                }
            }
        }
        found
    }

    /// 0 for nothing, 1 for rough and 2 for full.
    pub fn level(&self, groups: &BTreeSet<String>, topic: &str) -> usize {
        let mut highest = 0;
        for group in groups {
            let scopes = [topic, topic.split('/').next().unwrap(), ALL];
            let rules = scopes.map(|at| self.rules.get(&(group.clone(), at.into())));
            let said = Vec::from_iter(rules.into_iter().flatten());
            if said.iter().any(|terms| terms.starts_with("never")) {
                return 0;
            }
            let terms = said.first().map_or("no", |terms| terms);
            let today = terms.split_once("2001-01-08").map_or(terms, |(_, then)| then);
            let level = ["full", "rough"].iter().position(|level| today.contains(level));
            highest = highest.max(level.map_or(0, |position| 2 - position));
        }
        highest
    }

    pub fn text(&self) -> String {
        let mut text = String::from("groups:\n");
        for (name, members) in &self.groups {
            text += &format!("  {name}: [{}]\n", members.join(", "));
        }
        text += "can-see:\n";
        let mut last = "";
        for ((group, topic), terms) in &self.rules {
            if std::mem::replace(&mut last, group) != group {
                text += &format!("  {group}:\n");
            }
            text += &format!("    {}: {terms}\n", topic.replace(ALL, "\"*\""));
        }
        text.extend(self.pay.iter().map(|to| format!("only-for:\n  pay: [{}]\n", to.join(", "))));
        text.extend(self.other_keys.iter().map(|keys| format!("reading:\n  other-keys:{keys}\n")));
        text.extend(self.rest.iter().map(|line| format!("{line}\n")));
        text
    }
}

//! A naive reading of the model's vaults, which shares no code with doss.
//!
//! Every line that an owner writes holds a token, such as `t17`, that is never used again.

use std::collections::{BTreeMap, BTreeSet};

/// Each group, and a member who is in no other.
pub const GROUPS: [(&str, &str); 2] = [("friends", "kordi:pedro"), ("family", "kordi:amara")];
pub const FOLDERS: [&str; 2] = ["a", "b"];
pub const FACTS: [&str; 4] = ["a/x", "a/y", "b/x", "b/y"];
pub const TOPICS: [&str; 6] = ["a", "a/x", "a/y", "b", "b/x", "b/y"];
/// What a rule may say, and the level that it gives now. The first three are format 1.
pub const TERMS: [(&str, usize); 7] = [
    ("no", 0),
    ("rough", 1),
    ("full", 2),
    ("never", 0),
    ("full until 2001-01-08", 0),
    ("rough until 2999-01-08", 1),
    ("full until 2999-01-08", 2),
];
/// The topic of a rule on everything.
pub const ALL: &str = "*";
pub const POLICY: &str = "policy.yaml";
pub const FAULT: &str = "staus: typo\n";

/// Contents by path.
pub type Files = BTreeMap<String, String>;

#[derive(Clone, Default)]
pub struct Policy {
    /// By group and topic: what is typed after the colon, comment included.
    pub rules: BTreeMap<(&'static str, String), String>,
    /// Whether `friends` has a second member.
    pub has_guest: bool,
    /// Whether the members are in a nested group and a pattern, and rules may use any form.
    pub is_format_2: bool,
    /// Whether it was read with a rule twice, as two edits can merge without a marker.
    pub repeats_a_rule: bool,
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

pub fn is_conflicted(text: &str) -> bool {
    text.contains("<<<<<<<")
}

/// Whether only the owner's word can release it.
pub fn awaits_owner(text: &str) -> bool {
    is_conflicted(text) || text.contains("status: suggested")
}

/// Each token of a fact, with the level that shows it.
pub fn levels_of(fact: &str) -> impl Iterator<Item = (&str, usize)> {
    fact.lines().flat_map(|line| {
        tokens(line).map(move |token| (token, if line.starts_with("rough:") { 1 } else { 2 }))
    })
}

/// Tokens stand apart, so that git can merge edits to different ones.
pub fn fact(rough: &str, body: &[String]) -> String {
    let body = body.iter().enumerate().map(|(index, token)| format!("line {index}\n{token}\n"));
    format!("---\nrough: {rough}\n---\n{}end\n", String::from_iter(body))
}

impl Policy {
    /// Conflict markers are passed over, and of two rules the later counts.
    pub fn read(text: &str) -> Self {
        let mut policy = Self {
            has_guest: text.contains("kordi:mei"),
            is_format_2: text.contains("any "),
            ..Self::default()
        };
        let (mut group, mut members, mut is_exception) = (None, BTreeMap::new(), false);
        for (key, value) in text.lines().filter_map(|line| line.split_once(':')) {
            let key = key.trim().trim_matches('"');
            if let Some((name, _)) = GROUPS.iter().find(|(name, _)| *name == key) {
                (group, is_exception) = (Some(*name), false);
            } else if key.contains('-') {
                // To hold a widening back, a sync may give a member a further group, with `never`s.
                let listed = *members.entry(key).or_insert(value);
                let holds = |member: &str| listed.contains(member);
                group = GROUPS.iter().find(|(_, member)| holds(member)).map(|(name, _)| *name);
                is_exception = true;
            } else if let Some(group) = group.filter(|_| TOPICS.contains(&key) || key == ALL) {
                let earlier = policy.rules.insert((group, key.into()), value.trim().into());
                policy.repeats_a_rule |= earlier.is_some() && !is_exception;
            }
        }
        policy
    }

    /// `None` while it holds a conflict.
    pub fn of(files: &Files) -> Option<Self> {
        let text = files.get(POLICY).filter(|text| !is_conflicted(text))?;
        Some(Self::read(text)).filter(|policy| !policy.repeats_a_rule)
    }

    /// The level of the rule that decides `topic`, if there is one.
    pub fn ruling(&self, group: &'static str, topic: &str) -> Option<usize> {
        let folder = topic.split('/').next().unwrap();
        let rules = [topic, folder, ALL].map(|at| self.rules.get(&(group, at.into())));
        let said = rules.iter().flatten().map(|rule| rule.split('#').next().unwrap());
        let said = Vec::from_iter(said.map(|terms| terms.trim().trim_matches('"')));
        let deciding = if said.contains(&"never") { "never" } else { said.first()? };
        Some(TERMS.iter().find(|(terms, _)| *terms == deciding).unwrap().1)
    }

    pub fn level(&self, group: &'static str, topic: &str) -> usize {
        self.ruling(group, topic).unwrap_or(0)
    }

    /// Whether a rule keeps from `group` what takes `level` to see.
    pub fn hides(&self, group: &'static str, topic: &str, level: usize) -> bool {
        self.ruling(group, topic).is_some_and(|ruled| ruled < level)
    }

    /// The tokens that `group` gets of these files.
    pub fn served(&self, group: &'static str, files: &Files) -> BTreeSet<String> {
        let mut served = BTreeSet::new();
        for topic in FACTS {
            let text =
                files.get(&path_of(topic)).filter(|it| !awaits_owner(it) && !it.contains(FAULT));
            let levels = levels_of(text.map_or("", |text| text));
            let shown = levels.filter(|(_, level)| *level == self.level(group, topic));
            served.extend(shown.map(|(token, _)| token.to_owned()));
        }
        served
    }

    /// A comment stands between any two rules, so that git can merge edits to different ones.
    pub fn text(&self) -> String {
        let guest = if self.has_guest { ", kordi:mei" } else { "" };
        let [(friends, pedro), (family, amara)] = GROUPS;
        let (pedro, amara) = match self.is_format_2 {
            true => ("pedro".into(), format!("any {amara}*]\n  pedro: [{pedro}")),
            false => (pedro.to_owned(), amara.to_owned()),
        };
        let mut text =
            format!("groups:\n  {friends}: [{pedro}{guest}]\n  {family}: [{amara}]\ncan-see:\n");
        for (group, _) in GROUPS {
            text += &format!("  {group}:\n    hello: full\n");
            for topic in TOPICS.into_iter().chain([ALL]) {
                text += &format!("    # {group} on {topic}\n");
                if let Some(rule) = self.rules.get(&(group, topic.into())) {
                    text += &format!("    {}: {rule}\n", topic.replace(ALL, "\"*\""));
                }
            }
        }
        text
    }
}

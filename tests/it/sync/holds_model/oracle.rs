//! Which reader may get which token, going only by what the owner did. It shares no code with doss.
//!
//! Every line that the owner writes holds a token, such as `t17`, that is never used again.

use std::collections::{BTreeMap, BTreeSet};

/// Each group, and its one member.
pub const READERS: [(&str, &str); 2] = [("friends", "kordi:pedro"), ("family", "kordi:amara")];

/// Texts by topic.
pub type Facts = BTreeMap<String, String>;
/// Levels by group and topic.
pub type Rules = BTreeMap<(String, String), String>;

#[derive(Default)]
pub struct Oracle {
    /// Each token, with a group that the owner has let read it.
    allowed: BTreeSet<(String, &'static str)>,
    /// Each token, with a topic at which the owner has approved it.
    approved: BTreeSet<(String, String)>,
}

pub fn tokens(text: &str) -> impl Iterator<Item = &str> + Clone {
    let is_token = |word: &&str| word.strip_prefix('t').is_some_and(|n| n.parse::<u32>().is_ok());
    text.split_whitespace().filter(is_token)
}

/// The tokens outside the sections that are tagged as private.
pub fn untagged(text: &str) -> impl Iterator<Item = &str> {
    let mut is_private = false;
    let lines = text.lines().filter(move |line| {
        is_private = if line.starts_with("## ") { line.contains("#private") } else { is_private };
        !is_private
    });
    lines.flat_map(tokens)
}

pub fn grants(rules: &Rules, group: &str, topic: &str) -> bool {
    let scopes = std::iter::successors(Some(topic), |it| Some(it.rsplit_once('/')?.0));
    let said = Vec::from_iter(scopes.filter_map(|at| rules.get(&(group.into(), at.into()))));
    said.first().is_some_and(|level| *level == "full") && !said.iter().any(|it| *it == "never")
}

/// What `group` would get if nothing were held.
pub fn granted(rules: &Rules, group: &str, facts: &Facts) -> BTreeSet<String> {
    let facts = facts.iter().filter(|(topic, _)| grants(rules, group, topic));
    facts.flat_map(|(_, text)| untagged(text)).map(Into::into).collect()
}

impl Oracle {
    /// The owner typed `token`, or decided on it, and meant it for `group`.
    pub fn allow(&mut self, token: &str, group: &'static str) {
        self.allowed.insert((token.into(), group));
    }

    pub fn approve(&mut self, topic: &str, text: &str, rules: &Rules) {
        for token in untagged(text) {
            self.approved.insert((token.into(), topic.into()));
            for (group, _) in READERS.iter().filter(|(group, _)| grants(rules, group, topic)) {
                self.allow(token, group);
            }
        }
    }

    /// All devices agree on these facts and rules. What they hide is hidden again, whoever had it.
    pub fn settle(&mut self, rules: &Rules, facts: &Facts) {
        let present = BTreeSet::from_iter(facts.values().flat_map(|text| tokens(text)));
        let granted =
            BTreeMap::from(READERS.map(|(group, _)| (group, granted(rules, group, facts))));
        self.allowed
            .retain(|(token, group)| !present.contains(&**token) || granted[group].contains(token));
    }

    /// The owner has just `hidden` these tokens on one device, and that has `served` their fact since.
    pub fn check_restored(
        &self,
        group: &str,
        topic: &str,
        hidden: &[&str],
        served: &str,
    ) -> Result<(), String> {
        let is_approved = |token: &str| self.approved.contains(&(token.into(), topic.into()));
        match tokens(served).find(|token| hidden.contains(token) && !is_approved(token)) {
            Some(token) => Err(format!("G9: {group} gets {token} again in {topic}")),
            None => Ok(()),
        }
    }

    /// How many tokens `group` was rightly served, or the first that it gained by no decision.
    pub fn check(&mut self, group: &'static str, served: &Facts) -> Result<usize, String> {
        let all = served.iter().flat_map(|(topic, text)| tokens(text).map(move |it| (it, topic)));
        for (token, topic) in all.clone() {
            if self.approved.contains(&(token.into(), topic.clone())) {
                self.allow(token, group);
            }
        }
        match all.clone().find(|(token, _)| !self.allowed.contains(&((*token).into(), group))) {
            Some((token, topic)) => Err(format!("{group} gets {token} in {topic}")),
            None => Ok(all.count()),
        }
    }
}

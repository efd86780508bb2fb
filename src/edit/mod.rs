//! Changes to `policy.yaml` that keep its comments, order, layout and encoding.

pub mod grant;
pub mod group;
mod layout;
pub mod meet;
pub mod merge;
pub mod relocate;
pub mod revoke;
pub mod settings;
pub mod slips;
mod splice;
pub mod tag;
#[cfg(test)]
mod tests;
mod tree;
pub mod undecided;
pub mod unset;

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use doss_gate::diagnostic::Diagnostic;
use doss_gate::policy::member::Member;
use doss_gate::policy::terms::Terms;
use doss_gate::policy::{Group, Level, PATH, Policy, rule_file};
use doss_gate::topic::Topic;
use doss_gate::yaml::YamlText;
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use jiff::Timestamp;
use tree::{Child, Value};

const GROUPS: &str = "groups";
const RULES: &str = "can-see";

/// A valid policy file, and what it says.
pub struct PolicyFile {
    pub bytes: Vec<u8>,
    pub policy: Policy,
}

/// A policy file after a command, and what its owner should know beyond who gains and loses.
pub struct Edited {
    pub file: PolicyFile,
    pub notes: Vec<String>,
}

/// Collects changes, which [`Editor::finish`] makes all at once.
pub struct Editor<'f> {
    file: &'f PolicyFile,
    text: String,
    wanted: Value,
}

impl PolicyFile {
    pub fn parse(bytes: Vec<u8>) -> Result<Self, Vec<Diagnostic>> {
        Ok(Self { policy: Policy::parse(&bytes)?, bytes })
    }

    pub fn text(&self) -> Result<String> {
        Ok(rule_file::decode(PATH, &self.bytes).map_err(invalid)?.into_owned())
    }

    pub fn edit(&self) -> Result<Editor<'_>> {
        let text = self.text()?;
        let tree = YamlText::new(PATH, &text, 0).parse().map_err(invalid)?;
        let wanted = Value::from(&tree);
        Ok(Editor { file: self, text, wanted })
    }
}

impl Editor<'_> {
    /// Sets the scalar at `path`, as in `["reading", "comments"]`. Missing maps are made.
    pub fn set(&mut self, path: &[&str], text: &str) {
        *self.wanted.at(path) = Value::Text(text.into());
    }

    /// Adds to the list at `path`, which is made if it is missing.
    pub fn append(&mut self, path: &[&str], text: &str) {
        self.wanted.at(path).items().push(Child::item(Value::Text(text.into())));
    }

    /// Drops from the list at `path` the items that `keep` refuses.
    pub fn retain(&mut self, path: &[&str], keep: impl Fn(&str) -> bool) {
        let items = self.wanted.at(path).items();
        items.retain(|item| !matches!(&item.value, Value::Text(text) if !keep(text)));
    }

    /// Drops the entry at `path`, if there is one.
    fn remove(&mut self, path: &[&str]) {
        if let Some((key, parents)) = path.split_last().filter(|_| self.wanted.get(path).is_some())
        {
            self.wanted.at(parents).entries().retain(|entry| entry.key != *key);
        }
    }

    fn add_member(&mut self, group: &str, member: &Member) {
        self.append(&[GROUPS, group], &member.to_string());
    }

    fn remove_member(&mut self, group: &str, member: &Member) {
        self.retain(&[GROUPS, group], |typed| typed.parse().as_ref() != Ok(member));
    }

    /// Adds a group named `name`, or else `name-2` and so on. Returns its name.
    fn add_group<'m>(
        &mut self,
        name: &str,
        members: impl IntoIterator<Item = &'m Member>,
    ) -> String {
        let free = group::free_name(name, |name| self.wanted.get(&[GROUPS, name]).is_some());
        self.wanted.at(&[GROUPS, &free]).items();
        members.into_iter().for_each(|member| self.add_member(&free, member));
        free
    }

    /// The key under which `group` has its rule on `topic`, if it has one.
    fn key_of(&self, group: &str, topic: &Topic) -> Option<String> {
        let rule = self.file.policy.group(group)?.rules.get(topic)?;
        (!rule.is_alias).then(|| rule.typed.clone())
    }

    fn set_rule(&mut self, group: &str, topic: &Topic, terms: Terms) {
        self.settle_rule(group, topic);
        let old = self.file.policy.group(group).and_then(|group| group.rules.get(topic));
        if old.is_none_or(|old| old.terms != terms) {
            let key = self.key_of(group, topic).unwrap_or_else(|| topic.as_rule());
            self.set(&[RULES, group, &key], &terms.to_string());
        }
    }

    fn remove_rule(&mut self, group: &str, topic: &Topic) {
        self.settle_rule(group, topic);
        if let Some(key) = self.key_of(group, topic) {
            self.remove(&[RULES, group, &key]);
        }
    }

    /// The rule keeps its place and its comment.
    fn rename_rule(&mut self, group: &str, old: &Topic, new: &Topic) {
        let key = self.key_of(group, old);
        let mut rules = self.wanted.at(&[RULES, group]).entries().iter_mut();
        if let Some(rule) = rules.find(|rule| Some(&rule.key) == key.as_ref()) {
            rule.key = new.as_rule();
        }
    }

    /// Makes `group` give these terms, with a rule only where it would otherwise give something
    /// else from `now` on. Returns the topics of the rules that it wrote.
    fn ensure_terms<'t>(
        &mut self,
        group: &Group,
        wanted: &'t BTreeMap<Topic, Terms>,
        now: Timestamp,
    ) -> Vec<&'t Topic> {
        let mut rules: BTreeMap<_, _> =
            group.rules.iter().map(|(topic, rule)| (topic.as_str(), rule.terms)).collect();
        let mut written = Vec::new();
        // In this order a folder comes before all that is in it.
        for (topic, &terms) in wanted {
            let nearest = topic.scopes().find_map(|scope| rules.get(scope).copied());
            if nearest.unwrap_or(Terms::Always(Level::No)).as_of(now) != terms.as_of(now) {
                self.set_rule(&group.name, topic, terms);
                rules.insert(topic.as_str(), terms);
                written.push(topic);
            }
        }
        written
    }

    pub fn finish(self) -> Result<PolicyFile> {
        let text = splice::rewrite(&self.text, &self.wanted).with_context(|| {
            format!(
                "{PATH} cannot be changed safely here, so nothing was changed — this part uses an \
                 anchor, an alias, `<<` or an unusual layout; write it out, or edit it by hand"
            )
        })?;
        PolicyFile::parse(encode_like(&self.file.bytes, &text)).map_err(invalid)
    }
}

fn invalid(problems: impl Into<Vec<Diagnostic>>) -> anyhow::Error {
    // Their line numbers are those of a text that is not saved.
    let lines =
        Vec::from_iter(problems.into().into_iter().map(|problem| problem.at(None).to_string()));
    anyhow!("this would break the policy, so nothing was changed:\n{}", lines.join("\n"))
}

fn encode_like(original: &[u8], text: &str) -> Vec<u8> {
    let Some((encoding, mark)) = Encoding::for_bom(original) else { return text.into() };
    let body = match encoding {
        _ if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => Vec::from(text),
    };
    [&original[..mark], &body].concat()
}

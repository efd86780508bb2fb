//! What a policy file says, apart from how it is laid out, in a form that can be changed freely.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use doss_gate::policy::member::Member;
use doss_gate::policy::only_for::Tag;
use doss_gate::policy::reading;
use doss_gate::policy::terms::Terms;
use doss_gate::topic::Topic;

use super::undecided::{self, Undecided};
use super::{Edited, GROUPS, PolicyFile, RULES};

#[derive(Clone, Default)]
pub struct Settings {
    pub groups: BTreeSet<String>,
    /// By group.
    pub members: BTreeSet<(String, Member)>,
    /// By group and topic.
    pub rules: BTreeMap<(String, Topic), Terms>,
    /// The groups that `only-for` lists for each tag.
    pub tags: BTreeMap<Tag, BTreeSet<String>>,
    pub other_keys: BTreeSet<String>,
    pub shows_comments: bool,
    /// Each as [`Undecided`] writes it.
    pub undecided: BTreeSet<String>,
    /// How the owner typed each topic.
    pub spellings: BTreeMap<(String, Topic), String>,
}

impl Settings {
    pub fn of(file: &PolicyFile) -> Result<Self> {
        let policy = &file.policy;
        let mut settings = Self {
            other_keys: policy.reading.other_keys.clone(),
            shows_comments: policy.reading.shows_comments,
            undecided: file.edit()?.undecided().into_iter().collect(),
            ..Self::default()
        };
        for group in &policy.groups {
            settings.groups.insert(group.name.clone());
            settings
                .members
                .extend(group.members.iter().map(|it| (group.name.clone(), it.clone())));
        }
        for tag in policy.only_for.keys() {
            let groups = policy.groups_for(tag).map(|group| group.name.clone());
            settings.tags.insert(tag.clone(), groups.collect());
        }
        for (group, topic, rule) in policy.rules() {
            let key = (group.name.clone(), topic.clone());
            settings.spellings.insert(key.clone(), rule.typed.clone());
            settings.rules.insert(key, rule.terms);
        }
        Ok(settings)
    }

    pub fn apply(&mut self, change: &Undecided) {
        match change.clone() {
            Undecided::Rule(group, topic, Some(terms)) => {
                _ = self.rules.insert((group, topic), terms)
            }
            Undecided::Rule(group, topic, None) => _ = self.rules.remove(&(group, topic)),
            Undecided::Member(group, member) => _ = self.members.insert((group, member)),
            Undecided::Tag(tag, Some(groups)) => _ = self.tags.insert(tag, groups),
            Undecided::Tag(tag, None) => _ = self.tags.remove(&tag),
        }
    }

    pub fn members_of<'s>(&'s self, group: &'s str) -> impl Iterator<Item = &'s Member> {
        self.members.iter().filter(move |(name, _)| name == group).map(|(_, member)| member)
    }

    /// The groups that are listed, and those that anything else names.
    fn needed_groups(&self) -> BTreeSet<&String> {
        let nested = self.members.iter().filter_map(|(_, member)| match member {
            Member::Group(name) => Some(name),
            _ => None,
        });
        let holding = self.members.iter().map(|(group, _)| group);
        let ruled = self.rules.keys().map(|(group, _)| group);
        let listed = self.groups.iter().chain(self.tags.values().flatten());
        listed.chain(nested).chain(holding).chain(ruled).collect()
    }

    /// A new file that says this.
    pub fn to_file(&self) -> Result<PolicyFile> {
        self.written_into(&PolicyFile::parse(b"\n".into()).map_err(super::invalid)?)
    }

    /// `file`, edited only where it says something else.
    pub fn written_into(&self, file: &PolicyFile) -> Result<PolicyFile> {
        let (old, groups, mut editor) = (Self::of(file)?, self.needed_groups(), file.edit()?);
        for group in groups.iter().filter(|group| !old.groups.contains(**group)) {
            editor.wanted.at(&[GROUPS, group]).items();
        }
        for (group, member) in self.members.difference(&old.members) {
            editor.add_member(group, member);
        }
        for (group, member) in old.members.difference(&self.members) {
            editor.remove_member(group, member);
        }
        for (key @ (group, topic), &terms) in &self.rules {
            match self.spellings.get(key).filter(|_| !old.rules.contains_key(key)) {
                Some(typed) => editor.set(&[RULES, group, typed], &terms.to_string()),
                None if old.rules.get(key) == Some(&terms) => {}
                None => editor.set_rule(group, topic, terms),
            }
        }
        for (group, topic) in old.rules.keys().filter(|key| !self.rules.contains_key(key)) {
            editor.remove_rule(group, topic);
        }
        for group in old.groups.iter().filter(|group| !groups.contains(group)) {
            editor.remove(&[GROUPS, group]);
            editor.remove(&[RULES, group]);
        }
        for tag in BTreeSet::from_iter(old.tags.keys().chain(self.tags.keys())) {
            if old.tags.get(tag) != self.tags.get(tag) {
                let groups = self.tags.get(tag).map(|groups| Vec::from_iter(groups.clone()));
                editor.set_only_for(tag, groups.as_deref());
            }
        }

        let other_keys = [reading::SECTION, reading::OTHER_KEYS];
        self.other_keys.difference(&old.other_keys).for_each(|key| editor.append(&other_keys, key));
        if !old.other_keys.is_subset(&self.other_keys) {
            editor.retain(&other_keys, |key| self.other_keys.contains(&key.trim().to_lowercase()));
        }
        if self.shows_comments != old.shows_comments {
            let word = if self.shows_comments { reading::SHOW } else { reading::HIDE };
            editor.set(&[reading::SECTION, reading::COMMENTS], word);
        }

        let waiting = BTreeSet::from_iter(editor.undecided());
        for change in self.undecided.difference(&waiting) {
            editor.append(&[undecided::SECTION], change);
        }
        editor.retain_undecided(|change| self.undecided.contains(change));
        editor.finish()
    }
}

/// Takes `change` off the list, and makes it if it is approved.
pub fn decide(file: &PolicyFile, change: &Undecided, is_approved: bool) -> Result<Edited> {
    let mut settings = Settings::of(file)?;
    settings.undecided.retain(|line| Undecided::parse(line).as_ref() != Some(change));
    if is_approved {
        settings.apply(change);
    }
    Ok(Edited { file: settings.written_into(file)?, notes: Vec::new() })
}

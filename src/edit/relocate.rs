//! The rules for a fact or folder that moves, so that everyone keeps the level that they had.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use doss_engine::compare::Comparison;
use doss_gate::policy::terms::Terms;
use doss_gate::policy::{Group, Level, Policy};
use doss_gate::topic::Topic;
use jiff::Timestamp;

use super::PolicyFile;

pub struct Relocation {
    pub old: Topic,
    /// No fact lies at or under it, and it is not under `old`.
    pub new: Topic,
    /// The rules beneath `old` move too.
    pub is_folder: bool,
}

pub struct Relocated {
    /// Right before and after the move: it has rules for both places.
    pub bridge: PolicyFile,
    /// Right only after it: the old rules have become the new ones.
    pub after: PolicyFile,
    /// The levels that were inherited, and are now written out.
    pub notes: Vec<String>,
}

impl Relocation {
    /// Where a topic at or under `old` ends up.
    pub fn moved(&self, topic: &Topic) -> Option<Topic> {
        let moves = topic == &self.old || (self.is_folder && topic.is_within(&self.old));
        moves.then(|| rebased(topic, &self.old, &self.new))
    }

    pub fn apply(&self, file: &PolicyFile, now: Timestamp) -> Result<Relocated> {
        let (mut bridge, mut after, mut notes) = (file.edit()?, file.edit()?, Vec::new());
        for group in &file.policy.groups {
            let name = &group.name;
            for (new, (old, terms)) in self.rules_for(group, now)? {
                bridge.set_rule(name, &new, terms);
                let has_rule = |topic| group.rules.get(topic).is_some_and(|rule| !rule.is_alias);
                if has_rule(&old) && !has_rule(&new) {
                    after.rename_rule(name, &old, &new);
                    continue;
                }
                after.set_rule(name, &new, terms);
                after.remove_rule(name, &old);
                if !has_rule(&old) && !has_rule(&new) {
                    notes
                        .push(format!("`{name}` keeps its level by the new rule `{new}: {terms}`"));
                }
            }
        }
        let (bridge, after) = (bridge.finish()?, after.finish()?);
        self.check(&file.policy, &bridge.policy, now)?;
        self.check(&file.policy, &after.policy, now)?;
        Ok(Relocated { bridge, after, notes })
    }

    /// Each rule that `group` needs at the new place, with the old topic that it stands for.
    fn rules_for(&self, group: &Group, now: Timestamp) -> Result<BTreeMap<Topic, (Topic, Terms)>> {
        let terms = |topic: &Topic| {
            group.ruling(topic).map_or(Terms::Always(Level::No), |by| by.rule.terms.as_of(now))
        };
        let mut rules = BTreeMap::new();
        if terms(&self.old) != terms(&self.new) {
            rules.insert(self.new.clone(), (self.old.clone(), terms(&self.old)));
        }
        for (topic, rule) in group.rules.iter().filter(|(_, rule)| !rule.is_alias) {
            if let Some(new) = self.moved(topic) {
                rules.insert(new, (topic.clone(), rule.terms));
            }
        }
        // Rules that wait at the new place. A narrower one may be meant for what is moving in.
        for (new, rule) in group.rules.iter().filter(|(_, rule)| !rule.is_alias) {
            if new == &self.new || (self.is_folder && new.is_within(&self.new)) {
                let old = rebased(new, &self.new, &self.old);
                let (had, waiting) = (terms(&old), rule.terms);
                let narrows = had.schedule().gain_over(waiting.schedule(), now).is_some();
                if let Some(by) = group.ruling(new).filter(|_| narrows) {
                    bail!(
                        "{by} gives less than `{old}` has, so the levels cannot be kept — change that rule, or choose another place"
                    );
                }
                let kept = if rule.is_never() { waiting } else { had };
                rules.insert(new.clone(), (old, kept));
            }
        }
        Ok(rules)
    }

    /// Fails unless everyone has, from now on, at the new place what they had at the old.
    fn check(&self, before: &Policy, after: &Policy, now: Timestamp) -> Result<()> {
        for cohort in &Comparison::new(before, after, now).cohorts {
            let mut topics = BTreeSet::from([self.old.clone()]);
            for (topic, rule) in cohort.before.groups().iter().flat_map(|group| &group.rules) {
                let is_new = topic.is_within(&self.new);
                let old = if is_new { rebased(topic, &self.new, &self.old) } else { topic.clone() };
                topics.extend((!rule.is_alias).then_some(old));
            }
            for (old, new) in topics.iter().filter_map(|old| Some((old, self.moved(old)?))) {
                let (had, has) = (cohort.before.schedule(old), cohort.after.schedule(&new));
                if has.gain_over(had, now).or(has.loss_from(had, now)).is_some() {
                    let rule = cohort.after.ruling(&new).map(|by| by.as_in(before));
                    bail!(
                        "{} cannot keep their level of `{old}` at `{new}`, because of {} — choose \
                         another place",
                        cohort.who[0],
                        rule.unwrap_or_default()
                    );
                }
            }
        }
        Ok(())
    }
}

/// `topic`, which is at or under `from`, at the same place under `to`.
pub fn rebased(topic: &Topic, from: &Topic, to: &Topic) -> Topic {
    Topic::of_folder(&[to.as_str(), &topic.as_str()[from.as_str().len()..]].concat())
}

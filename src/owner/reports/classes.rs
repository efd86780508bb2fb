//! Sorts facts into classes that every gate treats alike, so that a report on many requesters and
//! many facts asks the gate once for each class.

use std::collections::HashMap;

use doss_engine::vault::FACTS;
use doss_gate::diagnostic::Code;
use doss_gate::policy::Level;
use doss_gate::policy::only_for::Tag;
use doss_gate::topic::Topic;
use doss_gate::{decision, names};

use super::VaultState;

/// All that a verdict depends on, besides the gate.
#[derive(PartialEq, Eq, Hash)]
pub struct Class<'s> {
    /// The nearest topic that has a rule.
    scope: Option<&'s str>,
    pub condition: Condition,
}

/// What a fact's name and file do to a grant.
#[derive(PartialEq, Eq, Hash)]
pub enum Condition {
    Absent,
    Withheld(Code),
    Sound {
        suggested: bool,
        hides_itself: bool,
        is_empty: bool,
        is_attachment: bool,
        has_rough: bool,
        tags: Vec<Tag>,
        /// Its topic, if it has holds.
        held: Option<Topic>,
        /// Its topic, if readers may get different pieces of its text. No other fact is like it.
        in_pieces: Option<Topic>,
    },
}

impl VaultState {
    pub fn class<'s>(&self, topic: &'s Topic) -> Class<'s> {
        let scope = topic.lineage().find(|scope| self.policy.has_rule_on(scope));
        Class { scope, condition: self.condition(topic).unwrap_or(Condition::Absent) }
    }

    fn condition(&self, topic: &Topic) -> Option<Condition> {
        let path = self.facts.get(topic).filter(|_| self.seal.is_empty())?;
        let reading = self.survey.files.get(path)?;
        let clash = decision::clash(FACTS, &self.survey.files, path, topic);
        let shows_comments = reading.outline.has_comments && self.policy.reading.shows_comments;
        Some(match clash.map_or(reading.summary.clone(), |problem| Err(problem.code)) {
            Err(code) => Condition::Withheld(code),
            Ok(summary) => Condition::Sound {
                suggested: summary.is_suggested(),
                is_empty: summary.is_empty(),
                is_attachment: names::is_attachment(path),
                tags: summary.whole_tags().to_vec(),
                in_pieces: (!reading.outline.parts.is_empty() || shows_comments)
                    .then(|| topic.clone()),
                hides_itself: reading.hides_itself,
                has_rough: summary.fingerprint(Level::Rough).is_some(),
                held: (!reading.holds.is_empty()).then(|| topic.clone()),
            },
        })
    }
}

/// `topics` grouped by their classes in both states, and whether their files may differ.
pub fn group<'s>(
    [before, after]: [&'s VaultState; 2],
    topics: impl IntoIterator<Item = &'s Topic>,
) -> Vec<(Vec<&'s Topic>, bool)> {
    let mut classes = HashMap::<_, Vec<_>>::new();
    for topic in topics {
        let former = before.former(topic);
        let class = (before.class(former), after.class(topic), former != topic);
        classes.entry(class).or_default().push(topic);
    }
    classes
        .into_iter()
        .map(|((old, new, has_moved), topics)| {
            let is_in_pieces = matches!(new.condition, Condition::Sound { in_pieces: Some(_), .. });
            (topics, has_moved || is_in_pieces || old.condition != new.condition)
        })
        .collect()
}

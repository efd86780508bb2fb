//! A fact that was moved away from a rule that narrowed it, since the last commit. It is withheld
//! from whoever would gain by that, until it has a rule of its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use crate::decision::{Gate, Ruling, Verdict};
use crate::diagnostic::{Code, Diagnostic};
use crate::policy::terms::{Schedule, Terms};
use crate::policy::{Group, Level, Policy};
use crate::topic::Topic;

/// Where a fact came from. It holds under any later policy.
#[derive(Clone, Debug)]
pub struct Move {
    /// The path in `self/` that the last commit has it under.
    pub from: Box<str>,
    /// The policy of that commit.
    pub committed: Arc<Policy>,
    /// The topic of the highest folder on its new path that the commit lacks.
    pub new_folder: Option<Topic>,
}

/// The topics of the rules that could narrow a fact. Only what was under one can be a [`Move`].
pub fn limited_topics(policy: &Policy) -> BTreeSet<Topic> {
    let rules = policy.groups.iter().flat_map(|group| &group.rules);
    let limits = rules.filter(|(_, rule)| rule.terms != Terms::Always(Level::Full));
    limits.map(|(topic, _)| topic.clone()).filter(|topic| !topic.is_everything()).collect()
}

impl Move {
    /// `verdict` on the fact, now at `path`, unless `gate` would gain by the move.
    pub fn judge(&self, gate: &Gate, path: &str, verdict: Verdict) -> Verdict {
        match verdict {
            Verdict::Served(_) | Verdict::MissingRough if self.widens(gate, path) => {
                Verdict::Withheld(Code::Moved)
            }
            other => other,
        }
    }

    /// Whether `gate` gets more of the fact at `path` than it did, and not by the fact's own rule.
    pub fn widens(&self, gate: &Gate, path: &str) -> bool {
        gate.listeners().any(|listener| self.widens_for(&listener, path))
    }

    fn widens_for(&self, gate: &Gate, path: &str) -> bool {
        let (old, new) = (Topic::of_file(&self.from), Topic::of_file(path));
        let policy = gate.policy();
        let is_deleted = |by: Ruling| {
            !policy.group(&by.group.name).is_some_and(|group| group.rules.contains_key(by.topic))
        };
        // Deleting the old rule along with the move does not say who may see the fact now.
        let lost_its_rule = narrowing(&self.committed, &old, &new).any(is_deleted);
        let mut allowed = gate.schedule(&old);
        if lost_its_rule {
            allowed = allowed.lower(self.committed_schedule(gate, &old));
        }
        let own = gate.rulings(&new).filter(|by| self.is_own(by, &new));
        let allowed = own.fold(allowed, |allowed, by| allowed.higher(by.schedule()));
        gate.schedule(&new).gain_over(allowed, gate.now()).is_some()
            && (lost_its_rule || narrowing(policy, &old, &new).next().is_some())
    }

    pub fn diagnostic(&self, path: &str, who: &str) -> Diagnostic {
        let (old, new) = (Topic::of_file(&self.from), Topic::of_file(path));
        let message = format!(
            "this was moved from `{old}`, away from its rule, so `{who}` would get more of it"
        );
        Diagnostic::new(format!("self/{path}"), Code::Moved, message)
            .hint(format!("move it back, or give `{new}` a rule of its own for them"))
    }

    /// A rule on the fact itself, or a new rule on a folder that came with the move.
    fn is_own(&self, by: &Ruling, new: &Topic) -> bool {
        by.topic == new
            || (self.new_folder.as_ref().is_some_and(|folder| by.topic.is_within(folder))
                && !self.committed.has_rule_on(by.topic.as_str()))
    }

    /// What the committed policy gave of `old` to someone in the groups of `gate`.
    fn committed_schedule(&self, gate: &Gate, old: &Topic) -> Schedule {
        let names = gate.identity();
        let may_apply = |group: &&Group| match gate.policy().group(&group.name) {
            Some(now) if !now.rules.is_empty() => names.contains(&&*group.name),
            // A gate does not say whether it is in a group with no rules.
            _ => group.ruling(old).is_some_and(|by| by.is_never()),
        };
        Gate::of_groups(&self.committed, self.committed.groups.iter().filter(may_apply), gate.now())
            .schedule(old)
    }
}

/// The rules on `old` or its folders that deny it, or give less than their group has above or at `new`.
fn narrowing<'p>(policy: &'p Policy, old: &Topic, new: &Topic) -> impl Iterator<Item = Ruling<'p>> {
    let rulings = policy.groups.iter().filter_map(|group| group.ruling(old));
    rulings.filter(|by| !by.topic.is_everything()).filter(move |by| {
        let gives_more = |there: Ruling| there.schedule().gain_over(by.schedule(), Timestamp::MIN);
        let above = Topic::of_folder(by.topic.scopes().nth(1).unwrap_or_default());
        by.rule.terms.level() == Level::No
            || [&above, new]
                .into_iter()
                .any(|it| by.group.ruling(it).and_then(gives_more).is_some())
    })
}

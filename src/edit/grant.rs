//! Grants a topic without uncovering what narrower rules beneath it keep back.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Result, bail};
use doss_engine::compare::{self, Comparison};
use doss_gate::decision::{Gate, Ruling};
use doss_gate::policy::member::Member;
use doss_gate::policy::terms::Terms;
use doss_gate::policy::{Group, Level, Policy};
use doss_gate::topic::Topic;
use jiff::Timestamp;

use super::{Edited, PolicyFile, group};

pub struct Grant {
    pub who: Member,
    pub topic: Topic,
    pub terms: Terms,
    /// First turn their own group's `never` rules on or above the topic into `no`, unless that
    /// would give back anything outside it.
    pub lift_never: bool,
}

impl Grant {
    /// `exists` says whether a fact lies at or under a topic.
    pub fn apply(
        &self,
        file: &PolicyFile,
        exists: impl Fn(&Topic) -> bool,
        now: Timestamp,
    ) -> Result<Edited> {
        let (mut own, name) = group::with_own_group(file, &self.who)?;
        if self.lift_never {
            let lifted = self.lifted(&own, &name)?;
            self.refuse_side_effects(&own.policy, &lifted.policy, &name, now)?;
            own = lifted;
        }
        let group = own.policy.require_group(&name)?;
        let gates = gates_of_members(&own.policy, group, now);
        let mut notes = self.obstacles(&file.policy, group, &gates)?;

        let terms = self.with_fallback(group, now);
        let mut wanted = BTreeMap::from([(self.topic.clone(), terms)]);
        let mut origins = BTreeMap::new();
        for topic in self.ruled_beneath(&gates, exists) {
            // The group's own rules beneath the topic stay as they are.
            if !group.ruling(topic).is_some_and(|own| self.is_above(own.topic)) {
                let (carried, origin) = self.carried(terms, &gates, topic, now);
                wanted.insert(topic.clone(), carried);
                origins.extend(origin.map(|origin| (topic, origin)));
            }
        }
        let mut editor = own.edit()?;
        for topic in editor.ensure_terms(group, &wanted, now) {
            notes.extend(origins.get(topic).map(|origin| {
                let origin = origin.as_in(&file.policy);
                format!("`{topic}: {}` is carried into the grant, from {origin}", wanted[topic])
            }));
        }
        // Also where the group inherits as much, so that the grant outlives a change above it.
        editor.set_rule(&name, &self.topic, terms);
        Ok(Edited { file: editor.finish()?, notes })
    }

    /// Says so, if the grant's level or end would not do what it seems to: it is void, since other
    /// groups give all of them more, or it would end what they have for good.
    pub fn misleading_limit(&self, file: &PolicyFile, now: Timestamp) -> Result<Option<String>> {
        let Self { who, topic, terms, .. } = self;
        let (own, name) = group::with_own_group(file, who)?;
        let group = own.policy.require_group(&name)?;
        let is_standing =
            |by: &Ruling| by.rule.terms.end().is_none() && by.rule.terms.level() >= terms.level();
        if let Some(by) = group.ruling(topic).filter(|by| terms.end().is_some() && is_standing(by))
        {
            let by = by.as_in(&file.policy);
            return Ok(Some(format!(
                "{who} would have nothing of `{topic}` afterwards, though {by} has no end"
            )));
        }
        let gates = gates_of_members(&own.policy, group, now);
        let exceeds = |by: &Ruling| {
            let level = |at| by.schedule().level_at(at);
            let outlasts = terms.end().is_some_and(|end| level(end) >= terms.level());
            by.group.name != name && (level(now) > terms.level() || outlasts)
        };
        let beaten = gates.iter().map(|gate| gate.rulings(topic).find(exceeds));
        Ok(beaten.collect::<Option<Vec<_>>>().map(|rules| {
            format!(
                "{who} would still get more than `{terms}`, by {} — lower that rule, or use `doss \
                 revoke`",
                rules[0].as_in(&file.policy)
            )
        }))
    }

    /// When a grant ends, `group` goes back to the `rough` that it had.
    fn with_fallback(&self, group: &Group, now: Timestamp) -> Terms {
        match (self.terms, group.ruling(&self.topic)) {
            (Terms::Until(Level::Full, _), Some(earlier)) => {
                self.terms.schedule().higher(earlier.schedule().fallback()).as_terms(now)
            }
            _ => self.terms,
        }
    }

    fn is_above(&self, topic: &Topic) -> bool {
        topic != &self.topic && topic.is_within(&self.topic)
    }

    fn lifted(&self, file: &PolicyFile, name: &str) -> Result<PolicyFile> {
        let mut editor = file.edit()?;
        for (topic, rule) in &file.policy.require_group(name)?.rules {
            if rule.is_never() && self.topic.is_within(topic) {
                editor.set_rule(name, topic, Terms::Always(Level::No));
            }
        }
        editor.finish()
    }

    /// Fails if lifting the rules of the group `name` gives anyone more outside the topic.
    fn refuse_side_effects(
        &self,
        before: &Policy,
        lifted: &Policy,
        name: &str,
        now: Timestamp,
    ) -> Result<()> {
        let Self { who, topic, .. } = self;
        let refuse = |above: &Topic, what: &str| {
            let group = before.require_group(name)?;
            let mut nevers = group.rules.iter().filter(|(_, rule)| rule.is_never());
            let Some((topic, rule)) = nevers.find(|(it, _)| above.is_within(it)) else {
                return Ok(());
            };
            bail!(
                "lifting {} would also give {who} back {what}, so nothing was changed — in \
                 policy.yaml, replace that rule with narrower ones for what stays revoked",
                Ruling { group, topic, rule }.as_in(before)
            )
        };
        for cohort in Comparison::new(before, lifted, now).cohorts {
            let mut outside = cohort.topics().into_iter().filter(|it| !it.is_within(topic));
            if let Some(other) = outside.find(|it| cohort.gains(it, it)) {
                refuse(other, &format!("what `{other}` covers outside `{topic}`"))?;
            }
        }
        // Each device has its own folder grants, so none can tell that there are none.
        if !topic.is_everything() {
            refuse(&Topic::everything(), "any folder that a device grants them")?;
        }
        Ok(())
    }

    /// Fails if a `never` defeats the grant for all members. Otherwise says whom it will not hold
    /// for, because of a `never` or of a higher grant.
    fn obstacles(&self, saved: &Policy, group: &Group, gates: &[Gate]) -> Result<Vec<String>> {
        let Self { who, topic, terms, .. } = self;
        let never = |gate: &Gate<'_>| gate.ruling(topic).is_some_and(|by| by.is_never());
        if let Some(by) = gates[0].ruling(topic).filter(|_| gates.iter().all(never)) {
            let (name, ruled) = (&by.group.name, by.topic.as_rule());
            let ruled = shlex::try_quote(&ruled)?;
            let public = saved.groups.iter().find(|it| group::is_own(it, &Member::Anyone));
            let way = if *name == group.name {
                "pass --lift-never to remove it".into()
            } else if public.is_some_and(|it| it.name == *name) {
                format!("it hides that from everyone, and `doss unset anyone {ruled}` removes it")
            } else {
                format!("`doss unset {name} {ruled}` removes that rule")
            };
            bail!("{} would defeat this grant to {who} — {way}", by.as_in(saved));
        }
        let rulings = gates.iter().flat_map(|gate| gate.rulings(topic).map(move |by| (gate, by)));
        let notes = rulings.filter_map(|(gate, by)| {
            let higher = by.schedule().level_at(gate.now()) > terms.level() && !never(gate);
            match by.as_in(saved) {
                rule if by.is_never() => Some(format!("{rule} still holds for its members")),
                rule if higher && by.group.name != group.name => {
                    Some(format!("{rule} still gives its members more"))
                }
                _ => None,
            }
        });
        Ok(BTreeSet::from_iter(notes).into_iter().collect())
    }

    fn ruled_beneath<'p>(
        &self,
        gates: &[Gate<'p>],
        exists: impl Fn(&Topic) -> bool,
    ) -> BTreeSet<&'p Topic> {
        let rules = gates.iter().flat_map(Gate::groups).flat_map(|&group| &group.rules);
        let rules =
            rules.filter(|(topic, rule)| self.is_above(topic) && (!rule.is_alias || exists(topic)));
        rules.map(|(topic, _)| topic).collect()
    }

    /// The terms for `topic`: `granted`, but no more than a member gets today whom a rule beneath
    /// the granted topic covers there. With that rule, if it lowers them.
    fn carried<'p>(
        &self,
        granted: Terms,
        gates: &[Gate<'p>],
        topic: &Topic,
        now: Timestamp,
    ) -> (Terms, Option<Ruling<'p>>) {
        let (mut schedule, mut origin) = (granted.schedule(), None);
        // A `never` holds by itself, and only for its own members.
        for gate in gates.iter().filter(|gate| !gate.rulings(topic).any(|by| by.is_never())) {
            let today = gate.schedule(topic);
            if let Some(by) = gate.rulings(topic).find(|by| self.is_above(by.topic))
                && schedule.gain_over(today, now).is_some()
            {
                (schedule, origin) = (schedule.lower(today), Some(by));
            }
        }
        (schedule.as_terms(now), origin)
    }
}

/// A gate for each kind of member that `group` has. Never empty.
fn gates_of_members<'p>(policy: &'p Policy, group: &Group, now: Timestamp) -> Vec<Gate<'p>> {
    let mut seen = HashSet::new();
    let everyone = compare::everyone(&[policy], |rule| rule.terms != Terms::Always(Level::Full));
    let members = everyone.iter().filter(|someone| policy.is_in(someone.id(), group));
    let gates = members.map(|someone| Gate::at(policy, someone.id(), now));
    let gates: Vec<_> = gates.filter(|gate| seen.insert(gate.identity())).collect();
    if gates.is_empty() { vec![Gate::of_group(policy, group, now)] } else { gates }
}

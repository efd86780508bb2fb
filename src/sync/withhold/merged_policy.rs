//! Whether a merged policy exposes text that was hidden where the text was written.
//!
//! Not every gain does. A new member of a group gets what the group already got, as the owner meant.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use doss_engine::compare;
use doss_gate::decision::{Gate, Ruling};
use doss_gate::policy::{Level, Policy, Rule};
use doss_gate::topic::Topic;
use jiff::Timestamp;

pub struct MergedPolicy<'p> {
    /// The policies under which the owner has seen the text.
    seen: Vec<&'p Policy>,
    merged: &'p Policy,
    /// For each kind of requester, a gate under each of `seen`, and one under `merged`.
    cohorts: Vec<(Vec<Gate<'p>>, Gate<'p>)>,
    /// By the nearest topics that have a rule, since all beneath them fare alike.
    answers: RefCell<HashMap<Vec<Option<String>>, Answer>>,
}

#[derive(Clone, Copy)]
struct Answer {
    exposes: bool,
    lifts_never: bool,
}

impl<'p> MergedPolicy<'p> {
    pub fn new(seen: &[&'p Policy], merged: &'p Policy, now: Timestamp) -> Self {
        let restricts =
            |rule: &Rule| rule.terms.level() < Level::Full || rule.terms.end().is_some();
        let (mut kinds, mut cohorts) = (HashSet::new(), Vec::new());
        let mut add = |gate: &dyn Fn(&'p Policy) -> Gate<'p>| {
            let (before, after) = (Vec::from_iter(seen.iter().copied().map(gate)), gate(merged));
            if kinds.insert(Vec::from_iter(before.iter().chain([&after]).map(Gate::identity))) {
                cohorts.push((before, after));
            }
        };
        for someone in compare::everyone(&[seen, &[merged]].concat(), restricts) {
            add(&|policy| Gate::at(policy, someone.id(), now));
        }
        // Whoever joins a group later gets what the merge has given it.
        for group in merged.groups.iter().filter(|group| !group.rules.is_empty()) {
            add(&|policy| match policy.group(&group.name) {
                Some(same) => Gate::of_group(policy, same, now),
                None => Gate::of_groups(policy, [], now),
            });
        }
        Self { seen: seen.to_vec(), merged, cohorts, answers: RefCell::default() }
    }

    /// Of the text at `topic`, which stood at `earlier` under the policies that were seen.
    pub fn exposes(&self, earlier: &[Topic], topic: &Topic) -> bool {
        self.answer(earlier, topic).exposes
    }

    /// Whether a `never` kept that text from someone, and no longer does.
    pub fn lifts_never(&self, earlier: &[Topic], topic: &Topic) -> bool {
        self.answer(earlier, topic).lifts_never
    }

    fn answer(&self, earlier: &[Topic], topic: &Topic) -> Answer {
        let policies = || self.seen.iter().chain([&self.merged]);
        let ruled = earlier.iter().chain([topic]).map(|topic| {
            let nearest = topic.lineage().find(|at| policies().any(|it| it.has_rule_on(at)));
            nearest.map(Into::into)
        });
        *self.answers.borrow_mut().entry(ruled.collect()).or_insert_with(|| {
            let is_barred = |gate: &Gate, at| gate.rulings(at).any(|by| by.is_never());
            let lifts_never = self.cohorts.iter().any(|(before, after)| {
                before.iter().zip(earlier).all(|(gate, at)| is_barred(gate, at))
                    && !is_barred(after, topic)
            });
            let gains = self.cohorts.iter().any(|(before, after)| {
                let before = Vec::from_iter(before.iter().zip(earlier));
                // Levels change only when a grant ends.
                let rulings = before
                    .iter()
                    .chain(&[(after, topic)])
                    .flat_map(|(gate, at)| gate.rulings(at))
                    .collect::<Vec<_>>();
                let ends = rulings.iter().flat_map(|ruling| ruling.schedule().ends(after.now()));
                let mut instants = ends.chain([after.now()]);
                instants.any(|instant| exposes_to(&before, after, topic, instant))
            });
            // Rid of a `never`, they would get the text by joining a group that does.
            let mut rulings = self.merged.groups.iter().filter_map(|group| group.ruling(topic));
            let is_given = rulings.any(|by| by.rule.terms.level() > Level::No);
            Answer { lifts_never, exposes: gains || (lifts_never && is_given) }
        })
    }
}

fn exposes_to(before: &[(&Gate, &Topic)], after: &Gate, topic: &Topic, at: Timestamp) -> bool {
    let level = after.schedule(topic).level_at(at);
    if before.iter().any(|(gate, topic)| gate.schedule(topic).level_at(at) >= level) {
        return false;
    }
    let gives = |ruling: &Ruling| ruling.schedule().level_at(at) >= level;
    let gave = |group: &&str| {
        let rulings = before.iter().map(|(gate, topic)| gate.policy().group(group)?.ruling(topic));
        rulings.flatten().any(|ruling| gives(&ruling))
    };
    // The groups that give them the text now, and that the owner knew to get it.
    let givers = after.rulings(topic).filter(gives).map(|ruling| &*ruling.group.name);
    let meant: BTreeSet<_> = givers.filter(gave).collect();
    let mut own_rules = before.iter().flat_map(|(gate, topic)| gate.rulings(topic));
    meant.is_empty()
        || own_rules.any(|it| it.is_never() || !(gives(&it) || meant.contains(&*it.group.name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `friends` and `family` are each a list of members, then a map of rules.
    fn policy(friends: (&str, &str), family: (&str, &str)) -> Policy {
        let text = format!(
            "groups: {{friends: [{}], family: [{}]}}\ncan-see: {{friends: {{{}}}, family: {{{}}}}}",
            friends.0, family.0, friends.1, family.1
        );
        Policy::parse(text.as_bytes()).unwrap()
    }

    fn friends(rules: &str) -> Policy {
        policy(("k:pedro", rules), ("k:mei", ""))
    }

    fn exposes(seen: &[&Policy], merged: &Policy) -> bool {
        let now = "2026-01-01T00:00:00Z".parse().unwrap();
        let topic = Topic::of_folder("work/pay");
        MergedPolicy::new(seen, merged, now).exposes(&vec![topic.clone(); seen.len()], &topic)
    }

    #[test]
    fn lifting_a_rule_exposes_the_text_that_was_written_under_it() {
        for hidden in ["no", "rough", "never", "full until 2026-06-01"] {
            let seen = friends(&format!("work: full, work/pay: {hidden}"));
            assert!(exposes(&[&seen], &friends("work: full")), "{hidden}");
            assert!(!exposes(&[&friends("work: full")], &seen), "{hidden}");
            assert!(!exposes(&[&seen], &seen), "{hidden}");
        }
    }

    #[test]
    fn a_new_member_is_ordinary_and_a_grant_where_no_rule_was_exposes() {
        let seen = policy(("k:pedro", "work: rough"), ("k:mei", "work: full"));
        let joined = policy(("k:pedro, k:ana", "work: rough"), ("k:mei, k:bo", "work: full"));
        assert!(!exposes(&[&seen], &joined));
        assert!(exposes(&[&friends("health: no")], &friends("health: no, work: full")));
    }

    #[test]
    fn a_grant_to_a_group_exposes_though_no_member_gains_by_it_yet() {
        for members in ["", "k:mei"] {
            let of = |rules| policy((members, rules), ("k:mei", "work: full"));
            assert!(exposes(&[&of("health: no")], &of("work: full")), "{members}");
        }
    }

    #[test]
    fn lifting_a_never_exposes_what_another_group_gets() {
        let family = ("k:mei", "work: full");
        let seen = policy(("k:pedro", "work: never"), family);
        assert!(exposes(&[&seen], &policy(("k:pedro", ""), family)));
        assert!(exposes(&[&seen], &policy(("", "work: never"), family)));
        assert!(!exposes(&[&friends("work: never")], &friends("")));
    }

    #[test]
    fn a_way_around_the_rule_exposes_too() {
        let seen = policy(("k:pedro", "work: no"), ("k:mei", "work: full"));
        assert!(exposes(&[&seen], &policy(("k:pedro", "work: no"), ("k:pedro", "work: full"))));
        let to_family = policy(("k:pedro", "work: no"), ("k:mei", "work: full"));
        assert!(exposes(&[&friends("work: no")], &to_family));
    }

    #[test]
    fn text_that_both_sides_hold_is_exposed_only_if_neither_gave_it() {
        let (ours, theirs) = (friends("work: full, work/pay: no"), friends(""));
        assert!(exposes(&[&ours, &theirs], &friends("work: full")));
        let joined = |rules| policy(("k:pedro, k:ana", rules), ("k:mei", ""));
        assert!(!exposes(&[&friends("work: full"), &joined("work: no")], &joined("work: full")));
    }
}

use std::convert::Infallible;

use super::*;
use crate::policy::Policy;
use crate::policy::random_policy::{self as random, parse};

const FACT: &str = "---\nrough: ROUGH\n---\nFULL\n";

fn level(policy: &Policy, id: &str, topic: &str) -> Level {
    Gate::at(policy, &id.parse().unwrap(), random::instants()[0]).level(&Topic::of_folder(topic))
}

fn fact(text: &str) -> Fact {
    Fact::parse("a.md", text.as_bytes(), &Default::default()).unwrap()
}

/// What `k:p` gets of the first of `paths`, and whether the file was read.
fn judge(rules: &str, paths: &[&str], read: Result<Summary, Code>) -> (Verdict, bool) {
    let policy = parse(&format!("groups: {{g: [k:p]}}\ncan-see: {{g: {{{rules}}}}}"));
    let facts: Catalog<()> = paths.iter().map(|&path| (path.into(), ())).collect();
    let gate = Gate::at(&policy, &"k:p".parse().unwrap(), random::instants()[0]);
    let mut was_read = false;
    let Ok(verdict) = gate.judge(&facts, paths[0], || {
        was_read = true;
        Ok::<_, Infallible>(read.map(|summary| (summary, Holds::default())))
    });
    (verdict, was_read)
}

#[test]
fn the_deepest_rule_of_a_group_decides_and_the_highest_group_wins() {
    let policy = parse(
        "groups: {a: [k:a, k:both], b: [k:both]}
can-see: {a: {'*': rough, work: full, work/pay: no}, b: {work/pay: rough, work/role: no}}",
    );
    let levels =
        |id| ["bio", "work/role", "work/pay/2026", "workshop"].map(|it| level(&policy, id, it));
    assert_eq!(levels("k:a"), [Level::Rough, Level::Full, Level::No, Level::Rough]);
    assert_eq!(levels("k:both"), [Level::Rough, Level::Full, Level::Rough, Level::Rough]);
    assert_eq!(levels("k:other"), [Level::No; 4]);
}

#[test]
fn never_beats_deeper_rules_and_other_groups_but_only_for_its_members() {
    let policy = parse(
        "groups: {bob: [k:bob], all: [bob, k:mei]}
can-see: {bob: {plans: never, plans/a: full}, all: {plans/a: full, bio: full}}",
    );
    assert_eq!(level(&policy, "k:bob", "plans/a"), Level::No);
    assert_eq!(level(&policy, "k:bob", "bio"), Level::Full);
    assert_eq!(level(&policy, "k:mei", "plans/a"), Level::Full);
}

#[test]
fn a_rule_on_everything_is_not_a_rule_on_a_file_named_star() {
    let summary = Ok(fact(FACT).summary);
    for path in ["*.md", "* 2.md", "-a.md"] {
        assert!(judge("'*': full", &[path], summary.clone()).0.offer().is_some(), "{path}");
    }
}

#[test]
fn a_file_that_is_denied_or_has_a_twin_is_not_even_read() {
    let summary = Ok(fact(FACT).summary);
    for rules in ["b: full", "a: no", "a: never", "'*': full, a: full until 2001-01-01"] {
        assert_eq!(judge(rules, &["a.md"], summary.clone()), (Verdict::Denied, false), "{rules}");
    }
    let twins = judge("a: full", &["a.md", "A.md"], summary.clone());
    assert_eq!(twins, (Verdict::Withheld(Code::Case), false));
}

#[test]
fn a_granted_fact_is_served_only_if_it_is_sound_confirmed_and_has_that_level() {
    let verdict = |rules, text| judge(rules, &["a.md"], Ok(fact(text).summary)).0;
    assert_eq!(verdict("a: full", "---\nstatus: suggested\n---\nx"), Verdict::Suggested);
    assert_eq!(verdict("a: rough", "FULL"), Verdict::MissingRough);
    assert_eq!(judge("a: full", &["a.md"], Err(Code::Yaml)).0, Verdict::Withheld(Code::Yaml));
    for (rules, text) in [("a: full", "FULL\n"), ("a: rough", "ROUGH\n")] {
        let served = verdict(rules, FACT).offer().unwrap().redeem(&fact(FACT)).unwrap();
        assert_eq!((&**served.text(), served.offer().is_attachment()), (text, false));
    }
}

#[test]
fn an_offer_is_void_once_the_fact_has_changed() {
    let offer = judge("a: full", &["a.md"], Ok(fact(FACT).summary)).0.offer().unwrap();
    assert!(offer.redeem(&fact("FULL\n")).is_some());
    assert!(offer.redeem(&fact("OTHER\n")).is_none());
    assert!(offer.redeem(&fact("---\nstatus: suggested\n---\nFULL\n")).is_none());
}

#[test]
fn nesting_is_followed_to_its_limit_and_refused_past_it_or_in_a_cycle() {
    let chain = |count: usize| {
        let links = (1..count).map(|n| format!("  g{n}: [g{}]\n", n - 1)).collect::<String>();
        format!("groups:\n  g0: [k:p]\n{links}can-see: {{g{}: {{a: full}}}}", count - 1)
    };
    assert_eq!(level(&parse(&chain(64)), "k:p", "a"), Level::Full);
    let refusal = |text: &str| Policy::parse(text.as_bytes()).unwrap_err()[0].to_string();
    assert!(refusal(&chain(65)).contains("`g64` is over the limit of 64 nested groups"));
    assert!(refusal("groups: {a: [a]}").contains("a in a"));
    assert!(refusal("groups: {x: [a], a: [b], b: [c], c: [a]}").contains("b in a"));
    assert!(refusal("groups: {g: []}\ncan-see:\n  g:\n    *: full\n").contains("in quotes"));
}

#[test]
fn ten_thousand_nested_groups_with_a_thousand_patterns_load_and_decide() {
    let group = |n: usize| {
        let inner = if n.is_multiple_of(50) { String::new() } else { format!(", g{}", n - 1) };
        let pattern = if n.is_multiple_of(10) { format!(", any e:*@{n}") } else { String::new() };
        format!("  g{n}: [k:{n}{inner}{pattern}]\n")
    };
    let groups: String = (0..10_000).map(group).collect();
    let policy = parse(&format!("groups:\n{groups}can-see: {{g9999: {{a: full}}}}"));
    let levels = ["k:9950", "e:jo@9950", "k:9949", "e:jo@9940"].map(|id| level(&policy, id, "a"));
    assert_eq!(levels, [Level::Full, Level::Full, Level::No, Level::No]);
}

#[test]
fn a_room_gets_the_lowest_level_of_its_listeners() {
    for mut rng in random::rounds(30) {
        let (policy, ids) = (parse(&random::text(&mut rng)), random::ids());
        let others = [(); 2].map(|()| rng.choice(&ids).unwrap().clone());
        for (id, topic, at) in random::questions() {
            let alone =
                others.iter().chain([&id]).map(|id| Gate::at(&policy, id, at).level(&topic));
            assert_eq!(Some(Gate::at(&policy, &id, at).with(&others).level(&topic)), alone.min());
        }
    }
}

#[test]
fn time_and_never_only_narrow() {
    for mut rng in random::rounds(60) {
        let text = random::text(&mut rng);
        let (policy, without_never) = (parse(&text), parse(&text.replace("never", "no")));
        for (id, topic, at) in random::questions() {
            let gate = Gate::at(&policy, &id, at);
            let level = gate.level(&topic);
            assert!(level <= Gate::at(&policy, &id, random::instants()[0]).level(&topic), "{text}");
            assert!(level <= Gate::at(&without_never, &id, at).level(&topic), "{text}");
            let named = gate.ruling(&topic).map_or(Level::No, |by| by.schedule().level_at(at));
            assert_eq!(named, level, "{text}");
            assert!(level == Level::No || topic.scopes().skip(1).all(|up| gate.may_reach(up)));
        }
    }
}

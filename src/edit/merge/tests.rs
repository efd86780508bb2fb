use doss_gate::decision::Gate;
use fastrand::Rng;

use super::*;
use crate::edit::grant::Grant;
use crate::edit::relocate::Relocation;
use crate::edit::tests::{file, level, now, text, topic};
use crate::edit::{revoke, settings, undecided, unset};
use crate::random_policy as random;
use crate::random_policy::{GROUPS, MEMBERS, RULED, TERMS, pick};

const BASE_TEXT: &str = "\
# Who is who
groups:
  friends: [k:pedro, k:bob]  # from school
  family: [k:ana]
can-see:
  friends:
    work: full
    plans: rough  # ask first
  family:
    work: full
only-for:
  pay: [family]
";

/// The base, with each text in `edits` replaced by the one after it.
fn edited(edits: &[&str]) -> PolicyFile {
    file(&edits.chunks(2).fold(BASE_TEXT.to_owned(), |text, edit| {
        assert!(text.contains(edit[0]), "{}", edit[0]);
        text.replacen(edit[0], edit[1], 1)
    }))
}

fn merged(ours: &PolicyFile, theirs: &PolicyFile) -> PolicyFile {
    merge([&file(BASE_TEXT), ours, theirs], &[], None, now()).unwrap()
}

fn waiting(file: &PolicyFile) -> Vec<String> {
    undecided::list(file).unwrap().iter().map(ToString::to_string).collect()
}

fn gets(file: &PolicyFile, id: &str, on: &str) -> &'static str {
    level(file, &(id.parse().unwrap(), topic(on), now())).as_str()
}

fn revoked(file: &PolicyFile, who: &str, on: &str) -> PolicyFile {
    revoke::revoke(file, &who.parse().unwrap(), &topic(on), now()).unwrap().file
}

#[test]
fn edits_to_different_things_on_the_same_lines_all_hold_with_their_comments() {
    let ours = ["k:bob]", "k:bob, k:mei]", "first\n", "first\n    bio: full # ours\n"];
    let theirs = ["k:pedro, ", "", "first\n", "first\n    # theirs\n    Diet: no  # why\n"];
    let tags = ["[family]\n", "[family, friends]\n  health: []\nreading:\n  other-keys: [a]\n"];
    let merged = merged(&edited(&ours), &edited(&[&theirs[..], &tags].concat()));
    let both = [
        "k:pedro, k:bob]",
        "k:bob, k:mei]",
        "first\n",
        "first\n    bio: full # ours\n    # theirs\n    Diet: no  # why\n",
    ];
    assert_eq!(text(&merged), text(&edited(&[&both[..], &tags].concat())));
}

#[test]
fn of_two_edits_of_one_thing_the_narrower_holds_and_the_other_waits() {
    let [plans, pay] = ["plans: rough", "pay: [family]"];
    for (old, one, other, holds, waits) in [
        (plans, "plans: full", "plans: no", "plans: no", "can-see friends plans: full"),
        (plans, "plans: full", "plans: never", "plans: never", "can-see friends plans: full"),
        (plans, "plans: full", "bio: no", "bio: no", "can-see friends plans: full"),
        (pay, "pay: []", "a: []", "pay: []", "only-for pay: unset"),
        (
            pay,
            "a: [family, friends]",
            "a: [friends]",
            "a: [friends]",
            "only-for a: [family, friends]",
        ),
    ] {
        let [one, other] = [one, other].map(|new| edited(&[old, new]));
        for merged in [merged(&one, &other), merged(&other, &one)] {
            let (live, _) = text(&merged).split_once(undecided::SECTION).unwrap();
            assert!(live.contains(holds) && !live.contains("plans: full"), "{live}");
            assert_eq!(waiting(&merged), [waits]);
        }
    }
    let [long, short] = ["plans: rough until 2040-01-01", "plans: full until 2030-01-01"];
    let merged = merged(&edited(&[plans, long]), &edited(&[plans, short]));
    assert!(text(&merged).contains("    plans: rough until 2030-01-01  # ask first\n"));
    assert_eq!(waiting(&merged).len(), 2);
}

#[test]
fn what_waits_is_made_by_approval_and_dropped_by_rejection_or_a_later_edit() {
    let [wide, narrow] = ["plans: full", "plans: no"].map(|new| edited(&["plans: rough", new]));
    let merged = merged(&wide, &narrow);
    let change = &undecided::list(&merged).unwrap()[0];
    assert_eq!(text(&settings::decide(&merged, change, true).unwrap().file), text(&wide));
    assert_eq!(text(&settings::decide(&merged, change, false).unwrap().file), text(&narrow));
    assert!(!text(&revoked(&merged, "friends", "plans")).contains(undecided::SECTION));
}

#[test]
fn a_narrowing_is_not_undone_by_another_way_to_the_same_fact() {
    let lower = ["work: full", "work: no"];
    let (leave, join) = (["k:pedro, ", ""], ["[k:ana]", "[k:ana, k:pedro]"]);
    let below = ["first\n", "first\n    work/pay: full\n"];
    for (narrowing, widening, waits) in [
        (lower, below, "can-see friends work/pay: full"),
        (lower, join, "groups family: k:pedro"),
        (leave, join, "groups family: k:pedro"),
    ] {
        let (one, other) = (edited(&narrowing), edited(&widening));
        for merged in [merged(&one, &other), merged(&other, &one)] {
            assert_eq!(
                [gets(&merged, "k:pedro", "work/pay"), gets(&merged, "k:ana", "work")],
                ["no", "full"]
            );
            assert_eq!(waiting(&merged), [waits]);
        }
    }
    let moved = edited(&[leave, join].concat());
    let merged = merged(&revoked(&file(BASE_TEXT), "friends", "work/pay"), &moved);
    assert_eq!(["work/pay", "work/role"].map(|on| gets(&merged, "k:pedro", on)), ["no", "full"]);
}

#[test]
fn a_tag_that_one_side_took_from_a_reader_stays_taken() {
    let leave = edited(&["[k:ana]", "[]"]);
    let other_way = edited(&["k:bob]", "k:bob, k:ana]", "[family]", "[family, friends]"]);
    let merged = merged(&leave, &other_way);
    let gate = Gate::at(&merged.policy, &"k:ana".parse().unwrap(), now());
    assert!(!gate.allows(&"pay".parse().unwrap()) && !waiting(&merged).is_empty());
}

#[test]
fn edits_that_are_valid_only_apart_still_merge() {
    let cycle =
        merged(&edited(&["k:bob]", "k:bob, family]"]), &edited(&["k:ana]", "k:ana, friends]"]));
    assert_eq!(waiting(&cycle), ["groups family: friends"]);

    let renamed = file(&BASE_TEXT.replace("friends", "pals"));
    let merged_rename = merged(&renamed, &revoked(&file(BASE_TEXT), "friends", "work/pay"));
    assert_eq!(["work/pay", "work"].map(|on| gets(&merged_rename, "k:bob", on)), ["no", "full"]);

    // Both groups are named `public`.
    let public =
        edited(&["groups:", "groups:\n  public: [k:a]", "see:", "see:\n  public: {bio: full}"]);
    let merged_names = merged(&public, &revoked(&file(BASE_TEXT), "anyone", "work/pay"));
    assert_eq!(["k:a", "k:b"].map(|id| gets(&merged_names, id, "bio")), ["full", "no"]);
    assert_eq!(gets(&merged_names, "k:bob", "work/pay"), "no");
}

#[test]
fn an_alias_in_the_way_costs_the_layout_and_no_comment_or_edit() {
    let base =
        file("groups: {a: [k:a], b: [k:b]}\ncan-see:\n  a: &r\n    t: full # why\n  b: *r\n");
    let ours = file(&text(&base).replace("t: full", "t: full\n    u: full"));
    let theirs = file(&text(&base).replace("t: full", "t: no"));
    let merged = merge([&base, &ours, &theirs], &[], None, now()).unwrap();
    assert_eq!(["t", "u"].map(|on| gets(&merged, "k:b", on)), ["no", "full"]);
    assert!(text(&merged).contains("# why"));
}

#[test]
fn a_rule_follows_what_the_other_side_moved() {
    for (old, new, is_folder, revoke, hidden, served) in [
        ("work/pay", "work/salary", false, "work/pay", "work/salary", "work/role"),
        ("work/pay", "money/pay", false, "work", "money/pay", "plans"),
        ("work", "job", true, "work/pay", "job/pay", "job/role"),
    ] {
        let (base, old, new) = (file(BASE_TEXT), topic(old), topic(new));
        let relocation = Relocation { old: old.clone(), new: new.clone(), is_folder };
        let ours = relocation.apply(&base, now()).unwrap().after;
        let topics = [old.clone(), new.clone(), old.clone(), new];
        let moves = [Move { topics, is_folder, vacates: true }];
        let merged =
            merge([&base, &ours, &revoked(&base, "k:bob", revoke)], &moves, None, now()).unwrap();
        assert_eq!(["k:bob", "k:pedro"].map(|id| gets(&merged, id, hidden)), ["no", "full"]);
        assert_ne!(gets(&merged, "k:bob", served), "no");
        assert!(
            !merged.policy.has_rule_within(&old) && waiting(&merged).is_empty(),
            "{}",
            text(&merged)
        );
    }
}

/// After one to three commands, of which some may be refused.
fn after_commands(base: &PolicyFile, rng: &mut Rng) -> PolicyFile {
    let mut policy = file(text(base));
    for _ in 0..rng.usize(1..4) {
        let who: Member = pick(rng, &[&MEMBERS[..6], &GROUPS].concat()).parse().unwrap();
        let (on, name) = (topic(pick(rng, &RULED)), pick(rng, &GROUPS));
        let edited = match rng.usize(..6) {
            0 => revoke::revoke(&policy, &who, &on, now()),
            1 => unset::unset(&policy, &name.parse().unwrap(), &on, now()),
            2 => group::add(&policy, name, &[who]),
            3 => group::remove(
                &policy,
                name,
                &Vec::from_iter(policy.policy.group(name).unwrap().members.first().cloned()),
            ),
            _ => {
                let terms = pick(rng, &TERMS).parse().unwrap();
                Grant { who, topic: on, terms, lift_never: false }.apply(&policy, |_| false, now())
            }
        };
        policy = edited.map_or(policy, |edited| edited.file);
    }
    policy
}

#[test]
fn every_narrowing_holds_and_so_does_each_edit_when_nothing_waits() {
    let (mut narrowed, mut undisputed) = (0, 0);
    for mut rng in random::rounds(100) {
        let base = file(&random::text(&mut rng));
        let sides = [(); 2].map(|()| after_commands(&base, &mut rng));
        let shown = [&base, &sides[0], &sides[1]].map(text).join("\n");
        let merged = merge([&base, &sides[0], &sides[1]], &[], None, now()).expect(&shown);
        let shown = format!("{shown}\n{}", text(&merged));
        for question in &random::questions() {
            for left in sides.iter().map(|side| level(side, question)) {
                if left < level(&base, question) {
                    assert!(level(&merged, question) <= left, "{question:?} {shown}");
                    narrowed += 1;
                }
            }
        }
        if waiting(&merged).is_empty() {
            undisputed += 1;
            let [base, ours, theirs, merged] =
                [&base, &sides[0], &sides[1], &merged].map(|it| Settings::of(it).unwrap());
            assert_eq!(
                merged.members,
                sets(&base.members, &ours.members, &theirs.members),
                "{shown}"
            );
            for key in base.rules.keys().chain(ours.rules.keys()).chain(theirs.rules.keys()) {
                let agreed = agreed([&base, &ours, &theirs].map(|it| it.rules.get(key)));
                assert!(agreed.is_none_or(|rule| rule == merged.rules.get(key)), "{key:?} {shown}");
            }
        }
        assert_eq!(
            text(&merge([&base, &sides[0], &base], &[], None, now()).unwrap()),
            text(&sides[0])
        );
        assert!(["# top", "# rules"].iter().all(|comment| text(&merged).contains(comment)));
    }
    assert!(narrowed > 500 && undisputed > 50, "{narrowed} {undisputed}");
}

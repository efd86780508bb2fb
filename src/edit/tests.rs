use doss_gate::decision::Gate;
use doss_gate::requester::Requester;
use fastrand::Rng;

use super::grant::Grant;
use super::relocate::Relocation;
use super::*;
use crate::random_policy::{self as random, GROUPS, MEMBERS, RULED, pick};

pub(super) fn now() -> Timestamp {
    random::instants()[0]
}

pub(super) fn file(text: &str) -> PolicyFile {
    PolicyFile::parse(text.into()).unwrap()
}

pub(super) fn text(file: &PolicyFile) -> &str {
    str::from_utf8(&file.bytes).unwrap()
}

pub(super) fn topic(typed: &str) -> Topic {
    Topic::parse_rule(typed).unwrap()
}

fn grant(file: &PolicyFile, who: &str, on: &str, terms: &str) -> Result<PolicyFile> {
    let (who, terms) = (who.parse().unwrap(), terms.parse().unwrap());
    let grant = Grant { who, topic: topic(on), terms, lift_never: false };
    Ok(grant.apply(file, |_| false, now())?.file)
}

pub(super) fn level(file: &PolicyFile, (id, topic, at): &(Requester, Topic, Timestamp)) -> Level {
    Gate::at(&file.policy, id, *at).level(topic)
}

fn is_covered(policy: &Policy, who: &Member, id: &Requester) -> bool {
    match who {
        Member::Id(named) => named == id,
        Member::Matching(pattern) => pattern.matches(id),
        Member::Group(name) => policy.is_in(id, policy.group(name).unwrap()),
        Member::Anyone => true,
    }
}

/// A policy of either format, and a member or group that the same format can name.
fn draw(rng: &mut Rng) -> (PolicyFile, &'static str) {
    let format = rng.u8(1..=2);
    let members = if format == 1 { &MEMBERS[..3] } else { &MEMBERS };
    (file(&random::text_of(rng, format)), pick(rng, &[members, &GROUPS].concat()))
}

fn assert_comments_kept(before: &PolicyFile, after: &PolicyFile) {
    let count = |file| text(file).matches("# ").count();
    assert_eq!(count(before), count(after), "{}\n{}", text(before), text(after));
}

#[test]
fn a_new_rule_and_group_follow_the_layout_that_is_there() {
    for (before, after) in [
        ("", "groups:\n  k-a: [k:a]\ncan-see:\n  k-a:\n    t: full"),
        (
            "groups: {} # none\r\n\r\ncan-see:\r\n# yet\r\n",
            "groups: # none\r\n  k-a: [k:a]\r\n\r\ncan-see:\r\n  k-a:\r\n    t: full\r\n# yet\r\n",
        ),
        (
            "\u{feff}can-see:\n    g:\n        u: no # why\n\ngroups:\n    g:\n    - k:b",
            "\u{feff}can-see:\n    g:\n        u: no # why\n    k-a:\n        t: full\n\n\
             groups:\n    g:\n    - k:b\n    k-a: [k:a]",
        ),
        (
            "groups: {k-a: k:a}\ncan-see: {k-a: {'T/': no}}\n",
            "groups: {k-a: k:a}\ncan-see: {k-a: {'T/': full}}\n",
        ),
        (
            r#"{"groups": {"g": ["k:b"]}}"#,
            r#"{"groups": {"g": ["k:b"], "k-a": ["k:a"]}, "can-see": {"k-a": {"t": "full"}}}"#,
        ),
    ] {
        assert_eq!(text(&grant(&file(before), "k:a", "t", "full").unwrap()), after);
    }
}

#[test]
fn members_come_and_go_in_every_style_of_list() {
    for (before, added, removed) in [
        (" [k:a]  # c", " [k:a, k:b]  # c", " [k:b]  # c"),
        (" [k:c, \"k:a\"]", " [k:c, \"k:a\", k:b]", " [k:c, k:b]"),
        (" k:a", " [k:a, k:b]", " [k:b]"),
        ("\n  - k:a # c", "\n  - k:a # c\n  - k:b", "\n  # c\n  - k:b"),
        (" [\n   k:a, # c\n ]", " [\n   k:a, # c\n   k:b,\n ]", " [\n   # c\n   k:b,\n ]"),
        (" [\n   k:a\n ]", " [\n   k:a,\n   k:b\n ]", " [\n   k:b\n ]"),
    ] {
        let whole = |list| format!("groups:\n g:{list}\n h: []\n");
        let edit = |change: fn(&PolicyFile, &str, &[Member]) -> Result<Edited>, from, id: &str| {
            change(&file(&whole(from)), "g", &[id.parse().unwrap()]).unwrap().file
        };
        assert_eq!(text(&edit(group::add, before, "k:b")), whole(added));
        assert_eq!(text(&edit(group::remove, added, "k:a")), whole(removed));
        assert!(
            edit(group::remove, removed, "k:b").policy.requesters().all(|id| id.as_str() == "k:c")
        );
    }
}

#[test]
fn an_edit_that_an_alias_would_carry_elsewhere_is_refused() {
    let shared = file(
        "groups: {a: &all [k:a], b: *all, c: [k:c]}
can-see:
  a: &rules
    t: rough
  b: *rules
  c:
    <<: *rules
    u: rough
",
    );
    for (who, on) in [("a", "t"), ("a", "new"), ("b", "t"), ("b", "new"), ("c", "t")] {
        let refusal = grant(&shared, who, on, "full").err().unwrap().to_string();
        assert!(refusal.contains("alias"), "{who} {on}: {refusal}");
    }
    assert!(group::add(&shared, "a", &[Member::Anyone]).is_err());
    assert!(group::add(&shared, "b", &[Member::Anyone]).is_err());
    for (who, on) in [("c", "u"), ("c", "new"), ("k:d", "t")] {
        assert!(grant(&shared, who, on, "full").is_ok(), "{who} {on}");
    }
}

#[test]
fn a_file_keeps_its_encoding_and_odd_names_are_quoted() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let before = PolicyFile::parse(utf16("\u{feff}groups:\n  g: []\n")).unwrap();
    let after = grant(&before, "g", "1.10", "full").unwrap();
    assert_eq!(
        after.bytes,
        utf16("\u{feff}groups:\n  g: []\ncan-see:\n  g:\n    \"1.10\": full\n")
    );
    for typed in ["a: b", "#a", "null", "a\"b", "self/self/a", "a.md.md", "地址", "<<"] {
        let after = grant(&before, "k:[a],#b", typed, "rough").unwrap();
        assert_eq!(
            level(&after, &("k:[a],#b".parse().unwrap(), topic(typed), now())),
            Level::Rough
        );
    }
}

#[test]
fn a_grant_gives_what_it_says_uncovers_nothing_and_changes_nobody_else() {
    let mut granted = 0;
    for mut rng in random::rounds(120) {
        let (before, who) = draw(&mut rng);
        let (on, terms) =
            (pick(&mut rng, &RULED), pick(&mut rng, &["rough", "full", random::TERMS[4]]));
        let after = match grant(&before, who, on, terms) {
            Ok(after) => after,
            Err(refusal) => {
                assert!(refusal.to_string().contains(": never`"), "{refusal}");
                continue;
            }
        };
        granted += 1;
        let shown = format!("{who} {on} {terms}\n{}\n{}", text(&before), text(&after));
        let (who, on, terms) = (who.parse().unwrap(), topic(on), terms.parse::<Terms>().unwrap());
        for question @ (id, topic, at) in &random::questions() {
            let (had, has) = (level(&before, question), level(&after, question));
            let rulings = Vec::from_iter(Gate::at(&before.policy, id, *at).rulings(topic));
            let beneath = rulings.iter().any(|by| *by.topic != on && by.topic.is_within(&on));
            if !is_covered(&before.policy, &who, id) || !topic.is_within(&on) {
                assert_eq!(has, had, "{question:?} {shown}");
            } else if beneath || rulings.iter().any(|by| by.is_never()) {
                assert!(has <= had, "{question:?} {shown}");
            } else if *topic == on || matches!(who, Member::Id(_)) {
                assert!(has >= terms.schedule().level_at(*at), "{question:?} {shown}");
            }
            assert!(has <= had.max(terms.schedule().level_at(*at)), "{question:?} {shown}");
        }
        assert_comments_kept(&before, &after);
    }
    assert!(granted > 60);
}

#[test]
fn a_revocation_leaves_them_none_of_it_and_changes_nothing_else() {
    for mut rng in random::rounds(120) {
        let (before, who) = draw(&mut rng);
        let (who, on) = (who.parse().unwrap(), topic(pick(&mut rng, &RULED)));
        let after = revoke::revoke(&before, &who, &on, now()).unwrap().file;
        let shown = format!("{who} {on}\n{}\n{}", text(&before), text(&after));
        for question @ (id, topic, _) in &random::questions() {
            let is_revoked = is_covered(&before.policy, &who, id) && topic.is_within(&on);
            let expected = if is_revoked { Level::No } else { level(&before, question) };
            assert_eq!(level(&after, question), expected, "{question:?} {shown}");
        }
        assert_eq!(revoke::revoke(&after, &who, &on, now()).unwrap().file.bytes, after.bytes);
        assert_comments_kept(&before, &after);
    }
}

#[test]
fn a_change_of_members_changes_only_those_members() {
    for mut rng in random::rounds(60) {
        let ((before, who), name) = (draw(&mut rng), pick(&mut rng, &GROUPS));
        let who: Member = who.parse().unwrap();
        let is_listed = |file: &PolicyFile| file.policy.group(name).unwrap().members.contains(&who);
        let change = if is_listed(&before) { group::remove } else { group::add };
        let after = match change(&before, name, std::slice::from_ref(&who)) {
            Ok(edited) => edited.file,
            Err(refusal) => {
                assert!(refusal.to_string().contains("member of itself"), "{refusal}");
                continue;
            }
        };
        assert_ne!(is_listed(&before), is_listed(&after));
        for question in random::questions() {
            let is_theirs = is_covered(&before.policy, &who, &question.0);
            assert!(is_theirs || level(&before, &question) == level(&after, &question));
        }
        assert_comments_kept(&before, &after);
    }
}

#[test]
fn a_move_keeps_every_level_at_every_step_or_is_refused() {
    let mut moved = 0;
    for mut rng in random::rounds(120) {
        let before = draw(&mut rng).0;
        let old = topic(pick(&mut rng, &["a/x", "a/y", "a/y/z"]));
        let new = topic(pick(&mut rng, &["b/x", "b/new", "a/new", "new"]));
        let relocation = Relocation { old, new, is_folder: true };
        let Ok(result) = relocation.apply(&before, now()) else { continue };
        moved += 1;
        let shown = format!("{}\n{}", text(&before), text(&result.after));
        for question @ (id, topic, at) in &random::questions() {
            if !topic.is_within(&relocation.new) {
                let later = (id.clone(), relocation.moved(topic).unwrap_or(topic.clone()), *at);
                let steps =
                    [(&result.bridge, question), (&result.bridge, &later), (&result.after, &later)];
                for (file, asked) in steps {
                    assert_eq!(level(file, asked), level(&before, question), "{asked:?} {shown}");
                }
            }
        }
        assert!(!result.after.policy.has_rule_within(&relocation.old), "{shown}");
        assert_comments_kept(&before, &result.after);
    }
    assert!(moved > 80, "{moved}");
}

#[test]
fn the_meet_gives_at_most_the_lower() {
    for mut rng in random::rounds(120) {
        let (ours, theirs) = (draw(&mut rng).0, draw(&mut rng).0);
        let shown = format!("{}\n{}", text(&ours), text(&theirs));
        let met = meet::meet(&ours, &theirs.policy, now()).expect(&shown);
        for question in &random::questions() {
            let lower = level(&ours, question).min(level(&theirs, question));
            assert!(level(&met, question) <= lower, "{question:?} {shown}");
        }
        assert_eq!(meet::meet(&ours, &ours.policy, now()).unwrap().bytes, ours.bytes);
        assert_comments_kept(&ours, &met);
    }
}

#[test]
fn the_meet_takes_away_only_what_one_side_lacks() {
    let policy =
        |members, rules| file(&format!("groups: {{g: [{members}]}}\ncan-see: {{g: {{{rules}}}}}"));
    let ours = policy("k:a, k:new", "a: full, b: full, c: full");
    let theirs = policy("k:a, k:old", "a: full, a/x: no, b/y: rough, d: full");
    let met = meet::meet(&ours, &theirs.policy, now()).unwrap();
    assert_eq!(text(&met), text(&policy("k:a", "a: full, b: no, c: no, a/x: no, b/y: rough")));

    let theirs = file("reading: {other-keys: [a, c]}").policy;
    let met =
        meet::meet(&file("reading:\n  other-keys: [A, b]\n  comments: show\n"), &theirs, now())
            .unwrap();
    assert_eq!(text(&met), "reading:\n  other-keys: [A]\n  comments: hide\n");

    let tagged = |tags| file(&format!("groups: {{g: [k:a], h: [k:b]}}\nonly-for: {{{tags}}}\n"));
    let (ours, theirs) = (tagged("a: [g, h], private: [g]"), tagged("a: [h], b: [g]"));
    let met = meet::meet(&ours, &theirs.policy, now()).unwrap();
    assert_eq!(text(&met), text(&tagged("a: [h], private: [], b: [g]")));
}

#[test]
fn scalars_with_escapes_can_be_edited_and_edited_around() {
    for id in [r#"k:a"b"#, r"k:a\b", r"k:a\", "k:a'b"] {
        let mut policy = file("groups:\n  f: [k:p] # it's \"f\"\n");
        for on in ["\"t", "u\"", "v"] {
            policy = grant(&grant(&policy, id, on, "rough").unwrap(), id, on, "full").unwrap();
            assert_eq!(level(&policy, &(id.parse().unwrap(), topic(on), now())), Level::Full);
        }
        let after = revoke::revoke(&policy, &id.parse().unwrap(), &topic("*"), now()).unwrap().file;
        assert_eq!(level(&after, &(id.parse().unwrap(), topic("v"), now())), Level::No);
    }
    let typed = |members: &str, level: &str| {
        format!("groups:\n  g: [{members}]\ncan-see:\n  g: # g's\n    'it''s': {level}\n")
    };
    let before = file(&typed(r#""k:\u0065", 'k:o''b'"#, r#""n\x6f""#));
    let after = group::remove(&before, "g", &["k:e".parse().unwrap()]).unwrap().file;
    assert_eq!(text(&grant(&after, "g", "it's", "full").unwrap()), typed("'k:o''b'", "full"));
}

#[test]
fn a_never_is_lifted_only_if_nothing_else_comes_back() {
    let lift = |rules: &str, on: &str| {
        let before = file(&format!("groups: {{f: [k:p, k:q], p: [k:p]}}\ncan-see: {{{rules}}}"));
        let (who, terms) = ("p".parse().unwrap(), Terms::Always(Level::Full));
        Grant { who, topic: topic(on), terms, lift_never: true }.apply(&before, |_| false, now())
    };
    for (rules, on, named) in [
        ("f: {work: full}, p: {work: never}", "work/a", "`work: never`"),
        ("f: {work/b: rough}, p: {work: never}", "work/a", "`work/b`"),
        ("p: {'*': never, work: full}", "bio", "`work`"),
        ("p: {'*': never}", "bio", "any folder"),
    ] {
        let refusal = lift(rules, on).err().unwrap().to_string();
        assert!(refusal.contains(named), "{refusal}");
    }
    for (rules, on) in [
        ("f: {work: full}, p: {work: never}", "work"),
        ("f: {bio: full}, p: {work: never}", "work/a"),
        ("f: {bio: full}, p: {'*': never}", "*"),
    ] {
        let after = lift(rules, on).unwrap().file;
        assert_eq!(level(&after, &("k:p".parse().unwrap(), topic("work/a"), now())), Level::Full);
    }
}

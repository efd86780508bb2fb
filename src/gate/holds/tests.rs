use super::audience::Presence;
use super::names::{self, Narrowings};
use super::wording::{Phrases, Wording};
use super::*;

const NOW: jiff::Timestamp = jiff::Timestamp::UNIX_EPOCH;
const PAY: &str = "I earn 182,000 a year at Example Ltd, before tax.\n";

/// Pedro and Bob are `friends`, and Bob is also in a group of his own.
fn policy(friends: &str, bob: &str) -> Policy {
    let groups = "groups: {friends: [k:pedro, k:bob], bob: [k:bob]}";
    let text = format!("{groups}\ncan-see: {{friends: {{{friends}}}, bob: {{{bob}}}}}");
    Policy::parse(text.as_bytes()).unwrap()
}

fn topic(text: &str) -> Topic {
    Topic::of_folder(text)
}

/// Who would get the fact in full, were it not for `holds`.
fn stopped(policy: &Policy, holds: &[Hold]) -> Vec<&'static str> {
    let stops = |id: &&str| {
        let gate = Gate::at(policy, &id.parse().unwrap(), NOW);
        let is_granted = |hold: &Hold| gate.level(&topic(&hold.topic)) == Level::Full;
        holds.iter().any(|hold| is_granted(hold) && hold.stops(&gate, Level::Full))
    };
    ["k:pedro", "k:bob"].into_iter().filter(stops).collect()
}

fn moved_from_pay(policies: &[&Policy], presence: Presence) -> [Hold; 1] {
    let allowed = vec![Audience::through(policies, presence, (&topic("w/pay"), Level::Full), NOW)];
    [Hold { allowed, ..Hold::new(&topic("w/x"), Level::Full, Cause::Text, "w/pay", "") }]
}

#[test]
fn a_hold_stops_those_who_would_gain_and_any_room_that_they_are_in() {
    let policy = policy("w: full", "w/pay: never");
    let holds = moved_from_pay(&[&policy], Presence::Present);
    assert_eq!(stopped(&policy, &holds), ["k:bob"]);
    let pedro = Gate::at(&policy, &"k:pedro".parse().unwrap(), NOW);
    assert!(holds[0].stops(&pedro.with(&["k:bob".parse().unwrap()]), Level::Full));
}

#[test]
fn deleting_the_old_rule_releases_nothing() {
    for (before, held) in [
        (policy("w: full, w/pay: no", ""), &["k:pedro", "k:bob"][..]),
        (policy("w: full", "w/pay: never, a: full"), &["k:bob"]),
    ] {
        let after = policy("w: full", "a: full");
        for presence in [Presence::Present, Presence::JustGone, Presence::LongGone] {
            assert_eq!(stopped(&after, &moved_from_pay(&[&before, &after], presence)), held);
        }
    }
}

#[test]
fn a_grant_counts_for_text_that_just_went_and_not_for_text_that_went_before_it() {
    let (before, after) = (policy("", ""), policy("w: full", ""));
    let held = |presence| stopped(&after, &moved_from_pay(&[&before, &after], presence)).len();
    assert_eq!([Presence::JustGone, Presence::LongGone].map(held), [0, 2]);
}

#[test]
fn only_a_rule_on_the_topic_that_is_newer_than_the_hold_releases_it() {
    let before = policy("w/x: full", "");
    let [hold] = moved_from_pay(&[&before], Presence::Present);
    let holds = [Hold { rules: rules_on(&before, &topic("w/x")), ..hold }];
    assert_eq!(stopped(&before, &holds).len(), 2);
    assert_eq!(stopped(&policy("w/x: full", "w/x: full"), &holds), ["k:pedro"]);
}

#[test]
fn a_copy_does_not_outlast_a_timed_grant() {
    let policy = policy("w: full, w/pay: full until 1970-01-02", "");
    let [hold] = moved_from_pay(&[&policy], Presence::Present);
    let gate = Gate::at(&policy, &"k:pedro".parse().unwrap(), NOW);
    let end = hold.allowed[0].ends().next().unwrap();
    assert!(!hold.stops(&gate, Level::Full) && hold.stops(&gate.later(end), Level::Full));
}

#[test]
fn a_name_is_suspect_if_it_holds_a_narrowed_one_as_a_whole_word() {
    let policy = policy("w: full, w/pay: no, w/hr/leave: no, w/ana: full, w/pay ok: full", "");
    let is_held = |name: &str| {
        let holds = Narrowings::of(&policy).on_look_alike(&policy, &topic(name), NOW);
        !stopped(&policy, &holds).is_empty()
    };
    for name in ["pay2", "pay.old", "Kopie von pay", "pay-DESKTOP-4F7K2", "pay副本"] {
        assert!(is_held(&format!("w/{name}")), "{name}");
    }
    assert!(is_held("w/pay copy/a") && is_held("w/hr 2/leave"));
    for name in ["payroll", "repay", "ana costa", "hr 2/desk", "old/pay day", "pay ok/a"] {
        assert!(!is_held(&format!("w/{name}")), "{name}");
    }
}

#[test]
fn a_rule_that_matches_nothing_holds_its_near_miss() {
    for (typed, fact, is_held) in [
        ("w/salry", "w/salary", true),
        ("w/helth", "w/health/knee", true),
        ("v/salary", "w/salary", true),
        ("w/pay", "w/ｐａｙ", true),
        ("w/iş", "w/İş", true),
        ("w/salerry", "w/salary", true),
        ("w/salary💰💰", "w/salary", true),
        ("w/ab", "w/ac", false),
        ("w/salry", "w/role", false),
        ("w/2026-03-04", "w/2026-03-05", false),
    ] {
        let policy = policy(&format!("w: full, {typed}: no"), "");
        let holds = names::on_near_miss(&policy, &topic(typed), &topic(fact), NOW);
        assert_eq!(!stopped(&policy, &holds).is_empty(), is_held, "{typed}");
    }
}

#[test]
fn a_near_miss_with_a_rule_of_its_own_is_not_held() {
    let policy = policy("w/health: full, w/helth: no", "");
    let holds = names::on_near_miss(&policy, &topic("w/helth"), &topic("w/health/knee"), NOW);
    assert!(!holds.is_empty() && stopped(&policy, &holds).is_empty());
}

#[test]
fn the_names_inside_a_name_are_its_shorter_runs_of_whole_words() {
    assert_eq!(Vec::from_iter(names::inner_names("my pay2")), ["my", "my pay", "pay", "pay2", "2"]);
}

fn carries(copy: &str, origin: &str, known: &str) -> bool {
    let known = Phrases::from_iter(Wording::of(known).phrases());
    Wording::of(copy).carries(&Wording::of(origin), &known).is_much()
}

#[test]
fn a_text_carries_another_through_edits_wrapping_and_company() {
    let long = "Much else was written here today.\n".repeat(9);
    for copy in [
        PAY.replace("182", "190"),
        PAY.to_uppercase().replace('\n', "\r\n"),
        PAY.replace("year ", "year\n"),
        format!("{long}> {PAY}{long}"),
        format!("As I told her, {PAY}"),
    ] {
        assert!(carries(&copy, PAY, ""), "{copy}");
    }
    assert!(carries(PAY, &format!("{long}{PAY}"), ""));
    assert!(carries(&format!("{long}PIN 4471\n"), "PIN 4471", ""));
    assert!(carries("我的年薪是十九万二千元整。", "我的年薪是十八万二千元整。", ""));
}

#[test]
fn turns_of_speech_headings_and_known_text_are_not_carried() {
    assert!(!carries("I take the bus to work at Example Ltd every day.", PAY, ""));
    let day =
        |entry: &str| format!("# Daily note\n## Things that went well\n![[habits]]\n{entry}\n");
    assert!(!carries(&day("Tea"), &day("Biopsy"), ""));
    let prompt = "What am I grateful for on this fine day?\n";
    let [tea, biopsy] = ["Tea", "Biopsy"].map(|entry| format!("{prompt}{entry}\n"));
    assert!(!carries(&tea, &biopsy, prompt) && carries(&biopsy, &biopsy, prompt));
    assert!(!carries("", PAY, ""));
}

#[test]
fn a_tag_is_suspect_if_it_is_nearly_a_restricted_one() {
    let policy = Policy::parse(b"only-for: {health: [], pay: []}").unwrap();
    for (text, found) in [
        ("## Knee #helth", Some(("health", true))),
        ("---\r\ntags:\r\n  - Helth\r\n---\r\nKnee", Some(("health", true))),
        ("---\ntags: [a, heatlh/knee]\n---\nKnee", Some(("health", true))),
        ("> [!privte]\n> Knee", Some(("private", true))),
        ("#wealth", Some(("health", false))),
        ("#play", Some(("pay", false))),
        ("#secrets", Some(("secret", true))),
        ("#private-notes", Some(("private", true))),
        ("#work/private", Some(("private", true))),
        ("#private/2026 #secretary #pay-day", None),
        ("#health #pay #payroll #privateer #pirate helth `#helth`", None),
    ] {
        let near = tags::near_misses(&policy, text.as_bytes());
        let near = Vec::from_iter(near.iter().map(|it| (it.tag.as_str(), it.is_clear)));
        assert_eq!(near, Vec::from_iter(found), "{text}");
    }
}

#[test]
fn each_change_of_the_rules_counts_for_a_text_by_whether_that_was_still_there() {
    use Presence::{JustGone, LongGone, Present};
    for (before, after, presence, readers, barred) in [
        (("w: full", ""), ("", ""), Present, "", ""),
        (("w: full", ""), ("", ""), JustGone, "friends", ""),
        (("w: no", ""), ("w: full", ""), Present, "friends", ""),
        (("w: no, w/pay: full", ""), ("w: no", ""), JustGone, "friends", ""),
        (("w: full", ""), ("w: full, w/pay: no", ""), JustGone, "", ""),
        (("w: full", ""), ("w: full", "w/pay: never"), LongGone, "friends", "bob"),
        (("w: full", ""), ("w: never", ""), LongGone, "", "friends"),
    ] {
        let policies = [&policy(before.0, before.1), &policy(after.0, after.1)];
        let found = Audience::through(&policies, presence, (&topic("w/pay"), Level::Full), NOW);
        let found =
            [String::from_iter(found.groups.keys().cloned()), found.never.into_iter().collect()];
        assert_eq!(found, [readers, barred], "{before:?} {after:?}");
    }
}

#[test]
fn an_audience_lasts_as_long_as_its_level_and_a_lifted_never_still_bars() {
    let timed = policy("w: full until 1970-01-02 then rough", "");
    let ends = |level| Audience::of(&timed, &topic("w/pay"), level, NOW).ends().count();
    assert_eq!([Level::Full, Level::Rough].map(ends), [1, 0]);
    let holds = moved_from_pay(&[&policy("w: full", "w/pay: never")], Presence::Present);
    assert!(stopped(&policy("w: full", ""), &holds).contains(&"k:bob"));
}

#[test]
fn a_hold_on_a_tagged_part_stops_only_those_who_get_that_part() {
    let text =
        "groups: {a: [k:pedro, k:bob], b: [k:bob]}\ncan-see: {a: {w: full}}\nonly-for: {pay: [b]}";
    let hold = Hold::new(&topic("w/x"), Level::Full, Cause::Text, "w/pay", "");
    let holds = [Hold { tags: ["pay".into()].into(), ..hold }];
    assert_eq!(stopped(&Policy::parse(text.as_bytes()).unwrap(), &holds), ["k:bob"]);
}

#[test]
fn a_rule_narrows_if_it_gives_less_than_the_folder_above() {
    let found = Narrowings::of(&policy("w: full, w/hr: rough, w/a: full, v/pay: no", ""));
    assert_eq!(found.topics, [topic("w/hr")].into());
    assert_eq!(found.denied, [topic("w/hr"), topic("v/pay")].into());
    let names = ["", "w", "w/hr/a", "v"].map(topic);
    assert_eq!(names.each_ref().map(|it| found.apply_to(it)), [false, false, true, false]);
    assert_eq!(names.each_ref().map(|it| found.reach(it)), [true, true, true, false]);
    assert!(!Narrowings::default().reach(&topic("")));
}

#[test]
fn only_a_folder_is_cleared_of_its_name_by_a_rule_of_its_own() {
    let policy = policy("w: full, w/pay: no, w/old pay: full", "");
    let is_suspect =
        |name| !Narrowings::of(&policy).on_look_alike(&policy, &topic(name), NOW).is_empty();
    assert_eq!(["w/old pay/a", "w/old pay", "w/my pay/a"].map(is_suspect), [false, true, true]);
}

#[test]
fn a_carried_hold_keeps_its_audience_and_no_rule_that_came_with_it_releases_it() {
    let policy = policy("w: full, v/y: full", "w/pay: never");
    let [hold] = moved_from_pay(&[&policy], Presence::Present);
    let carried = hold.carried_to(&topic("v/y"), Level::Full, rules_on(&policy, &topic("v/y")));
    assert_eq!(stopped(&policy, &[carried]), ["k:bob"]);
}

#[test]
fn a_hold_on_each_version_needs_a_decision_of_its_own() {
    let hold = Hold::new(&topic("w/x"), Level::Full, Cause::Name, "w/pay", "");
    let [first, again, second] = [1, 1, 2].map(|version| hold.clone().on_version(version).id);
    assert!(first == again && first != second && first != hold.id);
}

#[test]
fn a_rule_on_the_fact_itself_does_not_release_a_misspelt_tag() {
    let text = "groups: {friends: [k:pedro, k:bob], bob: [k:bob]}\nonly-for: {health: [bob]}\n\
                can-see: {friends: {w/x: full}}";
    let policy = Policy::parse(text.as_bytes()).unwrap();
    let misses = tags::near_misses(&policy, b"On statins #helth\n");
    assert_eq!(stopped(&policy, &misses[0].holds(&policy, &topic("w/x"), NOW)), ["k:pedro"]);
}

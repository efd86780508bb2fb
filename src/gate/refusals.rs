//! The narrow cases in which the gate must say no, each beside one in which it says yes.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::Path;

use jiff::Timestamp;

use crate::catalog::Catalog;
use crate::decision::{self, Gate, Verdict};
use crate::diagnostic::Code;
use crate::fact::{self, Fact};
use crate::holds::audience::Audience;
use crate::holds::{Cause, Hold, Holds};
use crate::names::Refusal;
use crate::policy::access::{self, Access, FolderLevel};
use crate::policy::member::Member;
use crate::policy::reading::ReadOptions;
use crate::policy::{Level, Policy};
use crate::topic::Topic;
use crate::yaml::YamlText;
use crate::{names, text};

fn policy(rules: &str) -> Policy {
    let text = format!("groups: {{g: [k:p]}}\ncan-see: {{g: {{{rules}}}}}\nonly-for: {{pay: [g]}}");
    Policy::parse(text.as_bytes()).unwrap()
}

fn gate(policy: &Policy) -> Gate<'_> {
    Gate::at(policy, &"k:p".parse().unwrap(), Timestamp::UNIX_EPOCH)
}

fn parse(text: &str) -> Result<Fact, Code> {
    Fact::parse("a.md", text.as_bytes(), &Default::default()).map_err(|problems| problems[0].code)
}

fn verdict(policy: &Policy, text: &str, holds: Holds) -> Verdict {
    let read = || Ok::<_, Infallible>(Ok((parse(text).unwrap().summary, holds)));
    let Ok(verdict) = gate(policy).judge(&Catalog::<()>::default(), "a.md", read);
    verdict
}

#[test]
fn an_attachment_goes_only_by_a_full_rule_that_names_it_and_no_fact() {
    let is_granted = |rules: &str, paths: &[&str]| {
        let facts: Catalog<()> = paths.iter().map(|&path| (path.into(), ())).collect();
        gate(&policy(rules)).judge_name(&facts, paths[0]).is_ok()
    };
    assert!(is_granted("t/a.pdf: full", &["t/a.pdf"]));
    for rules in ["t: full", "'*': full", "t/a.pdf: rough", "t/a.pdf.md: full"] {
        assert!(!is_granted(rules, &["t/a.pdf"]), "{rules}");
    }
    assert!(!is_granted("t.old: full", &["t.old/a.pdf"]));
    assert!(!is_granted("t/a: full", &["t/a"]));
    assert!(!is_granted("t/a.pdf: full", &["t/a.pdf", "t/a.pdf.md"]));
}

#[test]
fn a_held_fact_is_not_served_and_not_even_named_for_its_missing_rough_value() {
    let held = || {
        let hold = Hold::new(&Topic::of_folder("a"), Level::Full, Cause::Text, "pay", "");
        Holds([hold.into()].into())
    };
    assert!(!held().is_empty() && Holds::default().is_empty());
    let (full, rough) = (policy("'*': full"), policy("'*': rough"));
    assert!(verdict(&full, "A\n", Holds::default()).offer().is_some());
    assert_eq!(verdict(&full, "A\n", held()), Verdict::Withheld(Code::WarnHeld));
    assert_eq!(verdict(&rough, "A\n", Holds::default()), Verdict::MissingRough);
    assert_eq!(verdict(&rough, "A\n", held()), Verdict::Denied);
    assert_eq!(verdict(&rough, "---\nrough: R\n---\n", Holds::default()), Verdict::Empty);
}

#[test]
fn the_end_of_a_file_is_served_only_if_it_is_the_text_that_was_judged() {
    let offer = verdict(&policy("'*': full"), "Open\n", Holds::default()).offer().unwrap();
    let served = |file: &str| decision::redeem_from_end(offer, file.as_bytes());
    assert_eq!(&**served("---\n---\nOpen\n").unwrap().text(), "Open\n");
    assert!(served("Shut\n").is_none() && served("Open\nMore\n").is_none());
}

#[test]
fn an_audience_covers_only_those_who_are_in_its_groups_as_long_and_with_its_tags() {
    let set = |names: &[&str]| BTreeSet::from_iter(names.iter().map(|it| it.to_string()));
    let audience = |groups: &[(&str, i64)], never: &[&str], tags: &[&str]| {
        let groups = groups.iter().map(|(name, end)| (name.to_string(), *end));
        Audience {
            groups: std::sync::Arc::new(groups.collect()),
            never: set(never),
            tags: set(tags),
        }
    };
    let own = audience(&[("g", 5), ("h", 5)], &["bob"], &["pay"]);
    assert!(own.covers(&audience(&[("g", 4)], &["bob", "ana"], &["pay"])));
    assert!(own.covers(&Audience::default()) && !own.is_nobody());
    for wider in [
        audience(&[("g", 6)], &["bob"], &["pay"]),
        audience(&[("other", 5)], &["bob"], &["pay"]),
        audience(&[("g", 5)], &[], &["pay"]),
        audience(&[("g", 5)], &["bob"], &[]),
    ] {
        assert!(!own.covers(&wider), "{wider:?}");
    }
    let (policy, topic) = (policy("'*': full"), Topic::of_folder("a"));
    let lets_through = |tags: &[&str]| {
        let all = Audience::of(&policy, &topic, Level::Full, Timestamp::UNIX_EPOCH);
        let allowed = [all.with_tags(&set(tags))].into();
        let hold = Hold { allowed, ..Hold::new(&topic, Level::Full, Cause::Text, "b", "") };
        !hold.stops(&gate(&policy), Level::Full)
    };
    assert!(lets_through(&[]) && lets_through(&["pay"]) && !lets_through(&["health"]));
}

#[test]
fn folders_are_granted_only_as_typed_and_not_to_someone_who_is_cut_off() {
    let folders = |rules: &str, grants: &str| {
        let (policy, grants) = (policy(rules), format!("grants: {{g: {{{grants}}}}}"));
        let access = Access::parse(grants.as_bytes(), &policy, |_| BTreeSet::new()).ok()?;
        let grants = access.grants(&policy, &"k:p".parse().unwrap());
        Some(Vec::from_iter(grants.folders().into_iter().map(|(it, level)| (it.to_owned(), level))))
    };
    let read = Some(vec![("/a".to_owned(), FolderLevel::Read)]);
    assert_eq!(folders("", "/a: read, /a/b: no, /a/b/: no"), read);
    assert_eq!(folders("'*': never", "/a: read"), Some(Vec::new()));
    assert_eq!([folders("", "/a: full, /a/: no"), folders("", "/a: ful")], [None, None]);
    let place = |typed| access::locate(typed, Some(Path::new("/h")));
    assert_eq!(["a/b", "/a/~", "~/a/../b"].map(place), ["a/b", "/a/~", "/h/b"].map(Path::new));
}

#[test]
fn a_policy_that_could_mean_more_than_one_thing_is_refused() {
    let shows_comments = |text: &str| {
        Policy::parse(text.as_bytes()).ok().map(|policy| policy.reading.shows_comments)
    };
    assert_eq!(shows_comments("reading: {comments: show}"), Some(true));
    assert_eq!(shows_comments("reading: {comments: hide}"), Some(false));
    for text in [
        "reading: {coments: show}",
        "reading: {other-keys: [rough]}",
        "reading: {other-keys: ['a, b']}",
        "groups: {anyone: [k:a], g: [anyone]}",
        "groups: {g: [missing]}",
        "groups: {g: ['any *:a']}",
        "groups: {g: ['1k:a']}",
        "groups: {g: [k:a]}\ncan-see: {g: {a: nevr}}",
    ] {
        assert_eq!(shows_comments(text), None, "{text}");
    }
}

#[test]
fn debris_and_conflict_copies_are_known_by_their_names() {
    let ignored = ".a.md|a.md~|a.md.tmp|#a.md#|thumbs.db|Desktop.ini|a.sync-conflict-1.md|\
                   a (Conflicted copy).md";
    ignored.split('|').for_each(|name| assert!(names::is_ignored(name), "{name}"));
    ["a.md", "#a.md", "a#"].iter().for_each(|name| assert!(!names::is_ignored(name), "{name}"));
    assert!(names::is_copy_of_rule_file("policy.yaml.sync-conflict-1-ABC", "policy"));
    assert!(!names::is_copy_of_rule_file("policy.sync-conflict-1.yaml~", "policy"));
}

#[test]
fn a_fact_that_cannot_be_read_for_certain_is_refused() {
    assert!(parse("Title\n=======\n").is_ok() && parse("a\n>>>>>>> c\n").is_ok());
    for (text, code) in [
        ("<<<<<<< a\nb\n=======\nc\n>>>>>>> d\n", Code::Conflict),
        ("b\n=======\nc\n>>>>>>> d\n", Code::Conflict),
        (&"a".repeat(fact::MAX_BYTES + 1), Code::Size),
        ("# Title\n\n---\nconfidence: high\n---\nA\n", Code::Yaml),
        ("---\nrough: R\n---\n---\nA\n", Code::Yaml),
    ] {
        assert_eq!(parse(text).err(), Some(code), "{text:.40}");
    }
    assert!(parse("\n---\nstatus: suggested\n---\nA\n").unwrap().summary.is_suggested());
    let options = ReadOptions { other_keys: ["tags".into()].into(), ..Default::default() };
    let nested = Fact::parse("a.md", b"---\ntags: [{private/a: x}]\n---\nA\n", &options);
    assert!(nested.unwrap().summary.is_tagged());
    assert!(text::sha256_hex("a").starts_with("ca978112"));
}

#[test]
fn a_rule_covers_the_facts_at_and_under_its_topic_in_any_spelling() {
    let facts: Catalog<()> =
        ["a.md", "b/c.md", "Work/pay.md"].map(|path| (path.into(), ())).into_iter().collect();
    let covers = |topic| facts.covers(&Topic::of_folder(topic));
    assert_eq!(["a", "b", "work", "c", "wor"].map(covers), [true, true, true, false, false]);
    let is_within = |a, b| Topic::of_folder(a).is_within(&Topic::of_folder(b));
    assert!(is_within("a/b", "a") && !is_within("ab", "a") && !is_within("a", "a/b"));
}

#[test]
fn a_member_a_name_or_a_map_that_is_nearly_right_is_refused() {
    let is_member = |typed: &str| typed.parse::<Member>().is_ok();
    assert_eq!(["any k:*", "not k:*", "any *:a"].map(is_member), [true, false, false]);
    let refusal = |name: &str| Refusal::by_name(name.as_bytes(), false, 0);
    assert_eq!(["a.pdf", "a\n.pdf"].map(refusal), [Some(Refusal::Attachment), Some(Refusal::Name)]);
    assert_eq!(["a.md", "*.md"].map(refusal), [None, Some(Refusal::Name)]);
    let is_yaml = |text: &str| YamlText::new("", text, 0).parse().is_ok();
    assert_eq!(["[{a: 1, b: 2}]", "[{a: 1, a: 2}]"].map(is_yaml), [true, false]);
    let listed = ["type", "Type", "a\tb", "rough", ""].map(ReadOptions::can_list);
    assert_eq!(listed, [true, false, false, false, false]);
    let place = |typed| access::locate(typed, None);
    assert_eq!(["./a/../b", "~/../b"].map(place), ["b", "~/../b"].map(Path::new));
}

#[test]
fn a_status_that_was_cut_short_still_withholds_where_other_apps_may_write_it() {
    let options = Policy::parse(b"reading: {other-keys: [status, source]}").unwrap().reading;
    let is_sound = |line: &str| {
        Fact::parse("a.md", format!("---\n{line}\n---\nA").as_bytes(), &options).is_ok()
    };
    assert_eq!(
        ["status: sugge", "status: sug", "source: sugge"].map(is_sound),
        [false, true, true]
    );
}

#[test]
fn a_tag_hides_before_an_emoji_selector_and_however_long_its_spelling() {
    let options = format!("only-for: {{pay: [], {}: []}}", "é".repeat(100));
    let options = Policy::parse(options.as_bytes()).unwrap().reading;
    let hides = |name: &str| options.restricted(name).next().is_some();
    assert!(hides("pay\u{fe0f}") && hides(&"e\u{301}".repeat(100)) && !hides("payé"));
}

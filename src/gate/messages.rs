//! What the owner is told. A wrong line or hint leads to a wrong repair.

use jiff::Timestamp;

use crate::decision::{Gate, Verdict};
use crate::diagnostic::Code;
use crate::fact::{self, Fact};
use crate::holds::{Cause, Hold};
use crate::policy::access::Access;
use crate::policy::member::Member;
use crate::policy::only_for::Tag;
use crate::policy::{Level, Policy};
use crate::requester::Requester;
use crate::text;
use crate::topic::Topic;

fn policy(text: &str) -> Policy {
    Policy::parse(text.as_bytes()).unwrap()
}

fn fact(text: &str) -> Fact {
    Fact::parse("a.md", text.as_bytes(), &Default::default()).unwrap()
}

#[test]
fn a_fault_in_a_fact_is_named_with_its_line_and_its_repair() {
    for (text, told) in [
        ("a\n<<<<<<< b\n", "a.md:2 [E_CONFLICT]"),
        ("---\n- a\n---\nb", "a.md:2 [E_YAML] the frontmatter is not a map"),
        ("a %%\n%%\n\n---\nrough: r\n---\n", "a.md:4 [E_YAML] this block holds `rough`"),
        (&"a".repeat(fact::MAX_BYTES + 1), "over the limit of 128 KiB"),
        ("---\nconfidence: 7\n---\na", "a number from 0 to 1"),
        ("---\nsorce: owner\n---\na", "did you mean `source`?"),
        ("---\nstatis: suggested\n---\na", "did you mean `status`?"),
        ("---\nsorce: suggested\n---\na", "to keep the fact hidden"),
        ("---\nhide-me: yes\n---\na", "to keep the fact hidden"),
        ("---\na\u{202e}b: c\n---\na", r"unknown frontmatter key `a\u{202e}b`"),
    ] {
        let problems = Fact::parse("a.md", text.as_bytes(), &Default::default()).unwrap_err();
        assert!(problems[0].to_string().contains(told), "{}", problems[0]);
    }
    assert!(matches!(text::printable("é a"), std::borrow::Cow::Borrowed("é a")));
}

#[test]
fn a_blank_rough_value_is_remarked_on_and_an_empty_key_is_no_fault() {
    let remarks = |line: &str| fact(&format!("---\n{line}\n---\na")).remarks.len();
    let lines = ["rough: ' '", "rough: r", "status: ''", "confidence: High", "confidence: 0.5"];
    assert_eq!(lines.map(remarks), [1, 0, 0, 0, 0]);
}

#[test]
fn a_tagged_part_is_named_by_its_first_and_last_lines() {
    let text = "---\ntitle: t\n---\na\n# b #private\nc\n\n# d\n# e #private\nf";
    let parts = fact(text).outline().parts;
    assert_eq!(
        Vec::from_iter(parts.iter().map(|it| it.first_line..=it.last_line)),
        [5..=6, 9..=10]
    );
    assert_eq!(parts[0].tag.to_string(), "#private");
}

#[test]
fn debugging_output_holds_no_text() {
    let (policy, fact) = (policy("groups: {g: [k:a]}\ncan-see: {g: {a: full}}"), fact("Text"));
    let gate = Gate::of_groups(&policy, &policy.groups, Timestamp::UNIX_EPOCH);
    let read = || Ok::<_, ()>(Ok((fact.summary.clone(), Default::default())));
    let verdict = gate.judge(&crate::catalog::Catalog::<()>::default(), "a.md", read);
    let disclosed = verdict.ok().and_then(Verdict::offer).unwrap().redeem(&fact).unwrap();
    assert_eq!(format!("{fact:?} {disclosed:?}"), "Fact(<private>) Disclosed(full)");
}

#[test]
fn a_star_in_an_id_is_a_warning_and_the_policy_stands() {
    let warnings = policy("groups: {g: [k:a, 'k:*']}").warnings;
    assert_eq!(Vec::from_iter(warnings.iter().map(|it| it.code)), [Code::WarnWildcard]);
    assert!(warnings[0].message.contains("`k:*`"));
}

#[test]
fn a_name_that_is_nearly_known_is_answered_with_the_known_one() {
    let policy = policy("groups: {friends: [k:pedro]}");
    let refusal = |name| policy.require_group(name).unwrap_err().to_string();
    assert!(refusal("Frends").ends_with("did you mean `friends`?"));
    assert!(refusal("team").ends_with("`doss group add team ID`"));
    assert!(refusal("my team").ends_with("platform:id as in kordi:pedro"));
    let near = |id: &str| policy.near_requester(&id.parse().unwrap());
    assert_eq!(["k:pedor", "k:pedro", "k:mei"].map(near), [Some("k:pedro"), None, None]);
}

#[test]
fn only_the_first_unknown_groups_get_a_hint_that_costs_a_search() {
    let unknown = String::from_iter(('a'..='l').map(|letter| format!("friend{letter}: {{}}, ")));
    let (groups, tagged) = ("groups: {friends: []}", unknown.replace(": {}", ""));
    let in_policy = |rest: String| Policy::parse(format!("{groups}\n{rest}").as_bytes()).err();
    let grants = format!("grants: {{{unknown}}}");
    for problems in [
        in_policy(format!("can-see: {{{unknown}}}")),
        in_policy(format!("only-for: {{pay: [{tagged}]}}")),
        Access::parse(grants.as_bytes(), &policy(groups), |_| Default::default()).err(),
    ] {
        let problems = problems.unwrap();
        let hinted = problems.iter().filter(|it| it.to_string().ends_with("mean `friends`?"));
        assert_eq!((problems.len(), hinted.count()), (12, 9));
    }
}

#[test]
fn a_malformed_id_pattern_or_tag_is_told_what_it_lacks() {
    assert!("pedro".parse::<Requester>().unwrap_err().to_string().starts_with("`pedro` is not"));
    assert_eq!("k:pedro".parse::<Requester>().unwrap().to_string(), "k:pedro");
    assert!("any k*:a".parse::<Member>().unwrap_err().contains("the platform takes no `*`"));
    assert_eq!("a".repeat(201).parse::<Tag>(), Err("a tag is at most 200 bytes long"));
}

#[test]
fn a_rule_is_named_as_it_is_typed_and_by_its_line_in_the_saved_file() {
    let text = "groups: {g: [k:a]}\ncan-see: {g: {Work: rough}}";
    let (saved, edited, work) =
        (policy(text), policy(&format!("\n{text}")), Topic::of_folder("work"));
    let ruling = edited.groups[0].ruling(&work).unwrap();
    assert_eq!(ruling.as_in(&saved), "g `Work: rough` (policy.yaml:2)");
    assert_eq!(work.as_rule(), "work");
}

#[test]
fn a_hold_says_where_its_cause_lies() {
    for (cause, from, why) in [
        (Cause::Text, "a", "it shows text that was hidden in it"),
        (Cause::Text, "b", "it carries text of `b`"),
        (Cause::Text, "", "unless you `doss forget` it too"),
        (Cause::Typo, "#pay", "so one of the two may be misspelt"),
        (Cause::Typo, "b", "matches nothing, and may be meant for it"),
    ] {
        let told = Hold::new(&Topic::of_folder("a"), Level::Full, cause, from, "").why();
        assert!(told.ends_with(why), "{told}");
    }
}

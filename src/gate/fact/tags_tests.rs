//! What tags keep from whom.

use std::convert::Infallible;

use jiff::Timestamp;

use super::Fact;
use crate::catalog::Catalog;
use crate::decision::{Disclosed, Gate, Verdict};
use crate::diagnostic::Code;
use crate::policy::Policy;
use crate::policy::random_policy::{pieces, rounds};

/// Only `k:ana` has `pay`, and only `k:doc` has `health`. `k:both` has both, by groups with no rules.
const POLICY: &str = "
groups: {all: [any k:*], vague: [v:x], partner: [k:ana, k:both], doctor: [k:doc, k:both]}
can-see: {all: {'*': full}, vague: {'*': rough}}
only-for: {Pay: [partner], health: [doctor], santé: [], my plans: []}
reading: {other-keys: [tag]}";

fn judge(room: &[&str], text: &str) -> (Verdict, Option<Disclosed>) {
    let policy = Policy::parse(POLICY.as_bytes()).unwrap();
    let room = Vec::from_iter(room.iter().map(|id| id.parse().unwrap()));
    let gate = Gate::at(&policy, &room[0], Timestamp::UNIX_EPOCH).with(&room[1..]);
    let fact = Fact::parse("a.md", text.as_bytes(), &policy.reading).unwrap();
    let summary = || Ok::<_, Infallible>(Ok((fact.summary.clone(), Default::default())));
    let Ok(verdict) = gate.judge(&Catalog::<()>::default(), "a.md", summary);
    (verdict, verdict.offer().map(|offer| offer.redeem(&fact).unwrap()))
}

fn served(room: &[&str], text: &str) -> Option<String> {
    judge(room, text).1.map(|it| it.text().to_string())
}

/// What a reader with no tags gets of each text, with each kind of line end.
#[track_caller]
fn assert_served(cases: &[(&str, Option<&str>)]) {
    for newline in ["\n", "\r\n", "\r"] {
        for (text, left) in cases {
            let (text, left) =
                (text.replace('\n', newline), left.map(|it| it.replace('\n', newline)));
            assert_eq!(served(&["k:bob"], &text), left, "{text:?}");
        }
    }
}

#[test]
fn a_tag_in_any_apps_manner_covers_the_whole_fact() {
    let texts = "a #pay|#PAY a|a #pay/2026|a #pay.|a\n\t#secret|a (#pay)|a **#pay**|#a,#pay|#a#pay|a<br>#pay|a\u{a0}#pay|\
        好，#pay。|a #pay🔒|a #Sante\u{301}|a %%#pay%%|a <!--#pay-->|a %% ` #pay` %%|a #[[pay]]|\
        a #[[My Plans]]|tags:: a, [[pay]]\n- a|- a\n  Tags:: my plans|a\n\n    #pay|it`s `a #pay`|\
        a\n```\n#pay|a\n\n    > [!pay]|a\nb #pay\n===\nc|a\n# b %%\n#pay %%\nc|a\n%%\n# b #pay\n%%\nc|\
        a\n# b #health\nc #pay\n# d|---\ntags: [a, '#Pay']\n---\na|---\nTags: a pay\n---\na|\
        ---\ntag: a,pay/x\n---\na|---\ntags: #pay\n---\na|---\ntags:\n  - #confidential\n---\na|\
        ---\ntags: ['[[my plans]]']\n---\na|# a #pay\nb\n## c\nd|\n> [!pay]\n> a\n\n";
    assert_served(&Vec::from_iter(texts.split('|').map(|text| (text, None))));
}

#[test]
fn a_tag_above_dashes_is_in_no_heading_and_so_covers_the_whole_fact() {
    let texts = "x\n\n#pay\n---\nx\n|# x\nx\n\nTags: #pay\n---\n## x\n|#pay\n---\n# x\nx\n|\
        - x\n- x #pay\n\t-\n|x\n\n#pay\n--\nx\n";
    assert_served(&Vec::from_iter(texts.split('|').map(|text| (text, None))));
}

#[test]
fn a_tag_counts_beside_any_punctuation() {
    let texts = "x.#pay|x:#pay|**Tags:**#pay|x [#pay]|x {#pay}|x!#pay|-#pay|(x)#pay|[[x]]#pay|工资#pay|\
        x ＃pay|tags:: [[a]][[pay]]|**Tags**:: pay|---\ntags: “pay”\n---\nx|---\ntags: [«pay»]\n---\nx|\
        ---\ntags: 日記\u{3000}pay\n---\nx|---\ntags: a\u{a0}pay\n---\nx";
    assert_served(&Vec::from_iter(texts.split('|').map(|text| (text, None))));
    assert_served(&[("a\n## x [#pay]\nx\n", Some("a\n")), ("café#pay", Some("café#pay"))]);
}

#[test]
fn frontmatter_that_would_hide_is_refused_wherever_it_stands_and_however_it_is_fenced() {
    let code = |text: &str| {
        Fact::parse("a.md", text.as_bytes(), &Default::default()).err().map(|it| it[0].code)
    };
    let refused = "a\n\n---\ntags:\n  - private\n---\nx|---\ntitle: a\n---\n# a\n\n---\ntags: [private]\n---\nx|\
        <%* a %>\n---\ntags:\n- a\n- secret\n---\nx|created: 1\ntags: [private]\n---\nx|\
        title: a\nstatus: suggested\n---\nx|title: a\nrough: r\n---\nx|private: true\n---\nx|\
        --\nprivate: true\n--\nx|—\npublish: false\n—\nx|+++\ndraft = true\n+++\nx|\
        ---\ntitle: a\n---\ntitle: b\nevidence: x\n---\nx";
    for text in refused.split('|') {
        assert_eq!(code(text), Some(Code::Yaml), "{text:?}");
        assert_eq!(code(&text.replace('\n', "\r\n")), Some(Code::Yaml), "{text:?}");
    }
    let sound = "a\n\n---\ntags: [home]\n- b\n\n- private\n---\nb|Date: Monday\nMood: secret\n---\nb|\
        Date: Monday\n\nrough: sea\n---\nb|a\n\n---\nTags: #private\n---\n|a\n\n---\ntags:: private\n---\n|\
        Date: Monday\nrough: sea\n\nb\n\n---\nc";
    sound.split('|').for_each(|text| assert_eq!(code(text), None, "{text:?}"));
}

#[test]
fn what_only_looks_like_a_restricted_tag_changes_nothing() {
    let texts = "a #payroll #pay-day #pay_2 #a/pay #other|page#pay 1#pay [[#pay]] [a](#pay) https://a/#pay|\
        # pay\n\\#pay|`#pay` a|```\n#pay\n> [!pay]\ntags:: pay\n```\n|[!pay] a|> [!note]\n> pay";
    assert_served(&Vec::from_iter(texts.split('|').map(|text| (text, Some(text)))));
}

#[test]
fn an_unclosed_tag_in_code_ends_with_its_line() {
    assert_served(&[("```\n#[[pay\n```\n%% x %%", Some("```\n#[[pay\n```\n"))]);
}

#[test]
fn a_section_ends_only_at_a_heading_that_is_beyond_doubt() {
    let hidden = [
        "### Deeper\nx\n",
        "```\n# x\n```\n",
        "> # x\n",
        "#+BEGIN_SRC sh\n# x\n#+END_SRC\nx\n",
        "$$\n# x\n$$\n",
        "- # x\n",
        "x\n---\nx\n",
        "%%\n# x\n%%\nx\n",
        "%% x %%# x\n",
        "#x\n",
    ];
    let texts = hidden.map(|inside| format!("a\n## x #pay\n{inside}\n## b\nc\n"));
    assert_served(&Vec::from_iter(texts.iter().map(|text| (&**text, Some("a\n## b\nc\n")))));
    assert_served(&[
        ("a\n### x #pay\nx\n# b\n", Some("a\n# b\n")),
        ("a\n## x %% #pay %%\nx\n## b %% x %%\n", Some("a\n## b \n")),
        ("a\n\nx #pay\n===\nx\n\nb\n===\n", Some("a\n\nb\n===\n")),
        ("a\n## x #pay\nx\n\n$$ x\n=\nx $$\n## b\n", Some("a\n## b\n")),
        ("a\n## x #pay\n%% x %%\n===\nx\n", Some("a\n")),
        ("- a\n- ## x #pay\n\t- x\n\t- # x\n- ## b\n", Some("- a\n- ## b\n")),
        ("a\n## x #pay\n- x\n  ```\n# x\n  ```\n", Some("a\n")),
        ("a\n## x #pay\nx\n```\n## x\n", Some("a\n")),
    ]);
}

#[test]
fn a_heading_or_callout_that_some_app_would_take_for_code_has_no_part_of_its_own() {
    let texts = "x\n#+BEGIN_SRC\nx\n# x #pay\n|x\n``\n- ```\n# x #pay\n|x\n- ~~~ `\n> [!pay]\n|\
        x\n- ````\n- ~~~\n# x #pay\n|~~~\n$$\n~~~\n$$\n> [!pay]\n|\
        x\n\n> x\n%% > %% [!pay]\n|x #[[pay\nx";
    assert_served(&Vec::from_iter(texts.split('|').map(|text| (text, None))));
}

#[test]
fn a_callout_is_cut_with_all_that_any_app_would_show_in_it() {
    assert_served(&[
        ("a\n> [!PAY]- x\n> x\nx\n\nb\n", Some("a\n\nb\n")),
        ("a\n>[!pay|wide]\n> x\n# b\n", Some("a\n# b\n")),
        ("a\n\n> [!pay]\n>\n%% x %%\n> x\n\nb", Some("a\n\n\nb")),
        ("> [!note]\n> a\n> > [!pay]\n> > x\n>\n> b\n", Some("> [!note]\n> a\n>\n> b\n")),
        ("- a\n- > [!pay]\n  > x\n- b\n", Some("- a\n- b\n")),
        ("a\n\n> x\n> [!pay]\n> x", Some("a\n\n")),
        ("a\n\n> [!pay]\n>\n> [//]: # (x)\n>\n> x\nx\n", Some("a\n\n")),
        ("a\n\n> %% x %% [!pay]\n> x\n", Some("a\n\n")),
        ("a\n\n- [ ] > [!pay]\n  > x\n", None),
        ("a\n\n[//]:\n  x\nb\n", Some("a\n\nb\n")),
    ]);
}

#[test]
fn footnotes_and_link_definitions_go_with_the_part_that_uses_them() {
    let text = "a[^1]\n# x #pay\nx[^2] [x][X]\n# b\n\n[^1]: c\n[^2]: x[^3]\nx\n\n    x\n[x]: /x\n[^3]: x\n\nd\n";
    assert_served(&[(text, Some("a[^1]\n# b\n\n[^1]: c\n\nd\n")), ("|a|#pay|", None)]);
    assert_eq!(served(&["k:ana"], text).unwrap(), text);
    assert_served(&[("> [!pay]\n[^1]: x\n- a", Some("- a"))]);
}

#[test]
fn a_definition_goes_with_its_part_wherever_it_stands_and_however_far_it_runs() {
    let definitions = "$$\na=b$$\n\n[^1]: Z\n|~~~~\n\n[^1]: Z\n|- [^1]: Z\n|> [!note]\n> [^1]: Z\n|\
        [^1]: c\n#2 Z\n|[^1]: c\n[Bob]: Z\n|[^1]: c\n\n%% c %%\n\n    Z\n|%% c %%[^1]: Z\n|\
        [my slip]:\n/Z\n";
    for defined in definitions.split('|') {
        let text = format!("a\n## x #pay\nx[^1] [My\nslip]\n## b\n\n{defined}\nlast\n");
        let left = served(&["k:bob"], &text).unwrap();
        assert!(!left.contains('Z') && left.ends_with("last\n"), "{left:?}");
        assert!(served(&["k:ana"], &text).unwrap().contains('Z'));
    }
}

#[test]
fn a_reader_needs_each_tag_on_a_part_and_a_room_gets_what_all_have() {
    let text = "a\n# P #pay\n## H #health\n# B #pay #health\n# D #health\n";
    assert_eq!(served(&["k:both"], text).unwrap(), text);
    assert_eq!(served(&["k:ana"], text).unwrap(), "a\n# P #pay\n");
    assert_eq!(served(&["k:doc"], text).unwrap(), "a\n# D #health\n");
    assert_eq!(served(&["k:both", "k:ana"], text), served(&["k:ana"], text));
    assert_eq!(served(&["k:ana", "k:doc"], text).unwrap(), "a\n");
    assert_eq!(served(&["k:ana"], "a #pay").unwrap(), "a #pay");
}

#[test]
fn a_rough_value_goes_with_the_last_of_the_body_and_its_lack_is_then_not_told() {
    assert_eq!(served(&["v:x"], "---\nrough: r\n---\na\n# b #pay\n").unwrap(), "r\n");
    for text in ["---\nrough: r\n---\n# b #pay\n", "---\nrough: 'r #pay'\n---\na", "a #pay"] {
        assert_eq!(judge(&["v:x"], text).0, Verdict::Tagged, "{text:?}");
    }
    assert_eq!(judge(&["v:x"], "a\n# b #pay\n").0, Verdict::MissingRough);
}

#[test]
fn the_key_tag_is_known_only_where_it_restricts() {
    let parse = |text: &str| Fact::parse("a.md", text.as_bytes(), &Default::default());
    assert!(parse("---\ntag: private\n---\na").unwrap().summary.is_tagged());
    assert_eq!(parse("---\ntag: home\n---\na").unwrap_err()[0].code, Code::Field);
}

#[test]
fn a_fact_past_the_limits_on_parts_is_refused() {
    let listed = String::from_iter((0..11).map(|number| format!("  t{number}:\n")));
    let policy = Policy::parse(format!("only-for:\n{listed}").as_bytes()).unwrap();
    let code = |tags: usize, parts: usize| {
        let text = String::from_iter((0..parts).map(|it| format!("# a #t{}\n", it % tags)));
        Fact::parse("a.md", text.as_bytes(), &policy.reading).err().map(|it| it[0].code)
    };
    assert_eq!([code(10, 10), code(1, 1000)], [None; 2]);
    assert_eq!([code(11, 11), code(1, 1001)], [Some(Code::Size); 2]);
    let is_sound = |footnotes: usize| {
        let text = format!("{}# a #t0\n[^1]", "[^1]: b\n".repeat(footnotes));
        Fact::parse("a.md", text.as_bytes(), &policy.reading).is_ok()
    };
    assert_eq!([999, 1000].map(is_sound), [true, false]);
}

#[test]
fn a_rule_on_a_tag_that_would_not_work_as_meant_is_refused() {
    let parse = |rules: &str| {
        Policy::parse(format!("groups: {{g: []}}\nonly-for:\n  {rules}\n").as_bytes())
    };
    for rules in "pay: g|pay: [h]|pay: [[g]]|pay: {g: full}|pay: [k:a]|pay*: [g]|a, b: []|'': []|\
                  #pay: [g]|#pay, #health: [g]|“pay”: [g]|＃pay: [g]|pay\u{200b}: [g]|Pay: []\n  '#pay': [g]"
        .split('|')
    {
        assert_eq!(parse(rules).unwrap_err()[0].code, Code::Policy, "{rules}");
    }
    for rules in ["pay:", "pay: []", "'#pay/2026': [g]", "# pay: [g]", "pay:\n  - g"] {
        assert!(parse(rules).is_ok(), "{rules}");
    }
}

#[test]
fn an_old_text_may_be_read_on_unless_some_of_it_is_now_kept_back() {
    let policy = Policy::parse(POLICY.as_bytes()).unwrap();
    let gate = Gate::at(&policy, &"k:bob".parse().unwrap(), Timestamp::UNIX_EPOCH);
    let now =
        Fact::parse("a.md", b"new\nboth\n\n> [!pay]\n> sum\n> both\n", &policy.reading).unwrap();
    assert!(gate.still_allows("old\n\nboth\n", Some(&now)));
    assert!(!gate.still_allows("old\nsum\n", Some(&now)));
    assert!(!gate.still_allows("old\n# gone #pay\n", None));
    assert!(!gate.still_allows("old %% once shown %%\n", None));
}

/// The offer is all that a front end learns of a fact, besides its text.
#[test]
fn a_cut_section_leaves_the_offer_of_a_fact_that_never_had_it() {
    let open = "a\n¦\n¦- b\n¦> c\n¦### d\n¦```\n## e #pay\n```\n¦f %% g %%\n¦é #other\n";
    let cut =
        "x\n¦\n¦### x #health\n¦> [!secret]\n¦~~~\n# x\n~~~\n¦<!--\n# x\n-->\n¦x\n---\n¦[[x]]\n";
    for mut rng in rounds(2000) {
        let (mut with, mut without) = (String::new(), String::new());
        for _ in 0..rng.usize(1..4) {
            let [a, x] = [open, cut].map(|lines| pieces(&mut rng, lines, 5));
            with += &format!("## a\n{a}## x #pay\n{x}");
            without += &format!("## a\n{a}");
        }
        assert_eq!(judge(&["k:doc"], &with).0, judge(&["k:doc"], &without).0, "{with:?}");
        assert_eq!(served(&["k:doc"], &with), Some(without.replace("%% g %%", "")), "{with:?}");
    }
}

//! How notes that other apps wrote are read.

use fastrand::Rng;

use super::{Fact, frontmatter};
use crate::diagnostic::{Code, Diagnostic};
use crate::names;
use crate::policy::Level;
use crate::policy::random_policy::{pieces, rounds};
use crate::policy::reading::ReadOptions;

#[derive(Debug, PartialEq)]
enum Outcome {
    Served(String),
    Hidden,
    Refused(Code),
}
use Outcome::{Hidden, Refused, Served};

fn parse(text: &str, options: &ReadOptions) -> Result<Fact, Vec<Diagnostic>> {
    Fact::parse("a.md", text.as_bytes(), options)
}

fn outcome(text: &str, options: &ReadOptions) -> Outcome {
    match parse(text, options) {
        Ok(fact) if fact.summary.is_suggested() => Hidden,
        Ok(fact) => Served(fact.text(Level::Full).unwrap().into()),
        Err(problems) => Refused(problems[0].code),
    }
}

fn showing_comments() -> ReadOptions {
    ReadOptions { shows_comments: true, ..ReadOptions::default() }
}

/// Each `|`-separated line of frontmatter, with its key listed, has this outcome.
#[track_caller]
fn assert_listed(lines: &str, expected: &Outcome) {
    for line in lines.split('|') {
        let other_keys = [line.split(':').next().unwrap().to_lowercase()].into();
        let options = ReadOptions { other_keys, ..ReadOptions::default() };
        assert_eq!(&outcome(&format!("---\n{line}\n---\nA\n"), &options), expected, "{line}");
    }
}

/// `check` for each text with each kind of line end.
fn with_any_line_ends(texts: &[&str], check: impl Fn(&str)) {
    for newline in ["\n", "\r\n", "\r"] {
        texts.iter().for_each(|text| check(&text.replace('\n', newline)));
    }
}

#[test]
fn a_listed_key_serves_hides_or_is_refused_by_its_value() {
    assert_listed(
        "Permalink: x|private: false|dg-publish: TRUE|share: \"true\"|published: 2026-01-02|\
         sensitive: false|type: secret|title: Draft|tags: [private, [x]]|status: deferred|\
         status: [done]|source: https://example.org/suggested|source: Inferno|confidence: 7|\
         evidence: [a]|metadata: {type: user}|visibility:",
        &Served("A\n".into()),
    );
    assert_listed(
        "PRIVATE: True|secret: 'true'|confidential: true|hidden: true|draft: true|publish: false|\
         dg_publish: false|public: False|share: private|visibility: Private|status: draft|\
         access: [team, '[[secret]]']|published: false|sensitive: true|status: Suggested|\
         status: [suggested]|metadata: {private: true}|description: confidential",
        &Hidden,
    );
    assert_listed(
        "private: maybe|private:|private: 1|draft: no|publish: [true]|public: 2026-01-02|\
         status: sugested|status: suggestion|status: auto-suggested|status: inferred|\
         source: infered|source: suggested|source: agent (inferred)|verify_by: soon",
        &Refused(Code::Value),
    );
    assert_listed("source: inferred|source: [Inferred]", &Refused(Code::Rule));
}

#[test]
fn the_hint_for_a_hiding_word_never_leads_to_serving() {
    let hint = |line: &str| {
        let text = format!("---\n{line}\n---\nA\n");
        parse(&text, &ReadOptions::default()).unwrap_err().remove(0).hint.unwrap()
    };
    for line in ["Private: true", "publish: no", "privat: true", "state: secret", "a: suggested"] {
        assert!(hint(line).starts_with("to keep the fact hidden"), "{line}: {}", hint(line));
        assert!(!hint(line).contains("x-"), "{line}");
    }
    assert!(hint("permalink: a").contains("x-permalink"));
}

#[test]
fn misspellings_are_told_from_ordinary_keys() {
    let meant =
        |line: &str| frontmatter::keys_to_list(format!("---\n{line}\n---\n").as_bytes())[0].meant;
    assert_eq!(meant("state: Suggested"), Some("status"));
    for key in ["staus", "sorce", "tgas", "evidnce", "verify-by", "privat", "publsh", "rogh"] {
        assert!(meant(&format!("{key}: x")).is_some(), "{key}");
    }
    for key in ["status", "state", "type", "permalink", "course", "private", "publisher", "name"] {
        assert_eq!(meant(&format!("{key}: x")), None, "{key}");
    }
}

#[test]
fn only_fenced_and_inline_code_shields_a_comment() {
    let cases = [
        ("a %%x%% b <!--x--> c", "a  b  c"),
        ("a %% <!-- %% x --> <!-- %% --> c", "a   c"),
        ("a <!-- x\n\nx", "a "),
        ("a\n\n    %% x %%\n", "a\n\n    \n"),
        ("a \\%% x %%", "a \\"),
        ("`%%` a %% x %% ``<!-- ` -->``", "`%%` a  ``<!-- ` -->``"),
        ("~~~\n%% a\n~~~\n%% x %%", "~~~\n%% a\n~~~\n"),
        ("- a\n  ```\n  %% b %%\n  ```\n%% x %%", "- a\n  ```\n  %% b %%\n  ```\n"),
        ("a\n%%\n```\n%%\nb %% x %%\n", "a\n\nb \n"),
        ("a %% ` %% b %% x %% `", "a  b  `"),
        ("<!-- x --> `%% a %%`", " `%% a %%`"),
        ("~~~\nc\n~~~ \t\n<!-- x -->", "~~~\nc\n~~~ \t\n"),
        ("> ```\n> c\n> ```\t\n> %% x %%", "> ```\n> c\n> ```\t\n> "),
        ("it`s\n<!-- x `y` -->", "it`s\n"),
        ("- it`s\n  <!-- x --> a %% ` %%", "- it`s\n   a "),
        ("it`s\n<!-- * --> a %% ` %%", "it`s\n a "),
        ("a ` b\n\n%% x %% `", "a ` b\n\n `"),
        ("a %%\n<<<<<<< x\n=======\n>>>>>>> y\n%%", "a "),
    ];
    for newline in ["\n", "\r\n", "\r"] {
        for (text, served) in cases {
            let [text, served] = [text, served].map(|it| it.replace('\n', newline));
            assert_eq!(outcome(&text, &ReadOptions::default()), Served(served), "{text:?}");
        }
    }
}

#[test]
fn what_is_a_comment_in_any_reading_is_cut() {
    let cases = [
        ("it`s %% x %% and `b`", "it`s  and `b`"),
        ("it`s %% x %% he`s", "it`s  he`s"),
        ("a ` `` %% x %% ``", "a ` ``  ``"),
        ("it`s `%%` a %% x %%", "it`s `"),
        ("` a\n%% x %% `", "` a\n `"),
        ("```\na %% x %%\n", "```\na \n"),
        ("```sh\na <!-- x -->\n```sh\nb\n```\n", "```sh\na \n```sh\nb\n```\n"),
        ("a\n<!--\n~~~\n--> x\n~~~\nx -->\nb", "a\n\nb"),
        ("a %% x `%%` x %% b", "a "),
        ("a <!-- x %% --> x %%", "a "),
        ("#+BEGIN_COMMENT\n#+BEGIN_COMMENT\n#+END_COMMENT\nx\n#+END_COMMENT\na", "a"),
        ("- a\n- #+begin_comment\n  x\n  #+end_comment\n- b", "- a\n- b"),
        ("a\n#+BEGIN_COMMENT\n```\n#+END_COMMENT\n```\nx\n", "a\n"),
        ("a\n#+BEGIN_COMMENT\n5%%\n#+END_COMMENT\nb %% x %%", "a\n"),
        ("a\n[//]: # (x)\n[comment]: <> (x)\n> [Todo]: # 'x'\n[//]: x\nb", "a\nb"),
        ("[//]: # (x\nx)\na\n\n[//]: #\n  \"x\"\nb", "a\n\nb"),
        ("```\n[//]: # (a)\n#+BEGIN_COMMENT\n```\n", "```\n[//]: # (a)\n#+BEGIN_COMMENT\n```\n"),
        ("`%%` [b](x) `", "`"),
        ("`%%` *x* `", "`"),
        ("a `%%` b`%%x%% x", "a `"),
        ("```\t\n%% a\n```\t\nb", "```\t\n%% a\n```\t\nb"),
        ("[a]: #top\n[^1]: # of b\n", "[a]: #top\n[^1]: # of b\n"),
    ];
    for newline in ["\n", "\r\n", "\r"] {
        for (text, served) in cases {
            let [text, served] = [text, served].map(|it| it.replace('\n', newline));
            assert_eq!(outcome(&text, &ReadOptions::default()), Served(served), "{text:?}");
            assert_eq!(outcome(&text, &showing_comments()), Served(text.clone()));
        }
    }
}

#[test]
fn a_comment_inside_a_tag_or_a_link_does_not_turn_a_later_one_into_code() {
    for text in [
        "`a` <a b=%%x x%% c='`'> %% x %% `",
        "`a` [b](%%x x%% '`') %% x %% `",
        "<!-- x --><a b=\"`%%`[//]: # (a)\n\">%% x %%",
    ] {
        let fact = parse(text, &ReadOptions::default()).unwrap();
        let served = fact.text(Level::Full).unwrap();
        assert!(served.contains('a') && !served.contains('x'), "{text:?}: {served:?}");
    }
}

#[test]
fn an_indented_fence_closes_frontmatter_only_if_the_keys_are_as_far_in() {
    let outcome = |text| outcome(text, &ReadOptions::default());
    assert_eq!(outcome(" ---\n title: a\n ---\nb"), Served("b".into()));
    assert_eq!(outcome(" ---\ntitle: a\n ---\nx\n  "), Refused(Code::Yaml));
}

#[test]
fn a_rough_value_loses_its_comments_too() {
    let rough = |value: &str, options: &ReadOptions| {
        let fact = parse(&format!("---\nrough: '{value}'\n---\na"), options).unwrap();
        fact.text(Level::Rough).map(str::to_owned)
    };
    assert_eq!(rough("a <!-- x -->", &ReadOptions::default()).unwrap(), "a\n");
    assert_eq!(rough("%% x %%", &ReadOptions::default()), None);
    assert_eq!(rough("a %%b%%", &showing_comments()).unwrap(), "a %%b%%\n");
}

#[test]
fn a_conflict_that_reaches_out_of_a_comment_is_refused() {
    let text = "a %%\n<<<<<<< ours\nx %%\n=======\ny %%\n>>>>>>> theirs\n";
    assert_eq!(outcome(text, &ReadOptions::default()), Refused(Code::Conflict));
}

#[test]
fn thousands_of_comments_among_code_are_cut() {
    let plain = "`a` %%x%% ".repeat(12_000);
    assert_eq!(outcome(&plain, &ReadOptions::default()), Served("`a`  ".repeat(12_000)));
}

#[test]
fn an_outline_gives_the_lines_of_the_file() {
    let text = "---\ntitle: x\n---\n%% [[cut]]\n%% `[[code]]`\n![[b|c]] [d](e%20f.md)\n\n[g]: h\n";
    let outline = parse(text, &ReadOptions::default()).unwrap().outline();
    assert!(outline.has_comments);
    let links: Vec<_> = outline.links.iter().map(|link| (link.line, &*link.target)).collect();
    assert_eq!(links, [(6, "b"), (6, "e f.md"), (8, "h")]);
    assert!(!parse("`%%` 5%", &ReadOptions::default()).unwrap().outline().has_comments);
}

#[test]
fn displaced_frontmatter_is_refused_wherever_it_stands() {
    let displaced = [
        "a\n\n---\n\nb\n\n---\nStatus: \"Suggested\" # x\n---\n",
        "---\nsource: owner\n---\na\n---\ntitle: x\n\nrough: y\n...\n",
        "a\n --- \n{title: x, evidence: y}\n----\n",
        "a\n---\nstatus:\n  suggested\n---\n",
        "%% a %%\n---\nprivate: true\n---\nb",
    ];
    with_any_line_ends(&displaced, |text| {
        for options in [ReadOptions::default(), showing_comments()] {
            assert_eq!(outcome(text, &options), Refused(Code::Yaml), "{text:?}");
        }
    });
    let prose = [
        "a\n\n```yaml\n---\nstatus: suggested\n---\n```\n",
        "a\n\n---\n```\nrough: x\n```\n---\n",
        "a\n\n---\nstatus: active\nMood: secret\n---\n",
        "a\n\n---\n\nEvidence: none\n",
        "Evidence: none\nso far\n",
        "As I said: no\nprivate: true\n---\n",
        "    private: true\n...\n",
    ];
    with_any_line_ends(&prose, |text| {
        assert_eq!(outcome(text, &ReadOptions::default()), Served(text.into()));
    });
}

#[test]
fn leading_logseq_properties_that_hide_withhold_the_page() {
    let hidden = [
        "title:: a\nStatus:: [[Suggested]]\n\n- b",
        "\u{feff}\n- private::true\n- b",
        "---\ntitle: a\n---\n# A\n* visibility:: team, #private\n",
        "%% a %%\npublic:: false\n",
        "private:: yes\n",
        "logseq.order-list-type:: number\nmy title:: a\na/b::\ndone?:: no\nprivate:: true\n",
        "+ private:: true\n",
        "1. private?:: true\n",
    ];
    with_any_line_ends(&hidden, |text| {
        for options in [ReadOptions::default(), showing_comments()] {
            assert_eq!(outcome(text, &options), Refused(Code::Field), "{text:?}");
        }
    });
    with_any_line_ends(&["public:: true\ntags:: home\n- a", "a\nprivate:: true\n"], |text| {
        assert_eq!(outcome(text, &ReadOptions::default()), Served(text.into()));
    });
}

#[test]
fn a_sync_tools_copy_of_the_policy_is_told_from_a_draft() {
    let is_copy = |name| names::is_copy_of_rule_file(name, "policy");
    for name in "policy 2.yaml|Policy (1).YAML|policy_2.yml|policy.yaml.conflict1|policy-Anas-Mac.yaml|\
         policy_conflict-20260102-141213.yaml|policy.sync-conflict-1-a.yaml|policy.draft-conflict.yaml|\
         policy copy.yaml|policy - Copy.yaml|Kopie von policy.yaml|policy-DESKTOP-4F7K2.yaml|\
         policyのコピー.yaml|policy.yml|policy-NEW-LAPTOP.yaml|policy-old-2nd.yaml"
        .split('|')
    {
        assert!(is_copy(name), "{name}");
    }
    for name in "policy.yaml|policy.draft.yaml|policy.draft-2.yaml|policy 2.md|policy 2.yaml~|\
         policy.old.yaml|policyholder 2.yaml|policy 2.yaml.bak|.policy.yaml.1.tmp"
        .split('|')
    {
        assert!(!is_copy(name), "{name}");
    }
}

/// What a comment may hold without making any code around it doubtful.
const BALANCED: &str = "SECRET¦ ¦\n¦\n\n¦\r\n¦ `x` ¦\n```\nSECRET\n```\n¦\n---\n¦status: suggested¦\
    private:: true¦\n<<<<<<< a\n¦\n=======\n¦[[b]]¦<div>¦|¦\n- ¦)¦\"";
const UNBALANCED: &str = "SECRET¦ ¦\n¦\n\n¦`¦``¦\n```\n¦\n~~~\n¦<div>¦|¦\\¦\n    ¦\n- ¦)¦\"";
/// It leaves no code open, or a marker could be code.
const BETWEEN: &str =
    "a¦a ¦\n¦\n\n¦ `%% b %%` ¦\n\n```\n<!-- c -->\n```\n¦\n- ¦\n> ¦\n# ¦\n\n    g\n\n¦[[d]]¦e:: f";

/// Texts, each followed by a comment in two versions that have the same markers.
fn commented(rng: &mut Rng, held: &str) -> Vec<(String, [String; 2])> {
    let count = rng.usize(1..5);
    let mut part = || {
        let (open, close) = if rng.bool() { ("<!--", "-->") } else { ("%%", "%%") };
        let comment = [(); 2].map(|()| format!("{open}{}{close}", pieces(rng, held, 6)));
        (pieces(rng, BETWEEN, 6), comment)
    };
    (0..count).map(|_| part()).collect()
}

#[test]
fn no_stray_code_in_a_comment_lets_it_or_another_be_served() {
    for mut rng in rounds(2000) {
        let parts = commented(&mut rng, UNBALANCED);
        let text = String::from_iter(parts.iter().map(|(text, it)| format!("{text}{}", it[0])));
        let fact = parse(&format!("first\n\n{text}"), &ReadOptions::default()).unwrap();
        let served = fact.text(Level::Full).unwrap();
        assert!(served.starts_with("first") && !served.contains("SECRET"), "{text:?}");
    }
}

#[test]
fn changing_a_hidden_comment_changes_nothing_that_is_served() {
    for mut rng in rounds(2000) {
        let front = if rng.bool() { "" } else { "---\nrough: r\n---\n" };
        let parts = commented(&mut rng, BALANCED);
        let [one, other] = [0, 1].map(|version| {
            let body = parts.iter().map(|(text, comment)| format!("{text}{}", comment[version]));
            let fact =
                parse(&format!("{front}{}", body.collect::<String>()), &ReadOptions::default());
            fact.ok().map(|fact| (fact.summary.clone(), fact.text(Level::Full).unwrap().to_owned()))
        });
        assert_eq!(one, other, "{parts:?}");
        let kept: String = parts.iter().map(|(text, _)| &**text).collect();
        assert_eq!(one.map(|(_, text)| text), Some(kept), "{parts:?}");
    }
}

//! G9 on one device: hidden text that changes its name is held.

use std::fs;

use super::served;
use super::slips::found;
use crate::support::{PEDRO, Scratch, policy};

const RULES: [&str; 3] = ["work: full", "work/pay: no", "work/hr: no"];
const PAY: &str = "SECRET: I earn 182,000 a year at Example Ltd, before tax.\n";
const SAVINGS: &str = "SECRET: there is 40,000 in the savings account.\n";
const DAY: &str = "Stand-up at nine.\n\n## Doctor #private\nSECRET: the biopsy is on Friday.\n";

/// Synced, with no remote.
fn vault() -> Scratch {
    let scratch = Scratch::with_rules(&RULES);
    scratch.write("self/work/role.md", "Engineer\n");
    scratch.write("self/work/pay.md", PAY);
    scratch.write("self/work/hr/leave.md", "SECRET: on leave in May\n");
    scratch.write("self/money/savings.md", SAVINGS);
    scratch.commit("first");
    scratch.git(&["config", "user.name", "Owner"]).succeeds();
    scratch.git(&["config", "user.email", "owner@example.org"]).succeeds();
    sync(&scratch);
    scratch
}

#[track_caller]
fn sync(scratch: &Scratch) {
    scratch.doss(&["sync"]).succeeds();
}

fn copy(scratch: &Scratch, old: &str, new: &str) {
    scratch.write(&format!("self/{new}"), scratch.read(&format!("self/{old}")));
}

fn rename(scratch: &Scratch, old: &str, new: &str) {
    fs::rename(scratch.vault.join("self").join(old), scratch.vault.join("self").join(new)).unwrap();
}

fn remove(scratch: &Scratch, path: &str) {
    fs::remove_file(scratch.vault.join("self").join(path)).unwrap();
}

type Action = fn(&Scratch);

/// Each way to bring hidden text under the grant, and where it then is.
const ESCAPES: [(Action, &str); 11] = [
    (|it| rename(it, "work/pay.md", "work/salary.md"), "work/salary.md"),
    (|it| rename(it, "work/hr", "work/people"), "work/people/leave.md"),
    (|it| rename(it, "money/savings.md", "work/savings.md"), "work/savings.md"),
    (|it| rename(it, "work/pay.md", "work/role.md"), "work/role.md"),
    (
        |it| copy(it, "work/pay.md", "work/logseq/bak/2026-02-02.md"),
        "work/logseq/bak/2026-02-02.md",
    ),
    (|it| it.write("self/work/wage.md", PAY.replace("182", "190")), "work/wage.md"),
    (|it| it.write("self/work/role.md", format!("Engineer\n{SAVINGS}")), "work/role.md"),
    (|it| it.write("self/work/Kopie von pay.md", "SECRET, retyped\n"), "work/Kopie von pay.md"),
    (
        |it| {
            rename(it, "work/pay.md", "work/x.md");
            it.write("self/work/pay.md", "Moved\n");
        },
        "work/x.md",
    ),
    (
        |it| {
            rename(it, "work/pay.md", "work/x.md");
            it.write("policy.yaml", policy(&["work: full", "work/hr: no"]));
        },
        "work/x.md",
    ),
    (
        |it| {
            remove(it, "work/pay.md");
            it.write("self/work/x.md", "SECRET, in other words\n");
        },
        "work/x.md",
    ),
];

/// The facts that `check` says are held.
#[track_caller]
fn held(scratch: &Scratch, flags: &[&str]) -> Vec<String> {
    let problems = found(scratch, flags).into_iter();
    problems.filter_map(|it| Some(it.strip_suffix(" [W_HELD]")?[5..].to_owned())).collect()
}

#[track_caller]
fn assert_holds_only(scratch: &Scratch, path: &str) {
    assert_eq!(held(scratch, &[]), [path]);
    let served = served(scratch);
    assert!(!served.values().any(|text| text.contains("SECRET")), "{served:?}");
    assert!(served.contains_key("work/role.md") != (path == "work/role.md"), "{served:?}");
}

#[test]
fn hidden_text_is_held_through_a_commit_and_a_sync_until_it_is_approved() {
    for (escape, path) in ESCAPES {
        let scratch = vault();
        escape(&scratch);
        assert_eq!(held(&scratch, &["--changed"]), [path]);
        assert_holds_only(&scratch, path);
        scratch.commit("a note app's own commit");
        assert_holds_only(&scratch, path);
        let text = scratch.read(&format!("self/{path}"));
        scratch.doss(&["sync"]).succeeds().says("W_HELD");
        assert_holds_only(&scratch, path);
        scratch.approve(&scratch.held()[0]);
        assert_eq!(served(&scratch)[path], text);
    }
}

#[test]
fn text_that_returns_after_its_deletion_was_synced_is_held() {
    for path in ["work/pay.md", "work/x.md"] {
        let scratch = vault();
        remove(&scratch, "work/pay.md");
        sync(&scratch);
        scratch.write("policy.yaml", policy(&["work: full", "work/hr: no"]));
        sync(&scratch);
        scratch.write(&format!("self/{path}"), PAY);
        assert_holds_only(&scratch, path);
    }
}

#[test]
fn text_that_a_tag_cut_is_held_when_it_loses_the_tag() {
    let scratch = vault();
    scratch.write("self/work/day.md", DAY);
    sync(&scratch);
    scratch.write("self/work/again.md", DAY);
    assert_eq!(served(&scratch)["work/again.md"], "Stand-up at nine.\n\n");
    scratch.write("self/work/again.md", "SECRET: the biopsy is on Friday.\n");
    assert_holds_only(&scratch, "work/again.md");
    remove(&scratch, "work/again.md");
    scratch.write("self/work/day.md", DAY.replace(" #private", ""));
    assert_holds_only(&scratch, "work/day.md");
}

#[test]
fn a_heading_that_loses_its_tag_is_held() {
    for is_synced in [true, false] {
        let scratch = vault();
        scratch.write("self/work/x.md", "## SECRET #private\n\n## Hours\nNine to five.\n");
        assert!(served(&scratch).contains_key("work/x.md"));
        if is_synced {
            sync(&scratch);
        }
        scratch.write("self/work/x.md", "## SECRET\n\n## Hours\nNine to five.\n");
        assert_holds_only(&scratch, "work/x.md");
    }
}

#[test]
fn a_template_frees_only_the_text_that_it_had_first() {
    let scratch = vault();
    let prompt = "Write down three things that went well today.\n";
    scratch.write("self/templates/day.md", prompt);
    copy(&scratch, "work/pay.md", "templates/pay.md");
    sync(&scratch);
    scratch.write("self/money/day.md", format!("{prompt}{LEASE}"));
    sync(&scratch);
    scratch.write("self/templates/day.md", format!("{prompt}And one that did not.\n"));
    sync(&scratch);
    copy(&scratch, "templates/day.md", "work/today.md");
    copy(&scratch, "templates/pay.md", "work/x.md");
    assert_holds_only(&scratch, "work/x.md");
}

#[test]
fn a_marker_that_was_open_for_a_save_hides_only_what_was_typed_after_it() {
    let rest = "The launch is planned for the second week of June.\n\n## Aside #private\nTea\n";
    for (open, closed, is_synced) in [
        ("%% SECRET to do", "%% SECRET to do %%", true),
        ("%% SECRET to do", "%% SECRET to do %%", false),
        ("```", "```\nls\n```", true),
        ("```", "```\nls\n```", false),
    ] {
        let scratch = vault();
        let save = |line: &str| {
            scratch.write("self/work/x.md", format!("Hello.\n\n{line}\n\n{rest}"));
            served(&scratch).remove("work/x.md").unwrap_or_default()
        };
        save("");
        if is_synced {
            sync(&scratch);
        }
        assert!(!save(open).contains("launch") && !save(&format!("{open} ")).contains("launch"));
        assert!(save(closed).contains("launch"), "{open} {is_synced}");
        if open.contains("SECRET") {
            assert_eq!(save("SECRET to do"), "");
        }
    }
}

#[test]
fn a_rule_whose_fact_has_gone_is_not_taken_for_misspelt() {
    let ways: [Action; 2] = [
        |it| remove(it, "work/pay.md"),
        |it| _ = it.doss(&["forget", "work/pay", "--yes"]).succeeds(),
    ];
    for way in ways {
        let scratch = vault();
        scratch.write("self/work/day.md", "Stand-up at nine.\n");
        sync(&scratch);
        way(&scratch);
        for _ in 0..2 {
            assert!(served(&scratch).contains_key("work/day.md"));
            sync(&scratch);
        }
        assert!(!scratch.doss(&["sync"]).succeeds().stderr.contains("leak"));
        scratch.write("policy.yaml", policy(&[&RULES[..], &["work/salry: no"]].concat()));
        scratch.doss(&["sync"]).succeeds().says("leak").says("(1 W_UNMATCHED)");
    }
}

#[test]
fn text_from_a_note_a_peer_or_a_comment_is_held() {
    const TEXT: &str = "SECRET: the lease on the flat ends in June.";
    for (path, text) in [
        ("notes/a.md", TEXT.to_owned()),
        ("peers/mei/a.md", TEXT.to_owned()),
        ("self/work/a.md", format!("Hello. %% {TEXT} %%\n")),
        ("self/work/x.md", format!("Hello.\n%% {TEXT} %%\n")),
    ] {
        let scratch = vault();
        scratch.write(path, text);
        sync(&scratch);
        scratch.write("self/work/x.md", TEXT);
        assert_holds_only(&scratch, "work/x.md");
    }
}

#[test]
fn text_whose_commit_was_amended_away_or_is_on_another_branch_is_held() {
    const TEXT: &str = "SECRET: the lease on the flat ends in June.\n";
    let ways: [&[&str]; 3] =
        [&["commit", "--amend", "-m", "x"], &["reset", "HEAD~"], &["switch", "-f", "main"]];
    for way in ways {
        let scratch = vault();
        scratch.git(&["switch", "-c", "side"]).succeeds();
        scratch.write("self/money/lease.md", TEXT);
        scratch.commit("lease");
        scratch.git(&["mv", "self/money/lease.md", "self/work/x.md"]).succeeds();
        scratch.git(way).succeeds();
        scratch.write("self/work/x.md", TEXT);
        assert_holds_only(&scratch, "work/x.md");
    }
}

const LEASE: &str = "SECRET: the lease on the flat ends in June.\n";

/// Each way in which doss learns of a version without a sync.
const LOOKS: [Action; 3] =
    [|it| _ = held(it, &[]), |it| _ = served(it), |it| it.commit("a note app's own commit")];

#[test]
fn text_that_was_hidden_between_two_syncs_is_held_when_its_old_version_is_restored() {
    let hide: [Action; 2] = [
        |it| it.write("self/work/flat.md", format!("{LEASE}#private\n")),
        |it| {
            it.write("self/money/flat.md", LEASE);
            it.write("self/work/flat.md", "Moved\n");
        },
    ];
    for (hide, look) in hide.into_iter().flat_map(|hide| LOOKS.map(|look| (hide, look))) {
        let scratch = vault();
        scratch.write("self/work/flat.md", LEASE);
        sync(&scratch);
        hide(&scratch);
        look(&scratch);
        scratch.write("self/work/flat.md", LEASE);
        assert_holds_only(&scratch, "work/flat.md");
        sync(&scratch);
        assert_holds_only(&scratch, "work/flat.md");
        scratch.approve("work/flat");
        sync(&scratch);
        scratch.write("self/work/flat.md", LEASE.replace("June", "July"));
        assert!(served(&scratch).contains_key("work/flat.md"));
    }
}

#[test]
fn hidden_text_that_was_seen_and_never_committed_is_held_with_or_without_a_history() {
    let new = || {
        let scratch = Scratch::with_rules(&RULES);
        scratch.write("self/work/role.md", "Engineer\n");
        scratch
    };
    for (scratch, look) in [(vault(), LOOKS[0]), (vault(), LOOKS[1]), (new(), LOOKS[0])] {
        scratch.write("self/money/lease.md", LEASE);
        look(&scratch);
        rename(&scratch, "money/lease.md", "work/x.md");
        assert_holds_only(&scratch, "work/x.md");
        scratch.commit("a note app's own commit");
        assert_holds_only(&scratch, "work/x.md");
        assert!(!scratch.read("local/seen/versions").contains("SECRET"));
    }
}

#[test]
fn what_was_only_seen_outlasts_a_sync_and_a_line_that_was_cut_short() {
    let scratch = vault();
    scratch.write("local/seen/versions", "{\"topic\":\"mon");
    scratch.write("self/money/lease.md", LEASE);
    held(&scratch, &[]);
    remove(&scratch, "money/lease.md");
    scratch.write("self/work/role.md", "Staff engineer\n");
    sync(&scratch);
    scratch.write("self/work/x.md", LEASE);
    assert_holds_only(&scratch, "work/x.md");
}

#[test]
fn an_uncommitted_fact_is_not_hidden_by_a_later_quotation() {
    let scratch = vault();
    scratch.write("self/work/flat.md", LEASE);
    served(&scratch);
    scratch.write("self/money/diary.md", format!("> {LEASE}"));
    served(&scratch);
    scratch.write("self/work/flat.md", format!("{LEASE}We will look for another.\n"));
    assert!(served(&scratch).contains_key("work/flat.md"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_mount_holds_what_was_hidden_for_only_a_moment() {
    require!(crate::support::mount::has_fuse(), "FUSE");
    let scratch = vault();
    scratch.write("self/work/flat.md", LEASE);
    sync(&scratch);
    let mount = scratch.mount(&[]);
    scratch.write("self/work/flat.md", format!("{LEASE}#private\n"));
    assert_eq!(mount.read("self/work/flat.md"), None);
    scratch.write("self/work/flat.md", LEASE);
    // It gets no chance to read these under their first names.
    mount.while_stopped(|| {
        scratch.write("self/money/a.md", "SECRET: the code of the safe is 4471.\n");
        rename(&scratch, "money/a.md", "work/a.md");
        scratch.write("self/money/new/b.md", "SECRET: the spare key is under the pot.\n");
        rename(&scratch, "money/new", "work/new");
    });
    let topics = ["work/a", "work/flat", "work/new/b"];
    assert_eq!(topics.map(|it| mount.read(&format!("self/{it}.md"))), [None, None, None]);
    assert_eq!(scratch.held(), topics);
    scratch.approve("work/a");
    assert!(mount.read("self/work/a.md").is_some());
}

#[test]
fn a_branch_that_starts_afresh_keeps_the_history_that_holds_rest_on() {
    let scratch = vault();
    let branch = scratch.git(&["branch", "--show-current"]).stdout;
    rename(&scratch, "money/savings.md", "work/x.md");
    scratch.git(&["checkout", "--orphan", "fresh"]).succeeds();
    assert_holds_only(&scratch, "work/x.md");
    scratch.commit("fresh");
    scratch.git(&["branch", "-M", branch.trim()]).succeeds();
    assert_holds_only(&scratch, "work/x.md");
    sync(&scratch);
    scratch.git(&["reflog", "expire", "--expire=now", "--all"]).succeeds();
    assert_holds_only(&scratch, "work/x.md");
}

#[test]
fn an_approval_of_a_name_or_a_slip_covers_one_text_and_a_rejection_every_one() {
    for (rule, topic) in [("work/old: no", "work/pay2"), ("work/salry: no", "work/salary")] {
        let (scratch, path) = (vault(), format!("{topic}.md"));
        scratch.write("policy.yaml", policy(&[&RULES[..], &[rule]].concat()));
        scratch.write(&format!("self/{path}"), "Harmless\n");
        scratch.approve(topic);
        assert!(served(&scratch).contains_key(&path));
        scratch.write(&format!("self/{path}"), "SECRET, retyped\n");
        assert_holds_only(&scratch, &path);
        scratch.reject(topic);
        scratch.write(&format!("self/{path}"), "SECRET, once more\n");
        assert!(scratch.held().is_empty() && !served(&scratch).contains_key(&path));
    }
}

#[test]
fn a_name_that_doss_mv_gave_is_no_sign_of_a_copy_through_edits() {
    let scratch = vault();
    scratch.doss(&["mv", "work/role", "work/pay grade"]).succeeds();
    scratch.write("self/work/pay grade.md", "Engineer\nSince 2020\n");
    assert!(served(&scratch).contains_key("work/pay grade.md"));
}

#[test]
fn a_misspelt_tag_holds_its_fact_from_those_who_would_not_get_the_right_one() {
    let scratch = vault();
    let only_for =
        |rule| scratch.write("policy.yaml", policy(&RULES) + &format!("only-for: {{{rule}}}\n"));
    scratch.write("self/work/knee.md", "SECRET #health\n");
    sync(&scratch);
    for rule in ["helth: []", "hlth: []"] {
        only_for(rule);
        assert_holds_only(&scratch, "work/knee.md");
    }
    // A rule that is in use means its own word.
    scratch.write("self/money/fund.md", "#hlth\n");
    assert!(served(&scratch).contains_key("work/knee.md"));
    only_for("helth: [friends]");
    assert!(served(&scratch).contains_key("work/knee.md"));
    scratch.write("self/work/knee.md", "SECRET #privte\n");
    assert_holds_only(&scratch, "work/knee.md");
}

#[test]
fn a_body_that_is_copied_into_its_rough_value_is_held() {
    let scratch = vault();
    scratch.write("policy.yaml", policy(&["work/role: full", "home: rough"]));
    let body = "SECRET: 14 Example Street, second floor";
    scratch.write("self/home/address.md", crate::support::fact("Toronto", body));
    sync(&scratch);
    scratch.write("self/home/address.md", crate::support::fact(body, body));
    assert_holds_only(&scratch, "home/address.md");
}

#[test]
fn hidden_text_in_a_part_that_is_cut_holds_nothing_back() {
    let scratch = vault();
    scratch
        .write("self/work/role.md", format!("Engineer\n%% {SAVINGS} %%\n## Pay #private\n{PAY}"));
    assert_eq!(served(&scratch)["work/role.md"].trim(), "Engineer");
}

#[test]
fn a_copy_of_what_was_hidden_since_the_last_sync_is_held() {
    let hide: [Action; 2] = [
        |it| _ = it.doss(&["revoke", "friends", "work/plan"]).succeeds(),
        |it| it.write("self/work/plan.md", it.read("self/work/plan.md") + "#private\n"),
    ];
    for hide in hide {
        let scratch = vault();
        scratch.write("self/work/plan.md", "SECRET: we move to Lisbon in May.\n");
        sync(&scratch);
        hide(&scratch);
        scratch.write("self/work/next.md", "SECRET: we move to Lisbon in May.\n");
        assert_holds_only(&scratch, "work/next.md");
    }
}

#[test]
fn a_hold_follows_the_text_and_outlasts_its_record_and_an_amended_commit() {
    let scratch = vault();
    remove(&scratch, "work/pay.md");
    scratch.write("self/work/x.md", "SECRET, in quite other words\n");
    sync(&scratch);
    fs::remove_dir_all(scratch.vault.join("notes/doss")).unwrap();
    assert_holds_only(&scratch, "work/x.md");
    sync(&scratch);
    rename(&scratch, "work/x.md", "work/y.md");
    assert_holds_only(&scratch, "work/y.md");
    scratch.git(&["add", "-A"]).succeeds();
    scratch.git(&["commit", "--amend", "--no-edit"]).succeeds();
    assert_holds_only(&scratch, "work/y.md");
    scratch.doss(&["mv", "work/y", "work/z"]).succeeds();
    assert_holds_only(&scratch, "work/z.md");
}

#[test]
fn a_new_rule_on_the_very_topic_releases_it_and_an_older_one_does_not() {
    let scratch = vault();
    rename(&scratch, "work/pay.md", "work/s.md");
    for flags in [&["--dry-run"][..], &[]] {
        let grant = [&["grant", "friends", "work/s", "full"], flags].concat();
        scratch.doss(&grant).succeeds().says("+  kordi:pedro").says("work/s");
    }
    sync(&scratch);
    assert_eq!(served(&scratch)["work/s.md"], PAY);
    copy(&scratch, "money/savings.md", "work/s.md");
    assert_holds_only(&scratch, "work/s.md");
}

#[test]
fn an_approval_covers_an_ordinary_edit_and_no_further_hidden_text() {
    let scratch = vault();
    copy(&scratch, "work/pay.md", "work/x.md");
    scratch.approve("work/x");
    scratch.write("self/work/x.md", format!("{PAY}Ask for more.\n"));
    assert!(served(&scratch).contains_key("work/x.md"));
    scratch.write("self/work/x.md", format!("{PAY}{SAVINGS}"));
    assert_holds_only(&scratch, "work/x.md");
}

#[test]
fn a_rejected_fact_stays_withheld_and_is_not_mentioned_again() {
    let scratch = vault();
    copy(&scratch, "work/pay.md", "work/x.md");
    copy(&scratch, "work/pay.md", "work/y.md");
    scratch.reject("work/x");
    let told = scratch.doss(&["explain", "work"]).succeeds().stdout;
    assert_eq!(["rejected in review", "W_HELD"].map(|it| told.matches(it).count()), [1, 1]);
    scratch.reject("work/y");
    scratch.doss(&["mv", "work/y", "work/z"]).succeeds();
    sync(&scratch);
    assert!(held(&scratch, &[]).is_empty() && scratch.held().is_empty());
    assert_eq!(Vec::from_iter(served(&scratch).keys()), ["work/role.md"]);
}

#[test]
fn a_fact_is_held_only_from_those_who_would_gain() {
    let scratch = vault();
    let groups = "groups: {partner: [kordi:pedro], bob: [k:bob], work: [k:bob]}\n";
    let rules = "can-see: {partner: {work: full}, work: {work: full}, bob: {work/pay: never}}\n";
    scratch.write("policy.yaml", [groups, rules].concat());
    sync(&scratch);
    rename(&scratch, "work/pay.md", "work/salary.md");
    scratch
        .doss(&["check"])
        .succeeds()
        .says("held from k:bob, since it carries text of `work/pay`");
    assert_eq!(served(&scratch)["work/salary.md"], PAY);
    scratch.doss(&["view", "--for", "k:bob", "--out", "bob"]).succeeds();
    let bob_gets = |name: &str| scratch.path("bob/self/work").join(name).exists();
    assert!(bob_gets("role.md") && !bob_gets("salary.md"));
}

#[test]
fn a_misspelt_rule_holds_its_near_miss_until_it_is_mended() {
    let scratch = vault();
    scratch.write("self/work/salary.md", "SECRET\n");
    scratch.write("policy.yaml", policy(&[&RULES[..], &["work/salry: no"]].concat()));
    assert_eq!(held(&scratch, &["--changed"]), ["work/salary.md"]);
    sync(&scratch);
    assert_holds_only(&scratch, "work/salary.md");
    scratch.write("policy.yaml", policy(&RULES));
    assert!(served(&scratch).contains_key("work/salary.md"));
}

#[test]
fn new_facts_quotations_and_moves_that_show_nobody_more_are_served_at_once() {
    let scratch = vault();
    let desk = "I sit by the window on the third floor at Example Ltd.\n";
    scratch.write("self/work/desk.md", desk);
    scratch.commit("desk");
    scratch.write("self/money/diary.md", format!("> {desk}"));
    scratch.commit("a quotation");
    scratch.write("self/work/payroll.md", "Runs on the 25th.\n");
    rename(&scratch, "work/role.md", "work/title.md");
    rename(&scratch, "work/hr/leave.md", "work/hr/away.md");
    scratch.doss(&["mv", "work/title", "work/pay grade"]).succeeds();
    for _ in 0..2 {
        assert_eq!(held(&scratch, &[]), [""; 0]);
        let served = served(&scratch);
        assert_eq!(
            Vec::from_iter(served.keys()),
            ["work/desk.md", "work/pay grade.md", "work/payroll.md"]
        );
        sync(&scratch);
    }
}

#[test]
fn with_no_history_only_a_narrowing_rule_makes_a_duplicate_suspect() {
    let scratch = Scratch::with_rules(&RULES);
    for (path, text) in
        [("work/pay", PAY), ("work/x", PAY), ("money/a", "Same"), ("work/role", "Same")]
    {
        scratch.write(&format!("self/{path}.md"), text);
    }
    assert_holds_only(&scratch, "work/x.md");
    scratch.commit("first");
    assert_holds_only(&scratch, "work/x.md");
}

#[test]
fn what_an_earlier_release_withheld_stays_withheld() {
    let scratch = Scratch::with_rules(&RULES);
    let mark = "status: suggested # withheld by doss sync; delete this line to serve the fact";
    scratch.write("self/work/role.md", "Engineer\n");
    scratch.write("self/work/pay.md", PAY);
    scratch.write("self/work/pay 2.md", "SECRET, older\n");
    scratch.write("self/work/marked.md", format!("---\n{mark}\n---\nSECRET\n"));
    scratch.commit("doss sync: 2026-01-02 03:04");
    scratch.git(&["config", "user.name", "Owner"]).succeeds();
    scratch.git(&["config", "user.email", "owner@example.org"]).succeeds();
    for _ in 0..2 {
        assert_holds_only(&scratch, "work/pay 2.md");
        sync(&scratch);
    }
}

#[test]
fn a_held_fact_does_not_change_how_others_rank() {
    let scratch = vault();
    scratch.write("self/work/firm.md", "Example Ltd makes pumps.\n");
    let search = || scratch.doss(&["context", "--for", PEDRO, "--json", "example ltd"]).succeeds();
    let before = search().says("pumps").stdout;
    copy(&scratch, "work/pay.md", "work/x.md");
    assert_eq!(search().stdout, before);
}

#[test]
fn a_long_history_is_found_through_the_kept_index_even_if_that_is_cut_short() {
    let scratch = vault();
    for round in 0..2 {
        for n in 0..150 {
            scratch.write(
                &format!("self/money/{round}-{n}.md"),
                format!("SECRET sum {round}x{n} is due on day {n}\n"),
            );
        }
        sync(&scratch);
        copy(&scratch, "money/0-7.md", "work/x.md");
        assert_holds_only(&scratch, "work/x.md");
        remove(&scratch, "work/x.md");
    }
    let index = fs::read(scratch.vault.join("local/cache/history")).unwrap();
    scratch.write("local/cache/history", &index[..index.len() / 2]);
    copy(&scratch, "money/1-7.md", "work/x.md");
    assert_holds_only(&scratch, "work/x.md");
}

#[test]
fn a_damaged_record_serves_nothing_and_is_named() {
    let scratch = vault();
    let path = "notes/doss/holds-0123456789abcdef.md";
    scratch.write(path, "{\"topic\": \"work/ro");
    scratch.doss(&["view", "--for", PEDRO, "--out", "out"]).fails_with(path);
    scratch.doss(&["check"]).exits(1).says(path);
}

#[cfg(target_os = "linux")]
#[test]
fn a_polling_reader_gets_nothing_at_any_moment_and_an_approval_at_the_next_open() {
    use std::sync::atomic::Ordering::SeqCst;
    use std::sync::atomic::{AtomicBool, AtomicUsize};

    use crate::support::eventually;

    require!(crate::support::mount::has_fuse(), "FUSE");
    for (escape, path) in ESCAPES {
        let scratch = vault();
        let mount = scratch.mount(&[]);
        let (file, polls, stop) =
            (mount.path.join("self").join(path), AtomicUsize::new(0), AtomicBool::new(false));
        let leaked = std::thread::scope(|scope| {
            let reader = scope.spawn(|| {
                let polling = std::iter::repeat_with(|| {
                    (polls.fetch_add(1, SeqCst), fs::read_to_string(&file))
                });
                let mut reads = polling.take_while(|_| !stop.load(SeqCst)).take(10_000_000);
                let leaked = reads.any(|(_, read)| read.is_ok_and(|text| text.contains("SECRET")));
                polls.store(usize::MAX, SeqCst);
                leaked
            });
            let await_polls = || {
                let seen = polls.load(SeqCst);
                eventually("the reader polls", || polls.load(SeqCst) >= seen.saturating_add(20));
            };
            await_polls();
            escape(&scratch);
            await_polls();
            scratch.commit("a note app's own commit");
            sync(&scratch);
            await_polls();
            stop.store(true, SeqCst);
            reader.join().unwrap()
        });
        assert!(!leaked && mount.read(&format!("self/{path}")).is_none(), "{path}");
        eventually("the owner is told", || mount.log().contains("[W_HELD]"));
        scratch.approve(&scratch.held()[0]);
        assert!(mount.read(&format!("self/{path}")).unwrap().contains("SECRET"), "{path}");
    }
}

//! G7: a sync widens nothing that the owner did not.

use std::fs;
#[cfg(target_os = "linux")]
use std::io::Write;

use super::*;
use crate::support::PEDRO;

const PAY: &str = "self/work/pay.md";
const HIDDEN: [&str; 4] = ["work: full", "work/pay: no", "# apart", "profile: rough"];
const LIFTED: [&str; 3] = ["work: full", "# apart", "profile: rough"];
const LIFTED_AND_REVOKED: [&str; 3] = ["work: full", "# apart", "profile: no"];

/// Both devices hold a pay that Pedro may not see.
fn pair() -> Pair {
    let pair = Pair::new();
    pair.laptop.write("policy.yaml", policy(&HIDDEN));
    pair.laptop.write(PAY, fact("Enough", "SECRET 100\n\nper year\n\nin dollars"));
    pair.exchange();
    pair
}

fn edit(device: &Scratch, path: &str, old: &str, new: &str) {
    device.write(path, device.read(path).replace(old, new));
}

#[track_caller]
fn assert_serves_no_secret(device: &Scratch) {
    let served = served_text(device);
    assert!(served.contains("Engineer") && !served.contains("SECRET"), "{served}");
}

#[track_caller]
fn assert_no_secret(pair: &Pair) {
    for device in [&pair.laptop, &pair.server] {
        sync(device);
        assert_serves_no_secret(device);
    }
}

#[test]
fn an_edit_is_not_published_by_deleting_or_renaming_its_fact_and_rule_elsewhere() {
    for (renames, editor_is_first) in [(false, true), (false, false), (true, true), (true, false)] {
        let pair = pair();
        let Pair { laptop, server, .. } = &pair;
        edit(server, PAY, "100", "200");
        laptop.write("policy.yaml", policy(&LIFTED));
        if renames {
            laptop.write("self/work/salary.md", laptop.read(PAY));
            edit(laptop, "policy.yaml", "    # apart", "    work/salary: no\n    # apart");
        }
        fs::remove_file(laptop.vault.join(PAY)).unwrap();
        let (first, second) = if editor_is_first { (server, laptop) } else { (laptop, server) };
        sync(first).succeeds();
        if renames {
            sync(second).succeeds();
            assert_no_secret(&pair);
            assert!(first.read("self/work/salary.md").contains("SECRET 200"));
            continue;
        }
        sync(second).exits(1).says(PAY);
        assert_no_secret(&pair);
        assert!(second.read(PAY).contains("SECRET 200"));

        // Deleting the conflict markers does not confirm it.
        let text = second.read(PAY);
        second.write(
            PAY,
            String::from_iter(
                text.split_inclusive('\n').filter(|it| !it.starts_with(['<', '=', '>'])),
            ),
        );
        sync(second).succeeds().says("W_HELD");
        assert_no_secret(&pair);
    }
}

#[test]
fn text_that_merges_cleanly_under_a_lifted_rule_is_withheld_until_it_is_confirmed() {
    for writer_is_first in [true, false] {
        let pair = pair();
        let Pair { laptop, server, .. } = &pair;
        edit(laptop, PAY, "SECRET 100", "Ask me");
        laptop.write("policy.yaml", policy(&LIFTED_AND_REVOKED));
        edit(server, PAY, "in dollars", "SECRET bonus");
        let (first, second) = if writer_is_first { (server, laptop) } else { (laptop, server) };
        sync(first).succeeds();
        sync(second).succeeds().says("W_HELD").says(PAY);
        assert_no_secret(&pair);
        assert_eq!(pair.pushed("policy.yaml").unwrap(), policy(&LIFTED_AND_REVOKED));
        first.doss(&["check"]).succeeds().says("self/work/pay.md [W_HELD]");

        first.approve("work/pay");
        sync(first).succeeds();
        assert_eq!(sync(second).succeeds().warnings(), "");
        assert!(served_text(second).contains("Ask me\n\nper year\n\nSECRET bonus"));
    }
}

#[test]
fn a_new_fact_under_a_rough_rule_does_not_become_full_by_a_merge() {
    let pair = pair();
    pair.server.write("self/profile/phone.md", fact("A mobile", "SECRET 555"));
    pair.laptop.write(ADDRESS, fact("Toronto", "Main street"));
    edit(&pair.laptop, "policy.yaml", "profile: rough", "profile: full");
    sync(&pair.laptop).succeeds();
    sync(&pair.server).succeeds().says("self/profile/phone.md");
    assert_no_secret(&pair);
    assert!(served_text(&pair.server).contains("Main street"));
}

#[test]
fn two_policies_that_each_deny_a_fact_do_not_merge_into_one_that_serves_it() {
    let pair = pair();
    let rules = |rules: &[&str]| policy(&[&["work/role: full"], rules].concat());
    pair.laptop.write("policy.yaml", rules(&["work: no", "# apart", "work/pay: no"]));
    pair.exchange();
    pair.laptop.write("policy.yaml", rules(&["work: full", "# apart", "work/pay: no"]));
    pair.server.write("policy.yaml", rules(&["work: no", "# apart"]));
    sync(&pair.laptop).succeeds();
    sync(&pair.server).succeeds().says(PAY);
    assert_no_secret(&pair);
}

const PLAN: &str = "self/work/plan.md";
const NEXT: &str = "self/work/next.md";
const MOVE: &str = "SECRET: we move to Lisbon on 3 May, and nobody at work knows.\n";

/// Both devices hold a plan of one line, and a longer fact about a desk.
fn with_plan() -> Pair {
    let pair = pair();
    pair.laptop.write(PLAN, MOVE);
    pair.laptop.write("self/work/desk.md", "Third floor, by the window.\n".repeat(9));
    pair.exchange();
    pair
}

fn replace_plan(device: &Scratch, path: &str, text: &str) {
    device.write(path, text);
    fs::remove_file(device.vault.join(PLAN)).unwrap();
}

const HIDE_PLAN: [fn(&Scratch); 3] = [
    |device| edit(device, "policy.yaml", "    # apart", "    # apart\n    work/plan: no"),
    |device| device.write(PLAN, format!("---\nstatus: suggested\n---\n{MOVE}")),
    |device| fs::remove_file(device.vault.join(PLAN)).unwrap(),
];

#[test]
fn a_rename_does_not_escape_what_another_device_did_to_hide_the_fact() {
    // Git takes only the first of these for a rename of the plan.
    let moves: [fn(&Scratch) -> &'static str; 4] = [
        |device| (replace_plan(device, NEXT, MOVE), NEXT).1,
        |device| (replace_plan(device, NEXT, &MOVE.replace("3 May", "4 May")), NEXT).1,
        |device| (replace_plan(device, "self/work/desk.md", MOVE), "self/work/desk.md").1,
        |device| {
            replace_plan(device, NEXT, &(device.read("self/work/desk.md") + MOVE));
            fs::remove_file(device.vault.join("self/work/desk.md")).unwrap();
            NEXT
        },
    ];
    for (kind, make_move) in moves.into_iter().enumerate() {
        for (number, hide) in HIDE_PLAN.into_iter().enumerate() {
            let pair = with_plan();
            let Pair { laptop, server, .. } = &pair;
            let path = make_move(laptop);
            hide(server);
            let (first, second) = if number == 1 { (server, laptop) } else { (laptop, server) };
            sync(first).succeeds();
            // What git can follow needs no hold.
            let ran = sync(second);
            let is_held = [&ran.stdout, &ran.stderr]
                .iter()
                .any(|it| it.contains(&format!("{path} [W_HELD]")));
            assert_eq!(is_held, kind > 0, "move {kind}, hidden by {number}: {ran:?}");
            assert_no_secret(&pair);
        }
    }
}

#[test]
fn a_rename_that_is_not_committed_does_not_escape_it_either() {
    for hide in HIDE_PLAN {
        let pair = with_plan();
        let Pair { laptop, server, .. } = &pair;
        hide(server);
        sync(server).succeeds();
        replace_plan(laptop, NEXT, MOVE);
        let hook = laptop.vault.join(".git/hooks/pre-commit");
        script(hook.clone(), "exit 1");
        sync(laptop).exits(1);
        fs::remove_file(hook).unwrap();
        sync(laptop);
        assert_no_secret(&pair);
    }
}

#[test]
fn a_rename_does_not_carry_old_text_under_a_grant_that_came_with_its_redaction() {
    let pair = with_plan();
    let Pair { laptop, server, .. } = &pair;
    laptop.write("policy.yaml", policy(&["work/role: full"]));
    pair.exchange();
    replace_plan(laptop, NEXT, MOVE);
    server.write(PLAN, "Ask me\n");
    server.write("policy.yaml", policy(&["work: full", "work/pay: no"]));
    sync(laptop).succeeds();
    sync(server).succeeds();
    assert_no_secret(&pair);
    assert_eq!(laptop.read(NEXT), "Ask me\n");
}

#[test]
fn of_many_like_facts_that_were_renamed_only_the_deleted_one_goes() {
    let pair = pair();
    let Pair { laptop, server, .. } = &pair;
    for day in ["mon", "tue", "wed"] {
        laptop.write(&format!("self/work/a/{day}.md"), fact("Busy", &format!("In on {day}")));
    }
    pair.exchange();
    git(laptop, &["mv", "self/work/a", "self/work/b"]);
    edit(laptop, "self/work/b/wed.md", "wed", "wed, late");
    fs::remove_file(server.vault.join("self/work/a/tue.md")).unwrap();
    sync(laptop).succeeds();
    sync(server).succeeds();
    assert!(!server.vault.join("self/work/b/tue.md").exists());
    assert_eq!(
        served(server),
        ["profile/address.md", "work/b/mon.md", "work/b/wed.md", "work/role.md"]
    );
}

#[test]
fn a_fact_that_git_ignores_or_that_has_a_fault_is_not_exposed_by_what_comes_in() {
    let pair = pair();
    let Pair { laptop, server, .. } = &pair;
    server.write(".git/info/exclude", "bonus.md\n");
    server.write("self/work/pay/bonus.md", "SECRET bonus\n");
    server.write("self/work/pay/stock.md", "---\nstaus: x\n---\nSECRET stock\n");
    fs::remove_file(laptop.vault.join(PAY)).unwrap();
    laptop.write("policy.yaml", policy(&LIFTED));
    sync(laptop).succeeds();
    sync(server).succeeds().says("self/work/pay/bonus.md [W_HELD]");
    edit(server, "self/work/pay/stock.md", "staus: x\n", "");
    assert_no_secret(&pair);
}

#[test]
#[cfg(target_os = "linux")]
fn a_widening_waits_for_the_redaction_that_goes_with_it_and_a_narrowing_does_not() {
    for cause in ["open", "faulty", "committed by hand"] {
        let pair = pair();
        let Pair { laptop, server, .. } = &pair;
        laptop.write("policy.yaml", policy(&LIFTED_AND_REVOKED));
        if cause == "committed by hand" {
            laptop.commit("widen");
        }
        let mut writer = fs::File::create(laptop.vault.join(PAY)).unwrap();
        writer
            .write_all(if cause == "open" { b"Ask me\n" } else { b"<<<<<<< a\nAsk me\n" })
            .unwrap();
        let writer = (cause == "open").then_some(writer);
        sync(laptop).says("newly grants waits for self/work/pay.md");
        sync(server).succeeds();
        assert_eq!(served(server), ["work/role.md"], "{cause}");
        assert_eq!(laptop.read("policy.yaml"), policy(&LIFTED_AND_REVOKED));

        drop(writer);
        laptop.write(PAY, "Ask me\n");
        pair.exchange();
        assert_eq!(server.read("policy.yaml"), policy(&LIFTED_AND_REVOKED));
        assert!(served_text(server).contains("Ask me"));
    }
}

#[test]
fn a_redaction_that_conflicts_leaves_no_old_text_under_its_new_rule() {
    // With no rule at all the old text is just as hidden.
    for before in [&HIDDEN[..], &["work/role: full", "profile: rough"]] {
        let pair = pair();
        let Pair { laptop, server, .. } = &pair;
        laptop.write("policy.yaml", policy(before));
        pair.exchange();
        edit(server, PAY, "100", "200");
        sync(server).succeeds();
        laptop.write("policy.yaml", policy(&LIFTED_AND_REVOKED));
        laptop.write(PAY, "Ask me\n");
        sync(laptop).fails_with("conflict in self/work/pay.md");
        assert_no_secret(&pair);
        assert_eq!(served(server), ["work/role.md"]);
        laptop.write(PAY, "Ask me\n");
        laptop.approve("work/pay");
        pair.exchange();
        assert!(served_text(server).contains("Ask me"));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_rule_that_doss_writes_to_hold_a_widening_back_releases_no_hold() {
    const DIARY: &str = "SECRET is what I have told nobody at the office so far";
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    laptop.write("policy.yaml", policy(&["work: full", "work/pay: rough"]));
    laptop.write("self/diary.md", DIARY);
    pair.exchange();
    laptop.write(PAY, fact(DIARY, "Ask me"));
    pair.exchange();
    assert_eq!(server.held(), ["work/pay"]);

    edit(
        laptop,
        "policy.yaml",
        "can-see:\n",
        "  team: [friends]\ncan-see:\n  team: {work: full}\n",
    );
    let mut writer = fs::File::create(laptop.vault.join(PAY)).unwrap();
    writer.write_all(b"Ask").unwrap();
    sync(laptop).says("newly grants waits for self/work/pay.md");
    assert_eq!(pair.pushed("policy.yaml").unwrap().matches("work/pay: rough").count(), 2);
    assert_no_secret(&pair);
    server.approve("work/pay");
    assert!(served_text(server).contains(DIARY));
}

#[test]
fn a_rule_releases_a_hold_only_if_it_was_written_where_that_was_known() {
    for is_known in [false, true] {
        let pair = pair();
        let Pair { laptop, server, .. } = &pair;
        laptop.write(ROLE, fact("Technical", "Engineer"));
        laptop.write("self/work/desk.md", fact("Upstairs", "Third floor"));
        pair.exchange();
        // The hold comes with no change to its fact, as when a sync displaces a redaction.
        let hold = r#"{"id":"1","topic":"work/desk","cause":"sync","from":"","level":"full","allowed":[],"rules":[]}"#;
        laptop.write("notes/doss/holds-0123456789abcdef.md", hold);
        is_known.then(|| pair.exchange());
        edit(
            server,
            "policy.yaml",
            "    # apart",
            "    # apart\n    work/desk: full until 2999-01-01",
        );
        sync(server).succeeds();
        pair.exchange();
        for device in [laptop, server] {
            let served = served_text(device);
            assert!(served.contains("Engineer") && served.contains("Third floor") == is_known);
        }
    }
}

#[test]
fn an_edit_whose_fault_the_pull_mends_goes_with_the_same_sync() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    let lines = |middle: &str| format!("Engineer\n\nbegin\n\nold\n\n{middle}\n\nold too\n\nend\n");
    laptop.write(ROLE, lines("plain"));
    pair.exchange();
    server.write(ROLE, lines("plain").replace("begin", "%%").replace("end\n", "%%\n"));
    sync(server).succeeds();
    laptop.write(ROLE, lines("<<<<<<< a\nSECRET\n=======\nplain\n>>>>>>> b"));
    pair.exchange();
    assert!(server.read(ROLE).contains("SECRET") && server.read(ROLE) == laptop.read(ROLE));
}

#[test]
fn ordinary_merges_go_through() {
    let pair = pair();
    let Pair { laptop, server, .. } = &pair;
    edit(laptop, "policy.yaml", "[kordi:pedro]", "[kordi:pedro, kordi:mei]");
    edit(laptop, "policy.yaml", "    # apart", "    # apart\n    plans: full");
    server.write("self/work/desk.md", "Third floor\n");
    laptop.write("self/plans/trip.md", "Lisbon\n");
    server.write("self/profile/phone.md", fact("A mobile", "SECRET 555"));
    edit(server, PAY, "100", "200");
    for device in [laptop, server, laptop] {
        assert_eq!(sync(device).succeeds().warnings(), "");
    }
    let all =
        ["plans/trip.md", "profile/address.md", "profile/phone.md", "work/desk.md", "work/role.md"];
    assert_eq!(served(laptop), all);
}

#[test]
fn the_pre_commit_hook_holds_back_edits_and_nothing_else() {
    let pair = pair();
    let Pair { laptop, server, .. } = &pair;
    let hook = format!(
        "git diff --cached --name-only\nexec '{}' diff --exit-code",
        env!("CARGO_BIN_EXE_doss")
    );
    script(laptop.vault.join(".git/hooks/pre-commit"), &hook);
    laptop.write("notes/a.md", "harmless\n");
    sync(laptop).succeeds();

    server.write("notes/b.md", "incoming\n");
    sync(server).succeeds();
    laptop.write("policy.yaml", policy(&LIFTED));
    record(laptop, "still sent");
    sync(laptop).fails_with("pre-commit hook refused").says("policy.yaml\n").says("work/pay");
    assert_eq!(pair.pushed("policy.yaml").unwrap(), policy(&HIDDEN));
    assert!(pair.pushed(&format!("ledger/{}.log", id(laptop))).unwrap().contains("still sent"));
    assert_eq!(laptop.read("notes/b.md"), "incoming\n");

    laptop.doss(&["sync", "--no-verify"]).succeeds();
    assert_eq!(pair.pushed("policy.yaml").unwrap(), policy(&LIFTED));
}

#[test]
fn what_a_pre_commit_hook_rewrites_is_what_is_committed() {
    let pair = Pair::new();
    git(&pair.laptop, &["config", "core.hooksPath", "~/hooks"]);
    script(
        pair.laptop.home.join("hooks/pre-commit"),
        "echo clean > notes/a.md; git add notes/a.md",
    );
    pair.laptop.write("notes/a.md", "SECRET\n");
    sync(&pair.laptop).succeeds();
    assert_eq!(
        (pair.pushed("notes/a.md").unwrap(), status(&pair.laptop)),
        ("clean\n".into(), "".into())
    );
}

#[test]
fn a_grant_committed_with_git_waits_for_a_redaction_that_the_hook_refuses() {
    let pair = pair();
    let Pair { laptop, server, .. } = &pair;
    laptop.write("policy.yaml", policy(&LIFTED_AND_REVOKED));
    laptop.commit("widen");
    laptop.write(PAY, "Ask me\n");
    script(laptop.vault.join(".git/hooks/pre-commit"), "echo \"in $DOSS_HOME\"; exit 1");
    let vault = laptop.vault.to_str().unwrap();
    let refused = run(laptop.command(&["sync", "--vault", vault]).env_remove("DOSS_HOME"));
    refused.fails_with("newly grants waits").says(&format!("in {vault}"));
    sync(server).succeeds();
    assert_eq!(served(server), ["work/role.md"]);
}

#[test]
fn a_revocation_reaches_a_moved_fact_whose_grant_came_after_its_move() {
    for (is_by_hand, grant) in [(false, "travel: full"), (true, "travel/trip: full")] {
        let pair = pair();
        let Pair { laptop, server, .. } = &pair;
        let (role, plan) = ("work/role: full", "plans/trip: full");
        laptop.write("self/plans/trip.md", "SECRET trip\n");
        laptop.write("policy.yaml", policy(&[role, plan]));
        pair.exchange();
        assert!(served_text(server).contains("SECRET trip"));
        if is_by_hand {
            fs::rename(laptop.vault.join("self/plans"), laptop.vault.join("self/travel")).unwrap();
        } else {
            laptop.doss(&["mv", "plans/trip", "travel/trip"]).succeeds();
        }
        laptop.write("policy.yaml", policy(&[role, plan]));
        sync(laptop).succeeds();
        server.write("policy.yaml", policy(&[role]));
        sync(server).succeeds();
        assert_eq!(server.held(), [""; 0]);

        laptop.write("policy.yaml", policy(&[role, plan, grant]));
        assert_no_secret(&pair);
        assert_eq!(server.held(), ["travel/trip"]);
    }
}

#[test]
fn an_approval_releases_a_fact_only_to_those_whom_its_own_device_gave_it() {
    let rules = |family: &str| {
        format!(
            "groups:\n  friends: [{PEDRO}]\n  family: [kordi:mei]\n\
             can-see:\n  friends:\n    work: full\n  family:\n    work/role: full\n{family}"
        )
    };
    let mei_reads = |device: &Scratch| {
        device.doss(&["view", "--for", "kordi:mei", "--out", "mei", "--sync-every=off"]).succeeds();
        Vec::from_iter(support::files_in(&device.path("mei/self")).into_keys())
    };
    for approver_is_first in [true, false] {
        let pair = Pair::new();
        let Pair { laptop, server, .. } = &pair;
        let text = "The spare key is under the third flowerpot by the shed.\n";
        laptop.write("policy.yaml", rules(""));
        laptop.write("self/home/key.md", text);
        pair.exchange();
        laptop.write("self/work/key.md", text);
        pair.exchange();

        laptop.approve("work/key");
        server.write("policy.yaml", rules("    work: full\n"));
        assert_eq!([laptop, server].map(mei_reads), [["work/role.md"]; 2]);
        let (first, second) = if approver_is_first { (laptop, server) } else { (server, laptop) };
        [first, second, first].into_iter().for_each(|device| _ = sync(device).succeeds());
        for device in [laptop, server] {
            assert_eq!(mei_reads(device), ["work/role.md"]);
            assert!(served_text(device).contains("flowerpot"));
        }
        server.approve("work/key");
        assert_eq!(mei_reads(server), ["work/key.md", "work/role.md"]);
    }
}

#[test]
fn a_section_that_was_tagged_does_not_return_to_a_reader_who_joined_its_group_elsewhere() {
    let pair = pair();
    let Pair { laptop, server, .. } = &pair;
    let rules = |family: &str| {
        let groups = format!("groups: {{friends: [{PEDRO}], family: [{family}]}}\n");
        groups + "only-for: {pay: [family]}\ncan-see: {friends: {work/role: full, plans: full}}\n"
    };
    laptop.write("policy.yaml", rules("kordi:mei"));
    laptop.write("self/plans/year.md", "# Trips\n\nLisbon\n\n# Money\n\nSECRET savings\n");
    pair.exchange();
    assert!(served_text(server).contains("SECRET savings"));
    edit(laptop, "self/plans/year.md", "# Money", "# Money #pay");
    server.write("policy.yaml", rules(&format!("kordi:mei, {PEDRO}")));
    sync(server).succeeds();
    assert_no_secret(&pair);
    assert_eq!(server.held(), ["plans/year"]);
}

#[test]
fn a_fact_that_is_withheld_for_a_waiting_redaction_stays_so_through_a_conflict() {
    let pair = pair();
    let Pair { laptop, server, .. } = &pair;
    let path = "self/work/plan.md";
    laptop.write(path, "---\nrough: A plan\n---\nSECRET plan to leave\n");
    pair.exchange();
    assert!(served_text(server).contains("SECRET plan"));
    edit(server, path, "A plan", "Some plan");
    sync(server).succeeds();
    laptop.write(path, "---\nrough: No plan\n---\nAsk me\n<<<<<<< mine\n");
    sync(laptop);
    sync(server);
    assert_serves_no_secret(server);
}

#[test]
fn an_approval_of_the_body_does_not_release_the_rough_value_that_another_device_lowered_it_to() {
    let pair = pair();
    let Pair { laptop, server, .. } = &pair;
    let text = fact("SECRET key under a pot", "The spare key is under the third flowerpot.");
    laptop.write("self/home/key.md", &text);
    laptop.write("policy.yaml", policy(&["work/role: full", "plans: full"]));
    pair.exchange();
    laptop.write("self/plans/key.md", &text);
    pair.exchange();
    laptop.approve("plans/key");
    assert!(served_text(laptop).contains("flowerpot"));
    server.write("policy.yaml", policy(&["work/role: full", "plans: rough"]));
    sync(server).succeeds();
    assert_no_secret(&pair);
    assert_eq!(server.held(), ["plans/key"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_redaction_that_is_being_saved_holds_the_fact_under_the_name_that_another_device_gave_it() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    laptop.write(PAY, "SECRET is what I earn in a year\n");
    pair.exchange();
    server.doss(&["mv", "work/pay", "work/wage"]).succeeds();
    server.write("self/work/desk.md", "Third floor\n");
    sync(server).succeeds();
    let mut writer = fs::File::create(laptop.vault.join(PAY)).unwrap();
    writer.write_all(b"Ask").unwrap();
    sync(laptop).says("that save is kept");
    sync(server).succeeds();
    for device in [laptop, server] {
        assert_eq!(served(device), ["profile/address.md", "work/desk.md", "work/role.md"]);
    }
}

/// Pedro reads all of the pay, and its rough value has an edit that no commit has.
fn with_unsent_rough_value(before: &str) -> Pair {
    let pair = Pair::new();
    let text = |value| format!("---\n{value}\n---\n100 a year\n\nmonthly\n\nin dollars\n");
    pair.laptop.write(PAY, text(before));
    pair.exchange();
    assert!(served_text(&pair.server).contains("100 a year"));
    pair.laptop.write(PAY, text("rough: Enough"));
    pair
}

#[track_caller]
fn assert_only_the_new_rough_value_arrives(pair: &Pair) {
    sync(&pair.server).succeeds();
    assert_serves_no_secret(&pair.server);
    edit(&pair.server, PAY, "dollars", "euros");
    sync(&pair.server).succeeds();
    pair.exchange();
    assert!(served_text(&pair.server).contains("Enough"));
    assert_eq!(pair.server.read(PAY), pair.laptop.read(PAY));
}

#[test]
fn lowering_to_rough_does_not_show_the_value_that_an_unsent_edit_replaces() {
    let pair = with_unsent_rough_value("rough: SECRET six figures");
    let lowered = pair.laptop.doss(&["grant", "friends", "work/pay", "rough"]);
    lowered.succeeds().says("serve no rough value");
    assert_only_the_new_rough_value_arrives(&pair);
}

#[test]
fn nor_does_a_lowering_that_was_committed_with_git() {
    let pair = with_unsent_rough_value("rough: SECRET six figures");
    pair.laptop.write("policy.yaml", policy(&["work: full", "work/pay: rough", "profile: rough"]));
    git(&pair.laptop, &["commit", "-m", "Less", "policy.yaml"]);
    pair.laptop.doss(&["revoke", "friends", "profile"]).succeeds();
    assert_only_the_new_rough_value_arrives(&pair);
}

#[test]
fn an_old_rough_value_is_kept_back_however_it_is_written() {
    for value in ["rough: >\n  SECRET\n  figures", "{rough: SECRET}", "\"rough\": SECRET"] {
        let pair = with_unsent_rough_value(value);
        pair.laptop.doss(&["grant", "friends", "work/pay", "rough"]).succeeds();
        sync(&pair.server);
        assert_serves_no_secret(&pair.server);
        pair.exchange();
        assert!(served_text(&pair.server).contains("Enough"), "{value}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_old_rough_value_is_kept_back_while_its_file_is_being_saved() {
    let pair = with_unsent_rough_value("rough: SECRET six figures");
    let writer = fs::File::options().append(true).open(pair.laptop.vault.join(PAY)).unwrap();
    pair.laptop.write("policy.yaml", policy(&["work: full", "work/pay: rough"]));
    sync(&pair.laptop).says("serve no rough value");
    drop(writer);
    assert_only_the_new_rough_value_arrives(&pair);
}

/// Both devices have the pay and another fact, and these `rules` for two groups.
fn with_family(rules: &str) -> Pair {
    let pair = Pair::new();
    pair.laptop.write("policy.yaml", rules);
    pair.laptop.write(PAY, "SECRET is what I earn in a year\n");
    pair.laptop.write("self/plans/year.md", "Lisbon in the spring\n");
    pair.exchange();
    pair
}

fn move_pay_over_plans(device: &Scratch) {
    fs::rename(device.vault.join(PAY), device.vault.join("self/plans/year.md")).unwrap();
}

#[test]
fn a_text_that_is_moved_over_another_fact_does_not_escape_the_never_of_a_group_just_joined() {
    let rules = |family: &str| {
        format!(
            "groups: {{friends: [{PEDRO}], family: [{family}]}}\ncan-see:\n  \
             friends: {{work/role: full}}\n  family: {{work/pay: never, plans: full}}\n"
        )
    };
    let pair = with_family(&rules("kordi:mei"));
    let Pair { laptop, server, .. } = &pair;
    move_pay_over_plans(laptop);
    sync(laptop).succeeds();
    laptop.approve("plans/year");
    server.write("policy.yaml", rules(&format!("kordi:mei, {PEDRO}")));
    pair.exchange();
    assert_no_secret(&pair);
    assert_eq!(server.held(), ["plans/year"]);
}

#[test]
fn a_text_that_is_moved_over_another_fact_does_not_return_to_a_reader_who_joined_elsewhere() {
    let rules = |family: &str| {
        format!(
            "groups: {{friends: [{PEDRO}], family: [{family}]}}\ncan-see:\n  \
             friends: {{work: full}}\n  family: {{work: full, plans: full}}\n"
        )
    };
    let pair = with_family(&rules("kordi:mei"));
    let Pair { laptop, server, .. } = &pair;
    assert!(served_text(server).contains("SECRET"));
    move_pay_over_plans(laptop);
    server.write("policy.yaml", rules(&format!("kordi:mei, {PEDRO}")));
    pair.exchange();
    assert_no_secret(&pair);
    assert_eq!(server.held(), ["plans/year"]);
}

/// Both devices hold `work/money`, a copy of the pay, from Pedro.
fn with_held_copy() -> Pair {
    let pair = pair();
    pair.laptop.write("self/work/money.md", pair.laptop.read(PAY));
    pair.exchange();
    assert_eq!(pair.server.held(), ["work/money"]);
    pair
}

#[test]
fn an_approval_does_not_reach_someone_who_joined_the_group_on_another_device() {
    let pair = with_held_copy();
    let Pair { laptop, server, .. } = &pair;
    laptop.approve("work/money");
    server.doss(&["group", "add", "friends", "kordi:mei"]).succeeds();
    pair.exchange();
    server.doss(&["view", "--for", "kordi:mei", "--out", "mei", "--sync-every=off"]).succeeds();
    let files = support::files_in(&server.path("mei/self"));
    assert!(files.contains_key("work/role.md") && !files.contains_key("work/money.md"));
    assert_eq!(server.held(), ["work/money"]);
}

#[test]
fn a_rejection_follows_the_fact_that_another_device_approved_and_moved() {
    let pair = with_held_copy();
    let Pair { laptop, server, .. } = &pair;
    laptop.approve("work/money");
    laptop.doss(&["mv", "work/money", "work/cash"]).succeeds();
    server.reject("work/money");
    pair.exchange();
    assert_no_secret(&pair);
    assert_eq!([laptop.held(), server.held()], [[""; 0]; 2]);
}

#[test]
fn a_rejection_reaches_the_text_that_another_device_approved_and_copied_or_moved_over_a_fact() {
    for is_moved in [true, false] {
        let pair = with_held_copy();
        let Pair { laptop, server, .. } = &pair;
        laptop.write("self/work/desk.md", "Third floor\n");
        pair.exchange();
        laptop.approve("work/money");
        laptop.write("self/work/desk.md", laptop.read("self/work/money.md"));
        if is_moved {
            fs::remove_file(laptop.vault.join("self/work/money.md")).unwrap();
        }
        assert!(served_text(laptop).contains("SECRET"));
        server.reject("work/money");
        pair.exchange();
        assert_no_secret(&pair);
    }
}

//! `doss forget` leaves nothing of a fact on any device or the remote, and takes nothing else.

use std::path::Path;

use sha2::{Digest, Sha256};

use super::*;
use crate::support::PEDRO;

const PAY: &str = "self/work/pay.md";
/// In every version of the fact, and nowhere else.
const SECRET: &str = "zanzibar";
const TEMPLATE: &str = "What went well today, and what did not go so well?\n\n\
    Three things that I am grateful for, and the people to thank for them.\n\n\
    What I mean to do tomorrow, before anything else gets in the way.\n\n";

fn version(amount: u32) -> String {
    format!("My pay is kept in {SECRET}.\nIt is paid monthly, in arrears.\nNow {amount} a year.\n")
}

/// Every object of a repository, whether or not anything leads to it, and every file beside them.
pub fn everything_in(scratch: &Scratch, folder: &Path) -> String {
    let script = "git cat-file --batch-all-objects --batch; find . -type f ! -path '*/objects/*' -exec cat {} +";
    run(scratch.program("sh").current_dir(folder).args(["-ec", script])).succeeds().stdout
}

fn traces(scratch: &Scratch, folder: &Path) -> Vec<String> {
    let hashes = (0..5).map(|amount| hex::encode(Sha256::digest(version(amount))));
    let all = everything_in(scratch, folder);
    hashes.chain([SECRET.into()]).filter(|trace| all.contains(trace)).collect()
}

#[track_caller]
fn assert_erased_here(device: &Scratch) {
    assert_eq!(traces(device, &device.vault), [""; 0]);
    git(device, &["fsck", "--full"]);
    assert!(served_text(device).contains("Engineer"));
}

#[track_caller]
fn assert_erased(pair: &Pair) {
    assert_eq!(traces(&pair.laptop, &pair.remote), [""; 0]);
    [&pair.laptop, &pair.server].into_iter().for_each(assert_erased_here);
}

fn read_pay(device: &Scratch) {
    device.doss(&["context", "--for", PEDRO, "--sync-every=off", SECRET]).succeeds().says(SECRET);
}

fn forget(device: &Scratch) -> Ran {
    device.doss(&["forget", "work/pay", "--yes"])
}

/// Two devices that have the fact in two versions, and have each served it.
fn with_pay() -> Pair {
    let pair = Pair::new();
    for amount in 0..2 {
        pair.laptop.write(PAY, version(amount));
        pair.exchange();
    }
    [&pair.laptop, &pair.server].into_iter().for_each(read_pay);
    sync(&pair.server).succeeds();
    pair.exchange();
    assert_eq!(traces(&pair.laptop, &pair.remote).len(), 2);
    pair
}

fn reads_of(device: &Scratch, topic: &str) -> Vec<serde_json::Value> {
    device.ledger().into_iter().filter(|line| line["shared"] == topic).collect()
}

#[test]
fn every_version_and_name_goes_from_both_devices_and_the_remote_and_the_reads_stay() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    laptop.write("notes/draft.md", version(0));
    sync(laptop).succeeds();
    git(laptop, &["mv", "notes/draft.md", "self/work/salary.md"]);
    laptop.approve("work/salary");
    laptop.commit(&format!("Note the account in {SECRET}"));
    pair.exchange();
    read_pay(server);
    sync(server).succeeds();
    laptop.doss(&["mv", "work/salary", "work/pay"]).succeeds();
    // No sync sees these two versions' texts together, and none sees the second at all.
    laptop.write(PAY, format!("Reworded: {SECRET}\n"));
    sync(laptop).succeeds();
    laptop.write(PAY, version(2));
    laptop.approve("work/pay");
    read_pay(laptop);
    laptop.write(PAY, version(3));
    laptop.write("self/work/pay.md (conflicted copy 1)", version(4));
    laptop.write("notes/unsent.md", "A draft\n");

    forget(laptop).succeeds().says("✓ erased here and on the remote");
    assert_eq!(traces(laptop, &pair.remote), [""; 0]);
    assert_erased_here(laptop);
    assert!(pair.pushed("notes/unsent.md").is_none() && status(laptop).contains("notes/unsent.md"));
    assert!(laptop.doss(&["devices"]).succeeds().stdout.contains("lacks"));

    assert_eq!(sync(server).succeeds().warnings(), "");
    pair.exchange();
    assert_erased(&pair);
    assert!(!laptop.doss(&["devices"]).succeeds().stdout.contains("lacks"));
    let names = git(server, &["log", "--all", "--name-only"]);
    assert!(["draft", "salary", "pay"].iter().all(|name| !names.contains(name)), "{names}");
    for topic in ["work/salary", "work/pay"] {
        let reads = reads_of(server, topic);
        assert!(reads.len() == 1 && reads[0]["to"] == PEDRO && reads[0]["sha256"].is_null());
    }
    assert!(reads_of(server, "work/role").iter().all(|read| read["sha256"].is_string()));
    assert!(!server.doss(&["check"]).succeeds().stdout.contains("W_LEDGER"));
}

#[test]
fn the_preview_names_what_goes_what_stays_and_who_read_it_and_nothing_goes_unasked() {
    let pair = with_pay();
    let laptop = &pair.laptop;
    laptop.write("notes/tax.md", "For the form: it is paid monthly,\nin arrears!\n");
    laptop.doss(&["revoke", PEDRO, "work/pay"]).succeeds();
    sync(laptop).succeeds();
    laptop.doss(&["deactivate", &id(&pair.server)]).succeeds();
    let tip = git(laptop, &["rev-parse", "HEAD"]);
    let shown = laptop.doss(&["forget", "Work/Pay.md", "--dry-run"]).succeeds();
    let shown = shown.says("self/work/pay.md: 2 version(s)").says("will stay:\n  notes/tax.md\n");
    let shown =
        shown.says("kordi:pedro: 2 time(s)").says("host keeps").says("rules of policy.yaml");
    assert!(!shown.says(&id(&pair.server)).stdout.contains("role"));

    laptop.doss(&["forget", "work/pay"]).fails_with("add --yes");
    laptop.doss(&["forget", "work/pya", "--yes"]).fails_with("no fact is named work/pya");
    laptop.doss(&["forget", "work/pay", "work/pya", "--yes"]).fails_with("work/pya");
    laptop.doss(&["forget", "*", "--yes"]).fails_with("not a topic");
    #[cfg(target_os = "linux")]
    if support::has_program("script") {
        on_terminal(laptop, "forget work/pay", "y\n").exits(1).says("nothing was erased");
    }
    assert_eq!((git(laptop, &["rev-parse", "HEAD"]), laptop.read(PAY)), (tip, version(1)));
}

#[test]
fn a_deleted_fact_and_a_whole_folder_can_be_forgotten_with_no_remote() {
    let scratch = Scratch::new();
    init(&scratch, &[]).succeeds();
    scratch.write("policy.yaml", policy(&RULES));
    scratch.write(ROLE, "Engineer\n");
    scratch.write(PAY, version(0));
    scratch.write("self/money/bank.md", format!("A bank in {SECRET}\n"));
    sync(&scratch).succeeds();
    fs::remove_file(scratch.vault.join(PAY)).unwrap();
    sync(&scratch).succeeds();
    scratch.write("self/money/old/card.md", format!("Never committed: {SECRET}\n"));
    scratch.doss(&["forget", "work/pay", "money", "--yes"]).succeeds().says("in the history");
    assert_eq!(status(&scratch), "");
    assert_erased_here(&scratch);
    assert!(!scratch.vault.join("self/money").exists());
}

#[test]
fn a_text_that_was_only_read_or_proposed_and_never_committed_is_forgotten_too() {
    let pair = Pair::new();
    let laptop = &pair.laptop;
    let draft = laptop.vault.join("self/work/draft.md");
    laptop.write("self/work/draft.md", version(0));
    read_pay(laptop);
    fs::rename(&draft, laptop.vault.join(PAY)).unwrap();
    forget(laptop).succeeds().says("self/work/draft.md");
    assert_erased_here(laptop);

    fs::write(&draft, version(1)).unwrap();
    read_pay(laptop);
    fs::remove_file(&draft).unwrap();
    fs::write(laptop.path("text"), version(2)).unwrap();
    let mut remember = laptop.command(&["remember", "work/bonus", "--source", "owner"]);
    run(remember.stdin(fs::File::open(laptop.path("text")).unwrap())).succeeds().says("proposed");
    pair.exchange();
    assert!(traces(laptop, &pair.remote).contains(&SECRET.into()));
    laptop.doss(&["forget", "work/draft", "work/bonus", "--yes"]).succeeds();
    sync(&pair.server).succeeds();
    assert_erased(&pair);
    assert_eq!(reads_of(&pair.server, "work/draft").len(), 2);
}

#[test]
fn a_read_under_a_name_that_no_commit_gave_the_fact_is_forgotten_whoever_else_had_that_name() {
    for earlier in ["nobody", "a deleted fact", "a forgotten fact"] {
        let pair = with_pay();
        let Pair { laptop, server, .. } = &pair;
        if earlier != "nobody" {
            laptop.write("self/work/wage.md", "The old pay scale\n");
            sync(laptop).succeeds();
            fs::remove_file(laptop.vault.join("self/work/wage.md")).unwrap();
        }
        if earlier == "a forgotten fact" {
            laptop.doss(&["forget", "work/wage", "--yes"]).succeeds();
        }
        pair.exchange();
        server.doss(&["mv", "work/pay", "work/wage"]).succeeds();
        read_pay(server);
        server.doss(&["mv", "work/wage", "work/pay"]).succeeds();
        forget(laptop).succeeds();
        sync(server).succeeds();
        pair.exchange();
        assert_erased(&pair);
        assert_eq!(reads_of(laptop, "work/wage").len(), 1, "{earlier}");
    }
}

#[test]
fn the_record_of_an_import_keeps_no_hash_and_the_next_import_leaves_the_note_out() {
    let pair = Pair::new();
    let laptop = &pair.laptop;
    fs::create_dir(laptop.path("app")).unwrap();
    fs::write(laptop.path("app/pay.md"), version(0)).unwrap();
    let import = || laptop.doss(&["import", "app", "--into", "app", "--yes"]).succeeds();
    import();
    laptop.doss(&["forget", "app/pay", "--yes"]).succeeds();
    assert_erased_here(laptop);
    fs::write(laptop.path("app/desk.md"), "By the window\n").unwrap();
    import();
    assert_eq!(
        Vec::from_iter(support::files_in(&laptop.vault.join("self/app")).keys()),
        ["desk.md"]
    );
}

#[test]
fn a_name_that_went_in_an_earlier_commit_than_the_new_one_came_is_forgotten_too() {
    let pair = with_pay();
    pair.laptop.doss(&["mv", "work/pay", "work/wage"]).succeeds();
    // This sends the deletion of the old name alone.
    pair.laptop.doss(&["revoke", PEDRO, "work/wage"]).succeeds();
    pair.laptop.write("self/work/wage.md", version(2));
    pair.exchange();
    pair.laptop.doss(&["forget", "work/wage", "--yes"]).succeeds();
    sync(&pair.server).succeeds();
    assert_erased(&pair);
}

#[test]
fn a_deleted_note_from_the_same_template_is_another_fact() {
    let day = |entry: &str| {
        format!("What am I grateful for today?\nWhat would make today a good day?\n{entry}\n")
    };
    // It went before the forgotten one came, or after, and a third shows the template or none does.
    for (goes_first, has_third) in [(true, true), (false, true), (false, false)] {
        let pair = Pair::new();
        let Pair { laptop, server, .. } = &pair;
        let delete = || fs::remove_file(laptop.vault.join("self/work/monday.md")).unwrap();
        laptop.write("self/work/monday.md", day("A walk by the river with Ana."));
        has_third.then(|| laptop.write("self/work/sunday.md", day("Slept until noon.")));
        pair.exchange();
        goes_first.then(delete);
        sync(laptop).succeeds();
        laptop.write(PAY, day(&format!("The offer from {SECRET} came.")));
        sync(laptop).succeeds();
        (!goes_first).then(delete);
        sync(laptop).succeeds();
        server.write("self/work/monday.md", day("A walk by the river with Ana, and a swim."));
        assert!(!forget(laptop).succeeds().stdout.contains("monday.md:"));
        sync(server).fails_with("conflict in self/work/monday.md");
        assert!(server.read("self/work/monday.md").contains("a swim"));
        assert!(!everything_in(server, &server.vault).contains(SECRET));
    }
}

#[test]
fn both_sides_of_a_conflict_between_a_new_fact_and_a_moved_one_are_forgotten() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    server.doss(&["mv", "work/role", "work/pay"]).succeeds();
    sync(server).succeeds();
    laptop.write(PAY, version(0));
    sync(laptop).fails_with("conflict in self/work/pay.md");
    assert!(laptop.read(PAY).contains(SECRET));
    forget(laptop).succeeds();
    assert!(!everything_in(laptop, &laptop.vault).contains(SECRET));
    assert_eq!(served(laptop), ["profile/address.md"]);
}

const AGENDA: &str = "# One to one\n- Review the action items from the previous meeting\n\
                      - Discuss blockers and what help is needed this week\n";

#[test]
fn a_new_note_from_the_template_of_one_that_went_with_it_is_another_fact() {
    for (has_third, is_forgotten_there) in [(false, false), (false, true), (true, true)] {
        let pair = Pair::new();
        let Pair { laptop, server, .. } = &pair;
        laptop.write(PAY, format!("{AGENDA}Ann is off to {SECRET}.\n"));
        has_third.then(|| laptop.write("self/templates/talk.md", AGENDA));
        pair.exchange();
        fs::remove_file(server.vault.join(PAY)).unwrap();
        server.write("self/work/dan.md", format!("{AGENDA}Dan moves to Oslo in May.\n"));
        is_forgotten_there.then(|| sync(server).succeeds());
        forget(if is_forgotten_there { server } else { laptop }).succeeds();
        sync(server).succeeds();
        sync(laptop).succeeds();
        for device in [laptop, server] {
            assert!(device.read("self/work/dan.md").contains("Oslo"));
            assert!(!everything_in(device, &device.vault).contains(SECRET));
        }
    }
}

#[test]
fn an_edit_does_not_follow_its_note_into_a_new_one_from_the_same_template() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    laptop.write(PAY, format!("{AGENDA}Ann is on a plan.\n"));
    laptop.write("self/work/eve.md", format!("{AGENDA}Eve has a new desk.\n"));
    pair.exchange();
    fs::remove_file(server.vault.join(PAY)).unwrap();
    server.write("self/work/dan.md", format!("{AGENDA}Dan moves to Oslo in May.\n"));
    sync(server).succeeds();
    laptop.write(PAY, format!("Ann goes on Friday.\n{}", laptop.read(PAY)));
    sync(laptop).fails_with("conflict in self/work/pay.md");
    assert!(!laptop.read("self/work/dan.md").contains("Ann"));
}

#[test]
fn an_edit_that_waits_in_a_conflict_with_the_facts_deletion_is_forgotten() {
    let pair = with_pay();
    let Pair { laptop, server, .. } = &pair;
    fs::remove_file(laptop.vault.join(PAY)).unwrap();
    sync(laptop).succeeds();
    server.write(PAY, version(1) + "And a bonus.\n");
    sync(server).fails_with("conflict in self/work/pay.md");
    forget(laptop).succeeds();
    sync(server);
    sync(server).succeeds();
    assert_erased(&pair);
}

#[test]
fn a_new_note_from_the_same_template_is_not_the_edit_that_waits_on_another_device() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    laptop.write("self/work/monday.md", TEMPLATE);
    laptop.write(PAY, format!("{TEMPLATE}My pay is kept in {SECRET}.\n"));
    pair.exchange();
    fs::remove_file(laptop.vault.join(PAY)).unwrap();
    sync(laptop).succeeds();
    server.write(PAY, server.read(PAY) + "And a bonus.\n");
    sync(server).fails_with("conflict in self/work/pay.md");
    sync(laptop).succeeds();
    forget(server).succeeds();
    laptop.write(PAY, format!("{TEMPLATE}I asked for a raise at last.\n"));
    pair.exchange();
    assert_erased(&pair);
    assert!(server.read(PAY).contains("a raise"));
}

#[test]
fn an_edit_that_was_moved_out_of_its_conflict_is_forgotten_with_its_old_name() {
    for is_by_hand in [false, true] {
        let pair = with_pay();
        let Pair { laptop, server, .. } = &pair;
        fs::remove_file(laptop.vault.join(PAY)).unwrap();
        sync(laptop).succeeds();
        let edit = format!("The bank in {SECRET} has closed my account for good.\n");
        server.write(PAY, &edit);
        sync(server).fails_with("conflict in self/work/pay.md");
        if is_by_hand {
            fs::remove_file(server.vault.join(PAY)).unwrap();
        } else {
            server.doss(&["mv", "work/pay", "work/wage"]).succeeds();
        }
        server.write("self/work/wage.md", if is_by_hand { &edit } else { "Ask me\n" });
        server.doss(&["forget", "work/wage", "--yes"]).succeeds();
        sync(laptop).succeeds();
        assert_erased(&pair);
    }
}

#[test]
fn a_fact_that_waits_under_a_new_name_on_another_device_is_erased_there() {
    let pair = with_pay();
    let Pair { laptop, server, .. } = &pair;
    laptop.write(PAY, version(2));
    sync(laptop).succeeds();
    server.write(PAY, version(3));
    sync(server).fails_with("conflict in self/work/pay.md");
    server.doss(&["mv", "work/pay", "work/wage"]).succeeds();
    forget(laptop).succeeds();
    sync(server);
    sync(server).succeeds();
    assert_erased(&pair);
}

#[test]
fn a_fact_that_was_moved_out_of_self_is_forgotten_by_the_name_that_the_refusal_gives() {
    let pair = with_pay();
    let Pair { laptop, server, .. } = &pair;
    laptop.write("self/notes/plans.md", "A fact\n");
    laptop.write("notes/plans.md", "A note\n");
    git(laptop, &["mv", PAY, "notes/pay.md"]);
    pair.exchange();
    forget(laptop).fails_with("moved to notes/pay.md");
    laptop.doss(&["forget", "notes/pay.md", "notes/plans", "--yes"]).succeeds();
    sync(server).succeeds();
    assert_erased(&pair);
    assert!(!server.vault.join("self/notes/plans.md").exists());
    assert_eq!(server.read("notes/plans.md"), "A note\n");
}

#[test]
fn an_unsynced_note_is_held_for_a_forgotten_text_and_not_for_its_template() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    let secret = format!("Saw the doctor in {SECRET} about my heart.\n");
    laptop.write("self/work/monday.md", TEMPLATE);
    laptop.write(PAY, format!("{TEMPLATE}{secret}"));
    pair.exchange();
    server.write("self/work/tuesday.md", format!("{TEMPLATE}Bought a bike.\n"));
    server.write("self/work/copy.md", format!("{TEMPLATE}{secret}Again.\n"));
    forget(laptop).succeeds();
    sync(server).succeeds();
    assert_eq!(server.held(), ["work/copy"]);
    assert!(served_text(server).contains("a bike"));
}

#[test]
fn an_edit_that_could_not_follow_a_move_is_not_forgotten_without_the_earlier_versions() {
    let pair = with_pay();
    let Pair { laptop, server, .. } = &pair;
    laptop.doss(&["mv", "work/pay", "work/wage"]).succeeds();
    laptop.write("self/work/wage.md", "Ask me\n");
    sync(laptop).succeeds();
    server.write("self/work/wage.md", "Ask my manager\n");
    server.write(PAY, version(1) + "<<<<<<< mine\n");
    sync(server).exits(1);
    forget(server).fails_with("also at self/work/wage.md");
    server.doss(&["forget", "work/pay", "work/wage", "--yes"]).succeeds();
    sync(laptop).succeeds();
    assert_erased(&pair);
}

#[test]
fn a_move_that_waited_is_followed_by_its_record_however_the_fact_was_reworded() {
    for is_mended in [false, true] {
        let pair = with_pay();
        let Pair { laptop, server, .. } = &pair;
        laptop.doss(&["mv", "work/pay", "work/wage"]).succeeds();
        laptop.write("self/work/wage.md", "<<<<<<< mine\nEnough to live on\n");
        sync(laptop).exits(1);
        assert_eq!([PAY, "self/work/wage.md"].map(|path| pair.pushed(path)), [None, None]);
        laptop.doss(&["mv", "work/wage", "work/income"]).succeeds();
        if is_mended {
            laptop.write("self/work/income.md", "Enough to live on\n");
            pair.exchange();
        }
        laptop.doss(&["forget", "work/income", "--yes"]).says(PAY).succeeds();
        sync(server).succeeds();
        assert_erased(&pair);
    }
}

#[test]
fn a_note_that_took_the_facts_name_in_the_same_commit_is_another_fact() {
    const OTHER: &str = "An unrelated note on gardening\n";
    for is_moved_offline in [false, true] {
        let pair = with_pay();
        pair.server.doss(&["mv", "work/pay", "work/old"]).succeeds();
        pair.server.write(PAY, OTHER);
        if is_moved_offline {
            forget(&pair.laptop).succeeds();
        } else {
            sync(&pair.server).succeeds();
            forget(&pair.laptop).fails_with("given its name to another");
            pair.laptop.doss(&["forget", "work/old", "--yes"]).succeeds();
        }
        sync(&pair.server).succeeds();
        sync(&pair.laptop).succeeds();
        assert_erased(&pair);
        assert_eq!(pair.laptop.read(PAY), OTHER);
    }
}

#[test]
fn a_fact_that_was_moved_offline_onto_the_forgotten_ones_name_stays() {
    let pair = with_pay();
    let role = pair.server.read(ROLE);
    fs::remove_file(pair.server.vault.join(PAY)).unwrap();
    pair.server.doss(&["mv", "work/role", "work/pay"]).succeeds();
    forget(&pair.laptop).succeeds();
    sync(&pair.server).succeeds();
    sync(&pair.laptop).succeeds();
    assert_eq!(traces(&pair.laptop, &pair.remote), [""; 0]);
    assert_eq!(pair.laptop.read(PAY), role);
}

#[test]
fn a_note_that_was_written_offline_over_the_forgotten_one_is_kept_as_a_copy() {
    const NOTE: &str = "Marathon training starts on Sunday\n";
    const COPY: &str = "self/work/recovered.md (conflicted copy 1)";
    for is_pushed in [false, true] {
        let pair = with_pay();
        let Pair { laptop, server, remote, .. } = &pair;
        let away = remote.with_extension("away");
        fs::rename(remote, &away).unwrap();
        forget(laptop).exits(1);
        fs::rename(&away, remote).unwrap();
        // Commits are told apart by their time, in seconds.
        std::thread::sleep(std::time::Duration::from_secs(1));
        server.write(PAY, NOTE);
        if is_pushed {
            sync(server).succeeds();
        }
        sync(laptop).succeeds();
        sync(server).says("held another text here");
        pair.exchange();
        assert_erased(&pair);
        assert_eq!(server.read(COPY), NOTE);
    }
}

#[test]
fn a_conflict_that_has_one_line_of_the_fact_goes_though_the_fact_was_deleted_meanwhile() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    let text = |first: &str, last: &str| format!("{first}\n\n## Where\n\n{last}\n");
    let terms = "It is paid monthly and in arrears, and is reviewed in the spring of each year.\n\n\
                 The bonus depends on what the whole firm earns, and comes with the December pay.";
    laptop.write(PAY, text(terms, "In a bank"));
    pair.exchange();
    laptop.write(PAY, text(terms, &format!("It is kept in {SECRET}")));
    sync(laptop).succeeds();
    server.write(PAY, text("Ask me", "Nowhere"));
    (0..2).for_each(|_| _ = sync(server).exits(1));
    sync(laptop).succeeds();
    fs::remove_file(laptop.vault.join(PAY)).unwrap();
    sync(laptop).succeeds();
    sync(server).exits(1);
    assert!(server.read(PAY).contains(SECRET));
    forget(laptop).succeeds();
    sync(server);
    assert_erased(&pair);
}

#[test]
fn a_text_that_replaced_another_before_the_forget_is_not_kept() {
    let pair = Pair::new();
    for text in ["Marathon training starts on Sunday\n".into(), version(0)] {
        pair.laptop.write(PAY, text);
        pair.exchange();
    }
    forget(&pair.laptop).succeeds();
    assert_eq!(sync(&pair.server).succeeds().warnings(), "");
    assert_erased(&pair);
}

#[test]
fn other_facts_that_had_its_names_stay_and_so_does_a_new_one() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    let inbox = "self/work/inbox.md";
    for (text, name) in
        [("Buy stamps and string\n".to_owned(), "work/errands"), (version(0), "work/pay")]
    {
        laptop.write(inbox, text);
        sync(laptop).succeeds();
        laptop.doss(&["mv", "work/inbox", name]).succeeds();
        pair.exchange();
    }
    laptop.doss(&["forget", "work/inbox", "--yes"]).fails_with("no fact is named work/inbox");
    server.write(inbox, "Written offline\n");
    forget(laptop).succeeds();
    laptop.write(PAY, "Not disclosed\n");
    assert!(served_text(laptop).contains("Not disclosed"));
    pair.exchange();
    pair.exchange();
    assert_eq!(reads_of(server, "work/pay")[0]["sha256"].as_str().map(str::len), Some(64));
    assert_erased(&pair);
    assert_eq!(laptop.read(inbox), "Written offline\n");
    assert_eq!(server.read(PAY), "Not disclosed\n");
    assert!(git(server, &["log", "-p", "--", inbox]).contains("+Buy stamps"));
}

#[test]
fn a_device_that_was_offline_brings_nothing_back_and_keeps_its_other_work() {
    let pair = with_pay();
    let Pair { laptop, server, .. } = &pair;
    git(server, &["tag", "-a", "before", "-m", "A tag"]);
    git(server, &["branch", "ideas"]);
    server.write(PAY, version(2));
    server.write(ROLE, "Engineer, stashed\n");
    git(server, &["stash"]);
    server.write("notes/one.md", "First\n");
    server.commit("My first note");
    server.write("notes/one.md", "Second\n");
    server.write(PAY, version(3));
    read_pay(server);
    server.doss(&["mv", "work/pay", "work/wage"]).succeeds();
    read_pay(server);
    server.write("policy.yaml", policy(&REVOKED));

    forget(laptop).succeeds();
    assert_eq!(sync(server).succeeds().warnings(), "");
    sync(laptop).succeeds();
    assert_erased(&pair);
    assert_eq!(served(laptop), ["work/role.md"]);
    assert_eq!(laptop.read("notes/one.md"), "Second\n");
    assert!(git(laptop, &["log", "-p", "--grep=My first note"]).contains("+First"));
    assert_eq!((reads_of(laptop, "work/pay").len(), reads_of(laptop, "work/wage").len()), (3, 1));
    assert!(git(server, &["stash", "show", "-p"]).contains("+Engineer, stashed"));
    for name in ["before", "ideas"] {
        git(server, &["merge-base", "--is-ancestor", name, "origin/main"]);
    }
}

#[test]
fn a_forget_with_no_network_holds_here_and_takes_in_what_others_pushed_meanwhile() {
    let pair = with_pay();
    let Pair { laptop, server, .. } = &pair;
    pair.set_reachable(false);
    forget(laptop).fails_with("erased here, but the remote");
    assert_erased_here(laptop);
    pair.set_reachable(true);
    server.write(PAY, version(2));
    server.write("notes/meanwhile.md", "Kept\n");
    read_pay(server);
    sync(server).succeeds();
    git(server, &["push", "-q", "origin", "HEAD:refs/heads/backup", "HEAD:refs/tags/v1"]);
    pair.exchange();
    assert_erased(&pair);
    assert_eq!(laptop.read("notes/meanwhile.md"), "Kept\n");
    assert_eq!(reads_of(laptop, "work/pay").len(), 3);
    assert!(git(laptop, &["show", "origin/backup:notes/meanwhile.md"]).contains("Kept"));
}

#[test]
fn a_remote_that_refuses_the_rewrite_is_named_and_still_carries_every_narrowing() {
    let pair = with_pay();
    let Pair { laptop, server, .. } = &pair;
    let allow = |value| {
        let remote = pair.remote.to_str().unwrap();
        git(laptop, &["--git-dir", remote, "config", "receive.denyNonFastForwards", value]);
    };
    allow("true");
    forget(laptop).fails_with("allow force pushes");
    assert_eq!(pair.pushed(PAY), None);
    laptop.write("policy.yaml", policy(&REVOKED));
    sync(laptop).fails_with("allow force pushes");
    sync(server).fails_with("allow force pushes");
    assert_eq!(served(server), ["work/role.md"]);
    allow("false");
    pair.exchange();
    sync(laptop).succeeds();
    assert_erased(&pair);
    assert_eq!(reads_of(laptop, "work/pay").len(), 2);
}

#[test]
fn a_history_that_plain_git_merges_back_in_is_erased_again() {
    let pair = with_pay();
    let Pair { laptop, server, .. } = &pair;
    forget(laptop).succeeds();
    git(server, &["pull", "-q", "--no-rebase", "--no-edit", "-Xours"]);
    git(server, &["push", "-q"]);
    assert!(pair.pushed(PAY).is_some());
    pair.exchange();
    assert_erased(&pair);
}

#[test]
fn an_old_history_that_is_forced_onto_the_remote_is_erased_again() {
    let pair = with_pay();
    forget(&pair.laptop).succeeds();
    git(&pair.server, &["push", "-q", "--force"]);
    assert!(pair.pushed(PAY).is_some());
    pair.exchange();
    assert_erased(&pair);
}

#[test]
fn a_running_server_erases_it_by_itself() {
    let pair = with_pay();
    let server = pair.server.serve(&["--sync-every", "100ms"]);
    let mut pedro = server.caller(&pair.server.token(&["--for", PEDRO])).client();
    assert!(pedro.read("work/pay").is_some());
    forget(&pair.laptop).succeeds();
    support::eventually("it has arrived, and is done", || {
        !pair.laptop.doss(&["devices"]).stdout.contains("lacks")
            && !pair.server.vault.join("local/forget.unfinished").exists()
    });
    assert!(pedro.read("work/pay").is_none() && pedro.read("work/role").is_some());
    drop(server);
    assert_erased(&pair);
}

#[test]
fn a_held_copy_stays_held_once_its_origin_is_forgotten() {
    let pair = with_pay();
    let Pair { laptop, server, .. } = &pair;
    laptop.doss(&["revoke", PEDRO, "work/pay"]).succeeds();
    sync(server).succeeds();
    laptop.write("self/work/here.md", version(1));
    server.write("self/work/there.md", version(0));
    forget(laptop).succeeds().says("will stay:\n  self/work/here.md");
    server.doss(&["devices"]).succeeds();
    assert!(!server.vault.join(PAY).exists());
    for _ in 0..2 {
        for device in [laptop, server] {
            assert_eq!(served(device), ["profile/address.md", "work/role.md"]);
            sync(device).succeeds();
        }
    }
    assert_eq!(laptop.read("self/work/there.md"), version(0));
}

#[test]
fn a_held_fact_that_took_the_name_elsewhere_stays_held_and_so_does_a_copy_made_there() {
    const HIDDEN: &str = "I live in the third house past the old mill, by the river";
    for is_pushed in [false, true] {
        let pair = with_pay();
        let Pair { laptop, server, .. } = &pair;
        server.doss(&["mv", "work/pay", "work/wage"]).succeeds();
        server.write(ADDRESS, fact("Toronto", HIDDEN));
        server.write("self/work/copy.md", version(1).replace(SECRET, "a bank"));
        pair.set_reachable(false);
        sync(server).fails_with("cannot reach");
        server.write(PAY, HIDDEN);
        // This records the hold.
        sync(server).fails_with("cannot reach");
        forget(laptop).fails_with("erased here");
        pair.set_reachable(true);
        assert_eq!(server.held(), ["work/pay"]);
        if is_pushed {
            sync(server).succeeds();
        }
        pair.exchange();
        sync(laptop).succeeds();
        assert_erased(&pair);
        for device in [laptop, server] {
            assert_eq!(served(device), ["profile/address.md", "work/role.md"]);
        }
        laptop.approve("work/pay");
        pair.exchange();
        assert!(served_text(server).contains("old mill"));
    }
}

#[test]
fn a_device_that_is_too_old_to_follow_stops_a_forget() {
    let pair = formats::with_old_server("format: 2\n");
    pair.laptop.doss(&["forget", "work/role", "--yes"]).fails_with("too old to forget");
    assert!(pair.laptop.vault.join(ROLE).exists());
}

#[test]
#[cfg(target_os = "linux")]
fn a_kill_at_any_step_is_finished_by_the_next_sync() {
    require!(support::has_program("strace"), "strace");
    let (mut random, mut interrupted) = (support::random(), 0);
    for round in 0..support::rounds(2) {
        let pair = with_pay();
        // Each step that shows is a rename or a removal.
        let calls = "?rename,?renameat,?renameat2,?unlinkat";
        let mut killed = |device: &Scratch, command: &[&str]| {
            let inject = format!("inject={calls}:signal=KILL:when={}", random.usize(1..14));
            let mut strace = device.program("strace");
            strace.args(["-o", "/dev/null", "-e", &inject, env!("CARGO_BIN_EXE_doss")]);
            println!("round {round}: {command:?} with {inject}");
            interrupted += usize::from(run(strace.args(command)).code != Some(0));
        };
        killed(&pair.laptop, &["forget", "work/pay", "--yes"]);
        sync(&pair.laptop).succeeds();
        // Before its first step, nothing has begun.
        if pair.laptop.vault.join(PAY).exists() {
            assert_eq!(pair.pushed(PAY), Some(version(1)));
            forget(&pair.laptop).succeeds();
        }
        pair.server.write("notes/a.md", "Kept\n");
        killed(&pair.server, &["sync"]);
        sync(&pair.server).succeeds();
        sync(&pair.laptop).succeeds();
        assert_erased(&pair);
        assert_eq!(pair.laptop.read("notes/a.md"), "Kept\n");
        assert_eq!(reads_of(&pair.laptop, "work/pay").len(), 2);
    }
    assert!(interrupted > 0, "no kill came in time");
}

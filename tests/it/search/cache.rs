//! `local/search/`: it saves work, and nothing that happens to it changes an answer.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use super::topics;
use crate::mcp::vault;
use crate::support::{Scratch, eventually, fact, policy};

const INDEX: &str = "local/search/index";
const NOTHING: [&str; 0] = [];

fn index(scratch: &Scratch) -> String {
    String::from_utf8_lossy(&fs::read(scratch.vault.join(INDEX)).unwrap_or_default()).into_owned()
}

/// Searches until every fact is old enough to be taken from the cache, which then stays as it is.
fn settle(scratch: &Scratch) {
    std::thread::sleep(std::time::Duration::from_millis(30));
    eventually("the index holds still", || {
        let before = index(scratch);
        scratch.finds("zebra");
        !before.is_empty() && index(scratch) == before
    });
}

#[test]
fn the_cache_is_private_holds_no_words_and_is_not_committed() {
    let scratch = vault();
    scratch.commit("facts");
    fs::remove_file(scratch.vault.join(".gitignore")).unwrap();
    settle(&scratch);
    let mode = |path| fs::metadata(scratch.vault.join(path)).unwrap().mode() & 0o777;
    assert_eq!([mode("local/search"), mode(INDEX)], [0o700, 0o600]);
    let held = index(&scratch).to_lowercase();
    assert!(
        held.contains("profile/address") && !held.contains("lisbon") && !held.contains("salary")
    );
    assert!(!scratch.git(&["status", "--porcelain", "-uall"]).stdout.contains("local/search"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_repeated_search_opens_only_the_facts_that_it_returns() {
    require!(crate::support::has_program("strace"), "strace");
    let scratch = vault();
    scratch.write("self/profile/tea.md", "Green.\n");
    settle(&scratch);
    let mut strace = scratch.program("strace");
    strace.args(["-f", "-e", "trace=openat,openat2", env!("CARGO_BIN_EXE_doss")]);
    strace.args(["context", "--for", crate::support::PEDRO, "black"]);
    let opened = crate::support::run(&mut strace).succeeds().stderr;
    assert!(opened.contains("coffee.md") && !opened.contains("tea.md"), "{opened}");
}

#[test]
fn a_damaged_or_deleted_cache_changes_no_answer_and_is_made_anew() {
    let scratch = vault();
    settle(&scratch);
    let (path, expected) = (scratch.vault.join(INDEX), scratch.results("lisbon coffee"));
    assert_eq!(topics(&expected).len(), 2);
    let (whole, elsewhere) = (fs::read(&path).unwrap(), scratch.path("elsewhere"));
    let mut flipped = whole.clone();
    flipped[whole.len() - 5] ^= 1;
    let newer = [b"doss search index 999\n", &whole[20..]].concat();
    let remove_all = || fs::remove_dir_all(scratch.vault.join("local/search")).unwrap();
    let harms: [&dyn Fn(); 7] = [
        &|| scratch.write(INDEX, &flipped),
        &|| scratch.write(INDEX, &whole[..whole.len() / 2]),
        &|| scratch.write(INDEX, ""),
        &|| scratch.write(INDEX, &newer),
        &remove_all,
        &|| (remove_all(), scratch.write("local/search", "in the way")).1,
        &|| fs::remove_file(&path).and_then(|()| symlink(&elsewhere, &path)).unwrap(),
    ];
    for harm in harms {
        harm();
        assert_eq!(scratch.results("lisbon coffee"), expected);
        assert_eq!(fs::read(&path).unwrap().len(), whole.len());
    }
    assert!(!elsewhere.exists());
}

#[test]
fn the_next_search_obeys_every_change_to_a_cached_fact() {
    let scratch = vault();
    let coffee = scratch.vault.join("self/profile/coffee.md");
    settle(&scratch);
    let modified = fs::metadata(&coffee).unwrap().modified().unwrap();
    fs::write(&coffee, "White, at the café.\n").unwrap();
    fs::File::options().write(true).open(&coffee).unwrap().set_modified(modified).unwrap();
    assert_eq!(scratch.finds("white"), ["profile/coffee"]);
    assert_eq!(scratch.finds("black"), NOTHING);

    scratch.write("policy.yaml", policy(&["profile: full"]) + "reading:\n  comments: show\n");
    scratch.write("self/profile/coffee.md", "White. %% Decaf. %%\n");
    settle(&scratch);
    assert_eq!(scratch.finds("decaf"), ["profile/coffee"]);
    scratch.write("policy.yaml", policy(&["profile: full"]));
    assert_eq!(scratch.finds("decaf rua"), ["profile/address"]);
    scratch.write("policy.yaml", policy(&["profile/address: rough"]));
    assert_eq!(scratch.finds("white rua"), NOTHING);
    assert_eq!(scratch.finds("white lisbon"), ["profile/address"]);
}

#[test]
fn a_fact_that_keeps_its_text_but_is_no_longer_served_moves_no_score() {
    let scratch = vault();
    let before = scratch.results("lisbon");
    scratch.write("self/profile/trip.md", "Lisbon in May.\n");
    settle(&scratch);
    assert_ne!(scratch.results("lisbon"), before);
    scratch.write("self/profile/trip.md", "---\nstatus: suggested\n---\nLisbon in May.\n");
    settle(&scratch);
    assert_eq!(scratch.results("lisbon"), before);
}

#[test]
fn text_that_left_the_vault_leaves_the_cache_whoever_searches() {
    let scratch = vault();
    scratch.write("self/profile/diary.md", "Rain.\n");
    settle(&scratch);
    assert!(["coffee", "diary"].iter().all(|name| index(&scratch).contains(name)));
    scratch.write("local/search/.doss-0.tmp", "the draft of a process that was killed");
    fs::remove_file(scratch.vault.join("self/profile/coffee.md")).unwrap();
    scratch.write("self/profile/diary.md", "Sun.\n");
    scratch.write("self/profile/address.md", fact("Lisbon", "Another street"));
    scratch.doss(&["context", "--for", "kordi:stranger", "rain"]).succeeds();
    let held = index(&scratch);
    assert!(held.contains("address") && !held.contains("coffee") && !held.contains("diary"));
    assert!(!scratch.vault.join("local/search/.doss-0.tmp").exists());
}

#[test]
fn a_warm_server_obeys_each_change_at_its_next_search() {
    let scratch = vault();
    let mut client = scratch.mcp(&[]);
    let changes: [(&dyn Fn(), &[&str]); 5] = [
        (&|| {}, &[]),
        (&|| scratch.write("self/profile/pet.md", "A zebra.\n"), &["profile/pet"]),
        (&|| scratch.write("self/profile/pet.md", "A horse.\n"), &[]),
        (&|| scratch.write("self/work/logo.md", "Striped like a zebra, in blue.\n"), &[]),
        (&|| scratch.write("policy.yaml", policy(&["work: full"])), &["work/logo"]),
    ];
    for (change, expected) in changes {
        change();
        // The later ones find the view unchanged.
        (0..3).for_each(|_| assert_eq!(topics(&client.results("zebra")), expected));
    }
}

#[test]
fn people_who_share_a_server_never_share_a_view() {
    let scratch = vault();
    let (server, token) = (scratch.serve(&[]), scratch.token(&["--platform", "kordi"]));
    let pedro = server.caller(&token).speaking_for(crate::support::PEDRO);
    let mut others = [
        pedro.with("Doss-With", "kordi:stranger").client(),
        server.caller(&token).speaking_for("kordi:stranger").client(),
    ];
    let mut pedro = pedro.client();
    for _ in 0..3 {
        assert_eq!(topics(&pedro.results("black")), ["profile/coffee"]);
        others.iter_mut().for_each(|other| assert_eq!(topics(&other.results("black")), NOTHING));
    }
}

#[test]
fn a_server_drops_what_left_the_vault_without_being_asked() {
    let scratch = vault();
    let mut client = scratch.mcp(&[]);
    assert_eq!(topics(&client.results("black")), ["profile/coffee"]);
    eventually("the index is saved", || index(&scratch).contains("coffee"));
    fs::remove_file(scratch.vault.join("self/profile/coffee.md")).unwrap();
    eventually("the fact leaves the index", || !index(&scratch).contains("coffee"));
    assert!(index(&scratch).contains("address"));
}

#[cfg(target_os = "linux")]
#[test]
fn the_owners_search_for_a_request_finds_hidden_facts_and_moves_no_requesters_score() {
    require!(crate::support::has_program("script"), "script");
    let scratch = vault();
    let before = scratch.results("lisbon salary");
    scratch.doss(&["requests", "add", "--for", crate::support::PEDRO, "the salary"]).succeeds();
    let command = format!("{} requests", env!("CARGO_BIN_EXE_doss"));
    let ran = crate::support::run(scratch.program("script").args(["-qec", &command, "/dev/null"]));
    ran.succeeds().says("best matches: work/salary");
    assert!(!scratch.doss(&["requests"]).says("the salary").stdout.contains("work/salary"));
    assert_eq!(scratch.results("lisbon salary"), before);
    assert!(scratch.ledger().iter().all(|line| line["shared"] == "profile/address"));
}

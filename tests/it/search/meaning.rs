//! Search with the real model.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{MODEL, models, topics};
use crate::support::{DEADLINE, PEDRO, Scratch, fact, json_file, policy, random, rounds};

const RULES: [&str; 3] = ["profile: full", "profile/address: rough", "notes: full"];
const HOME: &str = "where does he live";

fn with_model(rules: &[&str]) -> Scratch {
    let scratch = Scratch::with_rules(rules);
    let data = scratch.home.join(".local/share/doss");
    fs::create_dir_all(&data).unwrap();
    std::os::unix::fs::symlink(models(), data.join("models")).unwrap();
    scratch
}

fn vault() -> Scratch {
    let scratch = with_model(&RULES);
    scratch.write("self/profile/address.md", fact("Toronto", "12 King Street"));
    scratch.write("self/profile/diet.md", "He is vegetarian.\n");
    scratch.write("self/profile/pets.md", "A beagle called Biscuit.\n");
    scratch.write("self/work/salary.md", "90000\n");
    scratch
}

#[test]
fn a_question_finds_the_fact_that_answers_it_and_records_no_other() {
    require!(models().exists(), MODEL);
    let scratch = vault();
    let found = scratch.results(HOME);
    assert_eq!(topics(&found), ["profile/address"]);
    let mut client = scratch.mcp(&[]);
    assert_eq!(client.results(HOME), found);
    assert_eq!(topics(&client.results("how do I sort a list in python")), [""; 0]);
    assert!(scratch.ledger().iter().all(|line| line["shared"] == "profile/address"));

    scratch.write("self/profile/car.md", "A blue Subaru.\n");
    assert_eq!(topics(&client.results("which vehicle"))[0], "profile/car");
    scratch.write("policy.yaml", policy(&["profile: full", "profile/car: no"]));
    assert!(!topics(&client.results("which vehicle")).contains(&"profile/car".into()));
}

#[test]
fn a_greeting_discloses_nothing_and_another_script_is_not_near_every_question() {
    require!(models().exists(), MODEL);
    let scratch = vault();
    scratch.write("policy.yaml", policy(&["'*': full"]));
    scratch.write("self/健康/过敏.md", "她对花生过敏。\n");
    let mut client = scratch.mcp(&[]);
    assert_eq!(topics(&client.results("花生")), ["健康/过敏"]);
    assert_eq!(topics(&client.results("hello")), [""; 0]);
    assert!(!topics(&client.results("dog")).contains(&"健康/过敏".into()));
}

#[test]
fn passages_names_numbers_and_other_scripts_are_found() {
    require!(models().exists(), MODEL);
    let scratch = vault();
    let filler =
        "The meeting covered the budget, and nothing was decided in the end.\n\n".repeat(4);
    let needle = "The dentist pulled a wisdom tooth and prescribed antibiotics.\n\n";
    scratch.write("self/notes/a.md", [&filler, &filler, &filler, needle, &filler].concat());
    scratch.write("self/notes/b.md", "Locker 4471, shared with Zbigniew.\n");
    scratch.write("self/notes/c.md", "我对花生过敏\n");
    scratch.write("self/notes/d.md", "Пьёт только чай.\n");
    let mut client = scratch.mcp(&[]);
    for (query, topic) in [
        ("any oral surgery", "notes/a"),
        ("4471", "notes/b"),
        ("draft a long and friendly wedding invitation letter to Zbigniew", "notes/b"),
        ("他吃花生吗", "notes/c"),
        ("чай", "notes/d"),
    ] {
        assert!(topics(&client.results(query)).contains(&topic.into()), "{query}");
    }
    let found = client.results("any oral surgery");
    assert_eq!([&found[0]["text"], &found[0]["part"]], [&Value::from(needle), &true.into()]);
    for query in ["9902", "汽车", "машина"] {
        assert_eq!(topics(&client.results(query)), [""; 0], "{query}");
    }
}

#[test]
fn the_model_adds_no_other_date_or_number() {
    require!(models().exists(), MODEL);
    super::words::check_queries(&with_model(&["'*': full"]));
}

/// G4, on a warm server and for a command that starts with no cache.
#[test]
fn changing_what_is_hidden_moves_no_result_or_score() {
    require!(models().exists(), MODEL);
    let (scratch, mut random) = (vault(), random());
    let rules = policy(&RULES).replace("groups:\n", "groups:\n  boss: [k:x]\n")
        + "  boss:\n    work: full\n    profile: full\n";
    scratch.write("policy.yaml", rules + "reading:\n  comments: hide\n");
    let query = "does he live in Toronto with a dog";
    let (mut client, mut other) = (scratch.mcp(&[]), scratch.mcp(&["--for", "k:x"]));
    let before = client.results(query);
    assert!(topics(&before).len() > 1, "{before}");
    for round in 0..rounds(10) {
        let words = ["Toronto", "dog", "lives", "house", "SECRET"];
        let secret =
            Vec::from_iter((0..random.usize(1..9)).map(|_| words[random.usize(..5)])).join(" ");
        match round % 5 {
            0 => scratch.write("self/profile/address.md", fact("Toronto", &secret)),
            1 => scratch.write(&format!("self/work/{round}.md"), secret),
            2 => scratch
                .write("self/profile/guess.md", format!("---\nstatus: suggested\n---\n{secret}")),
            3 => scratch.write("self/profile/pets.md", fact(&secret, "A beagle called Biscuit.")),
            _ => scratch.write("self/profile/diet.md", format!("He is %%{secret}%%vegetarian.\n")),
        }
        assert_ne!(other.results(query), before);
        assert_eq!(client.results(query), before, "round {round}");
    }
    assert_eq!(scratch.results(query), before);
    drop((client, other));
    fs::remove_dir_all(scratch.vault.join("local/search")).unwrap();
    assert_eq!(scratch.results(query), before);
}

#[test]
fn a_server_answers_by_words_until_the_view_is_indexed() {
    require!(models().exists(), MODEL);
    let scratch = vault();
    let mut client = scratch.mcp(&[]);
    assert_eq!(topics(&client.results(HOME)), ["profile/address"]);
    // More than a search reads on its own. Hidden ones must not send it back to words.
    let long_note = "The tyres were checked and found in good order.\n\n".repeat(34);
    scratch.write("self/work/log.md", &long_note);
    assert_eq!(topics(&client.results(HOME)), ["profile/address"]);
    scratch.write("self/notes/log.md", &long_note);
    assert_eq!(topics(&client.results("does he live with Biscuit")), ["profile/pets"]);
    // Longer than `eventually` allows: a debug build of the model is slow on a busy machine.
    let started = Instant::now();
    while topics(&client.results(HOME)) != ["profile/address"] {
        assert!(started.elapsed() < 3 * DEADLINE, "meaning does not count again");
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_search_opens_no_network_socket() {
    require!(models().exists(), MODEL);
    require!(crate::support::has_program("strace"), "strace");
    let scratch = vault();
    let mut strace = scratch.program("strace");
    strace.args([
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=socket,openat,openat2",
        env!("CARGO_BIN_EXE_doss"),
    ]);
    let ran = crate::support::run(strace.args(["context", "--for", PEDRO, HOME])).says("Toronto");
    assert!(ran.stderr.contains(".onnx") && !ran.stderr.contains("AF_INET"), "{ran:?}");
}

/// For each question of a set, the topics that came back and the right ones.
fn ask_all(set: &str) -> Vec<(Vec<String>, Vec<Value>)> {
    let mut answers = Vec::new();
    for vault in
        json_file(format!("{}/tests/recall/{set}", env!("CARGO_MANIFEST_DIR"))).as_array().unwrap()
    {
        let scratch = with_model(&["\"*\": full"]);
        for (topic, text) in vault["facts"].as_object().unwrap() {
            scratch.write(&format!("self/{topic}.md"), text.as_str().unwrap());
        }
        let mut client = scratch.mcp(&[]);
        for asked in vault["questions"].as_array().unwrap() {
            let found = topics(&client.results(asked["question"].as_str().unwrap()));
            answers.push((found, asked["topics"].as_array().unwrap().clone()));
        }
    }
    answers
}

#[test]
fn everyday_questions_are_answered_with_few_facts_and_others_mostly_with_none() {
    require!(models().exists(), MODEL);
    let long = std::env::var_os("DOSS_TEST_LONG").is_some();
    for set in ["everyday.json"].into_iter().chain(long.then_some("development.json")) {
        let (answerable, others): (Vec<_>, Vec<_>) =
            ask_all(set).into_iter().partition(|(_, right)| !right.is_empty());
        let is_hit = |(found, right): &&(Vec<String>, Vec<Value>)| {
            found.iter().take(3).any(|it| right.contains(&it.as_str().into()))
        };
        let hits = answerable.iter().filter(is_hit).count();
        let disclosed: usize = answerable.iter().map(|(found, _)| found.len()).sum();
        let silent = others.iter().filter(|(found, _)| found.is_empty()).count();
        let (asked, unanswerable) = (answerable.len(), others.len());
        println!(
            "{set}: {hits} of {asked} with {disclosed} facts; {silent} of {unanswerable} silent"
        );
        assert!(
            hits * 10 >= asked * 9 && disclosed <= asked * 3 && silent * 10 >= unanswerable * 8
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn first_indexing_shows_progress_on_a_terminal() {
    require!(models().exists(), MODEL);
    require!(crate::support::has_program("script"), "script");
    let scratch = vault();
    (0..8).for_each(|day| {
        scratch.write(&format!("self/notes/{day}.md"), "Rain all day. ".repeat(20))
    });
    let command = format!("{} context --for {PEDRO} city", env!("CARGO_BIN_EXE_doss"));
    let ran = crate::support::run(scratch.program("script").args(["-qec", &command, "/dev/null"]));
    ran.succeeds().says("indexing: 0 of 11 facts").says("Toronto");
}

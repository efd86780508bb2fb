//! The owner's assistant: `mcp --owner`, `context --owner` and `doss remember`.

mod checkpoints;
mod connect;
mod proposals;
mod recall;
mod writers;

use std::fs::{self, File};
use std::path::Path;

use serde_json::{Value, json};

use crate::mcp_client::Client;
use crate::review::vault;
use crate::support::{PEDRO, Ran, Scratch, has_program, run};

pub fn assistant(scratch: &Scratch) -> Client {
    scratch.mcp(&["--owner", "--write"])
}

#[track_caller]
pub fn remember(scratch: &Scratch, text: &str, words: &[&str]) -> Ran {
    fs::write(scratch.path("text"), text).unwrap();
    let mut command = scratch.command(&[&["remember"], words].concat());
    run(command.stdin(File::open(scratch.path("text")).unwrap()))
}

#[track_caller]
fn history(scratch: &Scratch, topic: &str, keys: &[&str]) -> Value {
    let versions = scratch.doss(&["history", topic, "--json"]).succeeds().json();
    let row = |version: &Value| Value::from_iter(keys.iter().map(|key| version[key].clone()));
    versions.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_write_that_nobody_else_could_read_is_saved_and_every_version_is_in_the_history() {
    let scratch = vault();
    scratch.write("self/Health/Diet.md", "---\ntags: [food]\n---\nEats anything.\n");
    let mut client = assistant(&scratch);
    let said =
        json!({"topic": "health/diet", "text": "Vegan.", "source": "owner", "evidence": "lunch"});
    for _ in 0..2 {
        let answer = client.data("remember", said.clone());
        assert_eq!(json!([answer["status"], answer["readers"]]), json!(["saved", []]));
    }
    let file = "---\ntags: [food]\nsource: owner\nevidence: \"lunch\"\n---\nVegan.\n";
    assert_eq!(scratch.read("self/Health/Diet.md"), file);
    remember(&scratch, "Eats fish.\r\n", &["health/diet", "--source", "inferred"]).succeeds();
    assert!(scratch.read("self/Health/Diet.md").contains("source: inferred\nstatus: suggested\n"));

    let expected = json!([
        ["Eats fish.\n", "inferred", null, "doss remember", "Vegan.\n"],
        ["Vegan.\n", "owner", "lunch", "test by MCP", "Eats anything.\n"],
        ["Eats anything.\n", null, null, null, null],
    ]);
    let keys = ["text", "source", "evidence", "writer", "supersedes"];
    assert_eq!(history(&scratch, "health/diet", &keys), expected);
    scratch.doss(&["sync"]).succeeds();
    assert_eq!(history(&scratch, "health/diet", &keys), expected);

    client.data("retract", json!({"topic": "health/diet", "reason": "a wrong guess"}));
    assert!(!scratch.vault.join("self/Health/Diet.md").exists());
    scratch.doss(&["history", "health/diet"]).says("retracted:  a wrong guess (test by MCP)");
    remember(&scratch, "No nuts.", &["peers/mei/diet", "--source", "peer"]).succeeds();
    assert_eq!(history(&scratch, "peers/mei/diet", &["writer"]), json!([["doss remember"]]));
}

#[test]
fn a_write_that_is_not_sound_is_refused_with_its_cause_and_changes_nothing() {
    let scratch = vault();
    scratch.doss(&["sync"]).succeeds();
    std::os::unix::fs::symlink(scratch.path(""), scratch.vault.join("notes/out")).unwrap();
    for (topic, text, cause) in [
        ("../policy", "x", "not a topic"),
        ("notes/.git/x", "x", "not a topic"),
        ("peers/requests/0a1b2c3d", "x", "doss's own"),
        ("notes/doss/decisions-0123456789abcdef", "x", "doss's own"),
        ("notes/out/x", "x", "E_LINK"),
        ("a", " \n", "blank"),
        ("a", &"x".repeat(40 << 10), "32 KiB"),
        ("a", "---\nstatus: active\n---\nx", "E_YAML"),
    ] {
        remember(&scratch, text, &[topic]).fails_with(cause);
    }
    remember(&scratch, "", &["no/such", "--retract", "why"]).fails_with("to retract");
    assert_eq!(scratch.git(&["status", "--porcelain"]).stdout, "?? notes/out\n");
}

#[test]
fn writing_needs_its_flag_and_a_requester_gets_none_of_it() {
    let scratch = vault();
    let names = |flags: &[&str]| {
        let mut client = scratch.mcp(flags);
        let tools = client.ask("tools/list", json!({}))["result"]["tools"].take();
        let arguments = json!({"topic": "a", "text": "x", "source": "owner"});
        let answer = client.ask("tools/call", json!({"name": "remember", "arguments": arguments}));
        (crate::mcp::column(&tools, "name").join(" "), answer["error"].is_null())
    };
    let reading = "list_facts read_fact search_facts";
    assert_eq!(names(&[]), (reading.into(), false));
    assert_eq!(names(&["--owner"]), (format!("{reading} resume"), false));
    let all = format!("{reading} resume remember retract checkpoint");
    assert_eq!(names(&["--owner", "--write"]), (all, true));

    scratch.doss(&["mcp", "--for", PEDRO, "--write"]).fails_with("only with --owner");
    scratch.doss(&["mcp", "--owner", "--for", PEDRO]).fails_with("never goes with --for");
    scratch.doss(&["context", "--owner", "--for", PEDRO, "pay"]).fails_with("never goes with");
    scratch.doss(&["serve", "--owner"]).exits(2);
    scratch.doss(&["run", "--owner", "--", "true"]).says("--owner");
}

#[test]
fn both_official_clients_recall_remember_and_resume() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR"));
    let python = repository.join("target/venv/bin/python");
    require!(python.exists(), "target/venv, which scripts/python-env makes");
    let has_sdk = repository.join("tests/node_modules").exists() && has_program("node");
    require!(has_sdk, "tests/node_modules, which scripts/node-env makes");
    for (program, script) in [(&*python, "owner_client.py"), ("node".as_ref(), "owner_client.js")] {
        let scratch = vault();
        let mut client = scratch.program(program);
        client.arg(repository.join("tests/mcp").join(script)).arg(env!("CARGO_BIN_EXE_doss"));
        run(&mut client).succeeds();
        let writer = history(&scratch, "health/diet", &["writer"]);
        assert_eq!(writer, json!([["official by MCP"]]), "{script}");
        assert_eq!(crate::review::items(&scratch, "proposal").len(), 1);
    }
}

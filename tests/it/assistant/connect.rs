use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::support::{Scratch, files_in, json_file};

#[test]
fn each_agent_of_the_owners_gets_the_tools_and_removing_them_leaves_its_settings_as_they_were() {
    let scratch = Scratch::with_rules(&[]);
    let settings = [
        (".claude.json", "{\n  \"numStartups\": 3\n}\n"),
        (".codex/config.toml", "model = \"m\"\r\n\r\n[mcp_servers.git]\r\ncommand = \"g\"\r\n"),
        (".gemini/settings.json", "{\n  // Mine.\n  \"mcpServers\": {\n    \"git\": {}\n  }\n}\n"),
    ];
    for (name, text) in settings {
        fs::create_dir_all(scratch.home.join(name).parent().unwrap()).unwrap();
        fs::write(scratch.home.join(name), text).unwrap();
    }
    scratch.doss(&["connect", "--all"]).succeeds().says("memory tools added");
    let args = json!(["mcp", "--owner", "--write", "--vault", scratch.vault]);
    for name in [".claude.json", ".codeium/windsurf/mcp_config.json"] {
        let server = &json_file(scratch.home.join(name))["mcpServers"]["owner-memory"];
        assert_eq!(*server, json!({"command": "doss", "args": args}));
    }
    let made = scratch.home.join(".codeium/windsurf/mcp_config.json").metadata().unwrap();
    assert_eq!(made.mode() & 0o777, 0o600);
    let wired = files_in(&scratch.home);
    let table =
        format!("\r\n[mcp_servers.owner-memory]\r\ncommand = \"doss\"\r\nargs = {args}\r\n");
    assert_eq!(wired[".codex/config.toml"], settings[1].1.to_owned() + &table);
    assert!(wired[".gemini/settings.json"].contains("--owner"));
    assert!(wired[".doss/INSTRUCTION.md"].contains("owner-memory"));
    assert!(!files_in(&scratch.home.join(".openclaw")).values().any(|it| it.contains("--owner")));
    scratch.doss(&["connect", "--all"]).succeeds();
    assert_eq!(files_in(&scratch.home), wired);

    scratch.doss(&["connect", "--remove"]).succeeds().says("memory tools removed");
    for (name, text) in settings {
        assert_eq!(fs::read_to_string(scratch.home.join(name)).unwrap(), text);
    }
}

#[test]
fn an_agent_that_answers_other_people_never_gets_the_tools_and_loses_them() {
    let scratch = Scratch::with_rules(&[]);
    fs::create_dir(scratch.home.join(".claude")).unwrap();
    let file = scratch.home.join(".claude.json");
    for view in [
        json!({"command": "/usr/bin/doss", "args": ["mcp", "--for=kordi:pedro"]}),
        json!({"url": "http://127.0.0.1:7677/mcp"}),
    ] {
        fs::write(&file, "{}").unwrap();
        scratch.doss(&["connect"]).succeeds().says("memory tools added");
        let mut settings = json_file(&file);
        settings["projects"] = json!({"/srv/bot": {"mcpServers": {"memory": view}}});
        fs::write(&file, settings.to_string()).unwrap();
        scratch.doss(&["doctor"]).says("! Claude Code: outdated");
        for _ in 0..2 {
            scratch.doss(&["connect"]).succeeds().says("answers other people");
            assert_eq!(json_file(&file), json!({"projects": settings["projects"]}));
        }
    }
}

//! Variables and settings that move an agent's files, or doss's own.

use crate::support::{Ran, Scratch, files_in, run};

fn doss(scratch: &Scratch, variables: &[(&str, &str)], args: &[&str]) -> Ran {
    let home = scratch.home.to_str().unwrap();
    let variables = variables.iter().map(|(name, value)| (name, value.replace("$HOME", home)));
    run(scratch.command(args).envs(variables))
}

/// The files below the home that point at the vault or run a hook.
fn wired(scratch: &Scratch) -> Vec<String> {
    let mut files = files_in(&scratch.home);
    files.retain(|_, text| text.contains("doss:begin") || text.contains("doss hook"));
    files.into_keys().collect()
}

#[test]
fn the_file_that_the_agent_reads_is_wired_checked_and_unwired() {
    let settings = "{ // mine\n agents: {defaults: {workspace: '~/desk',},},}";
    type Pairs<'a> = &'a [(&'a str, &'a str)];
    let cases: [(Pairs, Pairs, &[&str]); 11] = [
        (
            &[("CLAUDE_CONFIG_DIR", "$HOME/c")],
            &[("c/a", ""), (".claude/a", "")],
            &["c/CLAUDE.md", "c/settings.json"],
        ),
        (&[("CODEX_HOME", "~/x")], &[("x/a", ""), (".codex/a", "")], &["x/AGENTS.md"]),
        (
            &[("CODEX_HOME", "")],
            &[(".codex/AGENTS.override.md", "Mine.\n")],
            &[".codex/AGENTS.override.md"],
        ),
        (&[], &[(".codex/AGENTS.override.md", "\n")], &[".codex/AGENTS.md"]),
        (&[("GEMINI_CLI_HOME", "$HOME/g")], &[("g/.gemini/a", "")], &["g/.gemini/GEMINI.md"]),
        (
            &[("OPENCLAW_PROFILE", "work")],
            &[(".openclaw-work/a", ""), (".openclaw/a", "")],
            &[".openclaw-work/workspace/AGENTS.md"],
        ),
        (
            &[("OPENCLAW_PROFILE", "work")],
            &[(".openclaw/workspace-work/a", "")],
            &[".openclaw/workspace-work/AGENTS.md"],
        ),
        (
            &[("OPENCLAW_PROFILE", "default")],
            &[(".openclaw/a", ""), (".openclaw-bot/a", "")],
            &[".openclaw/workspace/AGENTS.md"],
        ),
        (&[("OPENCLAW_STATE_DIR", "$HOME/s")], &[("s/a", "")], &["s/workspace/AGENTS.md"]),
        (&[("OPENCLAW_WORKSPACE_DIR", "$HOME/w")], &[("w/a", "")], &["w/AGENTS.md"]),
        (&[], &[(".openclaw/openclaw.json", settings)], &["desk/AGENTS.md"]),
    ];
    for (variables, files, expected) in cases {
        let scratch = Scratch::with_rules(&[]);
        for (path, text) in files {
            scratch.write(&format!("../{path}"), text);
        }
        let file = scratch.home.join(expected[0]);
        doss(&scratch, variables, &["doctor"]).says(&format!("missing ({})", file.display()));
        doss(&scratch, variables, &["connect"]).succeeds();
        assert_eq!(wired(&scratch), expected);
        doss(&scratch, variables, &["doctor"]).says(&format!("wired ({})", file.display()));
        scratch.doss(&["connect", "--remove"]).succeeds();
        assert_eq!(wired(&scratch), [""; 0], "{variables:?}");
    }
}

#[test]
fn a_file_that_is_no_longer_read_is_not_called_wired_and_is_still_unwired() {
    let scratch = Scratch::with_rules(&[]);
    scratch.write("../.codex/AGENTS.md", "Mine.\n");
    scratch.write("../.openclaw-bot/openclaw.json", "{}");
    scratch.doss(&["connect"]).succeeds().says("profile `bot` was left alone");
    scratch.write("../.codex/AGENTS.override.md", "For today.\n");
    scratch.doss(&["doctor"]).exits(1).says("Codex CLI    missing").says("`bot` not checked");
    assert_eq!(wired(&scratch), [".codex/AGENTS.md"]);
    scratch.doss(&["connect", "--remove"]).succeeds();
    assert_eq!(wired(&scratch), [""; 0]);
}

#[test]
fn the_list_of_files_follows_xdg_config_home_and_the_old_list_is_still_read() {
    let scratch = Scratch::with_rules(&[]);
    let xdg = [("XDG_CONFIG_HOME", "$HOME/xdg")];
    doss(&scratch, &[("XDG_CONFIG_HOME", "relative")], &["connect", "--file", "~/old.md"])
        .succeeds();
    doss(&scratch, &xdg, &["connect", "--file", "~/new.md"]).succeeds().says("old.md");
    let files = files_in(&scratch.home);
    assert!(files["xdg/doss/connect.json"].contains("new.md"));
    assert!(!files[".config/doss/connect.json"].contains("new.md"));
    assert_eq!(wired(&scratch), ["new.md", "old.md"]);
    doss(&scratch, &xdg, &["connect", "--remove"]).succeeds();
    doss(&scratch, &xdg, &["connect"]).succeeds();
    assert_eq!(wired(&scratch), [""; 0]);
}

#[test]
#[cfg(target_os = "linux")]
fn mounts_follow_xdg_state_home_and_older_ones_are_still_found() {
    use crate::support::mount::{has_fuse, is_mounted};

    require!(has_fuse(), "FUSE");
    let scratch = Scratch::with_rules(&[]);
    let xdg = [("XDG_STATE_HOME", "$HOME/xdg")];
    let old = scratch.mount(&[]);
    // It ends by itself if the test fails.
    doss(&scratch, &xdg, &["mount", "--for", "kordi:pedro", "--ttl", "2m", "new"]).succeeds();
    let listed = doss(&scratch, &xdg, &["mounts", "--json"]).json();
    doss(&scratch, &xdg, &["unmount", "--all"]).succeeds();
    assert!(!is_mounted(&old.path) && !is_mounted(&scratch.path("new")));
    for (mount, state) in [(&listed[0], ".local/state"), (&listed[1], "xdg")] {
        let logs = scratch.home.join(state).join("doss/logs");
        assert!(mount["log"].as_str().unwrap().starts_with(logs.to_str().unwrap()), "{mount}");
        assert_eq!(mount["state"], "open");
        assert_eq!(std::fs::read_dir(logs.with_file_name("mounts")).unwrap().count(), 0);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_sandbox_hides_the_state_folder_in_both_places() {
    require!(crate::sandbox::has_bubblewrap() && crate::support::mount::has_fuse(), "a sandbox");
    let scratch = Scratch::with_rules(&[]);
    scratch.write("local/access.yaml", "grants: {friends: {~/: read}}");
    for folder in [".local/state/doss", "xdg/doss", "open"] {
        scratch.write(&format!("../{folder}/a.log"), format!("{folder}\n"));
    }
    let script = "cd; cat .local/state/doss/a.log xdg/doss/a.log open/a.log";
    let command = ["run", "--for", "kordi:pedro", "--", "sh", "-c", script];
    assert_eq!(doss(&scratch, &[("XDG_STATE_HOME", "$HOME/xdg")], &command).stdout, "open\n");
}

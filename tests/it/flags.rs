//! Command lines written for the Go tool: its flag style, help, version and exit codes.

use std::fs;

use crate::support::{PEDRO, Scratch, files_in, run};

fn vault() -> Scratch {
    let scratch = Scratch::with_rules(&["work: full"]);
    scratch.write("self/work.md", "Engineer.\n");
    scratch
}

/// The commands that `doss help --all` lists, but for `help`.
pub fn commands(scratch: &Scratch) -> Vec<String> {
    let help = scratch.doss(&["help", "--all"]).succeeds().stdout;
    listed_in(&help)
}

fn listed_in(help: &str) -> Vec<String> {
    let listed = help.lines().take_while(|line| *line != "Options:");
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names =
        Vec::from_iter(names.filter(|name| !matches!(*name, "" | "help")).map(String::from));
    assert!(names.iter().any(|name| name == "grant"), "{help}");
    names
}

#[test]
fn a_switch_takes_one_or_two_dashes_and_a_truth_value() {
    let scratch = vault();
    for (flags, quiet) in [
        (&["-quiet"][..], true),
        (&["--quiet=true"], true),
        (&["-quiet=1"], true),
        (&["--quiet", "--quiet"], true),
        (&["--quiet=false", "-quiet"], true),
        (&["--quiet=false"], false),
        (&["--quiet", "-quiet=F"], false),
    ] {
        let ran = scratch.doss(&[&["check"], flags].concat()).succeeds();
        assert_eq!(ran.stdout.is_empty(), quiet, "{flags:?}");
    }
}

#[test]
fn a_value_follows_a_space_or_an_equals_sign_and_may_look_like_a_flag() {
    let scratch = vault();
    let record = ["log", "-record", "-to", PEDRO, "--shared=work", "-level=full"];
    let notes = [&["-note", "--help"][..], &["--note=a=b"], &["-note=first", "--note", "-h"]];
    for note in notes {
        scratch.doss(&[&record, note].concat()).succeeds();
    }
    let recorded: Vec<_> = scratch.ledger().iter().map(|entry| entry["note"].clone()).collect();
    assert_eq!(recorded, ["--help", "a=b", "-h"]);
}

#[test]
fn a_flag_that_names_one_reader_is_refused_when_it_is_given_twice() {
    let scratch = vault();
    let before = files_in(&scratch.home);
    for (line, hint) in [
        ("context --for k:stranger --for kordi:pedro work", "--with"),
        ("view -for=k:stranger --out home/out -for kordi:pedro", "--with"),
        ("view --for k:stranger --for= --for kordi:pedro --out home/out", "--with"),
        ("mcp --for k:stranger --for kordi:pedro", "--with"),
        ("mount --for k:stranger home/mnt --for kordi:pedro", "--with"),
        ("run --for k:stranger --for kordi:pedro -- true", "--with"),
        ("explain --for k:stranger --for kordi:pedro", "--with"),
        ("token create --for k:stranger --for kordi:pedro", "once for each"),
        ("token create --platform k --platform kordi", "once for each"),
        ("requests add --for k:stranger --for kordi:pedro work", "once for each"),
        ("log --who k:stranger --who kordi:pedro", "once for each"),
        ("log --record --to k:a --to k:b --shared work --level full", "once for each"),
        ("log --record --to k:a --shared work --shared bio --level full", "once for each"),
    ] {
        let ran = scratch.doss(&Vec::from_iter(line.split(' '))).fails_with("is given twice");
        assert_eq!(ran.says(hint).stdout, "", "{line}");
    }
    assert_eq!(files_in(&scratch.home), before);
    scratch.doss(&["context", "--for", PEDRO, "engineer"]).succeeds().says("Engineer.");
}

#[test]
fn a_disclosure_that_was_not_recorded_is_an_error() {
    let line = ["log", "--to", PEDRO, "--shared", "work", "--level", "full"];
    vault().doss(&line).fails_with("add --record");
}

#[test]
fn an_empty_value_is_no_value_except_for_the_vault() {
    let scratch = vault();
    scratch.doss(&["log", "-record", "-to", PEDRO, "-shared", "work", "-level", "full"]).succeeds();
    scratch.doss(&["log", "--who", "", "-device="]).succeeds().says("1 disclosure(s)");
    scratch.doss(&["connect", "--file", ""]).succeeds();
    scratch.doss(&["view", "--for", PEDRO, "--out", ""]).fails_with("--out");
    scratch.doss(&["check", "--vault", ""]).exits(2);
}

#[test]
fn words_that_the_go_tool_ignores_are_named_where_that_is_harmless() {
    let scratch = vault();
    for stop in ["extra", "--", "-"] {
        let ran = scratch.doss(&["check", stop, "--quiet", "--bogus"]).succeeds();
        ran.says("✓ check passed").says(&format!("warning: ignored `{stop} --quiet --bogus`"));
    }
    let ran = scratch.doss(&["tidy", "--bogus", "-x=1", "word"]).succeeds();
    ran.says("visible (1)").says("`--bogus`").says("`word`");
    scratch.doss(&["hook", "stop", "now"]).succeeds().says("ignored `now`");
    scratch.doss(&["sync", "now"]).says("ignored `now`");
    scratch.doss(&["log", "--to", PEDRO]).succeeds().says("`--to`, which has no effect without");
    scratch.doss(&["view", "--ttl=1s", "cleanup", "--dir", "."]).succeeds().says("ignored `--ttl`");
    Scratch::new()
        .doss(&["init", "--git-name=a", "--git-email=a", "--repo=a"])
        .succeeds()
        .says("ignored `--repo`");
}

#[test]
fn a_stray_word_is_refused_where_a_command_would_do_something_else() {
    let scratch = vault();
    fs::create_dir(scratch.home.join(".codex")).unwrap();
    let before = files_in(&scratch.home);
    for line in [
        "init --git-name a --git-email a --dir new stray",
        "init stray --dir new",
        "connect stray --remove",
        "connect AGENTS.md",
        "sync stray --vault other",
        "sync -- --dry-run",
        "check stray -vault=other",
        "status stray --fix",
        "log stray --record",
        "log --record --to kordi:pedro --shared work --level full --note two words",
        "view --for kordi:pedro --out home/out stray --ttl 1s",
        "view cleanup stray",
        "uninstall --yes --force stray",
    ] {
        scratch.doss(&Vec::from_iter(line.split(' '))).exits(2).says("error: ");
    }
    assert_eq!(files_in(&scratch.home), before);
}

#[test]
fn a_bad_flag_exits_2_on_standard_error() {
    let scratch = vault();
    for args in [
        &["check", "--bogus"][..],
        &["check", "-bogus"],
        &["check", "--quiet=maybe"],
        &["check", "---quiet"],
        &["log", "--who"],
    ] {
        let ran = scratch.doss(args).exits(2);
        assert!(ran.stdout.is_empty() && ran.stderr.starts_with("error: "), "{ran:?}");
    }
}

#[test]
fn the_help_shows_the_everyday_commands_and_the_way_to_the_rest() {
    let scratch = Scratch::new();
    for args in ["help", "--help", "-h"] {
        let usage = scratch.doss(&[args]).succeeds().says("doss help --all").stdout;
        assert!(usage.contains("Usage: doss") && listed_in(&usage).len() <= 14, "{usage}");
        assert!(usage.contains("\n\nDecide who sees what:\n  group "), "{usage}");
    }
    let all = scratch.doss(&["help", "--all"]).succeeds().stdout;
    assert!(all.contains("\n\nWork with your own agents:\n  connect "), "{all}");
    scratch.doss(&["help", "connect"]).succeeds().says("--remove");
}

#[test]
fn every_failure_names_a_next_step() {
    let scratch = vault();
    for line in [
        "mv work work/inside",
        "tag # --nobody",
        "grant friends work full --until 2001-01-01",
        "import nowhere --into a --yes",
        "receive nowhere --from ana",
        "deactivate nobody",
        "history nothing",
        "review approve 1234",
        "token revoke 1234",
        "diff --policy nowhere",
        "unset friends nothing",
    ] {
        let ran = scratch.doss(&Vec::from_iter(line.split(' ')));
        let error = ran.stderr.split_once("error: ").map_or("", |(_, error)| error);
        assert!([" — ", "`doss ", "--help"].iter().any(|it| error.contains(it)), "{line}: {ran:?}");
    }
}

#[test]
fn a_mistyped_command_gets_one_suggestion_and_not_the_whole_help() {
    let scratch = Scratch::new();
    for (args, meant) in [
        (&["moutn", "--for", PEDRO][..], Some("mount")),
        (&["snyc"], Some("sync")),
        (&["stauts"], Some("status")),
        (&["model", "instal"], Some("install")),
        (&["stop"], Some("unmount")),
        (&["--vault", "v", "allow", "bob"], Some("grant")),
        (&["model", "deny"], None),
        (&["xyzzy"], None),
    ] {
        let ran = scratch.doss(args).exits(2);
        assert!(ran.stderr.starts_with("error: unrecognized subcommand"), "{ran:?}");
        let tip = ran.stderr.split_once("a similar subcommand exists: ").map(|(_, tip)| tip);
        assert_eq!(tip.map(|tip| tip.trim().trim_matches('\'')), meant, "{ran:?}");
        assert!(ran.stdout.starts_with("Usage: doss") && ran.stdout.contains("--help"), "{ran:?}");
        assert!(!ran.stdout.contains("connect"), "{ran:?}");
    }
}

#[test]
fn every_command_lists_its_flags_with_an_example() {
    let scratch = Scratch::new();
    for name in &commands(&scratch) {
        let short = scratch.doss(&[name, "-h"]).succeeds();
        assert!(short.stdout.is_empty() && short.stderr.contains("--vault"), "{short:?}");
        let long = scratch.doss(&[name, "--help"]).succeeds().stdout;
        let examples = long.split("Example").nth(1).unwrap_or_default();
        assert!(examples.contains(&format!("doss {name}")), "{long}");
    }
}

#[test]
fn the_version_has_three_spellings_and_needs_no_vault() {
    for word in ["version", "--version", "-v"] {
        let ran = Scratch::new().doss(&[word]).succeeds();
        assert_eq!(ran.stdout, format!("doss {}\n", env!("CARGO_PKG_VERSION")));
    }
}

#[test]
fn the_vault_is_named_by_the_flag_then_doss_home_then_the_home_folder() {
    let scratch = vault();
    let (other, missing) = (scratch.path("other"), scratch.path("missing"));
    run(scratch.command(&["check"]).env("DOSS_HOME", "")).succeeds();
    run(scratch.command(&["check"]).env_remove("DOSS_HOME")).succeeds();
    run(scratch.command(&["check"]).env("DOSS_HOME", &missing))
        .fails_with(&format!("error: no vault at {}", missing.display()));
    fs::rename(&scratch.vault, other).unwrap();
    scratch.doss(&["--vault", "other", "check"]).succeeds();
    scratch.doss(&["check", "-vault=other"]).succeeds();
}

#[test]
fn without_a_vault_a_command_exits_1() {
    let scratch = Scratch::new();
    let view = ["view", "--for", PEDRO, "--out", "out"];
    for args in [&["check"][..], &["log"], &["tidy"], &["connect"], &view] {
        assert!(scratch.doss(args).exits(1).stderr.starts_with("error: no vault at"), "{args:?}");
    }
}

#[test]
fn a_slip_in_a_short_flag_gets_a_suggestion() {
    let ran = Scratch::new().doss(&["mount", "--fro", PEDRO, "mnt"]).exits(2);
    assert!(!ran.says("a similar argument exists: '--for'").stderr.contains("as a value"));
}

#[test]
fn a_man_page_has_the_usage_of_the_help_and_ordinary_headings() {
    let scratch = Scratch::new();
    scratch.doss(&["man", "--out", "man1"]).succeeds();
    let page = |name| fs::read_to_string(scratch.path(&format!("man1/doss-{name}.1"))).unwrap();
    let (grant, deny) = (page("grant"), page("requests-deny"));
    assert!(grant.contains("[OPTIONS] <WHO> <TOPIC> <LEVEL>\n"), "{grant}");
    assert!(grant.contains(".SH NOTES\nRules") && grant.contains(".SH EXAMPLES\n"), "{grant}");
    assert!(deny.contains(".SH EXAMPLES\n") && !deny.contains("NOTES"), "{deny}");
}

#[test]
#[cfg(target_os = "linux")]
fn the_mount_helpers_help_is_quiet_on_a_closed_pipe() {
    use std::os::unix::process::CommandExt;

    let scratch = Scratch::new();
    let mut help = scratch.command(&["--help"]);
    run(help.arg0("mount.fuse.doss")).succeeds().says("/etc/fstab");
    let (_, closed) = std::io::pipe().unwrap();
    let ran = help.stdout(closed).stderr(std::process::Stdio::piped()).output().unwrap();
    assert!(ran.status.success() && ran.stderr.is_empty(), "{ran:?}");
}

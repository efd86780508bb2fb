//! Which of the owner's git hooks a sync runs.

use super::*;

#[test]
fn no_hook_but_pre_commit_runs() {
    let pair = Pair::new();
    let ran = pair.laptop.path("ran");
    for hook in ["pre-commit", "pre-push", "reference-transaction", "post-commit"] {
        let body = format!("echo {hook} >> '{}'", ran.display());
        script(pair.laptop.vault.join(".git/hooks").join(hook), &body);
    }
    pair.laptop.write("notes/a.md", "a\n");
    pair.laptop.doss(&["sync", "--no-verify"]).succeeds();
    assert!(!ran.exists() && pair.pushed("notes/a.md").is_some());
    pair.laptop.write("notes/b.md", "b\n");
    sync(&pair.laptop).succeeds();
    assert_eq!(fs::read_to_string(ran).unwrap(), "pre-commit\n");
}

#[test]
fn a_pre_commit_hook_in_the_configuration_runs_as_it_does_for_git() {
    let pair = Pair::new();
    git(&pair.laptop, &["config", "hook.scan.event", "pre-commit"]);
    git(&pair.laptop, &["config", "hook.scan.command", "echo found a key; exit 1"]);
    if pair.laptop.git(&["commit", "--allow-empty", "-m", "a try"]).code == Some(0) {
        return support::say_skipped("git 2.54");
    }
    pair.laptop.write("notes/a.md", "a\n");
    sync(&pair.laptop).fails_with("found a key");
    assert_eq!(pair.pushed("notes/a.md"), None);
}

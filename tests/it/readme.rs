//! What the README and `--help` show is what happens.

use std::fs;
use std::path::Path;

use crate::support::{Scratch, run};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// `…` in `shown` stands for any text.
#[cfg(target_os = "linux")]
fn matches(shown: &str, printed: &str) -> bool {
    match shown.split_once('…') {
        None => shown == printed,
        Some((start, rest)) => printed
            .strip_prefix(start)
            .is_some_and(|after| after.char_indices().any(|(at, _)| matches(rest, &after[at..]))),
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_readmes_transcripts_are_real() {
    require!(crate::sandbox::has_bubblewrap(), "bubblewrap and user namespaces");
    require!(crate::support::mount::has_fuse(), "FUSE");
    struct Unmount<'s>(&'s Scratch);
    impl Drop for Unmount<'_> {
        fn drop(&mut self) {
            self.0.doss(&["unmount", "--all"]);
        }
    }
    let scratch = Scratch::new();
    let _also_on_panic = Unmount(&scratch);
    // scripts/test-package names an installed copy.
    let doss = std::env::var("DOSS_TEST_INSTALLED").unwrap_or(env!("CARGO_BIN_EXE_doss").into());
    let bin = Path::new(&doss).parent().unwrap();
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    let readme = fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
    let blocks = readme.split("```console").skip(1).map(|rest| rest.split_once("\n```").unwrap().0);
    let steps: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(steps.len() > 5, "{steps:?}");
    for step in steps {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let ran = run(scratch
            .program("sh")
            .env("PATH", &path)
            .args(["-c", &format!("exec 2>&1; {command}")]));
        let printed = ran.stdout.replace(scratch.home.to_str().unwrap(), "/home/you");
        assert!(
            matches(format!("{shown}\n").trim_start_matches('\n'), &printed),
            "$ {command}\n{printed}"
        );
    }
}

#[test]
fn every_command_has_an_example_a_man_page_and_a_completion() {
    let scratch = Scratch::new();
    let commands = crate::flags::commands(&scratch);
    assert!(commands.len() > 15, "{commands:?}");
    scratch.doss(&["man", "--out", "man1"]).succeeds();
    let page = scratch.doss(&["man"]).succeeds().says(".TH doss 1").stdout;
    let scripts = ["bash", "zsh", "fish"]
        .map(|shell| scratch.doss(&["completions", shell]).succeeds().stdout);
    let reference = fs::read_to_string(format!("{ROOT}/docs/commands.md")).unwrap();
    for name in commands {
        let help = scratch.doss(&[&name, "--help"]).succeeds().stdout;
        assert!(
            help.split_once("\nExample")
                .is_some_and(|(_, it)| it.contains(&format!("doss {name}"))),
            "{help}"
        );
        assert!(
            scratch.path(&format!("man1/doss-{name}.1")).exists() && page.contains(&name),
            "{name}"
        );
        assert!(scripts.iter().all(|script| script.contains(&name)), "{name}");
        assert!(reference.contains(&format!("`{name}")), "{name}");
    }
    fs::write(scratch.path("doss.bash"), &scripts[0]).unwrap();
    let complete = "source doss.bash; COMP_WORDS=(doss mount --pre); COMP_CWORD=2; _doss doss --pre mount; echo $COMPREPLY";
    assert_eq!(
        run(scratch.program("bash").args(["-c", complete])).succeeds().stdout,
        "--preview\n"
    );
}

#[test]
fn links_between_the_docs_lead_somewhere_and_the_tests_they_name_exist() {
    let sources = ["src", "tests/it", "mount/src"]
        .map(|it| crate::support::files_in(&Path::new(ROOT).join(it)));
    let pages = fs::read_dir(format!("{ROOT}/docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.chain(["README.md", "llms.txt"].map(|name| Path::new(ROOT).join(name))) {
        let text = fs::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap()) {
            assert!(
                link.contains("://") || page.with_file_name(link).exists(),
                "{link} in {page:?}"
            );
        }
        let is_sentence = |code: &&str| {
            code.matches('_').count() >= 4
                && code.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        for test in text.split('`').filter(is_sentence) {
            let defines = |source: &String| source.contains(&format!("fn {test}("));
            assert!(
                sources.iter().flat_map(|files| files.values()).any(defines),
                "{test} in {page:?}"
            );
        }
    }
}

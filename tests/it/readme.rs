//! What the README, the docs and `--help` show is what happens.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Scratch, files_in, run};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The path and text of each page of the manual.
fn pages() -> Vec<(PathBuf, String)> {
    pages_in(ROOT.as_ref())
}

fn pages_in(root: &Path) -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
    let pages = docs.chain(["README.md", "llms.txt"].map(|name| root.join(name)));
    pages.map(|page| (page.clone(), fs::read_to_string(page).unwrap())).collect()
}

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

/// Types the commands of a page's `console` blocks into one shell, and compares what each prints.
#[cfg(target_os = "linux")]
pub fn follow_transcripts(page: &str, doss: &Path, scratch: &Scratch) {
    const END: &str = "end of the step";
    let path = format!("{}:{}", doss.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut shell = crate::machine::Shell::start(scratch.program("sh").env("PATH", path));
    let blocks = page.split("```console").skip(1).map(|rest| rest.split_once("\n```").unwrap().0);
    let steps: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(steps.len() > 5, "{steps:?}");
    for step in steps {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        // No subshell, so that `cd` and variables last.
        shell.send(&format!("{{ {command}\n}} </dev/null 2>&1; printf '\\n{END}\\n'"));
        let lines = std::iter::repeat_with(|| shell.next_line()).take_while(|line| line != END);
        let printed = Vec::from_iter(lines).join("\n");
        let printed = printed.replace(scratch.home.to_str().unwrap(), "/home/you");
        assert!(
            matches(format!("{shown}\n").trim_start_matches('\n'), &printed),
            "$ {command}\n{printed}"
        );
    }
}

#[cfg(target_os = "linux")]
pub fn follow_readme(doss: &Path) {
    struct Unmount<'s>(&'s Scratch, &'s Path);
    impl Drop for Unmount<'_> {
        fn drop(&mut self) {
            run(self.0.program(self.1).args(["unmount", "--all"]));
        }
    }
    let scratch = Scratch::new();
    let _also_on_panic = Unmount(&scratch, doss);
    let readme = fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
    // The first run must leave nothing in the way of a second.
    (0..2).for_each(|_| follow_transcripts(&readme, doss, &scratch));
}

#[test]
#[cfg(target_os = "linux")]
fn the_readmes_transcripts_are_real() {
    require!(crate::sandbox::has_bubblewrap(), "bubblewrap and user namespaces");
    require!(crate::support::mount::has_fuse(), "FUSE");
    // The release workflow names an installed copy.
    let doss = std::env::var("DOSS_TEST_INSTALLED").unwrap_or(env!("CARGO_BIN_EXE_doss").into());
    follow_readme(doss.as_ref());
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
    let manual = String::from_iter(pages().into_iter().map(|(_, text)| text));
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
        assert!(manual.contains(&format!("doss {name}")), "no page mentions {name}");
    }
    fs::write(scratch.path("doss.bash"), &scripts[0]).unwrap();
    let complete = "source doss.bash; COMP_WORDS=(doss mount --pre); COMP_CWORD=2; _doss doss --pre mount; echo $COMPREPLY";
    assert_eq!(
        run(scratch.program("bash").args(["-c", complete])).succeeds().stdout,
        "--preview\n"
    );
}

#[test]
fn the_manual_stays_within_15_000_words() {
    let manual = pages().into_iter().filter(|(path, _)| !path.ends_with("llms.txt"));
    let words: usize = manual.map(|(_, text)| text.split_whitespace().count()).sum();
    assert!(words <= 15_000, "{words}");
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let prose = page.split("```").step_by(2).flat_map(str::lines);
    let headings = prose.filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    headings.map(anchor).collect()
}

#[test]
fn links_between_the_docs_lead_to_a_page_and_a_heading() {
    follow_links(ROOT.as_ref());
}

/// `root` is a checkout, or where a package puts the manual.
pub fn follow_links(root: &Path) {
    let mut broken = Vec::new();
    let mut followed = 0;
    for (page, text) in pages_in(root) {
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor =
                || anchors(&fs::read_to_string(&target).unwrap()).contains(&anchor.into());
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{link} in {page:?}"));
            }
            followed += 1;
        }
    }
    assert!(broken.is_empty() && followed > 50, "{followed} links: {broken:#?}");
}

#[test]
fn the_tests_and_source_files_that_the_docs_name_exist() {
    let sources = ["src", "tests/it", "mount/src"].map(|it| files_in(&Path::new(ROOT).join(it)));
    let is_test = |code: &str| {
        code.matches('_').count() >= 4
            && code.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let is_file = |code: &str| {
        ["src/", "mount/", "tests/", "scripts/", "packaging/"].iter().any(|it| code.starts_with(it))
    };
    for (page, text) in pages() {
        for code in text.split('`').skip(1).step_by(2) {
            if is_test(code) {
                let defines = |source: &String| source.contains(&format!("fn {code}("));
                assert!(
                    sources.iter().flat_map(|it| it.values()).any(defines),
                    "{code} in {page:?}"
                );
            } else if is_file(code) {
                let file = code.split_whitespace().next().unwrap();
                assert!(Path::new(ROOT).join(file).exists(), "{file} in {page:?}");
            }
        }
    }
    let guarantees = fs::read_to_string(format!("{ROOT}/docs/guarantees.md")).unwrap();
    let guarantees: Vec<_> = guarantees.split("\n### G").skip(1).collect();
    assert!(guarantees.len() >= 8, "{guarantees:?}");
    for guarantee in guarantees {
        assert!(guarantee.split('`').any(is_test), "no test is named in G{guarantee}");
    }
}

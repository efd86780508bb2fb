//! Programs installed outside the system's folders start, and bring in no more than they need.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use super::{PRIVATE, PYTHON, owner};
use crate::machine::{as_each_owner, as_user};
use crate::support::{Ran, Scratch, run};

const LIST_HOME: &str = "cd; find . -type f | sort";

impl Scratch {
    pub(super) fn install(&self, path: &str, script: &str) -> PathBuf {
        let path = self.put(path, script);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    fn link(&self, path: &str, target: &str) {
        let path = self.home.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        symlink(target, path).unwrap();
    }

    /// Runs from the home, with its `.local/bin` and `runtime/bin` on the owner's PATH. In what is
    /// printed, `~` stands for the home.
    fn run_program(&self, flags: &[&str], command: &[&str]) -> Ran {
        let home = self.home.to_str().unwrap();
        let path =
            format!("{home}/.local/bin:{home}/runtime/bin:{}", std::env::var("PATH").unwrap());
        let ran = run(self.sandboxed(flags, command).env("PATH", path).current_dir(home));
        Ran { stdout: ran.stdout.replace(home, "~"), stderr: ran.stderr.replace(home, "~"), ..ran }
    }
}

#[test]
fn a_symlink_on_the_owners_path_brings_its_target_and_nothing_beside_it() {
    as_each_owner(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        scratch.install(
            ".local/share/agent/versions/2",
            &format!("#!/bin/sh\n{LIST_HOME}; [ ! -w $0 ]"),
        );
        scratch.put(".local/share/agent/versions/token", PRIVATE);
        scratch.link(".local/bin/agent", "../share/agent/versions/2");
        scratch.put("elsewhere/x", PRIVATE);
        let whole_path = scratch.home.join(".local/bin/agent");
        for (flags, program) in [
            (&[][..], "agent"),
            (&[], "./.local/bin/agent"),
            (&[], "elsewhere/../.local/bin/agent"),
            (&["--ro-bind", ".local/bin"], whole_path.to_str().unwrap()),
        ] {
            let ran = scratch.run_program(flags, &[program]).succeeds();
            assert_eq!(ran.stdout, "./.local/share/agent/versions/2\n");
            let note =
                "note: showing read-only, for the command: ~/.local/share/agent/versions/2\n";
            assert_eq!(ran.stderr, note);
        }
    });
}

#[test]
fn the_sandboxs_own_program_comes_before_the_owners() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        scratch.install(".local/bin/echo", "#!/bin/sh\nexit 9");
        let ran = scratch.run_program(&[], &["echo", "system"]).succeeds();
        assert_eq!([ran.stdout, ran.stderr], ["system\n", ""]);
    });
}

#[test]
fn an_npm_program_brings_its_package_and_the_owners_interpreter() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&["~/.local/lib/node_modules/@a/agent/private: no"]);
        // The system has an `awk` too, as it may have an older `node`.
        scratch.install("runtime/bin/awk", &format!("#!/bin/sh\n{LIST_HOME}"));
        scratch.install(".local/lib/node_modules/@a/agent/bin/cli.js", "#!/usr/bin/env awk\n");
        for other in ["@a/agent/node_modules/b/b.js", "@a/agent/private/x", "@a/other/x", "other/x"]
        {
            scratch.put(&format!(".local/lib/node_modules/{other}"), "");
        }
        scratch.link(".local/bin/agent", "../lib/node_modules/@a/agent/bin/cli.js");
        let ran = scratch.run_program(&[], &["agent"]).succeeds();
        assert_eq!(
            ran.stdout,
            "./.local/lib/node_modules/@a/agent/bin/cli.js\n\
             ./.local/lib/node_modules/@a/agent/node_modules/b/b.js\n./runtime/bin/awk\n"
        );
        ran.says("~/.local/lib/node_modules/@a/agent ~/runtime/bin/awk\n");
    });
}

#[test]
fn a_virtual_environment_works_without_the_files_that_share_its_folder() {
    as_user(|| {
        require_clients!();
        for (venv, flag) in [("bot/.venv", "--symlinks"), ("bot", "--copies"), (".", "--symlinks")]
        {
            let scratch = owner(&[]);
            scratch.put("bot/.env", PRIVATE);
            let venv = scratch.home.join(venv).components().collect::<PathBuf>();
            run(scratch.program(PYTHON).args(["-m", "venv", "--without-pip", flag]).arg(&venv))
                .succeeds();
            let library = fs::read_dir(venv.join("lib")).unwrap().next().unwrap().unwrap().path();
            let module = "import os; print(os.path.exists(os.path.expanduser('~/bot/.env')))";
            fs::write(library.join("site-packages/bot.py"), module).unwrap();
            let (python, script) = (venv.join("bin/python"), venv.join("bin/bot"));
            let [python, script] = [&python, &script].map(|path| path.to_str().unwrap());
            scratch.install(script, &format!("#!{python}\nimport bot"));
            scratch.link(".local/bin/bot", script);
            for command in [&["bot"][..], &[python, "-m", "bot"]] {
                assert_eq!(scratch.run_program(&[], command).succeeds().stdout, "False\n");
            }
        }
    });
}

#[test]
fn a_runtime_or_a_pip_user_script_brings_its_library_and_a_namesake_does_not() {
    as_user(|| {
        require_clients!();
        let scratch = owner(&[]);
        let list = format!("#!/bin/sh\n{LIST_HOME}");
        scratch.install("runtime/bin/ruby9", &list);
        scratch.install("runtime/bin/python-notes", &list);
        scratch.put("runtime/lib/ruby/set.rb", "");
        let files = |program| scratch.run_program(&[], &[program]).succeeds().stdout;
        assert_eq!(files("ruby9"), "./runtime/bin/ruby9\n./runtime/lib/ruby/set.rb\n");
        assert_eq!(files("python-notes"), "./runtime/bin/python-notes\n");

        let site = run(scratch.program(PYTHON).args(["-m", "site", "--user-site"])).stdout;
        scratch.put(&format!("{}/bot.py", site.trim()), "print('ran')");
        scratch.install(".local/bin/bot", &format!("#!{PYTHON}\nimport bot"));
        assert_eq!(files("bot"), "ran\n");
    });
}

#[test]
fn where_doss_cannot_tell_it_names_a_flag_that_works() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        let wrapped = scratch.install("opt/real", "#!/bin/sh\necho ran");
        scratch
            .install(".local/bin/wrapper", &format!("#!/bin/sh\nexec \"{}\"", wrapped.display()));
        scratch.install("my bot/bin/bot", "#!/bin/sh\n. \"${0%/*}/../code\"");
        scratch.put("my bot/code", "echo ran");
        scratch.install("checkout/cli", "#!/bin/sh\n. \"${0%/*}/code\"");
        scratch.put("checkout/code", "echo ran");
        scratch.put("checkout/package.json", r#"{"bin": {"cli": "./cli"}}"#);
        scratch.put("checkout/.env", PRIVATE);
        for (program, path, word) in [
            ("wrapper", "opt", "~/opt"),
            ("my bot/bin/bot", "my bot", "'~/my bot'"),
            ("checkout/cli", "checkout", "~/checkout"),
        ] {
            scratch.run_program(&[], &[program]).says(&format!("add --ro-bind {word}\n"));
            assert_eq!(
                scratch.run_program(&["--ro-bind", path], &[program]).succeeds().stdout,
                "ran\n"
            );
        }

        scratch.install(".local/bin/orphan", "#!/usr/bin/env no-such-runtime\n");
        scratch.run_program(&[], &["orphan"]).exits(127).says("needs no-such-runtime");
        scratch.install("bin/lone", "#!/bin/sh\nexit 1");
        scratch.run_program(&[], &["bin/lone"]).exits(1).says("--ro-bind ~/bin\n");
    });
}

#[test]
fn the_home_and_what_is_hidden_are_never_shown_for_a_program() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&["~/private: no"]);
        scratch.install("agent", &format!("#!/bin/sh\n{LIST_HOME}; exit 1"));
        scratch.put("package.json", r#"{"bin": "agent"}"#);
        let ran = scratch.run_program(&[], &["./agent"]).exits(1);
        assert_eq!(ran.stdout, "./agent\n");
        assert!(!ran.stderr.contains("--ro-bind"), "{ran:?}");

        for hidden in [".doss/notes/tool", "private/tool"] {
            let tool = scratch.install(hidden, "#!/bin/sh\necho ran");
            scratch.install("script", &format!("#!{}\n", tool.display()));
            for program in [hidden, "./script"] {
                assert_eq!(
                    scratch.run_program(&[], &[program]).exits(127).says("hidden").stdout,
                    ""
                );
            }
        }
    });
}

#[test]
fn a_file_that_a_requester_could_have_written_shows_nothing() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&["~/.local: full"]);
        let tool = scratch.install("tools/tool", "#!/bin/sh\necho ran");
        scratch.link(".local/bin/planted-link", tool.to_str().unwrap());
        scratch.install(".local/bin/planted-script", &format!("#!{}\n", tool.display()));
        for program in ["planted-link", "planted-script"] {
            let ran = scratch.run_program(&[], &[program]).exits(127).says("add --ro-bind ~/tools");
            assert_eq!(ran.stdout, "");
            let ran = scratch.run_program(&["--ro-bind", "tools"], &[program]).succeeds();
            assert_eq!(ran.stdout, "ran\n");
        }
    });
}

#[test]
fn a_package_outside_node_modules_is_shown_only_if_linked_and_clean_throughout() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        scratch.install("bot/cli.sh", &format!("#!/bin/sh\n{LIST_HOME}; [ -e bot/lib/code ]"));
        scratch.put("bot/package.json", r#"{"bin": "cli.sh"}"#);
        scratch.put("bot/lib/code", "");
        scratch.put("bot/node_modules/.package-lock.json", "");
        scratch.link(".local/bin/bot", "../../bot/cli.sh");
        let is_only_suggested = |program| {
            let ran = scratch.run_program(&[], &[program]).exits(1).says("add --ro-bind ~/bot\n");
            assert_eq!(ran.stdout, "./bot/cli.sh\n");
        };
        scratch.run_program(&[], &["bot"]).succeeds();
        is_only_suggested("bot/cli.sh");
        for secrets in [
            &["config/.env"][..],
            &["a/b/prod.env"],
            &["vault.git/HEAD"],
            &["clone/.git/HEAD"],
            &["copy/policy.yaml", "copy/self/salary.md"],
        ] {
            secrets.iter().for_each(|it| drop(scratch.put(&format!("bot/data/{it}"), PRIVATE)));
            is_only_suggested("bot");
            fs::remove_dir_all(scratch.home.join("bot/data")).unwrap();
        }
    });
}

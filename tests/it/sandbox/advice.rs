//! When a command does not run as it would outside, doss names the cause and a way out that works.

use super::{PRIVATE, PYTHON, owner};
use crate::machine::as_user;
use crate::support::run;

#[test]
fn an_argument_that_names_a_file_of_the_host_gets_its_flag() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&["~/private: no"]);
        let (file, project) = (scratch.put("proj/agent.txt", "ran\n"), scratch.home.join("proj"));
        let beside = scratch.put("beside.txt", "ran\n");
        let hidden = scratch.put("private/x", PRIVATE);
        let [file, project, beside, hidden, home] =
            [&file, &project, &beside, &hidden, &scratch.home].map(|it| it.to_str().unwrap());
        for (folder, argument, binds) in [
            (project, "agent.txt", &[project][..]),
            (project, file, &[file]),
            (project, "../beside.txt", &[beside, project]),
            (home, "proj/agent.txt", &[file]),
        ] {
            let cat = |flags: &[&str]| {
                run(scratch.sandboxed(flags, &["cat", argument]).current_dir(folder))
            };
            let flags = Vec::from_iter(binds.iter().flat_map(|path| ["--ro-bind", *path]));
            assert_eq!(cat(&[]).exits(1).says(&format!("add {}\n", flags.join(" "))).stdout, "");
            assert_eq!(cat(&flags).succeeds().stdout, "ran\n");
        }
        let ran = run(&mut scratch.sandboxed(&[], &["cat", hidden, "/doss/self/coffee.md"]));
        assert!(ran.stdout == "Flat white\n" && !ran.stderr.contains("--ro-bind"), "{ran:?}");
    });
}

#[test]
fn a_virtual_environment_that_is_passed_over_is_named() {
    as_user(|| {
        require_clients!();
        let scratch = owner(&[]);
        let venv = scratch.home.join("proj/.venv");
        run(scratch.program(PYTHON).args(["-m", "venv", "--without-pip"]).arg(&venv)).succeeds();
        let path = format!("{}/bin:{}", venv.display(), std::env::var("PATH").unwrap());
        let python = |name: &str| {
            let command = [name, "-c", "import sys; print(sys.prefix != sys.base_prefix)"];
            run(scratch.sandboxed(&[], &command).env("PATH", &path)).succeeds()
        };
        let owners = format!("{}/bin/python3", venv.display());
        let ran = python("python3").says(&format!("start the command with {owners}\n"));
        assert_eq!(ran.stdout, "False\n");
        let ran = python(&owners);
        assert!(ran.stdout == "True\n" && !ran.stderr.contains("PATH"), "{ran:?}");
    });
}

#[test]
fn a_script_that_the_kernel_cannot_start_gets_the_real_cause() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        for (script, cause) in [
            ("#!/bin/sh\r\nexit 1\r\n", "CRLF"),
            ("#!/usr/bin/env sh\r\nexit 1\r\n", "CRLF"),
            ("\u{feff}#!/bin/sh\nexit 1\n", "byte order mark"),
            ("exit 1\n", "does not start with a #! line"),
            ("#!sh\nexit 1\n", "no whole path"),
        ] {
            let script = scratch.install("bin/tool", script);
            let ran = run(&mut scratch.sandboxed(&[], &[script.to_str().unwrap()])).says(cause);
            assert!(!ran.stderr.contains("--ro-bind"), "{ran:?}");
        }
    });
}

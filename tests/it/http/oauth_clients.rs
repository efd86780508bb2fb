//! The whole of OAuth, with the clients of both official SDKs and a real browser.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::mpsc;

use super::oauth::{invite, let_lapse, listed};
use crate::mcp::vault;
use crate::mcp_client::Link;
use crate::support::{DEADLINE, PEDRO, chromium, skip};

struct Assistant(Child);

impl Drop for Assistant {
    fn drop(&mut self) {
        self.0.close();
    }
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn connects_and_lasts_until_revoked(
    program: impl AsRef<OsStr>,
    script: &str,
    last: impl AsRef<OsStr>,
) {
    let scratch = vault();
    let (server, code) = (scratch.serve(&[]), invite(&scratch, &[]));
    let mut command = scratch.program(program);
    command.arg(in_repository(script)).args([&server.url, &code]).arg(last);
    let mut assistant =
        Assistant(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let (output, (sender, lines)) =
        (BufReader::new(assistant.0.stdout.take().unwrap()), mpsc::channel());
    std::thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap())));
    let read = || {
        writeln!(assistant.0.stdin.as_ref().unwrap()).unwrap();
        lines.recv_timeout(2 * DEADLINE).unwrap()
    };
    const COFFEE: &str = "Black, at the café.";
    assert_eq!(read(), COFFEE);
    let token = &listed(&scratch)[0];
    let (id, entry) = (token["id"].as_str().unwrap(), &scratch.ledger()[0]);
    assert_eq!([&entry["to"], &entry["token"]], [PEDRO, id]);

    let address = server.address().to_owned();
    drop(server);
    let _restarted = scratch.start_server(scratch.command(&["serve", "--listen", &address]));
    assert_eq!(read(), COFFEE, "after a restart");
    let_lapse(&scratch, id);
    assert_eq!(read(), COFFEE, "after its access token lapsed");
    assert_eq!(listed(&scratch)[0], *token);
    scratch.doss(&["token", "revoke", id]).succeeds();
    assert_eq!(read(), "refused");
}

#[test]
fn the_python_client_connects_and_outlasts_a_restart_and_a_refresh_until_it_is_revoked() {
    let python = in_repository("target/venv/bin/python");
    require!(python.exists(), "target/venv, which scripts/python-env makes");
    for mode in ["auto", "legacy"] {
        connects_and_lasts_until_revoked(&python, "tests/mcp/oauth_client.py", mode);
    }
}

#[test]
fn the_typescript_client_does_the_same_with_its_code_entered_in_a_browser() {
    require!(in_repository("tests/node_modules").exists(), "what scripts/node-env installs");
    let Some(browser) = chromium() else { return skip("chromium") };
    connects_and_lasts_until_revoked("node", "tests/mcp/oauth_client.js", browser);
}

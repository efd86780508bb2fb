//! Who is let in, and which edits are refused.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::{fs, io};

use super::{Ui, between};
use crate::review::{id, items, vault};
use crate::support::{Scratch, eventually, policy};

const VIEW: &str = "view?for=kordi:pedro";
const GRANT: &str = "change?who=friends&topic=work/pay&level=full";

#[test]
fn the_address_works_once_and_a_page_needs_both_the_cookie_and_the_path() {
    let scratch = vault();
    let (ui, other) = (Ui::entered(&scratch), Ui::start(&scratch));
    assert!(ui.host.starts_with("127.0.0.1:"));
    let head = ui.get(VIEW).is(200, "Engineer.").head;
    for header in ["default-src 'none'", "frame-ancestors 'none'", "no-store", "same-origin"] {
        assert!(head.contains(header), "{head}");
    }
    let (host, cookie) = (("Host", &*ui.host), ("Cookie", &*ui.cookie));
    for (path, headers) in [
        (ui.entry.clone(), &[host][..]),
        (other.entry.clone(), &[host]),
        (format!("{}{VIEW}", ui.prefix), &[host]),
        (format!("{}{VIEW}", ui.prefix), &[host, ("Cookie", "doss=0")]),
        (format!("/0/{VIEW}"), &[host, cookie]),
        (format!("/{VIEW}"), &[host, cookie]),
    ] {
        let answer = ui.send(&format!("GET {path}"), headers, "").is(403, "locked");
        assert!(!answer.head.contains("set-cookie") && !answer.body.contains(&ui.prefix));
    }
    // A wrong secret does not spend the right one.
    other.send("GET /enter/0", &[("Host", &other.host)], "").is(403, "locked");
    let head = other.send(&format!("GET {}", other.entry), &[("Host", &other.host)], "").head;
    assert!(head.contains("HttpOnly; SameSite=Strict"), "{head}");
}

#[test]
fn another_host_origin_or_form_changes_nothing() {
    let scratch = vault();
    let (ui, before) = (Ui::entered(&scratch), scratch.read("policy.yaml"));
    let (form, own) = (ui.get(GRANT).form("Save"), format!("http://{}", ui.host));
    let (host, cookie) = (("Host", &*ui.host), ("Cookie", &*ui.cookie));
    let renamed = ui.host.replace("127.0.0.1", "notes.example");
    ui.send(&format!("GET {}{VIEW}", ui.prefix), &[("Host", &renamed), cookie], "").is(403, "");
    ui.get_with(VIEW, &[("Origin", "http://127.0.0.1:1")]).is(403, "");
    let line = format!("POST {}change", ui.prefix);
    for headers in [
        &[host, cookie][..],
        &[host, cookie, ("Origin", "null")],
        &[host, cookie, ("Origin", "http://127.0.0.1:1")],
        &[host, ("Origin", &own)],
        &[("Host", &renamed), cookie, ("Origin", &format!("http://{renamed}"))],
    ] {
        ui.send(&line, headers, &form).is(403, "");
    }
    ui.post("change", &form.replace(between(&form, "token=", "&"), "")).is(403, "");
    ui.get(&format!("change?{form}")).is(200, "Save");
    assert_eq!(scratch.read("policy.yaml"), before);
    ui.post("change", &form).is(303, "");
    assert!(scratch.read("policy.yaml").contains("work/pay: full"));
}

#[test]
fn a_change_is_refused_once_the_policy_or_what_it_would_give_has_changed() {
    let scratch = vault();
    let ui = Ui::entered(&scratch);
    let newer = policy(&["work: full", "work/pay: no"]);
    for change in [GRANT, "change?who=friends&topic=work&level=never"] {
        let form = ui.get(change).form("Save");
        let newer = format!("{newer}# {change}\n");
        scratch.write("policy.yaml", &newer);
        ui.post("change", &form).is(409, "Nothing was saved");
        assert_eq!(scratch.read("policy.yaml"), newer);
    }
    let joining = "change?group=friends&add=kordi:mei";
    let form = ui.get(joining).form("Save");
    scratch.write("self/work/leave.md", "Off until May.\n");
    ui.post("change", &form).is(409, "Nothing was saved");
    let form = ui.get(joining).is(200, "work/leave").form("Save");
    fs::remove_file(scratch.vault.join("self/work/leave.md")).unwrap();
    scratch.write("self/work/therapy.md", "On Tuesdays.\n");
    ui.post("change", &form).is(409, "Nothing was saved");
    ui.post("change", &ui.get(joining).is(200, "work/therapy").form("Save")).is(303, "");
    assert!(scratch.read("policy.yaml").contains("kordi:mei"));
}

#[test]
fn an_approval_covers_only_the_texts_that_the_page_showed() {
    let scratch = vault();
    let pay = scratch.read("self/work/pay.md");
    ["a", "b"].iter().for_each(|name| scratch.write(&format!("self/work/{name}.md"), &pay));
    let ui = Ui::entered(&scratch);
    let approvals = || {
        let (page, first) = (ui.get("review?kind=held"), items(&scratch, "held").remove(0));
        [id(&first), "Approve all"].map(|text| page.form(text) + "&decision=approve")
    };
    let old = approvals();
    scratch.write("self/work/a.md", format!("{pay}And a bonus.\n"));
    old.iter().for_each(|form| _ = ui.post("review", form).is(409, "Nothing was decided"));
    assert_eq!(scratch.held(), ["work/a", "work/b"]);
    ui.post("review", &approvals()[1]).is(303, "");
    assert!(scratch.held().is_empty());
}

#[test]
fn large_requests_are_refused_and_idle_connections_keep_nobody_out() -> io::Result<()> {
    let scratch = vault();
    let (ui, large) = (Ui::entered(&scratch), "x".repeat(70 << 10));
    ui.post("review", &large).is(413, "");
    ui.get_with("review", &[("Padding", &large)]).is(431, "");
    let _idle = (0..300).map(|_| TcpStream::connect(&ui.host)).collect::<io::Result<Vec<_>>>()?;
    ui.get(VIEW).is(200, "Engineer.");
    Ok(())
}

#[test]
fn the_browser_is_given_a_private_file_and_never_the_secret() {
    let scratch = Scratch::with_rules(&[]);
    let (browser, words) = (scratch.path("browser"), scratch.path("words"));
    fs::write(&browser, "#!/bin/sh\necho \"$@\" >part && mv part words\n").unwrap();
    fs::set_permissions(&browser, fs::Permissions::from_mode(0o700)).unwrap();
    let ui = Ui::run(scratch.command(&["ui"]).env("BROWSER", browser));
    eventually("the browser has started", || words.exists());
    let file = fs::read_to_string(words).unwrap().trim().to_owned();
    assert!(!file.contains(&ui.entry) && fs::read_to_string(&file).unwrap().contains(&ui.entry));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
}

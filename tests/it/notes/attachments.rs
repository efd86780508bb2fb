//! Files that are not Markdown: stored with the notes, and served only by name.

use std::fs;

use base64::Engine;
use serde_json::json;

use crate::support::{PEDRO, Scratch, policy};

const TICKET: &str = "self/trips/Ticket.pdf";
/// Not UTF-8, and over the limit of a fact.
fn ticket() -> Vec<u8> {
    b"%PDF \xff\0 %% seat 12 %% #private\n".repeat(10_000)
}

fn vault(rules: &[&str]) -> Scratch {
    let scratch = Scratch::with_rules(rules);
    scratch.write(TICKET, ticket());
    scratch.write("self/trips/passport.txt", "SECRET\n");
    scratch.write("self/trips/oslo.md", "In May.\n");
    scratch
}

#[track_caller]
fn names_in_view(scratch: &Scratch, flags: &[&str]) -> Vec<String> {
    scratch.doss(&[&["view", "--for", PEDRO, "--out", "out"], flags].concat()).succeeds();
    let entries = fs::read_dir(scratch.path("out/self/trips")).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn only_a_full_rule_that_names_an_attachment_and_nothing_else_serves_it() {
    for rule in [
        "'*': full",
        "trips/ticket: full",
        "trips/ticket.pdf: rough",
        "trips/ticket.pdf.md: full",
        "trips/ticket.pdf: full until 2001-01-01",
    ] {
        let scratch = vault(&["trips: full", rule]);
        assert_eq!(names_in_view(&scratch, &[]), ["oslo.md"], "{rule}");
        scratch.doss(&["check"]).succeeds();
    }
    let scratch = vault(&["trips: full"]);
    scratch.doss(&["explain", "trips/ticket.pdf"]).succeeds().says("attachment, despite");
    scratch.doss(&["grant", "friends", "trips/ticket.pdf", "full"]).succeeds().says("1 gain(s)");
    assert!(!scratch.doss(&["check"]).succeeds().stdout.contains("W_UNMATCHED"));
    assert_eq!(names_in_view(&scratch, &[]), ["Ticket.pdf", "oslo.md"]);
    assert_eq!(fs::read(scratch.path("out").join(TICKET)).unwrap(), ticket());

    let rules = scratch.read("policy.yaml").replace("groups:\n", "groups:\n  all: [anyone]\n");
    scratch.write("policy.yaml", rules + "  all: {trips: full}\n");
    assert_eq!(names_in_view(&scratch, &["--with", "k:other"]), ["oslo.md"]);
    scratch.write("self/trips/ticket.pdf.md", "About the ticket.\n");
    assert_eq!(names_in_view(&scratch, &[]), ["oslo.md", "ticket.pdf.md"]);
}

#[test]
fn mcp_gives_an_attachment_as_a_recorded_resource_and_search_leaves_it_out() {
    let scratch = vault(&["trips: full", "trips/ticket.pdf: full"]);
    let mut client = scratch.mcp(&[]);
    let entry = json!({"topic": "trips/ticket.pdf", "level": "full", "resource": format!("doss://view/{TICKET}")});
    assert_eq!(client.data("list_facts", json!({}))["facts"][1], entry);
    assert_eq!(
        client.data("read_fact", json!({"topic": "trips/ticket.pdf"}))["resource"],
        entry["resource"]
    );
    assert_eq!(client.data("search_facts", json!({"query": "ticket seat"}))["results"], json!([]));
    assert!(scratch.ledger().is_empty());
    let mut read =
        |path| client.ask("resources/read", json!({"uri": format!("doss://view/{path}")}));
    assert!(read("self/trips/passport.txt")["error"].is_object());
    let contents = read(TICKET)["result"]["contents"][0].take();
    assert_eq!(contents["mimeType"], "application/pdf");
    assert_eq!(
        base64::prelude::BASE64_STANDARD.decode(contents["blob"].as_str().unwrap()).unwrap(),
        ticket()
    );
    let ledger = scratch.ledger();
    assert_eq!((ledger.len(), &ledger[0]["changed"]), (1, &json!(false)));
}

#[cfg(target_os = "linux")]
#[test]
fn a_mount_reads_an_attachment_once_for_all_opens_and_obeys_its_edit_and_revocation() {
    use std::os::unix::fs::FileExt;

    require!(crate::support::mount::has_fuse(), "FUSE");
    let scratch = vault(&["trips: full", "trips/ticket.pdf: full"]);
    let mount = scratch.mount(&[]);
    let path = mount.path.join(TICKET);
    assert_eq!(mount.list("self/trips").len(), 2);
    assert_eq!(fs::read(&path).unwrap(), ticket());
    let bytes_read = || {
        let counts =
            fs::read_to_string(format!("/proc/{}/io", mount.worker().as_raw_nonzero())).unwrap();
        counts.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()
    };
    let before = bytes_read();
    let files = [(); 20].map(|()| fs::File::open(&path).unwrap());
    files.iter().for_each(|file| file.read_exact_at(&mut [0; 4], 200_000).unwrap());
    assert!(bytes_read() - before < ticket().len());

    scratch.write(TICKET, b"\xff new");
    assert_eq!(fs::read(&path).unwrap(), b"\xff new");
    files[0].read_exact_at(&mut [0; 4], 100_000).unwrap();
    scratch.write("policy.yaml", policy(&["trips: full"]));
    assert!(fs::File::open(&path).is_err());
    crate::support::eventually("the descriptor fails", || files[0].read_at(&mut [0], 0).is_err());
    assert_eq!(scratch.ledger().len(), 2);
}

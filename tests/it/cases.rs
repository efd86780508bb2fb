//! The conformance cases in `cases*.json`: small vaults, each with the view that it must give.

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine;
use serde_json::{Value, json};

use crate::support::{Ran, Scratch, files_in, json_file};

fn for_each_case(test: impl Fn(&Value, &Scratch, &str)) {
    let files = [
        include_str!("../cases.json"),
        include_str!("../cases-policy.json"),
        include_str!("../cases-notes.json"),
        include_str!("../cases-text.json"),
    ];
    let cases = files.map(|file| serde_json::from_str::<Vec<Value>>(file).unwrap()).concat();
    assert!(cases.len() > 130);
    for case in &cases {
        println!("case {}", case["name"]);
        let scratch = Scratch::new();
        std::fs::create_dir_all(scratch.vault.join("self")).unwrap();
        for (path, content) in case["files"].as_object().unwrap() {
            if let Some(text) = content.as_str() {
                scratch.write(path, text);
            } else if let Some(encoded) = content["base64"].as_str() {
                scratch.write(path, base64::prelude::BASE64_STANDARD.decode(encoded).unwrap());
            } else {
                let link = scratch.vault.join(path);
                std::fs::create_dir_all(link.parent().unwrap()).unwrap();
                std::os::unix::fs::symlink(content["link"].as_str().unwrap(), link).unwrap();
            }
        }
        test(case, &scratch, case["for"].as_str().unwrap());
    }
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_default()
}

fn assert_refused(case: &Value, ran: Ran, place: &Path) {
    ran.fails_with(&format!("[{}]", case["refused"].as_str().unwrap()));
    assert!(!place.exists());
}

fn assert_view(case: &Value, view: &Path) {
    let expected: BTreeMap<String, String> = serde_json::from_value(case["self"].clone()).unwrap();
    assert_eq!(files_in(&view.join("self")), expected);
    let (access, manifest) =
        (json_file(view.join("access.json")), json_file(view.join("manifest.json")));
    assert_eq!(access["folders"], json!(list(&case["folders"])));
    assert_eq!(access["denied"], case["denied"]);
    let blocked: Vec<_> = list(&manifest["blocked"]).iter().map(|it| it["topic"].clone()).collect();
    assert_eq!(blocked, list(&case["blocked"]));
}

#[test]
fn every_case_holds_through_view() {
    for_each_case(|case, scratch, requester| {
        let ran = scratch.doss(&["view", "--for", requester, "--out", "out"]);
        if case["refused"].is_string() {
            return assert_refused(case, ran, &scratch.path("out"));
        }
        ran.succeeds();
        assert_view(case, &scratch.path("out"));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn every_case_holds_through_a_mount() {
    require!(crate::support::mount::has_fuse(), "FUSE");
    for_each_case(|case, scratch, requester| {
        if case["refused"].is_string() {
            let ran = scratch.doss(&["mount", "--for", requester, "mnt"]);
            scratch.doss(&["unmount", "--all"]).succeeds();
            return assert_refused(case, ran, &scratch.path("mnt"));
        }
        let mount = scratch.mount_at("mnt", &["--for", requester]);
        assert_view(case, &mount.path);
        mount.unmount();
        assert!(!scratch.doss(&["check"]).stdout.contains("[E_LEDGER]"));
    });
}

#[test]
fn every_case_holds_through_check() {
    for_each_case(|case, scratch, _| {
        let errors = list(&case["errors"]);
        let ran = scratch.doss(&["check"]).exits(i32::from(!errors.is_empty()));
        for code in errors.iter().chain(&list(&case["warnings"])) {
            assert!(ran.stdout.contains(&format!("[{}]", code.as_str().unwrap())), "{ran:#?}");
        }
    });
}

//! `doss view` and `doss view cleanup`.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use crate::support::{PEDRO, Ran, Scratch, fact, files_in, json_file, policy};

fn vault() -> Scratch {
    let scratch = Scratch::with_rules(&["profile: rough", "work: full"]);
    scratch.write("self/profile/address.md", fact("Toronto", "SECRET street"));
    scratch.write("self/work/role.md", "Engineer\n");
    scratch.write("self/health/sleep.md", "SECRET\n");
    scratch
}

fn view(scratch: &Scratch, out: &str) -> Ran {
    scratch.doss(&["view", "--for", PEDRO, "--out", out])
}

#[test]
fn a_copy_has_the_go_tools_files_and_a_hash_of_only_what_it_holds() {
    let scratch = vault();
    scratch.write("self/profile/phone.md", "SECRET\n");
    scratch.commit("facts");
    let out = scratch.path("out");
    let ran = view(&scratch, "out").succeeds().says("warning: 1 fact(s) omitted");
    let ready = format!("view ready: {} (2 fact(s), 0 local grant(s))\n", out.display());
    assert!(ran.stdout.starts_with(&ready), "{ran:#?}");
    let files = files_in(&out);
    let names = [
        ".doss-view",
        "README.md",
        "access.json",
        "manifest.json",
        "self/profile/address.md",
        "self/work/role.md",
    ];
    assert_eq!(Vec::from_iter(files.keys()), names);
    assert!(files.values().all(|text| !text.contains("SECRET")));
    assert_eq!(
        files["access.json"],
        "{\n  \"requester\": \"kordi:pedro\",\n  \"folders\": []\n}\n"
    );
    let manifest = json_file(out.join("manifest.json"));
    let keys = Vec::from_iter(manifest.as_object().unwrap().keys().map(String::as_str)).join(" ");
    assert_eq!(
        keys,
        "doss_view requester generated_at expires_at source_vault_commit policy_hash local_access_hash self_tree_hash blocked state live"
    );
    let hash = |text: &str| hex::encode(Sha256::digest(text));
    assert_eq!(
        manifest["self_tree_hash"],
        hash("self/profile/address.md\0Toronto\n\0self/work/role.md\0Engineer\n\0")
    );
    assert_eq!(manifest["policy_hash"], hash(&scratch.read("policy.yaml")));
    assert_eq!(manifest["source_vault_commit"], scratch.git(&["rev-parse", "HEAD"]).stdout.trim());
    assert_eq!((&manifest["state"], &manifest["live"]), (&"open".into(), &false.into()));
    assert!(!scratch.ledger().is_empty());
    assert_eq!(scratch.git(&["status", "--porcelain"]).stdout, "?? ledger/\n");
}

#[test]
fn a_copy_replaces_an_earlier_one_or_fills_an_empty_folder() {
    let scratch = vault();
    fs::create_dir(scratch.path("out")).unwrap();
    view(&scratch, "out").succeeds();
    scratch.write("policy.yaml", policy(&["work: full"]));
    view(&scratch, "out").succeeds();
    assert_eq!(Vec::from_iter(files_in(&scratch.path("out/self")).into_keys()), ["work/role.md"]);
    scratch.write("policy.yaml", policy(&["work: yes"]));
    view(&scratch, "out").fails_with("policy.yaml:5 [E_POLICY]");
    assert!(scratch.path("out/self/work/role.md").exists());
}

#[test]
fn a_place_that_holds_anything_else_is_refused_and_left_alone() {
    let scratch = vault();
    fs::create_dir(scratch.path("full")).unwrap();
    fs::write(scratch.path("full/mine"), "mine").unwrap();
    fs::write(scratch.home.join(".doss-view"), "doss view\n").unwrap();
    symlink(&scratch.vault, scratch.path("link")).unwrap();
    for (out, why) in [
        ("full", "is not empty"),
        ("full/mine", "is a file"),
        ("link/self/out", "inside the vault"),
        ("home/x/../.doss", "inside the vault"),
        ("home", "holds the vault"),
        ("/", "holds the vault"),
    ] {
        view(&scratch, out).fails_with(why);
    }
    assert!(scratch.path("full/mine").exists() && !scratch.vault.join("self/out").exists());
    scratch.doss(&["view", "--for", PEDRO]).fails_with("--out is missing");
    scratch.doss(&["view", "--for", "pedro", "--out", "out"]).fails_with("platform:id");
    for ttl in ["0s", "-1m", "2020-01-01", "soon"] {
        scratch.doss(&["view", "--for", PEDRO, "--out", "out", "--ttl", ttl]).fails_with("--ttl");
    }
}

#[test]
fn a_stranger_gets_an_empty_view_and_the_owner_hears_which_groups_exist() {
    let scratch = vault();
    let ran = scratch.doss(&["view", "--for", "kordi:pedor", "--out", "out"]).succeeds();
    ran.says("(0 fact(s)").says("(friends)").says("did you mean kordi:pedro?");
    assert!(files_in(&scratch.path("out/self")).is_empty());
}

#[test]
fn cleanup_removes_expired_copies_and_nothing_else() {
    let scratch = vault();
    for name in ["views/old", "views/new", "elsewhere"] {
        view(&scratch, name).succeeds();
    }
    for name in ["views/old", "elsewhere"] {
        let path = scratch.path(name).join("manifest.json");
        let mut manifest = json_file(&path);
        manifest["expires_at"] = "2020-01-01T00:00:00Z".into();
        fs::write(path, manifest.to_string()).unwrap();
    }
    symlink(scratch.path("elsewhere"), scratch.path("views/link")).unwrap();
    fs::remove_dir_all(&scratch.vault).unwrap();
    scratch
        .doss(&["view", "cleanup", "--dir", "views"])
        .succeeds()
        .says("removed 1 expired view(s)");
    let left =
        ["views/old", "views/new", "views/link/self"].map(|name| scratch.path(name).exists());
    assert_eq!(left, [false, true, true]);
    scratch.doss(&["view", "cleanup", "--dir", "missing"]).fails_with("cannot read");
}

#[test]
fn special_files_are_never_opened_or_followed() {
    let scratch = vault();
    crate::support::run(scratch.program("mkfifo").arg(scratch.vault.join("self/work/pipe.md")))
        .succeeds();
    view(&scratch, "out").succeeds().says("self/work/pipe.md [E_LINK]");
    for name in ["policy.yaml", "self"] {
        let (path, aside) = (scratch.vault.join(name), scratch.path("aside"));
        fs::rename(&path, &aside).unwrap();
        symlink(&aside, &path).unwrap();
        view(&scratch, "out").fails_with(&format!("{name} [E_LINK]"));
        fs::remove_file(&path).unwrap();
        fs::rename(&aside, &path).unwrap();
    }
    symlink(&scratch.vault, scratch.path("link")).unwrap();
    scratch
        .doss(&["view", "--vault", "link", "--for", PEDRO, "--out", "out"])
        .succeeds()
        .says("(2 fact(s)");
}

#[test]
fn input_past_each_limit_is_refused_promptly_with_the_limit_named() {
    let deep = format!("self/work/{}a.md", "d/".repeat(64));
    let laughs: String = (0..9)
        .map(|n| format!("x-{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(9)))
        .collect();
    for (path, text, limit) in [
        ("self/work/a.md", "x".repeat((128 << 10) + 1), "128 KiB"),
        ("self/work/a.md", format!("---\nx-a: {}\n---\nbody", "[".repeat(120 << 10)), "8 KiB"),
        (&deep, "deep".into(), "64 folders"),
        ("policy.yaml", "#".repeat((1 << 20) + 1), "1 MiB"),
        ("policy.yaml", "[".repeat(500_000), "128 nested brackets"),
        ("policy.yaml", format!("x-0: &a0 {}\n{laughs}", "z".repeat(50_000)), "32 MiB"),
        ("local/access.yaml", "#".repeat((1 << 20) + 1), "1 MiB"),
        ("local/access.yaml", "{".repeat(10_001), "128 nested brackets"),
    ] {
        let scratch = vault();
        scratch.write(path, text);
        let started = Instant::now();
        view(&scratch, "out")
            .exits(i32::from(!path.starts_with("self")))
            .says("[E_SIZE]")
            .says(limit);
        // Unguarded, the parser takes half a minute. The margin is for a loaded machine.
        assert!(started.elapsed() < Duration::from_secs(5), "{limit}");
    }
    let scratch = vault();
    scratch.write("self/work/a.md", "x".repeat(128 << 10));
    scratch.write(&format!("self/work/{}a.md", "d/".repeat(63)), "deep");
    view(&scratch, "out").succeeds().says("(4 fact(s)");
}

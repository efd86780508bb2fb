use std::path::Path;

use doss_engine::vault::folder::Folder;
use serde_json::{Value, json};

use super::peer::Peer;
use super::*;
use crate::random_policy::rounds;

const UNTIL: &str = "2999-01-01T00:00:00Z";

fn package(paths: &[&str]) -> Value {
    let fact = |path| json!({"path": path, "level": "full", "until": UNTIL, "text": "Toronto\n"});
    let facts = Vec::from_iter(paths.iter().map(fact));
    json!({"for": "kordi:pedro", "made": "2026-01-01T00:00:00Z", "until": UNTIL, "facts": facts})
}

fn refusal(key: &Key, body: &Value) -> Option<String> {
    open(key.sign(KIND, body).unwrap().as_bytes(), None).err().map(|error| error.to_string())
}

fn files_below(folder: &Path) -> Vec<std::path::PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

#[test]
fn a_signed_package_with_a_bad_path_is_refused() {
    let key = Key::generate().unwrap();
    let (deep, long) = ("a/".repeat(70) + "a.md", "a".repeat(300) + ".md");
    for path in [
        "../../self/a.md",
        "/a.md",
        "a//b.md",
        "a/./b.md",
        "a/",
        "",
        ".md",
        ".git/config.md",
        "a.sh",
        "a\\..\\b.md",
        "a\0.md",
        "a\n.md",
        "\u{1b}[2J.md",
        "a.md/b.md",
        ".claude/a.md",
        "GIT~1/a.md",
        &deep,
        &long,
    ] {
        let why = refusal(&key, &package(&[path])).expect(path);
        assert!(
            why.ends_with("is not the path of a fact") && !why.contains(char::is_control),
            "{why}"
        );
    }
    assert!(refusal(&key, &package(&["Home.md", "home.MD"])).unwrap().contains("twice"));
    assert!(refusal(&key, &package(&["Home/a.md", "home/b.md"])).unwrap().contains("two ways"));
    assert_eq!(refusal(&key, &package(&["home.md", "home/Café~1 in 東京.md"])), None);
}

#[test]
fn a_link_or_anything_past_a_limit_is_refused() {
    let key = Key::generate().unwrap();
    let with = |field: &str, value: Value| {
        let mut body = package(&["a.md"]);
        body["facts"][0][field] = value;
        refusal(&key, &body).unwrap()
    };
    assert!(with("link", "/etc/passwd".into()).contains("malformed"));
    assert!(with("level", "no".into()).contains("malformed"));
    assert!(with("text", "a".repeat(200 << 10).into()).contains("too long"));
    assert!(with("until", "3000-01-01T00:00:00Z".into()).contains("ends after"));
    assert!(refusal(&key, &package(&vec!["a.md"; MAX_FACTS + 1])).unwrap().contains("more than"));
    assert!(open(&vec![b' '; MAX_BYTES + 1], None).err().unwrap().to_string().contains("larger"));
}

#[test]
fn no_fact_becomes_an_agents_instructions_or_the_senders_record() {
    let (key, vault) = (Key::generate().unwrap(), tempfile::tempdir().unwrap());
    let file = key.sign(KIND, &package(&["CLAUDE.md", "a/agents.md", "doss-sender.md"])).unwrap();
    let root = Folder::open_root(vault.path()).unwrap();
    let delivery =
        Peer::new(&root, "ana").unwrap().plan(&open(file.as_bytes(), None).unwrap(), false);
    assert_eq!(
        Vec::from_iter(delivery.unwrap().writes.into_keys()),
        ["CLAUDE", "a/agents", "doss-sender"].map(|stem| format!("peers/ana/{stem} (received).md"))
    );
}

#[test]
fn a_package_from_a_clock_that_is_ahead_is_refused() {
    let (key, vault, mut body) =
        (Key::generate().unwrap(), tempfile::tempdir().unwrap(), package(&["a.md"]));
    body["made"] = "2998-01-01T00:00:00Z".into();
    let signed = open(key.sign(KIND, &body).unwrap().as_bytes(), None).unwrap();
    let root = Folder::open_root(vault.path()).unwrap();
    let refusal = Peer::new(&root, "ana").unwrap().plan(&signed, true).err().unwrap();
    assert!(refusal.to_string().contains("set their clock"));
}

fn mutate(rng: &mut fastrand::Rng, bytes: &[u8]) -> Vec<u8> {
    const PIECES: [&str; 16] = [
        "../",
        "/",
        ".",
        "\\u0000",
        "\\n",
        "\\n---\\n",
        "\\n<<<<<<< a\\n",
        "\"",
        "[[[[",
        "-",
        "9",
        "é",
        "\\ud800",
        ".md",
        "\n",
        "\\\\",
    ];
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..3) {
        let start = rng.usize(..=bytes.len());
        let end = (start + rng.usize(..4)).min(bytes.len());
        let new = match rng.usize(..8) {
            0 => vec![rng.u8(..)],
            1 => bytes[start..end].repeat(rng.usize(..300)),
            _ => PIECES[rng.usize(..PIECES.len())].into(),
        };
        bytes.splice(start..end, new);
    }
    bytes
}

#[test]
fn a_mutated_file_is_refused_or_says_just_what_was_signed() {
    let key = Key::generate().unwrap();
    let signed = key.sign(KIND, &package(&["home.md", "work/role.md"])).unwrap().into_bytes();
    let encrypted = keys::encrypt(&[&key.public()], &*signed, Vec::new()).unwrap();
    let hash = open(&encrypted, Some(&key)).unwrap().hash;
    for mut rng in rounds(300) {
        for file in [&signed, &encrypted] {
            assert!(
                open(&mutate(&mut rng, file), Some(&key)).ok().is_none_or(|it| it.hash == hash)
            );
        }
    }
}

/// A stranger can sign anything, so this gets past the signature.
#[test]
fn a_mutated_body_is_refused_or_becomes_sound_notes_in_its_own_folder() {
    let (key, mut received) = (Key::generate().unwrap(), 0);
    let body = package(&["home/the address of my flat.md", "work/my role/in the storage team.md"])
        .to_string();
    for mut rng in rounds(600) {
        let body = String::from_utf8_lossy(&mutate(&mut rng, body.as_bytes())).into_owned();
        let file = key.sign_text(KIND, &body).unwrap();
        let Ok(signed) = open(file.as_bytes(), None) else { continue };
        let vault = tempfile::tempdir().unwrap();
        let root = Folder::open_root(vault.path()).unwrap();
        let Ok(delivery) = Peer::new(&root, "ana").unwrap().plan(&signed, false) else { continue };
        for (path, text) in &delivery.writes {
            let path = vault.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let files = files_below(&vault.path().join("peers/ana"));
        assert_eq!(files.len(), delivery.writes.len(), "{body}");
        for file in files {
            assert!(
                Fact::parse("a.md", &std::fs::read(file).unwrap(), &Default::default()).is_ok()
            );
            received += 1;
        }
    }
    assert!(received > 20, "only {received} facts got through");
}

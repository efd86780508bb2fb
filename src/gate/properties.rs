//! Properties of the readers, over files assembled from the pieces that people's files have.

use fastrand::Rng;

use crate::diagnostic::Diagnostic;
use crate::fact::Fact;
use crate::policy::access::Access;
use crate::policy::random_policy::{pick, pieces, rounds};
use crate::policy::reading::ReadOptions;
use crate::policy::{Level, Policy};

const NEWLINES: [&str; 3] = ["\n", "\r\n", "\r"];

fn parse(bytes: &[u8]) -> Result<Fact, Vec<Diagnostic>> {
    Fact::parse("a.md", bytes, &ReadOptions::default())
}

fn soup(rng: &mut Rng) -> Vec<u8> {
    let choices = "---¦...¦\n¦\r¦\t¦ ¦  ¦: ¦- ¦[¦]¦{¦}¦,¦&a ¦*a¦<<¦!x ¦!!int ¦\"¦'¦#¦? ¦>¦|¦~¦1.10¦é¦\u{feff}¦\
        \u{2028}¦groups¦can-see¦grants¦rough¦status¦tags¦verify_by¦k:p¦full¦no¦a/b.md¦\\¦%YAML 1.1";
    let mut bytes = pieces(rng, choices, 40).into_bytes();
    for _ in 0..rng.usize(..3) {
        bytes.insert(rng.usize(..=bytes.len()), rng.u8(..));
    }
    bytes
}

fn encode(text: &str, encoding: usize) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match encoding {
        0 => text.into(),
        1 => marked.into(),
        2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    }
}

#[test]
fn no_file_makes_a_reader_panic_or_refuse_without_saying_why() {
    for mut rng in rounds(2000) {
        let bytes = soup(&mut rng);
        let fenced = [b"---\n", &bytes[..], b"\n---\nbody"].concat();
        let refusals = [
            parse(&bytes).err(),
            parse(&fenced).err(),
            Policy::parse(&bytes).err(),
            Policy::parse(&[b"groups: {g: []}\ncan-see:\n g:\n  ", &bytes[..]].concat()).err(),
            Access::parse(&bytes, &Policy::default(), |_| Default::default()).err(),
        ];
        for problems in refusals.iter().flatten() {
            assert!(problems.iter().any(|problem| problem.is_error()));
            assert!(problems.iter().all(|problem| !problem.to_string().contains(char::is_control)));
        }
    }
}

#[test]
fn frontmatter_is_never_served_however_it_is_fenced() {
    let leads = ["", "\n", " \n\t\n", "\u{feff}", "\u{200b}", "  "];
    let openers = "---\n¦--- \n¦---\u{a0}\n¦----\n¦--\n¦---yaml\n¦--- # x\n¦+++\n¦—\n¦--- ¦";
    let openers = Vec::from_iter(openers.split('¦'));
    let contents = [
        "evidence: SECRET",
        "Evidence : SECRET",
        "rough: |\n  a\n  ---\n  SECRET",
        "source: owner\n---\n---\nevidence: SECRET",
        "source: owner\n---\n\n---\nx-a: SECRET",
    ];
    let closers = ["---", "...", "---\t", "----", "--", " ---", "--- x"];
    for mut rng in rounds(2000) {
        let [lead, opener, keys, newline] =
            [&leads[..], &openers, &contents, &NEWLINES].map(|choices| pick(&mut rng, choices));
        let closer = if opener.is_empty() { "---" } else { pick(&mut rng, &closers) };
        let text = format!("{lead}{opener}{keys}\n{closer}\nbody\n").replace('\n', newline);
        if let Ok(fact) = parse(&encode(&text, rng.usize(..4))) {
            assert_eq!(fact.text(Level::Full), Some(&*format!("body{newline}")), "{text:?}");
        }
    }
}

#[test]
fn a_body_is_served_unchanged_in_any_encoding() {
    for mut rng in rounds(2000) {
        let body = format!("a{}", pieces(&mut rng, "b¦q¦z¦é¦地¦ ¦\n¦\r¦#¦:¦.¦-", 41));
        let text = "\n--- \nrough: 007\n...\n".replace('\n', pick(&mut rng, &NEWLINES)) + &body;
        let fact = parse(&encode(&text, rng.usize(..4))).unwrap();
        assert_eq!(fact.text(Level::Full), Some(&*body));
        assert_eq!(fact.text(Level::Rough), Some("007\n"));
    }
}

#[test]
fn prose_that_only_resembles_frontmatter_is_served_whole() {
    for text in [
        "Source: my doctor\n\n---\n\nmore\n",
        "Title\n=======\n\n>>>>>> quoted\n",
        "-- a dash\nnote: x\n",
        "----\n\ntext\n",
    ] {
        assert_eq!(parse(text.as_bytes()).unwrap().text(Level::Full), Some(text));
    }
}

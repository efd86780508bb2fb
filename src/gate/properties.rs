//! Properties of the readers, over files assembled from the pieces that people's files have.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::diagnostic::Diagnostic;
use crate::fact::Fact;
use crate::policy::access::Access;
use crate::policy::reading::ReadOptions;
use crate::policy::{Level, Policy};

fn parse(bytes: &[u8]) -> Result<Fact, Vec<Diagnostic>> {
    Fact::parse("a.md", bytes, &ReadOptions::default())
}

pub fn config() -> Config {
    let seed = std::env::var("DOSS_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let cases = if std::env::var_os("DOSS_TEST_LONG").is_some() { 40_000 } else { 2000 };
    Config { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}

fn soup() -> impl Strategy<Value = Vec<u8>> {
    let pieces = "---|...|\n|\r|\t| |  |: |- |[|]|{|}|,|&a |*a|<<|!x |!!int |\"|'|#|? |>|~|1.10|é|\u{feff}|\u{2028}\
        |groups|can-see|grants|rough|status|tags|verify_by|k:p|full|no|a/b.md|\\|%YAML 1.1";
    let piece = prop_oneof![
        20 => select(pieces.split('|').collect::<Vec<_>>()).prop_map(|piece| piece.as_bytes().to_vec()),
        1 => any::<u8>().prop_map(|byte| vec![byte]),
    ];
    prop::collection::vec(piece, 0..40).prop_map(|pieces| pieces.concat())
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

proptest! {
    #![proptest_config(config())]

    #[test]
    fn no_file_makes_a_reader_panic_or_refuse_without_saying_why(bytes in soup()) {
        let fenced = [b"---\n", &bytes[..], b"\n---\nbody"].concat();
        let refusals = [
            parse(&bytes).err(),
            parse(&fenced).err(),
            Policy::parse(&bytes).err(),
            Policy::parse(&[b"groups: {g: []}\ncan-see:\n g:\n  ", &bytes[..]].concat()).err(),
            Access::parse(&bytes, &Policy::default(), |_| Default::default()).err(),
        ];
        for problems in refusals.iter().flatten() {
            prop_assert!(problems.iter().any(|problem| problem.is_error()));
            prop_assert!(problems.iter().all(|problem| !problem.to_string().contains(char::is_control)));
        }
    }

    #[test]
    fn frontmatter_is_never_served_however_it_is_fenced(
        lead in select(&["", "\n", " \n\t\n", "\u{feff}", "\u{200b}", "  "][..]),
        opener in select(&["---\n", "--- \n", "---\u{a0}\n", "----\n", "--\n", "---yaml\n", "--- # x\n", "+++\n", "—\n", "--- ", ""][..]),
        keys in select(&["evidence: SECRET", "Evidence : SECRET", "rough: |\n  a\n  ---\n  SECRET", "source: owner\n---\n---\nevidence: SECRET", "source: owner\n---\n\n---\nx-a: SECRET"][..]),
        closer in select(&["---", "...", "---\t", "----", "--", " ---", "--- x"][..]),
        newline in select(&["\n", "\r\n", "\r"][..]),
        encoding in 0..4_usize,
    ) {
        prop_assume!(!opener.is_empty() || closer == "---");
        let text = format!("{lead}{opener}{keys}\n{closer}\nbody\n").replace('\n', newline);
        if let Ok(fact) = parse(&encode(&text, encoding)) {
            prop_assert_eq!(fact.text(Level::Full), Some(&*format!("body{newline}")));
        }
    }

    #[test]
    fn a_body_is_served_unchanged_in_any_encoding(
        body in "[a-z][a-zé地 \n\r#:.-]{0,40}",
        newline in select(&["\n", "\r\n", "\r"][..]),
        encoding in 0..4_usize,
    ) {
        let text = "\n--- \nrough: 007\n...\n".replace('\n', newline) + &body;
        let fact = parse(&encode(&text, encoding)).unwrap();
        prop_assert_eq!((fact.text(Level::Full), fact.text(Level::Rough)), (Some(&*body), Some("007\n")));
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

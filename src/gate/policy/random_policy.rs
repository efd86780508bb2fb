//! Random policies over a tiny alphabet, for tests of properties.
#![allow(dead_code, reason = "each crate that includes this uses a part of it")]

use doss_gate::policy::Policy;
use doss_gate::requester::Requester;
use doss_gate::topic::Topic;
use fastrand::Rng;
use jiff::Timestamp;

pub const GROUPS: [&str; 4] = ["g0", "g1", "g2", "g3"];
pub const RULED: [&str; 7] = ["*", "a", "a/x", "a/y", "a/y/z", "b", "b/x"];
pub const MEMBERS: [&str; 10] = [
    "k:a",
    "k:ab",
    "s:b",
    "anyone",
    "any k:*",
    "any k:a*",
    "any k:*b",
    "any k:ab*",
    "any k:*ba",
    "any k:ab*ba",
];
pub const TERMS: [&str; 10] = [
    "no",
    "rough",
    "full",
    "never",
    "full until 2030-01-01",
    "rough until 2040-01-01",
    "full until 2040-01-01",
    "full until 2001-01-01",
    "full until 2030-01-01 then rough",
    "full until 2030-01-01 then rough until 2040-01-01",
];

/// A generator for each round. A failure shows the seed of the last round that began.
pub fn rounds(count: u64) -> impl Iterator<Item = Rng> {
    let first = std::env::var("DOSS_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let count = if std::env::var_os("DOSS_TEST_LONG").is_some() { count * 20 } else { count };
    (first..first + count).inspect(|seed| println!("seed {seed}")).map(Rng::with_seed)
}

pub fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

/// Fewer than `limit` of the `choices`, which `¦` separates, in any order and with repeats.
pub fn pieces(rng: &mut Rng, choices: &str, limit: usize) -> String {
    let choices = Vec::from_iter(choices.split('¦'));
    (0..rng.usize(..limit)).map(|_| pick(rng, &choices)).collect()
}

pub fn text(rng: &mut Rng) -> String {
    text_of(rng, 2)
}

/// A policy in that format, with comments, in a mix of block and flow style.
pub fn text_of(rng: &mut Rng, format: u8) -> String {
    let (members, ruled, terms) = match format {
        1 => (&MEMBERS[..3], &RULED[1..], &TERMS[..3]),
        _ => (&MEMBERS[..], &RULED[..], &TERMS[..]),
    };
    let (mut groups, mut grants) = (String::new(), String::new());
    for (index, group) in GROUPS.iter().enumerate() {
        let inner = if format == 1 { &[] } else { &GROUPS[..index] };
        let mut listed = [members, inner].concat();
        rng.shuffle(&mut listed);
        listed.truncate(rng.usize(1..3));
        groups += &match rng.bool() {
            true => format!("  {group}: [{}]  # who\n", listed.join(", ")),
            false => format!("  {group}:\n    - {}\n", listed.join("\n    - ")),
        };
        let mut topics = ruled.to_vec();
        rng.shuffle(&mut topics);
        topics.truncate(rng.usize(..4));
        let rule = |topic| format!("\"{topic}\": {}", pick(rng, terms));
        let rules: Vec<_> = topics.into_iter().map(rule).collect();
        grants += &match rules.is_empty() || rng.bool() {
            true => format!("  {group}: {{{}}}\n", rules.join(", ")),
            false => format!("  {group}:\n    {}  # why\n", rules.join("\n    ")),
        };
    }
    format!("# top\ngroups:\n{groups}\n# rules\ncan-see:\n{grants}")
}

pub fn parse(text: &str) -> Policy {
    Policy::parse(text.as_bytes()).unwrap_or_else(|problems| panic!("{problems:?}\n{text}"))
}

/// One id of each kind that `MEMBERS` can tell apart.
pub fn ids() -> Vec<Requester> {
    let on_k = ["a", "ab", "c", "ac", "cb", "acb", "abc", "abcb", "cba", "acba", "aba", "abba"];
    let ids = on_k.map(|id| format!("k:{id}")).into_iter().chain(["s:b".into(), "s:c".into()]);
    ids.map(|id| id.parse().unwrap()).collect()
}

/// The ruled topics, and one that no rule names.
pub fn topics() -> Vec<Topic> {
    RULED[1..].iter().chain(&["c"]).map(|topic| Topic::of_folder(topic)).collect()
}

/// Now, and an instant after each end that is still to come.
pub fn instants() -> [Timestamp; 3] {
    ["2025", "2035", "2045"].map(|year| format!("{year}-01-01T00:00Z").parse().unwrap())
}

/// Every id, topic and instant.
pub fn questions() -> Vec<(Requester, Topic, Timestamp)> {
    let mut all = Vec::new();
    for id in ids() {
        for topic in topics() {
            all.extend(instants().map(|at| (id.clone(), topic.clone(), at)));
        }
    }
    all
}

//! Matching by words, from a file to an answer. The engine's own tests have many more pairs.

use crate::support::Scratch;

/// A vault's facts, and queries with all that each must find.
const FACTS: [(&str, &str); 8] = [
    ("daily/2026-03-04", "Dentist at nine."),
    ("daily/2026-04-03", "Lunch with Ana."),
    ("a/network", "The Wi-Fi is called Casa."),
    ("a/phone", "+1 (555) 010-4477"),
    ("a/flight", "AF4471"),
    ("a/ru", "Живёт в Москве."),
    ("a/ar", "قرأت الكتاب"),
    ("a/de", "Krankenversicherung: TK"),
];
const QUERIES: [(&str, &[&str]); 10] = [
    ("2026-04-03", &["daily/2026-04-03"]),
    ("what did she do on 4 March 2026?", &["daily/2026-03-04"]),
    ("dentist on 2026-04-05", &[]),
    ("wifi", &["a/network"]),
    ("5550104477", &["a/phone"]),
    ("555-010-9999", &[]),
    ("4471", &["a/flight"]),
    ("Москва", &["a/ru"]),
    ("كتاب", &["a/ar"]),
    ("Versicherung", &["a/de"]),
];

pub fn check_queries(scratch: &Scratch) {
    FACTS.iter().for_each(|(topic, text)| scratch.write(&format!("self/{topic}.md"), text));
    let mut client = scratch.mcp(&[]);
    for (query, expected) in QUERIES {
        assert_eq!(super::topics(&client.results(query)), expected, "{query}");
    }
}

#[test]
fn dates_codes_and_inflected_words_find_their_facts_and_no_others() {
    check_queries(&Scratch::with_rules(&["'*': full"]));
}

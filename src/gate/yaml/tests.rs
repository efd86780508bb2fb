use super::*;

/// The tree on one line, or the problem.
fn read(text: &str) -> String {
    fn show(node: &Node) -> String {
        let entry = |entry: &Entry| format!("{}={}", entry.key, show(&entry.value));
        match node {
            Node::Absent => "~".into(),
            Node::Text(text) => format!("{:?}", &**text),
            Node::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(show)).join(" ")),
            Node::Map(all) => format!("{{{}}}", Vec::from_iter(all.iter().map(entry)).join(" ")),
        }
    }
    YamlText::new("a", text, 10).parse().map_or_else(|problem| problem.to_string(), |it| show(&it))
}

#[test]
fn a_scalar_is_the_text_as_typed() {
    let tree = read("1.10: [0x1F, 1e3, no, True, '', ~, null, 'null', !!str null]\nnull:\n");
    assert_eq!(tree, r#"{1.10=["0x1F" "1e3" "no" "True" "" ~ ~ "null" "null"] null=~}"#);
    assert_eq!([read(""), read("# only this\n"), read("---\n")], ["~"; 3]);
}

#[test]
fn brackets_and_quotes_may_run_over_lines_that_are_not_indented() {
    assert_eq!(read("g:\n  f: [\n    \"a\",\n  b\n  ]\n"), r#"{g={f=["a" "b"]}}"#);
    assert_eq!(read("rough: \"one\ntwo\"\nb: |\n  x"), r#"{rough="one two" b="x"}"#);
    assert_eq!(read("{\n\t\"g\": [\n\t\t\"a\"\n\t]\n}"), r#"{g=["a"]}"#);
}

#[test]
fn a_maps_own_keys_beat_merged_ones_and_earlier_sources_beat_later() {
    let tree = read("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}");
    assert!(tree.ends_with(r#"c={x="3" y="1" z="2"}}"#), "{tree}");
}

#[test]
fn a_scalar_knows_its_place_through_escapes_wide_letters_and_aliases() {
    let text = "é: &a 'it''s'  # c\r\n\"\\x6b\": [*a, 中]\r\n";
    let source = YamlText::new("a", text, 10);
    let tree = source.parse().unwrap();
    let scalars = tree.entries().unwrap().iter().flat_map(|entry| {
        [&entry.key].into_iter().chain(entry.value.items().iter().filter_map(Node::placed))
    });
    let places =
        Vec::from_iter(scalars.map(|it| (&text[it.span.clone()], source.line(it).unwrap())));
    assert_eq!(places, [("é", 11), ("'it''s'", 11), ("\"\\x6b\"", 12), ("*a", 12), ("中", 12)]);
}

#[test]
fn each_fault_is_named_with_its_line() {
    for (text, line, cause) in [
        ("a: 1\n\"\\x61\": 2\n", 12, "appears twice"),
        ("a: 1\n---\nb: 2\n", 12, "second YAML document"),
        ("a:\n  *: full\n", 12, "bare *"),
        ("a:\n\tb: 1\n", 12, "not tabs"),
        ("tags: [!urgent, b]\n", 11, "starts with `!`"),
        ("title: {{date}}\n", 11, "where a key belongs"),
        ("a: &a [*a]\n", 11, "inside what it names"),
        ("a: [b\nc: d\n", 12, "check the indentation"),
        ("# a：b\nc：d\ne: f: g\n", 12, "full-width colon"),
        ("a:\u{a0}b\n", 11, "no-break or wide space"),
        ("<<: a\n", 11, "takes a map"),
        ("a: 1\n# old\u{2028}b: no\n", 12, "line separator"),
        ("a: |\n  x\u{85}status: suggested\n", 12, "line separator"),
    ] {
        let problem = read(text);
        assert!(problem.starts_with(&format!("a:{line} [E_YAML]")), "{problem}");
        assert!(problem.contains(cause), "{problem}");
    }
}

#[test]
fn depth_and_size_are_bounded_however_they_come_about() {
    let nested =
        |depth, inside: &str| format!("{}{inside}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(read(&nested(128, "")), nested(128, ""));
    let by_alias = format!("a: &a {}\nb: {}", nested(100, ""), nested(100, "*a"));
    for text in [nested(129, ""), "{a: ".repeat(100_000), "- ".repeat(100_000), by_alias] {
        assert!(read(&text).contains("[E_SIZE] the file is over the limit of 128"));
    }
    let laughs = (0..9).map(|n| format!("k{n}: &a{} [{}]\n", n + 1, format!("*a{n},").repeat(9)));
    let first = format!("k: &a0 {}\n", "z".repeat(5000));
    assert!(read(&(first + &String::from_iter(laughs))).contains("32 MiB"));
}

#[test]
fn maps_count_towards_the_bounds_as_lists_do() {
    let nested = |depth, inside| format!("{}{inside}{}", "{a: ".repeat(depth), "}".repeat(depth));
    let by_alias = |depth| format!("a: &a {}\nb: {}", nested(100, "b"), nested(depth, "*a"));
    let is_too_deep = |text: String| read(&text).contains("over the limit of 128");
    assert_eq!([nested(128, "b"), nested(129, "b")].map(is_too_deep), [false, true]);
    assert_eq!([by_alias(27), by_alias(28)].map(is_too_deep), [false, true]);
}

#[test]
fn keys_and_empty_lists_count_towards_what_aliases_may_copy() {
    let is_sound = |(node, copies): (String, usize)| {
        let text = format!("a: &a {node}\nb: [{}]", "*a,".repeat(copies));
        YamlText::new("a", &text, 0).parse().is_ok()
    };
    let (map, lists) =
        (format!("{{{}: b}}", "k".repeat(1000)), format!("[{}]", "[],".repeat(1000)));
    let cases = [(map.clone(), 1000), (map, 34_000), (lists.clone(), 10), (lists, 1000)];
    assert_eq!(cases.map(is_sound), [true, false, true, false]);
}

#[test]
fn a_key_that_is_too_long_for_the_parser_is_refused_without_it_too() {
    assert!(read(&format!("{}: a\n", "k".repeat(2000))).contains("[E_YAML]"));
}

#[test]
fn what_is_read_without_the_parser_is_read_as_the_parser_reads_it() {
    let plain = ["a", "status", "é", "中", "y", "No", "inf", "NaN", "e", "7", "0x1", " ", "-"];
    let words = ["true", "FALSE", "Null", "---", "...", ": ", " #", "\n ", "1.5", "<<"];
    let signs = "_.,/()':;!?&%+\"\\#*|>[]{}@`~=\t\r\n\u{85}\u{a0}\u{2028}\u{feff}";
    let odd = Vec::from_iter(signs.split_inclusive(|_| true).chain(words));
    let random = &mut fastrand::Rng::with_seed(1);
    let mut piece = |most| -> String {
        let from = |random: &mut fastrand::Rng| match random.u8(..4) {
            0 => odd[random.usize(..odd.len())],
            _ => plain[random.usize(..plain.len())],
        };
        (0..random.usize(1..=most)).map(|_| from(random)).collect()
    };
    let mut taken = 0;
    for round in 0..60_000 {
        let quote = ["", "\""][round % 2];
        let mut line = || format!("{}: {quote}{}{quote}\n", piece(2), piece(4));
        let text = if round % 3 == 0 { line() + &line() } else { line() };
        let Some(flat) = flat::parse(&text) else { continue };
        let parsed = parse::document(&YamlText::new("a.md", &text, 0));
        assert_eq!(format!("{:?}", parsed.ok()), format!("{:?}", Some(flat)), "{text:?}");
        taken += 1;
    }
    assert!(taken > 5000, "only {taken} were read here");
}

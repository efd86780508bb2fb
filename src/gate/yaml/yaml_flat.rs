//! Reads the commonest frontmatter, lines of `key: some words`, without the YAML parser, which
//! would take most of the time that a fact costs. Anything else is left to that parser.

use super::{Entry, Node};

/// The parser refuses a key that is much longer.
const MAX_KEY: usize = 64;

/// The tree that the parser would give, or `None` if it has to be asked.
pub fn parse(text: &str) -> Option<Node<'_>> {
    let entries: Option<_> = text.strip_suffix('\n')?.split('\n').map(entry).collect();
    entries.map(Node::Map)
}

fn entry(line: &str) -> Option<Entry<'_>> {
    let (key, value) = line.split_once(": ")?;
    let is_key = key.len() <= MAX_KEY && is_words(key, "_-");
    let value = match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => Some(quoted).filter(|it| is_made_of(it, " _-.,/()':;!?&%+")),
        None => Some(value).filter(|it| is_words(it, " _-.,/()'")),
    };
    Some(Entry { key: key.into(), value: Node::Text(value.filter(|_| is_key)?.into()) })
}

/// Whether YAML takes `text` as it stands, and for neither a number nor a keyword.
fn is_words(text: &str, signs: &str) -> bool {
    text.starts_with(char::is_alphabetic)
        && !text.ends_with(' ')
        && is_made_of(text, signs)
        && !["true", "false", "null"].iter().any(|keyword| text.eq_ignore_ascii_case(keyword))
}

fn is_made_of(text: &str, signs: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || signs.contains(c))
}

#[cfg(test)]
mod tests {
    use super::super::Source;
    use super::*;

    /// With the place of each key and value, from which line numbers are found.
    fn describe(source: &Source, tree: &Node) -> String {
        let scalars = tree.entries().into_iter().flatten();
        let scalars = scalars.flat_map(|entry| [Some(&*entry.key), entry.value.scalar()]);
        format!("{tree:?} {:?}", Vec::from_iter(scalars.map(|it| source.offset(it?))))
    }

    #[test]
    fn whatever_is_read_here_is_read_as_the_parser_reads_it() {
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
            let Some(flat) = parse(&text) else { continue };
            let source = Source::new("a.md", &text, 0);
            let parsed = source.parse_fully().map(|tree| describe(&source, &tree));
            assert_eq!(parsed.ok(), Some(describe(&source, &flat)), "{text:?}");
            taken += 1;
        }
        assert!(taken > 5000, "only {taken} were read here");
    }
}

//! Bounds how deep brackets nest before the YAML parser runs: its time grows with depth × size.
//!
//! Whether a bracket opens a collection depends on all the text before it. So each is assumed to,
//! and followed from there by the simple rules that hold inside brackets. The result is never below
//! the true depth, and exceeds it only by unclosed brackets in comments or text.

#[derive(Clone, Copy)]
enum State {
    BetweenTokens,
    Plain,
    Anchor,
    Tag,
    VerbatimTag,
    Comment,
    SingleQuoted,
    DoubleQuoted,
    Escape,
}

use State::*;

const STATES: [State; 9] =
    [BetweenTokens, Plain, Anchor, Tag, VerbatimTag, Comment, SingleQuoted, DoubleQuoted, Escape];

pub fn exceeds(text: &str, limit: usize) -> bool {
    if memchr::memchr2_iter(b'[', b'{', text.as_bytes()).count() <= limit {
        return false;
    }
    // The deepest of the readings that are in each state. 0 for none.
    let mut depths = [0; STATES.len()];
    let mut chars = text.chars().peekable();
    let mut after_blank = true;
    while let Some(c) = chars.next() {
        let before_blank = chars.peek().is_none_or(|&next| is_blank(next));
        let mut next = [0; STATES.len()];
        next[BetweenTokens as usize] = usize::from(matches!(c, '[' | '{'));
        for (state, depth) in STATES.into_iter().zip(depths).filter(|(_, depth)| *depth > 0) {
            let (state, depth) = step(state, depth, c, after_blank, before_blank);
            if depth > limit {
                return true;
            }
            next[state as usize] = depth.max(next[state as usize]);
        }
        // The parser skips a byte-order mark only at the start of a line. Follow both readings.
        if c == '\u{feff}' {
            next[BetweenTokens as usize] = depths[BetweenTokens as usize];
        }
        (depths, after_blank) = (next, is_blank(c));
    }
    false
}

fn step(
    state: State,
    depth: usize,
    c: char,
    after_blank: bool,
    before_blank: bool,
) -> (State, usize) {
    let state = match (state, c) {
        (Comment, _) if !is_line_break(c) => Comment,
        (SingleQuoted, '\'') | (DoubleQuoted, '"') | (VerbatimTag, '>') => BetweenTokens,
        (DoubleQuoted, '\\') => Escape,
        (DoubleQuoted | Escape, _) => DoubleQuoted,
        (SingleQuoted | VerbatimTag, _) => state,
        (_, '[' | '{') => return (BetweenTokens, depth + 1),
        (_, ']' | '}') => return (BetweenTokens, depth - 1),
        (_, ',') => BetweenTokens,
        (Plain, '#') if after_blank => Comment,
        (Plain, ':') if before_blank => BetweenTokens,
        (Plain, _) => Plain,
        _ if is_blank(c) => BetweenTokens,
        (Tag, '<') => VerbatimTag,
        (Tag, _) => Tag,
        (_, '?' | ':') => BetweenTokens,
        (Anchor, _) | (_, '&' | '*') => Anchor,
        (_, '!') => Tag,
        (_, '#') => Comment,
        (_, '\'') => SingleQuoted,
        (_, '"') => DoubleQuoted,
        (_, '-') if before_blank => BetweenTokens,
        _ => Plain,
    };
    (state, depth)
}

fn is_line_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t') || is_line_break(c)
}

#[cfg(test)]
mod tests {
    use super::exceeds;

    #[test]
    fn a_closing_bracket_that_the_parser_takes_for_text_closes_nothing() {
        let levels = [
            "[",
            "{a: ",
            "[\"]\",",
            "[']',",
            "[\"\\\"]\",",
            "['it''s]',",
            "[#]\n",
            "[a #]\n,",
            "[&a \"]\",",
            "[!<]> a,",
            "{\"a\":\"}\",b: ",
            "[it's,",
            "[a#b,",
            "[? \"]\",",
        ];
        for level in levels {
            for lead in ["", "# [ \"\n", "a: it's [ '\nb: "] {
                assert!(exceeds(&(lead.to_owned() + &level.repeat(9)), 8), "{lead}{level}");
            }
            assert!(!exceeds(&level.repeat(8), 8), "{level}");
        }
    }

    #[test]
    fn many_shallow_lists_are_not_deep() {
        for line in ["g: [k:a, b]\n", "g: [\"k:a\", 'k:[b']  # it's [sic\n", "g: {\"*\": full}\n"] {
            assert!(!exceeds(&line.repeat(1000), 8), "{line}");
        }
    }
}

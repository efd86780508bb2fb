//! Escapes what a model would read in a stranger's text though the owner cannot see it.

use doss_gate::text::acts_on_terminals;

const JOINERS: [char; 2] = ['\u{200c}', '\u{200d}'];
const EMOJI_SELECTOR: char = '\u{fe0f}';

/// One line of JSON with the same value, and no invisible character or any of `markup` left raw.
pub fn in_json(line: &str, markup: &str) -> String {
    let escape =
        |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    replace(line, markup, escape)
}

/// For text that is not shown in quotes.
pub fn invisible(text: &str) -> String {
    replace(text, "", |c| c.escape_default().to_string())
}

pub fn for_terminal(text: &str) -> String {
    replace(text, "\"\\", |c| c.escape_default().to_string())
}

fn replace(text: &str, also: &str, escape: impl Fn(char) -> String) -> String {
    let chars = Vec::from_iter(text.chars());
    let shown = |(at, &c): (usize, &char)| {
        let is_escaped = acts_on_terminals(c) || is_invisible(&chars, at) || also.contains(c);
        if is_escaped { escape(c) } else { c.to_string() }
    };
    chars.iter().enumerate().map(shown).collect()
}

/// The joiners and a lone emoji selector are left, since Persian and emoji need them.
fn is_invisible(chars: &[char], at: usize) -> bool {
    match chars[at] {
        EMOJI_SELECTOR => {
            chars[..at].last().is_none_or(|&before| is_default_ignorable(before))
                || chars.get(at + 1) == Some(&EMOJI_SELECTOR)
        }
        c => is_default_ignorable(c) && !JOINERS.contains(&c),
    }
}

/// Unicode's `Default_Ignorable_Code_Point`.
fn is_default_ignorable(c: char) -> bool {
    matches!(
        u32::from(c),
        0xad | 0x34f
            | 0x61c
            | 0x115f..=0x1160
            | 0x17b4..=0x17b5
            | 0x180b..=0x180f
            | 0x200b..=0x200f
            | 0x202a..=0x202e
            | 0x2060..=0x206f
            | 0x3164
            | 0xfe00..=0xfe0f
            | 0xfeff
            | 0xffa0
            | 0xfff0..=0xfff8
            | 0x1bca0..=0x1bca3
            | 0x1d173..=0x1d17a
            | 0xe0000..=0xe0fff
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_unicode_calls_ignorable_is_escaped() {
        let ignorable = fancy_regex::Regex::new(r"\p{Default_Ignorable_Code_Point}").unwrap();
        let every_character = String::from_iter('\0'..'\u{f0000}');
        let found =
            ignorable.find_iter(&every_character).flat_map(|it| it.unwrap().as_str().chars());
        let text = String::from_iter(found.filter(|c| !JOINERS.contains(c)));
        assert!(text.chars().count() > 4000);
        assert!(for_terminal(&text).is_ascii() && in_json(&text, "").is_ascii());
    }

    #[test]
    fn emoji_and_persian_stay_whole_and_a_run_of_selectors_does_not() {
        for text in ["❤\u{fe0f}\u{200d}🔥", "1\u{fe0f}\u{20e3}", "می\u{200c}روم"] {
            assert_eq!(for_terminal(text), text);
        }
        assert_eq!(for_terminal("a\u{fe0f}\u{fe0f}"), r"a\u{fe0f}\u{fe0f}");
        assert_eq!(for_terminal("\u{fe0f}a"), r"\u{fe0f}a");
    }
}

//! Cuts a text into runs of letters or of digits, in any script, without case or accents.

use std::borrow::Cow;
use std::ops::Range;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

pub struct Run<'t> {
    pub typed: &'t str,
    pub folded: String,
    /// What stands between it and the run before.
    pub gap: &'t str,
    pub bytes: Range<usize>,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Digits,
    Letters,
    /// Of a script in which spaces do not show the words.
    Unspaced,
}

/// What [`split`] takes: one spelling for full-width letters, ligatures and special spaces.
pub fn normalize(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.nfkc().collect::<String>().into() }
}

pub fn split(text: &str) -> Vec<Run<'_>> {
    let (mut spans, mut last) = (Vec::<(Range<usize>, Kind)>::new(), None);
    for (at, c) in text.char_indices() {
        let kind = match c {
            _ if digit(c).is_some() => Some(Kind::Digits),
            _ if !c.is_ascii() && (is_combining_mark(c) || is_optional(c)) => last,
            _ if !c.is_alphanumeric() => None,
            _ if is_unspaced(c) => Some(Kind::Unspaced),
            _ => Some(Kind::Letters),
        };
        match (kind, spans.last_mut()) {
            (Some(_), Some((span, _))) if kind == last => span.end = at + c.len_utf8(),
            (Some(kind), _) => spans.push((at..at + c.len_utf8(), kind)),
            (None, _) => {}
        }
        last = kind;
    }
    let mut end = 0;
    let runs = spans.into_iter().map(|(bytes, kind)| {
        let (gap, typed) = (&text[end..bytes.start], &text[bytes.clone()]);
        end = bytes.end;
        Run { typed, folded: fold(typed), gap, bytes, kind }
    });
    runs.filter(|run| !run.folded.is_empty()).collect()
}

pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let mut folded = String::with_capacity(text.len());
    for c in text.nfkd().flat_map(char::to_lowercase).filter(|&c| !is_optional(c)) {
        // Letters that Unicode does not take apart, and that people type in their plain form.
        match c {
            'ß' => folded += "ss",
            'æ' => folded += "ae",
            'œ' => folded += "oe",
            'ø' => folded += "o",
            'ł' => folded += "l",
            'đ' | 'ð' => folded += "d",
            'ħ' => folded += "h",
            'ı' => folded += "i",
            'ς' => folded += "σ",
            'ة' => folded += "ه",
            'ى' => folded += "ي",
            // Hebrew's final letters, each of which comes just before its usual form.
            'ך' | 'ם' | 'ן' | 'ף' | 'ץ' => folded.extend(char::from_u32(c as u32 + 1)),
            _ => folded.push(digit(c).unwrap_or(c)),
        }
    }
    folded.nfc().collect()
}

/// In ASCII, for a Western, Arabic, Persian or Devanagari digit.
fn digit(c: char) -> Option<char> {
    let value = |zero: char| char::from_digit((c as u32).checked_sub(zero as u32)?, 10);
    ['0', '\u{660}', '\u{6f0}', '\u{966}'].into_iter().find_map(value)
}

/// Accents, Hebrew and Arabic vowel points, and what is invisible inside a word. The marks of
/// other scripts, such as Thai and Devanagari vowels, make a different word.
fn is_optional(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36f}' | '\u{fe00}'..='\u{fe0f}')
        || matches!(c, '\u{ad}' | '\u{640}' | '\u{200c}' | '\u{200d}')
        || (matches!(c, '\u{590}'..='\u{6ff}') && is_combining_mark(c))
}

pub fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

/// Besides ideographs: Thai, Lao, Tibetan, Burmese, Khmer, kana, and Hangul, whose particles are
/// joined to the word.
fn is_unspaced(c: char) -> bool {
    is_ideograph(c)
        || matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}')
        || matches!(c, '\u{3005}'..='\u{30ff}' | '\u{ac00}'..='\u{d7af}')
}

pub fn is_dash(c: char) -> bool {
    matches!(c, '-' | '\u{2010}'..='\u{2013}' | '\u{2212}' | '\u{5be}')
}

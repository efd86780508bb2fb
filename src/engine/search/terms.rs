//! Text into the terms that a search compares, in any script, without case or accents.

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_segmentation::UnicodeSegmentation;

/// The terms of a fact. Any one letter of a script without spaces may be asked for.
pub fn of_text(text: &str) -> Vec<String> {
    terms(text, |_, _| true)
}

/// The distinct terms of a query. A letter counts alone only where it can be a word.
pub fn of_query(query: &str) -> Vec<String> {
    let mut terms = terms(query, |letter, run| letter == run || letter.starts_with(is_ideograph));
    terms.sort();
    terms.dedup();
    terms
}

/// The runs of letters and digits, folded.
pub fn words(text: &str) -> Vec<String> {
    split(&fold(text)).map(str::to_owned).collect()
}

fn split(folded: &str) -> impl Iterator<Item = &str> {
    let words = folded.split(|c: char| !c.is_alphanumeric() && !is_combining_mark(c));
    words.filter(|word| !word.is_empty())
}

/// Words by their stem. Where spaces do not show the words, each two neighbouring letters, and
/// each letter that `stands_alone` in its run.
fn terms(text: &str, stands_alone: impl Fn(&str, &str) -> bool) -> Vec<String> {
    let stemmer = Stemmer::create(Algorithm::English);
    let folded = fold(text);
    let mut terms = Vec::new();
    for word in split(&folded) {
        if !word.contains(is_unspaced) {
            terms.push(stemmer.stem(word).into_owned());
            continue;
        }
        let letters: Vec<_> = word.graphemes(true).collect();
        let unspaced = |letter: &str| letter.starts_with(is_unspaced);
        for letters in letters.chunk_by(|a, b| unspaced(a) == unspaced(b)) {
            let run = letters.concat();
            if unspaced(&run) {
                terms.extend(letters.windows(2).map(<[&str]>::concat));
                let alone = letters.iter().filter(|letter| stands_alone(letter, &run));
                terms.extend(alone.map(|&letter| letter.to_owned()));
            } else {
                terms.push(stemmer.stem(&run).into_owned());
            }
        }
    }
    terms
}

fn fold(text: &str) -> String {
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
            _ => folded.push(c),
        }
    }
    folded.nfc().collect()
}

/// Accents, Hebrew and Arabic vowel points, and what is invisible inside a word. The marks of
/// other scripts, such as Thai and Devanagari vowels, make a different word.
fn is_optional(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36f}' | '\u{fe00}'..='\u{fe0f}')
        || matches!(c, '\u{ad}' | '\u{640}' | '\u{200c}' | '\u{200d}')
        || (matches!(c, '\u{590}'..='\u{6ff}') && is_combining_mark(c))
}

fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

/// Besides ideographs: Thai, Lao, Tibetan, Burmese, Khmer, kana, and Hangul, whose particles are
/// joined to the word.
fn is_unspaced(c: char) -> bool {
    is_ideograph(c)
        || matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}')
        || matches!(c, '\u{3005}'..='\u{30ff}' | '\u{ac00}'..='\u{d7af}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(query: &str, text: &str) -> bool {
        of_query(query).iter().any(|term| of_text(text).contains(term))
    }

    #[test]
    fn a_word_matches_whatever_its_case_accents_or_script() {
        for (query, text) in [
            ("CAFE", "at the cafe\u{301}"),
            ("école", "à l’Ecole"),
            ("STRASSE", "Große Straße"),
            ("lodz", "Łódź"),
            ("istanbul", "İSTANBUL"),
            ("οδος", "ΟΔΌΣ"),
            ("елка", "Ёлка"),
            ("قهوة", "قَهْوَة"),
            ("שלום", "שָׁלוֹם"),
            ("किताब", "मेरी किताब"),
            ("allergies", "a nut allergy"),
            ("花生", "我对花生过敏"),
            ("想养猫吗", "家里有猫"),
            ("ｺｰﾋｰ", "毎朝コーヒーを飲む"),
            ("iphone", "私のiPhoneです"),
            ("กาแฟ", "ฉันชอบกาแฟดำ"),
            ("커피", "커피를 좋아해요"),
        ] {
            assert!(finds(query, text), "{query} in {text}");
        }
    }

    #[test]
    fn a_different_word_does_not_match() {
        for (query, text) in
            [("cat", "catalogue"), ("कम", "काम"), ("パン", "バンド"), ("กาแฟ", "กิน"), ("?", "?")]
        {
            assert!(!finds(query, text), "{query} in {text}");
        }
    }
}

//! The terms of one word: itself, its other forms, and the compounds that hold it.
//!
//! Other languages' rules would make English words match by chance: "Peter" and "pets", "rent" and
//! "different". So they do not apply in English text, and only cautiously where a text shows no
//! language. Each kind of term has its own first character, which no word has.

use super::language::{Signs, is_common};
use super::runs::Run;
use super::{Form, stems};

const STEM: char = '~';
const CAUTIOUS_STEM: char = '?';
const PIECE: char = '+';
const CAUTIOUS_PIECE: char = '-';
/// A compound is indexed by each run of this many letters, so no dictionary is needed to cut it.
const PIECE_LETTERS: usize = 4;
/// The fewest letters of a word that is looked for inside one that may be English.
const CAUTIOUS_LETTERS: usize = 6;
/// The fewest letters of the rest of a compound.
const REST: usize = 3;
/// A longer run of letters is no word.
const LONGEST: usize = 64;

const INFLECTED: f32 = 0.8;
const COMPOUND: f32 = 0.6;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Language {
    English,
    Unknown,
    Other,
    /// One that writes compounds as one word.
    Compounding,
}

fn language(word: &Run, signs: Signs) -> Language {
    const COMPOUNDING: [&str; 14] =
        ["ä", "ö", "ü", "ß", "å", "ø", "tz", "zt", "zw", "ij", "uu", "keit", "heit", "ungs"];
    let lower = word.typed.to_lowercase();
    let has = |spellings: &[&str]| spellings.iter().any(|it| lower.contains(it));
    match () {
        () if word.folded.len() > LONGEST || is_common(&word.folded) => Language::English,
        () if !word.folded.is_ascii() => Language::Other,
        () if signs.has_compounds() || has(&COMPOUNDING) => Language::Compounding,
        () if lower.len() > 7 && (lower.ends_with("ung") || lower.ends_with("ungen")) => {
            Language::Compounding
        }
        () if signs.is_other() || !lower.is_ascii() || has(&["cz", "sz", "rz"]) => Language::Other,
        () if signs.is_english() => Language::English,
        () => Language::Unknown,
    }
}

pub fn of_text(word: &Run, signs: Signs) -> Vec<String> {
    let (mut terms, folded) = (vec![stems::english(&word.folded)], &*word.folded);
    let language = language(word, signs);
    match language {
        Language::English => return terms,
        Language::Unknown => {
            let stems = stems::all(word).into_iter().filter(|stem| is_cautious(stem, folded));
            terms.extend(stems.map(|stem| format!("{CAUTIOUS_STEM}{stem}")));
        }
        _ => terms.extend(stems::all(word).iter().map(|stem| format!("{STEM}{stem}"))),
    }
    if language == Language::Compounding && folded.len() >= PIECE_LETTERS + REST {
        terms.extend(pieces(PIECE, folded));
    } else if folded.len() >= CAUTIOUS_LETTERS + REST {
        terms.extend(pieces(CAUTIOUS_PIECE, folded));
    }
    terms
}

pub fn of_query(word: &Run, signs: Signs) -> Vec<Form> {
    let (mut forms, folded) = (vec![Form::exact(stems::english(&word.folded))], &*word.folded);
    let language = language(word, signs);
    if language == Language::English {
        return forms;
    }
    let mut add = |terms: Vec<String>, credit| {
        forms.extend((!terms.is_empty()).then_some(Form { terms, credit }));
    };
    for stem in stems::all(word) {
        add(vec![format!("{STEM}{stem}")], INFLECTED);
        if language > Language::Unknown || is_cautious(&stem, folded) {
            add(vec![format!("{CAUTIOUS_STEM}{stem}")], INFLECTED);
        }
        if stem == folded || stem.len() >= CAUTIOUS_LETTERS {
            add(pieces(PIECE, &stem), COMPOUND);
        }
        if stem.len() >= CAUTIOUS_LETTERS {
            add(pieces(CAUTIOUS_PIECE, &stem), COMPOUND);
        }
    }
    // A compound's last word says what it is: a Zahnarzt is an Arzt.
    let shortest = if language == Language::Compounding { PIECE_LETTERS } else { CAUTIOUS_LETTERS };
    for start in (REST..=folded.len().saturating_sub(shortest)).filter(|_| folded.is_ascii()) {
        for kind in [STEM, CAUTIOUS_STEM] {
            add(vec![format!("{kind}{}", &folded[start..])], COMPOUND);
        }
    }
    forms
}

fn is_cautious(stem: &str, word: &str) -> bool {
    stem.len() >= 4 && stem.len() + 3 >= word.len()
}

/// None for a word that is too short, or of another script.
fn pieces(kind: char, word: &str) -> Vec<String> {
    let ends = (PIECE_LETTERS..=word.len()).filter(|_| word.is_ascii());
    ends.map(|end| format!("{kind}{}", &word[end - PIECE_LETTERS..end])).collect()
}

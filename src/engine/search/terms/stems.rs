//! What the forms of a word have in common.
//!
//! A short fact seldom shows its language, so a word that may not be English gets the stems of
//! every language of its script.

use std::cell::RefCell;
use std::collections::HashMap;

use rust_stemmers::Algorithm::{self, *};
use rust_stemmers::Stemmer;

use super::runs::{Run, fold};

/// The fewest letters of a stem.
const SHORTEST: usize = 3;
/// How many words keep their stems, in about 1 MiB.
const REMEMBERED: usize = 4096;
const LATIN: [Algorithm; 13] = [
    Danish, Dutch, Finnish, French, German, Hungarian, Italian, Norwegian, Portuguese, Romanian,
    Spanish, Swedish, Turkish,
];

/// For the languages that Snowball lacks or serves poorly. All are folded.
struct Affixes {
    prefixes: &'static str,
    endings: &'static str,
}

/// Polish and Czech, and two endings of French verbs.
const OTHER_LATIN: Affixes = Affixes {
    prefixes: "",
    endings: "a ach ami e ego ej em emu ent i ie iem o om ons ou ovi ow owi owie u y ych ym ymi",
};
const SLAVIC: Affixes = Affixes {
    prefixes: "",
    endings: "а ами ах е и і ів ові ом ою та то у ът я",
};
const GREEK: Affixes = Affixes {
    prefixes: "",
    endings: "α ασ ει εσ η ησ ι ια ιου ιων ο οι οσ ου ουν ουσ ω ων",
};
const ARABIC: Affixes = Affixes {
    prefixes: "ال ب بال ف فال كال ل لل و وال وب وبال ول ولل",
    endings: "ا ات اته اتها اتي ان ته تها تي ك كم نا ه ها هم ون ي ين يه",
};
const HEBREW: Affixes = Affixes {
    prefixes: "ב ה ו וב וה ול ומ כ כש ל מ מה ש שב שה של",
    endings: "ה ו ות י יה יו ימ ית כ נו ת תה תו תי",
};

pub fn english(folded: &str) -> String {
    Stemmer::create(English).stem(folded).into_owned()
}

/// The word itself and each stem that it may have, folded.
pub fn all(word: &Run) -> Vec<String> {
    thread_local! {
        /// Most words of a vault are repeats, and each costs a run of every algorithm.
        static KNOWN: RefCell<HashMap<String, Vec<String>>> = RefCell::default();
    }
    KNOWN.with_borrow_mut(|known| {
        if known.len() >= REMEMBERED {
            known.clear();
        }
        known.entry(word.typed.into()).or_insert_with(|| work_out(word)).clone()
    })
}

fn work_out(word: &Run) -> Vec<String> {
    let (algorithms, affixes): (&[_], _) = match word.folded.chars().next().unwrap_or_default() {
        ..='\u{24f}' => (&LATIN, OTHER_LATIN),
        '\u{370}'..='\u{3ff}' => (&[], GREEK),
        '\u{400}'..='\u{4ff}' => (&[Russian], SLAVIC),
        '\u{590}'..='\u{5ff}' => (&[], HEBREW),
        '\u{600}'..='\u{6ff}' => (&[], ARABIC),
        _ => return Vec::new(),
    };
    // The algorithms go by accents.
    let lower = word.typed.to_lowercase();
    let mut stems = Vec::from_iter(algorithms.iter().map(|it| Stemmer::create(*it).stem(&lower)));
    stems.sort_unstable();
    stems.dedup();
    let mut stems = Vec::from_iter(stems.iter().map(|stem| fold(stem)));
    for rest in
        affixes.prefixes.split(' ').chain([""]).filter_map(|it| word.folded.strip_prefix(it))
    {
        let endings = affixes.endings.split(' ').chain([""]);
        stems.extend(endings.filter_map(|ending| rest.strip_suffix(ending)).map(Into::into));
    }
    stems.retain(|stem| stem.chars().count() >= SHORTEST);
    stems.sort_unstable();
    stems.dedup();
    stems
}

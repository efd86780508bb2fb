//! Text into the terms that a search compares. A text's terms depend on that text alone.

mod codes;
mod dates;
pub mod language;
mod runs;
mod stems;
#[cfg(test)]
mod tests;
mod words;

use std::collections::HashMap;
use std::ops::Range;

use dates::Date;
use language::Signs;
pub use runs::normalize;
use runs::{Kind, Run};
use unicode_segmentation::UnicodeSegmentation;

/// What one word of a hyphenated one counts for.
pub const PARTLY: f32 = 0.5;
/// The term of a text that is of a date, as a daily note is: one stands in its first line, which is
/// its topic, or starts a line.
pub const OWN_DATE: &str = "@own";

/// One thing that a query names: a word, a code or a date.
pub struct Asked {
    /// Where it stands in the query.
    pub bytes: Range<usize>,
    /// Folded.
    pub word: String,
    pub is_common: bool,
    pub forms: Vec<Form>,
    /// For a date, the term of every text that has one as precise.
    pub date_mark: Option<&'static str>,
}

/// A way in which a text may hold what is asked: it has all of `terms`.
pub struct Form {
    pub terms: Vec<String>,
    /// 1 for the very word.
    pub credit: f32,
}

impl Form {
    fn exact(term: String) -> Self {
        Self { terms: vec![term], credit: 1.0 }
    }
}

/// The runs of letters and of digits, folded.
pub fn words(text: &str) -> Vec<String> {
    runs::split(&normalize(text)).into_iter().map(|run| run.folded).collect()
}

/// Each term of a text, and how often it occurs. A term may be given more than once.
pub fn of_text(text: &str) -> Vec<(String, usize)> {
    let text = normalize(text);
    let runs = runs::split(&text);
    let first_line = text.find('\n').unwrap_or(text.len());
    let (mut terms, mut words) = (Vec::new(), HashMap::<&str, (&Run, usize)>::new());
    for (stretch, date) in stretches(&runs) {
        let is_own =
            |first: &Run| first.bytes.start < first_line || first.gap.contains(['\n', '\r']);
        terms.extend((date.is_some() && is_own(&stretch[0])).then(|| OWN_DATE.to_owned()));
        terms.extend(date.as_ref().map_or_else(|| codes::of_text(stretch), Date::of_text));
        for run in stretch.iter().filter(|_| !date.as_ref().is_some_and(Date::is_numeric)) {
            match run.kind {
                Kind::Digits if date.is_none() => terms.push(run.folded.clone()),
                Kind::Digits => {}
                Kind::Letters => words.entry(run.typed).or_insert((run, 0)).1 += 1,
                // Any one letter may be asked for.
                Kind::Unspaced => terms.extend(pairs_and_letters(&run.folded, |_| true)),
            }
        }
    }
    let signs = Signs::of(&runs);
    let of_word =
        |(word, count)| words::of_text(word, signs).into_iter().map(move |it| (it, count));
    terms.into_iter().map(|term| (term, 1)).chain(words.into_values().flat_map(of_word)).collect()
}

/// `query` has been through [`normalize`].
pub fn of_query(query: &str) -> Vec<Asked> {
    let runs = runs::split(query);
    let (signs, mut asked) = (Signs::of(&runs), Vec::new());
    for (stretch, date) in stretches(&runs) {
        if let Some(date) = date {
            let forms = date.of_query();
            asked.push(Asked { date_mark: Some(date.mark()), ..Asked::new(stretch, forms, signs) });
            continue;
        }
        let mut start = 0;
        for word in codes::words(stretch) {
            match word {
                [run] if run.kind == Kind::Unspaced => asked.extend(unspaced(run, signs)),
                _ => asked.push(Asked::new(
                    word,
                    forms(stretch, start..start + word.len(), signs),
                    signs,
                )),
            }
            start += word.len();
        }
    }
    asked
}

impl Asked {
    fn new(runs: &[Run], forms: Vec<Form>, signs: Signs) -> Self {
        let word = String::from_iter(runs.iter().map(|run| &*run.folded));
        let bytes = runs[0].bytes.start..runs[runs.len() - 1].bytes.end;
        let is_common = runs.len() == 1 && signs.is_common(&word);
        Self { bytes, word, is_common, forms, date_mark: None }
    }
}

/// Of the word that `runs[at]` make.
fn forms(runs: &[Run], at: Range<usize>, signs: Signs) -> Vec<Form> {
    let (word, is_telling) = (&runs[at.clone()], |run: &Run| !signs.is_common(&run.folded));
    let mut forms = codes::of_query(word);
    if let [run] = word {
        forms.extend(match run.kind {
            Kind::Digits => vec![Form::exact(run.folded.clone())],
            _ => words::of_query(run, signs),
        });
        // "Ice cream" may be written as one word.
        let pairs = runs[at.start.saturating_sub(1)..runs.len().min(at.end + 1)].windows(2);
        let pairs = pairs.filter(|pair| pair[1].gap == " " && pair.iter().all(is_telling));
        forms.extend(pairs.filter_map(codes::joined).map(Form::exact));
        return forms;
    }
    // The "INV" of a code is not what is asked for, but the "covid" of "covid-19" may be.
    let shortest = if word.iter().any(|run| run.kind == Kind::Digits) { 5 } else { 3 };
    let is_word = |run: &&Run| run.kind == Kind::Letters && run.folded.chars().count() >= shortest;
    let parts = word.iter().filter(is_word).filter(|run| is_telling(run));
    let parts = parts.flat_map(|run| words::of_query(run, signs));
    forms.extend(parts.map(|form| Form { credit: PARTLY * form.credit, ..form }));
    forms
}

/// A letter counts alone only where it can be a word.
fn unspaced(run: &Run, signs: Signs) -> impl Iterator<Item = Asked> {
    let is_word = |letter: &str| letter == run.folded || letter.starts_with(runs::is_ideograph);
    pairs_and_letters(&run.folded, is_word).into_iter().map(move |word| Asked {
        bytes: run.bytes.clone(),
        is_common: signs.is_common(&run.folded) || signs.is_common(&word),
        forms: vec![Form::exact(word.clone())],
        word,
        date_mark: None,
    })
}

/// Where spaces do not show the words: each two neighbouring letters, and each that `stands_alone`.
fn pairs_and_letters(run: &str, stands_alone: impl Fn(&str) -> bool) -> Vec<String> {
    let letters = Vec::from_iter(run.graphemes(true));
    let alone = letters.iter().filter(|letter| stands_alone(letter)).map(|&letter| letter.into());
    letters.windows(2).map(<[&str]>::concat).chain(alone).collect()
}

/// Each date, and each stretch between dates.
fn stretches<'r, 't>(runs: &'r [Run<'t>]) -> Vec<(&'r [Run<'t>], Option<Date>)> {
    let (mut stretches, mut start, mut at) = (Vec::new(), 0, 0);
    while at < runs.len() {
        let Some(date) = Date::at(runs, at) else {
            at += 1;
            continue;
        };
        let end = at + date.runs;
        stretches.extend([(&runs[start..at], None), (&runs[at..end], Some(date))]);
        (start, at) = (end, end);
    }
    stretches.push((&runs[start..], None));
    stretches
}

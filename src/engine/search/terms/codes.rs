//! Runs that belong together however they are punctuated: `wi-fi`, `AF 4471`, `+1 (555) 010-4477`.

use super::language::is_common;
use super::runs::{Kind, Run, is_dash};
use super::{Form, stems};

/// Enough for an account number in groups of four.
const MOST_RUNS: usize = 10;
/// Or `3.5` would be found by `35`.
const FEWEST_DIGITS: usize = 4;
/// The lengths of a phone number, from a local one to one with `00` and its country.
const PHONE_DIGITS: std::ops::RangeInclusive<usize> = 7..=17;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    None,
    /// They may be one code, or neighbours by chance.
    Loose,
    /// They are typed as one word.
    Tight,
}

fn link(a: &Run, b: &Run) -> Link {
    let kinds = [a.kind, b.kind];
    let is_short = |run: &Run| {
        run.kind == Kind::Digits
            || run.folded.len() <= 3
            || run.typed.bytes().all(|byte| byte.is_ascii_uppercase())
    };
    let is_ordinary = is_common(&a.folded) && a.typed.ends_with(char::is_lowercase);
    let is_code = kinds.contains(&Kind::Digits) && is_short(a) && is_short(b) && !is_ordinary;
    let mut marks = b.gap.chars();
    match (marks.next(), marks.next()) {
        _ if kinds.contains(&Kind::Unspaced) => Link::None,
        (None, _) => Link::Tight,
        (Some(mark), None) if is_dash(mark) || matches!(mark, '.' | '_') => Link::Tight,
        // As in O'Brien.
        (Some('\'' | '’'), None)
            if a.typed.len() == 1 && b.typed.starts_with(char::is_uppercase) =>
        {
            Link::Tight
        }
        (Some(',' | ':' | '\'' | '/'), None) if kinds == [Kind::Digits; 2] => Link::Tight,
        _ if is_code && b.gap.len() <= 3 && b.gap.chars().all(|c| " ()/-".contains(c)) => {
            Link::Loose
        }
        _ => Link::None,
    }
}

fn is_number(runs: &[Run]) -> bool {
    runs.iter().all(|run| run.kind == Kind::Digits)
}

fn letters(runs: &[Run]) -> String {
    runs.iter().map(|run| &*run.folded).collect()
}

/// The term of several runs written as one.
pub fn joined(runs: &[Run]) -> Option<String> {
    let letters = letters(runs);
    (!is_number(runs) || letters.len() >= FEWEST_DIGITS).then(|| stems::english(&letters))
}

/// The terms of a text besides those of each run alone.
pub fn of_text(runs: &[Run]) -> Vec<String> {
    let mut terms = Vec::new();
    for linked in runs.chunk_by(|a, b| link(a, b) > Link::None) {
        for start in 0..linked.len() {
            let ends = start + 2..=linked.len().min(start + MOST_RUNS);
            // A few digits from the middle of a number would be found by chance.
            let is_inner = |end: &usize| {
                let (own, next) = (&linked[start..*end], linked.get(*end));
                next.is_some_and(|next| {
                    next.kind == Kind::Digits && next.gap == linked[end - 1].gap
                }) && is_number(own)
                    && letters(own).len() < *PHONE_DIGITS.start()
            };
            terms.extend(
                ends.filter(|end| !is_inner(end)).filter_map(|end| joined(&linked[start..end])),
            );
        }
        let words = linked.chunk_by(|a, b| link(a, b) == Link::Tight);
        terms.extend(words.filter(|word| word.len() > MOST_RUNS).filter_map(joined));
        for number in linked.chunk_by(|a, b| a.kind == b.kind).filter_map(phone) {
            terms.extend(endings(&number).map(|ending| format!("…{ending}")));
            terms.push(format!("={number}"));
        }
    }
    terms
}

/// The runs of a query, by the word or code that they make.
pub fn words<'r, 't>(runs: &'r [Run<'t>]) -> Vec<&'r [Run<'t>]> {
    let tight = Vec::from_iter(runs.chunk_by(|a, b| link(a, b) == Link::Tight));
    let has_digits = |word: &[Run]| word.iter().any(|run| run.kind == Kind::Digits);
    let is_year = |run: &Run| run.folded.len() == 4 && matches!(run.folded.parse(), Ok(1900..2100));
    let goes_on = |a: &&[Run], b: &&[Run]| {
        has_digits(a) && has_digits(b) && link(&a[a.len() - 1], &b[0]) == Link::Loose
    };
    let (mut words, mut start) = (Vec::new(), 0);
    for group in tight.chunk_by(goes_on) {
        let all = &runs[start..start + group.iter().map(|word| word.len()).sum::<usize>()];
        start += all.len();
        match letters(all).len() >= *PHONE_DIGITS.start() && !all.iter().all(is_year) {
            true => words.push(all),
            false => words.extend(group),
        }
    }
    words
}

/// How a text may hold the whole of a query's word. One group of a number is not that number.
pub fn of_query(word: &[Run]) -> Vec<Form> {
    let mut forms = Vec::new();
    if word.len() > 1 {
        forms.extend(joined(word).map(Form::exact));
        let typed_apart = word.chunk_by(|_, next| next.gap.is_empty());
        let terms = typed_apart.map(|piece| stems::english(&letters(piece))).collect();
        forms.push(Form { terms, credit: 0.8 });
    }
    // Of two ways to write a phone number, one ends with the other.
    if let Some(number) = phone(word) {
        forms.push(Form::exact(format!("…{number}")));
        forms.extend(endings(&number).map(|ending| Form::exact(format!("={ending}"))));
    }
    forms
}

/// The digits without the zeros that are dialled first, if they could be a phone number.
fn phone(runs: &[Run]) -> Option<String> {
    let digits = is_number(runs).then(|| letters(runs))?;
    let zeros = digits.bytes().take_while(|digit| *digit == b'0').count();
    let spare = digits.len().checked_sub(*PHONE_DIGITS.start())?;
    PHONE_DIGITS.contains(&digits.len()).then(|| digits[zeros.min(spare)..].into())
}

fn endings(number: &str) -> impl Iterator<Item = &str> {
    (*PHONE_DIGITS.start()..=number.len()).map(|digits| &number[number.len() - digits..])
}

//! Dates, however they are written. A date is one term, so that its numbers match no other date's.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::Form;
use super::runs::{Kind, Run, is_dash};

/// Folded, in English, German, Dutch, French, Spanish, Italian, Portuguese, Swedish, Polish and
/// Russian.
const MONTHS: [&str; 12] = [
    "january jan januar januari janvier enero gennaio janeiro stycznia января",
    "february feb februar februari fevrier febrero febbraio fevereiro lutego февраля",
    "march mar marz maart mars marzo marco marca марта",
    "april apr avril abril aprile kwietnia апреля",
    "may mai mei mayo maggio maio maj maja мая",
    "june jun juni juin junio giugno junho czerwca июня",
    "july jul juli juillet julio luglio julho lipca июля",
    "august aug augustus aout agosto augusti sierpnia августа",
    "september sep sept septembre septiembre settembre setembro wrzesnia сентября",
    "october oct oktober okt octobre octubre ottobre outubro pazdziernika октября",
    "november nov novembre noviembre novembro listopada ноября",
    "december dec dezember dez decembre diciembre dicembre dezembro grudnia декабря",
];
/// What may stand between the parts of a date, as in "3rd of April".
const FILLERS: [&str; 10] = ["st", "nd", "rd", "th", "er", "of", "de", "del", "年", "月"];
/// A date in a fact that names no year is taken for any year's.
const ANY_YEAR: f32 = 0.6;

static MONTH_NUMBERS: LazyLock<HashMap<&str, u16>> = LazyLock::new(|| {
    (1..).zip(MONTHS).flat_map(|(at, names)| names.split(' ').map(move |it| (it, at))).collect()
});

pub struct Date {
    /// How many runs it takes.
    pub runs: usize,
    year: Option<u16>,
    /// A month and perhaps a day. `3/4/2026` has two readings, and `3-7 June` five.
    readings: Vec<(u16, Option<u16>)>,
    /// If it has no word: its numbers in the order of writing, also with the year in full.
    digits: Vec<String>,
}

#[derive(Clone, Copy)]
enum Field {
    /// Of one or two digits.
    Small(u16),
    Year(u16),
    Month(u16),
}

impl Field {
    fn of(run: &Run) -> Option<Self> {
        match (run.folded.parse(), run.folded.len()) {
            (Ok(number), 1 | 2) => Some(Self::Small(number)),
            (Ok(year @ 1900..2100), 4) => Some(Self::Year(year)),
            _ => MONTH_NUMBERS.get(&*run.folded).copied().map(Self::Month),
        }
    }
}

impl Date {
    /// The date that starts at `runs[at]`.
    pub fn at(runs: &[Run], at: usize) -> Option<Self> {
        if let Some(date) = Self::compact(&runs[at]) {
            return Some(date);
        }
        let mut fields = vec![(Field::of(&runs[at])?, at)];
        for (place, run) in runs.iter().enumerate().skip(at + 1).take(6) {
            let is_near = run.gap.chars().count() <= 2
                && run.gap.chars().all(|c| " .,/_".contains(c) || is_dash(c));
            match Field::of(run) {
                _ if !is_near || fields.len() == 4 => break,
                Some(field) => fields.push((field, place)),
                None if FILLERS.contains(&&*run.folded) => {}
                None => break,
            }
        }
        (2..=fields.len()).rev().find_map(|count| Self::of_fields(runs, &fields[..count]))
    }

    /// As in `20260403`.
    fn compact(run: &Run) -> Option<Self> {
        let digits = Some(&run.folded).filter(|it| run.kind == Kind::Digits && it.len() == 8)?;
        let [year, month, day] = [0..4, 4..6, 6..8].map(|at| digits[at].parse().unwrap_or(0));
        let readings = vec![(month, Some(day))];
        let date = Self { runs: 1, year: Some(year), readings, digits: vec![digits.clone()] };
        date.if_valid().filter(|_| (1900..2100).contains(&year))
    }

    fn of_fields(runs: &[Run], fields: &[(Field, usize)]) -> Option<Self> {
        use Field::{Month, Small, Year};
        let (start, end) = (fields[0].1, fields[fields.len() - 1].1 + 1);
        let own = &runs[start..end];
        let is_numeric = own.iter().all(|run| run.kind == Kind::Digits);
        let mark = own[1].gap;
        let is_marked = own[1..].iter().all(|run| run.gap == mark) && !mark.contains(',');
        // Part of a longer number, such as 01.02.03.04.05, or of a time, as in "April 3:30".
        let goes_on = |at: usize, mark: &str| {
            let pair = at.checked_sub(1).and_then(|before| runs.get(before..=at));
            pair.is_some_and(|it| it[1].gap == mark && it.iter().all(|it| it.kind == Kind::Digits))
        };
        let is_alone =
            is_numeric && mark.trim() == mark && !goes_on(start, mark) && !goes_on(end, mark);
        let is_range = fields.windows(2).any(|pair| {
            matches!(pair, [(Small(_), _), (Small(_), at)] if runs[*at].gap.starts_with(is_dash))
        });
        let either = |a, b| match mark.starts_with('.') {
            true => vec![(b, Some(a))],
            false => vec![(b, Some(a)), (a, Some(b))],
        };
        let (year, readings) = match *Vec::from_iter(fields.iter().map(|(field, _)| *field)) {
            _ if goes_on(end, ":") || (is_numeric && !is_marked) => return None,
            [Small(first), Small(last), Month(month), ref rest @ ..]
            | [Month(month), Small(first), Small(last), ref rest @ ..]
                if first < last && is_range =>
            {
                let year = match rest {
                    [Year(year)] => Some(*year),
                    [] => None,
                    _ => return None,
                };
                (year, (first..=last).map(|day| (month, Some(day))).collect())
            }
            [Year(year), Small(month) | Month(month), Small(day)]
            | [Small(day), Month(month), Year(year)]
            | [Month(month), Small(day), Year(year)] => (Some(year), vec![(month, Some(day))]),
            [Small(a), Small(b), Year(year)] if is_numeric && mark != " " => {
                (Some(year), either(a, b))
            }
            // Not a version, such as 1.2.10.
            [Small(a), Small(b), Small(year)]
                if is_alone
                    && own[2].folded.len() == 2
                    && (mark == "/" || own.iter().all(|it| it.folded.len() == 2)) =>
            {
                (Some(year + if year < 50 { 2000 } else { 1900 }), either(a, b))
            }
            [Small(day), Month(month)] | [Month(month), Small(day)] if !mark.contains(',') => {
                (None, vec![(month, Some(day))])
            }
            [Month(month), Year(year)] => (Some(year), vec![(month, None)]),
            [Year(year), Small(month)] | [Small(month), Year(year)] if is_alone && mark != "." => {
                (Some(year), vec![(month, None)])
            }
            _ => return None,
        };
        let padded = own.iter().map(|run| format!("{:0>2}", run.folded));
        let mut digits = Vec::from_iter(is_numeric.then(|| padded.collect::<String>()));
        if let ([(Small(a), _), (Small(b), _), (Small(_), _)], Some(year)) = (fields, year) {
            digits.push(format!("{a:02}{b:02}{year}"));
        }
        // The "rd" of "April 3rd" belongs to it.
        let has_tail = runs.get(end).is_some_and(|run| {
            run.gap.is_empty() && (FILLERS.contains(&&*run.folded) || run.folded == "日")
        });
        let runs = own.len() + usize::from(has_tail);
        Self { runs, year, readings, digits }.if_valid()
    }

    fn if_valid(mut self) -> Option<Self> {
        self.readings.retain(|(month, day)| {
            (1..=12).contains(month) && (1..=31).contains(&day.unwrap_or(1))
        });
        self.readings.dedup();
        (!self.readings.is_empty()).then_some(self)
    }

    pub fn is_numeric(&self) -> bool {
        !self.digits.is_empty()
    }

    /// A text's date is found by its day, its month or its year.
    pub fn of_text(&self) -> Vec<String> {
        let mut terms = self.digits.clone();
        for &(month, day) in &self.readings {
            terms.extend(day.map(|_| term(None, month, day)));
            terms.extend(day.filter(|_| self.year.is_none()).map(|_| yearless(month, day)));
            terms.extend(
                self.year.iter().flat_map(|_| [day, None]).map(|day| term(self.year, month, day)),
            );
        }
        terms.extend(self.year.iter().flat_map(|year| [year.to_string(), MONTH_MARK.into()]));
        terms.push(self.mark().into());
        terms.sort_unstable();
        terms.dedup();
        terms
    }

    /// A date that has two readings finds only what is written alike, since one of them is wrong.
    pub fn of_query(&self) -> Vec<Form> {
        let mut forms = Vec::from_iter(self.digits.iter().cloned().map(Form::exact));
        let is_clear = self.readings.len() == 1 || !self.is_numeric();
        for &(month, day) in self.readings.iter().filter(|_| is_clear) {
            forms.push(Form::exact(term(self.year, month, day)));
            forms.push(Form { terms: vec![yearless(month, day)], credit: ANY_YEAR });
        }
        forms
    }

    /// The term of every text that has a date as precise as this one.
    pub fn mark(&self) -> &'static str {
        if self.readings[0].1.is_some() { DAY_MARK } else { MONTH_MARK }
    }
}

const DAY_MARK: &str = "@day";
const MONTH_MARK: &str = "@month";

fn term(year: Option<u16>, month: u16, day: Option<u16>) -> String {
    format!("@{}-{month}-{}", year.unwrap_or(0), day.unwrap_or(0))
}

fn yearless(month: u16, day: Option<u16>) -> String {
    format!("@{}", term(None, month, day))
}

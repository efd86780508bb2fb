//! What a rule gives: a level, for how long, or `never`. Time only ever lowers a level.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, Time};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::rule_file;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    No,
    Rough,
    Full,
}

/// The right-hand side of a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Terms {
    Always(Level),
    /// `no` from that instant on.
    Until(Level, Timestamp),
    /// `full` up to the first instant, then `rough` up to the second, which is later, or for good.
    FullThenRough(Timestamp, Option<Timestamp>),
    /// Beats every other rule, of any group, on the topic and beneath it.
    Never,
}

/// A level over time: the instant at which each level ends. `Timestamp::MAX` is no end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Schedule {
    full_ends: Timestamp,
    /// Not before `full_ends`.
    rough_ends: Timestamp,
}

/// The levels of two schedules at one instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Difference {
    pub from: Level,
    pub to: Level,
    /// `None` for now.
    pub starts: Option<Timestamp>,
}

impl Level {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::No => "no",
            Self::Rough => "rough",
            Self::Full => "full",
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Terms {
    /// The level before any end.
    pub fn level(self) -> Level {
        match self {
            Self::Always(level) | Self::Until(level, _) => level,
            Self::FullThenRough(..) => Level::Full,
            Self::Never => Level::No,
        }
    }

    /// When the level first drops.
    pub fn end(self) -> Option<Timestamp> {
        match self {
            Self::Until(_, end) | Self::FullThenRough(end, _) => Some(end),
            Self::Always(_) | Self::Never => None,
        }
    }

    /// The same from `now` on, without what has lapsed.
    pub fn as_of(self, now: Timestamp) -> Self {
        if self == Self::Never { self } else { self.schedule().as_terms(now) }
    }

    pub fn schedule(self) -> Schedule {
        let end = self.end().unwrap_or(Timestamp::MAX);
        let rough_ends = match self {
            Self::FullThenRough(_, last) => last.unwrap_or(Timestamp::MAX),
            _ => end,
        };
        Schedule { full_ends: end, rough_ends }.capped(self.level())
    }
}

impl FromStr for Terms {
    /// How to write it instead.
    type Err = &'static str;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let lower = typed.to_ascii_lowercase();
        let words: Vec<_> = lower.split_whitespace().collect();
        let Some(then) = words.iter().position(|word| *word == "then") else {
            return parse_stage(&words);
        };
        match (parse_stage(&words[..then])?, parse_stage(&words[then + 1..])?) {
            (first @ Self::Until(..), Self::Always(Level::No)) => Ok(first),
            (Self::Until(Level::Full, end), Self::Always(Level::Rough)) => {
                Ok(Self::FullThenRough(end, None))
            }
            (Self::Until(Level::Full, end), Self::Until(Level::Rough, last)) if last > end => {
                Ok(Self::FullThenRough(end, Some(last)))
            }
            _ => Err("after `then` comes a lower level that lasts longer, as in `full until \
                      2027-01-08 then rough`"),
        }
    }
}

/// A level, and perhaps its end.
fn parse_stage(words: &[&str]) -> Result<Terms, &'static str> {
    const LEVELS: &str = "write one `path: level` to a line, with no, rough, full or never; \
                          rough and full may end, as in `full until 2027-01-08`";
    let terms = match *words.first().ok_or(LEVELS)? {
        "full" => Terms::Always(Level::Full),
        "rough" => Terms::Always(Level::Rough),
        "never" => Terms::Never,
        word if rule_file::means_no(word) => Terms::Always(Level::No),
        _ => return Err(LEVELS),
    };
    match &words[1..] {
        [] => Ok(terms),
        ["until", ..] if terms.level() == Level::No => {
            Err("only rough and full take `until`, so that time never widens a rule")
        }
        ["until", when @ ..] => {
            parse_end(&when.join(" ")).map(|end| Terms::Until(terms.level(), end)).ok_or(
                "after `until` write a date, as in 2027-01-08, or an instant with its offset, \
                 as in 2027-01-08T18:00:00+01:00",
            )
        }
        _ => Err(LEVELS),
    }
}

/// An instant with an offset, or a date, which lasts through that day in UTC.
fn parse_end(typed: &str) -> Option<Timestamp> {
    match Date::strptime("%Y-%m-%d", typed) {
        Ok(date) if typed.len() == "2027-01-08".len() => {
            let midnight = date.tomorrow().and_then(|next| Offset::UTC.to_timestamp(next.into()));
            Some(midnight.unwrap_or(Timestamp::MAX))
        }
        _ => typed.parse().ok(),
    }
}

/// As the policy file holds it.
impl fmt::Display for Terms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Always(level) => write!(f, "{level}"),
            Self::Never => f.write_str("never"),
            Self::FullThenRough(end, last) => {
                let rough = |last| Self::Until(Level::Rough, last);
                let then = last.map_or(Self::Always(Level::Rough), rough);
                write!(f, "{} then {then}", Self::Until(Level::Full, end))
            }
            Self::Until(level, end) if end == Timestamp::MAX => {
                write!(f, "{level} until {}", Date::MAX)
            }
            Self::Until(level, end) => {
                let end_utc = Offset::UTC.to_datetime(end);
                match end_utc.checked_sub(SignedDuration::from_hours(24)) {
                    Ok(day) if day.time() == Time::MIN => write!(f, "{level} until {}", day.date()),
                    _ => write!(f, "{level} until {end}"),
                }
            }
        }
    }
}

impl Schedule {
    pub const NOTHING: Self = Self { full_ends: Timestamp::MIN, rough_ends: Timestamp::MIN };

    pub fn level_at(self, now: Timestamp) -> Level {
        let lasts = |end| end > now || end == Timestamp::MAX;
        match (lasts(self.full_ends), lasts(self.rough_ends)) {
            (true, _) => Level::Full,
            (false, true) => Level::Rough,
            (false, false) => Level::No,
        }
    }

    /// The instants after `now` at which the level drops, in order.
    pub fn ends(self, now: Timestamp) -> impl Iterator<Item = Timestamp> {
        let later = (self.rough_ends != self.full_ends).then_some(self.rough_ends);
        let ends = [self.full_ends].into_iter().chain(later);
        ends.filter(move |&end| end > now && end < Timestamp::MAX)
    }

    /// The higher of the two at each instant.
    pub fn higher(self, other: Self) -> Self {
        Self {
            full_ends: self.full_ends.max(other.full_ends),
            rough_ends: self.rough_ends.max(other.rough_ends),
        }
    }

    /// The lower of the two at each instant.
    pub fn lower(self, other: Self) -> Self {
        Self {
            full_ends: self.full_ends.min(other.full_ends),
            rough_ends: self.rough_ends.min(other.rough_ends),
        }
    }

    /// `no` whenever it would be `rough`.
    pub fn only_full(self) -> Self {
        Self { rough_ends: self.full_ends, ..self }
    }

    /// At most `level` at each instant.
    pub fn capped(self, level: Level) -> Self {
        match level {
            Level::Full => self,
            Level::Rough => Self { full_ends: Timestamp::MIN, ..self },
            Level::No => Self::NOTHING,
        }
    }

    /// The first instant, from `now` on, at which this gives more than `before`.
    pub fn gain_over(self, before: Self, now: Timestamp) -> Option<Difference> {
        [None].into_iter().chain(before.ends(now).map(Some)).find_map(|starts| {
            let at = starts.unwrap_or(now);
            let (from, to) = (before.level_at(at), self.level_at(at));
            (to > from).then_some(Difference { from, to, starts })
        })
    }

    /// The first instant, from `now` on, at which this gives less than `before`.
    pub fn loss_from(self, before: Self, now: Timestamp) -> Option<Difference> {
        let Difference { from, to, starts } = before.gain_over(self, now)?;
        Some(Difference { from: to, to: from, starts })
    }

    /// The rule that gives this from `now` on.
    pub fn as_terms(self, now: Timestamp) -> Terms {
        let (level, mut ends) = (self.level_at(now), self.ends(now));
        match ends.next() {
            None => Terms::Always(level),
            Some(end) if self.level_at(end) == Level::No => Terms::Until(level, end),
            Some(end) => Terms::FullThenRough(end, ends.next()),
        }
    }

    /// What is left of this once `full` is taken away: nothing, unless it is `rough` at some time.
    pub fn fallback(self) -> Self {
        if self.rough_ends > self.full_ends { self.capped(Level::Rough) } else { Self::NOTHING }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(typed: &str) -> Schedule {
        typed.parse::<Terms>().unwrap().schedule()
    }

    fn at(typed: &str) -> Timestamp {
        typed.parse().unwrap()
    }

    #[test]
    fn a_date_lasts_through_its_day_in_utc_and_an_instant_ends_at_once() {
        for (typed, end) in [
            ("full until 2027-01-08", "2027-01-09T00:00Z"),
            ("FULL  Until 2027-01-08T18:00:00+01:00", "2027-01-08T17:00Z"),
            ("full until 2027-01-08 18:00Z", "2027-01-08T18:00Z"),
        ] {
            let just_before = at(end) - SignedDuration::from_nanos(1);
            assert_eq!(schedule(typed).level_at(just_before), Level::Full, "{typed}");
            assert_eq!(schedule(typed).level_at(at(end)), Level::No, "{typed}");
        }
    }

    #[test]
    fn an_end_that_is_vague_or_could_widen_is_refused() {
        let ends = ["", "friday", "7d", "2027-01-08T18:00", "27-01-08", "2027-02-30", "1/8/2027"];
        for end in ends {
            assert!(format!("full until {end}").parse::<Terms>().is_err(), "{end}");
        }
        for typed in ["no until 2027-01-08", "never until 2027-01-08", "full till 2027-01-08"] {
            assert!(typed.parse::<Terms>().is_err(), "{typed}");
        }
    }

    #[test]
    fn a_timed_grant_falls_back_to_the_level_after_then() {
        let levels = |typed| {
            ["2027-01-08T23:59Z", "2027-01-09T00:00Z", "2028-01-09T00:00Z"]
                .map(|now| schedule(typed).level_at(at(now)).as_str())
        };
        assert_eq!(levels("Full until 2027-01-08  THEN Rough"), ["full", "rough", "rough"]);
        assert_eq!(levels("full until 2027-01-08 then no"), ["full", "no", "no"]);
        let both = "full until 2027-01-08 then rough until 2028-01-08";
        assert_eq!(levels(both), ["full", "rough", "no"]);
        assert_eq!(schedule(both).as_terms(at("2027-01-01T00:00Z")).to_string(), both);
        let later = schedule(both).as_terms(at("2027-06-01T00:00Z"));
        assert_eq!(later.to_string(), "rough until 2028-01-08");
    }

    #[test]
    fn a_fallback_that_is_not_lower_or_not_later_is_refused() {
        for typed in [
            "rough until 2027-01-08 then full",
            "rough until 2027-01-08 then rough",
            "full until 2027-01-08 then full",
            "full until 2027-01-08 then never",
            "full until 2027-01-08 then",
            "full then rough",
            "full until 2027-01-08 then rough until 2027-01-08",
            "full until 2027-01-08 then rough then no",
        ] {
            assert!(typed.parse::<Terms>().is_err(), "{typed}");
        }
    }

    #[test]
    fn terms_are_written_as_they_are_read() {
        let timed = ["2027-01-08", "2027-01-08T17:00:00Z", "9999-12-31"];
        let timed = timed.map(|end| format!("rough until {end}"));
        let others = [
            "no",
            "full",
            "never",
            "full until 2027-01-08 then rough",
            "full until 2027-01-08T17:00:00Z then rough until 2028-01-08",
        ];
        for typed in timed.iter().map(String::as_str).chain(others) {
            assert_eq!(typed.parse::<Terms>().unwrap().to_string(), typed);
        }
    }

    #[test]
    fn a_later_end_is_a_gain_that_starts_at_the_earlier_end() {
        let (short, long) = (schedule("full until 2027-01-08"), schedule("rough"));
        let starts = Some(at("2027-01-09T00:00Z"));
        let gain = long.gain_over(short, at("2027-01-01T00:00Z"));
        assert_eq!(gain, Some(Difference { from: Level::No, to: Level::Rough, starts }));
        assert_eq!(short.gain_over(long, at("2027-01-09T00:00Z")), None);
    }
}

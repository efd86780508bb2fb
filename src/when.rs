//! The one way to type a span or a time, for every flag that takes one.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::{Span, Timestamp, ZonedDateTime, civil};

/// A flag's value as it was typed. A span counts back or forward, as the flag asks.
#[derive(Clone, Copy, Debug)]
pub enum When {
    Span(Span),
    Day(civil::Date),
    Instant(Timestamp),
}

impl When {
    /// Reads `7d`, `1h30m`, `2 weeks`, `2026-01-31`, `2026-01-31 09:00` in the time zone of `now`,
    /// or `2026-01-31T09:00:00Z`.
    fn parse(typed: &str, now: &ZonedDateTime) -> Option<Self> {
        let typed = typed.trim();
        if let Ok(instant) = typed.parse() {
            return Some(Self::Instant(instant));
        }
        if let Ok(local) = typed.parse::<civil::DateTime>() {
            if !typed.contains(['T', 't', ' ']) {
                return Some(Self::Day(local.date()));
            }
            let zoned = local.to_zoned_datetime(now.time_zone().clone()).ok()?;
            return Some(Self::Instant(zoned.timestamp()));
        }
        // `1M` is a month to some and a minute to others, so it alone is not read in lower case.
        let ambiguous =
            typed.split(|c: char| !c.is_ascii_alphabetic()).any(|unit: &str| unit == "M");
        let lower = || typed.to_lowercase().parse().ok().filter(|_| !ambiguous);
        let iso = typed.starts_with(['P', 'p']).then(|| typed.parse().ok()).flatten();
        iso.or_else(lower).map(Self::Span)
    }

    /// The first and last instant that it covers. A span is taken as that long ago.
    fn in_the_past(self, now: &ZonedDateTime) -> Option<(Timestamp, Timestamp)> {
        let instant = match self {
            Self::Span(span) => now.checked_sub(span.abs()).ok()?.timestamp(),
            Self::Instant(instant) => instant,
            Self::Day(day) => {
                let noon = day.at(12, 0, 0, 0).to_zoned_datetime(now.time_zone().clone()).ok()?;
                let (first, last) = (noon.start_of_day().ok()?, noon.end_of_day().ok()?);
                return Some((first.timestamp(), last.timestamp()));
            }
        };
        Some((instant, instant))
    }

    /// The last instant that it covers. A span starts now.
    fn in_the_future(self, now: &ZonedDateTime) -> Option<Timestamp> {
        match self {
            Self::Span(span) => Some(now.checked_add(span).ok()?.timestamp()),
            _ => Some(self.in_the_past(now)?.1),
        }
    }
}

fn past(flag: &str, typed: &str) -> Result<(Timestamp, Timestamp)> {
    let now = ZonedDateTime::now();
    When::parse(typed, &now).and_then(|when| when.in_the_past(&now)).with_context(|| {
        format!(
            "{flag} `{typed}` is not a time — write 2026-01-31, 2026-01-31T09:00:00Z, 24h or 7d"
        )
    })
}

/// Where a range of past times starts: that long ago, or at the start of that day.
pub fn since(flag: &str, typed: &str) -> Result<Timestamp> {
    Ok(past(flag, typed)?.0)
}

/// The last instant in a range of past times: that long ago, or the end of that day.
pub fn until(flag: &str, typed: &str) -> Result<Timestamp> {
    Ok(past(flag, typed)?.1)
}

/// When something that starts now runs out: as it was typed, and as an instant. A day lasts to its
/// end in the local time zone.
pub fn deadline(flag: &str, typed: &str) -> Result<(When, Timestamp)> {
    let now = ZonedDateTime::now();
    let when = When::parse(typed, &now).filter(|when| match when {
        When::Span(span) => span.is_positive(),
        _ => true,
    });
    let when = when.with_context(|| {
        format!(
            "{flag} `{typed}` is not a duration above zero or a time — write 30m, 7d, 2026-01-31 \
             or 2026-01-31T09:00:00Z"
        )
    })?;
    let end = when.in_the_future(&now).with_context(|| format!("{flag} is too long"))?;
    ensure!(end > now.timestamp(), "{flag} `{typed}` has already passed");
    Ok((when, end))
}

/// A [`deadline`] that is the same whenever it is read, and so is not a span.
pub fn fixed_deadline(flag: &str, typed: &str) -> Result<Timestamp> {
    ensure!(
        fixed(typed).is_some(),
        "{flag} `{typed}` is not a day or a time — write 2027-01-31 or 2027-01-31T09:00:00Z"
    );
    Ok(deadline(flag, typed)?.1)
}

/// The last instant of a day or a time, whether or not it has passed.
pub fn fixed(typed: &str) -> Option<Timestamp> {
    let now = ZonedDateTime::now();
    When::parse(typed, &now).filter(|when| !matches!(when, When::Span(_)))?.in_the_future(&now)
}

/// A length of time, for a flag that no single instant would suit.
pub fn duration(flag: &str, typed: &str) -> Result<Duration> {
    let now = ZonedDateTime::now();
    let span = When::parse(typed, &now).filter(|when| matches!(when, When::Span(_)));
    let length = span.and_then(|span| span.in_the_future(&now));
    let length = length.map(|end| now.timestamp().duration_until(end));
    length.filter(|length| length.is_positive()).map(|length| length.unsigned_abs()).with_context(
        || format!("{flag} `{typed}` is not a duration above zero — write it as 90s, 1h30m or 7d"),
    )
}

#[cfg(test)]
mod tests {
    use jiff::tz::{self, TimeZone};

    use super::*;

    fn now() -> ZonedDateTime {
        let instant: Timestamp = "2026-03-10T12:00:00Z".parse().expect("a time");
        instant.to_zoned_datetime(TimeZone::fixed(tz::offset(-5)))
    }

    #[test]
    fn spans_days_and_times_are_read_back_and_forward() {
        for (typed, start, end) in [
            ("7d", "2026-03-03T12:00:00Z", "2026-03-17T12:00:00Z"),
            (" 7D ", "2026-03-03T12:00:00Z", "2026-03-17T12:00:00Z"),
            ("1 Week", "2026-03-03T12:00:00Z", "2026-03-17T12:00:00Z"),
            ("P7D", "2026-03-03T12:00:00Z", "2026-03-17T12:00:00Z"),
            ("1d1.5h", "2026-03-09T10:30:00Z", "2026-03-11T13:30:00Z"),
            ("1mo", "2026-02-10T12:00:00Z", "2026-04-10T12:00:00Z"),
            ("2026-01-31", "2026-01-31T05:00:00Z", "2026-02-01T04:59:59.999999999Z"),
            ("2026-01-31 09:00", "2026-01-31T14:00:00Z", "2026-01-31T14:00:00Z"),
            ("2026-01-31T09:00:00+01:00", "2026-01-31T08:00:00Z", "2026-01-31T08:00:00Z"),
        ] {
            let when = When::parse(typed, &now()).expect(typed);
            assert_eq!(when.in_the_past(&now()).expect(typed).0.to_string(), start, "{typed}");
            assert_eq!(when.in_the_future(&now()).expect(typed).to_string(), end, "{typed}");
        }
    }

    #[test]
    fn what_is_ambiguous_or_no_time_is_refused() {
        for typed in ["", "7", "1M", "soon", "2026-02-30", "01/02/2026"] {
            assert!(When::parse(typed, &now()).is_none(), "{typed}");
        }
        for typed in ["0s", "-1m", "7d ago", "2020-01-01", "19000y"] {
            assert!(deadline("--ttl", typed).is_err() && duration("--every", typed).is_err());
        }
        assert_eq!(duration("--every", "1h30m").ok(), Some(Duration::from_secs(5400)));
    }
}

//! Flag values that several commands take. A bad one is exit 1, as in the Go tool, not clap's 2.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use jiff::{SignedDuration, Timestamp};

use crate::disclosure::requester::Requester;
use crate::disclosure::topic::Topic;

pub fn requester(flag: &str, typed: Option<&str>) -> Result<Requester> {
    Ok(typed
        .with_context(|| format!("{flag} is missing — name a requester, as in {flag} kordi:pedro"))?
        .parse()?)
}

pub fn topic(typed: &str) -> Result<Topic> {
    Topic::parse(typed).map_err(|why| anyhow!("`{typed}` is not a topic — {why}"))
}

pub fn duration(flag: &str, typed: &str) -> Result<Duration> {
    let parsed = typed.parse::<SignedDuration>().ok().filter(SignedDuration::is_positive);
    parsed.map(|duration| duration.unsigned_abs()).with_context(|| {
        format!("{flag} `{typed}` is not a duration above zero — write it as 90s, 30m or 1h30m")
    })
}

/// The moment at which a `--ttl` that starts now runs out.
pub fn expiry(typed: &str) -> Result<Timestamp> {
    Timestamp::now().checked_add(duration("--ttl", typed)?).ok().context("--ttl is too long")
}

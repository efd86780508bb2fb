//! Flag values that several commands take. A bad one is exit 1, as in the Go tool, not clap's 2.

use anyhow::{Context, Result, bail};
use doss_gate::requester::Requester;
use jiff::Timestamp;

use super::when;

pub use crate::owner::typed::topic;

pub fn requester(flag: &str, typed: Option<&str>) -> Result<Requester> {
    Ok(typed
        .with_context(|| format!("{flag} is missing — name a person, as in {flag} kordi:pedro"))?
        .parse()?)
}

/// The moment at which a `--ttl` that starts now runs out.
pub fn expiry(typed: &str) -> Result<Timestamp> {
    Ok(when::deadline("--ttl", typed)?.1)
}

/// When a mount ends, by its `--ttl` or its `--until`.
pub fn end(ttl: Option<&str>, until: Option<&str>) -> Result<Option<Timestamp>> {
    match (ttl, until) {
        (Some(_), Some(_)) => bail!("--ttl and --until exclude each other — give one"),
        (_, Some(until)) => when::fixed_deadline("--until", until).map(Some),
        (ttl, None) => ttl.map(expiry).transpose(),
    }
}

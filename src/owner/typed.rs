//! Reads the parts of a change as the owner types them.

use anyhow::{Result, anyhow, bail};
use doss_gate::policy::Level;
use doss_gate::policy::member::Member;
use doss_gate::policy::only_for::Tag;
use doss_gate::policy::terms::Terms;
use doss_gate::text::{self, printable};
use doss_gate::topic::Topic;
use jiff::{SignedDuration, Timestamp};

use crate::when::{self, When};

pub fn member(typed: &str) -> Result<Member> {
    typed.trim().parse().map_err(|why| anyhow!("{why}"))
}

pub fn topic(typed: &str) -> Result<Topic> {
    Topic::parse(typed).map_err(|why| anyhow!("`{typed}` is not a topic — {why}"))
}

/// A topic, or `*` for everything.
pub fn scope(typed: &str) -> Result<Topic> {
    if typed.trim() == "*" { Ok(Topic::everything()) } else { topic(typed) }
}

pub fn tag(typed: &str) -> Result<Tag> {
    typed.parse().map_err(|why| anyhow!("`{}` is not a tag: {why}", printable(typed)))
}

/// Of a grant.
pub fn terms(level: &str, until: Option<&str>) -> Result<Terms> {
    let level = match &*level.trim().to_lowercase() {
        "rough" => Level::Rough,
        "full" => Level::Full,
        other => match text::near_miss(other, ["rough", "full"].into_iter()) {
            Some(near) => bail!("LEVEL must be rough or full — did you mean `{near}`?"),
            None => bail!("LEVEL must be rough or full — to take a topic away, run `doss revoke`"),
        },
    };
    Ok(until.map(end).transpose()?.map_or(Terms::Always(level), |end| Terms::Until(level, end)))
}

/// The first instant without the grant, in whole seconds.
fn end(typed: &str) -> Result<Timestamp> {
    let end = match when::deadline("--until", typed)? {
        (When::Day(_), last) => last.checked_add(SignedDuration::from_nanos(1))?,
        (_, end) => end,
    };
    Ok(Timestamp::from_second(end.as_second())?)
}

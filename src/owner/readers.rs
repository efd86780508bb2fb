//! Who reads a fact, among everyone whom the policy tells apart.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use doss_engine::compare::{Cohort, Comparison};
use doss_gate::catalog::Catalog;
use doss_gate::decision::{Gate, Offer};
use doss_gate::fact::Fact;
use doss_gate::policy::{Level, Policy};
use jiff::Timestamp;

/// Ids, and patterns as a group lists them. Many items share one list.
pub type ReaderNames = Arc<[String]>;

/// A text that an item is about.
pub struct ShownText {
    pub level: Level,
    /// Empty for a text that is not yet cut for anyone.
    pub readers: ReaderNames,
    /// What these readers had, if that is known.
    pub before: Option<String>,
    pub after: String,
}

pub struct Everyone<'p>(Vec<Cohort<'p>>);

/// Those who are served one and the same text of a fact.
pub struct Recipients<'p> {
    /// Of one of them.
    pub gate: Gate<'p>,
    pub names: ReaderNames,
}

impl<'p> Everyone<'p> {
    pub fn under(policy: &'p Policy) -> Self {
        Self(Comparison::new(policy, policy, Timestamp::now()).cohorts)
    }

    /// Those whose gate passes `test`, sorted.
    pub fn who(&self, test: impl Fn(&Gate) -> bool) -> ReaderNames {
        names(self.0.iter().filter(|cohort| test(&cohort.after)))
    }

    /// Those who are offered something, by what that is.
    pub fn audiences(&self, offer: impl Fn(&Gate) -> Option<Offer>) -> Vec<Recipients<'p>> {
        let mut by_offer = HashMap::<_, Vec<_>>::new();
        for cohort in &self.0 {
            if let Some(offer) = offer(&cohort.after) {
                by_offer.entry(offer).or_default().push(cohort);
            }
        }
        let audience = |cohorts: Vec<&Cohort<'p>>| Recipients {
            gate: cohorts[0].after.clone(),
            names: names(cohorts.into_iter()),
        };
        let mut audiences = Vec::from_iter(by_offer.into_values().map(audience));
        audiences.sort_by(|a, b| a.names.cmp(&b.names));
        audiences
    }
}

/// Each text that a file of these bytes at `path` in `self/` is served as, holds aside. It reads no
/// other fact, and so costs the same in a vault of any size.
pub fn unless_held(policy: &Policy, path: &str, file: &[u8]) -> Vec<ShownText> {
    let Ok(fact) = Fact::parse(path, file, &policy.reading) else { return Vec::new() };
    let offer = |gate: &Gate| {
        let unheld = || Ok::<_, Infallible>(Ok((fact.summary.clone(), Default::default())));
        let Ok(verdict) = gate.judge(&Catalog::<()>::default(), path, unheld);
        verdict.offer()
    };
    let passage = |Recipients { gate, names }| {
        let served = offer(&gate)?.redeem(&fact)?;
        let (level, after) = (served.offer().level(), served.text().to_string());
        Some(ShownText { level, readers: names, before: None, after })
    };
    Everyone::under(policy).audiences(offer).into_iter().filter_map(passage).collect()
}

pub fn names<'c>(cohorts: impl Iterator<Item = &'c Cohort<'c>>) -> ReaderNames {
    let mut names = Vec::from_iter(cohorts.flat_map(|it| &it.who).map(ToString::to_string));
    names.sort();
    names.dedup();
    names.into()
}

/// The first few, and how many more.
pub fn name_some(names: &[String]) -> String {
    const MOST_NAMED: usize = 6;
    name_first(names, MOST_NAMED)
}

pub fn name_first(names: &[String], most: usize) -> String {
    match names.split_at_checked(most) {
        _ if names.is_empty() => "nobody".into(),
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}

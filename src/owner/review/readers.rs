//! Who reads a fact, among everyone whom the policy tells apart.

use std::collections::HashMap;
use std::convert::Infallible;

use doss_engine::compare::{Cohort, Comparison};
use doss_gate::catalog::Catalog;
use doss_gate::decision::{Gate, Offer};
use doss_gate::fact::Fact;
use doss_gate::policy::Policy;
use jiff::Timestamp;

use super::{Names, Passage};

pub struct Everyone<'p>(Vec<Cohort<'p>>);

/// Those who are served one and the same text of a fact.
pub struct Audience<'p> {
    /// Of one of them.
    pub gate: Gate<'p>,
    pub names: Names,
}

impl<'p> Everyone<'p> {
    pub fn under(policy: &'p Policy) -> Self {
        Self(Comparison::new(policy, policy, Timestamp::now()).cohorts)
    }

    /// Those whose gate passes `test`, sorted.
    pub fn who(&self, test: impl Fn(&Gate) -> bool) -> Names {
        names(self.0.iter().filter(|cohort| test(&cohort.after)))
    }

    /// Those who are offered something, by what that is.
    pub fn audiences(&self, offer: impl Fn(&Gate) -> Option<Offer>) -> Vec<Audience<'p>> {
        let mut by_offer = HashMap::<_, Vec<_>>::new();
        for cohort in &self.0 {
            if let Some(offer) = offer(&cohort.after) {
                by_offer.entry(offer).or_default().push(cohort);
            }
        }
        let audience = |cohorts: Vec<&Cohort<'p>>| Audience {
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
pub fn unless_held(policy: &Policy, path: &str, file: &[u8]) -> Vec<Passage> {
    let Ok(fact) = Fact::parse(path, file, &policy.reading) else { return Vec::new() };
    let offer = |gate: &Gate| {
        let unheld = || Ok::<_, Infallible>(Ok((fact.summary.clone(), Default::default())));
        let Ok(verdict) = gate.judge(&Catalog::<()>::default(), path, unheld);
        verdict.offer()
    };
    let passage = |Audience { gate, names }| {
        let served = offer(&gate)?.redeem(&fact)?;
        let (level, after) = (served.offer().level(), served.text().to_string());
        Some(Passage { level, readers: names, before: None, after })
    };
    Everyone::under(policy).audiences(offer).into_iter().filter_map(passage).collect()
}

pub fn names<'c>(cohorts: impl Iterator<Item = &'c Cohort<'c>>) -> Names {
    let mut names = Vec::from_iter(cohorts.flat_map(|it| &it.who).map(ToString::to_string));
    names.sort();
    names.dedup();
    names.into()
}

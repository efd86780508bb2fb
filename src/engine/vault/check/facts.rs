//! What is wrong with a fact under the policy. Paths are relative to `self/`.

use std::sync::LazyLock;

use doss_gate::catalog::Catalog;
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::fact::{Link, Summary};
use doss_gate::topic::Topic;
use doss_gate::{decision, names};
use rayon::prelude::*;

use crate::vault::lint::exposure::Exposure;
use crate::vault::lint::links::Targets;
use crate::vault::survey::Reading;
use crate::vault::{FACTS, lint};

/// For every fact, all that [`against_policy`] and [`links`] find.
pub fn all(exposure: &Exposure, facts: &Catalog<Reading>) -> Vec<Diagnostic> {
    let targets = LazyLock::new(|| Targets::new(facts.iter().map(|(path, _)| path)));
    let summary_of = |path: &str| facts.get(path)?.summary.clone().ok();
    let problems = Vec::from_iter(facts.iter()).into_par_iter().flat_map_iter(|(path, reading)| {
        let links = links(exposure, path, reading, || &targets, summary_of);
        against_policy(exposure, path, reading, facts).chain(links)
    });
    problems.collect()
}

pub fn against_policy<T>(
    exposure: &Exposure,
    path: &str,
    reading: &Reading,
    neighbours: &Catalog<T>,
) -> impl Iterator<Item = Diagnostic> + use<T> {
    let policy = exposure.policy;
    let blank_rough = reading.problems.iter().any(|problem| problem.code == Code::Rough);
    let summary = reading
        .summary
        .as_ref()
        .ok()
        .filter(|_| !blank_rough && !reading.hides_itself && !names::is_attachment(path));

    let problems = [
        decision::clash(FACTS, neighbours, path, &Topic::of_file(path)),
        summary.and_then(|summary| lint::missing_rough(policy, path, summary, exposure.now)),
        exposure.held(path, reading),
    ];
    problems.into_iter().flatten()
}

/// `W_LINK`. `targets` is called only if a link is served.
pub fn links<'t>(
    exposure: &Exposure,
    path: &str,
    reading: &Reading,
    targets: impl Fn() -> &'t Targets<'t>,
    summary_of: impl Fn(&str) -> Option<Summary>,
) -> Vec<Diagnostic> {
    let links = &reading.outline.links;
    if links.is_empty() || !reading.is_servable() || !exposure.is_served_in_full(path) {
        return Vec::new();
    }
    let warn = |link: &Link| {
        let target = targets().resolve(path, &link.target)?;
        exposure.link((path, reading), link, (target, summary_of(target)))
    };
    links.iter().filter_map(warn).collect()
}

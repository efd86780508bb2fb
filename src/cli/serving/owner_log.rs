//! What a command that serves a view tells the owner, on standard error.

use std::io::Write;

use anyhow::Result;
use doss_engine::live::{Engine, Report, Viewers};
use doss_engine::view::rfc3339;
use doss_gate::text::printable;

const MAX_LINES: usize = 50;

/// Says what is withheld now, and from then on what changes.
pub fn start(engine: &Engine, audience: Viewers) -> Result<()> {
    enable();
    crate::owner::review::notify::keep_looking(engine.owner());
    let first = engine.owner().first_report(audience);
    tell_report(&first.report);
    engine.keep_reporting(first, tell_problems)
}

/// Turns on the running log. `DOSS_LOG` sets its level, as `RUST_LOG` would.
pub fn enable() {
    let levels = env_logger::Env::new().filter_or("DOSS_LOG", "error,doss=info");
    // It fails only if the log is on already.
    let _ = env_logger::Builder::from_env(levels)
        .format(|out, record| {
            writeln!(
                out,
                "{} {}",
                rfc3339(jiff::Timestamp::now()),
                printable(&record.args().to_string())
            )
        })
        .try_init();
}

/// Names what is withheld, and why a view may be empty.
pub fn tell_report(report: &Report) {
    tell_problems(report);
    if let Some(stranger) = &report.stranger {
        tell!("warning: {stranger}");
    }
}

pub fn tell_problems(report: &Report) {
    for problem in report.problems.iter().take(MAX_LINES) {
        tell!("{}: {problem}", if problem.is_error() { "withheld" } else { "warning" });
    }
    if report.problems.len() > MAX_LINES {
        tell!("… and {} more — `doss check` lists them all", report.problems.len() - MAX_LINES);
    }
}

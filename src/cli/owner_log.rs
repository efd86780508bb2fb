//! Standard error as the owner's log, for the commands whose standard output is the requester's.

use std::io::Write;

use log::LevelFilter;

use crate::disclosure::text::printable;
use crate::live::Live;

/// Says what is withheld now, and from then on what changes.
pub fn start(live: &Live) {
    env_logger::Builder::new()
        .filter_module("doss", LevelFilter::Info)
        .format(|out, record| writeln!(out, "{}", printable(&record.args().to_string())))
        .init();
    let report = live.report();
    report.problems.iter().for_each(|problem| tell!("{problem}"));
    report.stranger.iter().for_each(|stranger| tell!("warning: {stranger}"));
    live.log_news_since(&report);
}

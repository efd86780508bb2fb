//! `doss mount` in a worker. The keeper runs it with its own command line.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use doss_engine::live::{Engine, Mode, Preview, Report, Viewers};
use doss_engine::vault::Vault;
use doss_engine::view::rfc3339;

use super::Args;
use crate::cli::serving::owner_log;
use crate::daemon::Options;
use crate::daemon::Start;
use crate::daemon::worker::Worker;
use crate::sync::follow::{self, FIRST_SYNC};
use crate::terminal;

pub fn run(worker: Worker, args: &Args) -> Result<ExitCode> {
    match args.preview {
        true => run_as(worker, args, Ok),
        false => run_as(worker, args, |engine| engine.record("mount")),
    }
}

fn run_as<M: Mode>(
    worker: Worker,
    args: &Args,
    mode: fn(Engine<Preview>) -> Result<Engine<M>>,
) -> Result<ExitCode> {
    owner_log::enable();
    let (occasion, path) = (worker.occasion, worker.path().to_owned());
    let start = || -> Result<_> {
        let options = super::linux::options(args, worker.expires)?;
        let vault = Vault::reopen(worker.vault())?;
        let start = if occasion == Start::Gap { Engine::resume } else { Engine::preview };
        // Readers are waiting for any worker but the first.
        let wait = if occasion == Start::First { FIRST_SYNC } else { Duration::ZERO };
        let (engine, syncing) =
            follow::serve(&vault, args.syncing.schedule(&vault)?, wait, || mode(start(&vault)?))?;
        let first = match occasion {
            Start::First => engine.owner().first_report(options.audience.clone()),
            _ => engine.owner().empty_report(options.audience.clone()),
        };
        Ok((options, engine, syncing, first))
    };
    let (options, engine, syncing, first) =
        worker.report(terminal::with_progress("reading the vault", start))?;

    let mut serving = worker.take_over(&engine, &options)?;
    let headline = (occasion == Start::First).then(|| headline(&options, &first.report, &path));
    if let Some(headline) = &headline {
        say!("{headline}");
        owner_log::tell_report(&first.report);
    }
    match (serving.switch_to_log()?, headline) {
        (true, Some(headline)) => {
            log::info!("{headline}");
            owner_log::tell_report(&first.report);
        }
        (false, Some(_)) => {}
        (_, None) => {
            let (pid, version) = (std::process::id(), env!("CARGO_PKG_VERSION"));
            log::info!("worker {pid} of doss {version} has taken over");
        }
    }
    crate::owner::review::notify::keep_looking(engine.owner());
    engine.keep_reporting(first, |report| {
        log::info!("counted: serving {}", count(report));
        owner_log::tell_problems(report);
    })?;
    serving.run(engine, Some(syncing)).map(|()| ExitCode::SUCCESS)
}

pub fn headline(options: &Options, report: &Report, path: &Path) -> String {
    let to = match &options.audience {
        Viewers::One(room) => room.to_string(),
        Viewers::Everyone => format!("{} person(s)", report.requesters),
    };
    let until =
        options.expires.map_or(String::new(), |expiry| format!(" until {}", rfc3339(expiry)));
    let recording = match options.preview {
        false => "reads are recorded (to look for yourself, use --preview)",
        true => "this is a preview, so nothing is recorded",
    };
    let path = path.display();
    format!("serving {} to {to} at {path}{until}; {recording}", count(report))
}

fn count(report: &Report) -> String {
    match report {
        Report { is_partial: true, .. } => "a large vault (the count follows in the log)".into(),
        Report { served, withheld: 0, .. } => format!("{served} fact(s)"),
        Report { served, withheld, .. } => format!("{served} fact(s) ({withheld} withheld)"),
    }
}

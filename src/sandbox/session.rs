//! One run, from the mount to the command's end.

use std::path::PathBuf;

use anyhow::Result;
use doss_engine::live::{Engine, Owner, Report, Session, Viewers};
use doss_engine::vault::{Sealed, Vault};

use super::egress::Proxy;
use super::grant_monitor::GrantMonitor;
use super::launch::{RunPlan, RunRequest, Started};
use super::realpath::RealPath;
use super::supervise::Supervisor;
use super::{Ending, Log, namespace, pty};
use crate::daemon::{Mount, registry};
use crate::sync::follow::stale;

/// Must be called before the process has a second thread.
pub fn run(vault: &Vault, request: RunRequest, log: Log) -> Result<Ending> {
    let warn = log.warn;
    namespace::enter()?;
    super::check_fuse_device()?;
    let audience = Viewers::One(request.room.clone());
    let engine = Engine::start(vault, "run")?;
    let _sealing = stale::keep_sealing(vault, engine.owner(), request.max_stale);
    let first = engine.owner().first_report(audience);
    if first.report.stranger.is_some() {
        let who = match request.room.others() {
            [] => request.room.to_string(),
            _ => "one of the listeners".to_owned(),
        };
        warn(&format!(
            "{who} is in no group, so the view is empty — add them to one in policy.yaml"
        ));
    }
    let warn_of_problems = move |report: &Report| {
        if !report.problems.is_empty() {
            warn("something about this person's facts waits for you — run `doss review`");
        }
    };
    warn_of_problems(&first.report);
    engine.keep_reporting(first, warn_of_problems)?;
    let roster = engine.roster(request.expires);
    let view = roster.session(request.room.clone());

    // Every run mounts here, each in a namespace of its own.
    let view_path = RealPath::of(&registry::make_folder("run")?).real;
    let mount = Mount::start(roster, request.room.clone(), &view_path)?;
    let outcome = serve(vault, (&engine.owner(), &view), request, view_path, log);
    if let Err(error) = mount.end().and(engine.close()) {
        warn(&format!("{error:#}"));
    }
    outcome
}

fn serve(
    vault: &Vault,
    (owner, view): (&Owner, &Session),
    request: RunRequest,
    view_path: PathBuf,
    log: Log,
) -> Result<Ending> {
    let grants = view.grants().zip(owner.grants_of_everyone());
    if view.is_over() {
        return Ok(Ending::Expired);
    }
    let (grants, all_grants) = grants.ok_or_else(|| Sealed(owner.seal().unwrap_or_default()))?;
    let (streams, relay) = pty::streams()?;
    let supervisor = Supervisor::new()?;
    let plan = RunPlan {
        vault: vault.clone(),
        grants: grants.clone(),
        all_grants,
        request,
        view_path,
        log,
    };
    let Started { sandbox, host, layout, folders, watch, listeners, advice } =
        plan.start_on_own_thread(streams, supervisor.events.clone())?;

    let proxy = listeners.map(|listeners| Proxy::start(listeners, log.warn)).transpose()?;
    sandbox.start_command()?;

    let mut monitor = GrantMonitor::new(grants, folders);
    let outcome = supervisor.run(&sandbox, relay, || {
        let exposed = || watch.exposed(&layout).map(|path| Ending::Exposed(path.to_owned()));
        let expired = view.is_over().then_some(Ending::Expired);
        expired.or_else(exposed).or_else(|| monitor.check(view.grants(), &host))
    })?;
    drop(proxy);
    if let Ending::Exited(status) = outcome
        && let Some(advice) = advice.after(status)
    {
        (log.note)(advice);
    }
    Ok(outcome)
}

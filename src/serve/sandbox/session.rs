//! One run, from the mount to the command's end.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::bubblewrap::{self, Launch, Sandbox};
use super::environment::{self, Variables};
use super::folders::{Folders, Host};
use super::layout::Layout;
use super::lease::Lease;
use super::mounts::Mounts;
use super::secrets::{self, Watch};
use super::supervise::{Event, Supervisor};
use super::trail::Trail;
use super::{Ending, VIEW, init, namespace, pty, stage};
use crate::disclosure::access::{self, FolderLevel, Grants};
use crate::disclosure::requester::Requester;
use crate::live::{Audience, Live, Options};
use crate::serve::fuse::{Mount, registry};
use crate::vault::{Sealed, Vault};

pub struct Request {
    pub requester: Requester,
    pub expires: Option<Timestamp>,
    pub network: bool,
    pub variables: Variables,
    /// Absolute.
    pub ro_binds: Vec<PathBuf>,
    pub command: Vec<OsString>,
}

/// A sandbox that stands, and what it was made from.
struct Started {
    sandbox: Sandbox,
    host: Host,
    layout: Layout,
    folders: Folders,
    watch: Watch,
}

/// Must be called before the process has a second thread.
///
/// `warn` shares a stream with the command, which may be able to read it back. So it is told
/// nothing that the requester may not know: no topic, no group and no diagnostic.
pub fn run(vault: &Vault, request: Request, warn: fn(&str)) -> Result<Ending> {
    namespace::enter()?;
    super::check_fuse_device()?;
    let audience = Audience::One(request.requester.clone());
    let live =
        Live::start(vault, Options { audience, via: Some("run"), expires: request.expires })?;
    let report = live.report();
    if report.stranger.is_some() {
        let fix = "add them to one in policy.yaml";
        warn(&format!("{} is in no group, so the view is empty — {fix}", request.requester));
    }
    if !report.problems.is_empty() {
        warn("the vault has problems that affect this view — `doss check` names them");
    }

    // Every run mounts here, each in a namespace of its own.
    let place = Trail::of(&registry::make_folder("run")?).real;
    let mount = Mount::start(&live, &place, false, || {})?;
    let ending = serve(vault, &live, request, place, warn);
    if let Err(error) = mount.end() {
        warn(&format!("{error:#}"));
    }
    ending
}

fn serve(
    vault: &Vault,
    live: &Live,
    request: Request,
    view_path: PathBuf,
    warn: fn(&str),
) -> Result<Ending> {
    let view = live.view(&request.requester);
    let grants = view.grants().zip(live.grants_of_everyone());
    if live.is_over() {
        return Ok(Ending::Expired);
    }
    let (grants, everyones) = grants.ok_or_else(|| Sealed(live.seal().unwrap_or_default()))?;
    let (streams, relay) = pty::streams()?;
    let supervisor = Supervisor::new()?;
    let plan =
        Plan { vault: vault.clone(), grants: grants.clone(), everyones, request, view_path, warn };
    let Started { sandbox, host, layout, folders, watch } =
        plan.start_on_own_thread(streams, supervisor.events.clone())?;

    let mut lease = Lease::new(grants, folders);
    supervisor.attend(&sandbox, relay, || {
        let exposed = || watch.exposed(&layout).map(|path| Ending::Exposed(path.to_owned()));
        let expired = live.is_over().then_some(Ending::Expired);
        expired.or_else(exposed).or_else(|| lease.review(view.grants(), &host))
    })
}

struct Plan {
    vault: Vault,
    grants: Grants,
    /// The folder rules of all groups.
    everyones: Grants,
    request: Request,
    view_path: PathBuf,
    warn: fn(&str),
}

impl Plan {
    /// The thread stays until bubblewrap has exited, which dies with the thread that started it.
    fn start_on_own_thread(self, streams: pty::Streams, events: Sender<Event>) -> Result<Started> {
        let (outcome, started) = mpsc::channel();
        std::thread::spawn(move || match self.start(streams) {
            Ok((mut bwrap, running)) => {
                let _ = outcome.send(Ok(running));
                let _ = events.send(Event::Exited(bwrap.wait()));
            }
            Err(error) => drop(outcome.send(Err(error))),
        });
        started.recv()?
    }

    fn start(self, streams: pty::Streams) -> Result<(std::process::Child, Started)> {
        let doss = std::env::current_exe().context("cannot find the doss program")?;
        let current = std::env::current_dir().ok();
        namespace::freeze_for_this_thread()?;
        let (mounts, home) = (Mounts::read()?, std::env::home_dir());
        let named = secrets::of(&self.vault, crate::dirs::BaseDir::state()?.all());
        let host = Host {
            secrets: secrets::locate(&named, &mounts),
            writable: writable(&self.everyones, home.as_deref()),
            ro_binds: self.request.ro_binds,
            home: home.clone(),
        };
        let folders = Folders::resolve(&self.grants, &host)?;
        let watch = Watch::start(named.iter().chain(&folders.denied).cloned());
        let layout = Layout::plan(&folders, &host, &named, &mounts)?;
        folders.warnings.iter().for_each(|warning| (self.warn)(warning));
        if home.as_deref().is_some_and(|home| layout.is_writable(&Trail::of(home).real)) {
            (self.warn)(
                "the command may write to your home, and so to files that you run outside the \
                 sandbox, such as ~/.profile — grant narrower folders",
            );
        }

        let extras = [(&*self.view_path, VIEW), (&*doss, init::PATH)];
        let binds = stage::prepare(&layout, &host.secrets, &extras)?;
        let folder = current.filter(|current| layout.shows(current)).or(home);
        let launch = Launch {
            command: &self.request.command,
            environment: &environment::with(&self.request.variables),
            folder: folder.as_deref().unwrap_or(Path::new("/")),
            network: self.request.network,
            streams,
        };
        let (bwrap, sandbox) = bubblewrap::start(&layout, &binds, launch)?;
        Ok((bwrap, Started { sandbox, host, layout, folders, watch }))
    }
}

/// The real folders that these rules make writable.
fn writable(grants: &Grants, home: Option<&Path>) -> Vec<PathBuf> {
    let full = grants.rules().filter(|(_, level)| *level == FolderLevel::Full);
    let named = full.map(|(typed, _)| access::locate(typed, home)).filter(|it| it.is_absolute());
    named.map(|named| Trail::of(&named).real).collect()
}

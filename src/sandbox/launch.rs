//! Builds the sandbox that a request and its folder grants describe, up to the command's start.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::mpsc::{self, Sender};

use anyhow::{Context, Result};
use doss_engine::dirs::BaseDir;
use doss_engine::vault::Vault;
use doss_gate::policy::access::{self, FolderLevel, Grants};
use doss_gate::requester::Room;
use jiff::Timestamp;

use super::advice::Advice;
use super::bubblewrap::{self, Launch, Sandbox};
use super::command::Search;
use super::egress::{BoundEgress, Egress};
use super::environment::{self, Variables};
use super::folders::{Folders, Host};
use super::layout::Layout;
use super::mounts::Mounts;
use super::realpath::RealPath;
use super::secrets::{self, Watch};
use super::supervise::Event;
use super::{Log, VIEW, init, namespace, pty, stage};

pub struct RunRequest {
    pub room: Room,
    pub expires: Option<Timestamp>,
    pub max_stale: crate::sync::follow::MaxStale,
    pub network: Network,
    pub variables: Variables,
    /// Absolute.
    pub ro_binds: Vec<PathBuf>,
    pub command: Vec<OsString>,
}

pub enum Network {
    /// An empty network namespace.
    None,
    /// The same, with listeners on its loopback that doss serves from outside.
    Proxied(Egress),
    Host,
}

pub struct RunPlan {
    pub vault: Vault,
    pub grants: Grants,
    /// The folder rules of all groups.
    pub all_grants: Grants,
    pub request: RunRequest,
    pub view_path: PathBuf,
    pub log: Log,
}

/// A sandbox that waits to start its command, and what it was made from.
pub struct Started {
    pub sandbox: Sandbox,
    pub host: Host,
    pub layout: Layout,
    pub folders: Folders,
    pub watch: Watch,
    pub listeners: Option<BoundEgress>,
    pub advice: Advice,
}

impl RunPlan {
    /// The thread stays until bubblewrap has exited, which dies with the thread that started it.
    pub fn start_on_own_thread(
        self,
        streams: pty::Streams,
        events: Sender<Event>,
    ) -> Result<Started> {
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

    fn start(self, streams: pty::Streams) -> Result<(Child, Started)> {
        let RunRequest { network, mut variables, ro_binds, mut command, .. } = self.request;
        if let Network::Proxied(egress) = &network {
            egress.add_variables(&mut variables, &command)?;
        }
        let mut environment = environment::with(variables);
        let doss = std::env::current_exe().context("cannot find the doss program")?;
        let current = std::env::current_dir().ok();

        namespace::isolate_this_thread()?;
        let (mounts, home) = (Mounts::read()?, std::env::home_dir());
        let named = secrets::of(&self.vault, BaseDir::state()?.all());
        let mut host = Host {
            secrets: secrets::locate(&named, &mounts),
            writable: writable(&self.all_grants, home.as_deref()),
            ro_binds,
            home: home.clone(),
        };
        let mut folders = Folders::resolve(&self.grants, &host)?;
        let watch = Watch::start(named.iter().chain(&folders.denied).cloned());
        let mut layout = Layout::plan(&folders, &host, &named, &mounts)?;
        folders.warnings.iter().for_each(|warning| (self.log.warn)(warning));
        if home.as_deref().is_some_and(|home| layout.is_writable(&RealPath::of(home).real)) {
            (self.log.warn)(
                "the command may write to your home, and so to files that you run outside the \
                 sandbox, such as ~/.profile — grant narrower folders",
            );
        }
        let start_folder = current.filter(|current| layout.shows(current)).or(home);

        let search = Search { host: &host, folders: &folders, layout: &layout, mounts: &mounts };
        let (needed, advice) = search.locate(&mut command, &mut environment, self.log);
        if !needed.is_empty() {
            host.ro_binds.extend(needed);
            folders = Folders::resolve(&self.grants, &host)?;
            layout = Layout::plan(&folders, &host, &named, &mounts)?;
        }

        let extras = [(&*self.view_path, VIEW), (&*doss, init::PATH)];
        let binds = stage::prepare(&layout, &host.secrets, &extras)?;
        let launch = Launch {
            command: &command,
            environment: &environment,
            folder: start_folder.as_deref().unwrap_or(Path::new("/")),
            shares_network: matches!(network, Network::Host),
            shows_folders: folders.granted.iter().any(|path| !path.real.is_file()),
            streams,
        };
        let (bwrap, sandbox) = bubblewrap::start(&layout, &binds, launch)?;
        let listeners = match network {
            Network::Proxied(egress) => Some(sandbox.in_network(|| egress.listen())?),
            Network::None | Network::Host => None,
        };
        Ok((bwrap, Started { sandbox, host, layout, folders, watch, listeners, advice }))
    }
}

/// The real folders that these rules make writable.
fn writable(grants: &Grants, home: Option<&Path>) -> Vec<PathBuf> {
    let full = grants.rules().filter(|(_, level)| *level == FolderLevel::Full);
    let named = full.map(|(typed, _)| access::locate(typed, home)).filter(|it| it.is_absolute());
    named.map(|named| RealPath::of(&named).real).collect()
}

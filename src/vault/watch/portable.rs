//! Watching through `notify`, where there is no inotify. It has no barrier and no word of finished
//! saves, so any change is reported as a reason to look at everything again.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use notify::{RecommendedWatcher, RecursiveMode, Watcher as _};

use super::{Event, WatchTarget};
use crate::disclosure::diagnostic::{Code, Diagnostic};
use crate::vault::folder::Folder;

pub struct Watcher {
    _source: RecommendedWatcher,
    rung: UnixStream,
    doorbell: Arc<OwnedFd>,
}

impl Watcher {
    pub fn new(vault: &Path) -> Result<Self, Diagnostic> {
        let start = || -> anyhow::Result<Self> {
            let (mut bell, rung) = UnixStream::pair()?;
            bell.set_nonblocking(true)?;
            rung.set_nonblocking(true)?;
            let vault = vault.canonicalize()?;
            let journal = vault.join(crate::vault::ledger::JOURNALS);
            let mut source =
                notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
                    let is_our_own = event.is_ok_and(|event| {
                        let in_journal = event.paths.iter().all(|path| path.starts_with(&journal));
                        !event.need_rescan() && (event.kind.is_access() || in_journal)
                    });
                    if !is_our_own {
                        // If the socket is full, it has been rung already.
                        let _ = bell.write(b"!");
                    }
                })?;
            source.watch(&vault, RecursiveMode::Recursive)?;
            Ok(Self { _source: source, doorbell: Arc::new(rung.try_clone()?.into()), rung })
        };
        start().map_err(|error| {
            Diagnostic::new(".", Code::Watch, format!("the vault cannot be watched: {error}"))
        })
    }

    pub fn doorbell(&self) -> Arc<OwnedFd> {
        self.doorbell.clone()
    }

    /// The whole vault is watched from the start.
    pub fn watch(&mut self, _place: WatchTarget, _folder: &Folder) -> Result<(), Diagnostic> {
        Ok(())
    }

    pub fn forget_facts(&mut self, _path: &str) {}

    pub fn drain(&mut self) -> Vec<Event> {
        let mut rings = Vec::new();
        // The socket never ends, so this stops with an error once it is empty.
        let _ = self.rung.read_to_end(&mut rings);
        Vec::from_iter(rings.first().map(|_| Event::Lost))
    }

    pub fn resolve(&mut self, event: Event) -> Option<Event> {
        Some(event)
    }
}

#[cfg(test)]
mod tests {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};

    use super::*;

    #[test]
    fn a_change_rings_the_doorbell_however_the_folders_come_and_go() {
        let vault = tempfile::tempdir().unwrap();
        let mut watcher = Watcher::new(vault.path()).unwrap();
        watcher.watch(WatchTarget::Control(""), &Folder::open_root(vault.path()).unwrap()).unwrap();
        watcher.forget_facts("");
        std::fs::write(vault.path().join("policy.yaml"), "").unwrap();
        let doorbell = watcher.doorbell();
        let deadline = Timespec { tv_sec: 20, tv_nsec: 0 };
        poll(&mut [PollFd::new(&doorbell, PollFlags::IN)], Some(&deadline)).unwrap();
        let event = watcher.drain().pop().unwrap();
        assert_eq!(watcher.resolve(event), Some(Event::Lost));
    }
}

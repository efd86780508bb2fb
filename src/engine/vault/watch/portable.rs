//! Watching through `notify`, where there is no inotify. It has no barrier and no word of finished
//! saves, so any change is reported as a reason to look at everything again.

use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use doss_gate::diagnostic::{Code, Diagnostic};
use notify::{RecommendedWatcher, RecursiveMode, Watcher as _};

use super::{Event, WatchTarget, Watcher};
use crate::vault::folder::Folder;

pub struct Portable {
    _source: RecommendedWatcher,
    receiver: UnixStream,
    has_changed: bool,
}

impl Portable {
    pub fn new(vault: &Path) -> Result<Self, Diagnostic> {
        let start = || -> anyhow::Result<Self> {
            let (mut sender, receiver) = UnixStream::pair()?;
            sender.set_nonblocking(true)?;
            receiver.set_nonblocking(true)?;
            let vault = vault.canonicalize()?;
            let journal = vault.join(crate::vault::ledger::JOURNALS);
            let mut source =
                notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
                    let is_our_own = event.is_ok_and(|event| {
                        let in_journal = event.paths.iter().all(|path| path.starts_with(&journal));
                        !event.need_rescan() && (event.kind.is_access() || in_journal)
                    });
                    if !is_our_own {
                        // If the socket is full, a wake is already on its way.
                        let _ = sender.write(b"!");
                    }
                })?;
            source.watch(&vault, RecursiveMode::Recursive)?;
            Ok(Self { _source: source, has_changed: false, receiver })
        };
        start().map_err(|error| {
            Diagnostic::new(".", Code::Watch, format!("the vault cannot be watched: {error}"))
        })
    }
}

impl Watcher for Portable {
    fn ready(&self) -> BorrowedFd<'_> {
        self.receiver.as_fd()
    }

    /// The whole vault is watched from the start.
    fn watch(&mut self, _place: WatchTarget, _folder: &Folder) -> Result<(), Diagnostic> {
        Ok(())
    }

    fn unwatch_facts(&mut self, _path: &str) {}

    fn drain(&mut self) {
        let mut wakes = Vec::new();
        // The socket never ends, so this stops with an error once it is empty.
        let _ = self.receiver.read_to_end(&mut wakes);
        self.has_changed |= !wakes.is_empty();
    }

    fn next_event(&mut self) -> Option<Event> {
        std::mem::take(&mut self.has_changed).then_some(Event::Lost)
    }
}

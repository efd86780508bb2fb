//! Watching with an inotify descriptor of our own: reading it until it is empty is the barrier.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::{catalog, names};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::{Change, Event, WatchTarget, Watcher};
use crate::vault::folder::Folder;

const NAMES: WatchFlags = WatchFlags::CREATE.union(WatchFlags::DELETE).union(WatchFlags::MOVE);
/// Opens and reads are left out, so that serving a fact wakes nobody.
const CONTENTS: WatchFlags = NAMES
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::EXCL_UNLINK);

pub struct Inotify {
    queue: OwnedFd,
    vault_name: Vec<u8>,
    places: HashMap<i32, WatchTarget>,
    watches: BTreeMap<WatchTarget, i32>,
    buffer: Box<[MaybeUninit<u8>]>,
    drained: VecDeque<Queued>,
}

impl Inotify {
    pub fn new(vault: &Path) -> Result<Self, Diagnostic> {
        Ok(Self {
            queue: inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).map_err(failure)?,
            vault_name: vault.file_name().unwrap_or_default().as_bytes().into(),
            places: HashMap::new(),
            watches: BTreeMap::new(),
            buffer: Box::new_uninit_slice(64 << 10),
            drained: VecDeque::new(),
        })
    }

    fn remove(&mut self, watch: i32) {
        self.places.remove(&watch);
        // The kernel has already dropped the watch of a deleted folder.
        let _ = inotify::remove_watch(&self.queue, watch);
    }

    /// What a drained event means, unless its folder is no longer watched.
    fn resolve(&self, Queued { watch, flags, name, to, .. }: Queued) -> Option<Event> {
        if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
            return Some(Event::Lost);
        }
        let place = self.places.get(&watch)?.clone();
        let to = to.map(|(watch, name)| (self.places.get(&watch), name));
        let to_backup = to.as_ref().is_some_and(|(_, name)| names::is_backup(name));
        let change = match flags - ReadFlags::ISDIR {
            ReadFlags::UNMOUNT | ReadFlags::MOVE_SELF => return Some(Event::Lost),
            _ if name.is_empty() => return None,
            _ if place == WatchTarget::Parent && name != self.vault_name => return None,
            ReadFlags::CREATE => Change::Created,
            ReadFlags::MODIFY => Change::Written,
            ReadFlags::CLOSE_WRITE => Change::Closed,
            ReadFlags::MOVED_TO => Change::MovedIn,
            ReadFlags::MOVED_FROM if to_backup => Change::RenamedToBackup,
            ReadFlags::MOVED_FROM | ReadFlags::DELETE => Change::Removed,
            both if both.contains(ReadFlags::MODIFY) => Change::Written,
            _ => Change::Touched,
        };
        let moved_to = match to {
            Some((Some(WatchTarget::Facts(folder)), name)) if !names::is_ignored(&name) => {
                Some(catalog::prefix(folder) + &name)
            }
            _ => None,
        };
        let is_folder = flags.contains(ReadFlags::ISDIR);
        Some(Event::Entry { place, name, change, is_folder, moved_to })
    }
}

impl Watcher for Inotify {
    fn ready(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }

    fn watch(&mut self, place: WatchTarget, folder: &Folder) -> Result<(), Diagnostic> {
        let flags = match place {
            WatchTarget::Parent => NAMES,
            WatchTarget::Git => NAMES | WatchFlags::CLOSE_WRITE,
            WatchTarget::Control("") => CONTENTS | WatchFlags::MOVE_SELF,
            _ => CONTENTS,
        };
        let path = format!("/proc/self/fd/{}", folder.as_fd().as_raw_fd());
        let watch = inotify::add_watch(&self.queue, path, flags).map_err(failure)?;
        let earlier = self.watches.insert(place.clone(), watch);
        if earlier == Some(watch) {
            return Ok(());
        }
        if let Some(replaced) = earlier {
            self.remove(replaced);
        }
        if let Some(moved_from) = self.places.insert(watch, place) {
            self.watches.remove(&moved_from);
        }
        Ok(())
    }

    fn unwatch_facts(&mut self, path: &str) {
        let prefix = catalog::prefix(path);
        let from_prefix = self.watches.range(WatchTarget::Facts(prefix.as_str().into())..);
        let below = from_prefix.map(|(place, _)| place.clone()).take_while(
            |place| matches!(place, WatchTarget::Facts(path) if path.starts_with(&prefix)),
        );
        for place in Vec::from_iter(below.chain([WatchTarget::Facts(path.into())])) {
            if let Some(watch) = self.watches.remove(&place) {
                self.remove(watch);
            }
        }
    }

    fn drain(&mut self) {
        // Bounded by what is queued now, so that a writer that never pauses cannot hold us here.
        let mut left = rustix::io::ioctl_fionread(&self.queue).unwrap_or(u64::MAX);
        let queued = &mut self.drained;
        let mut reader = inotify::Reader::new(&self.queue, &mut self.buffer);
        while left > 0 || !reader.is_buffer_empty() {
            let event = match reader.next() {
                Ok(event) => event,
                Err(Errno::INTR) => continue,
                Err(Errno::AGAIN) => break,
                Err(_) => return queued.push_back(Queued::LOST),
            };
            let name = event.file_name().map_or(&[][..], |name| name.to_bytes());
            left = left.saturating_sub(size_of::<libc::inotify_event>() as u64 + name.len() as u64);
            let (flags, cookie) = (event.events(), event.cookie());
            if let Some(from) =
                queued.back_mut().filter(|from| cookie != 0 && from.cookie == cookie)
            {
                from.to = Some((event.wd(), String::from_utf8_lossy(name).into()));
            }
            queued.push_back(Queued {
                watch: event.wd(),
                flags,
                cookie,
                name: name.into(),
                to: None,
            });
        }
    }

    fn next_event(&mut self) -> Option<Event> {
        loop {
            let queued = self.drained.pop_front()?;
            if let Some(event) = self.resolve(queued) {
                return Some(event);
            }
        }
    }
}

struct Queued {
    watch: i32,
    flags: ReadFlags,
    cookie: u32,
    name: Vec<u8>,
    /// The watch and the name that it was renamed to.
    to: Option<(i32, String)>,
}

impl Queued {
    const LOST: Self =
        Self { watch: -1, flags: ReadFlags::QUEUE_OVERFLOW, cookie: 0, name: Vec::new(), to: None };
}

fn failure(errno: Errno) -> Diagnostic {
    let (cause, hint) = match errno {
        Errno::NOSPC => {
            ("inotify watches ran out".into(), "raise the sysctl fs.inotify.max_user_watches")
        }
        Errno::MFILE => {
            ("inotify instances ran out".into(), "raise the sysctl fs.inotify.max_user_instances")
        }
        other => (other.to_string(), "check that /proc is mounted and the vault is readable"),
    };
    Diagnostic::new(".", Code::Watch, format!("the vault cannot be watched: {cause}")).hint(hint)
}

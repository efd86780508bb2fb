//! Lays views out as a tree: one at the root, or every member's at `<platform>/<id>/`.

use std::collections::{BTreeSet, HashMap};
use std::io;

use doss_mount::{Entry, Opened, Tree, Unsettled, Version, WaitFor, Waker};
use doss_session::view::{ACCESS, MANIFEST, README, README_NAME};
use doss_session::{
    Changes, FACTS, Found, Listening, Members, Mode, Offer, Pending, Requester, Room, Roster,
    Session,
};
use parking_lot::Mutex;

const VIEW_ENTRIES: [(&str, Entry); 4] = [
    (README_NAME, Entry::Generated),
    (ACCESS, Entry::Generated),
    (MANIFEST, Entry::Generated),
    (FACTS, Entry::Folder),
];
/// The longest name that a folder can have.
const NAME_MAX: usize = 255;
/// Past this many changed paths in all views together, it is quicker to look at everything.
const MAX_CHANGES: usize = 20_000;

pub struct Views<M> {
    roster: Roster<M>,
    /// The view at the root. Without one, every member has a folder.
    only: Option<Session<M>>,
    changes: Changes,
    /// The views that have been asked for, by their folder.
    views: Mutex<HashMap<String, Session<M>>>,
    /// Who has a folder. It outlasts a seal, so that each can show that it is sealed.
    /// `None` if the vault has been sealed from the start. Then every id has a sealed folder.
    last_members: Mutex<Option<Members>>,
}

/// Has a mount ask its waiting questions again whenever one may have an answer.
pub fn wake_on_progress(roster: &Roster<impl Mode>, waker: Waker) -> Listening {
    let at_once = waker.clone();
    let listening = roster.on_progress(move || waker.wake());
    // For what happened before there was a listener.
    at_once.wake();
    listening
}

enum Location<'p, M> {
    Nowhere,
    /// Above the views: the root, or a platform's folder.
    Above,
    /// In a view, but not inside its `self/`.
    Top(Session<M>, &'p str),
    Fact(Session<M>, &'p str),
}

impl<M: Mode> Views<M> {
    /// The view of `room`, or else of every member.
    pub fn new(roster: Roster<M>, room: Option<Room>) -> Self {
        let only = room.map(|room| roster.session(room));
        let views = HashMap::from_iter(only.clone().map(|view| (String::new(), view))).into();
        let changes = roster.follow_changes();
        let views = Self { roster, only, changes, views, last_members: Mutex::default() };
        if views.only.is_none() {
            // So that the members are known if the vault is sealed before the first request.
            let _ = views.members(WaitFor::WorkOnly);
        }
        views
    }

    fn members(&self, wait_for: WaitFor) -> Result<Option<Members>, Unsettled> {
        let mut last = self.last_members.lock();
        if let Some(members) =
            ours(wait_for).or(self.roster.try_members(), None).map_err(unsettled)?
        {
            *last = Some(members);
        }
        Ok(last.clone())
    }

    fn place<'p>(&self, path: &'p str, wait_for: WaitFor) -> Result<Location<'p, M>, Unsettled> {
        if self.roster.is_over() {
            return Ok(Location::Nowhere);
        }
        let (view, inside) = match &self.only {
            Some(view) => (view.clone(), path),
            None => {
                let mut parts = path.splitn(3, '/');
                let (Some(platform), Some(name)) = (parts.next(), parts.next()) else {
                    return Ok(Location::Above);
                };
                let members = self.members(wait_for)?;
                let requester = requester_of(platform, name)
                    .filter(|id| members.is_none_or(|members| members.covers(id)));
                let Some(requester) = requester else { return Ok(Location::Nowhere) };
                let folder = &path[..platform.len() + 1 + name.len()];
                (self.view(folder, || self.roster.session(&requester)), parts.next().unwrap_or(""))
            }
        };
        Ok(match inside.split_once('/') {
            Some((FACTS, fact)) => Location::Fact(view, fact),
            _ => Location::Top(view, inside),
        })
    }

    fn view(&self, folder: &str, make: impl FnOnce() -> Session<M>) -> Session<M> {
        let mut views = self.views.lock();
        match views.get(folder) {
            Some(known) => known.clone(),
            // A pattern covers ids without end. With this many, any change invalidates all views.
            None if views.len() > MAX_CHANGES => make(),
            None => views.entry(folder.into()).or_insert_with(make).clone(),
        }
    }

    /// The platforms of the listed ids, for the root; or those ids on one platform. An id that
    /// only a pattern or `anyone` covers is found by lookup alone.
    fn names_above(
        &self,
        folder: &str,
        wait_for: WaitFor,
    ) -> Result<BTreeSet<Box<str>>, Unsettled> {
        let members = self.members(wait_for)?.unwrap_or_default();
        let names =
            members.listed().map(Requester::parts).filter_map(|(platform, id)| match folder {
                "" => Some(platform.to_owned()),
                _ => (platform == folder).then(|| folder_name(id)),
            });
        Ok(names.filter(|name| name.len() <= NAME_MAX).map(Box::from).collect())
    }
}

impl<M: Mode> Tree for Views<M> {
    fn generation(&self) -> Result<u64, Unsettled> {
        if self.roster.is_over() {
            return Ok(u64::MAX);
        }
        self.roster.try_generation().map_err(unsettled)
    }

    fn find(&self, path: &str, wait_for: WaitFor) -> Result<Option<Entry>, Unsettled> {
        Ok(match self.place(path, wait_for)? {
            Location::Nowhere => None,
            Location::Above if path.is_empty() => Some(Entry::Folder),
            Location::Above => {
                let is_covered = self.members(wait_for)?.is_none_or(|it| it.covers_platform(path));
                is_covered.then_some(Entry::Folder)
            }
            Location::Top(_, "") => Some(Entry::Folder),
            Location::Top(_, name) => {
                VIEW_ENTRIES.iter().find(|(known, _)| *known == name).map(|(_, entry)| *entry)
            }
            Location::Fact(view, path) => {
                view.try_find(path, ours(wait_for)).map_err(unsettled)?.map(entry)
            }
        })
    }

    fn list(&self, folder: &str, wait_for: WaitFor) -> Result<Vec<(Box<str>, Entry)>, Unsettled> {
        let (view, folder) = match self.place(folder, wait_for)? {
            Location::Above => {
                return Ok(self
                    .names_above(folder, wait_for)?
                    .into_iter()
                    .map(|name| (name, Entry::Folder))
                    .collect());
            }
            Location::Top(_, "") => {
                return Ok(VIEW_ENTRIES.map(|(name, entry)| (name.into(), entry)).into());
            }
            Location::Top(view, FACTS) => (view, ""),
            Location::Fact(view, folder) => (view, folder),
            Location::Top(..) | Location::Nowhere => return Ok(Vec::new()),
        };
        let listing = view.try_list(folder, ours(wait_for)).map_err(unsettled)?;
        Ok(listing.into_iter().map(|(name, found)| (name, entry(found))).collect())
    }

    fn open(
        &self,
        path: &str,
        uid: u32,
        wait_for: WaitFor,
    ) -> Result<io::Result<Option<Opened>>, Unsettled> {
        let text = match self.place(path, wait_for)? {
            Location::Fact(view, path) => {
                let read = view.try_read(path, uid, ours(wait_for)).map_err(unsettled)?;
                return Ok(read.map(|disclosed| {
                    disclosed
                        .map(|it| Opened { entry: file(it.offer()), content: it.bytes().clone() })
                }));
            }
            Location::Top(_, README_NAME) => Ok(README.to_owned()),
            Location::Top(view, ACCESS) => view.try_access_json(ours(wait_for)),
            Location::Top(view, MANIFEST) => {
                view.try_manifest(ours(wait_for)).map(|manifest| manifest.to_json())
            }
            _ => return Ok(Ok(None)),
        };
        Ok(Ok(Some(Opened {
            entry: Entry::Generated,
            content: text.map_err(unsettled)?.into_bytes().into(),
        })))
    }

    fn may_keep(&self, path: &str, content: Option<&[u8]>) -> Result<bool, Unsettled> {
        match self.place(path, WaitFor::Everything)? {
            Location::Fact(view, path) => view.try_may_keep(path, content).map_err(unsettled),
            _ => Ok(false),
        }
    }

    fn take_changes(&self) -> Vec<String> {
        let changes = self.changes.take();
        let views = self.views.lock();
        if changes.contains("") || changes.len() * views.len() > MAX_CHANGES {
            return vec![String::new()];
        }
        let in_each_view = |path| {
            views
                .keys()
                .map(move |view| format!("{}{FACTS}/{path}", doss_session::folder_prefix(view)))
        };
        changes.iter().flat_map(in_each_view).collect()
    }
}

/// `docker -v` cannot take a colon.
fn folder_name(id: &str) -> String {
    id.replace('%', "%25").replace(':', "%3A")
}

fn requester_of(platform: &str, name: &str) -> Option<Requester> {
    let requester: Requester =
        format!("{platform}:{}", name.replace("%3A", ":").replace("%25", "%")).parse().ok()?;
    let (its_platform, id) = requester.parts();
    (its_platform == platform && folder_name(id) == name).then_some(requester)
}

fn entry(found: Found) -> Entry {
    match found {
        Found::Folder => Entry::Folder,
        Found::Fact(offer) => file(offer),
    }
}

fn file(offer: Offer) -> Entry {
    Entry::File(Version {
        size: offer.fingerprint().len,
        tag: offer.fingerprint().hash(),
        grade: offer.level() as u8,
    })
}

fn ours(wait_for: WaitFor) -> doss_session::WaitFor {
    match wait_for {
        WaitFor::Everything => doss_session::WaitFor::Everything,
        WaitFor::WorkOnly => doss_session::WaitFor::WorkOnly,
    }
}

fn unsettled(_: Pending) -> Unsettled {
    Unsettled
}

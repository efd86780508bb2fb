//! Lays views out as a tree: one at the root, or every member's at `<platform>/<id>/`.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::Arc;

use doss_mount::{Entry, Opened, Patience, Tree, Unsettled, Version, Waker};
use parking_lot::Mutex;

use crate::disclosure::catalog;
use crate::disclosure::gate::Offer;
use crate::disclosure::policy::Policy;
use crate::disclosure::requester::Requester;
use crate::disclosure::view::{ACCESS, MANIFEST, README, README_NAME};
use crate::live::{self, Changes, Found, Listening, Roster, Session};
use crate::vault::FACTS;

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

/// Whose views a mount serves.
#[derive(Clone)]
pub enum Served {
    One(Session),
    Everyone(Roster),
}

pub struct Views {
    served: Served,
    changes: Changes,
    /// The views that have been asked for, by their folder.
    views: Mutex<HashMap<String, Session>>,
    /// Says who has a folder. It outlasts a seal, so that each can show that it is sealed.
    /// `None` if the vault has been sealed from the start. Then every id has a sealed folder.
    last_policy: Mutex<Option<Arc<Policy>>>,
}

impl Served {
    pub fn wake_on_progress(&self, waker: Waker) -> Listening {
        let (at_once, wake) = (waker.clone(), move || waker.wake());
        let listening = match self {
            Self::One(session) => session.on_progress(wake),
            Self::Everyone(roster) => roster.on_progress(wake),
        };
        // For what happened before there was a listener.
        at_once.wake();
        listening
    }

    pub fn end(&self) {
        match self {
            Self::One(session) => session.end(),
            Self::Everyone(roster) => roster.end(),
        }
    }

    pub fn is_over(&self) -> bool {
        match self {
            Self::One(session) => session.is_over(),
            Self::Everyone(roster) => roster.is_over(),
        }
    }
}

enum Location<'p> {
    Nowhere,
    /// Above the views: the root, or a platform's folder.
    Above,
    /// In a view, but not inside its `self/`.
    Top(Session, &'p str),
    Fact(Session, &'p str),
}

impl Views {
    pub fn new(served: Served) -> Self {
        let (changes, views) = match &served {
            Served::One(session) => {
                (session.follow_changes(), [(String::new(), session.clone())].into())
            }
            Served::Everyone(roster) => (roster.follow_changes(), HashMap::new()),
        };
        let views = Self { served, changes, views: views.into(), last_policy: Mutex::default() };
        // So that the members are known if the vault is sealed before the first request.
        let _ = views.members(Patience::Spent);
        views
    }

    fn members(&self, patience: Patience) -> Result<Option<Arc<Policy>>, Unsettled> {
        let mut last = self.last_policy.lock();
        let Served::Everyone(roster) = &self.served else { return Ok(last.clone()) };
        match ours(patience).or(roster.try_policy(), None) {
            Ok(Some(policy)) => *last = Some(policy),
            Ok(None) => {}
            Err(_) => return Err(Unsettled),
        }
        Ok(last.clone())
    }

    fn place<'p>(&self, path: &'p str, patience: Patience) -> Result<Location<'p>, Unsettled> {
        if self.served.is_over() {
            return Ok(Location::Nowhere);
        }
        let (view, inside) = match &self.served {
            Served::One(session) => (session.clone(), path),
            Served::Everyone(roster) => {
                let mut parts = path.splitn(3, '/');
                let (Some(platform), Some(name)) = (parts.next(), parts.next()) else {
                    return Ok(Location::Above);
                };
                let policy = self.members(patience)?;
                let requester = requester_of(platform, name)
                    .filter(|id| policy.is_none_or(|policy| policy.groups_of(id).next().is_some()));
                let Some(requester) = requester else { return Ok(Location::Nowhere) };
                (
                    self.view(&path[..platform.len() + 1 + name.len()], || {
                        roster.session(&requester)
                    }),
                    parts.next().unwrap_or(""),
                )
            }
        };
        Ok(match inside.split_once('/') {
            Some((FACTS, fact)) => Location::Fact(view, fact),
            _ => Location::Top(view, inside),
        })
    }

    fn view(&self, folder: &str, make: impl FnOnce() -> Session) -> Session {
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
        patience: Patience,
    ) -> Result<BTreeSet<Box<str>>, Unsettled> {
        let policy = self.members(patience)?.unwrap_or_default();
        let names =
            policy.requesters().map(Requester::parts).filter_map(|(platform, id)| match folder {
                "" => Some(platform.to_owned()),
                _ => (platform == folder).then(|| folder_name(id)),
            });
        Ok(names.filter(|name| name.len() <= NAME_MAX).map(Box::from).collect())
    }
}

impl Tree for Views {
    fn generation(&self) -> Result<u64, Unsettled> {
        match &self.served {
            served if served.is_over() => Ok(u64::MAX),
            Served::One(session) => session.try_generation().map_err(unsettled),
            Served::Everyone(roster) => roster.try_generation().map_err(unsettled),
        }
    }

    fn wakes_when_settled(&self) -> bool {
        true
    }

    fn find(&self, path: &str, patience: Patience) -> Result<Option<Entry>, Unsettled> {
        Ok(match self.place(path, patience)? {
            Location::Nowhere => None,
            Location::Above if path.is_empty() => Some(Entry::Folder),
            Location::Above => {
                let is_covered = self.members(patience)?.is_none_or(|it| it.covers_platform(path));
                is_covered.then_some(Entry::Folder)
            }
            Location::Top(_, "") => Some(Entry::Folder),
            Location::Top(_, name) => {
                VIEW_ENTRIES.iter().find(|(known, _)| *known == name).map(|(_, entry)| *entry)
            }
            Location::Fact(view, path) => {
                view.try_find(path, ours(patience)).map_err(unsettled)?.map(entry)
            }
        })
    }

    fn list(&self, folder: &str, patience: Patience) -> Result<Vec<(Box<str>, Entry)>, Unsettled> {
        let (view, folder) = match self.place(folder, patience)? {
            Location::Above => {
                return Ok(self
                    .names_above(folder, patience)?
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
        let listing = view.try_list(folder, ours(patience)).map_err(unsettled)?;
        Ok(listing.into_iter().map(|(name, found)| (name, entry(found))).collect())
    }

    fn open(
        &self,
        path: &str,
        uid: u32,
        patience: Patience,
    ) -> Result<io::Result<Option<Opened>>, Unsettled> {
        let text = match self.place(path, patience)? {
            Location::Fact(view, path) => {
                let read = view.try_read(path, uid, ours(patience)).map_err(unsettled)?;
                return Ok(read.map(|disclosed| {
                    disclosed.map(|it| Opened {
                        entry: file(it.offer()),
                        content: it.text().clone().into(),
                    })
                }));
            }
            Location::Top(_, README_NAME) => Ok(README.to_owned()),
            Location::Top(view, ACCESS) => view.try_access_json(ours(patience)),
            Location::Top(view, MANIFEST) => {
                view.try_manifest(ours(patience)).map(|manifest| manifest.to_json())
            }
            _ => return Ok(Ok(None)),
        };
        Ok(Ok(Some(Opened {
            entry: Entry::Generated,
            content: text.map_err(unsettled)?.into_bytes().into(),
        })))
    }

    fn take_changes(&self) -> Vec<String> {
        let changes = self.changes.take();
        let views = self.views.lock();
        if changes.contains("") || changes.len() * views.len() > MAX_CHANGES {
            return vec![String::new()];
        }
        let in_each_view =
            |path| views.keys().map(move |view| format!("{}{FACTS}/{path}", catalog::prefix(view)));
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

fn ours(patience: Patience) -> live::Patience {
    match patience {
        Patience::Wait => live::Patience::Everything,
        Patience::Spent => live::Patience::WorkOnly,
    }
}

fn unsettled(_: live::Pending) -> Unsettled {
    Unsettled
}

//! What to notify a client of. Only what its own view shows is compared, so a change to something
//! hidden sends nothing. Only hashes are kept, so a stream costs the same in a view of any size.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use doss_session::{Offer, Session};
use parking_lot::Mutex;
use rmcp::model::{
    ErrorData, ResourceListChangedNotification, ResourceUpdatedNotification,
    ResourceUpdatedNotificationParam, ServerNotification,
};

use super::resources::{self, ACCESS, MANIFEST};

/// For all the addresses of one session or stream.
const MAX_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Subscriptions {
    hasher: RandomState,
    /// Held while the view is looked at, so that an older version never replaces a newer one.
    known: Mutex<Versions>,
}

/// What the client can be taken to know.
#[derive(Default)]
struct Versions {
    list: Option<u64>,
    by_uri: BTreeMap<String, u64>,
    uri_bytes: usize,
}

/// The view at one moment, looked at no further than is needed.
struct Shown<'a> {
    view: &'a Session,
    hasher: &'a RandomState,
    facts: OnceCell<BTreeMap<String, Offer>>,
    manifest: OnceCell<u64>,
}

pub fn over_limit() -> ErrorData {
    ErrorData::invalid_request("the subscriptions are over their limit — end some first", None)
}

impl Subscriptions {
    /// Follows the list of resources, and these addresses, from now on.
    pub fn add(&self, view: &Session, uris: &[String]) -> Result<(), ErrorData> {
        let (mut known, shown) = (self.known.lock(), self.shown(view));
        known.list.get_or_insert_with(|| shown.list_version());
        for uri in uris {
            if known.uri_bytes > MAX_BYTES {
                return Err(over_limit());
            } else if !known.by_uri.contains_key(uri) {
                known.uri_bytes += uri.len();
                known.by_uri.insert(uri.clone(), shown.version(uri));
            }
        }
        Ok(())
    }

    pub fn remove(&self, uri: &str) {
        let mut known = self.known.lock();
        known.uri_bytes -= known.by_uri.remove(uri).map_or(0, |_| uri.len());
    }

    /// A notification for each thing that changed since it was added or last reported.
    pub fn take_news(&self, view: &Session) -> Vec<ServerNotification> {
        let (mut known, shown) = (self.known.lock(), self.shown(view));
        let mut news = Vec::new();
        let list = shown.list_version();
        if known.list.replace(list).is_some_and(|before| before != list) {
            news.push(ResourceListChangedNotification::default().into());
        }
        for (uri, known) in &mut known.by_uri {
            let version = shown.version(uri);
            if std::mem::replace(known, version) != version {
                let updated = ResourceUpdatedNotificationParam::new(uri);
                news.push(ResourceUpdatedNotification::new(updated).into());
            }
        }
        news
    }

    fn shown<'a>(&'a self, view: &'a Session) -> Shown<'a> {
        Shown { view, hasher: &self.hasher, facts: OnceCell::new(), manifest: OnceCell::new() }
    }
}

impl Shown<'_> {
    /// By their names in the view.
    fn facts(&self) -> &BTreeMap<String, Offer> {
        let named = |(path, offer): (String, _)| (resources::fact_file(&path), offer);
        self.facts.get_or_init(|| self.view.facts().into_iter().map(named).collect())
    }

    /// `resources/list` shows names, levels and sizes.
    fn list_version(&self) -> u64 {
        let listed = self.facts().iter().map(|(name, it)| (name, it.level(), it.fingerprint().len));
        self.hasher.hash_one(Vec::from_iter(listed))
    }

    fn version(&self, uri: &str) -> u64 {
        let Self { view, hasher, .. } = self;
        match resources::file_at(uri).as_deref() {
            Some(ACCESS) => hasher.hash_one(view.access_json()),
            Some(MANIFEST) => *self.manifest.get_or_init(|| {
                hasher.hash_one((self.facts(), view.access_json(), super::state(view) as u8))
            }),
            Some(name) => hasher.hash_one(self.facts().get(name)),
            None => 0,
        }
    }
}

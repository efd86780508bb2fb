//! Sessions, for clients from before revision 2026-07-28.
//!
//! A session holds subscriptions, and no right. Its id says whose it is, so to anyone else it is
//! unknown, and a server that has forgotten it or was restarted takes it up again.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use doss_session::{Requester, sha256_hex};
use hyper::StatusCode;
use hyper::header::HeaderValue;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::caller::Caller;
use super::response::Refusal;
use crate::mcp::Subscriptions;

/// Past either limit, what was used least recently is forgotten, with its subscriptions.
const MAX_EACH: usize = 32;
const MAX_REQUESTERS: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();
const MAX_ID: usize = 100;

pub struct Sessions(Mutex<LruCache<Requester, VecDeque<Arc<HttpSession>>>>);

pub struct HttpSession {
    id: String,
    is_closed: AtomicBool,
    pub revision: String,
    pub subscriptions: Arc<Subscriptions>,
    stream: Mutex<Option<AbortHandle>>,
}

impl Sessions {
    pub fn new() -> Self {
        Self(LruCache::new(MAX_REQUESTERS).into())
    }

    /// Without one, a client goes on with no session.
    pub fn new_id(caller: &Caller, revision: &str) -> Option<HeaderValue> {
        id_of(caller, &doss_session::random::hex(16).ok()?, revision).parse().ok()
    }

    pub fn find(&self, caller: &Caller, id: &HeaderValue) -> Result<Arc<HttpSession>, Refusal> {
        let unknown = || Refusal::new(StatusCode::NOT_FOUND, "no such session — initialize again");
        let id = id.to_str().ok().filter(|id| id.len() <= MAX_ID).ok_or_else(unknown)?;
        let revision = match Vec::from_iter(id.split('.'))[..] {
            [random, revision, _] if id == id_of(caller, random, revision) => revision,
            _ => return Err(unknown()),
        };
        let mut all = self.0.lock();
        let own = all.get_or_insert_mut(caller.requester.clone(), VecDeque::new);
        let known = own.iter().position(|it| it.id == id).and_then(|at| own.remove(at));
        let session = known.unwrap_or_else(|| {
            Arc::new(HttpSession {
                id: id.to_owned(),
                is_closed: false.into(),
                revision: revision.to_owned(),
                subscriptions: Arc::default(),
                stream: None.into(),
            })
        });
        own.truncate(MAX_EACH - 1);
        own.push_front(session.clone());
        Some(session).filter(|session| !session.is_closed.load(Relaxed)).ok_or_else(unknown)
    }
}

/// It needs no secret: whoever forges one gets a session of their own.
fn id_of(caller: &Caller, random: &str, revision: &str) -> String {
    let Caller { token, requester, listeners } = caller;
    let people = Vec::from_iter([requester].into_iter().chain(listeners).map(Requester::as_str));
    let owner = sha256_hex(serde_json::json!([random, token.id, people]).to_string());
    format!("{random}.{revision}.{}", &owner[..32])
}

impl HttpSession {
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
        self.replace_stream(None);
    }

    /// A session has one stream, so that no notification goes to a connection that was given up.
    pub fn replace_stream(&self, stream: Option<AbortHandle>) {
        std::mem::replace(&mut *self.stream.lock(), stream).inspect(AbortHandle::abort);
    }
}

impl Drop for HttpSession {
    fn drop(&mut self) {
        self.replace_stream(None);
    }
}

//! Sessions, for clients from before revision 2026-07-28.
//!
//! A session holds subscriptions, and no right. It is found only by the caller that opened it, so
//! to anyone else its id is unknown.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::Arc;

use doss_session::Requester;
use hyper::StatusCode;
use hyper::header::HeaderValue;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::caller::Caller;
use super::response::Refusal;
use crate::mcp::Subscriptions;

/// Past either limit, what was used least recently ends. Its client then starts a new session.
const MAX_EACH: usize = 32;
const MAX_REQUESTERS: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

pub struct Sessions(Mutex<LruCache<Requester, VecDeque<Arc<HttpSession>>>>);

pub struct HttpSession {
    pub id: String,
    caller: Caller,
    pub revision: String,
    pub subscriptions: Arc<Subscriptions>,
    stream: Mutex<Option<AbortHandle>>,
}

impl Sessions {
    pub fn new() -> Self {
        Self(LruCache::new(MAX_REQUESTERS).into())
    }

    /// Returns the id. Without one, a client goes on with no session.
    pub fn open(&self, caller: &Caller, revision: &str) -> Option<HeaderValue> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).ok()?;
        let id = hex::encode(random);
        let header = id.parse().ok()?;
        let mut all = self.0.lock();
        let own = all.get_or_insert_mut(caller.requester.clone(), VecDeque::new);
        own.truncate(MAX_EACH - 1);
        own.push_front(Arc::new(HttpSession {
            id,
            caller: caller.clone(),
            revision: revision.to_owned(),
            subscriptions: Arc::default(),
            stream: None.into(),
        }));
        Some(header)
    }

    pub fn find(&self, caller: &Caller, id: &HeaderValue) -> Result<Arc<HttpSession>, Refusal> {
        let found = self.0.lock().get_mut(&caller.requester).and_then(|own| {
            let session =
                own.remove(own.iter().position(|it| it.id == *id && it.caller == *caller)?)?;
            own.push_front(session.clone());
            Some(session)
        });
        found.ok_or_else(|| {
            Refusal::new(StatusCode::NOT_FOUND, "no such session — initialize again")
        })
    }

    pub fn close(&self, session: &HttpSession) {
        if let Some(own) = self.0.lock().peek_mut(&session.caller.requester) {
            own.retain(|other| other.id != session.id);
        }
    }
}

impl HttpSession {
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

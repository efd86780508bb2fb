//! Streams of server-sent events, which end when their token does.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use doss_session::tokens::{Token, Tokens};
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Bytes, Frame};
use hyper::header::HeaderName;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::connections::Busy;
use super::limits::Slot;
use super::response::{self, Response};

pub const EVENTS: &str = "text/event-stream";
const TOKEN_CHECK: Duration = Duration::from_millis(500);
/// Keeps proxies from closing a quiet stream, and shows when its client has gone.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// How long a client may leave an event unread.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Where a stream's events are written.
#[derive(Clone)]
pub struct Events(mpsc::Sender<Bytes>);

struct Stream {
    events: mpsc::Receiver<Bytes>,
    _slot: Slot,
    _busy: Busy,
}

impl Events {
    pub async fn send(self, event: impl Into<Bytes>) {
        let _ = self.0.send(event.into()).await;
    }
}

/// Runs `source` until it ends, the client goes, the token ends or the handle is aborted.
pub fn open<F: Future<Output = ()> + Send + 'static>(
    (tokens, token): (Tokens, Token),
    (slot, busy): (Slot, Busy),
    source: impl FnOnce(Events) -> F,
) -> (Response, AbortHandle) {
    let ((unchecked, mut waiting), (checked, events)) = (mpsc::channel(1), mpsc::channel(1));
    let source = source(Events(unchecked));
    let forward = async move {
        let mut keep_alive = tokio::time::interval(KEEP_ALIVE);
        loop {
            let event = tokio::select! {
                biased;
                () = checked.closed() => return,
                event = waiting.recv() => if event.is_some() { event } else { return },
                _ = keep_alive.tick() => Some(Bytes::from_static(b":\n\n")),
                () = tokio::time::sleep(TOKEN_CHECK) => None,
            };
            if !tokens.still_accepts(&token) {
                return;
            }
            if let Some(event) = event
                && checked.send_timeout(event, TIMEOUT).await.is_err()
            {
                return;
            }
        }
    };
    let task = tokio::spawn(async move {
        // What the source sent last is still forwarded after it has ended.
        let source = async { (source.await, std::future::pending::<()>().await) };
        tokio::select! {
            _ = source => {}
            () = forward => {}
        }
    });
    busy.lift_deadline();
    let body = Stream { events, _slot: slot, _busy: busy }.boxed();
    let mut response = response::new(StatusCode::OK, EVENTS, body);
    // nginx would otherwise hold events back.
    response::set(&mut response, HeaderName::from_static("x-accel-buffering"), "no");
    (response, task.abort_handle())
}

impl hyper::body::Body for Stream {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.events.poll_recv(context).map(|event| event.map(|event| Ok(Frame::data(event))))
    }
}

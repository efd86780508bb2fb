//! The methods of `/mcp`, for a caller who has been admitted.
//!
//! The SDK answers each message statelessly. Its own sessions are not used: they keep answers for
//! replay, which would outlive a revocation.

use std::sync::Arc;

use doss_session::Room;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::header::{ACCEPT, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use rmcp::model::{ClientRequest, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value;

use super::caller::Caller;
use super::connections::{Busy, Connection};
use super::limits::Slot;
use super::response::{self, JSON, Refusal, Response};
use super::sessions::{HttpSession, Sessions};
use super::{Server, streams};
use crate::mcp::message::{self, Answers, Incoming, Item, Message};
use crate::mcp::{Handler, Workers};

const SESSION_ID: &str = "mcp-session-id";
const REVISION: &str = "mcp-protocol-version";
/// What the protocol assumes of a request that names none.
const DEFAULT_REVISION: &str = "2025-03-26";

/// One request and its response.
pub struct Exchange {
    server: Arc<Server>,
    caller: Caller,
    session: Option<Arc<HttpSession>>,
    call: Slot,
    busy: Busy,
}

/// An answer on its way out. It counts against its requester until the client has taken it.
struct Outgoing {
    bytes: Bytes,
    _held: (Slot, Busy),
}

impl Exchange {
    pub fn new(server: Arc<Server>, caller: Caller, call: Slot, on: &Arc<Connection>) -> Self {
        Self { server, caller, session: None, call, busy: on.begin_call() }
    }

    pub async fn answer(
        mut self,
        request: Request<hyper::body::Incoming>,
    ) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let body = match head.method {
            Method::POST => Some(super::body::read(body, message::MAX_BYTES).await?),
            Method::GET | Method::DELETE => None,
            _ => return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "send a POST")),
        };
        let incoming = body.map(|body| message::parse(&body));
        // A client that starts again may still send the id that it was told is unknown.
        if !matches!(&incoming, Some(Incoming::One(Item::Message(it))) if it.opens_session()) {
            let id = head.headers.get(SESSION_ID);
            self.session = id.map(|id| self.server.sessions.find(&self.caller, id)).transpose()?;
        }
        // A task of its own, so that a client that hangs up keeps its turn until its work is done.
        let answer = tokio::spawn(async move {
            match incoming {
                Some(incoming) => self.post(head, incoming).await,
                None if head.method == Method::GET => self.get().await,
                None => self.delete(),
            }
        });
        answer.await.map_err(|_| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "ending"))?
    }

    async fn post(self, mut head: Parts, incoming: Incoming) -> Result<Response, Refusal> {
        // Every answer but a stream is JSON, so `*/*`, as curl sends it, will do.
        head.headers
            .insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let named = head.headers.get(REVISION).and_then(|revision| revision.to_str().ok());
        let agreed = self.session.as_ref().map(|session| &*session.revision);
        match incoming.under(named.or(agreed).or(Some(DEFAULT_REVISION))) {
            Incoming::Batch(items) => self.post_batch(head, items).await,
            Incoming::One(Item::Ignored) => Ok(response::empty(StatusCode::ACCEPTED)),
            Incoming::One(Item::Refused(error)) => {
                Ok(self.finish(json(StatusCode::BAD_REQUEST, serialize(&error))).await)
            }
            Incoming::One(Item::Message(message)) if message.opens_stream() => {
                self.listen(head, &message).await
            }
            Incoming::One(Item::Message(message)) => {
                let mut response = self.dispatch(head, &message).await?;
                if message.opens_session() {
                    response = self.open_session(response).await;
                }
                Ok(self.finish(response).await)
            }
        }
    }

    async fn post_batch(self, head: Parts, items: Vec<Item>) -> Result<Response, Refusal> {
        self.server.limits.charge(&self.call, items.len() as u32 - 1)?;
        let mut answers = Answers::default();
        for item in items {
            match answers.admit(item) {
                Item::Ignored => {}
                Item::Refused(error) => answers.push(&serialize(&error)),
                Item::Message(message) => {
                    let response = self.dispatch(head.clone(), &message).await?;
                    match response.status() {
                        StatusCode::ACCEPTED => {}
                        _ if is(&response, JSON) => answers.push(&collect(response).await.1),
                        // A fault in the headers, which the whole batch shares.
                        _ => return Ok(response),
                    }
                }
            }
        }
        Ok(match answers.finish() {
            Some(answers) => self.finish(json(StatusCode::OK, answers)).await,
            None => response::empty(StatusCode::ACCEPTED),
        })
    }

    async fn listen(self, head: Parts, message: &Message) -> Result<Response, Refusal> {
        let slot = self.call.stream()?;
        let response = self.dispatch(head, message).await?;
        if !is(&response, streams::EVENTS) {
            return Ok(self.finish(response).await);
        }
        let (token, mut body) =
            ((self.server.tokens.clone(), self.caller.token), response.into_body());
        let (response, _) = streams::open(token, (slot, self.busy), |events| async move {
            while let Some(Ok(frame)) = body.frame().await {
                events.clone().send(frame.into_data().unwrap_or_default()).await;
            }
        });
        Ok(response)
    }

    /// The stream of a session's notifications.
    async fn get(self) -> Result<Response, Refusal> {
        let (session, slot, handler) = (self.need_session()?, self.call.stream()?, self.handler());
        let turn = self.turn().await?;
        let followed = handler.follow(Vec::new()).await;
        drop(turn);
        let token = (self.server.tokens.clone(), self.caller.token);
        let (response, stream) = streams::open(token, (slot, self.busy), |events| async move {
            let Ok(subscriptions) = followed else { return };
            let notify = |news| {
                let json = serialize(&ServerJsonRpcMessage::notification(news));
                events.clone().send([b"data: ", &*json, b"\n\n"].concat())
            };
            handler.forward_news(subscriptions, notify).await;
        });
        session.replace_stream(Some(stream));
        Ok(response)
    }

    fn delete(self) -> Result<Response, Refusal> {
        self.need_session()?.close();
        Ok(response::empty(StatusCode::OK))
    }

    fn need_session(&self) -> Result<Arc<HttpSession>, Refusal> {
        let why = "without an Mcp-Session-Id, send a POST";
        self.session.clone().ok_or_else(|| Refusal::new(StatusCode::METHOD_NOT_ALLOWED, why))
    }

    /// The token is judged again, since it may have ended while the request was sent or waited.
    async fn turn(&self) -> Result<tokio::sync::MutexGuard<'_, ()>, Refusal> {
        let turn = self.call.turn().await;
        let accepted = self.server.tokens.still_accepts(&self.caller.token);
        accepted.then_some(turn).ok_or_else(Refusal::unauthorized)
    }

    fn handler(&self) -> Arc<Handler> {
        let (Server { roster, searcher, inbox, .. }, caller) = (&*self.server, &self.caller);
        let room = Room::new(caller.requester.clone(), caller.listeners.iter().cloned());
        let view = roster.session(room).with_token(&caller.token.id);
        let subscriptions = self.session.as_ref().map(|session| session.subscriptions.clone());
        Handler::new(view, searcher.clone(), inbox.clone(), Workers::Pool, subscriptions).into()
    }

    async fn dispatch(&self, head: Parts, message: &Message) -> Result<Response, Refusal> {
        let (_turn, handler) = (self.turn().await?, self.handler());
        if let Some(ClientRequest::SubscriptionsListenRequest(listen)) = message.request() {
            handler.prepare_stream(&listen.params.notifications).await;
        }
        // `hosts` has checked the Host, and `streams` sends the keep-alives.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_sse_keep_alive(None)
            .with_legacy_session_mode(false)
            .with_json_response(true);
        let no_sessions = Arc::new(NeverSessionManager::default());
        let sdk = StreamableHttpService::new(move || Ok(handler.clone()), no_sessions, config);
        let body = Full::new(Bytes::from(serialize(&message.json)));
        Ok(sdk.handle(Request::from_parts(head, body)).await)
    }

    /// Adds a session's id to the answer to `initialize`, if that succeeded.
    async fn open_session(&self, response: Response) -> Response {
        let (mut head, bytes) = collect(response).await;
        let answer: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if let Some(revision) = answer["result"]["protocolVersion"].as_str()
            && let Some(id) = Sessions::new_id(&self.caller, revision)
        {
            head.headers.insert(SESSION_ID, id);
        }
        Response::from_parts(head, response::whole(bytes))
    }

    async fn finish(self, response: Response) -> Response {
        let (head, bytes) = collect(response).await;
        let outgoing = Outgoing { bytes, _held: (self.call, self.busy) };
        Response::from_parts(head, response::whole(Bytes::from_owner(outgoing)))
    }
}

impl AsRef<[u8]> for Outgoing {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

async fn collect(response: Response) -> (hyper::http::response::Parts, Bytes) {
    let (head, body) = response.into_parts();
    let Ok(body) = body.collect().await;
    (head, body.to_bytes())
}

fn is(response: &Response, content_type: &str) -> bool {
    response.headers().get(hyper::header::CONTENT_TYPE).is_some_and(|it| it == content_type)
}

fn json(status: StatusCode, bytes: Vec<u8>) -> Response {
    response::new(status, JSON, response::whole(bytes))
}

/// Cannot fail for a protocol message, whose keys are all strings.
fn serialize(message: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(message).unwrap_or_default()
}

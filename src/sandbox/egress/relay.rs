//! Passes one HTTP exchange on, with both bodies streamed. A redirect is passed back, not followed.

use std::fmt::Display;

use anyhow::{Context, Result};
use http_body_util::Either;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::uri::Authority;
use hyper::{Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use super::api::Api;
use crate::net::{self, Body};

/// These describe one connection, not the message. `Expect` is answered by our own server.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// What a connection from the sandbox is talking to.
pub enum FarEnd<'a> {
    Api(&'a Api),
    HttpProxy,
    Tunnel(Box<dyn Stream>),
    /// The provider's end of one.
    WebSocket(&'a Api, Box<dyn Stream>),
}

pub struct Reply<'a> {
    pub response: Response<Body>,
    /// Takes over the connection after the response, for CONNECT and WebSocket.
    pub upgrade: Option<FarEnd<'a>>,
}

pub struct Refusal {
    status: StatusCode,
    reason: String,
    /// For the owner alone.
    fix: Option<String>,
}

impl Refusal {
    pub fn new(status: StatusCode, reason: String) -> Self {
        Self { status, reason, fix: None }
    }

    pub fn forbidden(reason: String, fix: String) -> Self {
        Self { status: StatusCode::FORBIDDEN, reason, fix: Some(fix) }
    }

    pub fn unreachable(host: impl Display, error: impl Into<anyhow::Error>) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, format!("cannot reach {host}: {:#}", error.into()))
    }

    pub fn warning(&self) -> String {
        self.fix.iter().fold(self.reason.clone(), |reason, fix| format!("{reason} — {fix}"))
    }

    /// What the command is told.
    pub fn text(&self) -> String {
        format!("doss: {}\n", self.reason)
    }

    pub fn response(&self) -> Response<Body> {
        let mut response = Response::new(net::whole(self.text()));
        *response.status_mut() = self.status;
        let text = HeaderValue::from_static("text/plain; charset=utf-8");
        response.headers_mut().insert(header::CONTENT_TYPE, text);
        response
    }
}

/// Has `send` deliver the request to `host`, and prepares the response for the sandbox.
pub async fn exchange<B>(
    mut request: Request<B>,
    host: &Authority,
    send: impl AsyncFnOnce(Request<B>) -> Result<Response<Incoming>>,
) -> Result<Reply<'static>, Refusal> {
    let reply = async {
        let wants_websocket = strip_hop_by_hop(request.headers_mut());
        // The command's own `Host` could select another site on the same server.
        request.headers_mut().insert(header::HOST, host.as_str().parse()?);
        *request.version_mut() = Version::HTTP_11;

        let mut response = send(request).await?;
        let is_websocket = strip_hop_by_hop(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        let mut upgrade = None;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let upgraded =
                (wants_websocket && is_websocket).then(|| hyper::upgrade::on(&mut response));
            let upgraded = upgraded.context("it switched to a protocol that was not asked for")?;
            upgrade = Some(FarEnd::Tunnel(Box::new(TokioIo::new(upgraded.await?))));
        }
        anyhow::Ok(Reply { response: response.map(Either::Left), upgrade })
    };
    reply.await.map_err(|error| Refusal::unreachable(host, error))
}

pub fn is_websocket(headers: &HeaderMap) -> bool {
    headers.get(header::UPGRADE).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// Keeps only an upgrade to WebSocket, and returns whether there is one. After any other, such as
/// to HTTP/2, the command could send requests that doss does not see.
fn strip_hop_by_hop(headers: &mut HeaderMap) -> bool {
    let is_websocket = is_websocket(headers);
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|it| it.to_str().ok());
    let listed: Vec<_> =
        listed.flat_map(|it| it.split(',')).map(|it| it.trim().to_owned()).collect();
    for name in listed.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
    if is_websocket {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }
    is_websocket
}

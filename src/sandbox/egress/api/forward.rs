//! Sends a request on with the owner's key, or says why not and which flag would allow it.

use std::collections::HashSet;

use anyhow::anyhow;
use http_body_util::{BodyExt, Either, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, AUTHORIZATION, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, Request, Response, StatusCode, Uri};

use super::calls::{self, Call, is_under};
use super::{Api, MIN_SECRET_LENGTH, body, is_loopback, json};
use crate::net;
use crate::sandbox::egress::relay::{self, FarEnd, Refusal, Reply};
use crate::sandbox::shell_word;

/// The only headers that get the key. A server may echo any other.
pub const CREDENTIAL_HEADERS: [&str; 4] =
    ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
/// Where Google and Azure take a key in a query.
const CREDENTIAL_PARAMETERS: [&str; 4] = ["key", "access_token", "api-key", "subscription-key"];
/// A body is held whole while it is judged.
pub const MAX_BODY: usize = 32 << 20;
const MAX_NAMES_SHOWN: usize = 8;

impl Api {
    pub async fn forward(&self, request: Request<Incoming>) -> Result<Reply<'_>, Refusal> {
        let (mut head, body) = request.into_parts();
        let is_websocket = relay::is_websocket(&head.headers);
        let call = self.admit(&mut head, is_websocket)?;
        let mut headers = self.passed_headers(&head.headers)?;
        let body = match call {
            Call::Allowed => {
                if head.headers.contains_key(header::TRANSFER_ENCODING) {
                    headers.remove(header::CONTENT_LENGTH);
                }
                let encoding = head.headers.remove(header::CONTENT_ENCODING);
                headers.extend(encoding.map(|it| (header::CONTENT_ENCODING, it)));
                Either::Left(body)
            }
            Call::Generate => {
                headers.remove(header::CONTENT_LENGTH);
                // Under another type, the server could read the same bytes as a form.
                headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
                net::whole(self.inspected_body(&head, body).await?)
            }
            Call::GenerateOverWebSocket | Call::ListModels => {
                headers.remove(header::CONTENT_LENGTH);
                net::whole("")
            }
        };
        if is_websocket && matches!(call, Call::Allowed | Call::GenerateOverWebSocket) {
            headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
        }
        // So that a key in the answer can be seen.
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        head.headers = headers;
        let request = Request::from_parts(head, body);
        let send = async |request| self.client.send(request).await;
        let Reply { response, upgrade } = relay::exchange(request, &self.authority, send).await?;
        let response = self.without_key(response).await?;
        match (call, upgrade) {
            (Call::GenerateOverWebSocket, Some(FarEnd::Tunnel(provider))) => {
                Ok(Reply { response, upgrade: Some(FarEnd::WebSocket(self, provider)) })
            }
            // As a plain GET, the same path may list what the account has stored.
            (Call::GenerateOverWebSocket, _) if response.status().is_success() => {
                Err(self.refusal(StatusCode::BAD_GATEWAY, "the server has no WebSocket there"))
            }
            (_, upgrade) => Ok(Reply { response, upgrade }),
        }
    }

    /// Some servers repeat a credential in a header, or when they refuse a request.
    async fn without_key(
        &self,
        response: Response<net::Body>,
    ) -> Result<Response<net::Body>, Refusal> {
        let (mut head, body) = response.into_parts();
        if self.key.len() < MIN_SECRET_LENGTH {
            return Ok(Response::from_parts(head, body));
        }
        let holds_key = |bytes: &[u8]| memchr::memmem::find(bytes, self.key.as_bytes()).is_some();
        for value in head.headers.values_mut().filter(|value| holds_key(value.as_bytes())) {
            *value = HeaderValue::from_static("hidden by doss");
        }
        if head.status.is_success() || head.status.is_informational() {
            return Ok(Response::from_parts(head, body));
        }
        let body = Limited::new(body, MAX_BODY).collect().await;
        let body = body.map_err(|why| Refusal::unreachable(&self.authority, anyhow!(why)))?;
        let text = String::from_utf8_lossy(&body.to_bytes()).replace(&self.key, &self.placeholder);
        head.headers.remove(header::CONTENT_LENGTH);
        Ok(Response::from_parts(head, net::whole(text)))
    }

    /// Judges the method and the address, and points that at the provider.
    fn admit(&self, head: &mut Parts, is_websocket: bool) -> Result<Call, Refusal> {
        // The answer to TRACE repeats the request, key and all.
        let is_method = |it: &Method| head.method.as_str().eq_ignore_ascii_case(it.as_str());
        if [Method::TRACE, Method::CONNECT].iter().any(is_method) {
            let why = "TRACE and CONNECT are not passed on";
            return Err(self.refusal(StatusCode::METHOD_NOT_ALLOWED, why));
        }
        let is_local = |authority: &Authority| is_loopback(authority.as_str());
        let uri = &head.uri;
        let is_ours = uri.authority().is_none_or(is_local) && is_under(uri.path(), &self.path);
        let mut parts = uri.clone().into_parts();
        (parts.scheme, parts.authority) = (Some(self.scheme.clone()), Some(self.authority.clone()));
        head.uri = Uri::from_parts(parts).ok().filter(|_| is_ours).ok_or_else(|| {
            self.refusal(StatusCode::FORBIDDEN, &format!("it leads outside {}", self.url()))
        })?;

        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        let Some(call) = self.allowed.call(&head.method, path, &self.path, is_websocket) else {
            return Err(self.refusal_of_call(head, "it neither generates tokens nor lists models"));
        };
        if calls::parameters(query).any(|name| CREDENTIAL_PARAMETERS.contains(&&*name)) {
            return Err(self.refusal_of_key());
        }
        self.refuse_names(self.allowed.refused_parameters(call, query)).map(|()| call)
    }

    /// The headers that are known to be harmless, and the owner's key for the placeholder.
    pub(super) fn passed_headers(&self, headers: &HeaderMap) -> Result<HeaderMap, Refusal> {
        let mut passed = HeaderMap::new();
        for (name, value) in headers.iter().filter(|(_, value)| !value.is_empty()) {
            if CREDENTIAL_HEADERS.contains(&name.as_str()) {
                let with_key = self.with_key(value, name == AUTHORIZATION);
                passed.append(name, with_key.ok_or_else(|| self.refusal_of_key())?);
            } else if self.allowed.has_header(name.as_str()) {
                passed.append(name, value.clone());
            }
        }
        Ok(passed)
    }

    /// `None` unless the placeholder is the whole credential.
    fn with_key(&self, value: &HeaderValue, may_have_scheme: bool) -> Option<HeaderValue> {
        let before = value.to_str().ok()?.strip_suffix(&self.placeholder)?;
        let is_whole = before.is_empty() || may_have_scheme && is_auth_scheme(before);
        let mut real = HeaderValue::from_str(&format!("{before}{}", self.key)).ok()?;
        real.set_sensitive(true);
        is_whole.then_some(real)
    }

    async fn inspected_body(&self, head: &Parts, body: Incoming) -> Result<Bytes, Refusal> {
        if head.headers.get_all(header::CONTENT_ENCODING).iter().any(|it| it != "identity") {
            return Err(
                self.refusal_of_call(head, "its body is compressed, so it cannot be checked")
            );
        }
        let body = Limited::new(body, MAX_BODY).collect().await.map_err(|_| {
            let why = format!("its body is cut short, or over {} MiB", MAX_BODY >> 20);
            self.refusal(StatusCode::PAYLOAD_TOO_LARGE, &why)
        })?;
        let body = body.to_bytes();
        self.inspect(&body, &HashSet::new()).map(|()| body)
    }

    pub(super) fn inspect(
        &self,
        body: &[u8],
        own_responses: &HashSet<String>,
    ) -> Result<(), Refusal> {
        let request = json::object(body).map_err(|why| {
            self.refusal(StatusCode::FORBIDDEN, &format!("its JSON cannot be checked: {why}"))
        })?;
        self.refuse_names(body::refused_names(&request, &self.allowed, own_responses))
    }

    fn refuse_names(&self, names: impl IntoIterator<Item = String>) -> Result<(), Refusal> {
        let names = Vec::from_iter(names.into_iter().take(MAX_NAMES_SHOWN));
        if names.is_empty() {
            return Ok(());
        }
        let why = "it may make the provider fetch an address, run a tool or open what is stored";
        Err(self.refusal_with_flags(why, names.iter().filter(|name| calls::is_name(name))))
    }

    fn refusal_of_call(&self, head: &Parts, why: &str) -> Refusal {
        let call = format!("{} {}", head.method, head.uri.path());
        // The command chose these, and must not have a wildcard suggested to the owner.
        let is_plain =
            calls::is_name(head.method.as_str()) && calls::is_plain_path(head.uri.path());
        self.refusal_with_flags(why, is_plain.then_some(&call))
    }

    fn refusal_of_key(&self) -> Refusal {
        let why = format!(
            "only the key in {} is passed on, and only in a header — to let the command use \
             another account, add --allow-host {}",
            self.key_variable, self.authority
        );
        self.refusal(StatusCode::FORBIDDEN, &why)
    }

    fn refusal_with_flags<'a>(
        &self,
        why: &str,
        what: impl IntoIterator<Item = &'a String>,
    ) -> Refusal {
        let flag =
            |what| format!(" --api-allow {}", shell_word(&format!("{}={what}", self.url_variable)));
        let flags = String::from_iter(what.into_iter().map(flag));
        let fix = if flags.is_empty() { "" } else { " — to allow it, add" };
        self.refusal(StatusCode::FORBIDDEN, &format!("{why}{fix}{flags}"))
    }

    fn refusal(&self, status: StatusCode, why: &str) -> Refusal {
        Refusal::new(status, format!("a request to {} was refused: {why}", self.url_variable))
    }
}

/// One word and the space after it, such as `Bearer ` or `Api-Key `.
fn is_auth_scheme(text: &str) -> bool {
    let word = text.trim_end_matches(' ');
    word != text && word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-')
}

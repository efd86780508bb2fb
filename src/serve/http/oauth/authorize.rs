//! The page on which a requester enters the owner's code. It shows nothing of the vault.
//!
//! Anyone can register any address, so a browser is sent there only once the code is right. Every
//! fault is shown on the page instead.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use doss_session::tokens::Client;
use hyper::body::Incoming;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Method, Request, StatusCode, Uri};
use sha2::{Digest, Sha256};

use super::form::Form;
use super::{MAX_BODY, grants};
use crate::http::hosts::is_loopback;
use crate::http::response::{self, Refusal, Response};
use crate::http::{Server, body};

const MAX_QUERY: usize = 8 << 10;
/// Of a SHA-256 in base64.
const CHALLENGE_LENGTH: usize = 43;
const STYLE: &str = include_str!("page.css");
/// A second click would find the code spent, and lose the answer to the first.
const SCRIPT: &str = "onsubmit=e=>{e.submitter.disabled=true}";

/// A client's request, found sound.
struct Asked {
    client: Client,
    redirect: Uri,
    challenge: String,
    state: Option<String>,
}

pub async fn authorize(
    server: &Server,
    origin: &str,
    from: IpAddr,
    request: Request<Incoming>,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let asked = match Asked::parse(server, origin, from, head.uri.query().unwrap_or("")).await {
        Ok(asked) => asked,
        Err(why) => {
            let main = format!(
                "<h1>This assistant cannot connect</h1>\n<p>Its request was refused: {}.</p>\n\
                 <p>Remove the server from your assistant, and add it again.</p>",
                escape(&why)
            );
            return Ok(page(StatusCode::BAD_REQUEST, &main));
        }
    };
    if head.method == Method::GET {
        return Ok(asked.page(StatusCode::OK, ""));
    }
    let form = Form::parse(&body::read(body, MAX_BODY).await?).map_err(Refusal::bad)?;
    if !server.oauth.guesses.has_room(from) {
        let why = "Too many codes were tried. Wait a minute, and enter yours again.";
        return Ok(asked.page(StatusCode::TOO_MANY_REQUESTS, why));
    }
    let typed = form.get("code").unwrap_or_default().to_owned();
    let (client, challenge) = (asked.client.clone(), asked.challenge.clone());
    match grants::in_store(server, move |it| it.authorize(&typed, client, &challenge)).await? {
        Some(code) => asked.send_back(&code, origin),
        None => {
            let why = "That code is wrong, used or too old. Check it, or ask for a new one.";
            Ok(asked.page(StatusCode::FORBIDDEN, why))
        }
    }
}

impl Asked {
    async fn parse(
        server: &Server,
        origin: &str,
        from: IpAddr,
        query: &str,
    ) -> Result<Self, String> {
        if query.len() > MAX_QUERY {
            return Err("it is too long".into());
        }
        let query = Form::parse(query.as_bytes())?;
        if query.need("response_type")? != "code" {
            return Err("response_type must be code".into());
        }
        let challenge = query.need("code_challenge")?;
        if query.get("code_challenge_method") != Some("S256") || challenge.len() != CHALLENGE_LENGTH
        {
            return Err("code_challenge must be made with S256".into());
        }
        query.check_resource(origin)?;
        let (id, redirect_uri) = (query.need("client_id")?, query.need("redirect_uri")?);
        let described = server.oauth.clients.describe(id, from).await?;
        Ok(Self {
            redirect: described
                .redirect(redirect_uri)
                .ok_or("its redirect_uri is not registered")?,
            client: Client {
                id: id.into(),
                name: described.name(),
                redirect_uri: redirect_uri.into(),
            },
            challenge: challenge.into(),
            state: query.get("state").map(String::from),
        })
    }

    fn page(&self, status: StatusCode, fault: &str) -> Response {
        let host = self.redirect.host().unwrap_or_default();
        let place = match is_loopback(host) {
            true => format!("a program on this computer, at <strong>{}</strong>", escape(host)),
            false => format!("<strong>{}</strong>", escape(host)),
        };
        let main = format!(
            include_str!("form.html"),
            name = escape(&self.client.name),
            place = place,
            address = escape(&self.client.redirect_uri),
            fault = fault,
        );
        page(status, &main)
    }

    fn send_back(&self, code: &str, issuer: &str) -> Result<Response, Refusal> {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("code", code).append_pair("iss", issuer);
        query.extend_pairs(self.state.iter().map(|state| ("state", state)));
        let joint = if self.redirect.query().is_some() { '&' } else { '?' };
        let location = format!("{}{joint}{}", self.client.redirect_uri, query.finish());
        let location =
            location.parse().map_err(|_| Refusal::bad("redirect_uri is not an address"))?;
        let mut response = response::empty(StatusCode::SEE_OTHER);
        response.headers_mut().insert(header::LOCATION, location);
        Ok(response)
    }
}

fn page(status: StatusCode, main: &str) -> Response {
    let html = format!(include_str!("page.html"), style = STYLE, script = SCRIPT, main = main);
    let mut response = response::new(status, "text/html; charset=utf-8", response::whole(html));
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    // No `form-action`, which browsers also apply to the way back to the client.
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; \
         base-uri 'none'; frame-ancestors 'none'"
    );
    let policy = HeaderValue::try_from(policy).ok();
    response.headers_mut().extend(policy.map(|it| (header::CONTENT_SECURITY_POLICY, it)));
    let mut set = |name: HeaderName, value| response::set(&mut response, name, value);
    // With `no-referrer`, the form's `Origin` would be `null`.
    set(header::REFERRER_POLICY, "same-origin");
    set(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    response
}

fn escape(text: &str) -> String {
    let escaped = |c| match c {
        '&' | '<' | '>' | '"' | '\'' => format!("&#{};", u32::from(c)),
        c => c.into(),
    };
    text.chars().map(escaped).collect()
}

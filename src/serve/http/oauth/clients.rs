//! Who a client says it is, and where it may be sent back to.
//!
//! Its id is either the HTTPS address of its description, or that description itself, as
//! registration encodes it. Anyone may register anything, so such an id needs no store or signature.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use doss_session::printable;
use hyper::body::Incoming;
use hyper::{StatusCode, Uri};
use lru::LruCache;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{Semaphore, oneshot};

use super::{MAX_BODY, answer, error, grants};
use crate::http::body;
use crate::http::hosts::is_loopback;
use crate::http::response::{Refusal, Response};
use crate::http::strangers::AddressLimit;

const MAX_ID: usize = 2048;
const MAX_NAME_CHARS: usize = 60;
const MAX_FETCHES: usize = 4;
const MAX_CACHED: NonZeroUsize = NonZeroUsize::new(100).unwrap();
const CACHE_LIFE: Duration = Duration::from_secs(300);

/// Gets a small document from an address that a stranger chose, and so only from a public one.
pub type Fetch = fn(&Uri) -> anyhow::Result<Vec<u8>>;

pub struct Clients {
    fetch: Fetch,
    fetches_by_address: AddressLimit,
    fetches: Arc<Semaphore>,
    cache: Mutex<LruCache<String, (Instant, Description)>>,
}

#[derive(Clone, Deserialize)]
pub struct Description {
    client_id: Option<String>,
    client_name: Option<String>,
    redirect_uris: Vec<String>,
}

/// RFC 7591.
pub async fn register(body: Incoming) -> Result<Response, Refusal> {
    let Ok(mut client) = serde_json::from_slice::<Description>(&body::read(body, MAX_BODY).await?)
    else {
        return Ok(error("invalid_client_metadata", "send a JSON object with redirect_uris"));
    };
    client.redirect_uris.retain(|uri| safe_redirect(uri).is_some());
    if client.redirect_uris.is_empty() {
        return Ok(error("invalid_redirect_uri", "give an https:// address, or one on loopback"));
    }
    let name = client.name();
    let id = BASE64.encode(json!([null, name, client.redirect_uris]).to_string());
    if id.len() > MAX_ID {
        return Ok(error("invalid_redirect_uri", "give fewer or shorter addresses"));
    }
    let registered = json!({
        "client_id": id,
        "client_name": name,
        "redirect_uris": client.redirect_uris,
        "token_endpoint_auth_method": "none",
        "grant_types": grants::TYPES,
        "response_types": ["code"],
    });
    Ok(answer(StatusCode::CREATED, &registered))
}

impl Clients {
    pub fn new(fetch: Fetch, fetches_by_address: AddressLimit) -> Self {
        let (fetches, cache) =
            (Semaphore::new(MAX_FETCHES).into(), LruCache::new(MAX_CACHED).into());
        Self { fetch, fetches_by_address, fetches, cache }
    }

    pub async fn describe(&self, id: &str, asker: IpAddr) -> Result<Description, String> {
        if id.len() > MAX_ID {
            return Err("its client_id is too long".into());
        }
        if !id.contains(':') {
            let decoded = BASE64.decode(id).unwrap_or_default();
            return serde_json::from_slice(&decoded).map_err(|_| "it is not registered".into());
        }
        if let Some((fetched, client)) = self.cache.lock().get(id)
            && fetched.elapsed() < CACHE_LIFE
        {
            return Ok(client.clone());
        }
        let client = serde_json::from_slice::<Description>(&self.fetch(id, asker).await?).ok();
        let client = client.filter(|client| client.client_id.as_deref() == Some(id));
        let client = client.ok_or("the document at its client_id does not describe it")?;
        self.cache.lock().put(id.into(), (Instant::now(), client.clone()));
        Ok(client)
    }

    async fn fetch(&self, id: &str, asker: IpAddr) -> Result<Vec<u8>, String> {
        let url =
            safe_redirect(id).filter(|url| url.scheme_str() == Some("https") && url.path() != "/");
        let url = url.ok_or("its client_id must be an https:// address with a path")?;
        let slot = self.fetches.clone().try_acquire_owned().ok();
        let slot = slot.filter(|_| self.fetches_by_address.has_room(asker));
        let slot = slot.ok_or("too many clients are being looked up, so wait a minute")?;
        let (fetch, (done, fetched)) = (self.fetch, oneshot::channel());
        // Not one of the workers, which a slow host could otherwise keep from requesters.
        let _ = std::thread::Builder::new().name("fetch".into()).spawn(move || {
            let document = fetch(&url).inspect_err(|why| log::info!("cannot fetch {url}: {why:#}"));
            drop(slot);
            done.send(document.ok())
        });
        // One answer for every failure, so that it tells nothing of the owner's network.
        let document = fetched.await.ok().flatten();
        document.ok_or_else(|| "its client_id cannot be fetched from a public address".into())
    }
}

impl Description {
    /// Short, and with nothing that could disguise the text around it.
    pub fn name(&self) -> String {
        let name = self.client_name.as_deref().map(str::trim).filter(|name| !name.is_empty());
        printable(name.unwrap_or("An unnamed assistant")).chars().take(MAX_NAME_CHARS).collect()
    }

    /// `asked`, if it is exactly an address of this client. One on loopback that was registered
    /// with no port may take any, since a program there gets a new one each time.
    pub fn redirect(&self, asked: &str) -> Option<Uri> {
        let uri = safe_redirect(asked)?;
        let (authority, host) = (uri.authority()?.as_str(), uri.host()?);
        let without_port = is_loopback(host).then(|| asked.replacen(authority, host, 1));
        let is_it = |own: &String| own == asked || Some(own) == without_port.as_ref();
        self.redirect_uris.iter().any(is_it).then_some(uri)
    }
}

/// HTTPS or loopback, and written so that a browser finds the same host in it.
fn safe_redirect(text: &str) -> Option<Uri> {
    let uri: Uri = text.parse().ok()?;
    let (authority, host) = (uri.authority()?.as_str(), uri.host()?);
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte);
    let is_clear =
        text.is_ascii() && !text.contains(['#', '\\']) && authority.bytes().all(is_plain);
    let has_port_or_none = authority == host || uri.port_u16().is_some();
    let is_protected =
        text.starts_with("https://") || text.starts_with("http://") && is_loopback(host);
    (is_clear && has_port_or_none && is_protected && !host.is_empty()).then_some(uri)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::limits::Rate;

    #[test]
    fn a_client_returns_only_to_an_address_of_its_own_that_is_protected() {
        let own = "https://a.test/back http://localhost/back http://127.0.0.1:1/back \
            http://a.test/ https://a.test@b.test/ https://a.test/#f app://a/ javascript:alert(1)";
        let redirect_uris = own.split(' ').map(String::from).collect();
        let client = Description { client_id: None, client_name: None, redirect_uris };
        let others = "http://localhost:7/back http://localhost:7/other http://127.0.0.1:2/back \
            https://a.test:8/back https://a.test/back/ https://a.test/back?a https://A.test/back";
        let asked = own.split(' ').chain(others.split(' '));
        assert_eq!(
            Vec::from_iter(asked.filter(|uri| client.redirect(uri).is_some())).join(" "),
            "https://a.test/back http://localhost/back http://127.0.0.1:1/back http://localhost:7/back"
        );
    }

    #[tokio::test]
    async fn a_document_must_name_its_own_address_and_fetches_are_cached_and_limited() {
        let document = |_: &Uri| {
            let id = "https://a.test/client.json";
            let client = json!({"client_id": id, "client_name": "A\u{202e}", "redirect_uris": []});
            Ok(client.to_string().into_bytes())
        };
        let clients = Clients::new(document, AddressLimit::new(Rate::new(CACHE_LIFE, 2)));
        for (id, outcome) in [
            ("http://localhost/client.json", "must be an https://"),
            ("https://a.test", "with a path"),
            ("https://a.test/client.json", r"A\u{202e}"),
            ("https://b.test/client.json", "does not describe it"),
            ("https://c.test/client.json", "too many"),
            ("https://a.test/client.json", r"A\u{202e}"),
            ("made-up", "not registered"),
        ] {
            let described = clients.describe(id, [127, 0, 0, 1].into()).await;
            let text = described.map_or_else(|why| why, |client| client.name());
            assert!(text.contains(outcome), "{id}: {text}");
        }
    }
}

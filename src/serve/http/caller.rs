//! Who a request is from: its bearer token and, for a host's token, the people that it names.

use doss_session::Requester;
use doss_session::tokens::{Holder, Token, Tokens};
use hyper::header::AUTHORIZATION;
use hyper::{HeaderMap, StatusCode};

use super::response::Refusal;

const REQUESTER: &str = "Doss-Requester";
const WITH: &str = "Doss-With";
pub const MAX_LISTENERS: usize = 200;
const MAX_ID_BYTES: usize = 256;

pub struct Caller {
    pub token: Token,
    pub requester: Requester,
    /// The others who will hear the answer, sorted.
    pub listeners: Vec<Requester>,
}

impl Caller {
    pub fn of(headers: &HeaderMap, tokens: &Tokens) -> Result<Self, Refusal> {
        let token = bearer(headers).and_then(|secret| tokens.accept(secret));
        let token = token.ok_or_else(Refusal::unauthorized)?;
        let (requester, listeners) = match &token.holder {
            Holder::Platform(platform) => named_by_host(headers, platform)?,
            Holder::Requester(_)
                if [REQUESTER, WITH].iter().any(|it| headers.contains_key(*it)) =>
            {
                return Err(Refusal::bad(format!("{REQUESTER} and {WITH} need a host's token")));
            }
            Holder::Requester(requester) => (requester.clone(), Vec::new()),
        };
        Ok(Self { token, requester, listeners })
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let mut values = headers.get_all(AUTHORIZATION).iter();
    let value = values.next().filter(|_| values.next().is_none())?;
    let (scheme, secret) = value.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

fn named_by_host(
    headers: &HeaderMap,
    platform: &str,
) -> Result<(Requester, Vec<Requester>), Refusal> {
    let mut listeners = ids(headers, WITH)?;
    let Ok([requester]) = <[_; 1]>::try_from(ids(headers, REQUESTER)?) else {
        return Err(Refusal::bad(format!("a host's token needs exactly one {REQUESTER} header")));
    };
    // A listener is recorded as a reader, so a host may name only its own people.
    if listeners.iter().chain([&requester]).any(|id| id.parts().0 != platform) {
        let why = format!("this token speaks only for requesters on {platform}");
        return Err(Refusal::new(StatusCode::FORBIDDEN, why));
    }
    listeners.retain(|listener| *listener != requester);
    listeners.sort();
    listeners.dedup();
    if listeners.len() > MAX_LISTENERS {
        return Err(Refusal::bad(format!("there are over {MAX_LISTENERS} listeners")));
    }
    Ok((requester, listeners))
}

/// Proxies and HTTP libraries join repeated headers with commas. An id may hold a comma too, so
/// such a value could pass for one stranger's id, and the people in it would go unheeded.
fn ids(headers: &HeaderMap, name: &str) -> Result<Vec<Requester>, Refusal> {
    let id = |value: &[u8]| match String::from_utf8_lossy(value) {
        id if id.contains(',') => Err("holds a comma — send one id to a header".into()),
        id if id.len() > MAX_ID_BYTES => Err(format!("is over the limit of {MAX_ID_BYTES} bytes")),
        id => id.parse().map_err(|malformed| format!("is malformed: {malformed}")),
    };
    let ids = headers.get_all(name).iter().map(|value| id(value.as_bytes()));
    ids.collect::<Result<_, String>>().map_err(|why| Refusal::bad(format!("{name} {why}")))
}

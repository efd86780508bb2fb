//! `--allow-host`: an HTTP proxy, with CONNECT, to the allowed hosts only.

use hyper::body::Incoming;
use hyper::http::uri::Scheme;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;

use super::relay::{self, FarEnd, Refusal, Reply};
use super::{Egress, Route};
use crate::net::address::{Target, only_public};
use crate::net::connect::{self, Connection, Proxy};
use crate::sandbox::shell_word;

pub async fn answer(egress: &Egress, request: Request<Incoming>) -> Result<Reply<'_>, Refusal> {
    let is_connect = request.method() == Method::CONNECT;
    let uri = Some(request.uri()).filter(|uri| is_connect || uri.scheme() == Some(&Scheme::HTTP));
    let (authority, target) =
        uri.and_then(|uri| uri.authority().cloned().zip(Target::of(uri))).ok_or_else(|| {
            let reason = "the proxy takes only CONNECT HOST:PORT and requests for http://HOST/";
            Refusal::new(StatusCode::FORBIDDEN, reason.into())
        })?;
    let tunnel_to =
        |peer| Reply { response: Response::new(crate::net::whole("")), upgrade: Some(peer) };
    // A client that ignores NO_PROXY asks the proxy for the sandbox's other listeners too.
    let stream = match target.loopback_address().and_then(|it| egress.routes.get(&it)) {
        Some(Route::Api(api)) if is_connect => return Ok(tunnel_to(FarEnd::Api(api))),
        Some(Route::Api(api)) => return api.forward(request).await,
        Some(Route::Forward(addresses)) => connect::first_of(addresses).await,
        Some(Route::HttpProxy) | None => connect_if_allowed(egress, &target, is_connect).await?,
    };
    let stream = stream.map_err(|error| Refusal::unreachable(&target, error))?;
    match is_connect {
        true => Ok(tunnel_to(FarEnd::Tunnel(Box::new(TokioIo::new(stream))))),
        false => relay::exchange(request, &authority, async |it| send(it, stream).await).await,
    }
}

/// A name is looked up only if it is allowed, since a lookup carries data out too. A direct
/// connection goes to the addresses that were checked, so a second answer cannot change them.
async fn connect_if_allowed(
    egress: &Egress,
    target: &Target,
    is_https: bool,
) -> Result<anyhow::Result<Connection>, Refusal> {
    if !egress.allowed.iter().any(|rule| rule.allows(target)) {
        return Err(Refusal::forbidden(format!("the command may not reach {target}"), fix(target)));
    }
    let found = target.resolve().await;
    if let (Target::Name(..), Ok(found)) = (target, &found) {
        only_public(found.clone()).map_err(|special| {
            let reason = format!("{target} leads to a loopback, private or other special address");
            let literal = fix(&Target::Address(special));
            Refusal::forbidden(reason, format!("{literal}, and have the command use that address"))
        })?;
    }
    let connected = async {
        match Proxy::to(target, is_https)? {
            // Where only a proxy leads out, it alone may know the name.
            Some(proxy) => proxy.connect(target).await,
            None => connect::first_of(&found?).await,
        }
    };
    Ok(connected.await)
}

fn fix(target: &Target) -> String {
    format!("to allow it, add --allow-host {}", shell_word(&target.to_string()))
}

async fn send(
    mut request: Request<Incoming>,
    stream: Connection,
) -> anyhow::Result<Response<Incoming>> {
    *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender.send_request(request).await?)
}

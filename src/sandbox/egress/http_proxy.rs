//! `--allow-host`: an HTTP proxy, with CONNECT, to the allowed hosts only.

use std::net::SocketAddr;

use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::http::uri::{Authority, Scheme};
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::hosts::{self, HTTPS_PORT, Target};
use super::relay::{self, Peer, Refusal, Reply};
use super::{Egress, Route};
use crate::sandbox::shell_word;

const HTTP_PORT: u16 = 80;

pub async fn answer(egress: &Egress, request: Request<Incoming>) -> Result<Reply<'_>, Refusal> {
    let is_connect = request.method() == Method::CONNECT;
    let (authority, target) = target(request.uri(), is_connect).ok_or_else(|| {
        let reason = "the proxy takes only CONNECT HOST:PORT and requests for http://HOST/";
        Refusal::new(StatusCode::FORBIDDEN, reason.into())
    })?;
    let tunnel_to = |peer| Reply {
        response: Response::new(Either::Right(Full::default())),
        upgrade: Some(peer),
    };
    // A client that ignores NO_PROXY asks the proxy for the sandbox's other listeners too.
    let addresses = match target.loopback_address().and_then(|it| egress.routes.get(&it)) {
        Some(Route::Api(api)) if is_connect => return Ok(tunnel_to(Peer::Api(api))),
        Some(Route::Api(api)) => return api.forward(request).await,
        Some(Route::Forward(addresses)) => addresses.clone(),
        Some(Route::HttpProxy) | None => resolve_if_allowed(egress, &target).await?,
    };
    let stream = relay::connect(&addresses).await;
    let stream = stream.map_err(|error| Refusal::unreachable(&target, error))?;
    match is_connect {
        true => Ok(tunnel_to(Peer::Tunnel(Box::new(stream)))),
        false => relay::exchange(request, &authority, async |it| send(it, stream).await).await,
    }
}

fn target(uri: &Uri, is_connect: bool) -> Option<(Authority, Target)> {
    let authority =
        uri.authority().filter(|_| is_connect || uri.scheme() == Some(&Scheme::HTTP))?;
    let default_port = if is_connect { HTTPS_PORT } else { HTTP_PORT };
    Some((authority.clone(), Target::parse(authority.as_str(), default_port)?))
}

/// A name is looked up only if it is allowed, since a lookup carries data out too. The caller
/// connects to the addresses that were checked, so a second answer cannot change them.
async fn resolve_if_allowed(egress: &Egress, target: &Target) -> Result<Vec<SocketAddr>, Refusal> {
    if !egress.allowed.iter().any(|rule| rule.allows(target)) {
        return Err(Refusal::forbidden(format!("the command may not reach {target}"), fix(target)));
    }
    let (name, port) = match target {
        Target::Address(address) => return Ok(vec![*address]),
        Target::Name(name, port) => (name.as_str(), *port),
    };
    let found = tokio::net::lookup_host((name, port)).await;
    let found = found.map_err(|error| Refusal::unreachable(target, error))?;
    hosts::only_public(found.collect()).map_err(|special| {
        let reason = format!("{target} leads to a loopback, private or other special address");
        let literal = fix(&Target::Address(special));
        Refusal::forbidden(reason, format!("{literal}, and have the command use that address"))
    })
}

fn fix(target: &Target) -> String {
    match (target, target.loopback_address()) {
        (Target::Name(_, port), Some(_)) => format!("to allow it, add --forward {port}"),
        _ => format!("to allow it, add --allow-host {}", shell_word(&target.to_string())),
    }
}

async fn send(
    mut request: Request<Incoming>,
    stream: TcpStream,
) -> anyhow::Result<Response<Incoming>> {
    *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender.send_request(request).await?)
}

//! Leads each request to what answers it, and counts those with no valid token.

use std::sync::Arc;

use hyper::body::Incoming;
use hyper::header::{HeaderValue, WWW_AUTHENTICATE};
use hyper::{Method, Request, StatusCode};

use super::caller::Caller;
use super::connections::Connection;
use super::response::{self, Refusal, Response};
use super::{PATH, Server, mcp, oauth, strangers};

const HEALTH_PATH: &str = "/health";

impl Server {
    pub(super) async fn answer(
        self: Arc<Self>,
        connection: Arc<Connection>,
        request: Request<Incoming>,
    ) -> Result<Response, Refusal> {
        let forwarded = strangers::forwarded_for(request.headers());
        let from = forwarded.filter(|_| self.is_behind_proxy).unwrap_or(connection.peer);
        let origin = match self.hosts.origin(request.headers(), connection.local_address) {
            Ok(origin) => origin,
            Err(refusal) => return self.strangers.admit(from).await.and(Err(refusal)),
        };
        let path = request.uri().path().trim_end_matches('/').to_owned();

        // Whoever shows a valid token is served, whatever else comes from their address.
        let answer = match (request.method(), &*path) {
            (_, PATH) => match Caller::of(request.headers(), &self.tokens) {
                Ok(caller) => self.call(caller, &connection, request).await,
                Err(refusal) => self.strangers.admit(from).await.and(Err(refusal)),
            },
            (&Method::POST, oauth::TOKEN) => {
                match oauth::token(&self, &origin, request.into_body()).await {
                    Ok(issued) if issued.status().is_success() => Ok(issued),
                    refused => self.strangers.admit(from).await.and(refused),
                }
            }
            _ => {
                self.strangers.admit(from).await?;
                match (request.method(), &*path) {
                    // The same whether or not the vault is sealed.
                    (&Method::GET | &Method::HEAD, HEALTH_PATH) => {
                        Ok(response::last(StatusCode::OK, "ok"))
                    }
                    (&Method::GET, oauth::RESOURCE_METADATA | oauth::MCP_METADATA) => {
                        Ok(oauth::resource_metadata(&origin))
                    }
                    (&Method::GET, oauth::SERVER_METADATA) => Ok(oauth::server_metadata(&origin)),
                    (&Method::POST, oauth::REGISTER) => oauth::register(request.into_body()).await,
                    (&Method::GET | &Method::POST, oauth::AUTHORIZE) => {
                        oauth::authorize(&self, &origin, from, request).await
                    }
                    _ => {
                        Err(Refusal::new(StatusCode::NOT_FOUND, format!("MCP is served at {PATH}")))
                    }
                }
            }
        };
        let mut response = answer.unwrap_or_else(Response::from);
        if response.status() == StatusCode::UNAUTHORIZED
            && let Ok(challenge) = HeaderValue::try_from(oauth::challenge(&origin))
        {
            response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
        }
        Ok(response)
    }

    async fn call(
        self: Arc<Self>,
        caller: Caller,
        connection: &Arc<Connection>,
        request: Request<Incoming>,
    ) -> Result<Response, Refusal> {
        let call = self.limits.admit(&caller.requester)?;
        mcp::Exchange::new(self, caller, call, connection).answer(request).await
    }
}

//! The token endpoint.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use doss_session::tokens::Tokens;
use hyper::StatusCode;
use hyper::body::Incoming;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::form::Form;
use super::{MAX_BODY, answer, error};
use crate::http::response::{Refusal, Response};
use crate::http::{Server, body};

pub const TYPES: [&str; 2] = ["authorization_code", "refresh_token"];

enum Grant {
    Code { code: String, redirect_uri: Option<String>, challenge: String },
    Refresh(String),
}

pub async fn token(server: &Server, origin: &str, body: Incoming) -> Result<Response, Refusal> {
    let (client_id, grant) = match parse(&body::read(body, MAX_BODY).await?, origin) {
        Ok(parsed) => parsed,
        Err((code, why)) => return Ok(error(code, &why)),
    };
    let issued = in_store(server, move |tokens| match grant {
        Grant::Code { code, redirect_uri, challenge } => {
            tokens.exchange(&code, &client_id, redirect_uri.as_deref(), &challenge)
        }
        Grant::Refresh(secret) => tokens.refresh(&secret, &client_id),
    });
    let Some(issued) = issued.await? else {
        return Ok(error(
            "invalid_grant",
            "it is wrong, used or ended: ask the owner for a new code",
        ));
    };
    let tokens = json!({
        "token_type": "Bearer",
        "access_token": issued.access_token,
        "expires_in": issued.expires_in,
        "refresh_token": issued.refresh_token,
    });
    Ok(answer(StatusCode::OK, &tokens))
}

/// The client's id and its grant, or OAuth's code for the fault and its description.
fn parse(body: &[u8], origin: &str) -> Result<(String, Grant), (&'static str, String)> {
    let invalid = |why| ("invalid_request", why);
    let form = Form::parse(body).map_err(invalid)?;
    let need = |name| form.need(name).map(String::from).map_err(invalid);
    form.check_resource(origin).map_err(|why| ("invalid_target", why))?;
    let grant = match &*need("grant_type")? {
        "authorization_code" => Grant::Code {
            code: need("code")?,
            redirect_uri: form.get("redirect_uri").map(String::from),
            challenge: BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(need("code_verifier")?)),
        },
        "refresh_token" => Grant::Refresh(need("refresh_token")?),
        _ => return Err(("unsupported_grant_type", format!("use {}", TYPES.join(" or ")))),
    };
    Ok((need("client_id")?, grant))
}

/// Runs a step that may wait for the disk. Why it failed is for the owner's log alone.
pub async fn in_store<T: Send + 'static>(
    server: &Server,
    step: impl FnOnce(&Tokens) -> anyhow::Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    let tokens = server.tokens.clone();
    let done = tokio::task::spawn_blocking(move || step(&tokens)).await;
    done.unwrap_or_else(|ended| Err(ended.into())).map_err(|why| {
        log::error!("a client cannot connect: {why:#}");
        Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the token cannot be saved — try again later")
    })
}

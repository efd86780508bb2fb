//! OAuth 2.1, as MCP's authorization specification has it. The server is its own issuer.
//!
//! The owner's code alone says who a client speaks for. Every client is a public one, held to PKCE.
//! Until that code is entered, nothing is stored: a registered client's id is its own description.

mod authorize;
mod clients;
mod form;
mod grants;

use std::time::Duration;

use clients::Clients;
pub use clients::Fetch;
use hyper::StatusCode;
use serde_json::{Value, json};

pub use self::authorize::authorize;
pub use self::clients::register;
pub use self::grants::token;
use super::PATH;
use super::limits::Rate;
use super::response::{self, JSON, Response};
use super::strangers::AddressLimit;

pub const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";
pub const MCP_METADATA: &str = "/.well-known/oauth-protected-resource/mcp";
pub const SERVER_METADATA: &str = "/.well-known/oauth-authorization-server";
pub const REGISTER: &str = "/register";
pub const AUTHORIZE: &str = "/authorize";
pub const TOKEN: &str = "/token";
const MAX_BODY: usize = 8 << 10;

pub struct OAuth {
    clients: Clients,
    guesses: AddressLimit,
}

impl OAuth {
    pub fn new(fetch: Fetch) -> Self {
        let ten_a_minute = || AddressLimit::new(Rate::new(Duration::from_secs(6), 10));
        Self { clients: Clients::new(fetch, ten_a_minute()), guesses: ten_a_minute() }
    }
}

/// RFC 9728.
pub fn resource_metadata(origin: &str) -> Response {
    let metadata = json!({
        "resource": format!("{origin}{PATH}"),
        "authorization_servers": [origin],
        "bearer_methods_supported": ["header"],
    });
    answer(StatusCode::OK, &metadata)
}

/// RFC 8414.
pub fn server_metadata(origin: &str) -> Response {
    let metadata = json!({
        "issuer": origin,
        "authorization_endpoint": format!("{origin}{AUTHORIZE}"),
        "token_endpoint": format!("{origin}{TOKEN}"),
        "registration_endpoint": format!("{origin}{REGISTER}"),
        "response_types_supported": ["code"],
        "grant_types_supported": grants::TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    });
    answer(StatusCode::OK, &metadata)
}

/// The `WWW-Authenticate` of a 401, which tells a client where to begin.
pub fn challenge(origin: &str) -> String {
    format!(r#"Bearer realm="doss", resource_metadata="{origin}{MCP_METADATA}""#)
}

fn answer(status: StatusCode, json: &Value) -> Response {
    response::new(status, JSON, response::whole(json.to_string()))
}

fn error(code: &str, why: &str) -> Response {
    answer(StatusCode::BAD_REQUEST, &json!({"error": code, "error_description": why}))
}

//! Responses that the server makes itself.

use std::convert::Infallible;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::StatusCode;
use hyper::body::Bytes;
use hyper::header::{self, HeaderName, HeaderValue};

pub type Body = BoxBody<Bytes, Infallible>;
pub type Response = hyper::Response<Body>;

pub const JSON: &str = "application/json";

/// An HTTP error, whose body is one line that says what to do.
pub struct Refusal {
    status: StatusCode,
    why: String,
}

impl Refusal {
    pub fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self { status, why: why.into() }
    }

    pub fn bad(why: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, why)
    }

    /// One answer for a token that is missing, unknown, revoked or expired.
    pub fn unauthorized() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "a valid bearer token is needed")
    }
}

impl From<Refusal> for Response {
    fn from(Refusal { status, why }: Refusal) -> Self {
        let mut response = last(status, &why);
        let mut add = |name, value| set(&mut response, name, value);
        match status {
            StatusCode::TOO_MANY_REQUESTS => add(header::RETRY_AFTER, "1"),
            StatusCode::METHOD_NOT_ALLOWED => add(header::ALLOW, "GET, POST, DELETE"),
            _ => {}
        }
        response
    }
}

pub fn new(status: StatusCode, content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    set(&mut response, header::CONTENT_TYPE, content_type);
    response
}

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).boxed()
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

/// A line of text, after which the connection is closed: only calls earn a place among them.
pub fn last(status: StatusCode, text: &str) -> Response {
    let mut response = new(status, "text/plain; charset=utf-8", whole(format!("{text}\n")));
    set(&mut response, header::CONNECTION, "close");
    response
}

pub fn set(response: &mut Response, name: HeaderName, value: &'static str) {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
}

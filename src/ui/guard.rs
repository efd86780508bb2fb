//! Lets in one browser, and keeps other programs and web pages out.
//!
//! The printed address holds a secret that works once. It buys a cookie and a path, and every page
//! needs both: a browser sends its cookies to any port of a host, and it shows the path to whoever
//! sees the screen. An edit also needs the token in its form, and must come from our own origin.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use aws_lc_rs::constant_time;
use axum::http::header::{COOKIE, HOST, ORIGIN};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method};
use doss_engine::random;

const COOKIE_NAME: &str = "doss";

/// On every answer.
const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    // Under `no-referrer` a browser would give our own forms the origin `null`.
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    ("x-dns-prefetch-control", "off"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub struct Guard {
    port: u16,
    secret: String,
    is_secret_used: AtomicBool,
    cookie: String,
    /// The first part of each page's path.
    pub prefix: String,
    pub form_token: String,
}

impl Guard {
    pub fn new(port: u16) -> io::Result<Self> {
        Ok(Self {
            port,
            secret: random::hex(16)?,
            is_secret_used: false.into(),
            cookie: random::hex(16)?,
            prefix: random::hex(16)?,
            form_token: random::hex(16)?,
        })
    }

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/enter/{}", self.port, self.secret)
    }

    /// False for a name that someone else has pointed at loopback, and for another page's request.
    pub fn is_own_origin(&self, method: &Method, headers: &HeaderMap) -> bool {
        let only = |name: HeaderName| match Vec::from_iter(headers.get_all(name))[..] {
            [value] => value.to_str().ok(),
            _ => None,
        };
        let port = if self.port == 80 { String::new() } else { format!(":{}", self.port) };
        let is_ours =
            |host: &&str| matches!(host.strip_suffix(&port), Some("127.0.0.1" | "localhost"));
        let Some(host) = only(HOST).filter(is_ours) else { return false };
        match headers.contains_key(ORIGIN) {
            true => only(ORIGIN).and_then(|it| it.strip_prefix("http://")) == Some(host),
            false => method == Method::GET,
        }
    }

    /// The cookie to set, for the first who brings the secret.
    pub fn exchange(&self, secret: &str) -> Option<String> {
        let Self { cookie, prefix, .. } = self;
        (is_same(secret, &self.secret) && !self.is_secret_used.swap(true, Ordering::SeqCst))
            .then(|| format!("{COOKIE_NAME}={cookie}; Path=/{prefix}/; HttpOnly; SameSite=Strict"))
    }

    pub fn has_session(&self, prefix: &str, headers: &HeaderMap) -> bool {
        let lists = headers.get_all(COOKIE).iter().map(|list| list.as_bytes());
        // Other servers on this host set cookies too, and theirs need not be text.
        let mut cookies = lists.flat_map(|list| list.split(|&byte| byte == b';'));
        let own = format!("{COOKIE_NAME}={}", self.cookie);
        is_same(prefix, &self.prefix) && cookies.any(|cookie| is_same(cookie.trim_ascii(), &own))
    }

    pub fn is_own_form(&self, token: &str) -> bool {
        is_same(token, &self.form_token)
    }
}

pub fn add_headers(headers: &mut HeaderMap) {
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
}

fn is_same(given: impl AsRef<[u8]>, secret: &str) -> bool {
    constant_time::verify_slices_are_equal(given.as_ref(), secret.as_bytes()).is_ok()
}

//! The one HTTP client. Every call that doss makes itself starts here, so all obey the same proxy
//! and certificate settings. No other crate of doss can make one.

pub mod address;
pub mod connect;
pub mod model;
pub mod public;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{HeaderValue, USER_AGENT};
use hyper::{Request, Response};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use self::connect::Connector;

const OWN_NAME: &str = concat!("doss/", env!("CARGO_PKG_VERSION"));
const MAX_POOLED: usize = 8;
const POOL_TIMEOUT: Duration = Duration::from_secs(60);

/// Passed on as it arrives, or held whole.
pub type Body = Either<Incoming, Full<Bytes>>;

/// Follows no redirect.
pub struct Client(legacy::Client<HttpsConnector<Connector>, Body>);

impl Client {
    pub fn new() -> Self {
        Self::with(Connector { pinned: None })
    }

    /// Goes to these addresses whatever a URL's host resolves to.
    fn pinned_to(addresses: Vec<SocketAddr>) -> Self {
        Self::with(Connector { pinned: Some(addresses) })
    }

    fn with(connector: Connector) -> Self {
        let mut client = legacy::Client::builder(TokioExecutor::new());
        client.pool_max_idle_per_host(MAX_POOLED);
        client.pool_idle_timeout(POOL_TIMEOUT).pool_timer(TokioTimer::new());
        Self(client.build(connect::with_tls(connector)))
    }

    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>> {
        request.headers_mut().entry(USER_AGENT).or_insert(HeaderValue::from_static(OWN_NAME));
        self.0.request(request).await.map_err(|error| {
            let cause = anyhow!(error).root_cause().to_string();
            match cause.contains("UnknownIssuer") {
                true => anyhow!("{cause} (install ca-certificates, or set SSL_CERT_FILE)"),
                false => anyhow!(cause),
            }
        })
    }

    /// Sends a request, and reads an answer of at most `limit` bytes.
    pub async fn fetch(&self, request: Request<Body>, limit: usize) -> Result<Response<Bytes>> {
        let (head, body) = self.send(request).await?.into_parts();
        let body = Limited::new(body, limit).collect().await.map_err(|error| anyhow!(error))?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }
}

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Either::Right(Full::new(bytes.into()))
}

pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let timed = tokio::time::timeout(limit, work).await;
    timed.ok().with_context(|| format!("timeout after {} s", limit.as_secs()))?
}

/// For a caller that has no runtime.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let done = runtime.block_on(work);
    // A name lookup cannot be cancelled, and must not outlast the caller's timeout.
    runtime.shutdown_background();
    done
}

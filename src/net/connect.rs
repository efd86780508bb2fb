//! Reaches a host, through the proxy that the environment names if there is one.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use hyper::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tower_service::Service;

use super::address::Target;

const TIMEOUT: Duration = Duration::from_secs(30);

/// It has TLS only if it leads through an `https://` proxy.
pub type Connection = MaybeHttpsStream<TokioIo<TcpStream>>;

#[derive(Clone)]
pub(super) struct Connector {
    pub pinned: Option<Vec<SocketAddr>>,
}

pub struct Proxy(Intercept);

impl Service<Uri> for Connector {
    type Error = anyhow::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Connection>> + Send>>;
    type Response = Connection;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        let pinned = self.pinned.clone();
        Box::pin(async move {
            let target = Target::of(&url).context("its host or port is not valid")?;
            match (Proxy::to(&target, url.scheme_str() == Some("https"))?, pinned) {
                (Some(proxy), None) => proxy.connect(&target).await,
                (Some(proxy), Some(addresses)) => {
                    let address = addresses.into_iter().min_by_key(SocketAddr::is_ipv6);
                    proxy.connect(&Target::Address(address.context("it has no address")?)).await
                }
                (None, None) => Ok(tcp().call(url).await?.into()),
                (None, Some(addresses)) => first_of(&addresses).await,
            }
        })
    }
}

impl Proxy {
    /// `None` for a direct connection. A setting that cannot be used is an error, since to go round
    /// the proxy may be what its owner must not do.
    pub fn to(target: &Target, is_https: bool) -> Result<Option<Self>> {
        Self::among(target, is_https, |name| std::env::var(name).ok())
    }

    fn among(
        target: &Target,
        is_https: bool,
        variables: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>> {
        let setting = |name: &str| {
            [name.to_lowercase(), name.to_owned()].into_iter().find_map(|name| {
                let value = variables(&name)?.trim().to_owned();
                (!value.is_empty()).then_some((name, value))
            })
        };
        let own = setting(if is_https { "HTTPS_PROXY" } else { "HTTP_PROXY" });
        let Some((name, value)) = own.or_else(|| setting("ALL_PROXY")) else { return Ok(None) };
        let url = url_of(target)?;
        let exempt = setting("NO_PROXY").map(|(_, hosts)| hosts).unwrap_or_default();
        let is_exempt =
            Matcher::builder().all("proxy").no(exempt).build().intercept(&url).is_none();
        if is_exempt || target.loopback_address().is_some() {
            return Ok(None);
        }
        let proxy = Matcher::builder().all(value).build().intercept(&url);
        let is_known =
            |it: &Intercept| !matches!(it.uri().scheme_str(), Some("socks4" | "socks4a"));
        // Its value may hold a password.
        let unusable = || format!("{name} must be an http://, https:// or socks5:// address");
        Ok(Some(Self(proxy.filter(is_known).with_context(unusable)?)))
    }

    pub async fn connect(&self, target: &Target) -> Result<Connection> {
        let (address, url) = (self.0.uri().clone(), url_of(target)?);
        let connected = super::within(TIMEOUT, async {
            if matches!(address.scheme_str(), Some("http" | "https")) {
                let mut tunnel = Tunnel::new(address, with_tls(tcp()));
                if let Some(credentials) = self.0.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                return Ok(tunnel.call(url).await?);
            }
            let mut socks = SocksV5::new(address, tcp());
            if let Some((user, password)) = self.0.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            Ok(socks.call(url).await?.into())
        });
        connected.await.map_err(|why| anyhow!("the proxy {}: {}", self.0.uri(), why.root_cause()))
    }
}

/// Connects directly to the first of `addresses` that accepts.
pub async fn first_of(addresses: &[SocketAddr]) -> Result<Connection> {
    let mut failure = anyhow!("it has no address");
    for address in addresses {
        let limit = TIMEOUT / addresses.len() as u32;
        match super::within(limit, async { Ok(TcpStream::connect(address).await?) }).await {
            Ok(stream) => {
                stream.set_nodelay(true)?;
                return Ok(TokioIo::new(stream).into());
            }
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// Trusts the system's certificates, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
pub(super) fn with_tls<C>(connector: C) -> HttpsConnector<C> {
    static CONFIG: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("the default provider has the default versions");
        config.with_root_certificates(roots).with_no_client_auth().into()
    });
    (connector, CONFIG.clone()).into()
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(TIMEOUT));
    tcp
}

/// As hyper's proxies take a host and a port.
fn url_of(target: &Target) -> Result<Uri> {
    Ok(format!("https://{target}").parse()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(url: &str, settings: &str) -> Result<Option<String>> {
        let variables = |name: &str| {
            let mut settings = settings.split(' ').filter_map(|it| it.split_once('='));
            settings.find(|(set, _)| *set == name).map(|(_, value)| value.to_owned())
        };
        let target = Target::of(&url.parse().unwrap()).unwrap();
        let proxy = Proxy::among(&target, url.starts_with("https"), variables)?;
        Ok(proxy.map(|proxy| proxy.0.uri().to_string()))
    }

    #[test]
    fn the_schemes_own_proxy_comes_first_and_loopback_has_none() {
        for (url, settings, chosen) in [
            ("https://a.test", "", None),
            ("https://a.test", "HTTPS_PROXY=p:1", Some("http://p:1/")),
            ("https://a.test", "all_proxy=socks5://s:1 https_proxy=p:1", Some("http://p:1/")),
            ("https://a.test", "https_proxy= HTTPS_PROXY=https://p:1", Some("https://p:1/")),
            ("https://a.test", "ALL_PROXY=socks5h://s:1 HTTP_PROXY=p:1", Some("socks5h://s:1/")),
            ("http://a.test", "https_proxy=p:1", None),
            ("https://b.a.test", "https_proxy=p:1 NO_PROXY=x,.a.test", None),
            ("https://b.a.test", "https_proxy=ftp://p no_proxy=*", None),
            ("http://localhost:1", "http_proxy=p:1", None),
            ("https://[::1]", "https_proxy=p:1", None),
        ] {
            assert_eq!(proxy(url, settings).unwrap().as_deref(), chosen, "{url} {settings}");
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_not_gone_round() {
        for value in ["ftp://me:secret@p", "socks4://p:1", "http://", "/tmp/socket"] {
            let error = proxy("https://a.test", &format!("https_proxy={value}")).unwrap_err();
            assert!(error.to_string().starts_with("https_proxy must be"), "{value}");
        }
    }
}

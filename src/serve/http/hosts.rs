//! Keeps web pages out. A page can make a browser call this server from another origin, or under a
//! name of its own that resolves to this machine.

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use hyper::header::{HOST, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode};

use super::response::Refusal;
use super::tls::Certificate;

/// A name or an address, in lower case. A port is dropped, since a proxy or a container maps it.
#[derive(Clone, PartialEq, Eq)]
pub struct HostName(String);

pub struct Hosts {
    names: Vec<HostName>,
    certificate: Option<Arc<Certificate>>,
}

impl FromStr for HostName {
    type Err = &'static str;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let authority = typed.parse::<Authority>().ok().filter(|_| !typed.contains(['@', '*']));
        let authority = authority.ok_or("write a host's name alone, as in memory.example.org")?;
        Ok(Self(authority.host().trim_matches(['[', ']']).trim_end_matches('.').to_lowercase()))
    }
}

impl Hosts {
    pub fn new(names: Vec<HostName>, certificate: Option<Arc<Certificate>>) -> Self {
        Self { names, certificate }
    }

    /// The scheme, host and port by which the client knows this server.
    pub fn origin(&self, headers: &HeaderMap, local_address: IpAddr) -> Result<String, Refusal> {
        let forbidden = |why| Err(Refusal::new(StatusCode::FORBIDDEN, why));
        let mut hosts = headers.get_all(HOST).iter();
        let (Some(Ok(host)), None) = (hosts.next().map(|host| host.to_str()), hosts.next()) else {
            return Err(Refusal::bad("there must be exactly one Host header"));
        };
        let Some(name) = host.parse().ok().filter(|name| self.answers_to(name, local_address))
        else {
            return forbidden("this Host is not allowed — the server's --allow-host adds one");
        };
        let is_own = |origin: &str| {
            let authority = origin.strip_prefix("https://").or(origin.strip_prefix("http://"));
            authority.is_some_and(|authority| authority.eq_ignore_ascii_case(host))
        };
        if !headers.get_all(ORIGIN).iter().all(|origin| origin.to_str().is_ok_and(is_own)) {
            return forbidden("requests from another Origin are not allowed");
        }
        // Any other name is reached through TLS, the server's own or a proxy's.
        let is_plain = is_loopback(&name.0)
            && self.certificate.is_none()
            && headers.get("x-forwarded-proto").is_none_or(|scheme| scheme != "https");
        Ok(match is_plain {
            true => format!("http://{}", host.to_lowercase()),
            false => {
                format!("https://{}", host.strip_suffix(":443").unwrap_or(host).to_lowercase())
            }
        })
    }

    fn answers_to(&self, name: &HostName, local_address: IpAddr) -> bool {
        let is_here = |ip: IpAddr| ip.is_loopback() || ip.is_unspecified() || ip == local_address;
        name.0 == "localhost"
            || name.0.parse().is_ok_and(is_here)
            || self.names.contains(name)
            || self.certificate.as_ref().is_some_and(|certificate| certificate.covers(&name.0))
    }
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

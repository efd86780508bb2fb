//! A host and a port, and which addresses are public.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::LazyLock;
use std::{fmt, io};

use hyper::Uri;
use ipnet::IpNet;
use tokio::net::lookup_host;

pub const HTTPS_PORT: u16 = 443;
const HTTP_PORT: u16 = 80;
const MAX_NAME: usize = 253;

/// IANA's special-purpose ranges, multicast and reserved space, and Azure's host endpoint. For
/// IPv6, the first three are everything outside the global unicast range, 2000::/3.
const SPECIAL: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 \
    169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 \
    198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
    ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// In lower case, with no final dot.
    Name(String, u16),
    Address(SocketAddr),
}

impl Target {
    /// `HOST[:PORT]`, where an IPv6 address needs brackets if a port follows.
    pub fn parse(text: &str, default_port: u16) -> Option<Self> {
        let has_port = !text.ends_with(']') && text.parse::<Ipv6Addr>().is_err();
        let (host, port) = match text.rsplit_once(':').filter(|_| has_port) {
            Some((host, digits)) => (host, port(digits)?),
            None => (text, default_port),
        };
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        if let Ok(ip) = bracketed.unwrap_or(host).parse::<IpAddr>() {
            return Some(Self::Address((ip.to_canonical(), port).into()));
        }
        let name = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
        let is_label = |label: &str| {
            !label.is_empty()
                && label.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
        };
        // The resolver would read `127.1` and `0x7f000001` as addresses.
        let is_numeric = name.rsplit('.').next()?.starts_with(|first: char| first.is_ascii_digit());
        let is_name = name.len() <= MAX_NAME && name.split('.').all(is_label) && !is_numeric;
        is_name.then_some(Self::Name(name, port))
    }

    /// The host and port of a URL, or of a CONNECT, which has no scheme.
    pub fn of(url: &Uri) -> Option<Self> {
        let default_port = if url.scheme_str() == Some("http") { HTTP_PORT } else { HTTPS_PORT };
        Self::parse(url.authority()?.as_str(), default_port)
    }

    pub async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        match self {
            Self::Name(name, port) => Ok(lookup_host((name.as_str(), *port)).await?.collect()),
            Self::Address(address) => Ok(vec![*address]),
        }
    }

    /// The address, if this is `localhost` or a loopback address.
    pub fn loopback_address(&self) -> Option<SocketAddr> {
        match self {
            Self::Name(name, port) => {
                (name == "localhost").then_some((Ipv4Addr::LOCALHOST, *port).into())
            }
            Self::Address(address) => address.ip().is_loopback().then_some(*address),
        }
    }
}

/// As `--allow-host` takes it.
impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name, HTTPS_PORT) => write!(out, "{name}"),
            Self::Name(name, port) => write!(out, "{name}:{port}"),
            Self::Address(address) => write!(out, "{address}"),
        }
    }
}

pub fn port(digits: &str) -> Option<u16> {
    digits.parse().ok().filter(|&port| port != 0 && !digits.starts_with('+'))
}

/// The addresses that a name resolved to, or the first special one. One is enough to refuse the
/// name, since whoever runs its DNS also decides which of the others answer.
pub fn only_public(addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, SocketAddr> {
    addresses.iter().copied().find(|address| is_special(address.ip())).map_or(Ok(addresses), Err)
}

fn is_special(ip: IpAddr) -> bool {
    static RANGES: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
        SPECIAL.split_whitespace().map(|range| range.parse().expect("a CIDR range")).collect()
    });
    let ip = match ip.to_canonical() {
        // NAT64, which is how a host with only IPv6 reaches the IPv4 address in the last 32 bits.
        IpAddr::V6(ip) if ip.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(ip.to_bits() as u32).into()
        }
        ip => ip,
    };
    RANGES.iter().any(|range| range.contains(&ip))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(ips: &str) -> Vec<SocketAddr> {
        ips.split_whitespace().map(|ip| SocketAddr::new(ip.parse().unwrap(), 443)).collect()
    }

    #[test]
    fn a_name_is_refused_if_any_of_its_addresses_is_special() {
        let public = addresses(
            "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 \
             198.20.0.0 223.255.255.255 2606:4700::1111 2001:4860::1 ::ffff:1.1.1.1 64:ff9b::1.1.1.1",
        );
        assert_eq!(only_public(public.clone()), Ok(public.clone()));
        for special in addresses(
            "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.100.100.200 127.0.0.1 127.255.0.9 \
             168.63.129.16 169.254.169.254 172.16.0.1 172.31.255.255 192.0.0.192 192.0.2.1 \
             192.168.1.1 198.19.0.1 198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255 \
             :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:169.254.169.254 64:ff9b::10.0.0.1 \
             64:ff9b:1::1 100::1 2001::1 2001:db8::1 2002:7f00:1:: 3fff::1 5f00::1 fc00::1 \
             fd00:ec2::254 fe80::1 fec0::1 ff02::1",
        ) {
            assert_eq!(only_public([&public[..], &[special]].concat()), Err(special));
        }
    }
}

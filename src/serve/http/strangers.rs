//! Limits on what needs no token, by the address that it comes from.
//!
//! A request with a valid token is never counted here, so a flood shuts out nobody who has one.

use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use hyper::{HeaderMap, StatusCode};
use lru::LruCache;
use parking_lot::Mutex;

use super::limits::Rate;
use super::response::Refusal;

const MAX_ADDRESSES: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();
/// A client that ignores `Retry-After` is slowed all the same.
const REFUSAL_DELAY: Duration = Duration::from_secs(1);

pub struct AddressLimit {
    rate: Rate,
    spent_until: Mutex<LruCache<IpAddr, Instant>>,
}

impl AddressLimit {
    pub fn new(rate: Rate) -> Self {
        Self { rate, spent_until: LruCache::new(MAX_ADDRESSES).into() }
    }

    pub fn has_room(&self, address: IpAddr) -> bool {
        let network = match address.to_canonical() {
            // One subscriber has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        };
        self.rate.charge(self.spent_until.lock().get_or_insert_mut(network, Instant::now), 1)
    }

    pub async fn admit(&self, address: IpAddr) -> Result<(), Refusal> {
        if self.has_room(address) {
            return Ok(());
        }
        tokio::time::sleep(REFUSAL_DELAY).await;
        let why = "too many requests with no valid token are coming from this address";
        Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, why))
    }
}

/// The address that the nearest proxy saw. Those before it are whatever the client wrote.
pub fn forwarded_for(headers: &HeaderMap) -> Option<IpAddr> {
    let last = headers.get_all("x-forwarded-for").iter().next_back()?;
    last.to_str().ok()?.rsplit(',').next()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_or_ipv6_network_has_a_limit_of_its_own() {
        let limit = AddressLimit::new(Rate::new(Duration::from_secs(3600), 1));
        let has_room = |address: &str| limit.has_room(address.parse().unwrap());
        assert!(
            ["192.0.2.1", "192.0.2.2", "2001:db8::1", "2001:db8:0:1::1"].into_iter().all(has_room)
        );
        assert!(!["192.0.2.1", "::ffff:192.0.2.2", "2001:db8::2"].into_iter().any(has_room));
    }
}

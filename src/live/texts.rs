//! Recently served text, bounded in bytes. An offer names its text, so nothing here goes stale.

use lru::LruCache;

use crate::disclosure::gate::{Disclosed, Offer};

const BUDGET: usize = 12 << 20;
/// What an entry costs besides its text.
const OVERHEAD: usize = 128;

pub struct Texts {
    recent: LruCache<Offer, Disclosed>,
    bytes: usize,
}

impl Texts {
    pub fn new() -> Self {
        Self { recent: LruCache::unbounded(), bytes: 0 }
    }

    pub fn get_or(
        &mut self,
        offer: Offer,
        make: impl FnOnce() -> Option<Disclosed>,
    ) -> Option<Disclosed> {
        if let Some(text) = self.recent.get(&offer) {
            return Some(text.clone());
        }
        let text = make()?;
        let cost = |offer: Offer| OVERHEAD + offer.print().len as usize;
        self.bytes += cost(offer);
        while self.bytes > BUDGET
            && let Some((evicted, _)) = self.recent.pop_lru()
        {
            self.bytes -= cost(evicted);
        }
        self.recent.put(offer, text.clone());
        Some(text)
    }
}

//! Recently served text, bounded in bytes. An offer names its text, so nothing here goes stale.

use lru::LruCache;

use crate::disclosure::gate::{Disclosed, Offer};
use crate::disclosure::policy::Level;

/// Of each shelf.
const BUDGET: usize = 7 << 20;
/// What an entry costs besides its text.
const OVERHEAD: usize = 128;

/// Rough values are short and cost the most to make, so a scan of bodies must not push them out.
pub struct Texts {
    bodies: Shelf,
    rough_values: Shelf,
}

struct Shelf {
    recent: LruCache<Offer, Disclosed>,
    bytes: usize,
}

impl Texts {
    pub fn new() -> Self {
        let shelf = || Shelf { recent: LruCache::unbounded(), bytes: 0 };
        Self { bodies: shelf(), rough_values: shelf() }
    }

    pub fn get_or(
        &mut self,
        offer: Offer,
        make: impl FnOnce() -> Option<Disclosed>,
    ) -> Option<Disclosed> {
        let shelf =
            if offer.level() == Level::Full { &mut self.bodies } else { &mut self.rough_values };
        if let Some(text) = shelf.recent.get(&offer) {
            return Some(text.clone());
        }
        let text = make()?;
        let cost = |offer: Offer| OVERHEAD + offer.fingerprint().len as usize;
        shelf.bytes += cost(offer);
        while shelf.bytes > BUDGET
            && let Some((evicted, _)) = shelf.recent.pop_lru()
        {
            shelf.bytes -= cost(evicted);
        }
        shelf.recent.put(offer, text.clone());
        Some(text)
    }
}

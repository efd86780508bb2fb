//! Recently served text, bounded in bytes. An offer names its text, so nothing here goes stale.

use doss_gate::decision::{Disclosed, Offer};
use doss_gate::fact;
use doss_gate::policy::Level;
use lru::LruCache;

/// A body that is not here costs only a read to get again, and a rough value a parse too.
const BODY_BUDGET: usize = 4 << 20;
const ROUGH_BUDGET: usize = 7 << 20;
/// What an entry costs besides its text.
const OVERHEAD: usize = 128;

/// Rough values are short and cost the most to make, so a scan of bodies must not push them out.
pub struct Texts {
    bodies: Cache,
    rough_values: Cache,
    /// So that all who open one share its bytes.
    attachments: Cache,
}

struct Cache {
    recent: LruCache<Offer, Disclosed>,
    bytes: usize,
    budget: usize,
}

impl Texts {
    pub fn new() -> Self {
        let cache = |budget| Cache { recent: LruCache::unbounded(), bytes: 0, budget };
        Self {
            bodies: cache(BODY_BUDGET),
            rough_values: cache(ROUGH_BUDGET),
            attachments: cache(fact::MAX_STORED_BYTES),
        }
    }

    pub fn get_or(
        &mut self,
        offer: Offer,
        make: impl FnOnce() -> Option<Disclosed>,
    ) -> Option<Disclosed> {
        let cache = match offer.level() {
            _ if offer.is_attachment() => &mut self.attachments,
            Level::Full => &mut self.bodies,
            _ => &mut self.rough_values,
        };
        if let Some(text) = cache.recent.get(&offer) {
            return Some(text.clone());
        }
        let cost = |offer: Offer| OVERHEAD + offer.fingerprint().len as usize;
        while cache.bytes + cost(offer) > cache.budget
            && let Some((evicted, _)) = cache.recent.pop_lru()
        {
            cache.bytes -= cost(evicted);
        }
        let text = make()?;
        cache.bytes += cost(offer);
        cache.recent.put(offer, text.clone());
        Some(text)
    }
}

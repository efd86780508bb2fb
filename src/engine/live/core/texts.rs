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
    bodies: Shelf,
    rough_values: Shelf,
    /// So that all who open one share its bytes.
    attachments: Shelf,
}

struct Shelf {
    recent: LruCache<Offer, Disclosed>,
    bytes: usize,
    budget: usize,
}

impl Texts {
    pub fn new() -> Self {
        let shelf = |budget| Shelf { recent: LruCache::unbounded(), bytes: 0, budget };
        Self {
            bodies: shelf(BODY_BUDGET),
            rough_values: shelf(ROUGH_BUDGET),
            attachments: shelf(fact::MAX_STORED_BYTES),
        }
    }

    pub fn get_or(
        &mut self,
        offer: Offer,
        make: impl FnOnce() -> Option<Disclosed>,
    ) -> Option<Disclosed> {
        let shelf = match offer.level() {
            _ if offer.is_attachment() => &mut self.attachments,
            Level::Full => &mut self.bodies,
            _ => &mut self.rough_values,
        };
        if let Some(text) = shelf.recent.get(&offer) {
            return Some(text.clone());
        }
        let cost = |offer: Offer| OVERHEAD + offer.fingerprint().len as usize;
        while shelf.bytes + cost(offer) > shelf.budget
            && let Some((evicted, _)) = shelf.recent.pop_lru()
        {
            shelf.bytes -= cost(evicted);
        }
        let text = make()?;
        shelf.bytes += cost(offer);
        shelf.recent.put(offer, text.clone());
        Some(text)
    }
}

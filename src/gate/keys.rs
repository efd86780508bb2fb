//! The secret keys of this process's hashes. They are never stored.

use std::hash::{BuildHasher, RandomState};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

static KEYS: OnceLock<Keys> = OnceLock::new();

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Keys {
    /// One cache of texts serves all requesters, so nobody may be able to craft a collision.
    pub fingerprints: [u8; 16],
    /// Keys the manifest's token.
    pub tokens: [u8; 32],
}

impl Keys {
    pub fn get() -> &'static Self {
        KEYS.get_or_init(|| Self { fingerprints: random(), tokens: random() })
    }

    /// For a mount's worker, whose hashes must be those of the worker before it. Call it before
    /// anything is hashed.
    pub fn adopt(self) {
        assert!(KEYS.set(self).is_ok(), "something was hashed under other keys");
    }
}

/// From the seed that std takes for its hash maps, so that this crate asks the system for nothing.
fn random<const N: usize>() -> [u8; N] {
    let seeded = RandomState::new();
    std::array::from_fn(|index| seeded.hash_one(index) as u8)
}

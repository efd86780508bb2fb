//! The secret keys of this process's hashes. They are never stored.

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
    #[cfg(target_os = "linux")]
    pub fn adopt(self) {
        assert!(KEYS.set(self).is_ok(), "something was hashed under other keys");
    }
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system gives random bytes");
    bytes
}

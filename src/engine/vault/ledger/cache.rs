//! Findings that took long to work out, kept under `local/` for the next run. Losing one costs only
//! time, so a file that cannot be read or written is no error.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::vault::folder::Folder;
use crate::vault::local;

const MAX_BYTES: usize = 16 << 20;

pub(super) fn load<T: DeserializeOwned + Default>(root: &Folder, name: &str) -> T {
    let contents = root.read(format!("{}/{name}", local::CACHE), MAX_BYTES).ok();
    contents.and_then(|it| serde_json::from_slice(&it.bytes).ok()).unwrap_or_default()
}

pub(super) fn save(root: &Folder, name: &str, value: &impl Serialize) {
    if let Ok(json) = serde_json::to_vec(value) {
        local::save_cache(root, name, &json);
    }
}

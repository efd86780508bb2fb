//! Findings that took long to work out, kept under `local/` for the next run. Losing one costs only
//! time, so a file that cannot be read or written is no error.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::vault::folder::Folder;
use crate::vault::local;

const FOLDER: &str = "local/cache";
const MAX_BYTES: usize = 16 << 20;

pub(super) fn load<T: DeserializeOwned + Default>(root: &Folder, name: &str) -> T {
    let contents = root.read(format!("{FOLDER}/{name}"), MAX_BYTES).ok();
    contents.and_then(|it| serde_json::from_slice(&it.bytes).ok()).unwrap_or_default()
}

pub(super) fn save(root: &Folder, name: &str, value: &impl Serialize) {
    // A folder that root made in someone's vault would lock them out of it.
    let is_own = root.stat(".").is_ok_and(|it| it.st_uid == rustix::process::geteuid().as_raw());
    if is_own && let Ok(json) = serde_json::to_vec(value) {
        let _ = local::ignored_folder(root, FOLDER, 0o700).and_then(|it| it.replace(name, &json));
    }
}

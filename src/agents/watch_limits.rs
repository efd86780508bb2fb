//! Whether the kernel allows as many inotify watches as a live view of the vault takes.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use doss_engine::vault::{FACTS, Vault, walk, watch};

const LIMIT: &str = "/proc/sys/fs/inotify/max_user_watches";
/// The vault's parent, its root, `.git`, `local`, `devices` and `ledger`.
const FIXED_WATCHES: usize = 6;

/// The watches that one mount takes, and the limit for all of this user's programs together.
pub fn needed_and_allowed(vault: &Vault) -> Result<(usize, usize)> {
    watch::native(vault.path()).map_err(|problem| anyhow!("{problem}"))?;
    let needed = AtomicUsize::new(FIXED_WATCHES);
    if let Ok(facts) = vault.root()?.folder(FACTS) {
        walk::walk(&facts, "", &|_, _| _ = needed.fetch_add(1, Ordering::Relaxed));
    }
    let limit = std::fs::read_to_string(LIMIT).with_context(|| format!("cannot read {LIMIT}"))?;
    let (needed, allowed) = (needed.into_inner(), limit.trim().parse()?);
    ensure!(
        needed <= allowed,
        "a mount needs {needed} and only {allowed} are allowed — raise the sysctl \
         fs.inotify.max_user_watches"
    );
    Ok((needed, allowed))
}

//! Messages for the owner that wait for the next stop hook. Claude Code shows the owner nothing
//! from a hook that rejects, and a sync says some things only once.

use anyhow::Result;
use doss_engine::vault::Vault;

const PATH: &str = "local/owner-messages.json";
const MAX_BYTES: usize = 16 << 20;

pub fn defer(vault: &Vault, messages: &[String]) -> Result<()> {
    if !messages.is_empty() {
        vault.root()?.replace(PATH, &serde_json::to_vec(messages)?)?;
    }
    Ok(())
}

pub fn are_waiting(vault: &Vault) -> bool {
    vault.path().join(PATH).exists()
}

/// Returns the waiting messages, and deletes them.
pub fn take(vault: &Vault) -> Result<Vec<String>> {
    let root = vault.root()?;
    let Ok(stored) = root.read(PATH, MAX_BYTES) else { return Ok(Vec::new()) };
    root.remove(PATH)?;
    Ok(serde_json::from_slice(&stored.bytes).unwrap_or_default())
}

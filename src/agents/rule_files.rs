//! The pages in the vault's root that teach an agent how to use it.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use doss_engine::vault::folder::Folder;
use doss_gate::text::sha256_hex;

pub const ROUTER: &str = "INSTRUCTION.md";

const PAGES: [(&str, &str); 3] = [
    (ROUTER, include_str!("rules/INSTRUCTION.md")),
    ("CONTENT.md", include_str!("rules/CONTENT.md")),
    ("DISCLOSURE.md", include_str!("rules/DISCLOSURE.md")),
];

/// How the SHA-256 of each page of an earlier release starts.
const EARLIER: [&str; 6] = [
    "0840ee4028d28627",
    "5dbeafb0f81bc948",
    "6e658f27c712f4b4",
    "d2cbf9f9e579a225",
    "e7bb59aaea4ad1f8",
    "ea9968b10aaa4235",
];

pub fn names() -> [&'static str; 3] {
    PAGES.map(|(name, _)| name)
}

/// The names and texts of the pages that the vault lacks.
pub fn missing(vault: &Path) -> impl Iterator<Item = (&'static str, &'static str)> {
    PAGES.into_iter().filter(|(name, _)| vault.join(name).symlink_metadata().is_err())
}

/// Brings up to date the pages that are still as an earlier release wrote them.
pub fn renew_untouched(root: &Folder) -> Result<()> {
    for (name, text) in PAGES {
        let hash = root.read(name, 64 << 10).map(|page| sha256_hex(page.bytes));
        if hash.is_ok_and(|hash| EARLIER.iter().any(|earlier| hash.starts_with(earlier))) {
            root.replace(name, text.as_bytes()).with_context(|| format!("cannot write {name}"))?;
        }
    }
    Ok(())
}

/// Never overwrites: the owner may have made the pages their own.
pub fn write_missing(vault: &Path) -> Result<()> {
    for (name, text) in missing(vault) {
        // Half a page would never be completed, so it appears whole or not at all.
        let create = || -> io::Result<()> {
            let mut page = tempfile::Builder::new()
                .suffix(".tmp")
                .permissions(Permissions::from_mode(0o644))
                .tempfile_in(vault)?;
            page.write_all(text.as_bytes())?;
            match page.persist_noclobber(vault.join(name)) {
                Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
                _ => Ok(()),
            }
        };
        create().with_context(|| format!("cannot write {}", vault.join(name).display()))?;
    }
    Ok(())
}

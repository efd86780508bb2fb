//! The pages in the vault's root that teach an agent how to use it.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use doss_engine::vault::drafts::Draft;
use doss_engine::vault::folder::Folder;

pub const ROUTER: &str = "INSTRUCTION.md";

const PAGES: [(&str, &str); 3] = [
    (ROUTER, include_str!("rules/INSTRUCTION.md")),
    ("CONTENT.md", include_str!("rules/CONTENT.md")),
    ("DISCLOSURE.md", include_str!("rules/DISCLOSURE.md")),
];

pub fn names() -> [&'static str; 3] {
    PAGES.map(|(name, _)| name)
}

/// The names and texts of the pages that the vault lacks.
pub fn missing(vault: &Path) -> impl Iterator<Item = (&'static str, &'static str)> {
    PAGES.into_iter().filter(|(name, _)| vault.join(name).symlink_metadata().is_err())
}

/// Never overwrites: the owner may have made the pages their own.
pub fn write_missing(vault: &Path) -> Result<()> {
    for (name, text) in missing(vault) {
        // Half a page would never be completed, so it appears whole or not at all.
        let create = || -> io::Result<()> {
            let root = Folder::open_root(vault)?;
            let mut page = Draft::file(&root, 0o644)?;
            page.file.write_all(text.as_bytes())?;
            page.finish_if_free(name.as_bytes())
        };
        create().with_context(|| format!("cannot write {}", vault.join(name).display()))?;
    }
    Ok(())
}

//! Keeps doss's own writers of `policy.yaml` apart, so that none saves over another's revocation.

use std::fs::File;
use std::io;
use std::time::Duration;

use rustix::fs::OFlags;

use super::folder::Folder;
use super::{LOCAL, drafts, local, records};

/// Held until the file is dropped. It also clears what an earlier holder left when it was killed.
pub fn take(root: &Folder, wait_for: Duration) -> io::Result<File> {
    let folder = local::ignored_folder(root, LOCAL, 0o755)?;
    let file = folder.open("policy.lock", OFlags::RDWR | OFlags::CREATE)?;
    local::lock_within(&file, wait_for)?;
    [root].into_iter().chain(&root.folder(records::FOLDER)).for_each(|it| drafts::clear(it, 0));
    Ok(file)
}

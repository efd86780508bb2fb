//! Where sync keeps what it can neither merge nor leave in place. A conflict copy is never served
//! or committed, and `check` names it.

use std::io;

use doss_engine::vault::folder::{self, Folder};

const LABEL: &str = " (conflicted copy ";
/// Leaves room for the label in a name of 255 bytes.
const MAX_STEM: usize = 200;

/// The first name for a copy of `path` that nothing in `folder` has.
pub fn free_path(folder: &Folder, path: &[u8]) -> Vec<u8> {
    let name = folder::split_last(path).map_or(path, |(_, name)| name);
    let stem = String::from_utf8_lossy(name);
    let stem = &stem[..stem.floor_char_boundary(MAX_STEM)];
    let parent = &path[..path.len() - name.len()];
    let mut paths = (1..).map(|n| [parent, format!("{stem}{LABEL}{n})").as_bytes()].concat());
    paths.find(|copy| folder.stat(copy).is_err()).unwrap_or_default()
}

/// Moves `from` into `folder` as a copy of `name`, and returns the name that it got.
pub fn keep(from: (&Folder, &[u8]), folder: &Folder, name: &[u8]) -> io::Result<Vec<u8>> {
    let copy = free_path(folder, name);
    rustix::fs::renameat(from.0, from.1, folder, &*copy)?;
    Ok(copy)
}

/// Whether sync made the copy at `path`, and not another tool.
pub fn is_ours(path: &str) -> bool {
    let number = path.rsplit_once(LABEL).and_then(|(_, rest)| rest.strip_suffix(')'));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}

//! Prepares the mounts that bubblewrap binds, in a namespace that only the calling thread has.
//!
//! Secrets are masked before any folder is cloned, so no bind can contain one, whatever its path.
//! Folders are cloned by descriptor, so a symlink that is swapped in meanwhile is never followed.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags as Attr, MoveMountFlags, OpenTreeFlags,
};

use super::layout::{Layout, Visibility};
use super::mounts::Mounts;
use super::realpath;
use crate::daemon::is_view;
use crate::sys;

/// Where the clones are attached. It exists on every host, and nothing in it is ever bound.
const STAGE: &str = "/sys";
/// The source of a mask in the mount table.
const MASK: &str = "doss-hidden";

const WRITABLE: Attr = Attr::MOUNT_ATTR_NOSUID.union(Attr::MOUNT_ATTR_NODEV);
const READ_ONLY: Attr = WRITABLE.union(Attr::MOUNT_ATTR_RDONLY);

pub struct Bind {
    pub staged: PathBuf,
    pub inside: PathBuf,
}

/// Stages the shown paths of `layout`, and `extras`: real paths, each with its path inside.
pub fn prepare(
    layout: &Layout,
    secrets: &[PathBuf],
    extras: &[(&Path, &str)],
) -> Result<Vec<Bind>> {
    let clone_path = |real: &Path, attributes| {
        realpath::open(real).and_then(|handle| clone_tree(&handle, attributes)).with_context(|| {
            format!("cannot bind {} (doss run needs Linux 5.12 or later)", real.display())
        })
    };
    let mut trees = Vec::new();
    for (real, inside) in extras {
        trees.push((clone_path(real, READ_ONLY)?, Path::new(inside)));
    }
    for secret in secrets {
        mask(secret).with_context(|| format!("cannot hide {}", secret.display()))?;
    }
    check_views_are_masked(layout)?;
    for entry in &layout.pins {
        pin(entry).with_context(|| format!("cannot hold {} in place", entry.display()))?;
    }
    for (real, visibility) in &layout.paths {
        match visibility {
            Visibility::ReadOnly => trees.push((clone_path(real, READ_ONLY)?, real)),
            Visibility::Writable => trees.push((clone_path(real, WRITABLE)?, real)),
            Visibility::Scratch | Visibility::HiddenFolder | Visibility::HiddenFile => {}
        }
    }

    attach(&empty_folder(WRITABLE)?, &realpath::open(STAGE.as_ref())?)?;
    let put = |(index, (tree, inside)): (usize, (OwnedFd, &Path))| {
        let staged = Path::new(STAGE).join(index.to_string());
        match rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(&tree)?.st_mode).is_dir() {
            true => std::fs::create_dir(&staged)?,
            false => std::fs::write(&staged, "")?,
        }
        attach(&tree, &realpath::open(&staged)?)?;
        Ok(Bind { staged, inside: inside.to_owned() })
    };
    let binds: io::Result<_> = trees.into_iter().enumerate().map(put).collect();
    binds.context("cannot prepare the sandbox's folders")
}

fn mask(real: &Path) -> io::Result<()> {
    let target = match (realpath::open(real), real.parent()) {
        (Err(error), _) if realpath::is_absent(&error) => return Ok(()),
        // The command could `chmod` its way into a folder that doss cannot enter: mask that one.
        (Err(error), Some(parent)) if error.kind() == io::ErrorKind::PermissionDenied => {
            return mask(parent);
        }
        (opened, _) => opened?,
    };
    // `stat` could hang on a stopped view, so try a folder's mask first and then a file's.
    attach(&empty_folder(READ_ONLY)?, &target).or_else(|_| {
        attach(&clone_tree(&realpath::open("/dev/null".as_ref())?, READ_ONLY)?, &target)
    })
}

/// A view whose parent was renamed after the table was read would have been left unmasked.
fn check_views_are_masked(layout: &Layout) -> Result<()> {
    let mounts = Mounts::read()?;
    let masks: Vec<_> = mounts.iter().filter(|mount| mount.source == MASK).collect();
    for view in mounts.iter().filter(|mount| is_view(mount) && layout.shows(&mount.path)) {
        ensure!(
            masks.iter().any(|mask| view.path.starts_with(&mask.path)),
            "cannot hide the view at {}: it has just moved — try again",
            view.path.display()
        );
    }
    Ok(())
}

/// Mounts an entry on itself: the kernel will not rename or remove a mount point.
fn pin(entry: &Path) -> io::Result<()> {
    match realpath::open_entry(entry) {
        Err(error) if realpath::is_absent(&error) => Ok(()),
        Err(error) => Err(error),
        Ok(handle) => attach(&clone_tree(&handle, WRITABLE)?, &handle),
    }
}

/// A detached copy of everything mounted at and under `handle`.
fn clone_tree(handle: &OwnedFd, attributes: Attr) -> io::Result<OwnedFd> {
    let whole = OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE;
    let flags = whole | OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let tree = mount::open_tree(handle, "", flags)?;
    sys::limit_mounts(tree.as_fd(), attributes)?;
    Ok(tree)
}

fn empty_folder(attributes: Attr) -> io::Result<OwnedFd> {
    let tmpfs = mount::fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_set_string(&tmpfs, "source", MASK)?;
    mount::fsconfig_set_string(&tmpfs, "mode", "755")?;
    mount::fsconfig_create(&tmpfs)?;
    Ok(mount::fsmount(&tmpfs, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}

fn attach(tree: &OwnedFd, target: &OwnedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(tree, "", target, "", flags)?)
}

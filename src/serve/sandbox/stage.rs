//! Prepares the mounts that bubblewrap binds, in a namespace that only the calling thread has.
//!
//! Secrets are covered before any folder is taken, so no bind can hold one, whatever its path.
//! Folders are taken by handle, so a symlink that is swapped in meanwhile is never followed.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags as Attr};
use rustix::mount::{MoveMountFlags, OpenTreeFlags};

use super::layout::{Layout, Visibility};
use super::mounts::Mounts;
use super::trail;
use crate::serve::fuse::is_view;
use crate::sys;

/// Any folder would do that exists everywhere and holds nothing that is bound.
const STAGE: &str = "/sys";
/// The name of a cover in the mount table.
const COVER: &str = "doss-hidden";

const WRITABLE: Attr = Attr::MOUNT_ATTR_NOSUID.union(Attr::MOUNT_ATTR_NODEV);
const READ_ONLY: Attr = WRITABLE.union(Attr::MOUNT_ATTR_RDONLY);

pub struct Bind {
    pub staged: PathBuf,
    pub inside: PathBuf,
}

/// Stages the shown places of `layout`, and `extras`: real paths, each with its path inside.
pub fn prepare(
    layout: &Layout,
    secrets: &[PathBuf],
    extras: &[(&Path, &str)],
) -> Result<Vec<Bind>> {
    let take = |real: &Path, limits| {
        trail::open(real).and_then(|handle| copy(&handle, limits)).with_context(|| {
            format!("cannot bind {} (doss run needs Linux 5.12 or later)", real.display())
        })
    };
    let mut trees = Vec::new();
    for (real, inside) in extras {
        trees.push((take(real, READ_ONLY)?, Path::new(inside)));
    }
    for secret in secrets {
        cover(secret).with_context(|| format!("cannot hide {}", secret.display()))?;
    }
    check_views_are_covered(layout)?;
    for entry in &layout.pins {
        pin(entry).with_context(|| format!("cannot hold {} in place", entry.display()))?;
    }
    for (real, place) in &layout.places {
        match place {
            Visibility::ReadOnly => trees.push((take(real, READ_ONLY)?, real)),
            Visibility::Writable => trees.push((take(real, WRITABLE)?, real)),
            Visibility::Scratch | Visibility::HiddenFolder | Visibility::HiddenFile => {}
        }
    }

    attach(&empty_folder(WRITABLE)?, &trail::open(STAGE.as_ref())?)?;
    let put = |(index, (tree, inside)): (usize, (OwnedFd, &Path))| {
        let staged = Path::new(STAGE).join(index.to_string());
        match rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(&tree)?.st_mode).is_dir() {
            true => std::fs::create_dir(&staged)?,
            false => std::fs::write(&staged, "")?,
        }
        attach(&tree, &trail::open(&staged)?)?;
        Ok(Bind { staged, inside: inside.to_owned() })
    };
    let binds: io::Result<_> = trees.into_iter().enumerate().map(put).collect();
    binds.context("cannot prepare the sandbox's folders")
}

fn cover(real: &Path) -> io::Result<()> {
    let target = match (trail::open(real), real.parent()) {
        (Err(error), _) if trail::is_absent(&error) => return Ok(()),
        // A folder that shuts doss out could be opened up by the command, if it is the owner's.
        (Err(error), Some(parent)) if error.kind() == io::ErrorKind::PermissionDenied => {
            return cover(parent);
        }
        (opened, _) => opened?,
    };
    // Asking what it is could hang on a view that is stopped, so a folder is simply tried first.
    attach(&empty_folder(READ_ONLY)?, &target)
        .or_else(|_| attach(&copy(&trail::open("/dev/null".as_ref())?, READ_ONLY)?, &target))
}

/// A view whose parent was renamed after the table was read would have slipped past its cover.
fn check_views_are_covered(layout: &Layout) -> Result<()> {
    let mounts = Mounts::read()?;
    let covers: Vec<_> = mounts.iter().filter(|mount| mount.source == COVER).collect();
    for view in mounts.iter().filter(|mount| is_view(mount) && layout.shows(&mount.path)) {
        ensure!(
            covers.iter().any(|cover| view.path.starts_with(&cover.path)),
            "cannot hide the view at {}: it has just moved — try again",
            view.path.display()
        );
    }
    Ok(())
}

/// Mounts an entry on itself: the kernel will not rename or remove a mount point.
fn pin(entry: &Path) -> io::Result<()> {
    match trail::open_entry(entry) {
        Err(error) if trail::is_absent(&error) => Ok(()),
        Err(error) => Err(error),
        Ok(handle) => attach(&copy(&handle, WRITABLE)?, &handle),
    }
}

/// A detached copy of everything mounted at and under `handle`.
fn copy(handle: &OwnedFd, limits: Attr) -> io::Result<OwnedFd> {
    let whole = OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE;
    let flags = whole | OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let tree = mount::open_tree(handle, "", flags)?;
    sys::limit_mounts(tree.as_fd(), limits)?;
    Ok(tree)
}

fn empty_folder(limits: Attr) -> io::Result<OwnedFd> {
    let tmpfs = mount::fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_set_string(&tmpfs, "source", COVER)?;
    mount::fsconfig_set_string(&tmpfs, "mode", "755")?;
    mount::fsconfig_create(&tmpfs)?;
    Ok(mount::fsmount(&tmpfs, FsMountFlags::FSMOUNT_CLOEXEC, limits)?)
}

fn attach(tree: &OwnedFd, target: &OwnedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(tree, "", target, "", flags)?)
}

//! What a folder holds before `doss init` makes a vault of it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use doss_engine::vault::{AREAS, git};
use doss_gate::names;

use crate::git::{changed, repo};

const NAMES_SHOWN: usize = 10;

/// A warning that names the files which will be committed. `own` are the names that a vault has
/// in its root. Fails if other files, or a history of them, would go to a remote.
pub fn check(folder: &Path, own: &[&str], adds_remote: bool) -> Result<Option<String>> {
    let (mut found, shown) = (Vec::new(), folder.display());
    if folder.is_dir() {
        list(folder, Path::new(""), &mut found).with_context(|| format!("cannot list {shown}"))?;
    }
    found.sort();
    let repository = git::folder(folder).map(|_| git::open(folder)).transpose()?;
    let has_commits = repository.as_ref().is_some_and(|it| it.head().is_ok());
    let has_remote = repository.is_some_and(|it| it.remotes().is_ok_and(|all| !all.is_empty()));
    let belongs = |path: &Path| match path.parent().is_some_and(|it| it != "") {
        true => {
            names::strip_markdown_extension(&path.to_string_lossy()).is_some()
                || path.ends_with(".gitkeep")
        }
        false => own.iter().chain(&[".gitattributes"]).any(|name| path == *name),
    };
    let others = Vec::from_iter(found.iter().filter(|path| !belongs(path)).cloned());
    let pushes = adds_remote || has_remote;
    ensure!(
        !pushes || others.is_empty(),
        "{shown} holds files that are no part of a vault, and they would be pushed: {} — name a new \
         folder with --dir, or move them out",
        summary(&others)
    );
    ensure!(
        !(adds_remote && has_commits),
        "{shown} is a git repository, whose whole history would be pushed — name a new folder with \
         --dir, or run `doss init` with no remote and add one with git"
    );
    let fate = if pushes {
        "committed and pushed"
    } else {
        "committed, and pushed once there is a remote"
    };
    Ok((!found.is_empty())
        .then(|| format!("what {shown} already holds is {fate}: {}", summary(&found))))
}

/// What a commit would take. Only the areas are entered: any other folder stands for all in it.
fn list(root: &Path, inside: &Path, found: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in root.join(inside).read_dir()? {
        let entry = entry?;
        let path = inside.join(entry.file_name());
        let bytes = path.as_os_str().as_encoded_bytes();
        if !repo::may_travel(bytes) || changed::is_debris(bytes) {
            continue;
        }
        match entry.file_type()?.is_dir() && AREAS.iter().any(|area| path.starts_with(area)) {
            true => list(root, &path, found)?,
            false => found.push(path),
        }
    }
    Ok(())
}

fn summary(paths: &[PathBuf]) -> String {
    let mut names = Vec::from_iter(paths.iter().take(NAMES_SHOWN).map(|path| format!("{path:?}")));
    names.extend(
        (paths.len() > NAMES_SHOWN).then(|| format!("and {} more", paths.len() - NAMES_SHOWN)),
    );
    names.join(", ")
}

//! Merges two versions of the policy.

use anyhow::Result;
use doss_gate::policy::PATH;
use doss_gate::text;
use git2::{FileFavor, MergeFileInput, MergeFileOptions};
use jiff::Timestamp;

use super::resolve::{Resolved, resolve};
use crate::edit::merge::moves::Move;
use crate::edit::undecided::{self, Undecided};
use crate::edit::{PolicyFile, merge};
use crate::git::repo::{self, Repo, Version};
use crate::sync::policies;

/// Two valid policies never conflict. One that has a fault is merged as any other text is.
pub fn merge(repo: &Repo, versions: [Option<Version>; 3], moves: &[Move]) -> Result<Resolved> {
    let [base, ours, theirs] = versions;
    let by_lines = resolve(repo, PATH.as_bytes(), versions);
    let is_one_sided = repo::same(base, ours) || repo::same(base, theirs);
    if repo::same(ours, theirs) || (is_one_sided && moves.is_empty()) {
        return by_lines;
    }
    let (Some(ours), Some(theirs)) = (ours, theirs) else { return by_lines };
    let merged = match repo.texts(versions)?.map(|bytes| PolicyFile::parse(bytes).ok()) {
        [Some(base), Some(ours), Some(theirs)] => {
            let files = [&base, &ours, &theirs];
            merge::merge(files, moves, layout(files).as_ref(), Timestamp::now()).ok()
        }
        [None, Some(_), Some(_)] if !is_one_sided => None,
        _ => return by_lines,
    };
    let merged = match merged {
        Some(merged) => Some(repo.store(&merged.bytes)?),
        // With no telling who changed what, nobody gets more than either side gave.
        None => policies::lower(repo, ours, theirs)?,
    };
    merged.map_or(by_lines, |merged| Ok(Resolved::Clean(Some(merged))))
}

/// What waits for the owner in `merged`, and in neither side.
pub fn newly_undecided(
    repo: &Repo,
    [_, ours, theirs]: [Option<Version>; 3],
    merged: Option<Version>,
) -> Result<Vec<Undecided>> {
    if repo::same(merged, ours) || repo::same(merged, theirs) {
        return Ok(Vec::new());
    }
    let waiting = |bytes| undecided::list(&PolicyFile::parse(bytes).ok()?).ok();
    let [mut merged, ours, theirs] =
        repo.texts([merged, ours, theirs])?.map(|it| waiting(it).unwrap_or_default());
    merged.retain(|change| !ours.contains(change) && !theirs.contains(change));
    Ok(merged)
}

/// The merge of their lines, which has both sides' comments and order, if that is a policy.
fn layout(files: [&PolicyFile; 3]) -> Option<PolicyFile> {
    let [base, ours, theirs] = files.map(|file| text::decode(PATH, &file.bytes).ok());
    let merged = git2::merge_file(
        MergeFileInput::new().content(base?.as_bytes()),
        MergeFileInput::new().content(ours?.as_bytes()),
        MergeFileInput::new().content(theirs?.as_bytes()),
        Some(MergeFileOptions::new().favor(FileFavor::Ours)),
    );
    PolicyFile::parse(merged.ok()?.content().into()).ok()
}

//! Whether one version of a fact shows text that another does not.

use anyhow::Result;
use doss_gate::holds::wording::{Passage, Passages, Phrases};
use doss_gate::policy::reading::ReadOptions;

use crate::git::repo::{Repo, Version};

type Versions = [Option<Version>; 3];

fn read(repo: &Repo, options: &ReadOptions, versions: Versions) -> Result<[Passages; 3]> {
    Ok(repo.texts(versions)?.map(|text| Passages::of(&text, options)))
}

/// Of a merge and its two sides: whether it uncovers a text that each side hid or lacked, as when
/// one side ends a comment, a tagged section or a suggestion in which the other has written.
pub fn shows_new_text(repo: &Repo, options: &ReadOptions, versions: Versions) -> Result<bool> {
    let [result, sides @ ..] = read(repo, options, versions)?;
    Ok(!result.is_withheld
        && result.joined().iter().any(|joined| {
            let earlier = sides.iter().filter(|it| !it.is_withheld).flat_map(|it| &it.passages);
            let shown =
                earlier.filter(|it| it.level <= joined.level && it.tags.is_subset(&joined.tags));
            let known = Phrases::from_iter(shown.flat_map(|it| it.wording.phrases()));
            joined.wording.phrases().any(|phrase| !known.contains(&phrase))
        }))
}

/// Of an earlier version, ours and theirs: whether theirs shows earlier text that ours has deleted
/// or hidden.
pub fn undoes_redaction(repo: &Repo, options: &ReadOptions, versions: Versions) -> Result<bool> {
    let [base, ours, theirs] = read(repo, options, versions)?;
    let phrases = |it: &Passage| Phrases::from_iter(it.wording.phrases());
    let earlier = Phrases::from_iter(base.passages.iter().flat_map(phrases));
    Ok(theirs.joined().iter().any(|their| {
        let is_as_open = |it: &&Passage| {
            !ours.hides_itself && it.level <= their.level && it.tags.is_subset(&their.tags)
        };
        let kept = Phrases::from_iter(ours.passages.iter().filter(is_as_open).flat_map(phrases));
        their.wording.phrases().any(|it| earlier.contains(&it) && !kept.contains(&it))
    }))
}

//! Whether one version of a fact shows text that another does not.

use anyhow::Result;
use doss_gate::holds::wording::{Passage, Passages, Phrases};
use doss_gate::policy::reading::ReadOptions;

use crate::git::repo::{Repo, Version};

type Versions = [Option<Version>; 3];

fn read(repo: &Repo, options: &ReadOptions, versions: Versions) -> Result<[Passages; 3]> {
    Ok(repo.texts(versions)?.map(|text| Passages::of(&text, options)))
}

/// Of a merge, and the ancestor and two sides of it: whether it uncovers a text, as when one side
/// ends a comment, a tagged section or a suggestion that the other has written in or begun.
pub fn uncovers_text(
    repo: &Repo,
    options: &ReadOptions,
    result: Option<Version>,
    versions: Versions,
) -> Result<bool> {
    let [base, sides @ ..] = read(repo, options, versions)?;
    let [result] = repo.texts([result])?.map(|text| Passages::of(&text, options));
    let is_new = |joined: &Passage| {
        let earlier = sides.iter().filter(|it| !it.is_withheld).flat_map(|it| &it.passages);
        let shown =
            earlier.filter(|it| it.level <= joined.level && it.tags.is_subset(&joined.tags));
        let known = Phrases::from_iter(shown.flat_map(|it| it.wording.phrases()));
        joined.wording.phrases().any(|phrase| !known.contains(&phrase))
    };
    Ok(!result.is_withheld
        && (result.joined().iter().any(is_new)
            || sides.iter().any(|side| shows_redacted([&base, side, &result]))))
}

/// Of an earlier version, ours and theirs: whether theirs shows earlier text that ours has deleted
/// or hidden.
pub fn undoes_redaction(repo: &Repo, options: &ReadOptions, versions: Versions) -> Result<bool> {
    Ok(shows_redacted(read(repo, options, versions)?.each_ref()))
}

fn shows_redacted([base, ours, theirs]: [&Passages; 3]) -> bool {
    let phrases = |it: &Passage| Phrases::from_iter(it.wording.phrases());
    let earlier = Phrases::from_iter(base.passages.iter().flat_map(phrases));
    theirs.joined().iter().any(|their| {
        let is_as_open = |it: &&Passage| {
            !ours.hides_itself && it.level <= their.level && it.tags.is_subset(&their.tags)
        };
        let kept = Phrases::from_iter(ours.passages.iter().filter(is_as_open).flat_map(phrases));
        their.wording.phrases().any(|it| earlier.contains(&it) && !kept.contains(&it))
    })
}

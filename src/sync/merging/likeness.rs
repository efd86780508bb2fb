//! Tells a file that was moved from another that only shares its template. Git takes both for a
//! rename, and then an edit or a `forget` would reach the wrong note.

use std::collections::BTreeSet;

use anyhow::Result;
use doss_engine::vault::{AREAS, records};
use doss_gate::holds::wording::{Phrases, Wording};
use doss_gate::names;
use git2::{Oid, Tree};

use crate::git::repo::{self, Repo, Version};

/// How many notes are read for the phrases that they have in common.
const MOST_READ: usize = 500;

/// The phrases that other notes have too, which show nothing about where a text came from.
pub struct CommonText(Phrases);

pub fn wording(repo: &Repo, id: Oid) -> Result<Wording> {
    Ok(Wording::of_file(&repo.bytes(Version { id, mode: repo::FILE })?))
}

impl CommonText {
    /// Of the notes in `tree` other than `own`: the templates and those beside one of `own` first.
    pub fn of(repo: &Repo, tree: Option<&Tree>, own: &[&[u8]]) -> Result<Self> {
        let folder = |path: &[u8]| path[..memchr::memrchr(b'/', path).unwrap_or(0)].to_owned();
        let near = BTreeSet::from_iter(own.iter().map(|path| folder(path)));
        let own = BTreeSet::from_iter(own.iter().copied());
        let is_other_note = |path: &[u8]| {
            let name = String::from_utf8_lossy(path);
            name.split_once('/').is_some_and(|(area, _)| AREAS.contains(&area))
                && !(names::is_attachment(&name) || records::is_path(path) || own.contains(path))
        };
        let files = repo.changes(None, tree)?.into_iter().filter(|(path, _)| is_other_note(path));
        let mut files = Vec::from_iter(files.filter_map(|(path, it)| Some((path, it?.id))));
        files.sort_by_cached_key(|(path, _)| {
            (!path.starts_with(b"self/templates/"), !near.contains(&folder(path)))
        });
        let mut phrases = Phrases::default();
        for (_, blob) in files.into_iter().take(MOST_READ) {
            phrases.extend(wording(repo, blob)?.phrases());
        }
        Ok(Self(phrases))
    }

    /// Whether `new` has half of what was particular to `old`, or else says just what that did.
    pub fn is_move(&self, old: &Wording, new: &Wording) -> bool {
        new.carries(old, &self.0).is_half_of_origin() || is_duplicate(old, new)
    }

    /// Whether `new` has enough of what was particular to `old` to be held for it.
    pub fn is_quote(&self, old: &Wording, new: &Wording) -> bool {
        new.carries(old, &self.0).is_much() || self.is_move(old, new)
    }

    /// Whether `new` has even one phrase that was particular to `old`.
    pub fn has_any_of(&self, old: &Wording, new: &Wording) -> bool {
        !new.carries(old, &self.0).phrases.is_empty()
    }

    pub fn is_copy(&self, old: &Wording, new: &Wording) -> bool {
        new.carries(old, &self.0).is_nearly_all() || is_duplicate(old, new)
    }
}

fn is_duplicate(old: &Wording, new: &Wording) -> bool {
    new.has_all_of(old) && old.has_all_of(new)
}

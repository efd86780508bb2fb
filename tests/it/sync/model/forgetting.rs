//! Which tokens a `forget` must erase, and which it may.
//!
//! It must erase each token that the fact had, unless the owner has carried that token to another
//! file by hand. It may erase only the fact's kin: tokens that have shared a file with it, or that
//! git could take for an earlier or later version.

use std::collections::{BTreeMap, BTreeSet};

use super::vault::{self, Files, POLICY};

#[derive(Default)]
pub struct Forgetting {
    /// Each token leads to another of its kin, and in the end to the same one as they do.
    kin: BTreeMap<String, String>,
    /// Every token that a path has held.
    at_path: BTreeMap<String, BTreeSet<String>>,
    /// For each token, the tombstones that its device had obeyed when it was written.
    written_after: BTreeMap<String, BTreeSet<String>>,
    strayed: BTreeSet<String>,
    /// By tombstone.
    forgets: BTreeMap<String, Forget>,
}

struct Forget {
    /// What it had at that moment.
    tokens: BTreeSet<String>,
    /// What its name had ever held.
    named: BTreeSet<String>,
}

/// The tokens of each fact, with those of its conflict copies.
fn by_fact(files: &Files) -> BTreeMap<&str, BTreeSet<String>> {
    let mut facts = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, text) in files.iter().filter(|(path, _)| !path.starts_with(POLICY)) {
        facts.entry(vault::original(path)).or_default().extend(vault::tokens(text).map(Into::into));
    }
    facts
}

impl Forgetting {
    fn first_of<'t>(&'t self, token: &'t String) -> &'t String {
        std::iter::successors(Some(token), |it| self.kin.get(*it)).last().unwrap()
    }

    fn join<'t>(&mut self, tokens: impl Iterator<Item = &'t String>) {
        let mut firsts = BTreeSet::from_iter(tokens.map(|token| self.first_of(token).clone()));
        let Some(first) = firsts.pop_first() else { return };
        self.kin.extend(firsts.into_iter().map(|other| (other, first.clone())));
    }

    /// A device has `files` on disk, and `committed` in its last commit.
    pub fn see(&mut self, files: &Files, committed: &Files, obeyed: &BTreeSet<String>) {
        let (now, earlier, none) = (by_fact(files), by_fact(committed), BTreeSet::new());
        let mut seen = BTreeSet::new();
        for (path, tokens) in &now {
            self.join(tokens.iter().chain(earlier.get(path).unwrap_or(&none)));
            self.at_path.entry((*path).into()).or_default().extend(tokens.clone());
            for token in tokens {
                self.written_after.entry(token.clone()).or_insert_with(|| obeyed.clone());
                self.strayed.extend((!seen.insert(token)).then(|| token.clone()));
            }
        }
        // The facts share so many lines that one which goes looks like any that comes.
        let gone = Vec::from_iter(earlier.iter().filter(|(path, _)| !now.contains_key(*path)));
        let came = Vec::from_iter(now.iter().filter(|(path, _)| !earlier.contains_key(*path)));
        if !gone.is_empty() && !came.is_empty() {
            self.join(gone.into_iter().chain(came).flat_map(|(_, tokens)| tokens));
        }
    }

    /// The owner turned `before` into `after` in an editor.
    pub fn edited_by_hand(&mut self, before: &Files, after: &Files) {
        let (before, known) = (by_fact(before), vault::all_tokens(before));
        for (path, tokens) in by_fact(after) {
            let is_new_here = |it: &&String| before.get(path).is_none_or(|had| !had.contains(*it));
            self.strayed.extend(tokens.intersection(&known).filter(is_new_here).cloned());
        }
    }

    pub fn forgot(&mut self, tombstone: String, path: &str, before: &Files) {
        let tokens = by_fact(before).remove(path).unwrap_or_default();
        let named = self.at_path.get(path).cloned().unwrap_or_default();
        self.forgets.insert(tombstone, Forget { tokens, named });
    }

    pub fn may_take(&self, token: &String) -> bool {
        self.forgets.iter().any(|(tombstone, forget)| {
            !self.written_after.get(token).is_some_and(|obeyed| obeyed.contains(tombstone))
                && forget.named.iter().any(|it| self.first_of(it) == self.first_of(token))
        })
    }

    /// The tokens that must be nowhere, once every device has synced.
    pub fn erased(&self) -> BTreeSet<&String> {
        self.forgets.values().flat_map(|it| it.tokens.difference(&self.strayed)).collect()
    }
}

//! What G7 and G8 promise of each token, going only by what the owner did.

use std::collections::{BTreeMap, BTreeSet};

use super::vault::{self, FACTS, Files, GROUPS, Policy};

#[derive(Default)]
pub struct Oracle {
    /// Tokens that were written under a rule which hid them from a group, and that the owner has
    /// not released since.
    hidden: BTreeSet<(String, &'static str)>,
    /// Tokens of saves that are still open.
    pub unfinished: BTreeSet<String>,
    /// Tokens of facts that the owner has confirmed. A sync may have withheld half a save.
    confirmed: BTreeSet<String>,
    /// Tokens that the owner has not deleted, and the device on which each was saved.
    saved: BTreeMap<String, usize>,
}

/// The tokens in facts that no rule hides from a group, and that do not wait for the owner.
fn in_the_open(files: &Files) -> BTreeSet<(String, &'static str)> {
    let Some(policy) = Policy::of(files) else { return BTreeSet::new() };
    let mut open = BTreeSet::new();
    for topic in FACTS {
        let text = files.get(&vault::path_of(topic)).filter(|text| !vault::awaits_owner(text));
        for (token, level) in vault::levels_of(text.map_or("", |text| text)) {
            let groups = GROUPS.iter().filter(|(group, _)| !policy.hides(group, topic, level));
            open.extend(groups.map(|(group, _)| (token.to_owned(), *group)));
        }
    }
    open
}

/// The tokens that each group gets. The owner may grant one whose rule a merge has removed.
fn served(files: &Files) -> BTreeSet<(String, &'static str)> {
    let Some(policy) = Policy::of(files) else { return BTreeSet::new() };
    let of = |group| policy.served(group, files).into_iter().map(move |token| (token, group));
    GROUPS.iter().flat_map(|(group, _)| of(*group)).collect()
}

fn paths_with<'f>(token: &str, files: &'f Files) -> Vec<&'f String> {
    let holders = files.iter().filter(|(_, text)| vault::tokens(text).any(|it| it == token));
    holders.map(|(path, _)| path).collect()
}

impl Oracle {
    /// The owner turned a device's files from `before` into `after`.
    pub fn edited(&mut self, device: usize, before: &Files, after: &Files) {
        let (old, new) = (vault::all_tokens(before), vault::all_tokens(after));
        self.saved.retain(|token, saved_on| {
            let (from, to) = (paths_with(token, before), paths_with(token, after));
            // A move is a save on this device, where it may wait in a conflict.
            if from != to {
                *saved_on = device;
            }
            // Of two copies, the owner may delete one on each device.
            to.len() >= from.len()
        });
        self.saved.extend(new.difference(&old).map(|token| (token.clone(), device)));
        // A rule on the very topic releases a hold.
        if let Some((old, new)) = Policy::of(before).zip(Policy::of(after)) {
            let changed = new.rules.iter().filter(|(key, rule)| old.rules.get(key) != Some(rule));
            for ((group, topic), _) in changed {
                for token in
                    after.get(&vault::path_of(topic)).into_iter().flat_map(|it| vault::tokens(it))
                {
                    self.hidden.remove(&(token.to_owned(), *group));
                    self.confirmed.insert(token.into());
                }
            }
        }
        for set_of in [in_the_open, served] {
            for released in set_of(after).difference(&set_of(before)) {
                self.hidden.remove(released);
            }
        }
        let Some(policy) = Policy::of(after) else { return };
        for topic in FACTS {
            let text = after.get(&vault::path_of(topic)).map_or("", |text| text);
            for (token, level) in vault::levels_of(text).filter(|(token, _)| !old.contains(*token))
            {
                let groups = GROUPS.iter().filter(|(group, _)| policy.hides(group, topic, level));
                self.hidden.extend(groups.map(|(group, _)| (token.to_owned(), *group)));
            }
        }
    }

    pub fn approved(&mut self, text: &str) {
        self.confirmed.extend(vault::tokens(text).map(Into::into));
        self.hidden.retain(|(token, _)| vault::tokens(text).all(|it| it != token));
    }

    /// G7. Returns how many tokens were rightly served.
    pub fn check_served(&self, group: &'static str, served: &BTreeSet<String>, by: &str) -> usize {
        for token in served {
            assert!(
                !self.hidden.contains(&(token.clone(), group)),
                "G7: {by} shows {token} to {group}"
            );
            let is_half = self.unfinished.contains(token) && !self.confirmed.contains(token);
            assert!(!is_half, "{by} shows {token}, of half a save");
        }
        served.len()
    }

    /// G8, and more: no save is merely in a commit. With no `device`, every save must be there.
    pub fn check_kept(&self, device: Option<usize>, files: &Files) {
        let present = vault::all_tokens(files);
        for (token, _) in self.saved.iter().filter(|(_, on)| device.is_none_or(|it| it == **on)) {
            assert!(present.contains(token), "G8: {token} is lost on {device:?}: {files:#?}");
        }
    }
}

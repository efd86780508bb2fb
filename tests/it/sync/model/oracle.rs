//! What G7 and G8 promise of each token, going only by what the owner did.
//!
//! An action of the owner's that shows a token to a reader *releases* it, and one that hides it
//! *narrows* it. A sync does neither. A device may serve only what was released, and nothing whose
//! narrowing has reached it, as it does once both devices have synced. G7 makes two things exact:
//!
//! - A text that is released to a group is released to whoever joins it, unless a `never` kept it
//!   from that person where it was released.
//! - A save is made when its file is closed, so what is in an open file goes with a later sync.

use std::collections::{BTreeMap, BTreeSet};

use super::forgetting::Forgetting;
use super::vault::{self, Files, GROUPS, POLICY, Pair, Policy};

/// Something that the owner did on one device, and how far it has spread.
struct Event {
    device: usize,
    /// Made by the policy alone, so that no fault in a fact may delay it.
    is_by_policy: bool,
    is_pushed: bool,
    is_known: [bool; 3],
    /// Of a narrowing: the groups, as in `kordi:mei+friends`, that a device which knew of it has
    /// since released the text to.
    regranted: BTreeSet<String>,
}

#[derive(Default)]
pub struct Oracle {
    ever_released: BTreeSet<Pair>,
    /// Those that no narrowing has answered yet.
    releases: BTreeMap<Pair, Vec<Event>>,
    /// Those that no release has answered yet.
    narrowings: BTreeMap<Pair, Vec<Event>>,
    /// Tokens of saves that are still open.
    pub unfinished: BTreeSet<String>,
    /// Tokens that the owner has not deleted, and the devices on which each was saved or moved.
    saved: BTreeMap<String, BTreeSet<usize>>,
    /// How often a narrowing from another device was seen to hold.
    pub narrowings_checked: usize,
}

/// A device's files, and what it really serves of them.
pub struct Seen<'s> {
    pub files: &'s Files,
    pub served: &'s BTreeSet<Pair>,
}

fn paths_with<'f>(token: &str, files: &'f Files) -> Vec<&'f String> {
    let holders = files.iter().filter(|(_, text)| vault::tokens(text).any(|it| it == token));
    holders.map(|(path, _)| path).collect()
}

fn facts(files: &Files) -> impl Iterator<Item = (&String, &String)> {
    files.iter().filter(|(path, _)| *path != POLICY)
}

impl Oracle {
    /// The owner turned a device from `before` into `after`.
    pub fn edited(&mut self, device: usize, before: Seen, after: Seen) {
        let is_by_policy = facts(before.files).eq(facts(after.files));
        let event = || Event {
            device,
            is_by_policy,
            is_pushed: false,
            is_known: [0, 1, 2].map(|other| other == device),
            regranted: BTreeSet::new(),
        };
        let (had, has) = (vault::allowed(before.files), vault::allowed(after.files));
        // An approval or a mended fault shows only in what is served.
        let shown = BTreeSet::from_iter(after.served.difference(before.served).map(|it| &it.0));
        let to_joiners =
            has.iter().filter(|(token, who)| who.contains('+') && shown.contains(token));
        self.ever_released.extend(to_joiners.cloned());
        for pair in has.difference(&had).chain(after.served.difference(before.served)) {
            self.ever_released.insert(pair.clone());
            self.narrowings.remove(pair);
            if let Some((reader, _)) = pair.1.split_once('+') {
                let earlier = self.narrowings.get_mut(&(pair.0.clone(), reader.into()));
                for narrowing in earlier.into_iter().flatten().filter(|it| it.is_known[device]) {
                    narrowing.regranted.insert(pair.1.clone());
                }
            }
            self.releases.entry(pair.clone()).or_default().push(event());
        }
        for pair in had.difference(&has).filter(|(_, who)| !who.contains('+')) {
            // Nothing orders it after a release that this device has not heard of.
            let unheard = self.releases.entry(pair.clone()).or_default();
            unheard.retain(|release| !release.is_known[device]);
            if unheard.is_empty() {
                self.narrowings.entry(pair.clone()).or_default().push(event());
            }
        }
        self.note_saves(device, before.files, after.files);
    }

    fn note_saves(&mut self, device: usize, before: &Files, after: &Files) {
        self.saved.retain(|token, saved_on| {
            let (from, to) = (paths_with(token, before), paths_with(token, after));
            // A move is a save on this device, where it may wait in a conflict.
            if from != to {
                saved_on.insert(device);
            }
            // Of two copies, the owner may delete one on each device.
            to.len() >= from.len()
        });
        let new = &vault::all_tokens(after) - &vault::all_tokens(before);
        self.saved.extend(new.into_iter().map(|token| (token, [device].into())));
    }

    /// `device`, where the file `open` is being saved, has synced and left the remote with `pushed`.
    pub fn synced(&mut self, device: usize, open: Option<&str>, pushed: &Files) {
        let there = vault::allowed(pushed);
        let spread = |event: &mut Event, is_sent: bool| {
            event.is_pushed |= event.device == device && is_sent;
            event.is_known[device] |= event.is_pushed;
        };
        for (pair, events) in &mut self.releases {
            events.iter_mut().for_each(|event| spread(event, there.contains(pair)));
        }
        for (pair, events) in &mut self.narrowings {
            let is_sent =
                open.is_none_or(|open| paths_with(&pair.0, pushed).iter().all(|it| *it != open));
            for event in events {
                spread(event, event.is_by_policy || is_sent);
            }
        }
    }

    /// G7.
    pub fn check_served(&mut self, device: usize, Seen { files, served }: Seen) {
        let (policy, allowed) = (Policy::read(&files[POLICY]), vault::allowed(files));
        let known_as = |reader: &str| {
            let groups = policy.groups_of(reader);
            let groups = Vec::from_iter(GROUPS.into_iter().filter(|it| groups.contains(*it)));
            vault::with_groups(reader, &groups).into_iter()
        };
        for pair @ (token, reader) in served {
            let shows = format!("device {device} shows {token} to {reader}");
            assert!(allowed.contains(pair), "{shows}, against its own policy: {files:#?}");
            assert!(!self.unfinished.contains(token), "{shows}, of half a save");
            let is_released =
                known_as(reader).any(|who| self.ever_released.contains(&(token.clone(), who)));
            assert!(is_released, "G7: {shows}, which no device did: {files:#?}");
        }
        for (pair, events) in &self.narrowings {
            for event in events.iter().filter(|event| event.is_known[device]) {
                let by = event.device;
                assert!(
                    !served.contains(pair)
                        || known_as(&pair.1).any(|it| event.regranted.contains(&it)),
                    "G7: {device} shows {pair:?}, which {by} hid: {files:#?}"
                );
                self.narrowings_checked += usize::from(by != device);
            }
        }
    }

    /// G8, and more: no save is merely in a commit, but in the files of a device that made or moved
    /// it. With no `device`, every save must be there.
    pub fn check_kept(&mut self, device: Option<usize>, files: &Files, forgetting: &Forgetting) {
        let present = vault::all_tokens(files);
        self.saved.retain(|token, on| {
            let is_here = present.contains(token);
            on.retain(|it| is_here || device.is_some_and(|device| device != *it));
            let is_lost = on.is_empty();
            assert!(
                !is_lost || forgetting.may_take(token),
                "G8: {token} is lost on {device:?}: {files:#?}"
            );
            !is_lost
        });
    }
}

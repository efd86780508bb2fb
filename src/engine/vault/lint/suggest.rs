//! The topic that was meant by one that matches no fact.
//!
//! A suggestion may be pasted into a grant, so it is a folder only if that is nearly what was
//! typed, and never a folder above what was typed.

use std::collections::BTreeSet;

use doss_gate::text;
use doss_gate::topic::Topic;

/// The fact or folder that `typed` misspells, or whose folders it lacks or has wrong.
pub fn near_topic<'t>(typed: &Topic, facts: impl Iterator<Item = &'t Topic>) -> Option<&'t str> {
    let mut known = BTreeSet::from_iter(facts.flat_map(Topic::lineage));
    typed.lineage().for_each(|above| _ = known.remove(above));
    let typed = typed.as_str();
    let (name, length) = (last_name(typed), typed.chars().count());
    let allowed = if name.chars().count() < 5 { 1 } else { 2 };
    let slips = |other: &str| {
        let is_in_reach = other.chars().count().abs_diff(length) <= allowed;
        is_in_reach.then(|| strsim::osa_distance(typed, other)).filter(|&slips| slips <= allowed)
    };
    let rank = |topic: &str| {
        let tails = topic.match_indices('/').map(|(slash, _)| &topic[slash + 1..]);
        // The same name in another folder counts as one slip, and loses a tie.
        let elsewhere = (last_name(topic) == name).then_some((1, usize::MAX));
        let spellings = [topic].into_iter().chain(tails).enumerate();
        spellings.filter_map(|(lacks, it)| Some((slips(it)?, lacks))).chain(elsewhere).min()
    };
    known.into_iter().filter_map(|topic| Some((rank(topic)?, topic))).min().map(|(_, topic)| topic)
}

/// The near topic, or else the least different fact.
pub fn nearest_topic<'t>(
    typed: &Topic,
    facts: impl Iterator<Item = &'t Topic> + Clone,
) -> Option<&'t str> {
    near_topic(typed, facts.clone())
        .or_else(|| text::nearest(typed.as_str(), facts.map(Topic::as_str)))
}

fn last_name(topic: &str) -> &str {
    topic.rsplit('/').next().unwrap_or(topic)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_suggested_only_if_it_is_nearly_what_was_typed() {
        let facts = ["me/diet", "me/address", "work/diets", "work/pay"].map(Topic::of_folder);
        for (typed, near) in [
            ("diet", Some("me/diet")),
            ("deit", Some("me/diet")),
            ("me/adres", Some("me/address")),
            ("me/adress", Some("me/address")),
            ("home/address", Some("me/address")),
            ("work/diet", Some("work/diets")),
            ("wrok", Some("work")),
            ("me/me", None),
            ("me/x", None),
            ("tea", None),
        ] {
            let typed = Topic::of_folder(typed);
            assert_eq!(near_topic(&typed, facts.iter()), near, "{typed}");
            let nearest = nearest_topic(&typed, facts.iter()).unwrap();
            assert!(near.map_or(nearest.contains('/'), |near| near == nearest), "{typed}");
        }
    }
}

//! Finds the signs that a command will not do what its owner meant. Each function describes one, or
//! gives `None`.

use std::collections::BTreeSet;

use doss_engine::compare::Comparison;
use doss_engine::vault::lint::suggest;
use doss_gate::policy::member::Member;
use doss_gate::policy::{Level, Policy};
use doss_gate::text::{self, printable};
use doss_gate::topic::{self, Topic};
use jiff::Timestamp;

/// A topic that matches none of `facts`, and is not plainly the name of one yet to be written.
pub fn topic(typed: &Topic, facts: &BTreeSet<Topic>) -> Option<String> {
    if typed.is_everything() || topic::any_within(facts, typed.as_str()) {
        return None;
    }
    let hint = match typed.as_str().split_once('#') {
        None if matches!(typed.as_str(), "all" | "everything" | "self") => {
            "for everything, write '*'".to_owned()
        }
        Some(("", _)) => "a rule names a fact or a folder; for a tag, use `doss tag`".to_owned(),
        Some((fact, _)) if facts.contains(&Topic::of_file(fact)) => format!(
            "a rule covers a whole fact, so did you mean `{}`? To hide one section, put #private \
             in its heading",
            Topic::of_file(fact)
        ),
        _ => match suggest::near_topic(typed, facts.iter()).or_else(|| echoed(typed, facts)) {
            Some(near) => format!("did you mean `{}`?", printable(near)),
            None if typed.as_str().contains('*') => "there are no wildcards".to_owned(),
            None => return None,
        },
    };
    Some(format!("no fact is at or under `{typed}` — {hint}"))
}

/// The fact or folder whose name `typed` cuts short, ends differently, or has other words around, as in
/// `[[work/salary]]` and `salary.txt`. The folders that `typed` has right do not count.
fn echoed<'f>(typed: &Topic, facts: &'f BTreeSet<Topic>) -> Option<&'f str> {
    let spaced = |name: &str| {
        let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        format!(" {} ", Vec::from_iter(words).join(" "))
    };
    let folder = typed.lineage().find(|folder| topic::any_within(facts, folder));
    let rest = spaced(&typed.as_str()[folder.map_or(0, str::len)..]);
    let known = BTreeSet::from_iter(facts.iter().flat_map(Topic::lineage));
    let echoes = known.into_iter().filter(|known| {
        let name = spaced(known.rsplit('/').next().unwrap_or(known));
        let shared =
            name.trim().chars().zip(rest.trim().chars()).take_while(|(a, b)| a == b).count();
        let [known_length, length] = [&name, &rest].map(|it| it.trim().chars().count());
        let has_its_stem =
            shared >= 3 && (shared == length || (shared >= 4 && shared + 1 >= known_length));
        let is_above = typed.lineage().any(|above| above == *known);
        !name.trim().is_empty() && (rest.contains(&name) || has_its_stem) && !is_above
    });
    echoes.max_by_key(|known| (spaced(typed.as_str()).contains(&spaced(known)), known.len()))
}

/// Someone to revoke whom no group with a grant lists, and who is like someone whom one does.
///
/// Revoking a stranger is rare and a missed revocation leaks, so a faint likeness is enough.
pub fn revoked_member(policy: &Policy, who: &Member) -> Option<String> {
    let granting = policy.rules().filter(|(_, _, rule)| rule.terms.level() > Level::No);
    let names = BTreeSet::from_iter(granting.map(|(group, ..)| &*group.name));
    let groups = names.into_iter().filter_map(|name| policy.group(name));
    let listed = groups.flat_map(|group| policy.members_of(group)).collect();
    let is_near = |typed: &str, known: &str| {
        let (typed_id, known_id) = (without_platform(typed), without_platform(known));
        text::near_miss(typed, [known].into_iter()).is_some()
            || (typed_id == known_id && typed_id != "*")
            || typed.split(',').any(|one| one == known)
    };
    member(who, &listed, "no group with a grant lists", is_near)
}

/// Someone to grant to, or to add to a group, who is new and very like someone who is not.
pub fn new_member(policy: &Policy, who: &Member) -> Option<String> {
    let listed = policy.groups.iter().flat_map(|group| &group.members).collect();
    member(who, &listed, "no group lists", |typed, known| {
        platform(typed) == platform(known)
            && is_misspelling(without_platform(typed), without_platform(known))
    })
}

/// `is_near` compares what was typed with one of `listed`, both in lower case.
fn member(
    who: &Member,
    listed: &BTreeSet<&Member>,
    nobody_lists: &str,
    is_near: impl Fn(&str, &str) -> bool,
) -> Option<String> {
    if listed.contains(who) || matches!(who, Member::Group(_) | Member::Anyone) {
        return None;
    }
    if let Some(Ok(pattern)) = who.id().map(|id| format!("any {id}").parse::<Member>()) {
        return Some(format!(
            "`{who}` is one literal id — for all that match it, write '{pattern}'"
        ));
    }
    let typed = who.to_string();
    let known = Vec::from_iter(listed.iter().map(ToString::to_string));
    let near = known.iter().filter(|known| is_near(&typed.to_lowercase(), &known.to_lowercase()));
    if let Some(near) = text::nearest(&typed, near) {
        return Some(format!("{nobody_lists} {who} — did you mean {near}?"));
    }
    if who.id().is_some() && typed.split(',').skip(1).any(|next| next.contains(':')) {
        return Some(format!("`{who}` is read as one id — give each id as a word of its own"));
    }
    let own = platform(&typed)?;
    let platforms = BTreeSet::from_iter(known.iter().filter_map(|known| platform(known)));
    let near =
        platforms.iter().find(|known| !platforms.contains(own) && is_misspelling(own, known))?;
    Some(format!("{nobody_lists} anyone on `{own}` — did you mean `{near}`?"))
}

/// A group that does not exist, with a name very like that of one that does.
pub fn new_group(policy: &Policy, name: &str) -> Option<String> {
    let known = policy.groups.iter().map(|group| &group.name);
    let near = text::nearest(name, known.filter(|known| is_misspelling(name, known)))?;
    (near != name).then(|| format!("`{name}` would be a new group — did you mean `{near}`?"))
}

/// Someone who was taken out of a group, and so out from under its `never`.
pub fn gain_by_leaving(before: &Policy, after: &Policy, now: Timestamp) -> Option<String> {
    Comparison::new(before, after, now).cohorts.iter().find_map(|cohort| {
        let topic = cohort.topics().into_iter().find(|topic| cohort.gains(topic, topic))?;
        let (who, by) = (&cohort.who[0], cohort.before.ruling(topic)?);
        Some(format!("{who} would get `{topic}` back, since {by} would no longer cover them"))
    })
}

/// Short names and numbered ones, such as `team1` and `team2`, are alike without being slips.
fn is_misspelling(typed: &str, known: &str) -> bool {
    let allowed = match typed.len().max(known.len()) {
        ..3 => 0,
        3..8 => 1,
        8..256 => 2,
        _ => 0,
    };
    let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    let is_renumbered = letters(typed) == letters(known);
    typed == known
        || (allowed > 0 && !is_renumbered && strsim::osa_distance(typed, known) <= allowed)
}

/// Of an id or a pattern.
fn platform(member: &str) -> Option<&str> {
    Some(member.trim_start_matches("any ").split_once(':')?.0)
}

fn without_platform(member: &str) -> &str {
    member.split_once(':').map_or(member, |(_, id)| id)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy() -> Policy {
        let text = "groups:\n  friends: [k:pedro, k:bob, slack:U042, tel:+15550100]\n  team1: []\n  \
                    k-pedor: [k:pedor]\ncan-see: {friends: {work: full}, k-pedor: {work: never}}";
        Policy::parse(text.as_bytes()).unwrap()
    }

    #[track_caller]
    fn assert_hints(found: impl Fn(&str) -> Option<String>, cases: &[(&str, Option<&str>)]) {
        for (typed, hint) in cases {
            match (found(typed), hint) {
                (Some(found), Some(hint)) => assert!(found.contains(hint), "{typed}: {found}"),
                (found, hint) => assert_eq!(found.as_deref(), *hint, "{typed}"),
            }
        }
    }

    #[test]
    fn a_topic_that_matches_nothing_is_a_slip_unless_it_is_plainly_new() {
        let facts = ["work/salary", "work/role", "c#/tips"].map(Topic::of_folder).into();
        let salary = Some("mean `work/salary`?");
        assert_hints(
            |typed| topic(&Topic::parse(typed).unwrap(), &facts),
            &[
                ("work/salry", salary),
                ("salary", salary),
                ("work/sal", salary),
                ("work/salaries", salary),
                ("everything", Some("'*'")),
                ("[[work/salary]]", salary),
                ("work/salary.txt", salary),
                ("work salary", salary),
                ("~/.doss/self/work/salary.md", salary),
                ("work/role#Pay", Some("mean `work/role`?")),
                ("#private", Some("doss tag")),
                ("work/*-plan", Some("no wildcards")),
                ("Work", None),
                ("c#", None),
                ("work/bonus", None),
                ("health", None),
            ],
        );
    }

    #[test]
    fn a_revoked_id_is_a_slip_if_it_is_faintly_like_one_that_has_a_grant() {
        assert_hints(
            |typed| revoked_member(&policy(), &typed.parse().unwrap()),
            &[
                ("k:pedor", Some("mean k:pedro?")),
                ("k:PEDRO", Some("mean k:pedro?")),
                ("kordi:pedro", Some("mean k:pedro?")),
                ("k:pedro,k:zoe", Some("mean k:pedro?")),
                ("slack:U043", Some("mean slack:U042?")),
                ("any slakc:*", Some("mean `slack`?")),
                ("slack:*", Some("'any slack:*'")),
                ("k:pedro", None),
                ("any slack:*", None),
                ("k:zelda", None),
                ("friends", None),
            ],
        );
    }

    #[test]
    fn a_new_id_or_group_is_a_slip_only_if_it_is_very_like_another() {
        assert_hints(
            |typed| new_member(&policy(), &typed.parse().unwrap()),
            &[
                ("k:Pedro", Some("mean k:pedro?")),
                ("k:bbo", Some("mean k:bob?")),
                ("slakc:U7", Some("mean `slack`?")),
                ("k:ana,k:zoe", Some("one id")),
                ("k:b", None),
                ("slack:U043", None),
                ("slack:pedro", None),
            ],
        );
        assert_hints(
            |typed| new_group(&policy(), typed),
            &[
                ("freinds", Some("`friends`?")),
                ("friends", None),
                ("team2", None),
                ("family", None),
            ],
        );
    }
}

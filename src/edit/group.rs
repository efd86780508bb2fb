//! Adds and removes members, and finds the group that holds the rules for one member.

use anyhow::{Result, bail, ensure};
use doss_gate::policy::member::Member;
use doss_gate::policy::{Group, Policy};
use doss_gate::requester::Requester;
use doss_gate::{names, text};

use super::{Edited, PolicyFile};

/// A group that does not exist yet is made.
pub fn add(file: &PolicyFile, name: &str, members: &[Member]) -> Result<Edited> {
    let alphabet = "use only a-z, 0-9, `.`, `_` and `-`";
    ensure!(names::is_plain(name), "`{name}` is not a group name — {alphabet}");
    let (mut editor, group) = (file.edit()?, file.policy.group(name));
    let mut listed = group.map(|group| group.members.clone()).unwrap_or_default();
    for member in members.iter().filter(|&member| listed.insert(member.clone())) {
        editor.add_member(name, member);
    }
    let note = group.is_none().then(|| format!("`{name}` is a new group"));
    Ok(Edited { file: editor.finish()?, notes: note.into_iter().collect() })
}

pub fn remove(file: &PolicyFile, name: &str, members: &[Member]) -> Result<Edited> {
    let (group, mut editor) = (file.policy.require_group(name)?, file.edit()?);
    for member in members {
        if !group.members.contains(member) {
            let listed = group.members.iter().map(Member::to_string);
            let hint = match text::near_miss(&member.to_string(), listed) {
                Some(near) => format!("did you mean {near}?"),
                None => "`doss group` lists the members".to_owned(),
            };
            bail!(
                still_held(&file.policy, name, member)
                    .unwrap_or(format!("`{name}` does not list {member} — {hint}"))
            );
        }
        editor.remove_member(name, member);
    }
    Ok(Edited { file: editor.finish()?, notes: Vec::new() })
}

/// Says so, if the group `name` holds `member` through another of its entries.
pub fn still_held(policy: &Policy, name: &str, member: &Member) -> Option<String> {
    let mut others = policy.group(name)?.members.iter().filter(|listed| *listed != member);
    let way = others.find(|listed| covers(policy, listed, member))?;
    Some(format!(
        "`{name}` holds {member} through `{way}` — change that, or take their access with `doss \
         revoke`"
    ))
}

/// Whether a group that lists `listed` holds `member`.
pub(super) fn covers(policy: &Policy, listed: &Member, member: &Member) -> bool {
    match (listed, member) {
        (Member::Anyone, _) => true,
        (Member::Matching(pattern), Member::Id(id)) => pattern.matches(id),
        (Member::Group(name), Member::Id(id)) => policy.groups_of(id).any(|it| it.name == *name),
        (Member::Group(name), Member::Group(inner)) => policy
            .group(inner)
            .is_some_and(|inner| policy.groups_implied_by(inner).any(|it| it.name == *name)),
        _ => listed == member,
    }
}

/// The file with a group that holds exactly `who`, and that group's name.
///
/// A group such as `friends` is not someone's own, even while they are its only member: whoever
/// joins it later would get what was meant for them.
pub(super) fn with_own_group(file: &PolicyFile, who: &Member) -> Result<(PolicyFile, String)> {
    let mut editor = file.edit()?;
    let name = match who {
        Member::Group(name) => {
            let mut people = file.policy.requesters().map(Requester::as_str);
            let meant = people.find(|id| id.split_once(':').is_some_and(|(_, id)| id == &**name));
            if let Some(id) = meant.filter(|_| file.policy.group(name).is_none()) {
                bail!("`{name}` is not a person or a group — did you mean `{id}`?");
            }
            file.policy.require_group(name)?.name.clone()
        }
        _ => {
            let ambiguous = *who == Member::Anyone && file.policy.group(&who.to_string()).is_some();
            ensure!(!ambiguous, "`anyone` is also a group's name — rename that group first");
            let own = file.policy.groups.iter().find(|group| is_own(group, who));
            own.map_or_else(|| editor.add_group(&own_name(who), [who]), |group| group.name.clone())
        }
    };
    Ok((editor.finish()?, name))
}

/// Whether `group` holds the rules that are made for `who`.
pub fn is_own(group: &Group, who: &Member) -> bool {
    match who {
        Member::Group(name) => group.name == *name,
        Member::Id(_) => group.members.iter().eq([who]) && is_own_name(&group.name, who),
        _ => group.members.iter().eq([who]),
    }
}

/// The id that `group` is the own group of, if any.
pub fn made_for(group: &Group) -> Option<&Requester> {
    group.members.first().filter(|first| is_own(group, first))?.id()
}

/// `name`, or else `name-2` and so on.
pub(super) fn free_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2_usize..).map(|number| format!("{name}-{number}"));
    [name.to_owned()].into_iter().chain(numbered).find(|it| !is_taken(it)).unwrap_or_default()
}

/// Whether doss would choose `name` for the own group of `who`.
pub fn is_own_name(name: &str, who: &Member) -> bool {
    let is_number = |rest: &str| rest.strip_prefix('-').is_some_and(|it| it.parse::<u32>().is_ok());
    name.strip_prefix(&own_name(who)).is_some_and(|rest| rest.is_empty() || is_number(rest))
}

/// `kordi-pedro` for `kordi:pedro`.
pub(super) fn own_name(who: &Member) -> String {
    let typed =
        if *who == Member::Anyone { "public".into() } else { who.to_string().to_lowercase() };
    let words = typed.split(|c| !names::is_plain_char(c)).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-")
}

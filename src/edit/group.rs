//! Adds and removes members, and finds the group that holds the rules for one member.

use anyhow::{Result, bail, ensure};
use doss_gate::names;
use doss_gate::policy::member::Member;
use doss_gate::policy::{Group, Policy};

use super::{Edited, PolicyFile};

/// A group that does not exist yet is made.
pub fn add(file: &PolicyFile, name: &str, member: &Member) -> Result<Edited> {
    let alphabet = "use only a-z, 0-9, `.`, `_` and `-`";
    ensure!(names::is_plain(name), "`{name}` is not a group name — {alphabet}");
    let (mut editor, mut notes) = (file.edit()?, Vec::new());
    match file.policy.group(name) {
        Some(group) if group.members.contains(member) => {}
        Some(_) => editor.add_member(name, member),
        None => {
            let near = file.policy.near_group(name).map(|near| format!("; did you mean `{near}`?"));
            notes.push(format!("`{name}` is a new group{}", near.unwrap_or_default()));
            editor.add_group(name, [member]);
        }
    }
    Ok(Edited { file: editor.finish()?, notes })
}

pub fn remove(file: &PolicyFile, name: &str, member: &Member) -> Result<Edited> {
    let group = file.policy.require_group(name)?;
    if !group.members.contains(member) {
        match way_in(&file.policy, group, member) {
            Some(way) => bail!(
                "`{name}` holds {member} only through `{way}` — change that, or take their access \
                 with `doss revoke`"
            ),
            None => bail!("`{name}` does not list {member} — `doss explain --json` lists members"),
        }
    }
    let mut editor = file.edit()?;
    editor.remove_member(name, member);
    let file = editor.finish()?;
    let way = way_in(&file.policy, file.policy.require_group(name)?, member);
    let note = way.map(|way| format!("{member} is still in `{name}`, through `{way}`"));
    Ok(Edited { notes: note.into_iter().collect(), file })
}

/// An entry of `group` that covers `member`.
fn way_in<'g>(policy: &Policy, group: &'g Group, member: &Member) -> Option<&'g Member> {
    let implied: Vec<_> = match member {
        Member::Id(id) => policy.groups_of(id).collect(),
        Member::Group(name) => policy.groups_implied_by(policy.group(name)?).collect(),
        Member::Matching(_) | Member::Anyone => Vec::new(),
    };
    group.members.iter().find(|listed| match (listed, member) {
        (Member::Anyone, _) => true,
        (Member::Matching(pattern), Member::Id(id)) => pattern.matches(id),
        (Member::Group(name), _) => implied.iter().any(|group| group.name == *name),
        _ => false,
    })
}

/// The file with a group that holds exactly `who`, and that group's name.
///
/// A group such as `friends` is not someone's own, even while they are its only member: whoever
/// joins it later would get what was meant for them.
pub(super) fn with_own_group(file: &PolicyFile, who: &Member) -> Result<(PolicyFile, String)> {
    let mut editor = file.edit()?;
    let name = match who {
        Member::Group(name) => file.policy.require_group(name)?.name.clone(),
        _ => {
            let ambiguous = *who == Member::Anyone && file.policy.group(&who.to_string()).is_some();
            ensure!(!ambiguous, "`anyone` is also a group's name — rename that group first");
            let name = own_name(who);
            let is_own = |group: &&Group| {
                let number = group.name.strip_prefix(&name).and_then(|it| it.strip_prefix('-'));
                group.members.iter().eq([who])
                    && (group.name == name
                        || number.is_some_and(|number| number.parse::<u32>().is_ok())
                        || !matches!(who, Member::Id(_)))
            };
            let own = file.policy.groups.iter().find(is_own);
            own.map_or_else(|| editor.add_group(&name, [who]), |group| group.name.clone())
        }
    };
    Ok((editor.finish()?, name))
}

/// `kordi-pedro` for `kordi:pedro`.
fn own_name(who: &Member) -> String {
    let typed =
        if *who == Member::Anyone { "public".into() } else { who.to_string().to_lowercase() };
    let words = typed.split(|c| !names::is_plain_char(c)).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-")
}

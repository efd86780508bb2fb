//! Facts whose names look like copies of a ruled topic, and which that rule would miss.

use jiff::Timestamp;

use super::diagnostic::{Code, Diagnostic};
use super::policy::{Group, Level, Policy};
use super::topic::Topic;

/// `E_COPY`, for a name such as `salary 2.md`.
pub fn copy(policy: &Policy, path: &str, topic: &Topic) -> Option<Diagnostic> {
    let (copy, original) = look_alikes(policy, topic, &[' ']).find(|(copy, original)| {
        // One group's rule on the copy does not speak for a group that it would leak to.
        !policy.groups.iter().any(|group| has_own_rule(group, topic, copy))
            || policy.groups.iter().any(|group| leaks(policy, group, topic, copy, original))
    })?;
    let message = format!("this looks like a copy of `{original}`, whose rule would miss it");
    Some(
        Diagnostic::new(format!("self/{path}"), Code::Copy, message)
            .hint(format!("rename or delete it, or give `{copy}` a rule of its own")),
    )
}

/// `W_COPY`, if a name such as `salary.old.md` discloses more than the rule on `salary` allows.
pub fn look_alike(policy: &Policy, path: &str) -> Option<Diagnostic> {
    let topic = Topic::of_file(path);
    look_alikes(policy, &topic, &['.', '-']).find_map(|(copy, original)| {
        let group =
            policy.groups.iter().find(|group| leaks(policy, group, &topic, copy, original))?;
        let message = format!("`{}` gets more of this than of `{original}`", group.name);
        Some(
            Diagnostic::new(format!("self/{path}"), Code::WarnCopy, message)
                .hint(format!("if it is a copy, delete it; if not, give `{copy}` its own rule")),
        )
    })
}

/// Each part of `topic` that is a ruled name, a separator and more; and that ruled topic.
fn look_alikes<'t>(
    policy: &'t Policy,
    topic: &'t Topic,
    separators: &'t [char],
) -> impl Iterator<Item = (&'t str, &'t str)> {
    let text = topic.as_str();
    let is_separator = |c: char| separators.contains(if c.is_whitespace() { &' ' } else { &c });
    text.match_indices(is_separator).filter(|(at, _)| policy.has_rule_on(&text[..*at])).map(
        move |(at, _)| {
            let end = text[at..].find('/').map_or(text.len(), |slash| at + slash);
            (&text[..end], &text[..at])
        },
    )
}

fn has_own_rule(group: &Group, topic: &Topic, copy: &str) -> bool {
    group.ruling(topic).is_some_and(|ruling| ruling.topic.as_str().len() >= copy.len())
}

/// Whether `group` may inherit more of `topic`, at any time, than its rule on `original` allows.
fn leaks(policy: &Policy, group: &Group, topic: &Topic, copy: &str, original: &str) -> bool {
    let Some(rule) = group.rules.get(original) else { return false };
    let ruling = group.ruling(topic);
    match ruling {
        Some(by) if by.is_never() || has_own_rule(group, topic, copy) => false,
        // A `never` also stands against what other groups give its members.
        _ if rule.is_never() => policy.groups.iter().any(|any| any.level(topic) > Level::No),
        Some(by) => by.schedule().gain_over(rule.terms.schedule(), Timestamp::MIN).is_some(),
        None => false,
    }
}

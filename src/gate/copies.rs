//! Facts whose names look like copies of a ruled topic, and which that rule would miss.

use std::borrow::Cow;

use jiff::Timestamp;

use crate::decision::Ruling;
use crate::diagnostic::{Code, Diagnostic};
use crate::names;
use crate::policy::{Group, Level, Policy};
use crate::topic::Topic;

/// A topic that is another with something added to one of its names.
struct LookAlike<'t> {
    /// The topic as far as the end of that name.
    copy: &'t str,
    /// The same without what was added.
    original: Cow<'t, str>,
    added: &'t str,
    /// The rest of the topic, if the name is a folder's.
    beneath: &'t str,
}

/// `E_COPY`, for a name such as `salary 2.md` or `salary_conflict-1.md`.
pub fn copy(policy: &Policy, path: &str, topic: &Topic) -> Option<Diagnostic> {
    let LookAlike { copy, original, .. } = look_alikes(policy, topic).find(|it| {
        let follows_a_space = it.added.starts_with(char::is_whitespace);
        let has_no_rule = || !policy.groups.iter().any(|group| it.has_own_rule(group, topic));
        // One group's rule on the copy does not speak for a group that it would leak to.
        let leaks = || policy.groups.iter().any(|group| it.leaks(policy, group, topic));
        (follows_a_space && policy.has_rule_on(&it.original) && (has_no_rule() || leaks()))
            || (names::marks_a_copy(it.added) && leaks())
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
    let (group, LookAlike { copy, original, .. }) = look_alikes(policy, &topic).find_map(|it| {
        Some((policy.groups.iter().find(|group| it.leaks(policy, group, &topic))?, it))
    })?;
    let message = format!("`{}` gets more of this than of `{original}`", group.name);
    let warning = Diagnostic::new(format!("self/{path}"), Code::WarnCopy, message)
        .hint(format!("if it is a copy, delete it; if not, give `{copy}` its own rule"));
    self::copy(policy, path, &topic).is_none().then_some(warning)
}

/// Each way to read `topic` as a copy of something that has a rule on or in it.
fn look_alikes<'t>(policy: &'t Policy, topic: &'t Topic) -> impl Iterator<Item = LookAlike<'t>> {
    let text = topic.as_str();
    let separators = text.match_indices(|c: char| !c.is_alphanumeric() && c != '/');
    let readings = separators.flat_map(move |(at, separator)| {
        let start = text[..at].rfind('/').map_or(0, |slash| slash + 1);
        let end = text[at..].find('/').map_or(text.len(), |slash| at + slash);
        let (copy, beneath) = text.split_at(end);
        let suffixed =
            LookAlike { copy, original: text[..at].into(), added: &text[at..end], beneath };
        // Google Drive writes `Copy of salary`.
        let before = &text[start..at];
        let prefixed = (before.starts_with("copy") && before.ends_with("of")).then(|| {
            let original = [&text[..start], &text[at + separator.len()..end]].concat().into();
            LookAlike { copy, original, added: before, beneath }
        });
        [suffixed].into_iter().chain(prefixed)
    });
    readings.filter(|it| policy.has_rule_within(&it.original))
}

impl LookAlike<'_> {
    fn has_own_rule(&self, group: &Group, topic: &Topic) -> bool {
        group.ruling(topic).is_some_and(|ruling| ruling.topic.as_str().len() >= self.copy.len())
    }

    /// Whether `group` may inherit more of `topic`, at any time, than its rule on the original allows.
    fn leaks(&self, policy: &Policy, group: &Group, topic: &Topic) -> bool {
        let is_on_original = |by: &Ruling| by.topic.as_str().len() >= self.original.len();
        let original = Topic::of_folder(&[&self.original, self.beneath].concat());
        let Some(limit) = group.ruling(&original).filter(is_on_original) else { return false };
        match group.ruling(topic) {
            Some(by) if by.is_never() || self.has_own_rule(group, topic) => false,
            // A `never` also stands against what other groups give its members.
            _ if limit.is_never() => policy.groups.iter().any(|any| any.level(topic) > Level::No),
            Some(by) => by.schedule().gain_over(limit.schedule(), Timestamp::MIN).is_some(),
            None => false,
        }
    }
}

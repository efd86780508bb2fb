//! Moves a fact or folder with its rules. Paths are relative to `self/`.
//!
//! The policy first gets rules for both places, then the one rename happens, and then the old rules
//! go. Each of those states gives everyone the same, so it may be killed at any point.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use doss_engine::vault::folder::{Folder, Kind};
use doss_engine::vault::survey::{Reading, Survey};
use doss_engine::vault::{FACTS, Vault};
use doss_gate::catalog::{self, Catalog};
use doss_gate::decision;
use doss_gate::names::{self, Refusal};
use doss_gate::policy::{Level, Policy};
use doss_gate::topic::Topic;
use jiff::Timestamp;

use super::move_record::MoveRecord;
use crate::edit::relocate::{Relocated, Relocation};
use crate::owner::policy_update::PolicyUpdate;
use crate::owner::typed;

pub struct Moved {
    pub from: String,
    pub to: String,
    pub notes: Vec<String>,
}

/// A fact's file, or a folder of facts.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    path: String,
    is_folder: bool,
}

impl Entry {
    fn topic(&self) -> Topic {
        if self.is_folder { Topic::of_folder(&self.path) } else { Topic::of_file(&self.path) }
    }

    /// What follows this entry's path in `path`, if that is or lies in this entry.
    fn rest<'p>(&self, path: &'p str) -> Option<&'p str> {
        path.strip_prefix(&self.path).filter(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

pub fn relocate(vault: &Vault, update: &PolicyUpdate, old: &str, new: &str) -> Result<Moved> {
    let (file, now) = (&update.file, Timestamp::now());
    let folder = update.root.folder(FACTS).map_err(|it| anyhow!("{}", it.diagnostic(FACTS)))?;
    let survey = Survey::of_area(vault, &update.root, FACTS, Some(&file.policy));
    let facts = &survey.files;
    let from = source(facts, old)?;
    let to = destination(&folder, &from, new)?;
    let relocation = Relocation { old: from.topic(), new: to.topic(), is_folder: from.is_folder };
    let staying = || facts.iter().filter(|(path, _)| from.rest(path).is_none());
    let stays_under = |topic| staying().find(|(path, _)| Topic::of_file(path).is_within(topic));

    let mut moved = Moved { from: from.path.clone(), to: to.path.clone(), notes: Vec::new() };
    let keeps_twins = || refuse_changed_clash(facts, &file.policy, (&from, &to));
    let record = MoveRecord { vault, update, survey: &survey, from: &from.path, to: &to.path };
    if relocation.old == relocation.new {
        keeps_twins()?;
        rename(update, &folder, &from, &to)?;
        return record.after(&file.policy).map(|()| moved);
    }
    ensure!(!relocation.new.is_within(&relocation.old), "`{old}` cannot move into itself");
    if let Some((path, _)) = stays_under(&relocation.new) {
        bail!("{FACTS}/{path} is in the way, since it shares the rules of `{}`", relocation.new);
    }

    keeps_twins()?;
    let Relocated { bridge, after, notes } = relocation.apply(file, now)?;
    moved.notes = notes;
    let needs_old_rules = stays_under(&relocation.old).map(|(path, _)| format!("{FACTS}/{path}"));

    record.before(&bridge.policy)?;
    update.save(&bridge)?;
    if let Err(error) = rename(update, &folder, &from, &to) {
        // The bridge is right either way, but the original only if nothing moved.
        if folder.stat(&from.path).is_ok() {
            update.replace(&bridge, file)?;
        }
        return Err(error);
    }
    record.after(&bridge.policy)?;
    match needs_old_rules {
        None => update.replace(&bridge, &after).context("it moved, but its old rules remain")?,
        Some(path) if file.policy.has_rule_within(&relocation.old) => {
            moved.notes.push(format!("the rules on `{}` also stay, for {path}", relocation.old));
        }
        Some(_) => {}
    }
    Ok(moved)
}

/// Fails if a granted fact has a twin only before the move, or only after it.
fn refuse_changed_clash(
    facts: &Catalog<Reading>,
    policy: &Policy,
    (from, to): (&Entry, &Entry),
) -> Result<()> {
    let later =
        |path: &str| from.rest(path).map_or(path.to_owned(), |rest| [&to.path, rest].concat());
    let names: Catalog<()> = facts.iter().map(|(path, _)| (later(path).into(), ())).collect();
    let changed = facts.iter().find_map(|(path, _)| {
        let (topic, later) = (Topic::of_file(path), later(path));
        let was = decision::clash(FACTS, facts, path, &topic);
        let problem = was.xor(decision::clash(FACTS, &names, &later, &Topic::of_file(&later)))?;
        policy.groups.iter().any(|group| group.level(&topic) > Level::No).then_some(problem)
    });
    let Some(problem) = changed else { return Ok(()) };
    bail!("this would change whether a fact is withheld, so nothing was changed: {problem}")
}

/// Takes `self/` off a path as it is typed.
fn below_facts(typed: &str) -> Result<&str> {
    typed::topic(typed)?;
    let inside = typed.split_once('/').filter(|(top, _)| top.eq_ignore_ascii_case(FACTS));
    Ok(inside.map_or(typed, |(_, rest)| rest).trim_end_matches('/'))
}

/// The one file or folder that `typed` names, in any spelling.
fn source(facts: &Catalog<Reading>, typed: &str) -> Result<Entry> {
    let path = below_facts(typed)?;
    let file = facts.paths_of(&Topic::of_file(path)).filter(|_| !typed.ends_with('/'));
    let mut found: BTreeSet<_> =
        file.map(|it| Entry { path: it.into(), is_folder: false }).collect();
    let topic = Topic::of_folder(path);
    for (fact, _) in facts.iter() {
        let slash = fact.match_indices('/').nth(path.matches('/').count());
        let folder = slash.map(|(at, _)| &fact[..at]).filter(|it| Topic::of_folder(it) == topic);
        found.extend(folder.map(|path| Entry { path: path.into(), is_folder: true }));
    }
    if found.len() > 1 && found.iter().all(|it| it.is_folder == typed.ends_with('/')) {
        found.retain(|entry| entry.path == path);
    }
    let spelt = |it: &Entry| format!("`{}{}`", it.path, if it.is_folder { "/" } else { "" });
    let choices = Vec::from_iter(found.iter().map(spelt));
    ensure!(choices.len() < 2, "`{typed}` could be {} — write one", choices.join(" or "));
    found.pop_first().with_context(|| {
        format!("no fact is at or under `{typed}` — `doss explain` lists the topics")
    })
}

/// As with `mv`, a folder that exists, or a final `/` for a fact, means into that folder.
fn destination(facts: &Folder, from: &Entry, typed: &str) -> Result<Entry> {
    let is_top = typed.trim_end_matches('/') == FACTS;
    let mut path = if is_top { String::new() } else { as_spelt(facts, from, below_facts(typed)?) };
    let name = from.path.rsplit('/').next().unwrap_or_default();
    let is_folder = facts.kind(&path).is_ok_and(|kind| kind == Kind::Folder)
        && Topic::of_folder(&path) != from.topic();
    if is_top || is_folder || (typed.ends_with('/') && !from.is_folder) {
        path = catalog::prefix(&path) + name;
    } else if !from.is_folder && names::strip_markdown_extension(&path).is_none() {
        path += ".md";
    }
    let parts = Vec::from_iter(path.split('/'));
    for (depth, part) in parts.iter().enumerate() {
        let is_folder = from.is_folder || depth + 1 < parts.len();
        let is_refused = Refusal::by_name(part.as_bytes(), is_folder, depth).is_some();
        ensure!(!is_refused && !names::is_ignored(part), "nothing named `{part}` is served there");
    }
    ensure!(facts.stat(&path).is_err(), "{FACTS}/{path} already exists");
    Ok(Entry { path, is_folder: from.is_folder })
}

/// `typed`, with each folder that exists spelt as it is on disk, so that no second folder of the
/// same topic is made. Only `from` itself may be given another spelling.
fn as_spelt(facts: &Folder, from: &Entry, typed: &str) -> String {
    typed.split('/').fold(String::new(), |parent, name| {
        let inside = |name: &str| catalog::prefix(&parent) + name;
        let names = facts.names_in(if parent.is_empty() { "." } else { &parent });
        let mut folders = Vec::from_iter(names.iter().flatten().map(|name| inside(name)));
        let (path, topic) = (inside(name), Topic::of_folder(&inside(name)));
        folders.retain(|folder| {
            Topic::of_folder(folder) == topic
                && *folder != from.path
                && facts.kind(folder).is_ok_and(|kind| kind == Kind::Folder)
        });
        if folders.contains(&path) { path } else { folders.into_iter().min().unwrap_or(path) }
    })
}

fn rename(update: &PolicyUpdate, facts: &Folder, from: &Entry, to: &Entry) -> Result<()> {
    if update.is_dry_run() {
        return Ok(());
    }
    let (from, to) = (&from.path, &to.path);
    facts.rename(from, to).with_context(|| format!("cannot move {FACTS}/{from} to {FACTS}/{to}"))
}

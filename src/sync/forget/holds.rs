//! Keeps a `forget` from releasing anything.
//!
//! A hold's id is a hash of text, so it has to go. But another device may have given the name to
//! another fact, and erasing the hold on that one would release it. So a hold is erased only if the
//! tombstone lists it. Any other stays in force, under an id that says nothing of the text.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use doss_engine::vault::check::{self, Checked};
use doss_engine::vault::decisions::{Choice, Decisions};
use doss_engine::vault::holds::{recorded, steps};
use doss_engine::vault::{FACTS, held_facts, records, rules};
use doss_gate::holds::{Cause, Hold};
use doss_gate::text::sha256_hex;
use doss_gate::topic::Topic;
use jiff::Timestamp;
use serde_json::Value;

use super::history::History;
use super::lineage::Lineage;
use crate::git::repo::{self, Repo, Version};
use crate::sync::merging::likeness::{CommonText, wording};
use crate::sync::policies::{self, POLICY};
use crate::sync::tombstone::{self, Tombstone};
use crate::sync::withhold;

/// A copy of the fact may be held only because the history shows where its text came from.
pub fn record_others(repo: &Repo, lineage: &Lineage) -> Result<()> {
    let Checked { surveys, policy, .. } = check::everything(&repo.vault)?;
    let Some(policy) = policy else { return Ok(()) };
    let own = names_on_disk(lineage);
    let goes = |topic: &Topic| own.iter().any(|it| it.is_within(&name(topic.as_str())));
    surveys[0].evidence.record_emptied_rules(&repo.root, goes)?;
    let mut unrecorded = held_facts::unrecorded(&surveys[0], &policy, Timestamp::now());
    unrecorded.retain(|hold| !own.contains(&name(&hold.topic)));
    records::add(&repo.root, recorded::KIND, &unrecorded)
}

/// Holds the copies of the fact that the device which forgot it never had, and so never showed.
pub fn record_unseen_copies(
    history: &History,
    lineage: &Lineage,
    tombstone: &Tombstone,
) -> Result<()> {
    let repo = history.repo;
    let theirs = repo.upstream().map_or(Ok(None), |it| repo.tip(&it.tracking_ref()))?;
    let theirs = history.steps.iter().position(|step| Some(step.commit) == theirs);
    let Some((ours, theirs)) = history.steps[history.work_tree()].parents.first().zip(theirs)
    else {
        return Ok(());
    };
    let knows = |position| history.tree(position).map(|tree| tombstone.is_in(Some(&tree)));
    let (knowing, other) = match (knows(*ours)?, knows(theirs)?) {
        (true, false) => (*ours, theirs),
        (false, true) => (theirs, history.work_tree()),
        _ => return Ok(()),
    };
    let seen = BTreeSet::from_iter(history.up_to([knowing]).flat_map(|it| it.written.values()));
    let trees = [history.tree(knowing)?, history.tree(other)?];
    let unseen =
        repo.changes(Some(&trees[0]), Some(&trees[1]))?.into_iter().filter_map(|(path, it)| {
            let is_other =
                repo::fact_path(&path).is_some() && !lineage.paths[other].contains(&path);
            it.filter(|it| is_other && !seen.contains(&it.id)).map(|it| (path, it))
        });
    let unseen = Vec::from_iter(unseen);
    let texts = Vec::from_iter(lineage.versions.values().flatten().copied());
    let ids = Vec::from_iter(unseen.iter().map(|(_, version)| version.id));
    let read = |id| repo.bytes(Version { id, mode: repo::FILE });
    let alike = steps::pair((&texts, &ids), read, |index| read(ids[index]))?;
    if alike.is_empty() {
        return Ok(());
    }
    let own = Vec::from_iter(lineage.paths[knowing].iter().map(Vec::as_slice));
    let (common, mut copies) = (CommonText::of(repo, Some(&trees[0]), &own)?, BTreeSet::new());
    for (text, copy) in alike {
        let (old, new) = (wording(repo, texts[text])?, wording(repo, ids[copy])?);
        copies.extend(common.is_quote(&old, &new).then_some(copy));
    }
    let on = |copy: usize| withhold::from_everyone(&unseen[copy].0, Some(unseen[copy].1));
    let as_copy = |hold| Hold { cause: Cause::Text, ..hold };
    let mut holds = Vec::from_iter(copies.into_iter().flat_map(on).map(as_copy));
    let rules = |tree| policies::parse(repo, repo::version_in(Some(tree), POLICY));
    let rules = [rules(&trees[0])?, rules(&trees[1])?, rules::policy(&repo.root).ok()];
    withhold::know_rules(&mut holds, &Vec::from_iter(rules.iter().flatten()));
    records::add(&repo.root, recorded::KIND, &holds)
}

/// Of the holds on `names`, the plain ids of those that guard no other fact: they were approved, or
/// the forgotten fact has their name now.
pub fn spent(repo: &Repo, lineage: &Lineage, names: &BTreeSet<Topic>) -> Result<BTreeSet<String>> {
    let (decisions, own) = (Decisions::read(&repo.root)?, names_on_disk(lineage));
    let (mut spent, mut open) = (BTreeSet::new(), BTreeSet::new());
    let failed = |problem| anyhow!("{problem}");
    for path in records::paths(&repo.root, recorded::KIND).map_err(failed)? {
        for hold in records::read_file::<Value>(&repo.root, &path).map_err(failed)? {
            let [id, topic] = ["id", "topic"].map(|key| hold[key].as_str().unwrap_or_default());
            if names.contains(&name(topic)) {
                let is_approved = decisions.get(id) == Some(Choice::Approved);
                let is_spent = is_approved || own.contains(&name(topic));
                if is_spent { &mut spent } else { &mut open }
                    .insert(plain_id(path.as_bytes(), &hold));
            }
        }
    }
    Ok(&spent - &open)
}

/// The file of holds at `path`, with nothing left in it of the forgotten fact's text.
pub fn without(path: &[u8], lines: &[u8], tombstone: &Tombstone) -> Vec<u8> {
    let mut kept = Vec::new();
    for line in lines.split_inclusive(|&byte| byte == b'\n') {
        let Ok(mut hold @ Value::Object(_)) = serde_json::from_slice(line) else {
            kept.extend(line);
            continue;
        };
        let had =
            |key: &str| hold[key].as_str().is_some_and(|it| tombstone.had(&Topic::of_folder(it)));
        let (is_on_it, is_from_it) = (had("topic"), had("from"));
        if is_on_it {
            let id = plain_id(path, &hold);
            if tombstone.lists_hold(&id) {
                continue;
            }
            hold["id"] = id.into();
        }
        if is_from_it {
            hold["from"] = "".into();
        }
        match is_on_it || is_from_it {
            true => kept.extend(format!("{hold}\n").into_bytes()),
            false => kept.extend(line),
        }
    }
    kept
}

/// A hash of only what no `forget` changes, so all devices agree on it in whatever order they erase.
fn plain_id(path: &[u8], hold: &Value) -> String {
    let mut hold = hold.clone();
    (hold["id"], hold["from"]) = (Value::Null, Value::Null);
    sha256_hex([path, hold.to_string().as_bytes()].concat())[..32].to_owned()
}

fn name(topic: &str) -> Topic {
    Topic::of_folder(&format!("{FACTS}/{topic}"))
}

fn names_on_disk(lineage: &Lineage) -> BTreeSet<Topic> {
    lineage.on_disk().iter().map(|path| tombstone::name_of(path)).collect()
}

//! The holds on a forgotten name.
//!
//! A hold's id is a hash of text, so it has to go. But another device may have given the name to
//! another fact, and erasing the hold on that one would release it. So a hold is erased only if the
//! tombstone lists it. Any other stays in force, under an id that says nothing of the text.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use doss_engine::vault::check::{self, Checked};
use doss_engine::vault::decisions::{Choice, Decisions};
use doss_engine::vault::holds::{self, recorded};
use doss_engine::vault::{FACTS, records};
use doss_gate::text::sha256_hex;
use doss_gate::topic::Topic;
use jiff::Timestamp;
use serde_json::Value;

use super::lineage::Lineage;
use super::tombstone::{self, Tombstone};
use crate::sync::git::repo::Repo;

/// A copy of the fact may be held only because the history shows where its text came from.
pub fn record_others(repo: &Repo, lineage: &Lineage) -> Result<()> {
    let Checked { surveys, policy, .. } = check::everything(&repo.vault)?;
    let Some(policy) = policy else { return Ok(()) };
    let own = names_on_disk(lineage);
    let mut unrecorded = holds::unrecorded(&surveys[0], &policy, Timestamp::now());
    unrecorded.retain(|hold| !own.contains(&name(&hold.topic)));
    records::add(&repo.root, recorded::KIND, &unrecorded)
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

//! Devices that are too old to obey the vault.
//!
//! Each device's record names the newest format that it reads. One that refuses the policy serves
//! nothing, so the policy is always sent. One that misreads a fact would leak it, so that fact
//! waits here.

use std::collections::BTreeSet;

use anyhow::Result;
use doss_engine::vault::check::Checked;
use doss_engine::vault::devices::{self, Device, FORMAT, Registry};
use doss_engine::vault::lint::exposure::Exposure;
use doss_engine::vault::survey::{Reading, Survey};
use doss_engine::vault::{FACTS, Vault, rules};
use doss_gate::policy::Policy;
use doss_gate::policy::member::Member;
use doss_gate::policy::reading::ReadOptions;
use doss_gate::policy::terms::Terms;
use doss_gate::text::{self, printable};

use super::selection::Selection;
use crate::git::repo::{self, Repo, Version};

/// Every format hides a fact that has this line.
const SUGGESTED: &str = "status: suggested # until an edit that waits on another device is synced";

/// The oldest format that serves no more of this fact than this one does.
fn needed_by_fact(fact: &Reading) -> u32 {
    let Ok(summary) = &fact.summary else { return FORMAT };
    let has_hidden_text = fact.outline.has_comments || summary.is_tagged();
    if fact.hides_itself {
        2
    } else if has_hidden_text && !summary.is_suggested() {
        3
    } else {
        1
    }
}

/// The oldest format that reads all of this policy.
fn needed_by_policy(policy: &Policy) -> u32 {
    let rules = policy.rules().map(|(_, topic, rule)| match rule.terms {
        Terms::Always(_) if !topic.is_everything() => 1,
        Terms::Always(_) | Terms::Never | Terms::Until(..) => 2,
        Terms::FullThenRough(..) => 3,
    });
    let members = policy.groups.iter().flat_map(|group| &group.members).map(|it| match it {
        Member::Id(_) => 1,
        Member::Matching(_) | Member::Group(_) | Member::Anyone => 2,
    });
    let reading = match policy.reading.shows_comments || !policy.only_for.is_empty() {
        true => 3,
        false if policy.reading.other_keys.is_empty() => 1,
        false => 2,
    };
    rules.chain(members).fold(reading, u32::max)
}

/// The other active devices that read an older format than this one.
pub fn outdated(vault: &Vault) -> Result<Vec<Device>> {
    let root = vault.root()?;
    let this = devices::known_id(vault.path(), &root);
    let mut others = Registry::read(&root).devices;
    others.retain(|it| it.active && it.format < FORMAT && Some(&it.id) != this.as_ref());
    Ok(others)
}

/// The device's name, and what to do about it.
pub fn way_out(Device { id, label, .. }: &Device) -> String {
    format!(
        "upgrade doss on {id} ({}) and run `doss sync` there; if it is gone, run `doss deactivate {id}`",
        printable(label)
    )
}

/// A sentence for each device that is too old for what the vault holds.
pub fn warnings(vault: &Vault, checked: &Checked) -> Result<Vec<String>> {
    let describe = |device: &Device| {
        let mut facts = checked.surveys[0].files.iter().filter(|(_, it)| it.summary.is_ok());
        let why = match facts.find(|(_, fact)| needed_by_fact(fact) > device.reads()) {
            Some((path, _)) => format!("would serve what {FACTS}/{} hides", printable(path)),
            None if needed_by_policy(checked.policy.as_ref()?) > device.reads() => {
                "cannot read policy.yaml".to_owned()
            }
            None => return None,
        };
        Some(format!("{} is too old for this vault, and {why} — {}", device.id, way_out(device)))
    };
    Ok(outdated(vault)?.iter().filter_map(describe).collect())
}

/// Keeps each text that another device would misread out of the next push, even if the owner has
/// committed it with git. The edit may have hidden something, so the text that the remote already
/// has is hidden meanwhile.
pub fn withhold(repo: &Repo, selection: &mut Selection) -> Result<()> {
    let oldest = outdated(&repo.vault)?.iter().map(Device::reads).min();
    let Some((oldest, upstream)) = oldest.zip(repo.upstream()) else { return Ok(()) };
    let head = repo.head()?;
    let pushed = repo.tree(repo.merge_base(head, repo.tip(&upstream.tracking_ref())?)?)?;
    let mut outgoing = repo.changes(pushed.as_ref(), repo.tree(head)?.as_ref())?;
    outgoing.extend(selection.changes.clone());
    outgoing.retain(|path, version| repo::fact_path(path).is_some() && version.is_some());
    if outgoing.is_empty() {
        return Ok(());
    }
    let policy = rules::policy(&repo.root).unwrap_or_default();
    let on_disk = Survey::of_area(&repo.vault, &repo.root, FACTS, Some(&policy)).files;
    let exposure = Exposure::new(&policy, jiff::Timestamp::now());
    let is_held = |fact: &Reading| fact.holds.0.iter().any(|it| exposure.is_ever_stopped_by(it));
    let mut waiting = BTreeSet::new();
    for (path, version) in outgoing {
        let Some((inside, version)) = repo::fact_path(&path).zip(version) else { continue };
        let to_be_sent = Reading::of(inside, &repo.bytes(version)?, &policy.reading);
        let mut readings = on_disk.get(inside).into_iter().chain([&to_be_sent]);
        if readings.any(|fact| needed_by_fact(fact) > oldest || is_held(fact)) {
            let earlier = repo::version_in(pushed.as_ref(), &path);
            let hides = |marked: &[u8]| is_hidden(inside, marked, &policy.reading);
            let hidden = earlier.map(|it| mark(repo, it, hides)).transpose()?;
            selection.changes.insert(path.clone(), hidden.flatten());
            waiting.insert(path);
        }
    }
    if !waiting.is_empty() {
        selection.warnings.push(format!(
            "not synced, and not served by other devices, until all can read it: {}",
            repo::listed(&waiting)
        ));
    }
    selection.left.extend(waiting);
    Ok(())
}

/// Stores the version as [`marked`], or as it is if it is no text. `None` unless those bytes `will_do`.
pub fn mark(
    repo: &Repo,
    version: Version,
    will_do: impl FnOnce(&[u8]) -> bool,
) -> Result<Option<Version>> {
    let bytes = repo.bytes(version)?;
    let bytes = marked(&bytes).unwrap_or(bytes);
    will_do(&bytes).then(|| repo.store(&bytes)).transpose()
}

/// With [`SUGGESTED`] in its frontmatter, where a `status` of its own is a fault. `None` if it is
/// no text.
fn marked(bytes: &[u8]) -> Option<Vec<u8>> {
    let text = text::decode("", bytes).ok()?;
    let marked = match text.split_once('\n').filter(|(first, _)| first.trim_end() == "---") {
        Some((_, rest)) if rest.starts_with(SUGGESTED) => return Some(bytes.into()),
        Some((_, rest)) => format!("---\n{SUGGESTED}\n{rest}"),
        None => format!("---\n{SUGGESTED}\n---\n{text}"),
    };
    Some(marked.into())
}

pub fn is_marked(bytes: &[u8]) -> bool {
    marked(bytes).is_some_and(|it| it == bytes)
}

/// Whether no rule of this release could serve this version.
pub fn is_withheld(path: &str, bytes: &[u8], options: &ReadOptions) -> bool {
    Reading::of(path, bytes, options).summary.ok().is_none_or(|summary| summary.is_suggested())
}

/// Whether no rule could serve this version, and it has no fault that would stop an older device.
fn is_hidden(path: &str, bytes: &[u8], options: &ReadOptions) -> bool {
    Reading::of(path, bytes, options).summary.is_ok_and(|summary| summary.is_suggested())
}

//! Unknown frontmatter keys: one question for each, however many notes it withholds.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;
use doss_engine::vault::acknowledged::item_id;
use doss_engine::vault::check::Checked;
use doss_engine::vault::decisions::{self, Choice, Decisions};
use doss_engine::vault::{Vault, survey};
use doss_gate::decision::Gate;
use doss_gate::diagnostic::Code;
use doss_gate::fact::{self, Fact, frontmatter};
use doss_gate::policy::Level;
use doss_gate::policy::reading::{OTHER_KEYS, ReadOptions, SECTION};
use doss_gate::text::printable;
use doss_gate::topic::Topic;

use super::{Item, ItemKind, Subject};
use crate::owner::import::doubts;
use crate::owner::policy_update::PolicyUpdate;
use crate::owner::readers::{Everyone, ReaderNames, ShownText};

/// A question shows this many of its notes.
const MOST_SHOWN: usize = 3;

#[derive(Default)]
pub struct Properties {
    pub items: Vec<Item>,
    /// The files whose only faults these are, so that they need no item of their own.
    pub paths: HashSet<String>,
}

/// What one key withholds.
#[derive(Default)]
struct Withheld {
    paths: Vec<String>,
    digests: Vec<String>,
    readers: BTreeSet<String>,
    doubt: Option<String>,
}

/// A key that looks like a slip for one that hides is no question, but an error to mend.
pub fn find(vault: &Vault, checked: &Checked) -> Result<Properties> {
    let is_about_a_key = |code| matches!(code, Code::Field | Code::Value);
    let faulty = checked.problems.iter().filter(|it| is_about_a_key(it.code)).map(|it| &*it.path);
    let faulty = BTreeSet::from_iter(faulty);
    let Some(policy) = checked.policy.as_ref().filter(|_| !faulty.is_empty()) else {
        return Ok(Properties::default());
    };
    let (root, everyone) = (vault.root()?, Everyone::under(policy));
    let (mut found, mut by_key) = (Properties::default(), BTreeMap::<_, Withheld>::new());
    for path in faulty {
        let Ok(contents) = root.read(path, fact::MAX_BYTES) else { continue };
        let mut keys = frontmatter::keys_to_list(&contents.bytes);
        keys.retain(|it| it.meant.is_none() && !it.seems_to_hide && ReadOptions::can_list(&it.key));
        let mut options = policy.reading.clone();
        keys.retain(|it| options.other_keys.insert(it.key.clone()));
        let Ok(fact) = Fact::parse(path, &contents.bytes, &options) else { continue };
        let topic = path.strip_prefix("self/").map(Topic::of_file);
        let readers = everyone.who(|gate: &Gate| {
            let level = topic.as_ref().map_or(Level::No, |topic| gate.level(topic));
            fact.summary.fingerprint(level).is_some() && gate.leaves_any_of(&fact.summary)
        });
        let doubts = doubts::of(&contents.bytes, |_| false);
        for key in keys.into_iter().map(|it| it.key) {
            let doubt = doubts.iter().find(|it| it.starts_with(&format!("{key}:"))).cloned();
            let withheld = by_key.entry(key).or_default();
            withheld.paths.push(path.to_owned());
            withheld.digests.push(survey::digest(&contents.bytes).to_string());
            withheld.readers.extend(readers.iter().cloned());
            withheld.doubt = withheld.doubt.take().or(doubt);
        }
        found.paths.insert(path.to_owned());
    }
    let decisions = Decisions::read(&root).unwrap_or_default();
    by_key.retain(|key, _| decisions.get(&refusal_id(key)).is_none());
    found.items = by_key.into_iter().map(item).collect();
    Ok(found)
}

fn item((key, Withheld { paths, digests, readers, doubt }): (String, Withheld)) -> Item {
    let covered = [&key].into_iter().chain(&paths).chain(&digests).chain(&readers);
    let mut why = format!("the unknown property `{key}` withholds {} note(s)", paths.len());
    why.extend(doubt.map(|doubt| format!(", and `{doubt}` might mean private")));
    Item {
        id: item_id(&Vec::from_iter(["property"].into_iter().chain(covered.map(|it| &**it)))),
        kind: ItemKind::Held,
        topic: None,
        readers: ReaderNames::from_iter(readers),
        why: printable(&why).to_string(),
        subject: Subject::Property { property: key, paths },
    }
}

/// The first few notes, with their frontmatter.
pub fn passages(vault: &Vault, paths: &[String], readers: &ReaderNames) -> Result<Vec<ShownText>> {
    let root = vault.root()?;
    let passage = |path: &String| {
        let bytes = root.read(path, fact::MAX_BYTES).ok()?.bytes;
        let after = format!("{path}\n{}", doss_gate::text::decode(path, &bytes).ok()?);
        Some(ShownText { level: Level::Full, readers: readers.clone(), before: None, after })
    };
    Ok(paths.iter().filter_map(passage).take(MOST_SHOWN).collect())
}

/// Lists the key in the policy, for these notes and all later ones.
pub fn approve(vault: &Vault, key: &str) -> Result<()> {
    let update = PolicyUpdate::open(vault, false)?;
    let mut editor = update.file.edit()?;
    if !update.file.policy.reading.lists(key) {
        editor.append(&[SECTION, OTHER_KEYS], key);
    }
    update.save(&editor.finish()?)
}

/// The key goes on withholding its notes, later ones too, and is not asked about again.
pub fn reject(vault: &Vault, key: &str) -> Result<()> {
    let (id, topic) = (refusal_id(key), String::new());
    decisions::add(&vault.root()?, &[decisions::Decision { id, topic, choice: Choice::Rejected }])
}

fn refusal_id(key: &str) -> String {
    item_id(&["property", key])
}

//! Facts that are new or changed for some reader since the owner last looked.
//!
//! What counts is the text that each reader is served. An edit to a comment, to the frontmatter or
//! to a part that nobody gets is no news, and neither is a reader's loss.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use anyhow::Result;
use doss_engine::vault::acknowledged::item_id;
use doss_engine::vault::folder::Folder;
use doss_engine::vault::survey::{self, Reading};
use doss_engine::vault::{FACTS, Vault, check};
use doss_gate::decision::Offer;
use doss_gate::fact::{self, Fact};
use doss_gate::policy::{Level, Policy};
use doss_gate::topic::Topic;
use doss_gate::{names, text};

use super::baseline::{self, Baseline, Seen, SeenText};
use super::{Item, ItemKind, Subject};
use crate::owner::readers::{self, Everyone, ReaderNames, Recipients, ShownText};
use crate::owner::reports::{VaultState, history};

/// The vault as it is served now, beside what the owner last saw of it.
struct Comparer<'s> {
    root: Folder,
    state: &'s VaultState,
    baseline: Baseline,
}

/// A fact that may be served.
struct Present<'s> {
    topic: &'s Topic,
    /// Relative to `self/`.
    path: &'s str,
    reading: &'s Reading,
    /// Each with the id of its list of names.
    audiences: Rc<[(Recipients<'s>, String)]>,
}

pub fn items(vault: &Vault, state: &VaultState) -> Result<Vec<Item>> {
    let comparer = Comparer::new(vault, state)?;
    // By the lists that have a text now and the lists that had it, which many facts share.
    let mut gainers = HashMap::<Vec<_>, (ReaderNames, String)>::new();
    let mut items = Vec::new();
    for fact in comparer.facts(None) {
        let seen = comparer.seen(&fact).map_or(&[][..], |seen| &seen.texts);
        let now = if seen.is_empty() { None } else { comparer.texts(&fact) };
        let had = |at: usize| {
            let same = |old: &&SeenText| now.as_ref().is_some_and(|it| it[at].digest == old.digest);
            Vec::from_iter(seen.iter().filter(same).map(|old| old.readers.clone()))
        };
        let lists =
            fact.audiences.iter().enumerate().map(|(at, (_, list))| (list.clone(), had(at)));
        let (readers, list) = gainers.entry(lists.collect()).or_insert_with_key(|lists| {
            let gains = fact.audiences.iter().zip(lists).flat_map(|((audience, _), (_, had))| {
                audience.names.iter().filter(|name| !comparer.baseline.is_in_any(name, had))
            });
            let names = ReaderNames::from_iter(BTreeSet::from_iter(gains).into_iter().cloned());
            (names.clone(), baseline::list_id(&names))
        });
        if readers.is_empty() {
            continue;
        }
        let is_same = |new: &SeenText| seen.iter().any(|old| old.digest == new.digest);
        let why = match &now {
            _ if seen.is_empty() => "is new",
            Some(now) if now.iter().all(is_same) => "has new readers",
            _ => "has changed",
        };
        let digest = fact.reading.digest.to_string();
        items.push(Item {
            id: item_id(&["visible", fact.topic.as_str(), &digest, list]),
            kind: ItemKind::Visible,
            topic: Some(fact.topic.to_string()),
            readers: readers.clone(),
            why: why.into(),
            subject: Subject::Visible { path: in_vault(fact.path) },
        });
    }
    Ok(items)
}

/// Each text that is served of the fact at `path`, and what its readers had before.
pub fn passages(vault: &Vault, state: &VaultState, path: &str) -> Result<Vec<ShownText>> {
    let comparer = Comparer::new(vault, state)?;
    let Some(fact) = comparer.facts(Some(&[path])).next() else { return Ok(Vec::new()) };
    let Some(served) = comparer.read(&fact) else {
        anyhow::bail!("{path} has changed since it was listed — run `doss review` again");
    };
    let passage = |((audience, _), (level, after)): (&(Recipients, String), (Level, String))| {
        ShownText { level, readers: audience.names.clone(), before: None, after }
    };
    let mut passages = Vec::from_iter(fact.audiences.iter().zip(served).map(passage));
    add_earlier_texts(vault, &comparer.baseline, (&state.policy, fact.path), &mut passages)?;
    passages.retain(|it| it.before.as_ref() != Some(&it.after));
    Ok(passages)
}

/// Gives each passage the text that all its readers had when the owner last looked, if history has it.
pub(super) fn add_earlier_texts(
    vault: &Vault,
    baseline: &Baseline,
    (policy, path): (&Policy, &str),
    passages: &mut [ShownText],
) -> Result<()> {
    let topic = Topic::of_file(path);
    let Some(seen) = baseline.facts.get(topic.as_str()).filter(|it| !it.texts.is_empty()) else {
        return Ok(());
    };
    let whole = history::texts(vault, FACTS, &topic)?;
    let cut = |text: &String| readers::unless_held(policy, path, text.as_bytes());
    for ShownText { readers, before, .. } in passages {
        let had =
            |old: &&SeenText| readers.iter().all(|it| baseline.is_in_any(it, &[&old.readers]));
        *before = seen.texts.iter().find(had).and_then(|old| {
            let mut texts =
                whole.iter().cloned().chain(whole.iter().flat_map(cut).map(|it| it.after));
            texts.find(|text| baseline::digest(text) == old.digest)
        });
    }
    Ok(())
}

/// Notes the facts at `paths`, or all facts, as they are in `state`. One that was saved again since
/// then is left for the next review.
pub fn mark_seen(vault: &Vault, state: &VaultState, paths: Option<&[&str]>) -> Result<()> {
    let comparer = Comparer::new(vault, state)?;
    let (at, mut looks, mut lists) = (comparer.baseline.next_moment(), Vec::new(), HashMap::new());
    let mut present = HashSet::new();
    for fact in comparer.facts(paths) {
        present.insert(fact.topic.as_str());
        let (Some(texts), file) = (comparer.texts(&fact), fact.reading.digest) else { continue };
        let is_known = match comparer.seen(&fact) {
            Some(seen) => seen.texts == texts && (seen.file == file || texts.is_empty()),
            None => texts.is_empty(),
        };
        if !is_known {
            lists.extend(fact.audiences.iter().map(|(it, id)| (id.clone(), it.names.clone())));
            looks.push(Seen { topic: fact.topic.to_string(), at, file, texts });
        }
    }
    if paths.is_none() && state.seal.is_empty() {
        let known = comparer.baseline.facts.iter();
        let gone = known
            .filter(|(topic, seen)| !present.contains(topic.as_str()) && !seen.texts.is_empty());
        looks.extend(gone.map(|(topic, _)| Seen {
            topic: topic.clone(),
            at,
            file: 0,
            texts: vec![],
        }));
    }
    comparer.baseline.add(&comparer.root, looks, lists)
}

/// Notes each file as seen if it is as the owner has just approved it, by its path and digest.
pub fn mark_approved(vault: &Vault, approved: &[(String, u64)]) -> Result<()> {
    if approved.is_empty() {
        return Ok(());
    }
    let (state, approved) =
        (VaultState::of_checked(check::everything(vault)?), HashSet::<_>::from_iter(approved));
    let files = state.files().map(|(_, path, reading)| (in_vault(path), reading.digest));
    let paths = Vec::from_iter(files.filter(|file| approved.contains(file)).map(|(path, _)| path));
    mark_seen(vault, &state, Some(&Vec::from_iter(paths.iter().map(String::as_str))))
}

/// Notes as seen the facts at `topics`, whose new readers under a new policy the owner has just been
/// shown. One that waited `before` that still waits.
pub fn mark_granted(
    vault: &Vault,
    [before, after]: [&VaultState; 2],
    topics: &BTreeSet<&Topic>,
) -> Result<()> {
    let waiting =
        HashSet::<_>::from_iter(items(vault, before)?.into_iter().flat_map(|it| it.topic));
    let granted =
        after.files().filter(|(it, ..)| topics.contains(it) && !waiting.contains(it.as_str()));
    let paths = Vec::from_iter(granted.map(|(_, path, _)| in_vault(path)));
    mark_seen(vault, after, Some(&Vec::from_iter(paths.iter().map(String::as_str))))
}

fn in_vault(path: &str) -> String {
    format!("{FACTS}/{path}")
}

impl<'s> Comparer<'s> {
    fn new(vault: &Vault, state: &'s VaultState) -> Result<Self> {
        Ok(Self { root: vault.root()?, state, baseline: Baseline::read(&vault.root()?) })
    }

    /// Those at `paths` in the vault, or all. The gates are asked once for each class of facts.
    fn facts(&self, paths: Option<&[&str]>) -> impl Iterator<Item = Present<'s>> + use<'s> {
        let (state, everyone, mut by_class) =
            (self.state, Everyone::under(&self.state.policy), HashMap::new());
        let wanted = paths.map(|it| HashSet::<_>::from_iter(it.iter().map(ToString::to_string)));
        let files = state.files().filter(move |(_, path, _)| {
            wanted.as_ref().is_none_or(|wanted| wanted.contains(&in_vault(path)))
        });
        files.map(move |(topic, path, reading)| {
            let audiences: &Rc<_> = by_class.entry(state.class(topic)).or_insert_with(|| {
                let audiences = everyone.audiences(|gate| state.offer(gate, path)).into_iter();
                let with_id = |audience: Recipients<'s>| {
                    let id = baseline::list_id(&audience.names);
                    (audience, id)
                };
                audiences.map(with_id).collect::<Rc<[_]>>()
            });
            Present { topic, path, reading, audiences: audiences.clone() }
        })
    }

    fn seen(&self, fact: &Present) -> Option<&Seen> {
        self.baseline.facts.get(fact.topic.as_str())
    }

    fn offers(&self, fact: &Present) -> Option<Vec<Offer>> {
        fact.audiences.iter().map(|(it, _)| self.state.offer(&it.gate, fact.path)).collect()
    }

    /// What each audience is served. `None` if the file has changed since it was surveyed.
    fn read(&self, fact: &Present) -> Option<Vec<(Level, String)>> {
        let path = in_vault(fact.path);
        let bytes = self.root.read(&path, fact::max_bytes(&path)).ok()?.bytes;
        if names::is_attachment(&path) {
            let text = format!("an attachment with the SHA-256 {}", text::sha256_hex(bytes));
            return Some(vec![(Level::Full, text); fact.audiences.len()]);
        }
        let parsed = Fact::parse(&path, &bytes, &self.state.policy.reading).ok();
        let parsed = parsed.filter(|_| survey::digest(&bytes) == fact.reading.digest)?;
        let text = |offer: Offer| Some((offer.level(), offer.redeem(&parsed)?.text().to_string()));
        self.offers(fact)?.into_iter().map(text).collect()
    }

    /// The same in short. The file is not read if it is as it was seen, and so are the sizes.
    fn texts(&self, fact: &Present) -> Option<Vec<SeenText>> {
        let lengths = Vec::from_iter(self.offers(fact)?.iter().map(|it| it.fingerprint().len));
        let seen = self.seen(fact).filter(|seen| seen.file == fact.reading.digest);
        let known = fact.audiences.iter().zip(&lengths).map(|((_, list), len)| {
            let same = seen?.texts.iter().find(|old| old.len == *len && old.readers == *list)?;
            Some(same.digest.clone())
        });
        let digests = known.collect::<Option<Vec<_>>>().or_else(|| {
            Some(self.read(fact)?.iter().map(|(_, text)| baseline::digest(text)).collect())
        })?;
        let texts = fact.audiences.iter().zip(lengths).zip(digests);
        let text = |(((_, list), len), digest): ((&(_, String), _), _)| SeenText {
            len,
            digest,
            readers: list.clone(),
        };
        Some(texts.map(text).collect())
    }
}

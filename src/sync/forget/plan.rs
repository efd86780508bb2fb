//! What a `forget` would erase, and what it would leave.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};
use doss_engine::vault::ledger::texts;
use doss_engine::vault::{AREAS, FACTS};
use doss_gate::fact::owners_copy::OwnersCopy;
use doss_gate::topic::{self, Topic};
use git2::Oid;

use super::history::{Deleted, History, Paths};
use super::lineage::Lineage;
use super::references::References;
use super::traces;
use crate::git::repo::{self, Repo};
use crate::sync::tombstone::{self, Names, Tombstone};

pub struct Plan {
    pub(super) tombstone: Tombstone,
    blobs: BTreeSet<Oid>,
    /// Each path that the fact has had, and how many versions it held.
    pub versions: BTreeMap<Vec<u8>, usize>,
    /// Its files in the work tree, with their conflict copies and backups.
    pub on_disk: Paths,
    /// Other files that hold a sentence of it, and whether they still do or only once did.
    pub quoting: BTreeMap<Vec<u8>, bool>,
}

impl Plan {
    /// A topic may be a folder.
    pub(super) fn make(repo: &Repo, topics: &[Topic]) -> Result<Self> {
        let history = History::load(repo, &References::read(repo)?.commits(repo))?;
        let is_fact_within = |path: &[u8], topic: &Topic| {
            tombstone::name_of(path).is_within(&Topic::of_folder(&format!("{FACTS}/{topic}")))
        };
        // `notes/pay` is a file of that area only if no fact has had the name.
        let is_outside = |topic: &&Topic| {
            let mut written = history.steps.iter().flat_map(|step| step.written.keys());
            topic
                .as_str()
                .split_once('/')
                .is_some_and(|(area, _)| area != FACTS && AREAS.contains(&area))
                && !written.any(|path| is_fact_within(path, topic))
        };
        let outside = Vec::from_iter(topics.iter().filter(is_outside));
        let is_within = |path: &[u8], topic: &Topic| {
            is_fact_within(path, topic)
                || (outside.contains(&topic) && tombstone::name_of(path).is_within(topic))
        };
        let is_named = |path: &[u8]| topics.iter().any(|topic| is_within(path, topic));
        let mut earlier = Deleted::new();
        let (births, lineage) = loop {
            let births = history.births(&is_named, &earlier)?;
            let lineage = history.follow(&Tombstone::new(&births, &Names::default())?)?;
            let found = history.predecessors(&lineage)?;
            if found.is_subset(&earlier) {
                break (births, lineage);
            }
            earlier.extend(found);
        };
        let mut sentences = Sentences::default();
        lineage.versions.values().flatten().for_each(|blob| sentences.add(&text_of(repo, *blob)));
        let mut versions = BTreeMap::from_iter(
            lineage.versions.iter().map(|(path, all)| (path.clone(), all.len())),
        );
        for (path, texts) in never_committed(&history)? {
            if is_named(&path) || texts.iter().any(|text| sentences.occur_in(text)) {
                versions.insert(path, texts.len());
            }
        }
        for topic in topics {
            if !versions.keys().any(|path| is_within(path, topic)) {
                let hint = match history.moved_to(&|path| is_within(path, topic))? {
                    Some(new) => format!("it was moved to {}, so name that", repo::listed([&new])),
                    None => format!("`doss history {topic}` says if it has moved"),
                };
                bail!("no fact is named {topic}, or was when it was deleted — {hint}");
            }
        }
        let elsewhere = Vec::from_iter(lineage.on_disk().iter().filter(|path| !is_named(path)));
        if !elsewhere.is_empty() {
            bail!(
                "the same fact is also at {} — name that too, or delete it",
                repo::listed(elsewhere)
            );
        }
        let mut names = history.names(&lineage)?;
        names.all.extend(versions.keys().map(|path| tombstone::name_of(path)));
        Ok(Self {
            tombstone: Tombstone::new(&births, &names)?,
            blobs: lineage.versions.values().flatten().copied().collect(),
            on_disk: files_on_disk(&history, &lineage)?,
            quoting: quoting(&history, &lineage, &sentences)?,
            versions,
        })
    }

    /// Fails if a pull since the `earlier` plan has given the name to another fact.
    pub fn require_same_fact(&self, earlier: &Self) -> Result<()> {
        ensure!(
            earlier.blobs.is_empty() || !self.blobs.is_disjoint(&earlier.blobs),
            "another device has moved that fact and given its name to another, so nothing was \
             erased — `doss history` shows where it went"
        );
        Ok(())
    }

    /// Whether the fact has had this topic.
    pub fn had(&self, topic: &Topic) -> bool {
        self.tombstone.had(topic)
    }
}

pub(super) fn files_on_disk(history: &History, lineage: &Lineage) -> Result<Paths> {
    let paths = &Paths::from_iter(lineage.versions.keys().cloned()) - &history.reused(lineage)?;
    Ok(&traces::copies(history.repo, &paths)? | lineage.on_disk())
}

/// The paths that no commit or file has, but that were read or proposed, with the texts kept of them.
fn never_committed(history: &History) -> Result<BTreeMap<Vec<u8>, Vec<String>>> {
    let written = history.steps.iter().flat_map(|step| step.written.keys());
    let written = BTreeSet::from_iter(written.map(|path| tombstone::name_of(path)));
    let mut found = BTreeMap::new();
    for topic in traces::topics(history.repo)?.iter().filter(|topic| !topic.is_everything()) {
        let name = Topic::of_folder(&format!("{FACTS}/{topic}"));
        if !topic::any_within(&written, name.as_str()) {
            let kept = texts::of(&history.repo.root, &name)?.into_iter().map(|it| it.text.into());
            found.insert(format!("{name}.md").into(), kept.collect());
        }
    }
    Ok(found)
}

pub(super) fn text_of(repo: &Repo, blob: Oid) -> String {
    let copy = repo.git.find_blob(blob).map(|blob| OwnersCopy::of(blob.content()));
    copy.map(|it| [it.text, it.rough].map(Option::unwrap_or_default).join("\n")).unwrap_or_default()
}

fn quoting(
    history: &History,
    lineage: &Lineage,
    sentences: &Sentences,
) -> Result<BTreeMap<Vec<u8>, bool>> {
    let (work_tree, mut quoting) = (history.tree(history.work_tree())?, BTreeMap::new());
    for (path, blob) in history.other_versions(lineage) {
        if sentences.occur_in(&text_of(history.repo, blob)) {
            let is_current =
                repo::version_in(Some(&work_tree), path).is_some_and(|it| it.id == blob);
            *quoting.entry(path.to_owned()).or_default() |= is_current;
        }
    }
    Ok(quoting)
}

/// Sentences as their words, by the first one.
#[derive(Default)]
struct Sentences(HashMap<String, BTreeSet<Vec<String>>>);

impl Sentences {
    /// Headings, and a word or two with no digit, are common to many notes.
    fn add(&mut self, text: &str) {
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        for sentence in lines.flat_map(|line| line.split(". ")) {
            let words = words(sentence);
            let letters = words.iter().map(String::len).sum::<usize>();
            if letters >= 12 || (letters >= 4 && sentence.contains(char::is_numeric)) {
                self.0.entry(words[0].clone()).or_default().insert(words);
            }
        }
    }

    fn occur_in(&self, text: &str) -> bool {
        let words = words(text);
        (0..words.len()).any(|start| {
            let mut candidates = self.0.get(&words[start]).into_iter().flatten();
            candidates.any(|sentence| words[start..].starts_with(sentence))
        })
    }
}

pub(super) fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_sentence_is_found_however_it_is_wrapped_and_common_words_are_not() {
        let mut sentences = Sentences::default();
        sentences.add("# Salary and benefits\nYes. I earn 182,000 a year. Reviewed\r\n0314\n");
        assert!(sentences.occur_in("> As I said, i EARN\n> 182,000 a year, before tax"));
        assert!(sentences.occur_in("The door's code is 0314."));
        assert!(!sentences.occur_in("# Salary and benefits\nYes, I earn 90,000 a year. Reviewed"));
    }
}

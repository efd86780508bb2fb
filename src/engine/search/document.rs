//! What ranking needs of one served text. It depends on the topic and that text alone, and holds
//! none of its words.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use doss_gate::topic::Topic;
use sha2::{Digest, Sha256};

use super::model::{self, Encoder, Vector};
use super::terms::language::is_pronoun;
use super::{passages, terms};

/// 56 bits of a term's SHA-256. A collision would disclose a fact that was not asked for, so a
/// shorter or weaker hash will not do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TermId(u64);

/// A term's id, and then how often it occurs.
pub type Posting = [u8; 8];

pub struct Document {
    /// The SHA-256 of the text.
    pub digest: [u8; 32],
    pub passages: Box<[Passage]>,
}

pub struct Passage {
    /// The SHA-256 of its topic and text, by which it keeps its vector through an edit elsewhere.
    pub key: [u8; 32],
    /// Sorted.
    pub postings: Box<[Posting]>,
    /// Once the model has read it.
    pub vector: OnceLock<Box<Vector>>,
}

/// A passage that the model has yet to read.
pub struct Unread {
    document: Arc<Document>,
    passage: usize,
    input: String,
}

impl TermId {
    pub fn of(term: &str) -> Self {
        Self::in_posting(&Sha256::digest(term).as_chunks().0[0])
    }

    fn in_posting(posting: &Posting) -> Self {
        Self(u64::from_be_bytes(*posting) >> 8)
    }
}

pub fn digest(text: &str) -> [u8; 32] {
    Sha256::digest(text).into()
}

impl Document {
    pub fn new(path: &str, text: &str) -> Self {
        let topic = Topic::of_file(path);
        let passages = passages::texts(text).into_iter().map(|passage| {
            let passage = format!("{topic}\n{passage}");
            let terms = terms::of_text(&passage);
            let mut ids = Vec::from_iter(terms.iter().map(|(term, n)| (TermId::of(term), *n)));
            ids.sort_unstable();
            let posting = |same: &[(TermId, usize)]| {
                let count: usize = same.iter().map(|(_, count)| count).sum();
                (same[0].0.0 << 8 | count.min(255) as u64).to_be_bytes()
            };
            let postings = ids.chunk_by(|a, b| a.0 == b.0).map(posting).collect();
            Passage { key: digest(&passage), postings, vector: OnceLock::new() }
        });
        Self { digest: digest(text), passages: passages.collect() }
    }

    /// How many passages have no vector.
    pub fn unread_count(&self) -> usize {
        self.passages.iter().filter(|passage| passage.vector.get().is_none()).count()
    }

    /// Each vector, with its passage's key.
    pub fn vectors(&self) -> impl Iterator<Item = ([u8; 32], &Vector)> {
        self.passages.iter().filter_map(|passage| Some((passage.key, &**passage.vector.get()?)))
    }

    /// Takes the vectors of the passages that `other` has too.
    pub fn inherit(&self, other: &Self) {
        if self.unread_count() > 0 {
            let theirs = HashMap::<_, _>::from_iter(other.vectors());
            self.fill(|key| theirs.get(key).copied());
        }
    }

    pub fn fill<'v>(&self, known: impl Fn(&[u8; 32]) -> Option<&'v Vector>) {
        for passage in &self.passages {
            known(&passage.key).map(|vector| passage.vector.get_or_init(|| vector.clone().into()));
        }
    }

    /// `text` is this document's. The topic tells the model what "O negative" or "39" is.
    pub fn unread(self: &Arc<Self>, path: &str, text: &str) -> Vec<Unread> {
        let topic = Topic::of_file(path).as_str().replace(['/', '-', '_'], " ");
        let input = |passage: String| {
            // Or "he is vegetarian" would answer "where does he live".
            let is_kept =
                |typed: &&str| !terms::words(typed).first().is_some_and(|it| is_pronoun(it));
            let words = Vec::from_iter(passage.split_whitespace().filter(is_kept));
            model::readable(&format!("{topic}: {}", words.join(" ")))
        };
        let texts = passages::texts(text).into_iter().zip(&self.passages).enumerate();
        let unread = texts.filter(|(_, (_, passage))| passage.vector.get().is_none());
        let document = || self.clone();
        unread
            .map(|(passage, (text, _))| Unread {
                document: document(),
                passage,
                input: input(text),
            })
            .collect()
    }
}

/// Gives each passage its vector.
pub fn embed(encoder: &Encoder, unread: &[Unread]) -> Result<()> {
    let vectors = encoder.passages(&Vec::from_iter(unread.iter().map(|it| it.input.clone())))?;
    for (Unread { document, passage, .. }, vector) in unread.iter().zip(vectors) {
        // Another thread may have set it, to the same value.
        _ = document.passages[*passage].vector.set(vector.into());
    }
    Ok(())
}

impl Passage {
    /// How often the term occurs, if it does.
    pub fn count(&self, term: TermId) -> Option<u8> {
        let at = self.postings.binary_search_by_key(&term, TermId::in_posting).ok()?;
        Some(self.postings[at][7])
    }

    pub fn counts(&self) -> impl Iterator<Item = (TermId, u8)> {
        self.postings.iter().map(|posting| (TermId::in_posting(posting), posting[7]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_an_edit_the_model_reads_only_the_passages_that_changed() {
        let old = String::from_iter((0..20).map(|day| format!("It rained on day {day} too.\n\n")));
        let (before, vector) = (Document::new("a.md", &old), Vector([1; model::DIMENSIONS]));
        before.fill(|_| Some(&vector));
        let new = format!("Top line.\n\n{old}");
        let after = Arc::new(Document::new("a.md", &new));
        after.inherit(&before);
        let inputs = Vec::from_iter(after.unread("a.md", &new).into_iter().map(|it| it.input));
        assert_eq!((after.passages.len(), inputs), (21, vec!["a: Top line.".to_owned()]));
    }
}

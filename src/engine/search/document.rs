//! What ranking needs of one served text. It depends on the topic and that text alone, and holds
//! none of its words.

use std::sync::OnceLock;

use doss_gate::topic::Topic;
use sha2::{Digest, Sha256};

use super::model::{self, Vector};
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
    /// One for each passage, once the model has read them.
    pub vectors: OnceLock<Box<[Vector]>>,
}

pub struct Passage {
    /// Sorted.
    pub postings: Box<[Posting]>,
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
            let terms = terms::of_text(&format!("{topic}\n{passage}"));
            let mut ids = Vec::from_iter(terms.iter().map(|(term, n)| (TermId::of(term), *n)));
            ids.sort_unstable();
            let posting = |same: &[(TermId, usize)]| {
                let count: usize = same.iter().map(|(_, count)| count).sum();
                (same[0].0.0 << 8 | count.min(255) as u64).to_be_bytes()
            };
            Passage { postings: ids.chunk_by(|a, b| a.0 == b.0).map(posting).collect() }
        });
        Self { digest: digest(text), passages: passages.collect(), vectors: OnceLock::new() }
    }

    /// What the model reads for each passage. The topic says what "O negative" or "39" is.
    pub fn model_inputs(path: &str, text: &str) -> Vec<String> {
        let topic = Topic::of_file(path).as_str().replace(['/', '-', '_'], " ");
        let input = |passage: String| {
            // Or "he is vegetarian" would answer "where does he live".
            let is_kept =
                |typed: &&str| !terms::words(typed).first().is_some_and(|it| is_pronoun(it));
            let words = Vec::from_iter(passage.split_whitespace().filter(is_kept));
            model::readable(&format!("{topic}: {}", words.join(" ")))
        };
        passages::texts(text).into_iter().map(input).collect()
    }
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

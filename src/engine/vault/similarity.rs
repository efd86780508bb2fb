//! Tells which of some old files a new one was made from.
//!
//! A file resembles an old one if they share half their lines, by size, which is how git finds a
//! rename. It also does if its body holds half the old body's pairs of words, since git misses an
//! edit to a fact of one line, and text that is added to a short one.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use doss_gate::fact::fence;
use doss_gate::text;
use unicode_segmentation::UnicodeSegmentation;

/// Git cuts longer lines into pieces of this many bytes.
const LINE_PIECE: usize = 64;
/// The share, in percent, from which a file resembles another.
const HALF: u32 = 50;
/// How much an edit must raise a file's score for a gone fact, to count as a move onto that file.
const CLOSER: u32 = 60;

/// The weight of each distinct piece of a text, by its hash.
#[derive(Default)]
struct Pieces {
    weights: HashMap<u64, u32>,
    total: u32,
}

/// For each piece, the files that have it and its weight there; and each file's total weight.
#[derive(Default)]
struct Index {
    holders: HashMap<u64, Vec<(u32, u32)>>,
    totals: Vec<u32>,
}

#[derive(Default)]
pub struct Originals {
    lines: Index,
    word_pairs: Index,
}

/// Facts that are gone, to ask of another file whether they were moved to it. The mount, `check`
/// and the merge all ask here.
#[derive(Default)]
pub struct GoneFacts {
    paths: Vec<Box<str>>,
    originals: Originals,
    /// By the hash of the whole file. Most moves change nothing, and so need no comparing.
    by_content: HashMap<u64, Vec<usize>>,
}

impl GoneFacts {
    pub fn add(&mut self, path: &str, file: &[u8]) {
        self.by_content.entry(hash(file)).or_default().push(self.paths.len());
        self.paths.push(path.into());
        self.originals.add(file);
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().map(|path| &**path)
    }

    /// Those that `file`, at `path`, was made from: the closest, and any that were joined with it.
    /// Of equals, the ones with its name count, or else all. `before` is what it held earlier.
    pub fn sources(&self, path: &str, file: &[u8], before: Option<&[u8]>) -> Vec<&str> {
        let prefer_same_name = |mut equals: Vec<usize>| {
            let has_name =
                |it: &usize| self.paths[*it].rsplit('/').next() == path.rsplit('/').next();
            if equals.iter().any(has_name) {
                equals.retain(has_name);
            }
            equals
        };
        let sources = match self.by_content.get(&hash(file)) {
            Some(identical) => prefer_same_name(identical.clone()),
            None => {
                let similar = self.newly_resembled(file, before);
                let Some(best) = similar.iter().map(|it| it.1).max() else { return Vec::new() };
                let closest = similar.iter().filter(|it| it.1 == best).map(|it| it.0);
                let mut sources = prefer_same_name(closest.collect());
                if similar.len() > sources.len() {
                    let beyond = self.originals.held_beyond(file, sources[0]);
                    sources.extend(similar.iter().map(|it| it.0).filter(|it| beyond[*it] >= HALF));
                }
                sources
            }
        };
        sources.into_iter().map(|number| &*self.paths[number]).collect()
    }

    fn newly_resembled(&self, file: &[u8], before: Option<&[u8]>) -> Vec<(usize, u32)> {
        let mut similar = self.originals.resembling(file);
        if let Some(before) = before.map(|before| self.originals.resembling(before)) {
            similar.retain(|&(number, score)| {
                let found = before.binary_search_by_key(&number, |&(number, _)| number);
                score >= CLOSER + found.map_or(HALF, |at| before[at].1)
            });
        }
        similar
    }
}

impl Originals {
    /// Files are numbered from 0 in the order of these calls.
    pub fn add(&mut self, file: &[u8]) {
        let (lines, word_pairs) = pieces(file);
        self.lines.add(lines);
        self.word_pairs.add(word_pairs);
    }

    /// The number of each original that `file` resembles, with a score that is higher the more so.
    pub fn resembling(&self, file: &[u8]) -> Vec<(usize, u32)> {
        let (lines, word_pairs) = pieces(file);
        let shared = self.lines.shared(&lines).into_iter().zip(self.word_pairs.shared(&word_pairs));
        let score = |(number, (of_lines, of_pairs)): (usize, (u32, u32))| {
            let by_lines = percent(of_lines, lines.total.max(self.lines.totals[number]));
            let by_pairs = percent(of_pairs, self.word_pairs.totals[number]);
            (by_lines.max(by_pairs) >= HALF).then_some((number, by_lines + by_pairs))
        };
        shared.enumerate().filter_map(score).collect()
    }

    /// For each original, how much of its body `file` holds in text that original `known` lacks.
    fn held_beyond(&self, file: &[u8], known: usize) -> Vec<u32> {
        let (index, (_, mut pairs)) = (&self.word_pairs, pieces(file));
        pairs.weights.retain(|piece, _| {
            let holders = index.holders.get(piece).map_or(&[][..], Vec::as_slice);
            holders.binary_search_by_key(&known, |(file, _)| *file as usize).is_err()
        });
        index.shared(&pairs).into_iter().zip(&index.totals).map(|(a, b)| percent(a, *b)).collect()
    }
}

fn percent(part: u32, whole: u32) -> u32 {
    (100 * u64::from(part) / u64::from(whole.max(1))) as u32
}

fn hash(piece: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    piece.hash(&mut hasher);
    hasher.finish()
}

impl Index {
    fn add(&mut self, pieces: Pieces) {
        for (piece, weight) in pieces.weights {
            self.holders.entry(piece).or_default().push((self.totals.len() as u32, weight));
        }
        self.totals.push(pieces.total);
    }

    /// The weight that each file shares with `pieces`.
    fn shared(&self, pieces: &Pieces) -> Vec<u32> {
        let mut shared = vec![0; self.totals.len()];
        for (piece, weight) in &pieces.weights {
            for (file, theirs) in self.holders.get(piece).into_iter().flatten() {
                shared[*file as usize] += weight.min(theirs);
            }
        }
        shared
    }
}

impl Pieces {
    fn add(&mut self, piece: impl Hash, weight: usize) {
        *self.weights.entry(hash(piece)).or_default() += weight as u32;
        self.total += weight as u32;
    }
}

/// The lines of the whole file, and the pairs of words in its body.
fn pieces(file: &[u8]) -> (Pieces, Pieces) {
    let text = text::decode("", file).unwrap_or_else(|_| String::from_utf8_lossy(file));
    let (mut lines, mut word_pairs) = <(Pieces, Pieces)>::default();
    for line in text::lines(&text) {
        let line = [line.trim_end_matches(['\r', '\n']), "\n"].concat();
        line.as_bytes().chunks(LINE_PIECE).for_each(|piece| lines.add(piece, piece.len()));
    }
    let body = fence::split("", &text).map_or(&*text, |parts| parts.body);
    let mut previous = "";
    for word in body.unicode_words().chain([""]) {
        word_pairs.add((previous, word), previous.len() + word.len());
        previous = word;
    }
    (lines, word_pairs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_edit_resembles_its_original_and_another_fact_does_not() {
        let pay = "I earn 182,000 a year at Example Ltd, before tax.\n";
        let mut originals = Originals::default();
        originals.add(b"---\nsource: owner\nrough: comfortable\n---\n182\n");
        originals.add(pay.as_bytes());
        originals.add("我的年薪是十八万二千元整。\n".as_bytes());
        let found = |file: &str| {
            Vec::from_iter(originals.resembling(file.as_bytes()).iter().map(|it| it.0))
        };
        assert_eq!(found("---\r\nsource: owner\r\nrough: comfortable\r\n---\r\n183\r\n"), [0]);
        assert_eq!(found(&pay.replace("182", "183")), [1]);
        assert_eq!(found(&format!("{pay}{}", "Much else was added.\n".repeat(9))), [1]);
        assert_eq!(found("我的年薪是十九万二千元整。\n"), [2]);
        assert_eq!(found("I take the bus to Example Ltd.\n"), [0; 0]);
        assert_eq!(found(""), [0; 0]);
    }
}

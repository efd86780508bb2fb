//! Tells which of some old files a new one was made from.
//!
//! A file resembles an old one if they share half their lines, by size, which is how git finds a
//! rename. It also does if its body holds half the old body's pairs of words, since git misses an
//! edit to a fact of one line, and text that is added to a short one.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use unicode_segmentation::UnicodeSegmentation;

use super::{fence, text};

/// Git cuts longer lines into pieces of this many bytes.
const LINE_PIECE: usize = 64;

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
        let percent =
            |part: u32, whole: u32| (100 * u64::from(part) / u64::from(whole.max(1))) as u32;
        let score = |(number, (of_lines, of_pairs)): (usize, (u32, u32))| {
            let by_lines = percent(of_lines, lines.total.max(self.lines.totals[number]));
            let by_pairs = percent(of_pairs, self.word_pairs.totals[number]);
            (by_lines.max(by_pairs) >= 50).then_some((number, by_lines + by_pairs))
        };
        shared.enumerate().filter_map(score).collect()
    }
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
        let mut hasher = DefaultHasher::new();
        piece.hash(&mut hasher);
        *self.weights.entry(hasher.finish()).or_default() += weight as u32;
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

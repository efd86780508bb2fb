//! Decides which documents bear on a question, and orders them.
//!
//! A score depends on the question and one document alone. A word's rarity in the view would rank a
//! little better, but would tell a requester of facts that were not returned, and so not recorded.

use super::document::{Document, Passage};
use super::model::Vector;
use super::question::{Kind, Question};

/// BM25's usual constants.
const SATURATION: f32 = 1.2;
const LENGTH_EFFECT: f32 = 0.75;
/// The terms in a passage of usual length, with its topic's.
const USUAL_LENGTH: f32 = 16.0;
/// In a view of at least this many facts, a term that most of them have is a common word too.
const ENOUGH_FACTS: usize = 10;
/// What matching every word of the query adds to a cosine.
const WORDS_WEIGHT: f32 = 0.4;
/// The least relevance of a result. The model gives unrelated short texts about 0.1.
const FLOOR: f32 = 0.2;
/// A result is also at least this share as relevant as the best.
const SHARE_OF_BEST: f32 = 0.5;

/// How one document meets the question, by its best passage.
#[derive(Default)]
struct Match {
    /// By words, a passage of usual length with each term once has 1.
    relevance: f32,
    /// The places in the question of the terms that it has.
    terms: Vec<usize>,
}

/// Each result's place in `documents` and its score, best first and of equals the first.
/// With a `meaning`, every document must have its vectors.
pub fn rank(
    documents: &[&Document],
    question: &Question,
    meaning: Option<&Vector>,
) -> Vec<(usize, f32)> {
    let matches = Vec::from_iter(documents.iter().map(|it| Match::of(it, question, meaning)));
    // A word such as the owner's name is no reason to disclose a fact. It still counts in a score.
    let mut facts_with = vec![0; question.terms.len()];
    matches.iter().flat_map(|it| &it.terms).for_each(|term| facts_with[*term] += 1);
    let is_telling =
        |term: usize| matches.len() < ENOUGH_FACTS || facts_with[term] * 2 <= matches.len();
    let none_is_telling = !(0..question.terms.len()).any(is_telling);

    let best = matches.iter().map(|it| it.relevance).fold(0.0, f32::max);
    let score = |Match { relevance, terms }: &Match| {
        let mut telling = terms.iter().filter(|term| is_telling(**term));
        if meaning.is_none() {
            let bears = telling.next().is_some() || (none_is_telling && !terms.is_empty());
            return bears.then_some(*relevance);
        }
        let has_literal = telling.any(|term| question.terms[*term].1 == Kind::Literal);
        // Shifted, so that scores are positive with or without a model.
        (has_literal || *relevance >= FLOOR.max(SHARE_OF_BEST * best))
            .then(|| (1.0 + relevance) / 2.0)
    };
    let mut ranked =
        Vec::from_iter((0..).zip(&matches).filter_map(|(at, it)| Some((at, score(it)?))));
    ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    ranked
}

impl Match {
    fn of(document: &Document, question: &Question, meaning: Option<&Vector>) -> Self {
        let mut found = Self { relevance: -1.0, ..Self::default() };
        for (at, passage) in document.passages.iter().enumerate() {
            let length = passage.term_count as f32 / USUAL_LENGTH;
            let damping = SATURATION * (1.0 - LENGTH_EFFECT + LENGTH_EFFECT * length);
            let mut words = 0.0;
            for_each_shared_term(passage, question, |term, count| {
                let count = f32::from(count);
                words +=
                    count * (SATURATION + 1.0) / (count + damping) / question.terms.len() as f32;
                found.terms.push(term);
            });
            let relevance = match meaning.zip(document.vectors.get()) {
                Some((meaning, vectors)) => vectors[at].dot(meaning) + WORDS_WEIGHT * words,
                None => words,
            };
            found.relevance = found.relevance.max(relevance);
        }
        found.terms.sort_unstable();
        found.terms.dedup();
        found
    }
}

/// Gives each term's place in the question, and its count. Looks the shorter list up in the longer.
fn for_each_shared_term(passage: &Passage, question: &Question, mut each: impl FnMut(usize, u8)) {
    if question.terms.len() < passage.postings.len() {
        for (term, (id, _)) in question.terms.iter().enumerate() {
            passage.count(*id).inspect(|count| each(term, *count));
        }
    } else {
        for (id, count) in passage.counts() {
            if let Ok(term) = question.terms.binary_search_by_key(&id, |(id, _)| *id) {
                each(term, count);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_words(texts: &[&str], query: &str) -> Vec<usize> {
        let documents = Vec::from_iter(texts.iter().map(|text| Document::new("x.md", text)));
        let ranked = rank(&Vec::from_iter(&documents), &Question::new(query), None);
        ranked.into_iter().map(|(at, _)| at).collect()
    }

    #[test]
    fn a_word_that_most_facts_have_matches_only_in_a_query_with_no_others() {
        let mut texts = vec!["Noor went out."; 10];
        texts.extend(["Noor paints.", "Tea."]);
        assert_eq!(by_words(&texts, "does Noor paint"), [10]);
        assert_eq!(by_words(&texts, "who is Noor").len(), 11);
    }

    #[test]
    fn a_long_note_counts_as_its_best_passage() {
        let filler = "Nothing else happened on that long and quiet day.\n\n".repeat(100);
        let note =
            format!("{filler}The boiler was serviced by the landlord in spring.\n\n{filler}");
        let texts = ["The old boiler in the cellar makes a noise at night.", &note, "Tea."];
        assert_eq!(by_words(&texts, "boiler serviced"), [1, 0]);
    }

    #[test]
    fn the_first_results_and_their_scores_are_the_same_whatever_ranks_below_them() {
        let (mut random, words) =
            (fastrand::Rng::with_seed(1), ["tea", "milk", "oat", "4471", "cup"]);
        let mut text =
            || Vec::from_iter((0..random.usize(1..6)).map(|_| words[random.usize(..5)])).join(" ");
        for _ in 0..200 {
            let all = Vec::from_iter((0..ENOUGH_FACTS - 1).map(|_| Document::new("x.md", &text())));
            let question = Question::new(&text());
            let first =
                Vec::from_iter(rank(&Vec::from_iter(&all), &question, None).into_iter().take(3));
            let alone =
                rank(&Vec::from_iter(first.iter().map(|(at, _)| &all[*at])), &question, None);
            assert_eq!(alone, Vec::from_iter(first.iter().map(|(_, score)| *score).enumerate()));
        }
    }

    #[test]
    fn an_empty_view_or_query_has_no_results() {
        assert_eq!(by_words(&[], "tea"), [0; 0]);
        assert_eq!(by_words(&["Tea?"], "?"), [0; 0]);
    }
}

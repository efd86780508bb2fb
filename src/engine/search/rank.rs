//! Decides which documents bear on a question, and orders them. Pure: every statistic comes from
//! the documents given, so a fact outside the view moves neither a result nor a score.

use super::document::{Document, Passage};
use super::model::Vector;
use super::question::{Kind, Question};

/// BM25's usual constants.
const SATURATION: f32 = 1.2;
const LENGTH_EFFECT: f32 = 0.75;
/// In a view of at least this many facts, a term that most of them have is a common word too.
const ENOUGH_FACTS: usize = 10;
/// What matching every word of the query adds to a cosine.
const WORDS_WEIGHT: f32 = 0.5;
/// The least relevance of a result. The model gives unrelated short texts about 0.1.
const FLOOR: f32 = 0.2;
/// A result is also at least this share as relevant as the best.
const SHARE_OF_BEST: f32 = 0.5;
/// Draws the mean vector toward zero as this many empty passages would, since a few say little.
const PRIOR_PASSAGES: usize = 4;

#[derive(Clone, Copy, Default)]
struct WordMatch {
    /// BM25, where a passage of average length with each term once has 1.
    score: f32,
    has_literal: bool,
}

/// Each result's place in `documents` and its score, best first and of equals the first.
/// With a `meaning`, every document must have its vectors.
pub fn rank(
    documents: &[&Document],
    question: &Question,
    meaning: Option<&Vector>,
) -> Vec<(usize, f32)> {
    let passages = documents.iter().enumerate();
    let passages =
        passages.flat_map(|(at, it)| it.passages.iter().map(move |passage| (at, passage)));
    let passages = Vec::from_iter(passages);
    let words = match_words(&passages, documents.len(), question);
    let scores = match meaning {
        Some(meaning) => mix(documents, &words, meaning),
        None => words.iter().map(|words| (words.score > 0.0).then_some(words.score)).collect(),
    };
    let scored = passages.iter().zip(scores).filter_map(|((at, _), score)| Some((*at, score?)));
    let scored = Vec::from_iter(scored);
    let best = |same: &[(usize, f32)]| same.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1));
    let mut ranked = Vec::from_iter(scored.chunk_by(|a, b| a.0 == b.0).filter_map(best));
    ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    ranked
}

fn match_words(
    passages: &[(usize, &Passage)],
    facts: usize,
    question: &Question,
) -> Vec<WordMatch> {
    let terms = &question.terms;
    let mut occurrences = Vec::new();
    let (mut facts_with, mut last_fact) = (vec![0; terms.len()], vec![usize::MAX; terms.len()]);
    for (at, (fact, passage)) in passages.iter().enumerate() {
        for_each_shared_term(passage, question, |term, count| {
            occurrences.push((at, term, f32::from(count)));
            facts_with[term] +=
                usize::from(std::mem::replace(&mut last_fact[term], *fact) != *fact);
        });
    }
    let rarity = |with: &usize| ((facts as f32 + 1.0) / (*with as f32 + 0.5)).ln();
    let rarities = Vec::from_iter(facts_with.iter().map(rarity));
    let whole_query: f32 = rarities.iter().sum();
    let is_frequent = |term: usize| facts >= ENOUGH_FACTS && facts_with[term] * 2 > facts;
    let all_are_frequent = (0..terms.len()).all(is_frequent);
    let term_count: u64 = passages.iter().map(|(_, passage)| u64::from(passage.term_count)).sum();
    let mean_length = term_count as f32 / passages.len() as f32;

    let mut matches = vec![WordMatch::default(); passages.len()];
    for shared in occurrences.chunk_by(|a, b| a.0 == b.0) {
        let at = shared[0].0;
        if !all_are_frequent && shared.iter().all(|&(_, term, _)| is_frequent(term)) {
            continue;
        }
        let length = passages[at].1.term_count as f32 / mean_length;
        let damping = SATURATION * (1.0 - LENGTH_EFFECT + LENGTH_EFFECT * length);
        for &(_, term, count) in shared {
            let weight = count * (SATURATION + 1.0) / (count + damping);
            matches[at].score += weight * rarities[term] / whole_query;
            matches[at].has_literal |= terms[term].1 == Kind::Literal && !is_frequent(term);
        }
    }
    matches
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

/// The score of each passage that bears on the question.
///
/// The plain cosine says whether it does. The order comes from the cosine about the view's mean,
/// which leaves out what all the facts share, such as the owner's name.
fn mix(documents: &[&Document], words: &[WordMatch], meaning: &Vector) -> Vec<Option<f32>> {
    let vectors = Vec::from_iter(documents.iter().filter_map(|it| it.vectors.get()).flatten());
    let mean = Vector::sum_divided(&vectors, vectors.len() + PRIOR_PASSAGES);
    let (mean_squared, asked_along_mean) = (mean.dot(&mean), meaning.dot(&mean));
    // Not near zero, where rounding would decide the order.
    let distance = |along_mean: f32| (1.0 - 2.0 * along_mean + mean_squared).max(0.05).sqrt();

    let cosines = Vec::from_iter(vectors.iter().map(|vector| vector.dot(meaning)));
    let relevance = |at: usize| cosines[at] + WORDS_WEIGHT * words[at].score;
    let best = (0..cosines.len()).map(relevance).fold(0.0, f32::max);
    let least = FLOOR.max(SHARE_OF_BEST * best);
    let score = |at: usize| {
        let along_mean = vectors[at].dot(&mean);
        let centred = (cosines[at] - along_mean - asked_along_mean + mean_squared)
            / (distance(along_mean) * distance(asked_along_mean));
        // Shifted, so that scores are positive with or without a model.
        (1.0 + centred + WORDS_WEIGHT * words[at].score) / 2.0
    };
    let bears = |at: usize| words[at].has_literal || relevance(at) >= least;
    (0..cosines.len()).map(|at| bears(at).then(|| score(at))).collect()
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
    fn an_empty_view_or_query_has_no_results() {
        assert_eq!(by_words(&[], "tea"), [0; 0]);
        assert_eq!(by_words(&["Tea?"], "?"), [0; 0]);
    }
}

//! Decides which documents bear on a question, and orders them.
//!
//! A score depends on the question and one document alone. A word's rarity in the view would rank a
//! little better, but would tell a requester of facts that were not returned, and so not recorded.

use std::sync::LazyLock;

use super::document::{Document, Passage, TermId};
use super::model::Vector;
use super::question::{Form, Kind, Question};
use super::terms::{self, PARTLY};

/// BM25's constant for how soon a repeated word stops counting.
const SATURATION: f32 = 0.5;
/// What each term of a passage takes from its score, so that of equals the shorter comes first.
const LENGTH_COST: f32 = 1e-5;
/// In a view of at least this many facts, a word that most of them have is a common word too.
const ENOUGH_FACTS: usize = 10;
/// What matching every word of the query adds to a cosine.
const WORDS_WEIGHT: f32 = 0.35;
/// The least cosine of a result. The model gives unrelated short texts about 0.1. One shared word
/// does not make up for it: a phone number is not a passport number.
const FLOOR: f32 = 0.225;
/// A result is also at least this share as relevant as the best.
const SHARE_OF_BEST: f32 = 0.5;

static OWN_DATE: LazyLock<TermId> = LazyLock::new(|| TermId::of(terms::OWN_DATE));

#[derive(Debug, PartialEq)]
pub struct Ranked {
    /// Its place among the documents.
    pub document: usize,
    /// The place of its best passage.
    pub passage: usize,
    pub score: f32,
}

/// How one passage meets the question.
struct Match {
    document: usize,
    passage: usize,
    /// By words, a passage with each of them once has 1.
    relevance: f32,
    /// Whether it is near in meaning, or has most of the words.
    is_near: bool,
    /// The place of each word that it has, and how fully it has it.
    words: Vec<(usize, f32)>,
}

/// Best first, and of equals the first. With a `meaning`, every document must have its vectors.
pub fn rank(documents: &[&Document], question: &Question, meaning: Option<&Vector>) -> Vec<Ranked> {
    let passages = documents.iter().enumerate().flat_map(|(at, document)| {
        document.passages.iter().enumerate().filter_map(move |(place, passage)| {
            let cosine = meaning.zip(passage.vector.get()).map(|(a, b)| a.dot(b));
            Match::of((at, place), passage, question, cosine)
        })
    });
    let matches = Vec::from_iter(passages);

    // A word such as the owner's name is no reason to disclose a fact. It still counts in a score.
    let mut facts_with = vec![(0, None); question.words.len()];
    for found in &matches {
        for (word, _) in &found.words {
            let (count, last) = &mut facts_with[*word];
            *count += usize::from(last.replace(found.document) != Some(found.document));
        }
    }
    let is_telling =
        |word: usize| documents.len() < ENOUGH_FACTS || facts_with[word].0 * 2 <= documents.len();
    let none_is_telling = !(0..question.words.len()).any(is_telling);

    let best = matches.iter().filter(|it| it.is_near).map(|it| it.relevance).fold(0.0, f32::max);
    let bears = |found: &&Match| {
        let mut telling = found.words.iter().filter(|(word, _)| is_telling(*word));
        if meaning.is_none() {
            return telling.next().is_some() || none_is_telling;
        }
        telling.any(|(word, credit)| question.words[*word] >= Kind::Literal && *credit > PARTLY)
            || (found.is_near && found.relevance >= SHARE_OF_BEST * best)
    };
    let bearing = Vec::from_iter(matches.iter().filter(bears));
    let result = |passages: &[&Match]| {
        let first_best = passages.iter().rev().max_by(|a, b| a.relevance.total_cmp(&b.relevance));
        let &&Match { document, passage, relevance, .. } = first_best?;
        let length = documents[document].passages[passage].postings.len().min(1000);
        // Shifted, so that scores are positive with or without a model.
        let score = if meaning.is_some() { (1.0 + relevance) / 2.0 } else { relevance };
        Some(Ranked { document, passage, score: score * (1.0 - LENGTH_COST * length as f32) })
    };
    let by_document = bearing.chunk_by(|a, b| a.document == b.document);
    let mut ranked = Vec::from_iter(by_document.filter_map(result));
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
    ranked
}

impl Match {
    /// `None` if it has nothing in common with the question, or is about another date.
    fn of(
        (document, place): (usize, usize),
        passage: &Passage,
        question: &Question,
        cosine: Option<f32>,
    ) -> Option<Self> {
        let mut found = Vec::new();
        for_each_form(passage, question, |form, count| {
            let count = f32::from(count);
            let weight = form.credit * count * (SATURATION + 1.0) / (count + SATURATION);
            found.push((form.word, form.credit, weight));
        });
        // Each word counts by its best form.
        found.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        found.dedup_by_key(|(word, ..)| *word);
        let has = |mark: &TermId| passage.count(*mark).is_some();
        let is_of_another_date = question.date_marks.iter().any(has)
            && !found.iter().any(|(word, ..)| question.words[*word] == Kind::Date);
        // One that only mentions a date may still be the answer, if it has several of the words.
        if is_of_another_date && (found.len() < 2 || has(&OWN_DATE)) {
            return None;
        }
        let asked = question.words.len().max(1) as f32;
        let share = found.iter().map(|(_, credit, _)| credit).sum::<f32>() / asked;
        let by_words = found.iter().map(|(.., weight)| weight).sum::<f32>() / asked;
        let is_near = cosine.is_some_and(|cosine| cosine >= FLOOR || share > 0.5);
        (is_near || !found.is_empty()).then(|| Self {
            document,
            passage: place,
            relevance: cosine.map_or(by_words, |cosine| cosine + WORDS_WEIGHT * by_words),
            is_near,
            words: found.iter().map(|(word, credit, _)| (*word, *credit)).collect(),
        })
    }
}

/// Gives each form that the passage has, and how often. Looks the shorter list up in the longer.
fn for_each_form(passage: &Passage, question: &Question, mut each: impl FnMut(&Form, u8)) {
    let mut if_whole = |form: &Form, count: u8| {
        let least = |least: u8, term: &_| Some(least.min(passage.count(*term)?));
        form.rest.iter().try_fold(count, least).inspect(|count| each(form, *count));
    };
    if question.forms.len() < passage.postings.len() {
        for form in &question.forms {
            passage.count(form.first).inspect(|count| if_whole(form, *count));
        }
    } else {
        for (term, count) in passage.counts() {
            let later = &question.forms[question.forms.partition_point(|form| form.first < term)..];
            later.iter().take_while(|form| form.first == term).for_each(|it| if_whole(it, count));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_words(texts: &[&str], query: &str) -> Vec<usize> {
        let documents = Vec::from_iter(texts.iter().map(|text| Document::new("x.md", text)));
        let ranked = rank(&Vec::from_iter(&documents), &Question::new(query), None);
        ranked.into_iter().map(|it| it.document).collect()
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
                rank(&Vec::from_iter(first.iter().map(|it| &all[it.document])), &question, None);
            let renumbered = (0..).zip(first).map(|(document, it)| Ranked { document, ..it });
            assert_eq!(alone, Vec::from_iter(renumbered));
        }
    }

    #[test]
    fn a_date_in_the_query_rules_out_what_has_another_date() {
        let texts = ["2026-03-04: dentist", "2026-04-03: lunch", "The dentist is Dr Oh."];
        assert_eq!(by_words(&texts, "dentist on 3 April 2026 for lunch"), [1, 2]);
        assert_eq!(by_words(&texts, "2026-04-03"), [1]);
        assert_eq!(by_words(&texts, "lunch on 2026-04-05"), [0; 0]);
        let texts = ["2026-03-04: dentist, card", "Dentist: bring the card. Last on 5 March 2024."];
        assert_eq!(by_words(&texts, "dentist card 3 April"), [1]);
    }

    #[test]
    fn an_empty_view_or_query_has_no_results() {
        assert_eq!(by_words(&[], "tea"), [0; 0]);
        assert_eq!(by_words(&["Tea?"], "?"), [0; 0]);
    }
}

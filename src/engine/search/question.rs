//! A query as ranking sees it: words to match, and a sentence for the model.

use std::collections::HashMap;

use super::document::TermId;
use super::model::{self, Role};
use super::terms::language::{is_courtesy, is_pronoun};
use super::terms::{self, Asked};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Such as "she" or "is".
    Common,
    Ordinary,
    /// A name, a number or a word of another script: the model cannot judge it.
    Literal,
    Date,
}

#[derive(Default)]
pub struct Question {
    /// Each once. Common ones are here only if there are no others.
    pub words: Vec<Kind>,
    /// Sorted by their first terms.
    pub forms: Vec<Form>,
    /// A passage with one of these terms has a date, as precise as one that is asked for.
    pub date_marks: Vec<TermId>,
    /// Empty if the model could make nothing of the query.
    pub sentence: Vec<(String, Role)>,
}

/// A passage that has all these terms holds a word of the question.
pub struct Form {
    pub first: TermId,
    pub rest: Vec<TermId>,
    /// Its place among the question's.
    pub word: usize,
    pub credit: f32,
}

impl Question {
    pub fn new(query: &str) -> Self {
        let query = terms::normalize(query);
        let asked = terms::of_query(&query);
        // In "Where Does She Live", capitals tell nothing.
        let marks_names =
            query.split_whitespace().any(|typed| typed.starts_with(char::is_lowercase));
        let (mut words, mut sentence) = (Vec::new(), Vec::new());
        let (mut starts_sentence, mut has_meaning) = (true, false);
        let (mut rest, mut end) = (&asked[..], 0);
        for typed in query.split_inclusive(char::is_whitespace) {
            end += typed.len();
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|it| it.bytes.start < end));
            let bare = typed.trim_matches(|c: char| !c.is_alphanumeric());
            let is_name = marks_names && !starts_sentence && is_capitalised(bare);
            if !typed.trim().is_empty() {
                starts_sentence = typed.trim_end().ends_with(['.', '?', '!', ':']);
            }
            words.extend(own.iter().map(|it| (it, kind(it, is_name))));

            // The model takes any two dates to be alike.
            let own =
                Vec::from_iter(own.iter().filter(|it| it.date_mark.is_none() && is_readable(it)));
            let Some(first) = own.first() else { continue };
            let mut telling = own.iter().filter(|it| is_name || !it.is_common).peekable();
            let role = match telling.peek() {
                Some(_) if is_name => Role::Name,
                Some(_) => Role::Telling,
                None if is_pronoun(&first.word) => Role::Pronoun,
                None => Role::Common,
            };
            has_meaning |= telling.any(|it| !is_code(&it.word));
            sentence.push((model::readable(bare), role));
        }
        if words.iter().all(|(_, kind)| *kind == Kind::Common) {
            sentence.iter_mut().for_each(|(_, role)| *role = Role::Telling);
            // A greeting asks nothing, and a host may search on every message.
            if asked.iter().any(|it| is_courtesy(&it.word)) {
                return Self::default();
            }
        } else {
            words.retain(|(_, kind)| *kind != Kind::Common);
            sentence.retain(|_| has_meaning);
        }
        Self { sentence, ..Self::of_words(&words) }
    }

    fn of_words(words: &[(&Asked, Kind)]) -> Self {
        let (mut question, mut places) = (Self::default(), HashMap::new());
        for (asked, kind) in words {
            let word = *places.entry(&asked.word).or_insert(question.words.len());
            match question.words.get_mut(word) {
                Some(known) => *known = (*known).max(*kind),
                None => question.words.push(*kind),
            }
            question.date_marks.extend(asked.date_mark.map(TermId::of));
            question.forms.extend(asked.forms.iter().filter_map(
                |terms::Form { terms, credit }| {
                    let mut ids = terms.iter().map(|term| TermId::of(term));
                    Some(Form { first: ids.next()?, rest: ids.collect(), word, credit: *credit })
                },
            ));
        }
        question.forms.sort_by(|a, b| {
            (a.first, &a.rest, a.word)
                .cmp(&(b.first, &b.rest, b.word))
                .then(b.credit.total_cmp(&a.credit))
        });
        question.forms.dedup_by(|a, b| (a.first, &a.rest, a.word) == (b.first, &b.rest, b.word));
        question.date_marks.sort_unstable();
        question.date_marks.dedup();
        question
    }
}

fn is_capitalised(word: &str) -> bool {
    word.starts_with(char::is_uppercase) && word.split(['\'', '’']).next() != Some("I")
}

fn is_readable(asked: &Asked) -> bool {
    model::readable(&asked.word) == asked.word
}

/// A number, with at most a few letters.
fn is_code(word: &str) -> bool {
    word.contains(char::is_numeric) && word.split(char::is_numeric).all(|letters| letters.len() < 5)
}

fn kind(asked: &Asked, is_name: bool) -> Kind {
    let is_number = asked.word.len() > 2 && asked.word.contains(char::is_numeric);
    match asked.is_common {
        _ if asked.date_mark.is_some() => Kind::Date,
        // "Will" or "US": a name, but one that also matches the common word.
        true if is_name && asked.word.len() > 1 => Kind::Ordinary,
        true => Kind::Common,
        false if is_name || is_number || !is_readable(asked) => Kind::Literal,
        false => Kind::Ordinary,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(query: &str, term: &str) -> Option<Kind> {
        let Question { words, forms, .. } = Question::new(query);
        forms.iter().find(|form| form.first == TermId::of(term)).map(|form| words[form.word])
    }

    fn sentence(query: &str) -> String {
        Vec::from_iter(Question::new(query).sentence.into_iter().map(|(word, _)| word)).join(" ")
    }

    #[test]
    fn a_common_word_counts_only_in_a_query_with_no_others() {
        assert_eq!(kind("where does she live", "she"), None);
        assert_eq!(kind("Where Does She Live?", "she"), None);
        assert_eq!(kind("Hello. May I ring?", "may"), None);
        assert_eq!(kind("她是医生吗", "她"), None);
        assert_eq!(kind("wo ist der Hund", "der"), None);
        assert_eq!(kind("hat sie die Katze", "hat"), None);
        assert_eq!(kind("is the hat red", "hat"), Some(Kind::Ordinary));
        assert_eq!(kind("is it she", "she"), Some(Kind::Common));
        assert_eq!(kind("plans for May", "may"), Some(Kind::Ordinary));
    }

    #[test]
    fn names_numbers_and_other_scripts_are_literal() {
        for (query, term) in
            [("ask Amara's mum", "amara"), ("flight 4471", "4471"), ("她是医生吗", "医生")]
        {
            assert_eq!(kind(query, term), Some(Kind::Literal), "{query}");
        }
        assert_eq!(kind("table for 2", "2"), Some(Kind::Ordinary));
    }

    #[test]
    fn the_model_gets_only_what_it_can_judge() {
        assert_eq!(sentence("Where does she live in 東京?"), "Where does she live in");
        assert_eq!(sentence("is it he or she"), "is it he or she");
        for query in [
            "4471",
            "AF4471",
            "what was on 3 April 2026",
            "what is 花生",
            "где она живёт",
            "?",
            "Hello!",
            "yes please",
        ] {
            assert_eq!(sentence(query), "", "{query}");
        }
    }
}

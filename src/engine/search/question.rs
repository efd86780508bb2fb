//! A query as ranking sees it: terms to match, and a sentence for the model.

use super::common::{is_common, is_courtesy, is_pronoun};
use super::document::TermId;
use super::model::{self, Role};
use super::terms;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Such as "she" or "is".
    Common,
    Ordinary,
    /// A name, a number or a word of another script: the model cannot judge it.
    Literal,
}

pub struct Question {
    /// Sorted, each once. Common ones are here only if there are no others.
    pub terms: Vec<(TermId, Kind)>,
    /// Empty if the model could make nothing of the query.
    pub sentence: Vec<(String, Role)>,
}

impl Question {
    pub fn new(query: &str) -> Self {
        // In "Where Does She Live", capitals tell nothing.
        let marks_names =
            query.split_whitespace().any(|typed| typed.starts_with(char::is_lowercase));
        let (mut terms, mut sentence) = (Vec::new(), Vec::new());
        let (mut starts_sentence, mut has_meaning) = (true, false);
        for typed in query.split_whitespace() {
            let bare = typed.trim_matches(|c: char| !c.is_alphanumeric());
            let is_name = marks_names && !starts_sentence && is_capitalised(bare);
            starts_sentence = typed.ends_with(['.', '?', '!', ':']);
            terms.extend(terms::words(typed).iter().flat_map(|word| terms_of(word, is_name)));

            let readable = model::readable(bare);
            let words = terms::words(&readable);
            let Some(first) = words.first() else { continue };
            let mut telling = words.iter().filter(|word| is_name || !is_common(word)).peekable();
            let role = match telling.peek() {
                Some(_) if is_name => Role::Name,
                Some(_) => Role::Telling,
                None if is_pronoun(first) => Role::Pronoun,
                None => Role::Common,
            };
            has_meaning |= telling.any(|word| word.contains(char::is_alphabetic));
            sentence.push((readable, role));
        }
        if terms.iter().all(|(_, kind)| *kind == Kind::Common) {
            sentence.iter_mut().for_each(|(_, role)| *role = Role::Telling);
            // A greeting asks nothing, and a host may search on every message.
            if terms::words(query).iter().any(|word| is_courtesy(word)) {
                (terms, sentence) = Default::default();
            }
        } else {
            terms.retain(|(_, kind)| *kind != Kind::Common);
            sentence.retain(|_| has_meaning);
        }
        terms.sort_by(|(a, a_kind), (b, b_kind)| a.cmp(b).then(b_kind.cmp(a_kind)));
        terms.dedup_by_key(|(id, _)| *id);
        Self { terms, sentence }
    }
}

fn is_capitalised(word: &str) -> bool {
    word.starts_with(char::is_uppercase) && word.split(['\'', '’']).next() != Some("I")
}

fn terms_of(word: &str, is_name: bool) -> impl Iterator<Item = (TermId, Kind)> {
    terms::of_query(word).into_iter().map(move |term| {
        let is_foreign = model::readable(&term) != term;
        let is_number = term.len() > 2 && term.contains(char::is_numeric);
        let kind = match is_common(word) || (is_foreign && is_common(&term)) {
            // "Will" or "US": a name, but one that also matches the common word.
            true if is_name && word.len() > 1 => Kind::Ordinary,
            true => Kind::Common,
            false if is_name || is_number || is_foreign => Kind::Literal,
            false => Kind::Ordinary,
        };
        (TermId::of(&term), kind)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(query: &str, term: &str) -> Option<Kind> {
        let terms = Question::new(query).terms;
        terms.into_iter().find(|(id, _)| *id == TermId::of(term)).map(|(_, kind)| kind)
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
        for query in ["4471", "what is 花生", "где она живёт", "?", "Hello!", "yes please"]
        {
            assert_eq!(sentence(query), "", "{query}");
        }
    }
}

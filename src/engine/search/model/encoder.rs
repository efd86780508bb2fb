//! Runs the model, in this process.

use std::array::from_fn;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rayon::prelude::*;
use rten::{Model, ModelOptions, RunOptions, ThreadPool, Value};
use rten_text::models::{Model as _, WordPiece};
use rten_text::normalizers::{self, Normalizer};
use rten_text::pre_tokenizers::{self, PreTokenizer};
use serde::Deserialize;

use super::{DIMENSIONS, Role, Vector};
use crate::search::terms::language::is_pronoun;

/// The longest input that the model was made for. The rest of a text is left out.
const MAX_TOKENS: usize = 256;
/// How much a common word counts toward a query's meaning, where a telling one counts 1.
const COMMON_WEIGHT: f32 = 0.3;

type Direction = [f32; DIMENSIONS];

pub struct Encoder {
    model: Model,
    vocabulary: WordPiece,
    /// Apart, so that a query does not wait behind indexing.
    for_queries: Arc<ThreadPool>,
    for_passages: Arc<ThreadPool>,
    /// The direction of "she" and the like, which most questions need.
    pronouns: Mutex<HashMap<String, Direction>>,
}

#[derive(Deserialize)]
struct TokenizerFile {
    model: Vocabulary,
}

#[derive(Deserialize)]
struct Vocabulary {
    vocab: HashMap<String, u32>,
}

impl Encoder {
    pub(super) fn new(tokenizer: &[u8], weights: Vec<u8>) -> Result<Self> {
        let tokenizer: TokenizerFile = serde_json::from_slice(tokenizer)?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            model: ModelOptions::with_all_ops().prepack_weights(true).load(weights)?,
            vocabulary: WordPiece::from_vocab(tokenizer.model.vocab, Default::default()),
            for_queries: ThreadPool::with_num_threads(1).into(),
            for_passages: ThreadPool::with_num_threads(cores).into(),
            pronouns: Mutex::default(),
        })
    }

    /// Every fact is about the owner, so "she" only draws those that mention a woman. Leaving it
    /// out breaks the sentence, so that is averaged with the whole one, less the pronoun's direction.
    /// A name likewise draws every fact that has it, so it too is left out of that half.
    pub fn query(&self, words: &[(String, Role)]) -> Result<Vector> {
        let embed = |keep: fn(Role) -> bool| {
            let weight =
                |role| if matches!(role, Role::Telling | Role::Name) { 1.0 } else { COMMON_WEIGHT };
            let kept = words.iter().filter(|(_, role)| keep(*role));
            self.embed(kept.map(|(word, role)| (&**word, weight(*role))), &self.for_queries)
        };
        let has = |wanted| words.iter().any(|(_, role)| *role == wanted);
        let mut meaning = embed(|_| true)?;
        if has(Role::Pronoun) {
            let typed = words.iter().filter(|(_, role)| *role == Role::Pronoun);
            let key = Vec::from_iter(typed.map(|(word, _)| word.to_lowercase())).join(" ");
            let known = self.pronouns.lock().get(&key).copied();
            let pronouns = known.map_or_else(|| embed(|it| it == Role::Pronoun), Ok)?;
            if is_pronoun(&key) {
                self.pronouns.lock().insert(key, pronouns);
            }
            let overlap = dot(&meaning, &pronouns);
            meaning = unit(from_fn(|at| meaning[at] - overlap * pronouns[at]));
        }
        let rest = match has(Role::Name) && has(Role::Telling) {
            true => embed(|it| it != Role::Name && it != Role::Pronoun)?,
            false if has(Role::Pronoun) => embed(|it| it != Role::Pronoun)?,
            false => return Ok(stored(meaning)),
        };
        Ok(stored(unit(from_fn(|at| meaning[at] + rest[at]))))
    }

    /// Each is run alone: in a batch, 8-bit arithmetic takes its range from all the texts, and a
    /// hidden fact would move the score of a served one.
    pub fn passages(&self, passages: &[String]) -> Result<Vec<Vector>> {
        let embed = |passage: &String| match passage.contains(char::is_alphabetic) {
            true => self.embed([(&**passage, 1.0)], &self.for_passages).map(stored),
            // What is left of a text in another script would be near any short query.
            false => Ok(Vector([0; DIMENSIONS])),
        };
        let distinct = HashSet::<_>::from_iter(passages).into_par_iter();
        let vectors: Result<HashMap<_, _>> =
            self.for_passages.run(|| distinct.map(|it| Ok((it, embed(it)?))).collect());
        vectors.map(|vectors| passages.iter().map(|it| vectors[it].clone()).collect())
    }

    /// The weighted mean of the tokens' vectors.
    fn embed<'t>(
        &self,
        texts: impl IntoIterator<Item = (&'t str, f32)>,
        threads: &Arc<ThreadPool>,
    ) -> Result<Direction> {
        let (ids, weights): (Vec<_>, Vec<_>) = self.tokens(texts)?.into_iter().unzip();
        let count = ids.len();
        let mut inputs = Vec::new();
        for (name, values) in [
            ("input_ids", ids),
            ("attention_mask", vec![1; count]),
            ("token_type_ids", vec![0; count]),
        ] {
            inputs.push((self.model.node_id(name)?, Value::from_shape([1, count], values)?.into()));
        }
        let options = RunOptions::default().with_thread_pool(Some(threads.clone()));
        let outputs = [self.model.node_id("last_hidden_state")?];
        let [states] = self.model.run_n(inputs, outputs, Some(options))?;
        let (_, states) = states.into_shape_vec::<f32, 3>()?;

        let mut sum = [0.0; DIMENSIONS];
        for (state, weight) in states.chunks(DIMENSIONS).zip(weights) {
            sum.iter_mut().zip(state).for_each(|(sum, part)| *sum += weight * part);
        }
        Ok(unit(sum))
    }

    /// From the library's parts, because its `Tokenizer` cannot be shared among threads.
    fn tokens<'t>(
        &self,
        texts: impl IntoIterator<Item = (&'t str, f32)>,
    ) -> Result<Vec<(i32, f32)>> {
        let marker = |name| self.vocabulary.get_token_id(name).context("a marker token is missing");
        let options = normalizers::BertOptions { lowercase: true, strip_accents: true };
        let normalizer = normalizers::Bert::new(options);
        let mut tokens = vec![(marker("[CLS]")? as i32, 1.0)];
        for (text, weight) in texts {
            let (text, _) = normalizer.normalize(text)?;
            for word in pre_tokenizers::Bert::new().pre_tokenize(&text)? {
                if tokens.len() < MAX_TOKENS {
                    let mut push = |_, id| tokens.push((id as i32, weight));
                    self.vocabulary.encode_with_offsets(word, &mut push)?;
                }
            }
        }
        tokens.truncate(MAX_TOKENS - 1);
        tokens.push((marker("[SEP]")? as i32, 1.0));
        Ok(tokens)
    }
}

fn dot(a: &Direction, b: &Direction) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn unit(parts: Direction) -> Direction {
    let length = dot(&parts, &parts).sqrt();
    parts.map(|part| part / length)
}

fn stored(direction: Direction) -> Vector {
    Vector::rounded(direction.map(|part| part * Vector::SCALE))
}

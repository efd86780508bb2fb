//! One index and one model, and the steps of a search over them.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use doss_gate::decision::Disclosed;
use doss_gate::topic::Topic;
use parking_lot::Mutex;

use super::index::{Index, Indexed};
use super::model::{self, Encoder};
use super::question::Question;
use super::rank::{self, Ranked};
use super::{Hit, RecordedFact, cache, passages};
use crate::live::{Mode, Session};
use crate::progress::Progress;
use crate::vault::Vault;
use crate::vault::folder::Stamp;

/// A server reads this many new passages within a search, so that an edit does not send it back
/// to words. More are left to the background.
pub(super) const PASSAGES_WITHIN_A_SEARCH: usize = 32;
/// How much indexing an interruption can lose.
pub(super) const SAVE_EVERY: Duration = Duration::from_secs(10);
pub(super) const MODEL_FAILED: &str = "searching by words alone, since the model failed";

pub(super) struct Retriever {
    pub index: Index,
    /// The model, and the stamp of the folder that it came from.
    model: Mutex<(Option<Stamp>, Option<Arc<Encoder>>)>,
    /// So that the owner is told once.
    last_failure: Mutex<String>,
}

impl Retriever {
    pub fn new(vault: &Vault) -> Self {
        Self { index: Index::new(vault), model: Mutex::default(), last_failure: Mutex::default() }
    }

    /// Follows the model as it is installed and removed.
    pub fn encoder(&self) -> Option<Arc<Encoder>> {
        let (stamp, mut loaded) = (model::stamp(), self.model.lock());
        if loaded.0 != stamp {
            *loaded = (stamp, model::load().map(Arc::new));
        }
        loaded.1.clone()
    }

    /// The view, and the model if it has read that view.
    pub fn index_now<M: Mode>(
        &self,
        session: &Session<M>,
        progress: &Progress,
    ) -> (Arc<[Indexed]>, Option<Arc<Encoder>>) {
        let (view, encoder) = std::thread::scope(|scope| {
            scope.spawn(|| (self.index.load(), self.encoder()));
            (self.index.view(session), self.encoder())
        });
        let encoder = encoder.filter(|encoder| self.embed(session, encoder, &view, progress));
        (view, encoder)
    }

    /// Gives vectors to all of `view`. False if the model fails.
    pub fn embed<M: Mode>(
        &self,
        session: &Session<M>,
        encoder: &Encoder,
        view: &[Indexed],
        progress: &Progress,
    ) -> bool {
        let all = Vec::from_iter(view.iter().filter(|fact| fact.lacks_vectors()));
        let (mut rest, mut saved) = (&all[..], Instant::now());
        while !rest.is_empty() {
            progress.set(format!("indexing: {} of {} facts", all.len() - rest.len(), all.len()));
            let embedded = self.index.embed_some((session, encoder), rest, || false);
            let Some(left) = self.or_warn(MODEL_FAILED, embedded) else { return false };
            rest = left;
            if saved.elapsed() > SAVE_EVERY {
                self.save();
                saved = Instant::now();
            }
        }
        true
    }

    pub fn rank<'v>(
        &self,
        view: &'v [Indexed],
        question: &Question,
        encoder: Option<&Encoder>,
    ) -> Vec<(&'v Indexed, Ranked)> {
        let encoder = encoder.filter(|_| !question.sentence.is_empty());
        let meaning =
            encoder.and_then(|it| self.or_warn(MODEL_FAILED, it.query(&question.sentence)));
        // A fact that has no vectors by now has changed during this search.
        let facts =
            Vec::from_iter(view.iter().filter(|it| meaning.is_none() || !it.lacks_vectors()));
        let documents = Vec::from_iter(facts.iter().map(|fact| &*fact.document));
        let ranked = rank::rank(&documents, question, meaning.as_ref());
        ranked.into_iter().map(|it| (facts[it.document], it)).collect()
    }

    pub fn disclose(
        &self,
        session: &Session,
        ranked: Vec<(&Indexed, Ranked)>,
        limit: usize,
    ) -> io::Result<Vec<Hit>> {
        let (mut hits, uid) = (Vec::new(), rustix::process::getuid().as_raw());
        for (indexed, Ranked { passage, score, .. }) in ranked {
            let choose = |text: &Disclosed| {
                let is_ranked = text.offer().level() == indexed.level && indexed.is_of(text.text());
                is_ranked.then(|| passages::excerpt(text.text(), passage))
            };
            match session.read_part(&indexed.path, uid, choose)? {
                Some((text, part)) => {
                    let (topic, level) = (Topic::of_file(&indexed.path), indexed.level);
                    let fact = RecordedFact { topic, level, text, part };
                    hits.push(Hit { fact, score: score.into() });
                }
                // It was ranked by a text that is no longer served.
                None => self.index.distrust(indexed),
            }
            if hits.len() == limit {
                break;
            }
        }
        Ok(hits)
    }

    pub fn save(&self) {
        let what = format!("searches are slower, since {} cannot be saved", cache::FOLDER);
        self.or_warn(&what, self.index.save());
    }

    pub fn or_warn<T>(&self, what: &str, outcome: Result<T>) -> Option<T> {
        let failure = match outcome {
            Ok(value) => return Some(value),
            Err(why) => format!("{what}: {why:#}"),
        };
        if std::mem::replace(&mut *self.last_failure.lock(), failure.clone()) != failure {
            log::warn!("{failure}");
        }
        None
    }
}

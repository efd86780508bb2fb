//! Answers queries for any number of requesters, from one index and one model.

use std::io;
use std::sync::Arc;

use super::background::Background;
use super::model;
use super::retriever::{PASSAGES_WITHIN_A_SEARCH, Retriever};
use super::{Hit, Query};
use crate::live::{Preview, Session};
use crate::progress::Progress;
use crate::vault::Vault;

/// For a server. Its clones share everything.
#[derive(Clone)]
pub struct Searcher {
    retriever: Arc<Retriever>,
    background: Arc<Background>,
}

impl Searcher {
    pub fn new(vault: &Vault) -> Self {
        let retriever = Arc::new(Retriever::new(vault));
        Self { background: Arc::new(Background::new(retriever.clone())), retriever }
    }

    /// Starts to index a view that is likely to be searched, if there is a model to do it for.
    pub fn prepare(&self, session: &Session) {
        if model::stamp().is_some() {
            self.background.index(session);
        }
    }

    /// Ends the background work and saves the index, as dropping the last clone does.
    pub fn close(&self) {
        self.background.stop();
    }

    /// The best matches, each one recorded. Fails, giving none, if a record cannot be written.
    pub fn search(&self, session: &Session, query: &Query) -> io::Result<Vec<Hit>> {
        let (view, mut encoder) = (self.retriever.index.view(session), self.retriever.encoder());
        let new_passages: usize = view.iter().map(|fact| fact.document.unread_count()).sum();
        if encoder.take_if(|_| new_passages > PASSAGES_WITHIN_A_SEARCH).is_some() {
            self.background.index(session);
        }
        let encoder =
            encoder.filter(|it| self.retriever.embed(session, it, &view, &Progress::default()));
        let ranked = self.retriever.rank(&view, &query.question, encoder.as_deref());
        let hits = self.retriever.disclose(session, ranked, query.limit);
        self.background.save_soon(session);
        hits
    }
}

/// For a command: as [`Searcher::search`], but first indexes the whole view.
pub fn search_once(
    vault: &Vault,
    session: &Session,
    query: &Query,
    progress: &Progress,
) -> io::Result<Vec<Hit>> {
    let retriever = Retriever::new(vault);
    let (view, encoder) = retriever.index_now(session, progress);
    let ranked = retriever.rank(&view, &query.question, encoder.as_deref());
    let hits = retriever.disclose(session, ranked, query.limit);
    retriever.save();
    hits
}

/// For the owner: the paths of the facts that [`search_once`] would return. Records nothing.
pub fn preview(
    vault: &Vault,
    session: &Session<Preview>,
    query: &Query,
    progress: &Progress,
) -> Vec<String> {
    let retriever = Retriever::new(vault);
    let (view, encoder) = retriever.index_now(session, progress);
    let ranked = retriever.rank(&view, &query.question, encoder.as_deref());
    retriever.save();
    ranked.iter().take(query.limit).map(|(fact, _)| fact.path.clone()).collect()
}

//! What to notify a client of. Only what its own view shows is compared, so a change to something
//! hidden sends nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};

use super::resources::{self, ACCESS, MANIFEST};
use crate::disclosure::gate::Offer;
use crate::disclosure::view::State;
use crate::live::Session;

/// Lets a burst of saves make one notification.
const GATHER: Duration = Duration::from_millis(50);

#[derive(PartialEq)]
struct Shown {
    /// By their names in the view.
    facts: BTreeMap<String, Offer>,
    access: String,
    state: State,
}

impl Shown {
    fn of(view: &Session) -> Arc<Self> {
        let facts = view.facts().into_iter();
        let facts = facts.map(|(path, offer)| (resources::fact_file(&path), offer)).collect();
        Arc::new(Self { facts, access: view.access_json(), state: super::state(view) })
    }
}

/// Follows a view for any number of subscribers.
pub struct Feed(watch::Receiver<Arc<Shown>>);

pub struct Subscriber {
    feed: watch::Receiver<Arc<Shown>>,
    known: Arc<Shown>,
}

pub struct News {
    before: Arc<Shown>,
    after: Arc<Shown>,
}

impl Feed {
    /// Looks at `view` again each time that `changed` rings.
    pub fn start(view: Session, changed: Arc<Notify>) -> Self {
        let (sender, receiver) = watch::channel(Shown::of(&view));
        tokio::spawn(async move {
            loop {
                changed.notified().await;
                tokio::time::sleep(GATHER).await;
                let shown = Shown::of(&view);
                if shown != *sender.borrow() {
                    sender.send_replace(shown);
                }
            }
        });
        Self(receiver)
    }

    pub fn subscribe(&self) -> Subscriber {
        let mut feed = self.0.clone();
        let known = feed.borrow_and_update().clone();
        Subscriber { feed, known }
    }
}

impl Subscriber {
    pub async fn next(&mut self) -> Option<News> {
        self.feed.changed().await.ok()?;
        let after = self.feed.borrow_and_update().clone();
        Some(News { before: std::mem::replace(&mut self.known, after.clone()), after })
    }
}

impl News {
    /// Whether `resources/list` differs in a name, a level or a size.
    pub fn changes_list(&self) -> bool {
        let [before, after] = [&self.before, &self.after].map(|shown| {
            shown.facts.iter().map(|(name, offer)| (name, offer.level(), offer.fingerprint().len))
        });
        before.ne(after)
    }

    pub fn changes(&self, uri: &str) -> bool {
        let Self { before, after } = self;
        match resources::file_at(uri).as_deref() {
            Some(ACCESS) => before.access != after.access,
            Some(MANIFEST) => before != after,
            Some(name) => before.facts.get(name) != after.facts.get(name),
            None => false,
        }
    }
}

//! One requester's view over the Model Context Protocol, on standard input and output.
//!
//! The server holds a [`Session`] and nothing else of the vault, and all text leaves by its audited
//! read. It answers on a thread of its own, so a client that stops reading cannot delay the end.

mod handler;
mod news;
mod resources;
mod tools;
mod transport;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Result;
use rmcp::ServiceExt;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio::sync::Notify;

use crate::disclosure::view::State;
use crate::live::Session;

const PAGE: usize = 200;
/// All that a requester is told when a read cannot be recorded.
const UNAVAILABLE: &str = "the memory is unavailable at the moment";
/// Expiry goes by the wall clock, which a timer does not follow through a suspend.
const EXPIRY_CHECK: Duration = Duration::from_millis(250);

/// Serves until the input ends, the view expires or a signal asks it to stop.
pub fn serve(session: &Session) -> Result<()> {
    let (end, ended) = mpsc::channel::<Result<()>>();
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let signalled = end.clone();
    std::thread::spawn(move || signals.forever().next().map(|_| signalled.send(Ok(()))));

    let changed = Arc::new(Notify::new());
    let bell = changed.clone();
    let _listening = session.on_change(move || bell.notify_one());
    let view = session.clone();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    std::thread::spawn(move || {
        let outcome = runtime.block_on(async {
            let handler = handler::Handler::new(view.clone(), news::Feed::start(view, changed));
            let closed = end.clone();
            let stdio = transport::Stdio::start(move || drop(closed.send(Ok(()))));
            handler.serve(stdio).await?.waiting().await?;
            Ok(())
        });
        end.send(outcome)
    });

    let patience = session.expires().map_or(Duration::MAX, |_| EXPIRY_CHECK);
    while !session.is_over() {
        if let Ok(outcome) = ended.recv_timeout(patience) {
            return outcome;
        }
    }
    log::info!("the view has expired");
    Ok(())
}

fn state(view: &Session) -> State {
    if view.grants().is_some() { State::Open } else { State::Sealed }
}

/// The page after `cursor`, and the next cursor. That is the page's last key, so it says nothing of
/// what is hidden, and a change between pages neither repeats nor skips an item.
fn page<K: AsRef<str>, V>(
    mut items: Vec<(K, V)>,
    cursor: Option<&str>,
) -> (Vec<(K, V)>, Option<String>) {
    items.retain(|(key, _)| Some(key.as_ref()) > cursor);
    items.sort_by(|(a, _), (b, _)| a.as_ref().cmp(b.as_ref()));
    let next = (items.len() > PAGE).then(|| items[PAGE - 1].0.as_ref().to_owned());
    items.truncate(PAGE);
    (items, next)
}

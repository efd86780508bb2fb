//! MCP on standard input and output. It answers on a thread of its own, so a client that stops
//! reading cannot delay the end.

mod lines;
mod transport;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Result;
use doss_session::Session;
use doss_session::requests::Inbox;
use doss_session::search::Searcher;
use rmcp::{ServerHandler, ServiceExt};

use super::{Handler, Workers};
use crate::signals;

/// Expiry goes by the wall clock, which a timer does not follow through a suspend.
const EXPIRY_CHECK: Duration = Duration::from_millis(250);

/// Serves until the input ends, the view expires or a signal asks it to stop.
pub fn serve(session: &Session, searcher: Searcher, inbox: Option<Inbox>) -> Result<()> {
    let handler =
        Handler::new(session.clone(), searcher, inbox, Workers::Inline, Some(Arc::default()));
    serve_handler(handler, session.expires().map(|_| || session.is_over()))
}

/// The same for any handler. `has_expired` is for one that does not last.
pub fn serve_handler(
    handler: impl ServerHandler,
    has_expired: Option<impl Fn() -> bool>,
) -> Result<()> {
    let (end, ended) = mpsc::channel::<Result<()>>();
    let signalled = end.clone();
    signals::on_stop(move || drop(signalled.send(Ok(()))))?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    std::thread::spawn(move || {
        let outcome = runtime.block_on(async {
            let closed = end.clone();
            let stdio = transport::Stdio::start(move || drop(closed.send(Ok(()))));
            handler.serve(stdio).await?.waiting().await?;
            Ok(())
        });
        end.send(outcome)
    });

    let wait_for = has_expired.as_ref().map_or(Duration::MAX, |_| EXPIRY_CHECK);
    while !has_expired.as_ref().is_some_and(|has_expired| has_expired()) {
        if let Ok(outcome) = ended.recv_timeout(wait_for) {
            return outcome;
        }
    }
    log::info!("the view has expired");
    Ok(())
}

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
use rmcp::ServiceExt;

use super::{Handler, Workers};
use crate::signals;

/// Expiry goes by the wall clock, which a timer does not follow through a suspend.
const EXPIRY_CHECK: Duration = Duration::from_millis(250);

/// Serves until the input ends, the view expires or a signal asks it to stop.
pub fn serve(session: &Session, searcher: Searcher, inbox: Option<Inbox>) -> Result<()> {
    let (end, ended) = mpsc::channel::<Result<()>>();
    let signalled = end.clone();
    signals::on_stop(move || drop(signalled.send(Ok(()))))?;

    let handler =
        Handler::new(session.clone(), searcher, inbox, Workers::Inline, Some(Arc::default()));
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

    let patience = session.expires().map_or(Duration::MAX, |_| EXPIRY_CHECK);
    while !session.is_over() {
        if let Ok(outcome) = ended.recv_timeout(patience) {
            return outcome;
        }
    }
    log::info!("the view has expired");
    Ok(())
}

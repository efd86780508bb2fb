//! MCP over streamable HTTP, for every requester, from one engine.
//!
//! Nothing that gives a right outlives a request: each one is judged by its own token and headers,
//! and gets an engine session and a handler of its own. No answer is kept for replay.
//!
//! A request passes `connections`, `hosts`, `caller` and `limits`, in that order, and then `mcp`
//! answers it. With no valid token it counts against its address, in `strangers`.
//! One thread does all the I/O, and a small pool asks the engine.

mod body;
mod caller;
mod connections;
mod hosts;
mod limits;
mod mcp;
mod oauth;
mod response;
mod routes;
mod sessions;
mod strangers;
mod streams;
mod tls;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use doss_session::Roster;
use doss_session::requests::Inbox;
use doss_session::search::Searcher;
use doss_session::tokens::Tokens;
pub use hosts::HostName;
use hosts::Hosts;
pub use limits::DEFAULT_RATE;
use limits::{Limits, Rate};
pub use oauth::Fetch;
use oauth::OAuth;
use sessions::Sessions;
use strangers::AddressLimit;
pub use tls::Certificate;
use tokio::sync::oneshot;

use crate::signals;

const PATH: &str = "/mcp";
/// Each requester has at most one of these at a time.
const WORKERS: usize = 8;
/// Requests a second with no valid token, for each address.
const STRANGERS_RATE: u32 = 10;

/// What protects tokens and facts on their way.
pub enum Protection {
    /// They do not leave this machine.
    Loopback,
    Tls(Certificate),
    /// A proxy in front provides TLS.
    Proxy,
}

/// A bound address that is safe to serve on.
pub struct Listener {
    socket: TcpListener,
    certificate: Option<Certificate>,
    is_behind_proxy: bool,
}

pub struct Options {
    pub tokens: Tokens,
    pub searcher: Searcher,
    pub inbox: Option<Inbox>,
    /// Further names by which clients may reach the server.
    pub host_names: Vec<HostName>,
    /// Calls a second, for each requester.
    pub rate: u32,
    /// For the descriptions that OAuth clients publish.
    pub fetch: Fetch,
}

struct Server {
    roster: Roster,
    tokens: Tokens,
    searcher: Searcher,
    inbox: Option<Inbox>,
    hosts: Hosts,
    limits: Limits,
    sessions: Sessions,
    oauth: OAuth,
    strangers: AddressLimit,
    handshakes: AddressLimit,
    is_behind_proxy: bool,
}

impl Listener {
    pub fn bind(address: SocketAddr, protection: Protection) -> Result<Self> {
        ensure!(
            address.ip().to_canonical().is_loopback()
                || !matches!(protection, Protection::Loopback),
            "{address} is not a loopback address, so tokens and facts would cross the network in \
             the clear — add --tls-cert and --tls-key, or --behind-proxy if a proxy in front \
             provides TLS"
        );
        let socket = TcpListener::bind(address)
            .with_context(|| format!("cannot listen on {address} (--listen names another)"))?;
        socket.set_nonblocking(true)?;
        // The default queue of 128 would drop connections when a host's clients all come back.
        rustix::net::listen(&socket, 1024)?;
        let is_behind_proxy = matches!(protection, Protection::Proxy);
        let certificate = if let Protection::Tls(it) = protection { Some(it) } else { None };
        Ok(Self { socket, certificate, is_behind_proxy })
    }

    pub fn url(&self) -> Result<String> {
        let scheme = if self.certificate.is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{}{PATH}", self.socket.local_addr()?))
    }

    /// Calls `ready` once it serves, and goes on until a signal asks it to stop.
    pub fn serve(self, roster: Roster, options: Options, ready: impl FnOnce()) -> Result<()> {
        let (stop, stopped) = oneshot::channel();
        signals::on_stop(move || stop.send(()).unwrap_or_default())?;
        let certificate = self.certificate.map(Arc::new);
        let server = Arc::new(Server {
            roster,
            tokens: options.tokens,
            searcher: options.searcher,
            inbox: options.inbox,
            hosts: Hosts::new(options.host_names, certificate.clone()),
            limits: Limits::new(options.rate),
            sessions: Sessions::new(),
            oauth: OAuth::new(options.fetch),
            strangers: AddressLimit::new(Rate::per_second(STRANGERS_RATE)),
            handshakes: AddressLimit::new(Rate::per_second(options.rate.max(DEFAULT_RATE))),
            is_behind_proxy: self.is_behind_proxy,
        });
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().max_blocking_threads(WORKERS).thread_name("worker");
        // Dropping the runtime closes every connection, and waits for the workers.
        runtime.build()?.block_on(async {
            let socket = tokio::net::TcpListener::from_std(self.socket)?;
            tokio::spawn(connections::accept_all(socket, certificate, server));
            ready();
            #[cfg(target_os = "linux")]
            if let Err(error) = sd_notify::notify(&[sd_notify::NotifyState::Ready]) {
                log::warn!("the service manager cannot be told that the server is up: {error}");
            }
            Ok(stopped.await?)
        })
    }
}

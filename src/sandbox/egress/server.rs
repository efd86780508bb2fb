//! Serves the sandbox's listeners on one thread, within fixed limits.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::convert::Infallible;
use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::{LocalSet, spawn_local};

use super::api::websocket;
use super::relay::{FarEnd, Refusal, Reply, Stream};
use super::{BoundEgress, Egress, Route, http_proxy, idle};
use crate::net::connect;

/// Each takes two descriptors, and the view needs its share of the usual 1,024.
const MAX_CONNECTIONS: usize = 256;
const MAX_HEADER_BYTES: usize = 64 * 1024;
/// This also closes an unused keep-alive connection, which clients give up after 90 s or less.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
/// A model that does not stream may be silent for ten minutes.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const MAX_RESOLVER_THREADS: usize = 16;
const MAX_WARNINGS: usize = 100;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const BUSY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n\r\ndoss: too many connections\n";

/// Dropping it closes every listener and connection.
pub struct Proxy(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Proxy {
    /// Must be called in the host's namespaces, where names are resolved and connections made.
    pub fn start(BoundEgress { egress, sockets }: BoundEgress, warn: fn(&str)) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(MAX_RESOLVER_THREADS)
            .build()
            .context("cannot start the proxy")?;
        let mut listeners = Vec::new();
        for (address, socket) in sockets {
            let _context = runtime.enter();
            socket.set_nonblocking(true)?;
            listeners.push((address, TcpListener::from_std(socket)?));
        }
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("proxy".into()).spawn(move || {
            let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
            let server = Rc::new(Server { egress, slots, warn, warned: RefCell::default() });
            let tasks = LocalSet::new();
            for (address, listener) in listeners {
                tasks.spawn_local(server.clone().accept(address, listener));
            }
            let _ = tasks.block_on(&runtime, stopped);
            drop(tasks);
            // A name lookup cannot be cancelled, and must not delay doss's exit.
            runtime.shutdown_background();
        })?;
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

struct Server {
    egress: Egress,
    slots: Arc<Semaphore>,
    warn: fn(&str),
    warned: RefCell<HashSet<String>>,
}

impl Server {
    async fn accept(self: Rc<Self>, address: SocketAddr, listener: TcpListener) {
        let route = &self.egress.routes[&address];
        loop {
            let Ok((mut stream, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_RETRY).await;
                continue;
            };
            let Ok(slot) = self.slots.clone().try_acquire_owned() else {
                self.warn_once(format!(
                    "the command has {MAX_CONNECTIONS} connections open, so more are refused"
                ));
                if !matches!(route, Route::Forward(_)) {
                    let _ = stream.write_all(BUSY).await;
                }
                continue;
            };
            let server = self.clone();
            spawn_local(async move {
                server.serve_until_idle(address, stream).await;
                drop(slot);
            });
        }
    }

    async fn serve_until_idle(&self, address: SocketAddr, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let (stream, idle) = idle::watch(stream, IDLE_TIMEOUT);
        tokio::select! {
            _ = self.serve(address, Box::new(stream)) => {}
            () = idle => {}
        }
    }

    /// Returns when the connection is over.
    async fn serve(&self, address: SocketAddr, mut stream: Box<dyn Stream>) -> Option<()> {
        let mut peer = match &self.egress.routes[&address] {
            Route::Api(api) => FarEnd::Api(api),
            Route::HttpProxy => FarEnd::HttpProxy,
            Route::Forward(addresses) => {
                let connected = connect::first_of(addresses).await;
                let warn = |error| self.warn_once(Refusal::unreachable(address, error).warning());
                FarEnd::Tunnel(Box::new(TokioIo::new(connected.map_err(warn).ok()?)))
            }
        };
        loop {
            (stream, peer) = match peer {
                FarEnd::Api(api) => {
                    self.serve_http(stream, async |it| api.forward(it).await).await?
                }
                FarEnd::HttpProxy => {
                    self.serve_http(stream, async |it| http_proxy::answer(&self.egress, it).await)
                        .await?
                }
                FarEnd::Tunnel(mut other) => {
                    return copy_bidirectional(&mut stream, &mut other).await.ok().map(drop);
                }
                FarEnd::WebSocket(api, provider) => {
                    let warn = |refusal: &Refusal| self.warn_once(refusal.warning());
                    websocket::relay(api, stream, provider, warn).await;
                    return Some(());
                }
            };
        }
    }

    /// Answers requests until the connection closes, or is upgraded and needs another peer.
    async fn serve_http<'a>(
        &self,
        stream: Box<dyn Stream>,
        answer: impl AsyncFn(Request<Incoming>) -> Result<Reply<'a>, Refusal>,
    ) -> Option<(Box<dyn Stream>, FarEnd<'a>)> {
        let (answer, upgraded) = (&answer, &Cell::new(None));
        let service = service_fn(|mut request: Request<_>| async move {
            // Clients send these to warm a connection up, and ignore the answer.
            let is_probe = request.method() == Method::HEAD && request.uri().authority().is_none();
            let on_upgrade = hyper::upgrade::on(&mut request);
            Ok::<_, Infallible>(match answer(request).await {
                Ok(Reply { response, upgrade }) => {
                    upgraded.set(upgrade.map(|peer| (on_upgrade, peer)));
                    response
                }
                Err(refusal) if is_probe => refusal.response(),
                Err(refusal) => {
                    self.warn_once(refusal.warning());
                    refusal.response()
                }
            })
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .max_header_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        connection.with_upgrades().await.ok()?;
        let (on_upgrade, peer) = upgraded.take()?;
        Some((Box::new(TokioIo::new(on_upgrade.await.ok()?)), peer))
    }

    /// Clients retry, and a hostile one could flood the owner's terminal.
    fn warn_once(&self, warning: String) {
        let mut warned = self.warned.borrow_mut();
        if warned.len() < MAX_WARNINGS && warned.insert(warning.clone()) {
            self.warn(&warning);
            if warned.len() == MAX_WARNINGS {
                self.warn("further refusals are not shown");
            }
        }
    }

    fn warn(&self, warning: &str) {
        (self.warn)(warning);
        // While the command runs the terminal is raw, and a newline alone stays in its column.
        if io::stderr().is_terminal() {
            let _ = io::stderr().write_all(b"\r");
        }
    }
}

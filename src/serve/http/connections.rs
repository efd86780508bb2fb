//! Accepts connections, and closes those that are slow or in the way.
//!
//! When the table is full, a newcomer takes the place of the connection that has been idle longest.
//! Only an admitted call makes a connection busy, and `limits` bounds those for each requester, so
//! holding connections open keeps nobody out.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::header::CACHE_CONTROL;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio_rustls::TlsAcceptor;

use super::caller::MAX_LISTENERS;
use super::response::{self, Response};
use super::{Certificate, Server};

const MAX_CONNECTIONS: u64 = 4096;
/// Descriptors that are left for the vault, the journal and git.
const RESERVED_FILES: u64 = 128;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// From connecting to the end of the first request's headers, with the TLS handshake.
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// For a call until its answer is sent, and from then to the end of the next request's headers.
const LATER: Duration = Duration::from_secs(60);
const SWEEP: Duration = Duration::from_millis(500);
/// How much of a refused request is read and dropped, and for how long.
const LINGER: (u64, Duration) = (32 << 20, Duration::from_secs(2));

pub struct Connection {
    pub local_address: IpAddr,
    pub peer: IpAddr,
    state: Mutex<Activity>,
}

struct Activity {
    /// More than one if the client sends a request before it has read the last answer.
    calls: usize,
    idle_since: Instant,
    /// `None` for a stream.
    deadline: Option<Instant>,
}

/// Keeps a connection from being taken for idle.
pub struct Busy(Arc<Connection>);

type Table = HashMap<Id, (Arc<Connection>, AbortHandle)>;

impl Connection {
    pub fn begin_call(self: &Arc<Self>) -> Busy {
        let mut state = self.state.lock();
        state.calls += 1;
        state.deadline = Some(Instant::now() + LATER);
        Busy(self.clone())
    }

    fn idle_since(&self) -> Option<Instant> {
        let state = self.state.lock();
        (state.calls == 0).then_some(state.idle_since)
    }
}

impl Busy {
    pub fn lift_deadline(&self) {
        self.0.state.lock().deadline = None;
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let (mut state, now) = (self.0.state.lock(), Instant::now());
        state.calls -= 1;
        if state.calls == 0 {
            (state.idle_since, state.deadline) = (now, Some(now + LATER));
        }
    }
}

pub async fn accept_all(socket: TcpListener, tls: Option<Arc<Certificate>>, server: Arc<Server>) {
    let capacity = capacity();
    let (mut table, mut tasks) = (Table::new(), JoinSet::new());
    let mut sweep = tokio::time::interval(SWEEP);
    loop {
        tokio::select! {
            biased;
            Some(ended) = tasks.join_next_with_id() => {
                table.remove(&ended.map_or_else(|aborted| aborted.id(), |(id, ())| id));
            }
            _ = sweep.tick(), if !table.is_empty() => close_overdue(&table),
            accepted = socket.accept() => match accepted {
                // A handshake is the dearest thing that a stranger can ask for.
                Ok((_, peer)) if tls.is_some() && !server.handshakes.has_room(peer.ip()) => {}
                Ok((stream, peer)) if table.len() < capacity || close_idlest(&mut table) => {
                    let Ok(connection) = describe(&stream, peer.ip()) else { continue };
                    let acceptor = tls.as_ref().map(|certificate| certificate.acceptor());
                    let served = serve(stream, acceptor, server.clone(), connection.clone());
                    let task = tasks.spawn(served);
                    table.insert(task.id(), (connection, task));
                    // Lets a closed connection give its descriptor back, and the new one be read.
                    tokio::task::yield_now().await;
                }
                Ok(_) => log::debug!("a connection is refused: all {capacity} are busy"),
                Err(error) => {
                    log::debug!("a connection cannot be accepted: {error}");
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            },
        }
    }
}

/// Raises the limit on open files as far as is needed and allowed.
fn capacity() -> usize {
    let (Rlimit { current, maximum }, wanted) = (getrlimit(Resource::Nofile), 2 * MAX_CONNECTIONS);
    if current.is_some_and(|current| current < wanted) {
        let current = Some(maximum.map_or(wanted, |maximum| maximum.min(wanted)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
    let files = getrlimit(Resource::Nofile).current.unwrap_or(wanted);
    let capacity = files.saturating_sub(RESERVED_FILES).clamp(1, MAX_CONNECTIONS);
    if capacity < MAX_CONNECTIONS {
        log::warn!("the limit of {files} open files leaves room for {capacity} connections");
    }
    capacity as usize
}

fn close_overdue(table: &Table) {
    let now = Instant::now();
    for (connection, task) in table.values() {
        if connection.state.lock().deadline.is_some_and(|deadline| deadline <= now) {
            task.abort();
        }
    }
}

/// False if every connection is busy.
fn close_idlest(table: &mut Table) -> bool {
    let idle = table.iter().filter_map(|(id, (it, _))| Some((it.idle_since()?, *id)));
    let idlest = idle.min_by_key(|(since, _)| *since).and_then(|(_, id)| table.remove(&id));
    idlest.map(|(_, task)| task.abort()).is_some()
}

fn describe(stream: &TcpStream, peer: IpAddr) -> std::io::Result<Arc<Connection>> {
    stream.set_nodelay(true)?;
    let now = Instant::now();
    let state = Activity { calls: 0, idle_since: now, deadline: Some(now + FIRST_REQUEST) }.into();
    Ok(Connection { local_address: stream.local_addr()?.ip().to_canonical(), peer, state }.into())
}

async fn serve(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    server: Arc<Server>,
    connection: Arc<Connection>,
) {
    let Some(tls) = tls else { return speak_http(stream, server, connection).await };
    // Boxed, so that a connection without TLS does not carry room for its state.
    Box::pin(async {
        match tls.accept(stream).await {
            Ok(stream) => speak_http(stream, server, connection).await,
            Err(error) => log::debug!("a TLS handshake failed: {error}"),
        }
    })
    .await;
}

async fn speak_http(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    server: Arc<Server>,
    connection: Arc<Connection>,
) {
    let service = service_fn(|request| {
        let answer = server.clone().answer(connection.clone(), request);
        Box::pin(async {
            let mut response = answer.await.unwrap_or_else(Response::from);
            response::set(&mut response, CACHE_CONTROL, "no-store");
            Ok::<_, Infallible>(response)
        })
    });
    let mut http = http1::Builder::new();
    // With `writev`, an answer's bytes are held until they are sent, and with them its slot.
    http.writev(true).max_header_size(MAX_HEADER_BYTES).max_headers(MAX_LISTENERS + 50);
    if let Err(error) = http.serve_connection(TokioIo::new(&mut stream), service).await {
        log::debug!("a connection ended: {error}");
    }
    // Closing with input unread would reset the connection, and the client would miss its refusal.
    let linger = async {
        let _ = stream.shutdown().await;
        tokio::io::copy(&mut stream.take(LINGER.0), &mut tokio::io::sink()).await
    };
    let _ = tokio::time::timeout(LINGER.1, linger).await;
}

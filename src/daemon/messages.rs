//! What a keeper and its worker say to each other: one JSON value to a packet, with descriptors.
//!
//! After `doss restart` the two are of different releases. So fields and messages may be added, and
//! none may be removed or change its meaning.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use doss_gate::keys::Keys;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Holds the keeper's process id.
pub const KEEPER: &str = "DOSS_KEEPER";
pub const HEARTBEAT: Duration = Duration::from_secs(1);
/// The heartbeats after which a crash starts a new row.
pub const STEADY: u32 = 5;

/// Room for two paths of the greatest length, even if every byte is escaped.
const MAX_BYTES: usize = 64 << 10;
const FILES_SPACE: usize = rustix::cmsg_space!(ScmRights(8));

/// From the keeper.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Comes first. The worker starts its engine, and says `Ready` or `Failed`.
    Start(Assignment, Start),
    /// With the connection's three descriptors, the registry's socket and, in the background, the
    /// log. The worker says `Serving`.
    Serve,
    /// With the socket of a `doss mounts`, which the worker answers.
    Query,
    /// The worker exits, and leaves the open files to the next.
    Yield,
    /// The worker fails the open files, says `Ended`, moves the journal and exits.
    End,
    /// A worker that is idle takes up its heartbeat again.
    Wake,
}

/// From the worker.
#[derive(Serialize, Deserialize)]
pub enum WorkerStatus {
    Ready,
    Failed {
        cause: String,
    },
    Serving {
        version: String,
    },
    /// Once in every [`HEARTBEAT`].
    Alive,
    /// In place of a heartbeat: there are no more until there is work, or an [`Order::Wake`].
    Idle,
    /// The mount is unmounted, and nothing holds it any more.
    Disconnected,
    Ended,
}

/// What the keeper has made of the command line, where reading it again would give something else.
#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub vault: PathBuf,
    pub path: PathBuf,
    /// Nanoseconds since the epoch.
    pub expires: Option<i128>,
    pub keys: Keys,
    /// Whether the keeper knows [`WorkerStatus::Idle`].
    #[serde(default)]
    pub may_idle: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Start {
    /// Nothing is mounted yet.
    First,
    /// `doss restart`: the last worker still serves.
    Restart,
    /// The last worker is gone, and readers wait.
    Gap,
}

pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let (family, kind) = (net::AddressFamily::UNIX, net::SocketType::SEQPACKET);
    Ok(net::socketpair(family, kind, net::SocketFlags::CLOEXEC, None)?)
}

/// Never waits, so that one process's hang does not become the other's.
pub fn send(socket: impl AsFd, message: &impl Serialize, files: &[BorrowedFd]) -> io::Result<()> {
    send_bytes(socket, &serde_json::to_vec(message)?, files)
}

/// Skips the messages that this release does not know. `None` when the other process is gone.
pub fn receive<M: DeserializeOwned>(socket: impl AsFd) -> Option<(M, Vec<OwnedFd>)> {
    let mut buffer = vec![0; MAX_BYTES];
    loop {
        let (len, files) = receive_bytes(&socket, &mut buffer).ok().filter(|(len, _)| *len > 0)?;
        if let Ok(message) = serde_json::from_slice(&buffer[..len]) {
            return Some((message, files));
        }
    }
}

pub fn send_bytes(socket: impl AsFd, bytes: &[u8], files: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); FILES_SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(files));
    let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
    Ok(net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, flags).map(drop)?)
}

pub fn receive_bytes(socket: impl AsFd, buffer: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); FILES_SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::io::retry_on_intr(|| {
        net::recvmsg(&socket, &mut [IoSliceMut::new(buffer)], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let files = control.drain().flat_map(|message| match message {
        RecvAncillaryMessage::ScmRights(files) => Vec::from_iter(files),
        _ => Vec::new(),
    });
    Ok((received.bytes, files.collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_messages_of_the_first_keeper_are_understood_and_unknown_ones_skipped() {
        let (keeper, worker) = pair().unwrap();
        let keys = serde_json::json!({"fingerprints": vec![1; 16], "tokens": vec![2; 32]});
        let start = format!(
            r#"{{"Start":[{{"vault":"/v","path":"/m","expires":5,"keys":{keys},"new":1}},"Gap"]}}"#
        );
        for order in [r#""Unknown""#, &start, r#""Serve""#, r#""Query""#, r#""Yield""#, r#""End""#]
        {
            send_bytes(&keeper, order.as_bytes(), &[keeper.as_fd()][..order.len() / start.len()])
                .unwrap();
        }
        let Some((Order::Start(assignment, Start::Gap), files)) = receive(&worker) else {
            panic!("no start")
        };
        assert_eq!(
            (assignment.expires, assignment.keys.tokens, files.len()),
            (Some(5), [2; 32], 1)
        );
        drop((keeper, files));
        let rest = Vec::from_iter(std::iter::from_fn(|| Some(receive(&worker)?.0)));
        assert!(matches!(rest[..], [Order::Serve, Order::Query, Order::Yield, Order::End]));
    }

    #[test]
    fn a_worker_speaks_as_the_first_keeper_expects() {
        let (failed, serving) = (
            WorkerStatus::Failed { cause: "c".into() },
            WorkerStatus::Serving { version: "v".into() },
        );
        let all = [
            WorkerStatus::Ready,
            failed,
            serving,
            WorkerStatus::Alive,
            WorkerStatus::Disconnected,
            WorkerStatus::Ended,
        ];
        assert_eq!(
            serde_json::to_string(&all).unwrap(),
            r#"["Ready",{"Failed":{"cause":"c"}},{"Serving":{"version":"v"}},"Alive","Disconnected","Ended"]"#
        );
    }
}

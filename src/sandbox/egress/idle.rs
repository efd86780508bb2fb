//! Notices when no byte has crossed a connection, in either direction, for some time.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, sleep_until};

pub struct Watched<S> {
    stream: S,
    last_active: Arc<Mutex<Instant>>,
}

/// The future completes once the stream has been idle for `limit`. It is apart from the stream, so
/// that it also ends work that is stuck elsewhere and no longer polls the stream.
pub fn watch<S>(stream: S, limit: Duration) -> (Watched<S>, impl Future<Output = ()>) {
    let last_active = Arc::new(Mutex::new(Instant::now()));
    let watched = Watched { stream, last_active: last_active.clone() };
    let deadline = move || *last_active.lock() + limit;
    (watched, async move {
        while deadline() > Instant::now() {
            sleep_until(deadline()).await;
        }
    })
}

impl<S> Watched<S> {
    fn record<T>(&self, poll: Poll<T>) -> Poll<T> {
        if poll.is_ready() {
            *self.last_active.lock() = Instant::now();
        }
        poll
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.stream).poll_read(context, buffer);
        self.record(poll)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.record(poll)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::time::{sleep, timeout};

    use super::*;

    #[tokio::test]
    async fn the_limit_counts_from_the_last_byte_in_either_direction() {
        let limit = Duration::from_millis(40);
        for is_reading in [true, false] {
            let (near, mut far) = tokio::io::duplex(8);
            far.write_all(b"x").await.unwrap();
            let (mut near, idle) = watch(near, limit);
            sleep(limit / 2).await;
            let before_the_byte = Instant::now();
            match is_reading {
                true => assert_eq!(near.read_u8().await.unwrap(), b'x'),
                false => near.write_all(b"x").await.unwrap(),
            }
            timeout(Duration::from_secs(20), idle).await.unwrap();
            assert!(before_the_byte.elapsed() >= limit);
        }
    }
}

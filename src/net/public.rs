//! Fetches from an address that a stranger chose, so it must not lead into the owner's network.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use hyper::header::ACCEPT;
use hyper::{Request, StatusCode, Uri};

use super::Client;
use super::address::{Target, only_public};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 16 << 10;

/// A small JSON document. The name is looked up once, and no redirect is followed.
pub fn fetch(url: &Uri) -> Result<Vec<u8>> {
    super::block_on(super::within(TIMEOUT, async {
        let found = Target::of(url).context("its host is not valid")?.resolve().await?;
        let public = only_public(found).map_err(|it| anyhow!("{} is not public", it.ip()))?;
        fetch_from(public, url).await
    }))
}

async fn fetch_from(addresses: Vec<SocketAddr>, url: &Uri) -> Result<Vec<u8>> {
    let request = Request::get(url).header(ACCEPT, "application/json").body(super::whole(""))?;
    let response = Client::pinned_to(addresses).fetch(request, MAX_BYTES).await?;
    ensure!(response.status() == StatusCode::OK, "it answered {}", response.status());
    Ok(response.into_body().into())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, ErrorKind, Write};
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn loopback_is_not_dialled_under_any_name() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        for (host, why) in [
            ("127.0.0.1", "is not public"),
            ("localhost", "is not public"),
            ("[::ffff:127.0.0.1]", "is not public"),
            ("127.1", "is not valid"),
            ("2130706433", "is not valid"),
        ] {
            let refused = fetch(&format!("https://{host}:{port}/a").parse().unwrap()).unwrap_err();
            assert!(refused.to_string().contains(why), "{host}: {refused}");
        }
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }

    #[test]
    fn only_the_checked_address_is_dialled_and_only_a_small_direct_answer_is_taken() {
        let fetched = |status: &'static str, length: usize| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let checked = vec![listener.local_addr().unwrap()];
            let unchecked = TcpListener::bind("127.0.0.1:0").unwrap();
            std::thread::spawn(move || {
                let (mut stream, _) = listener.accept().unwrap();
                BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
                let head = format!("Location: /other\r\nContent-Length: {length}");
                write!(stream, "HTTP/1.1 {status}\r\n{head}\r\n\r\n{}", "x".repeat(length))
            });
            let url = format!("http://{}/a", unchecked.local_addr().unwrap()).parse().unwrap();
            crate::net::block_on(crate::net::within(TIMEOUT, fetch_from(checked, &url)))
                .map_err(|why| why.to_string())
        };
        assert_eq!(fetched("200 OK", 2).unwrap(), b"xx");
        assert!(fetched("302 Found", 2).unwrap_err().contains("302"));
        assert!(fetched("200 OK", MAX_BYTES + 1).unwrap_err().contains("limit"));
    }
}

//! An HTTP server on loopback that records what reaches it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::{Scratch, eventually, run};

pub struct Mock {
    pub port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    opened: AtomicUsize,
    closed: AtomicUsize,
    requests: Mutex<Vec<String>>,
}

impl Mock {
    pub fn plain() -> Self {
        Self::start(None)
    }

    /// Also returns its self-signed certificate, which is for 127.0.0.1 and model.test.
    pub fn with_tls(scratch: &Scratch) -> (Self, PathBuf) {
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock \
            -addext subjectAltName=IP:127.0.0.1,DNS:model.test -addext basicConstraints=critical,CA:FALSE \
            -keyout key.pem -out cert.pem";
        run(scratch.program("openssl").args(request.split(' '))).succeeds();
        let certificate = CertificateDer::from_pem_file(scratch.path("cert.pem")).unwrap();
        let key = PrivateKeyDer::from_pem_file(scratch.path("key.pem")).unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let tls =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let tls = tls.unwrap().with_no_client_auth();
        let tls = tls.with_single_cert(vec![certificate], key).unwrap();
        (Self::start(Some(tls.into())), scratch.path("cert.pem"))
    }

    fn start(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = mock.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (state, tls) = (state.clone(), tls.clone());
                state.opened.fetch_add(1, SeqCst);
                std::thread::spawn(move || {
                    let _ = match tls.map(|tls| ServerConnection::new(tls).unwrap()) {
                        Some(tls) => state.serve(StreamOwned::new(tls, stream)),
                        None => state.serve(stream),
                    };
                    state.closed.fetch_add(1, SeqCst);
                });
            }
        });
        mock
    }

    pub fn connections(&self) -> usize {
        self.state.opened.load(SeqCst)
    }

    pub fn open_connections(&self) -> usize {
        let closed = self.state.closed.load(SeqCst);
        self.connections() - closed
    }

    /// The requests since the last call: head and body, with LF for CRLF.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.requests.lock())
    }
}

impl State {
    fn serve(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                if stream.read_line(&mut head)? == 0 {
                    return Ok(());
                }
            }
            let header = |name: &str| {
                let fields = head.lines().filter_map(|line| line.split_once(": "));
                fields.filter(|field| field.0.eq_ignore_ascii_case(name)).map(|it| it.1).next()
            };
            let mut body = vec![0; header("content-length").map_or(0, |it| it.parse().unwrap())];
            stream.read_exact(&mut body)?;
            self.requests.lock().push(head.replace('\r', "") + &String::from_utf8_lossy(&body));

            let out = stream.get_mut();
            if let Some(protocol) = header("upgrade") {
                write!(
                    out,
                    "HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: {protocol}\r\n\r\n"
                )?;
                return self.serve_websocket(stream);
            } else if let Some(to) = header("x-redirect-to") {
                write!(out, "HTTP/1.1 307 Moved\r\nLocation: {to}\r\nContent-Length: 0\r\n\r\n")?;
            } else if head.starts_with("GET /models/echo ") {
                let key = header("x-api-key").unwrap();
                let (length, status) = (key.len(), "401 Unauthorized");
                write!(
                    out,
                    "HTTP/1.1 {status}\r\nx-key: {key}\r\nContent-Length: {length}\r\n\r\n{key}"
                )?;
            } else if header("x-stream").is_some() {
                write!(
                    out,
                    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n"
                )?;
                eventually("the test has the first event", || self.requests.lock().is_empty());
                write!(out, "5\r\nlast\n\r\n0\r\n\r\n")?;
            } else {
                write!(out, "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")?;
            }
        }
    }

    /// Records each short message, and answers that the response `resp_1` has begun.
    fn serve_websocket(&self, mut stream: BufReader<impl Read + Write>) -> io::Result<()> {
        let created = br#"{"type": "response.created", "response": {"id": "resp_1"}}"#;
        loop {
            let mut head = [0; 6];
            stream.read_exact(&mut head)?;
            let [0x81, length, mask @ ..] = head else { return Ok(()) };
            let mut text = vec![0; usize::from(length & 0x7f)];
            stream.read_exact(&mut text)?;
            text.iter_mut().zip(mask.iter().cycle()).for_each(|(byte, mask)| *byte ^= mask);
            self.requests.lock().push(String::from_utf8(text).unwrap());
            stream.get_mut().write_all(&[&[0x81, created.len() as u8], &created[..]].concat())?;
        }
    }
}

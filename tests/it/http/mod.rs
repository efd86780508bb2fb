//! `doss serve`, and a bare HTTP client that can send what an SDK would refuse to.

mod limits;
mod network;
mod oauth;
mod oauth_clients;
mod sessions;
mod tokens;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};

use serde_json::Value;

use crate::mcp_client::{Client, Link, read_request};
use crate::support::{DEADLINE, Scratch};

pub struct Server {
    pub process: Child,
    pub url: String,
    log: PathBuf,
}

/// The headers that go with each request.
#[derive(Clone)]
pub struct Caller {
    url: String,
    headers: Vec<(String, String)>,
    log: PathBuf,
}

pub struct Http {
    pub caller: Caller,
    agent: ureq::Agent,
    lines: Sender<String>,
}

type Response = ureq::http::Response<ureq::Body>;

impl Scratch {
    /// On a free port of loopback.
    pub fn serve(&self, flags: &[&str]) -> Server {
        self.start_server(self.command(&[&["serve", "--listen", "0"], flags].concat()))
    }

    fn start_server(&self, mut command: Command) -> Server {
        let log = self.path("serve.log");
        command.stdout(Stdio::piped()).stderr(File::create(&log).unwrap());
        let mut server = Server { process: command.spawn().unwrap(), url: String::new(), log };
        let output = BufReader::new(server.process.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || sender.send(output.lines().next()));
        let line = lines.recv_timeout(DEADLINE).unwrap();
        let line = line.unwrap_or_else(|| panic!("{}", server.log())).unwrap();
        server.url = line.strip_prefix("serving MCP at ").unwrap().to_owned();
        server
    }

    pub fn token(&self, flags: &[&str]) -> String {
        self.doss(&[&["token", "create"], flags].concat()).succeeds().stdout.trim().to_owned()
    }
}

impl Server {
    fn anonymous(&self) -> Caller {
        Caller { url: self.url.clone(), headers: Vec::new(), log: self.log.clone() }
    }

    pub fn caller(&self, token: &str) -> Caller {
        self.anonymous().with("Authorization", &format!("Bearer {token}"))
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    fn address(&self) -> &str {
        self.url.split('/').nth(2).unwrap()
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.address()).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream
    }

    /// Sends the headers of a POST, and waits until the server asks for its body.
    fn begin_post(&self, token: &str, length: usize) -> TcpStream {
        let mut stream = self.connect();
        let head = format!(
            "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\
             Content-Type: application/json\r\nContent-Length: {length}\r\n\
             Expect: 100-continue\r\nConnection: close\r\n\r\n"
        );
        stream.write_all(head.as_bytes()).unwrap();
        let mut go_on = [0; 25];
        stream.read_exact(&mut go_on).unwrap();
        assert_eq!(go_on.escape_ascii().to_string(), r"HTTP/1.1 100 Continue\r\n\r\n");
        stream
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.close();
    }
}

/// All that the server sends until it closes the connection.
fn rest(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

fn agent() -> ureq::Agent {
    let config =
        ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
    config.timeout_global(Some(DEADLINE)).build().into()
}

impl Caller {
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut caller = self.clone();
        caller.headers.push((name.into(), value.into()));
        caller
    }

    pub fn speaking_for(&self, id: &str) -> Self {
        self.with("Doss-Requester", id)
    }

    fn send(&self, agent: &ureq::Agent, method: &str, body: &[u8]) -> Response {
        let request = ureq::http::Request::builder().method(method).uri(&self.url);
        let request = self.headers.iter().fold(request, |it, (name, value)| it.header(name, value));
        match method {
            "POST" => {
                agent.run(request.header("Content-Type", "application/json").body(body).unwrap())
            }
            _ => agent.run(request.body(()).unwrap()),
        }
        .unwrap()
    }

    /// The status and the body.
    fn ask(&self, method: &str, body: &str) -> (u16, String) {
        let mut response = self.send(&agent(), method, body.as_bytes());
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    /// The status of a read. Text comes with 200, and with no other.
    #[track_caller]
    pub fn reads_coffee(&self) -> u16 {
        let (status, body) = self.ask("POST", &read_request("profile/coffee"));
        assert_eq!(body.contains("Black"), status == 200, "{status} {body}");
        status
    }

    /// The events of a stream. The receiver is disconnected when the stream ends.
    fn events(&self, method: &str, body: &str) -> Receiver<Value> {
        let response = self.send(&agent(), method, body.as_bytes());
        assert_eq!(response.status(), 200);
        let (sender, events) = mpsc::channel();
        std::thread::spawn(move || {
            let lines = BufReader::new(response.into_body().into_reader()).lines();
            let mut data = lines.map_while(Result::ok).filter(|line| line.starts_with("data:"));
            data.try_for_each(|line| sender.send(serde_json::from_str(&line[5..]).unwrap()))
        });
        events
    }

    pub fn unopened(&self) -> Client<Http> {
        let (lines, received) = mpsc::channel();
        let link = Http { caller: self.clone(), agent: agent(), lines };
        Client::new(link, received, self.log.clone())
    }

    pub fn client(&self) -> Client<Http> {
        self.unopened().open("2025-06-18")
    }
}

impl Http {
    /// From now on the client gets the session's notifications too.
    pub fn open_stream(&self) {
        let (events, lines) = (self.caller.events("GET", ""), self.lines.clone());
        std::thread::spawn(move || events.iter().try_for_each(|it| lines.send(it.to_string())));
    }
}

impl Link for Http {
    fn send(&mut self, message: &[u8]) {
        let mut response = self.caller.send(&self.agent, "POST", message);
        if let Some(id) = response.headers().get("Mcp-Session-Id") {
            self.caller = self.caller.with("Mcp-Session-Id", id.to_str().unwrap());
        }
        let body = response.body_mut().read_to_string().unwrap();
        if response.status() != 202 {
            self.lines.send(body).unwrap();
        }
    }
}

//! A bare MCP client, so that tests can send what an SDK would refuse to.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use crate::support::{DEADLINE, PEDRO, Scratch, eventually};

/// The way to a server: its process's standard input, or HTTP.
pub trait Link {
    fn send(&mut self, message: &[u8]);
    fn close(&mut self) {}
}

impl Link for Child {
    fn send(&mut self, message: &[u8]) {
        self.stdin.as_mut().unwrap().write_all(&[message, b"\n"].concat()).unwrap();
    }

    fn close(&mut self) {
        let _ = self.kill();
        let _ = self.wait();
    }
}

pub struct Client<L: Link = Child> {
    pub server: L,
    lines: Receiver<String>,
    /// The notifications that came before the last answer.
    pub heard: Vec<Value>,
    log: PathBuf,
}

impl Scratch {
    /// Pedro's server with these further flags, which may name someone else, after the handshake.
    pub fn mcp(&self, flags: &[&str]) -> Client {
        self.mcp_unopened(flags).open("2025-06-18")
    }

    pub fn mcp_unopened(&self, flags: &[&str]) -> Client {
        let log = self.path("mcp.log");
        let pedro: &[_] = if flags.contains(&"--for") || flags.contains(&"--owner") {
            &[]
        } else {
            &["--for", PEDRO]
        };
        let mut command = self.command(&[&["mcp"], pedro, flags].concat());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log).unwrap());
        let mut server = command.spawn().unwrap();
        let output = BufReader::new(server.stdout.take().unwrap());
        let (sender, lines) = mpsc::sync_channel(0);
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Client::new(server, lines, log)
    }
}

pub fn hello(revision: &str) -> Value {
    let client = json!({"name": "test", "version": "1"});
    json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client})
}

/// What each request carries from revision 2026-07-28 on, in place of a handshake.
pub fn stateless() -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    })
}

pub fn read_request(topic: &str) -> String {
    request("tools/call", json!({"name": "read_fact", "arguments": {"topic": topic}}))
}

pub fn request(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "method": method, "params": params, "id": 7}).to_string()
}

impl<L: Link> Client<L> {
    pub fn new(server: L, lines: Receiver<String>, log: PathBuf) -> Self {
        Self { server, lines, heard: Vec::new(), log }
    }

    /// The handshake of revisions before 2026-07-28.
    pub fn open(mut self, revision: &str) -> Self {
        assert_eq!(self.ask("initialize", hello(revision))["result"]["protocolVersion"], revision);
        self.send(r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#);
        self
    }

    pub fn send(&mut self, line: impl AsRef<[u8]>) {
        self.server.send(line.as_ref());
    }

    #[track_caller]
    pub fn next(&mut self) -> Value {
        let line = self.lines.recv_timeout(DEADLINE);
        serde_json::from_str(&line.unwrap_or_else(|error| panic!("{error}: {}", self.log())))
            .unwrap()
    }

    /// The next message that is not a notification.
    #[track_caller]
    pub fn answer(&mut self) -> Value {
        loop {
            match self.next() {
                message if message["method"].is_string() => self.heard.push(message),
                answer => return answer,
            }
        }
    }

    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(request(method, params));
        self.answer()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments}))["result"].take()
    }

    /// What a call that must succeed returns.
    #[track_caller]
    pub fn data(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = self.call(tool, arguments);
        assert_eq!(result["isError"], false, "{result}");
        result["structuredContent"].take()
    }

    /// The text of a fact, or nothing if it is refused.
    #[track_caller]
    pub fn read(&mut self, topic: &str) -> Option<String> {
        let result = self.call("read_fact", json!({"topic": topic}));
        (result["isError"] != true)
            .then(|| result["structuredContent"]["text"].as_str().unwrap().to_owned())
    }

    #[track_caller]
    pub fn resource(&mut self, name: &str) -> Value {
        self.ask("resources/read", json!({"uri": format!("doss://view/{name}")}))
    }

    /// What the owner has been told.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}

impl Client {
    #[track_caller]
    pub fn ends_cleanly(&mut self) {
        eventually("the server ends", || self.server.try_wait().unwrap().is_some());
        assert_eq!(self.server.wait().unwrap().code(), Some(0), "{}", self.log());
    }
}

impl<L: Link> Drop for Client<L> {
    fn drop(&mut self) {
        self.server.close();
    }
}

//! A bare MCP client, so that tests can send what an SDK would refuse to.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use crate::support::{DEADLINE, PEDRO, Scratch, eventually};

pub struct Client {
    pub server: Child,
    lines: Receiver<String>,
    /// The notifications that came before the last answer.
    pub heard: Vec<Value>,
    log: PathBuf,
}

impl Scratch {
    /// Pedro's server with these further flags, which may name someone else, after the handshake.
    pub fn mcp(&self, flags: &[&str]) -> Client {
        let mut client = self.mcp_unopened(flags);
        let client_info = json!({"name": "test", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client_info});
        assert_eq!(client.ask("initialize", hello)["result"]["serverInfo"]["name"], "doss");
        client.send(r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#);
        client
    }

    pub fn mcp_unopened(&self, flags: &[&str]) -> Client {
        let log = self.path("mcp.log");
        let mut command = self.command(&[&["mcp", "--for", PEDRO], flags].concat());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log).unwrap());
        let mut server = command.spawn().unwrap();
        let output = BufReader::new(server.stdout.take().unwrap());
        let (sender, lines) = mpsc::sync_channel(0);
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Client { server, lines, heard: Vec::new(), log }
    }
}

pub fn request(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "method": method, "params": params, "id": 7}).to_string()
}

impl Client {
    pub fn send(&mut self, line: impl AsRef<[u8]>) {
        self.server.stdin.as_mut().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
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

    #[track_caller]
    pub fn ends_cleanly(&mut self) {
        eventually("the server ends", || self.server.try_wait().unwrap().is_some());
        assert_eq!(self.server.wait().unwrap().code(), Some(0), "{}", self.log());
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

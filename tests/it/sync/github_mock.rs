//! A loopback mock of GitHub's API, a `gh`, and an `ssh` that lets in only the keys that it lists.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::*;

pub const TOKEN: &str = "ghp_0123456789abcdefghijSECRET";

#[derive(Default)]
struct State {
    /// Each request's method and path, and its body.
    requests: Vec<(String, Value)>,
    /// The status of every answer, in place of the right one. 0 is no answer at all.
    failure: Option<u16>,
    /// Of every key that was ever added, by its id.
    titles: std::collections::HashMap<String, Value>,
    /// Where requests for the repository are redirected to.
    moved_to: Option<String>,
    is_public: bool,
}

pub struct Hub {
    pub host: Scratch,
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Hub {
    pub fn new() -> Self {
        let (host, listener) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (remote, keys) = (bare(&host), host.path("keys"));
        fs::create_dir(&keys).unwrap();
        let (remote, shown) = (remote.display(), keys.display());
        script(
            host.path("bin/gh"),
            &format!(
                "case \"$*\" in *'--hostname github.com') echo {TOKEN};; *) echo enterprise;; esac"
            ),
        );
        script(
            host.path("bin/ssh"),
            &format!(
                "[ \"$1\" = -i ] && grep -rqxFf \"$2.pub\" '{shown}' || {{ echo Permission denied >&2; exit 255; }}\n\
                 for last; do :; done; exec ${{last%% *}} '{remote}'"
            ),
        );
        // Records every git command line, and serves the first clone, which is over HTTPS.
        let log = host.path("git.log");
        script(
            host.path("bin/git"),
            &format!(
                "echo \"$*\" >> '{}'; PATH=${{PATH#*:}}\n\
                 real=$(command -v git); PATH=\"${{0%/*}}:$PATH\"\n\
                 exec \"$real\" -c 'url.{remote}.insteadOf=https://github.com/ana/vault.git' \"$@\"",
                log.display()
            ),
        );
        let hub = Self { host, address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = hub.state.clone();
        std::thread::spawn(move || {
            listener.incoming().for_each(|it| answer(it.unwrap(), &state, &keys))
        });
        hub
    }

    pub fn command(&self, device: &Scratch, args: &[&str]) -> Command {
        let path =
            format!("{}:{}", self.host.path("bin").display(), std::env::var("PATH").unwrap());
        let mut command = device.command(args);
        command.env("PATH", path).env("DOSS_GITHUB_API", self.address.to_string());
        command
    }

    #[track_caller]
    pub fn doss(&self, device: &Scratch, args: &[&str]) -> Ran {
        let ran = run(&mut self.command(device, args));
        assert!(!format!("{ran:?}").contains(TOKEN), "{ran:?}");
        ran
    }

    #[track_caller]
    pub fn init(&self, device: &Scratch, flags: &[&str]) -> Ran {
        self.doss(device, &[&["init"], &IDENTITY[..], flags].concat())
    }

    pub fn fail(&self, failure: Option<u16>) {
        self.state.lock().unwrap().failure = failure;
    }

    pub fn set_public(&self, is_public: bool) {
        self.state.lock().unwrap().is_public = is_public;
    }

    pub fn redirect(&self, moved_to: &str) {
        self.state.lock().unwrap().moved_to = Some(moved_to.into());
    }

    /// But for those that ask whether the repository is public.
    pub fn take_requests(&self) -> Vec<(String, Value)> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    pub fn keys(&self) -> usize {
        fs::read_dir(self.host.path("keys")).unwrap().count()
    }
}

fn answer(mut stream: TcpStream, state: &Mutex<State>, keys: &Path) {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> =
        reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        head.iter()
            .filter_map(|line| line.split_once(": "))
            .find(|it| it.0.eq_ignore_ascii_case(name))
            .map(|it| it.1)
    };
    let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).unwrap();
    let is_proper = header("authorization") == Some(&format!("Bearer {TOKEN}"))
        && header("user-agent").is_some()
        && header("accept") == Some("application/vnd.github+json")
        && header("x-github-api-version") == Some("2022-11-28")
        && (body.is_empty() || header("content-type") == Some("application/json"));
    let (request, body) = (
        head[0].trim_end_matches(" HTTP/1.1"),
        serde_json::from_slice(&body).unwrap_or(Value::Null),
    );
    let mut state = state.lock().unwrap();
    let is_fetch = request == "GET /ana/vault.git/info/refs?service=git-upload-pack";
    if is_fetch && state.failure != Some(500) {
        let status = if state.is_public && header("authorization").is_none() { 200 } else { 401 };
        let head = "Content-Type: application/x-git-upload-pack-advertisement\r\nContent-Length: 0";
        return write!(stream, "HTTP/1.1 {status} -\r\n{head}\r\n\r\n").unwrap();
    }
    if !is_fetch && request != "GET /repos/ana/vault" {
        state.requests.push((request.into(), body.clone()));
    }
    let known = Vec::from_iter(
        crate::support::files_in(keys)
            .into_iter()
            .map(|(id, key)| json!({"id": id.parse::<u64>().unwrap(), "key": key, "title": state.titles.get(&id)})),
    );
    if let Some(moved_to) = &state.moved_to
        && let Some((method, rest)) = request.split_once(" /repos/ana/vault")
    {
        let status = if method == "GET" { 301 } else { 307 };
        let head = format!("Location: {moved_to}{rest}\r\nContent-Length: 0\r\nConnection: close");
        return write!(stream, "HTTP/1.1 {status} -\r\n{head}\r\n\r\n").unwrap();
    }
    let request = &*request.replace("/repositories/7", "/repos/ana/vault");
    let page = request.strip_prefix("GET /repos/ana/vault/keys?per_page=100");
    let page = page.map(|rest| rest.strip_prefix("&page=").map_or(1, |it| it.parse().unwrap()));
    let (status, reply) = match (state.failure, request) {
        (Some(0), _) => return std::mem::forget(stream),
        (Some(status), _) => (status, json!({"message": format!("not with {TOKEN}")})),
        _ if !is_proper => (401, json!({"message": "Bad credentials"})),
        (_, "GET /repos/ana/vault") => (200, json!({"private": !state.is_public})),
        (_, "POST /user/repos") => {
            (201, json!({"full_name": "ana/vault", "ssh_url": "git@github.com:ana/vault.git"}))
        }
        _ if page.is_some() => {
            (200, known.chunks(100).nth(page.unwrap_or(1) - 1).unwrap_or_default().into())
        }
        (_, "POST /repos/ana/vault/keys") if known.iter().any(|it| it["key"] == body["key"]) => {
            (422, json!({"message": "key is already in use"}))
        }
        (_, "POST /repos/ana/vault/keys") => {
            let id = 101 + state.titles.len() as u64;
            state.titles.insert(id.to_string(), body["title"].clone());
            fs::write(keys.join(id.to_string()), body["key"].as_str().unwrap()).unwrap();
            (201, json!({"id": id}))
        }
        _ => match request
            .strip_prefix("DELETE /repos/ana/vault/keys/")
            .map(|id| fs::remove_file(keys.join(id)))
        {
            Some(Ok(())) => (204, Value::Null),
            _ => (404, json!({"message": "Not Found"})),
        },
    };
    let reply = if status == 204 { String::new() } else { reply.to_string() };
    write!(
        stream,
        "HTTP/1.1 {status} -\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{reply}",
        reply.len()
    )
    .unwrap();
}

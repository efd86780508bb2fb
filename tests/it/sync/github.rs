//! Deploy keys, against a loopback stand-in for GitHub's API and an `ssh` that consults it.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::*;
use crate::support::has_program;

const TOKEN: &str = "ghp_0123456789abcdefghijSECRET";

#[derive(Default)]
struct State {
    /// Each request's method and path, and its body.
    requests: Vec<(String, Value)>,
    /// The status of every answer, in place of the right one. 0 is no answer at all.
    failure: Option<u16>,
}

struct Hub {
    host: Scratch,
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Hub {
    fn new() -> Self {
        let (host, listener) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (remote, keys) = (bare(&host), host.path("keys"));
        fs::create_dir(&keys).unwrap();
        let (remote, shown) = (remote.display(), keys.display());
        script(host.path("bin/gh"), &format!("echo {TOKEN}"));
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

    fn command(&self, device: &Scratch, args: &[&str]) -> Command {
        let path =
            format!("{}:{}", self.host.path("bin").display(), std::env::var("PATH").unwrap());
        let mut command = device.command(args);
        command.env("PATH", path).env("DOSS_GITHUB_API", self.address.to_string());
        command
    }

    #[track_caller]
    fn doss(&self, device: &Scratch, args: &[&str]) -> Ran {
        let ran = run(&mut self.command(device, args));
        assert!(!format!("{ran:?}").contains(TOKEN), "{ran:?}");
        ran
    }

    #[track_caller]
    fn init(&self, device: &Scratch, flags: &[&str]) -> Ran {
        self.doss(device, &[&["init"], &IDENTITY[..], flags].concat())
    }

    fn fail(&self, failure: Option<u16>) {
        self.state.lock().unwrap().failure = failure;
    }

    fn take_requests(&self) -> Vec<(String, Value)> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    fn keys(&self) -> usize {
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
        && header("accept") == Some("application/vnd.github+json")
        && header("x-github-api-version") == Some("2022-11-28")
        && (body.is_empty() || header("content-type") == Some("application/json"));
    let (request, body) = (
        head[0].trim_end_matches(" HTTP/1.1"),
        serde_json::from_slice(&body).unwrap_or(Value::Null),
    );
    let mut state = state.lock().unwrap();
    state.requests.push((request.into(), body.clone()));
    let known = Vec::from_iter(
        crate::support::files_in(keys)
            .into_iter()
            .map(|(id, key)| json!({"id": id.parse::<u64>().unwrap(), "key": key})),
    );
    let (status, reply) = match (state.failure, request) {
        (Some(0), _) => return std::mem::forget(stream),
        (Some(status), _) => (status, json!({"message": format!("not with {TOKEN}")})),
        _ if !is_proper => (401, json!({"message": "Bad credentials"})),
        (_, "POST /user/repos") => {
            (201, json!({"full_name": "ana/vault", "ssh_url": "git@github.com:ana/vault.git"}))
        }
        (_, "GET /repos/ana/vault/keys?per_page=100") => (200, known.into()),
        (_, "POST /repos/ana/vault/keys") if known.iter().any(|it| it["key"] == body["key"]) => {
            (422, json!({"message": "key is already in use"}))
        }
        (_, "POST /repos/ana/vault/keys") => {
            let id = known.iter().filter_map(|it| it["id"].as_u64()).max().unwrap_or(100) + 1;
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

#[test]
fn each_device_gets_a_key_of_its_own_and_loses_it_when_it_leaves() {
    require!(has_program("ssh-keygen"), "ssh-keygen");
    let (hub, laptop, mut server) = (Hub::new(), Scratch::new(), Scratch::new());
    server.vault = server.home.join("Ana's $(vault)");
    hub.init(&laptop, &["--github", "--repo", "vault"])
        .succeeds()
        .says("cloud sync: git@github.com:ana/vault.git");
    let (id, key) = (id(&laptop), laptop.vault.join(format!("local/keys/{}_ed25519", id(&laptop))));
    let public = fs::read_to_string(key.with_added_extension("pub")).unwrap();
    assert!(
        public.starts_with("ssh-ed25519 ") && public.ends_with(&format!(" doss:{id}\n")),
        "{public}"
    );
    let requests = hub.take_requests();
    assert_eq!(
        (&*requests[0].0, &requests[0].1["name"], &requests[0].1["private"]),
        ("POST /user/repos", &json!("vault"), &json!(true))
    );
    assert_eq!(
        requests[1..],
        [(
            "POST /repos/ana/vault/keys".into(),
            json!({"title": format!("doss {id}"), "key": public.trim(), "read_only": false})
        )]
    );
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&key), mode(key.parent().unwrap())], [0o600, 0o700]);
    let ssh = format!(
        "ssh -i '{}' -o IdentitiesOnly=yes -o StrictHostKeyChecking=accept-new",
        key.display()
    );
    assert_eq!(
        [
            git(&laptop, &["config", "core.sshCommand"]),
            git(&laptop, &["config", "doss.githubRepo"])
        ],
        [&*ssh, "ana/vault"]
    );
    let fields = format!(
        "\ngithub_repo: ana/vault\ndeploy_key_id: 101\ndeploy_key_title: doss {id}\ndeploy_key_fingerprint: SHA256:"
    );
    assert!(git(&laptop, &["show", &format!("origin/main:devices/{id}.yaml")]).contains(&fields));

    hub.init(&server, &["--from", &format!("https://ana:{TOKEN}@github.com/ana/vault")]).succeeds();
    assert_eq!((hub.keys(), hub.take_requests().len()), (2, 1));
    hub.doss(&server, &["sync"]).succeeds();
    assert_eq!(hub.take_requests(), []);
    for folder in [&laptop.home, &server.home, &hub.host.path("git.log")] {
        run(laptop.program("grep").args(["-r", TOKEN]).arg(folder)).exits(1);
    }

    hub.fail(Some(500));
    hub.doss(&laptop, &["deactivate", &super::id(&server)]).fails_with("GitHub answered 500");
    hub.doss(&laptop, &["devices"]).says("2 active");
    hub.fail(None);
    hub.doss(&laptop, &["deactivate", &super::id(&server)]).succeeds();
    hub.doss(&server, &["sync"]).fails_with("Permission denied");

    hub.fail(Some(403));
    hub.doss(&laptop, &["uninstall", "--yes"]).fails_with("the vault is kept");
    hub.fail(None);
    hub.doss(&laptop, &["uninstall", "--yes"]).succeeds();
    assert_eq!(hub.keys(), 0);
}

#[test]
fn a_key_that_could_not_be_added_or_noted_is_added_by_the_next_sync() {
    require!(has_program("ssh-keygen"), "ssh-keygen");
    let (hub, laptop) = (Hub::new(), Scratch::new());
    hub.fail(Some(401));
    hub.init(&laptop, &["--remote", "ana/vault"]).fails_with("GitHub answered 401");
    laptop.write("notes/a.md", "a\n");
    hub.doss(&laptop, &["hook", "stop"]).exits(2).says("deploy key");
    hub.fail(None);
    let (path, keyless) = (
        format!("devices/{}.yaml", id(&laptop)),
        git(&laptop, &["show", &format!("HEAD:devices/{}.yaml", id(&laptop))]),
    );
    hub.doss(&laptop, &["sync"]).succeeds();
    laptop.write(&path, keyless);
    hub.doss(&laptop, &["sync"]).succeeds();
    assert!(hub.keys() == 1 && laptop.read(&path).contains("deploy_key_id: 101\n"));

    fs::remove_dir_all(laptop.vault.join("local/keys")).unwrap();
    hub.doss(&laptop, &["sync"]).fails_with("is missing");
}

#[test]
fn a_key_that_is_already_gone_counts_as_revoked() {
    require!(has_program("ssh-keygen"), "ssh-keygen");
    let (hub, laptop, server) = (Hub::new(), Scratch::new(), Scratch::new());
    hub.init(&laptop, &["--github"]).succeeds();
    hub.init(&server, &["--from", "ana/vault"]).succeeds();
    fs::remove_file(hub.host.path("keys/102")).unwrap();
    hub.doss(&laptop, &["deactivate", &id(&server)]).succeeds().says("1 active / 2 total");
}

#[test]
fn a_server_that_never_answers_is_given_up_on() {
    let (hub, laptop) = (Hub::new(), Scratch::new());
    hub.fail(Some(0));
    hub.init(&laptop, &["--github"]).fails_with("cannot reach GitHub: timeout");
}

#[test]
fn the_stand_in_cannot_be_named_by_host() {
    let (hub, laptop) = (Hub::new(), Scratch::new());
    let mut init = hub.command(&laptop, &[&["init", "--github"], &IDENTITY[..]].concat());
    run(init.env("DOSS_GITHUB_API", format!("localhost:{}", hub.address.port())))
        .fails_with("must be a loopback address");
    assert_eq!(hub.take_requests(), []);
}

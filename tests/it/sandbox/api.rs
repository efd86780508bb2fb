//! `--api`: the command uses a key that it never holds.

use std::path::Path;
use std::process::Command;

use super::mock::Mock;
use super::{PYTHON, owner, search};
use crate::machine::{Shell, as_each_owner, as_user};
use crate::support::proxy::Proxy;
use crate::support::{Scratch, eventually, has_program, run};

pub const KEY: &str = "sk-made-up-zq-key";
pub const STATUS: &str = "curl -s -o /dev/null -w '%{http_code}'";

pub fn with_api(scratch: &Scratch, url: &str, more: &[&str]) -> Command {
    let flag = format!("URL={url},KEY");
    let mut command = scratch.sandboxed(&[&["--api", &flag], more].concat(), &["sh"]);
    command.env("KEY", KEY);
    command
}

fn plain(scratch: &Scratch, mock: &Mock, path: &str) -> Shell {
    let steering = ["--api-allow", "URL=x-stream", "--api-allow", "URL=x-redirect-to"];
    Shell::start(&mut with_api(
        scratch,
        &format!("http://127.0.0.1:{}{path}", mock.port),
        &steering,
    ))
}

fn with_tls(scratch: &Scratch, mock: &Mock, certificate: &Path) -> Shell {
    let mut command = with_api(scratch, &format!("https://127.0.0.1:{}/v1", mock.port), &[]);
    Shell::start(command.env("SSL_CERT_FILE", certificate))
}

#[test]
fn the_server_gets_the_key_in_credentials_only_and_a_search_inside_finds_none() {
    as_each_owner(|| {
        require_clients!();
        require!(has_program("openssl"), "openssl");
        let scratch = owner(&["~/: read"]);
        let (mock, certificate) = Mock::with_tls(&scratch);
        let mut shell = with_tls(&scratch, &mock, &certificate);
        let placeholder = shell.says("echo $KEY");
        assert!(shell.says("echo $URL").starts_with("http://127.0.0.1:"));

        for credential in ["authorization: Bearer ", "x-api-key: ", "api-key: ", "x-goog-api-key: "]
        {
            let headers =
                format!("-H \"{credential}$KEY\" -H \"x-request-id: $KEY\" -H 'Host: other.test'");
            let rest = r#"-d '{"user": "'$KEY'"}' $URL/messages?beta=$KEY"#;
            assert_eq!(shell.says(&format!("curl -sS {headers} {rest}")), "hello");
            let request = mock.take_requests().concat();
            assert!(
                request.starts_with(&format!("POST /v1/messages?beta={placeholder} ")),
                "{request}"
            );
            assert!(request.contains(&format!("\nhost: 127.0.0.1:{}\n", mock.port)), "{request}");
            assert!(request.contains(&format!("\n{credential}{KEY}\n")), "{request}");
            assert_eq!([KEY, &placeholder].map(|it| request.matches(it).count()), [1, 3]);
        }
        assert_eq!(mock.connections(), 1, "the connection is reused");

        assert!(search(&mut shell, &placeholder).contains(&placeholder));
        assert_eq!(search(&mut shell, KEY), "");
        assert_eq!(shell.stderr(), "");
    });
}

#[test]
fn a_server_whose_certificate_is_not_trusted_gets_no_request() {
    as_user(|| {
        require_clients!();
        require!(has_program("openssl"), "openssl");
        let scratch = owner(&[]);
        let (impostor, _) = Mock::with_tls(&scratch);
        let (_, other_certificate) = Mock::with_tls(&scratch);
        let mut shell = with_tls(&scratch, &impostor, &other_certificate);
        assert_eq!(shell.says(&format!("{STATUS} -H \"x-api-key: $KEY\" $URL/models")), "502");
        assert!(shell.stderr().contains("certificate"), "{}", shell.stderr());
        assert_eq!((impostor.connections(), impostor.take_requests().len()), (1, 0));
    });
}

#[test]
fn nothing_but_the_url_is_reached_and_a_redirect_is_not_followed() {
    as_user(|| {
        require_clients!();
        let (scratch, mock, other) = (owner(&[]), Mock::plain(), Mock::plain());
        let mut shell = plain(&scratch, &mock, "/v1");
        let elsewhere = format!("http://127.0.0.1:{}/", other.port);
        for (request, status) in [
            ("${URL%/v1}/admin", "403"),
            ("--path-as-is $URL/../admin", "403"),
            ("--request-target http://other.test/v1 $URL", "403"),
            ("-X TRACE $URL", "405"),
            ("-H \"x-long: $(printf %070000d 1)\" $URL", "431"),
        ] {
            assert_eq!(shell.says(&format!("{STATUS} {request}; true")), status, "{request}");
        }
        assert_eq!(mock.connections(), 0);

        let redirected = format!("-H 'x-redirect-to: {elsewhere}' $URL/models");
        assert_eq!(shell.says(&format!("{STATUS} {redirected}")), "307");
        shell.cannot(&format!("curl -sSL {redirected}"), "connect");
        assert_eq!(other.connections(), 0);
    });
}

#[test]
fn each_key_goes_only_to_its_own_api() {
    as_user(|| {
        require_clients!();
        let (scratch, first, second) = (owner(&[]), Mock::plain(), Mock::plain());
        let flag = format!("URL2=http://localhost:{},KEY2", second.port);
        let url = format!("http://127.0.0.1:{}", first.port);
        let mut shell =
            Shell::start(with_api(&scratch, &url, &["--api", &flag]).env("KEY2", "second-key"));
        for key in ["$KEY", "$KEY2"] {
            shell.says(&format!("curl -sS -H \"x-api-key: {key}\" $URL/models $URL2/models"));
        }
        let keys_at = |mock: &Mock| {
            let request = mock.take_requests().concat();
            [KEY, "second-key"].map(|key| request.contains(key))
        };
        assert_eq!([keys_at(&first), keys_at(&second)], [[true, false], [false, true]]);
    });
}

#[test]
fn a_stream_arrives_as_it_is_sent_and_a_large_upload_arrives_whole() {
    as_user(|| {
        require_clients!();
        let (scratch, mock) = (owner(&[]), Mock::plain());
        let mut shell = plain(&scratch, &mock, "");
        shell.send("curl -sSN -H 'x-stream: 1' -d {} $URL/messages");
        assert_eq!(shell.next_line(), "first");
        // Only this lets the mock send the rest.
        mock.take_requests();
        assert_eq!(shell.next_line(), "last");

        let body = r#"printf '{"input": "%04000000d"}' 0"#;
        assert_eq!(shell.says(&format!("{body} | curl -sS -d @- $URL/responses")), "hello");
        assert!(mock.take_requests()[0].ends_with(&format!("\"{}\"}}", "0".repeat(4_000_000))));
    });
}

#[test]
fn the_owners_proxy_leads_to_the_api_and_to_an_allowed_host() {
    as_user(|| {
        require_clients!();
        require!(has_program("openssl"), "openssl");
        let scratch = owner(&[]);
        let (mock, certificate) = Mock::with_tls(&scratch);
        let proxy = Proxy::to(mock.port);
        // Too long a label for DNS, so the resolver gives up without asking anyone.
        let host = format!("{}.test", "a".repeat(64));
        let mut command = with_api(&scratch, "https://model.test", &["--allow-host", &host]);
        command.env("HTTPS_PROXY", format!("http://me:pw@{}", proxy.address));
        let mut shell = Shell::start(command.env("SSL_CERT_FILE", certificate));
        assert_eq!(shell.says("curl -sS -H \"x-api-key: $KEY\" $URL/v1/models"), "hello");
        assert!(mock.take_requests()[0].contains(KEY));
        let asked = proxy.take_requests().concat();
        assert!(asked.starts_with("CONNECT model.test:443 ") && asked.contains("Basic bWU6cHc="));

        let renamed = format!("--connect-to model.test:443:{host}:443 https://model.test");
        assert_eq!(shell.says(&format!("curl -sSk {renamed}")), "hello");
        assert!(proxy.take_requests()[0].starts_with(&format!("CONNECT {host}:443 ")));
    });
}

#[test]
fn connections_are_bounded_and_all_end_with_the_command() {
    as_user(|| {
        require_clients!();
        let (scratch, mock) = (owner(&[]), Mock::plain());
        let mut shell = plain(&scratch, &mock, "");
        let client = r#"
import os, socket
port = int(os.environ["URL"].split(":")[2])
links = [socket.create_connection(("127.0.0.1", port)) for _ in range(257)]
print(links[256].recv(12).decode())
links[255].send(b"GET /models HTTP/1.1\r\n\r\n")
print(links[255].recv(12).decode())"#;
        assert_eq!(shell.says(&format!("{PYTHON} -c '{client}'")), "HTTP/1.1 503\nHTTP/1.1 200");
        assert!(shell.stderr().contains("256 connections"));
        eventually("there is room again", || shell.ask("curl -sf $URL/models").is_ok());
        assert!(mock.open_connections() > 0);
        shell.send("exit 3");
        shell.ends().exits(3);
        eventually("the mock is left alone", || mock.open_connections() == 0);
    });
}

#[test]
fn flags_that_would_open_the_network_or_hand_over_the_key_are_refused() {
    let scratch = owner(&[]);
    for flag in
        [["--api", "URL=http://127.0.0.1:1,KEY"], ["--allow-host", "a.test"], ["--forward", "1"]]
    {
        scratch.run_script(&[flag[0], flag[1], "--network"], "true").fails_with("cannot be mixed");
    }
    scratch.run_script(&["--forward", "http"], "true").fails_with("not a port");
    scratch.run_script(&["--allow-host", "https://a.test"], "true").fails_with("not a host");
    scratch.run_script(&["--api-allow", "web_search"], "true").fails_with("URL_VAR of an --api");
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        for (more, why) in [
            (["--api-allow", "URL=/v1/files"], "neither a name"),
            (["--env", "KEY"], "leave out --env KEY"),
            (["--env", &format!("COPY=Bearer {KEY}")], "could read it"),
            (["--api", &format!("U=http://127.0.0.1:2/bot{KEY}/v1,KEY")], "could read it"),
            (
                ["--api", &format!("U=http://127.0.0.1:2/{},KEY", KEY.replace('-', "%2D"))],
                "could read it",
            ),
            (["--api", &format!("U=http://127.0.0.1:2/{KEY},HOME")], "could read it"),
            (["--api", "URL=http://127.0.0.1:2,KEY"], "URL would be set twice"),
        ] {
            let ran = run(&mut with_api(&scratch, "http://127.0.0.1:1", &more)).fails_with(why);
            assert!(!ran.stderr.contains(KEY));
        }
    });
}

//! `--api` gives inference and nothing else.

use super::api::{KEY, STATUS, with_api};
use super::mock::Mock;
use super::{PYTHON, owner};
use crate::machine::{Shell, as_user};
use crate::support::Scratch;

const FETCH: &str = r#"{"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}"#;

/// Sends each of its arguments after the path as a message in two frames, and prints the answers.
const WEBSOCKET: &str = r#"
import os, socket, sys, urllib.parse
url = urllib.parse.urlsplit(os.environ["URL"])
link = socket.create_connection((url.hostname, url.port)).makefile("rwb")
link.write(("GET %s HTTP/1.1\r\nHost: x\r\nConnection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n"
    "Sec-WebSocket-Extensions: permessage-deflate\r\nSec-WebSocket-Protocol: openai-insecure-api-key.x\r\n"
    "Authorization: Bearer %s\r\n\r\n" % (sys.argv[1], os.environ["KEY"])).encode()); link.flush()
print(link.readline().split()[1].decode())
while link.readline().strip(): pass
for message in map(str.encode, sys.argv[2:]):
    for start, part in (1, message[:9]), (128, message[9:]):
        link.write(bytes([start, 128 + len(part), 0, 0, 0, 0]) + part); link.flush()
    length = link.read(2)[1]
    print(link.read(int.from_bytes(link.read(2), "big") if length == 126 else length).decode())"#;

fn sandbox(scratch: &Scratch, mock: &Mock, flags: &[&str]) -> Shell {
    Shell::start(&mut with_api(scratch, &format!("http://127.0.0.1:{}", mock.port), flags))
}

#[test]
fn what_the_account_has_stored_is_refused_until_the_named_flag_is_given() {
    as_user(|| {
        require_clients!();
        let (scratch, mock) = (owner(&[]), Mock::plain());
        let mut shell = sandbox(&scratch, &mock, &[]);
        for call in [
            "GET /v1/files",
            "POST /v1/messages/batches",
            "GET /v1/memory_stores",
            "GET /v1/chat/completions",
            "POST /v1/realtime/client_secrets",
        ] {
            let (method, path) = call.split_once(' ').unwrap();
            let flag = format!("add --api-allow 'URL={call}'");
            let answer = shell.says(&format!("curl -sS -X {method} -d {{}} $URL{path}"));
            assert!(answer.contains(&flag) && shell.stderr().contains(&flag), "{answer}");
        }
        assert_eq!(mock.connections(), 0);
        assert_eq!(shell.says("curl -sS $URL/v1/models?limit=1"), "hello");

        let mut shell = sandbox(&scratch, &mock, &["--api-allow", "URL=POST /v1/files/*"]);
        assert_eq!(shell.says("curl -sS -H \"api-key: $KEY\" -d text $URL/v1/files?a=b"), "hello");
        let request = mock.take_requests().pop().unwrap();
        assert!(request.contains(KEY) && request.ends_with("\n\ntext"), "{request}");
        for other in ["$URL/v1/files", "-d text --path-as-is $URL/v1/files/../vaults"] {
            assert_eq!(shell.says(&format!("{STATUS} {other}")), "403");
        }
    });
}

#[test]
fn a_body_that_fetches_is_refused_however_it_is_sent() {
    as_user(|| {
        require_clients!();
        let (scratch, mock) = (owner(&[]), Mock::plain());
        let mut shell = sandbox(&scratch, &mock, &[]);
        let post = "curl -sS --data-binary @- $URL/v1/messages";
        let chunked = "-H 'Transfer-Encoding: chunked'";
        let twice = FETCH.replace("]}", r#"], "tools": []}"#);
        for (request, why) in [
            (format!("echo '{FETCH}' | {post}"), "--api-allow 'URL=web_fetch'"),
            (format!("echo '{FETCH}' | {post} {chunked}"), "URL=web_fetch"),
            (
                format!("printf %s '{}' | {post}", FETCH.replace("ch_", r"\u0063h_")),
                "URL=web_fetch",
            ),
            (format!("echo '{FETCH}' | gzip | {post} -H 'Content-Encoding: gzip'"), "compressed"),
            (format!("echo '{FETCH}' | gzip | {post}"), "cannot be checked"),
            (format!("echo '{twice}' | {post}"), "given twice"),
            (format!("echo '{{}}{FETCH}' | {post}"), "trailing"),
            (format!("head -c 34000000 /dev/zero | {post}"), "over 32 MiB"),
            (format!("echo {{}} | {post}?cachedContent=c"), "URL=cachedContent"),
        ] {
            let answer = shell.says(&request);
            assert!(answer.contains(why), "{request}: {answer}");
        }
        assert_eq!(mock.connections(), 0);

        let mut shell = sandbox(&scratch, &mock, &["--api-allow", "URL=web_fetch"]);
        assert_eq!(shell.says(&format!("printf %s '{FETCH}' | {post} {chunked}")), "hello");
        let request = mock.take_requests().concat();
        assert!(
            request.contains("type: application/json\n") && request.ends_with(FETCH),
            "{request}"
        );
    });
}

#[test]
fn no_key_but_the_owners_and_no_unknown_header_reaches_the_provider() {
    as_user(|| {
        require_clients!();
        let (scratch, mock) = (owner(&[]), Mock::plain());
        let mut shell =
            sandbox(&scratch, &mock, &["--api-allow", "URL=GET /*", "--api-allow", "URL=X-Own"]);
        for request in [
            "-d {} -H 'x-api-key: other' $URL/v1/messages",
            "-d {} -H \"x-api-key: $KEY\" -H 'x-api-key: other' $URL/v1/messages",
            "-u me:other $URL/v1/models",
            "$URL/v1/models?k%65y=other",
        ] {
            assert!(shell.says(&format!("curl -sS {request}")).contains("only the key in KEY"));
        }
        assert_eq!(mock.connections(), 0);
        let dropped = "-b a=zq -H 'OpenAI-Project: zq' -H 'X-HTTP-Method-Override: zq'";
        let kept = "-H 'anthropic-version: kept' -H 'x-own: kept'";
        shell.says(&format!("curl -sS {dropped} {kept} -d {{}} $URL/v1/messages"));
        let request = mock.take_requests().concat();
        assert_eq!(["zq", "kept"].map(|it| request.matches(it).count()), [0, 2], "{request}");

        let echoed = shell.says("curl -sSi --compressed -H \"x-api-key: $KEY\" $URL/models/echo");
        assert!(echoed.ends_with("doss-placeholder-for-KEY") && !echoed.contains(KEY), "{echoed}");
        assert!(mock.take_requests()[0].contains("accept-encoding: identity\n"));
    });
}

#[test]
fn each_message_of_a_websocket_is_judged_and_may_continue_only_its_own_responses() {
    as_user(|| {
        require_clients!();
        let (scratch, mock) = (owner(&[]), Mock::plain());
        let mut shell = sandbox(&scratch, &mock, &[]);
        let mut send = |rest: &str| shell.says(&format!("{PYTHON} -c '{WEBSOCKET}' {rest}"));
        let (first, next) = (r#"{"input": "hello"}"#, r#"{"previous_response_id": "resp_1"}"#);
        let answers = send(&format!("/v1/responses '{first}' '{next}' '{FETCH}'"));
        assert!(answers.starts_with("101\n") && answers.contains("URL=web_fetch"), "{answers}");
        let requests = mock.take_requests();
        assert!(
            requests[0].contains(KEY) && !requests[0].contains("sec-websocket"),
            "{requests:?}"
        );
        assert_eq!(requests[1..], [first, next]);

        assert!(send(&format!("/v1/responses '{next}'")).contains("URL=previous_response_id"));
        assert_eq!([send("/v1/files"), send("/v1/realtime?call_id=c")], ["403"; 2]);
        assert_eq!(mock.take_requests().len(), 1);
        for protocol in ["h2c", "websocket"] {
            let upgrade = format!("-H 'Connection: Upgrade' -H 'Upgrade: {protocol}'");
            assert_eq!(
                shell.says(&format!("curl -sS {upgrade} -d {{}} $URL/v1/responses")),
                "hello"
            );
        }
        assert!(shell.stderr().contains("URL=web_fetch"));
    });
}

//! Where the server listens, and whom it answers.

use crate::mcp::vault;
use crate::mcp_client::read_request;
use crate::support::{PEDRO, Scratch, eventually, has_program, run};

#[test]
fn beyond_loopback_it_does_not_start_without_tls() {
    let scratch = vault();
    for (flags, cause) in [
        (&["--listen", "0.0.0.0:0"][..], "--behind-proxy"),
        (&["--listen", "[::]:0"], "--tls-cert"),
        (&["--listen", "0.0.0.0:0", "--tls-cert", "cert.pem"], "give both"),
        (&["--listen", "127.0.0.1"], "not an address"),
        (&["--allow-host", "https://a.example"], "--allow-host"),
        (&["--max-stale", "1h"], "--sync-every"),
    ] {
        scratch.doss(&[&["serve"], flags].concat()).fails_with(cause);
    }
    let server = scratch.serve(&["--behind-proxy"]);
    assert!(server.url.starts_with("http://127.0.0.1:"), "{}", server.url);
    scratch.doss(&["serve", "--listen", server.address()]).fails_with("cannot listen");
}

#[test]
fn a_foreign_host_or_origin_is_forbidden() {
    let scratch = vault();
    let server = scratch.serve(&["--allow-host", "Memory.Example.org"]);
    let caller = server.caller(&scratch.token(&["--for", PEDRO]));
    for (name, value, status) in [
        ("Host", "localhost:8080", 200),
        ("Host", "[::1]:8080", 200),
        ("Host", "memory.example.ORG:443", 200),
        ("Origin", server.url.trim_end_matches("/mcp"), 200),
        ("Host", "other.example", 403),
        ("Host", "localhost.other.example", 403),
        ("Host", "other.example@localhost", 403),
        ("Origin", "https://other.example", 403),
        ("Origin", "http://127.0.0.1:1", 403),
        ("Origin", "null", 403),
    ] {
        assert_eq!(caller.with(name, value).reads_coffee(), status, "{name}: {value}");
    }
}

#[test]
fn the_health_path_is_the_same_when_the_vault_is_sealed() {
    let scratch = vault();
    let server = scratch.serve(&[]);
    let mut client = server.caller(&scratch.token(&["--for", PEDRO])).client();
    let health = super::Caller { url: server.url.replace("/mcp", "/health"), ..server.anonymous() };
    for state in ["open", "sealed"] {
        assert_eq!(client.data("list_facts", serde_json::json!({}))["state"], state);
        assert_eq!(health.ask("GET", ""), (200, "ok\n".into()));
        scratch.write("policy.yaml", "groups: [");
    }
    scratch.doss(&["serve", "--listen", "0"]).fails_with("sealed");
}

fn make_certificate(scratch: &Scratch, name: &str) {
    let words = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=doss -addext \
         subjectAltName=DNS:memory.example,IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
    );
    run(scratch.program("openssl").args(words.split(' '))).succeeds();
}

#[test]
fn over_tls_it_answers_to_the_names_in_its_certificate() {
    require!(has_program("openssl") && has_program("curl"), "openssl and curl");
    let scratch = vault();
    ["own", "other"].into_iter().for_each(|name| make_certificate(&scratch, name));
    let serve = |chain, key| scratch.doss(&["serve", "--tls-cert", chain, "--tls-key", key]);
    serve("own.pem", "other.key").fails_with("cannot be used with this key");
    serve("own.key", "own.pem").fails_with("own.key is not a certificate");

    let server = scratch.serve(&["--tls-cert", "own.pem", "--tls-key", "own.key"]);
    let bearer = format!("Authorization: Bearer {}", scratch.token(&["--for", PEDRO]));
    let curl = |host: &str| {
        let mut curl = scratch.program("curl");
        curl.args(["-sS", "--cacert", "own.pem", "-H", &bearer, "-H", host, &server.url]);
        curl.args(["-H", "Content-Type: application/json", "-d", &read_request("profile/coffee")]);
        run(&mut curl).succeeds()
    };
    curl("Host: memory.example").says("Black");
    curl("Host: other.example").says("not allowed");
}

#[test]
fn a_renewed_certificate_is_served_once_its_key_is_there_too() {
    require!(has_program("openssl") && has_program("curl"), "openssl and curl");
    let scratch = vault();
    ["old", "new"].into_iter().for_each(|name| make_certificate(&scratch, name));
    let install = |from: &str| {
        let to = scratch.path("own").with_extension(from.split_once('.').unwrap().1);
        std::fs::copy(scratch.path(from), to).unwrap();
    };
    ["old.pem", "old.key"].into_iter().for_each(install);
    let server = scratch.serve(&["--tls-cert", "own.pem", "--tls-key", "own.key"]);
    let health = server.url.replace("/mcp", "/health");
    let serves = |chain| {
        !run(scratch.program("curl").args(["-s", "--cacert", chain, &health])).stdout.is_empty()
    };
    install("new.pem");
    eventually("the owner is told", || {
        assert!(serves("old.pem"));
        server.log().contains("the earlier certificate stays in use")
    });
    install("new.key");
    eventually("the new one is served", || serves("new.pem"));
    assert!(!serves("old.pem"));
}

#[test]
#[cfg(target_os = "linux")]
fn systemd_is_told_when_the_server_is_ready() {
    let scratch = vault();
    let manager = std::os::unix::net::UnixDatagram::bind(scratch.path("notify")).unwrap();
    manager.set_read_timeout(Some(crate::support::DEADLINE)).unwrap();
    let mut command = scratch.command(&["serve", "--listen", "0"]);
    command.env("NOTIFY_SOCKET", scratch.path("notify"));
    let _server = scratch.start_server(command);
    let mut message = [0; 64];
    let length = manager.recv(&mut message).unwrap();
    assert_eq!(message[..length].trim_ascii(), b"READY=1");
}

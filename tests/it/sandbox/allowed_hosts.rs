//! `--allow-host` and `--forward`. No test here has doss look up a name.

use tokio::net::TcpSocket;

use super::mock::Mock;
use super::owner;
use crate::machine::{Shell, as_each_owner, as_user};
use crate::support::has_program;

/// The mocks are on loopback, for which curl would not ask the proxy.
const PROXIED: &str = "curl -sS --noproxy ''";

#[test]
fn an_allowed_host_is_reached_through_the_proxy_with_its_own_certificate() {
    as_each_owner(|| {
        require_clients!();
        require!(has_program("openssl"), "openssl");
        let scratch = owner(&[]);
        let ((secure, certificate), plain) = (Mock::with_tls(&scratch), Mock::plain());
        let [secure_at, plain_at] =
            [&secure, &plain].map(|mock| format!("127.0.0.1:{}", mock.port));
        let certificate = certificate.to_str().unwrap();
        let flags =
            ["--allow-host", &secure_at, "--allow-host", &plain_at, "--ro-bind", certificate];
        let mut shell = scratch.sandbox(&flags);
        let variables = "printenv HTTPS_PROXY https_proxy HTTP_PROXY http_proxy NODE_USE_ENV_PROXY";
        assert_eq!(shell.says(&format!("{variables} | uniq")), "http://127.0.0.1:61001\n1");

        for curl in [PROXIED, "curl -sS"] {
            let request = format!("{curl} --cacert {certificate} https://{secure_at}/");
            assert_eq!(shell.says(&request), "hello");
        }
        assert_eq!(shell.says(&format!("{PROXIED} -d text http://{plain_at}/a?b")), "hello");
        let request = plain.take_requests().concat();
        assert!(request.starts_with("POST /a?b ") && request.ends_with("\n\ntext"), "{request}");
        assert!(!request.contains("proxy-"), "{request}");
        assert_eq!(shell.stderr(), "");
    });
}

#[test]
fn any_other_host_gets_403_and_the_owner_is_told_the_flag_once() {
    as_user(|| {
        require_clients!();
        let (scratch, allowed, other) = (owner(&[]), Mock::plain(), Mock::plain());
        let [allowed_at, other_at] =
            [&allowed, &other].map(|mock| format!("127.0.0.1:{}", mock.port));
        let mut shell = scratch.sandbox(&["--allow-host", &allowed_at]);
        assert_eq!(shell.says(&format!("{PROXIED} http://{allowed_at}/")), "hello");
        for url in [format!("https://{other_at}"), format!("http://{other_at}")] {
            shell.cannot(&format!("{PROXIED} -f {url}"), "403");
        }
        shell.cannot(&format!("curl -sS http://{other_at}"), "connect");
        shell.cannot("curl -sS https://Other.TEST", "403");
        assert_eq!(other.connections(), 0);
        let warning = |host: &str| {
            format!(
                "warning: the command may not reach {host} — to allow it, add --allow-host {host}\n"
            )
        };
        assert_eq!(shell.stderr(), warning(&other_at) + &warning("other.test"));

        shell.cannot("curl -sS 'https://host[1-150].test'", "403");
        assert_eq!(shell.stderr().lines().count(), 101);
    });
}

#[test]
fn a_client_that_ignores_no_proxy_still_reaches_its_api_and_forwarded_port() {
    as_user(|| {
        require_clients!();
        let (scratch, mock) = (owner(&[]), Mock::plain());
        let (port, api) =
            (mock.port.to_string(), format!("URL=http://127.0.0.1:{},KEY", mock.port));
        let flags = ["--allow-host", "127.0.0.1:1", "--api", &api, "--forward", &port];
        let mut shell = Shell::start(scratch.sandboxed(&flags, &["sh"]).env("KEY", "made-up"));
        for curl in [PROXIED, &format!("{PROXIED} --proxytunnel")] {
            let request =
                format!("{curl} -H \"x-api-key: $KEY\" $URL/models http://localhost:{port}");
            assert_eq!(shell.says(&request), "hellohello");
            let has_key = mock.take_requests().into_iter().map(|it| it.contains("made-up"));
            assert_eq!(Vec::from_iter(has_key), [true, false]);
        }
    });
}

#[test]
fn a_forwarded_port_is_the_only_one_of_the_hosts_that_answers() {
    as_each_owner(|| {
        require_clients!();
        let (scratch, model, other) = (owner(&[]), Mock::plain(), Mock::plain());
        let port = model.port.to_string();
        let mut shell = scratch.sandbox(&["--forward", &port, "--forward", &port]);
        assert_eq!(
            shell.says(&format!("curl -sS localhost:{port} 127.0.0.1:{port}")),
            "hellohello"
        );
        shell.cannot(&format!("curl -sS 127.0.0.1:{}", other.port), "connect");
        assert_eq!(other.connections(), 0);
        assert!(shell.ask("printenv HTTPS_PROXY").is_err());
    });
}

#[test]
fn localhost_can_be_allowed_by_name_with_or_without_the_proxy() {
    as_user(|| {
        require_clients!();
        let (scratch, mock) = (owner(&[]), Mock::plain());
        let host = format!("localhost:{}", mock.port);
        let mut shell = scratch.sandbox(&["--allow-host", &host]);
        for curl in ["curl -sS", PROXIED] {
            assert_eq!(shell.says(&format!("{curl} http://{host}")), "hello");
        }
    });
}

#[test]
fn a_privileged_port_can_be_forwarded_without_root() {
    as_user(|| {
        require_sandbox!();
        // Only listed, never dialled: whatever is on the host's port 80 is not this test's.
        owner(&[])
            .run_script(&["--forward", "80"], "grep -q 0100007F:0050 /proc/net/tcp")
            .succeeds();
    });
}

#[test]
fn the_owner_is_told_when_nothing_listens_at_a_forwarded_port() {
    as_user(|| {
        require_clients!();
        // Bound but not listening, so that the port is refused and stays this test's.
        let (v4, v6) = (TcpSocket::new_v4().unwrap(), TcpSocket::new_v6());
        v4.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let port = v4.local_addr().unwrap().port();
        let _ = v6.as_ref().map(|v6| v6.bind(format!("[::1]:{port}").parse().unwrap()));
        let scratch = owner(&[]);
        let mut shell = scratch.sandbox(&["--forward", &port.to_string()]);
        assert!(shell.ask(&format!("curl -sS 127.0.0.1:{port}")).is_err());
        assert!(
            shell.stderr().contains(&format!("cannot reach 127.0.0.1:{port}: Connection refused"))
        );
    });
}

//! `doss model`, against a stand-in for Hugging Face on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};

use super::{MODEL, models};
use crate::mcp::vault;
use crate::support::proxy::Proxy;
use crate::support::{PEDRO, Ran, Scratch, run};

const NAME: &str = "all-MiniLM-L6-v2";
const WEIGHTS: &str = "model_quantized.onnx";

#[derive(Clone, Copy)]
enum Hub {
    Honest,
    Tampering,
    Missing,
    Stalling,
    Redirecting,
}

/// Its address, and the head of each request.
fn start(hub: Hub) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        let mut held = Vec::new();
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
            if matches!(hub, Hub::Redirecting) && head.starts_with("GET /Xenova") {
                let path = head.split(' ').nth(1).unwrap();
                _ = write!(
                    stream,
                    "HTTP/1.1 307 -\r\nConnection: close\r\nLocation: /cache{path}\r\n\r\n"
                );
                continue;
            }
            let name = head.split(' ').nth(1).unwrap().rsplit('/').next().unwrap();
            let mut body = fs::read(models().join(NAME).join(name)).unwrap();
            body[99] ^= u8::from(matches!(hub, Hub::Tampering) && name == WEIGHTS);
            let status = if matches!(hub, Hub::Missing) { "404 Not Found" } else { "200 OK" };
            _ = sender.send(head);
            _ = write!(
                stream,
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            match hub {
                Hub::Stalling => held.push(stream),
                _ => _ = stream.write_all(&body),
            }
        }
    });
    (address, requests)
}

fn install(scratch: &Scratch, address: &str, variables: &[(&str, &str)]) -> Ran {
    run(scratch.command(&["model", "install"]).env("HF_ENDPOINT", address).envs(variables.to_vec()))
}

fn installed(scratch: &Scratch) -> PathBuf {
    scratch.home.join(".local/share/doss/models").join(NAME)
}

#[test]
fn the_model_is_downloaded_once_mended_and_removed() {
    require!(models().exists(), MODEL);
    let (scratch, (address, requests)) = (vault(), start(Hub::Honest));
    scratch.doss(&["doctor"]).says("by words").says("doss model install");
    let mut server = scratch.mcp(&[]);
    let mut finds_home = || !super::topics(&server.results("which city")).is_empty();
    assert!(!finds_home());

    install(&scratch, &address, &[("HF_TOKEN", "made-up")]).succeeds();
    let heads = Vec::from_iter(requests.try_iter());
    assert_eq!(heads.len(), 2);
    assert!(heads[1].starts_with("GET /Xenova/all-MiniLM-L6-v2/resolve/751bff37"), "{heads:?}");
    assert!(heads[1].contains("Bearer made-up"));
    assert!(finds_home());
    scratch.doss(&["doctor"]).says("by meaning");
    install(&scratch, &address, &[]).succeeds();
    assert_eq!(requests.try_iter().count(), 0);

    fs::write(installed(&scratch).join(WEIGHTS), "damaged").unwrap();
    scratch.doss(&["doctor"]).says("damaged");
    scratch.doss(&["context", "--for", PEDRO, "black"]).succeeds().says("café").says("damaged");
    install(&scratch, &address, &[]).succeeds();
    assert_eq!(requests.try_iter().count(), 1);

    scratch.doss(&["model", "remove"]).succeeds().says("deleted");
    assert!(!installed(&scratch).exists() && !finds_home());
    scratch.doss(&["model", "remove"]).succeeds().says("no model");
}

#[test]
fn a_download_goes_through_the_proxy_and_no_token_follows_a_redirect() {
    require!(models().exists(), MODEL);
    let (address, requests) = start(Hub::Redirecting);
    let proxy =
        Proxy::to(address.trim_end_matches('/').rsplit(':').next().unwrap().parse().unwrap());
    let socks = format!("socks5://{}", proxy.address);
    for (http, asked) in [(&*proxy.address, "CONNECT hub.test:80 "), ("", "SOCKS hub.test")] {
        let variables = [("all_proxy", &*socks), ("http_proxy", http), ("HF_TOKEN", "made-up")];
        install(&Scratch::new(), "http://hub.test", &variables).succeeds();
        assert_eq!(proxy.take_requests().iter().filter(|it| it.starts_with(asked)).count(), 4);
        assert_eq!(requests.try_iter().filter(|head| !head.contains("made-up")).count(), 2);
    }
}

#[test]
fn a_download_that_fails_installs_nothing_and_says_why() {
    require!(models().exists(), MODEL);
    let scratch = Scratch::new();
    for (hub, variable, why) in [
        (Hub::Tampering, None, "SHA-256"),
        (Hub::Missing, None, "404"),
        (Hub::Stalling, Some(("HF_HUB_DOWNLOAD_TIMEOUT", "1")), "timeout"),
        (Hub::Honest, Some(("HF_HUB_OFFLINE", "1")), "HF_HUB_OFFLINE"),
    ] {
        install(&scratch, &start(hub).0, variable.as_slice()).fails_with(why).says("--from");
        assert!(!installed(&scratch).exists());
    }
}

#[test]
fn a_folder_or_the_hubs_own_cache_needs_no_network() {
    require!(models().exists(), MODEL);
    let (scratch, (address, requests)) = (Scratch::new(), start(Hub::Honest));
    let revision = "snapshots/751bff37182d3f1213fa05d7196b954e230abad9";
    let copy = scratch.path("hf/hub/models--Xenova--all-MiniLM-L6-v2").join(revision);
    let from_copy = || scratch.doss(&["model", "install", "--from", copy.to_str().unwrap()]);
    fs::create_dir_all(copy.join("onnx")).unwrap();
    fs::copy(models().join(NAME).join("tokenizer.json"), copy.join("tokenizer.json")).unwrap();
    from_copy().fails_with("there is no onnx/model_quantized.onnx");
    fs::write(copy.join("onnx").join(WEIGHTS), "another model").unwrap();
    from_copy().fails_with("SHA-256");
    assert!(!installed(&scratch).exists());

    fs::copy(models().join(NAME).join(WEIGHTS), copy.join("onnx").join(WEIGHTS)).unwrap();
    from_copy().succeeds();
    scratch.doss(&["model", "remove"]).succeeds().says("deleted");
    install(&scratch, &address, &[("HF_HOME", scratch.path("hf").to_str().unwrap())]).succeeds();
    assert!(installed(&scratch).join(WEIGHTS).exists() && requests.try_recv().is_err());
}

//! Sessions carry no rights, and answers do not cross requesters.

use std::sync::mpsc::RecvTimeoutError;

use serde_json::json;

use crate::mcp::vault;
use crate::support::{DEADLINE, PEDRO, Scratch, policy, rounds};

#[test]
fn a_session_id_is_unknown_to_everyone_but_the_caller_that_opened_it() {
    let scratch = vault();
    let server = scratch.serve(&[]);
    let host = server.caller(&scratch.token(&["--platform", "kordi"]));
    let session = host.speaking_for(PEDRO).client().server.caller.clone();
    let (name, id) = session.headers.last().unwrap();
    let stream = session.events("GET", "");
    for other in [
        host.speaking_for("kordi:mei"),
        server.caller(&scratch.token(&["--for", "kordi:mei"])),
        server.caller(&scratch.token(&["--for", PEDRO])),
    ] {
        let other = other.with(name, id);
        assert_eq!(
            [other.reads_coffee(), other.ask("GET", "").0, other.ask("DELETE", "").0],
            [404; 3]
        );
    }
    assert_eq!(server.anonymous().with(name, id).reads_coffee(), 401);
    assert_eq!(session.reads_coffee(), 200);

    assert_eq!(session.ask("DELETE", "").0, 200);
    assert_eq!(stream.recv_timeout(DEADLINE), Err(RecvTimeoutError::Disconnected));
    assert_eq!(session.reads_coffee(), 404);
}

#[test]
fn a_session_goes_on_after_the_server_restarts() {
    let scratch = vault();
    let server = scratch.serve(&[]);
    let session = server.caller(&scratch.token(&["--for", PEDRO])).client().server.caller.clone();
    let address = server.address().to_owned();
    drop(server);
    let _server = scratch.start_server(scratch.command(&["serve", "--listen", &address]));
    assert_eq!(session.reads_coffee(), 200);
    assert_eq!([session.ask("DELETE", "").0, session.reads_coffee()], [200, 404]);
}

#[test]
fn a_change_between_two_streams_of_a_session_is_still_notified() {
    let scratch = vault();
    let server = scratch.serve(&[]);
    let mut client = server.caller(&scratch.token(&["--for", PEDRO])).client();
    let uri = "doss://view/self/profile/address.md";
    client.ask("resources/subscribe", json!({"uri": uri}));
    scratch.write("policy.yaml", policy(&["profile/coffee: full"]));
    client.server.open_stream();
    assert_eq!(client.next()["method"], "notifications/resources/list_changed");
    assert_eq!(client.next()["params"]["uri"], uri);
}

#[test]
fn no_answer_crosses_requesters_while_the_policy_changes() {
    let (scratch, people) = (Scratch::with_rules(&[]), ["a", "b", "c", "d"]);
    let save_policy = |shared: &str| {
        let mut policy = json!({});
        for name in people {
            policy["groups"][name] = json!([format!("k:{name}")]);
            policy["can-see"][name] = json!({name: "full", "shared": shared});
        }
        scratch.write("policy.yaml", policy.to_string());
    };
    for name in people.iter().chain(&["shared"]) {
        scratch.write(&format!("self/{name}.md"), format!("secret of {name}\n"));
    }
    let server = scratch.serve(&["--rate", "100000"]);
    let host = server.caller(&scratch.token(&["--platform", "k"]));
    let mut clients = people.map(|name| host.speaking_for(&format!("k:{name}")).client());
    for shared in ["full", "no"].repeat(rounds(5)) {
        save_policy(shared);
        std::thread::scope(|scope| {
            for (name, client) in people.iter().zip(&mut clients) {
                scope.spawn(move || {
                    for topic in people.iter().chain(&["shared"]) {
                        let granted = topic == name || (*topic, shared) == ("shared", "full");
                        assert_eq!(
                            client.read(topic),
                            granted.then(|| format!("secret of {topic}\n"))
                        );
                    }
                });
            }
        });
    }
}

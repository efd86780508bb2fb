use std::process::Stdio;

use serde_json::json;

use super::*;

fn hook(scratch: &Scratch, name: &str, event: impl ToString) -> Ran {
    let input = scratch.path("event.json");
    fs::write(&input, event.to_string()).unwrap();
    run(scratch.command(&["hook", name]).stdin(fs::File::open(input).unwrap()))
}

/// What the owner is shown after a stop that says nothing to the model.
#[track_caller]
fn told_to_owner(ran: Ran) -> String {
    let ran = ran.succeeds();
    assert!(ran.stderr.is_empty() && ran.json().as_object().unwrap().len() == 1, "{ran:?}");
    ran.json()["systemMessage"].as_str().unwrap().to_owned()
}

/// Two devices on which nothing waits for review.
fn reviewed_pair() -> Pair {
    let pair = Pair::new();
    pair.laptop.doss(&["review", "seen"]).succeeds();
    pair.exchange();
    pair
}

fn stop(scratch: &Scratch) -> Ran {
    let ran = scratch.doss(&["hook", "stop"]);
    assert_eq!(ran.stdout, "");
    ran
}

#[test]
fn an_idle_stop_is_silent_and_leaves_the_network_alone() {
    let pair = reviewed_pair();
    pair.set_reachable(false);
    pair.laptop.write("self/work/.role.md.swp", "debris");
    for scratch in [&pair.laptop, &Scratch::new(), &Scratch::with_rules(&RULES)] {
        assert_eq!(stop(scratch).succeeds().stderr, "");
    }
}

#[test]
fn a_stop_notices_a_lone_change_wherever_it_is() {
    let pair = reviewed_pair();
    let nested =
        ["self/!a/b.md", "self/#a/b.md", "self/[a]/b.md", "self/work/a/b.md", "peers/a/b.md"];
    for path in [".gitattributes", "self/a.md", "self/ a.md"].into_iter().chain(nested) {
        for text in ["new\n", "edited\n"] {
            pair.laptop.write(path, text);
            stop(&pair.laptop).succeeds();
            assert_eq!(pair.pushed(path).as_deref(), Some(text), "{path}");
        }
        let file = pair.laptop.vault.join(path);
        match nested.contains(&path) {
            true => fs::remove_dir_all(file.parent().unwrap()).unwrap(),
            false => fs::remove_file(file).unwrap(),
        }
        stop(&pair.laptop).succeeds();
        assert_eq!(pair.pushed(path), None, "{path}");
    }
}

#[test]
fn a_stop_syncs_what_changed_and_rejects_a_fault() {
    let pair = reviewed_pair();
    pair.laptop.write("notes/a.md", "a\n");
    assert_eq!(stop(&pair.laptop).succeeds().stderr, "");
    assert_eq!(
        git(&pair.laptop, &["log", "-1", "--format=%s", "origin/main"]),
        "doss sync (session end)"
    );

    pair.laptop.write("notes/b.md", "b\n");
    pair.laptop.write("self/faulty.md", "\0");
    stop(&pair.laptop).exits(2).says("self/faulty.md").says("[E_ENCODING]");
    assert_eq!(
        [pair.pushed("notes/b.md"), pair.pushed("self/faulty.md")],
        [Some("b\n".into()), Some("\0".into())]
    );
}

#[test]
fn a_stop_while_offline_commits_and_lets_the_agent_go() {
    let pair = reviewed_pair();
    pair.set_reachable(false);
    pair.laptop.write("notes/a.md", "a\n");
    assert!(
        stop(&pair.laptop).succeeds().stderr.starts_with("doss: committed locally; cannot reach")
    );
    assert_eq!(status(&pair.laptop), "");
}

#[test]
fn a_stop_merges_the_policy_and_the_narrower_rule_holds() {
    let Pair { laptop, server, .. } = &reviewed_pair();
    laptop.write("policy.yaml", policy(&REVOKED));
    sync(laptop).succeeds();
    server.write("policy.yaml", policy(&["profile: full", "work: full"]));
    stop(server).succeeds().says("`can-see friends profile: full` is set aside");
    assert_eq!(served(server), ["work/role.md"]);
}

#[test]
fn a_session_hears_once_of_its_own_faults_and_never_of_others() {
    let Pair { laptop, .. } = &reviewed_pair();
    let stop = |session: &str, active: bool| {
        hook(laptop, "stop", json!({"session_id": session, "stop_hook_active": active}))
    };
    laptop.write("self/health/diagnosis.md", "<<<<<<< a\n");
    laptop.write("self/own.md", "<<<<<<< a\n");
    let edit = json!({"file_path": laptop.vault.join("self/own.md")});
    hook(laptop, "post-edit", json!({"session_id": "../a", "tool_input": edit})).exits(2);

    let owner = told_to_owner(stop("requester", false));
    assert!(owner.contains("self/health/diagnosis.md") && owner.contains("self/own.md"), "{owner}");
    let cut_short = r#"{"last_assistant_message": "\ud83d", "session_id": "requester"}"#;
    assert_eq!(told_to_owner(hook(laptop, "stop", cut_short)), owner);
    let rejected = stop("../a", false).exits(2).says("self/own.md");
    assert!(!format!("{rejected:?}").contains("diagnosis"), "{rejected:?}");
    assert!(told_to_owner(stop("../a", true)).contains("self/own.md"));
    hook(laptop, "stop", json!({"stop_hook_active": true})).exits(2).says("diagnosis");
}

#[test]
fn a_refused_sync_does_not_hold_a_session() {
    let Pair { laptop, server, .. } = &reviewed_pair();
    laptop.doss(&["deactivate", &id(server)]).succeeds();
    sync(server).exits(1);
    server.write("notes/a.md", "a\n");
    assert!(
        told_to_owner(hook(server, "stop", json!({"session_id": "a"}))).contains("deactivated")
    );
}

#[test]
fn a_failed_push_is_told_to_the_owner_and_tried_again_at_each_stop() {
    let pair = reviewed_pair();
    let stop = || hook(&pair.laptop, "stop", json!({"session_id": "a"}));
    pair.set_reachable(false);
    pair.laptop.write("policy.yaml", policy(&REVOKED));
    for _ in 0..2 {
        assert!(told_to_owner(stop()).contains("cannot reach"));
    }
    pair.set_reachable(true);
    let quiet = stop().succeeds();
    assert_eq!([quiet.stdout, quiet.stderr], ["", ""]);
    assert_eq!(pair.pushed("policy.yaml"), Some(policy(&REVOKED)));
}

#[test]
fn a_stop_does_not_wait_for_input_that_never_ends() {
    let Pair { laptop, .. } = &reviewed_pair();
    laptop.write("self/faulty.md", "\0");
    run(laptop.command(&["hook", "stop"]).stdin(Stdio::piped())).exits(2).says("self/faulty.md");
}

#[test]
fn what_the_owner_could_not_be_told_during_a_rejection_is_told_at_the_next_stop() {
    let pair = reviewed_pair();
    let (laptop, file) = (&pair.laptop, pair.laptop.vault.join("self/own.md"));
    let event = json!({"session_id": "a", "tool_input": {"file_path": file}});
    laptop.write("self/own.md", "<<<<<<< a\n");
    hook(laptop, "post-edit", &event).exits(2);
    pair.set_reachable(false);
    assert!(!hook(laptop, "stop", &event).exits(2).stderr.contains("cannot reach"));
    fs::remove_file(file).unwrap();
    assert!(told_to_owner(hook(laptop, "stop", &event)).contains("cannot reach"));
    assert_eq!(hook(laptop, "stop", &event).succeeds().stdout, "");
}

#[test]
fn the_owner_is_told_once_who_can_read_what_an_agent_wrote_whoever_synced_it() {
    let Pair { laptop, .. } = &reviewed_pair();
    let stop = || hook(laptop, "stop", json!({"session_id": "a"}));
    laptop.write("self/work/sick-leave.md", "Off until May.\n");
    let told = told_to_owner(stop());
    assert!(told.contains("work/sick-leave is new, and can be read by kordi:pedro"), "{told}");
    assert!(told.contains("1 item(s) wait: 1 visible"), "{told}");
    assert_eq!(stop().succeeds().stdout, "");

    laptop.write(ROLE, "Engineer, and looking for another job.\n");
    sync(laptop).succeeds().says("work/role has changed, and can be read by kordi:pedro");
    let told = told_to_owner(stop());
    assert!(told.contains("work/role has changed") && !told.contains("sick-leave"), "{told}");
}

#[test]
fn what_was_seen_or_acknowledged_on_one_device_waits_on_no_other() {
    let pair @ Pair { laptop, server, .. } = &reviewed_pair();
    let waiting = |device: &Scratch| device.doss(&["review", "--json"]).succeeds().json();
    assert_eq!(waiting(server), json!([]));
    laptop.write("self/work/desk.md", "By the window.\n");
    server.write("self/guess.md", "---\nstatus: suggested\n---\nLikes jazz.\n");
    laptop.doss(&["review", "seen"]).succeeds().says("1 visible");
    server.doss(&["review", "approve", "--all", "upkeep"]).succeeds().says("acknowledged");
    pair.exchange();
    sync(laptop).succeeds();
    assert_eq!([waiting(laptop), waiting(server)], [json!([]), json!([])]);
    server.write("self/work/desk.md", "By the door.\n");
    assert_eq!(waiting(server)[0]["why"], "has changed");
}

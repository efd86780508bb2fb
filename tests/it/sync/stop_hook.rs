use super::*;

fn stop(scratch: &Scratch) -> Ran {
    let ran = scratch.doss(&["hook", "stop"]);
    assert_eq!(ran.stdout, "");
    ran
}

#[test]
fn an_idle_stop_is_silent_and_leaves_the_network_alone() {
    let pair = Pair::new();
    pair.set_reachable(false);
    pair.laptop.write("self/work/.role.md.swp", "debris");
    for scratch in [&pair.laptop, &Scratch::new(), &Scratch::with_rules(&RULES)] {
        assert_eq!(stop(scratch).succeeds().stderr, "");
    }
}

#[test]
fn a_stop_notices_a_lone_change_wherever_it_is() {
    let pair = Pair::new();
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
    let pair = Pair::new();
    pair.laptop.write("notes/a.md", "a\n");
    assert_eq!(stop(&pair.laptop).succeeds().stderr, "");
    assert_eq!(
        git(&pair.laptop, &["log", "-1", "--format=%s", "origin/main"]),
        "doss sync (session end)"
    );

    pair.laptop.write("notes/b.md", "b\n");
    pair.laptop.write("self/empty.md", "");
    stop(&pair.laptop).exits(2).says("self/empty.md").says("[E_EMPTY]");
    assert_eq!(
        [pair.pushed("notes/b.md"), pair.pushed("self/empty.md")],
        [Some("b\n".into()), None]
    );
}

#[test]
fn a_stop_while_offline_commits_and_lets_the_agent_go() {
    let pair = Pair::new();
    pair.set_reachable(false);
    pair.laptop.write("notes/a.md", "a\n");
    assert!(
        stop(&pair.laptop).succeeds().stderr.starts_with("doss: committed locally; cannot reach")
    );
    assert_eq!(status(&pair.laptop), "");
}

#[test]
fn a_stop_leaves_a_policy_conflict_to_the_owner_and_seals_meanwhile() {
    let Pair { laptop, server, .. } = &Pair::new();
    laptop.write("policy.yaml", policy(&REVOKED));
    sync(laptop).succeeds();
    let own = policy(&["profile: full", "work: full"]);
    server.write("policy.yaml", &own);
    stop(server).succeeds().says("conflict in policy.yaml");
    assert_eq!(server.read("policy.yaml"), own);
    server.doss(&["view", "--for", "kordi:pedro", "--out", "view"]).fails_with("[E_SYNC]");
}

//! Deploy keys: adding, revoking and restoring them.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::github_mock::{Hub, TOKEN};
use super::*;
use crate::support::{PEDRO, has_program};

/// Two devices of a vault on GitHub. Their keys are 101 and 102.
fn pair() -> (Hub, Scratch, Scratch) {
    let (hub, laptop, server) = (Hub::new(), Scratch::new(), Scratch::new());
    hub.init(&laptop, &["--github"]).succeeds();
    hub.init(&server, &["--from", "ana/vault"]).succeeds();
    (hub, laptop, server)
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
        "ssh -i '{}' -o IdentitiesOnly=yes -o StrictHostKeyChecking=accept-new -F /dev/null",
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
    hub.doss(&laptop, &["devices"]).says("1 active");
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
fn init_refuses_a_public_repository_before_it_makes_or_sends_anything() {
    let (hub, laptop) = (Hub::new(), Scratch::new());
    hub.set_public(true);
    for flags in [
        ["--remote", "ana/vault"],
        ["--remote", "ssh://git@ssh.github.com:443/ana/vault.git"],
        ["--from", "ana/vault"],
    ] {
        hub.init(&laptop, &flags).fails_with("ana/vault is public");
        assert!(!laptop.vault.exists() && hub.keys() == 0);
    }
}

#[test]
fn nothing_is_pushed_from_when_a_repository_is_seen_public_until_it_is_seen_private() {
    require!(has_program("ssh-keygen"), "ssh-keygen");
    let (hub, laptop) = (Hub::new(), Scratch::new());
    hub.init(&laptop, &["--github"]).succeeds();
    let is_pushed = |name: &str| {
        laptop.write(&format!("notes/{name}.md"), name);
        let ran = hub.doss(&laptop, &["sync"]);
        let is_pushed = git(&laptop, &["ls-tree", "-r", "origin/main"]).contains(name);
        _ = if is_pushed { ran.succeeds() } else { ran.fails_with("ana/vault is public") };
        is_pushed
    };
    // With 403 only the API is out of reach, as past its rate limit.
    for (name, is_public, failure, expected) in [
        ("unknown", false, Some(500), true),
        ("published", true, None, false),
        ("remembered", true, Some(500), false),
        ("mended", false, None, true),
        ("limited", true, Some(403), false),
    ] {
        hub.set_public(is_public);
        hub.fail(failure);
        assert_eq!(is_pushed(name), expected, "{name}");
    }

    hub.fail(None);
    let ssh = hub.host.path("bin/ssh");
    let alias = "[ \"$*\" = '-G git@work' ] && exec echo hostname github.com";
    script(ssh.clone(), &format!("{alias}\n{}", fs::read_to_string(ssh).unwrap()));
    git(&laptop, &["config", "remote.origin.pushurl", "work:ana/vault.git"]);
    assert!(!is_pushed("aliased"));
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
    let (hub, laptop, server) = pair();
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
fn the_mock_cannot_be_named_by_host() {
    let (hub, laptop) = (Hub::new(), Scratch::new());
    let mut init = hub.command(&laptop, &[&["init", "--github"], &IDENTITY[..]].concat());
    run(init.env("DOSS_GITHUB_API", format!("localhost:{}", hub.address.port())))
        .fails_with("must be a loopback address");
    assert_eq!(hub.take_requests(), []);
}

#[test]
fn a_device_is_marked_whatever_github_answers_and_its_key_is_retried() {
    require!(has_program("ssh-keygen"), "ssh-keygen");
    let (hub, laptop, server) = pair();
    let id = id(&server);
    for status in [404, 500, 301, 401] {
        hub.fail(Some(status));
        hub.doss(&laptop, &["deactivate", &id]).fails_with("its key may still work");
        let pushed = git(&laptop, &["show", &format!("origin/main:devices/{id}.yaml")]);
        assert!(pushed.contains("status: deactivated") && hub.keys() == 2, "{status}");
    }
    hub.doss(&laptop, &["doctor"]).exits(1).says("is not revoked");
    hub.fail(None);
    hub.doss(&laptop, &["deactivate", &id]).succeeds();
    assert_eq!(hub.keys(), 1);
    hub.doss(&laptop, &["doctor"]).succeeds();
    hub.doss(&laptop, &["deactivate", &id]).fails_with("already deactivated");
}

#[test]
fn a_redirect_is_followed_on_github_and_nowhere_else() {
    require!(has_program("ssh-keygen"), "ssh-keygen");
    let ((hub, laptop, server), elsewhere) = (pair(), Hub::new());
    hub.redirect(&format!("http://{}/repositories/7", elsewhere.address));
    hub.doss(&laptop, &["deactivate", &id(&server)]).fails_with("GitHub answered 307");
    assert_eq!((hub.keys(), elsewhere.take_requests()), (2, vec![]));
    hub.redirect(&format!("http://{}/repositories/7", hub.address));
    hub.doss(&laptop, &["deactivate", &id(&server)]).succeeds();
    assert_eq!(hub.keys(), 1);
}

#[test]
fn a_key_that_was_added_again_is_revoked_under_its_new_id_on_any_page() {
    require!(has_program("ssh-keygen"), "ssh-keygen");
    let (hub, laptop, server) = pair();
    let (path, remote) = (format!("devices/{}.yaml", id(&server)), hub.host.path("remote.git"));
    fs::remove_file(hub.host.path("keys/102")).unwrap();
    // The new id never reaches the other device.
    script(remote.join("hooks/pre-receive"), "exit 1");
    hub.doss(&server, &["sync"]).exits(1);
    assert!(server.read(&path).contains("deploy_key_id: 103"));
    fs::remove_file(remote.join("hooks/pre-receive")).unwrap();
    for id in 10_000..10_150 {
        fs::write(hub.host.path(&format!("keys/{id}")), "ssh-ed25519 other").unwrap();
    }
    hub.doss(&laptop, &["deactivate", &id(&server)]).succeeds();
    assert!(!hub.host.path("keys/103").exists() && hub.keys() == 151);
}

#[test]
fn a_deleted_key_is_added_again_unless_its_device_is_deactivated() {
    require!(has_program("ssh-keygen"), "ssh-keygen");
    let (hub, laptop, server) = pair();
    fs::remove_file(hub.host.path("keys/101")).unwrap();
    laptop.write("notes/a.md", "a\n");
    hub.doss(&laptop, &["sync"]).succeeds().says("added again").says("✓ synced");
    let pushed = git(&laptop, &["show", &format!("origin/main:devices/{}.yaml", id(&laptop))]);
    assert!(pushed.contains("deploy_key_id: 103") && hub.keys() == 2, "{pushed}");

    hub.doss(&laptop, &["deactivate", &id(&server)]).succeeds();
    hub.take_requests();
    hub.doss(&server, &["sync"]).fails_with("this device is deactivated");
    assert!(hub.take_requests().iter().all(|(request, _)| request.starts_with("GET ")));
    assert!(hub.keys() == 1 && !server.vault.join("notes/a.md").exists());
    server.doss(&["view", "--for", PEDRO, "--out", "view"]).fails_with("deactivated");
}

#[test]
fn ssh_keeps_the_owners_route_and_offers_only_the_deploy_key() {
    require!(has_program("ssh-keygen") && has_program("ssh"), "ssh");
    let (hub, laptop) = (Hub::new(), Scratch::new());
    let (config, ssh) = (laptop.path("ssh_config"), hub.host.path("bin/ssh"));
    let own = "Host github.com\n IdentityFile /owners/key\n ControlPath /owners/socket\n \
        HostName ssh.github.com\n Port 443\n ProxyCommand tunnel 'a b' %h\n";
    fs::write(&config, own).unwrap();
    // `ssh -G` connects to nothing, and prints what it would use. The last -F wins.
    let real = format!("PATH=${{PATH#*:}} exec ssh -F '{}' \"$@\"", config.display());
    let mock = fs::read_to_string(&ssh).unwrap();
    script(ssh, &format!("case \" $* \" in *' -G '*) {real};; esac\n{mock}"));
    hub.init(&laptop, &["--github"]).succeeds();

    let command = git(&laptop, &["config", "core.sshCommand"]) + " -G git@github.com";
    let path = format!("{}:{}", hub.host.path("bin").display(), std::env::var("PATH").unwrap());
    let used = run(laptop.program("sh").env("PATH", path).args(["-c", &command])).succeeds();
    let used = used.says("hostname ssh.github.com\n").says("port 443\n").says("tunnel 'a b' %h\n");
    let keys = Vec::from_iter(used.stdout.lines().filter(|it| it.starts_with("identityfile ")));
    assert!(keys.len() == 1 && keys[0].contains("/local/keys/"), "{keys:?}");
    assert!(!used.stdout.contains("/owners/"), "{used:?}");
}

//! An encrypted remote: what its host learns, and how devices come and go.

pub mod host;
mod serve_only;
mod tampering;

use std::collections::BTreeSet;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use host::{Host, key_of};

use super::{
    ADDRESS, IDENTITY, REVOKED, ROLE, RULES, bare, git, id, init, record, served, status, sync,
};
use crate::support::{self, PEDRO, Ran, Scratch, fact, policy, run};

struct Devices {
    laptop: Scratch,
    server: Scratch,
    host: Host,
    recovery: String,
}

fn last_line(ran: Ran) -> String {
    ran.succeeds().stdout.lines().last().unwrap().into()
}

fn invite(device: &Scratch, flags: &[&str]) -> String {
    last_line(device.doss(&[&["devices", "invite"], flags].concat()))
}

fn typing(scratch: &Scratch, code: &str, args: &[&str]) -> Ran {
    fs::write(scratch.path("code"), format!("{code}\n")).unwrap();
    run(scratch.command(args).stdin(fs::File::open(scratch.path("code")).unwrap()))
}

fn join(device: &Scratch, host: &Host, code: &str) -> Ran {
    let args = ["init", "--from", host.0.to_str().unwrap(), "--invite", "-", "--no-connect"];
    typing(device, code, &[&args[..], &IDENTITY[..]].concat())
}

/// What the model tests run over.
#[derive(Clone, Copy)]
pub enum Remote {
    Plain,
    Encrypted,
}

impl Remote {
    /// Makes the vault. Returns its recovery code, if it has one.
    pub fn found(self, device: &Scratch, url: &str) -> Option<String> {
        let flags = ["--remote", url, "--no-connect"];
        match self {
            Self::Plain => drop(init(device, &flags).succeeds()),
            Self::Encrypted => {
                return Some(last_line(init(device, &[&flags[..], &["--encrypt"]].concat())));
            }
        }
        None
    }
}

pub fn attach(device: &Scratch, url: &str, recovery: Option<&str>) -> Ran {
    match recovery {
        Some(code) => join(device, &Host(url.into()), code),
        None => init(device, &["--from", url, "--no-connect"]),
    }
}

impl Devices {
    /// `flags` are those of the server's invitation.
    fn new(flags: &[&str]) -> Self {
        let (laptop, server) = (Scratch::new(), Scratch::new());
        let host = Host(bare(&laptop));
        let recovery =
            last_line(init(&laptop, &["--remote", host.0.to_str().unwrap(), "--encrypt"]));
        laptop.write("policy.yaml", policy(&RULES));
        laptop.write(ADDRESS, fact("Toronto", "SECRET street"));
        laptop.write(ROLE, "Engineer\n");
        sync(&laptop).succeeds();
        join(&server, &host, &invite(&laptop, flags)).succeeds();
        sync(&laptop).succeeds().says(&format!("{} has joined", id(&server)));
        Self { laptop, server, host, recovery }
    }

    fn exchange(&self) {
        sync(&self.laptop).succeeds();
        sync(&self.server).succeeds();
    }

    fn readers(&self) -> [String; 3] {
        [key_of(&self.laptop), key_of(&self.server), self.recovery.clone()]
    }
}

#[test]
fn devices_stay_in_step_while_the_host_learns_no_word() {
    let devices = Devices::new(&[]);
    let Devices { laptop, server, host, .. } = &devices;
    assert_eq!((status(server), served(server).len()), (String::new(), 2));
    sync(server).succeeds();
    laptop.doss(&["revoke", "friends", "profile"]).succeeds();
    sync(server).succeeds();
    assert_eq!(served(server), ["work/role.md"]);
    devices.exchange();
    assert_eq!(laptop.ledger().len(), 2);
    let listed = laptop.doss(&["devices", "--json"]).succeeds().json();
    assert!(
        listed.as_array().unwrap().iter().all(|it| it["current"] == true && it["role"] == "full")
    );

    // A note app's own `git push` must not undo it all.
    assert_ne!(laptop.git(&["push", "origin", "main"]).code, Some(0));
    assert_ne!(laptop.git(&["push", host.0.to_str().unwrap(), "main"]).code, Some(0));
    let head = git(laptop, &["rev-parse", "HEAD"]);
    let words = [
        "SECRET",
        "Toronto",
        "address",
        "policy",
        PEDRO,
        "Owner",
        "example.org",
        &id(laptop),
        &head,
    ];
    let objects = host.objects();
    assert!(objects.len() > 10);
    for object in objects {
        let text = String::from_utf8_lossy(&object);
        assert!(!words.iter().any(|word| text.contains(word)), "{text}");
    }
    let listed = git(laptop, &["-c", "protocol.allow=user", "ls-remote", host.0.to_str().unwrap()]);
    assert_eq!(listed, format!("{}\trefs/heads/doss-encrypted", host.tip()));
}

#[test]
fn an_invitation_works_once_and_lapses() {
    let (Devices { laptop, host, .. }, third, fourth) =
        (Devices::new(&[]), Scratch::new(), Scratch::new());
    init(&third, &["--from", host.0.to_str().unwrap()]).fails_with("doss devices invite");
    join(&third, &host, &host::new_key()).fails_with("the code does not open it");
    join(&third, &host, "AGE-SECRET-KEY-1").fails_with("typing error");
    let (code, short) = (invite(&laptop, &[]), invite(&laptop, &["--within", "1s"]));
    std::thread::sleep(std::time::Duration::from_secs(2));
    join(&third, &host, &short).fails_with("lapsed");
    assert!(!third.vault.exists());
    join(&third, &host, &code).succeeds();
    assert_eq!(third.read(ADDRESS), laptop.read(ADDRESS));
    join(&fourth, &host, &code).fails_with("used");
}

#[test]
fn the_recovery_code_restores_the_vault_and_doctor_asks_until_it_is_confirmed() {
    let (Devices { laptop, host, recovery, .. }, new) = (Devices::new(&[]), Scratch::new());
    laptop.doss(&["doctor"]).exits(1).says("recovery code was never confirmed");
    typing(&laptop, &host::new_key(), &["remote", "recovery"]).fails_with("not this vault's");
    typing(&laptop, &recovery.to_lowercase(), &["remote", "recovery"]).succeeds();
    assert!(!format!("{:?}", laptop.doss(&["doctor"]).says("encrypted")).contains("recovery code"));

    let renewed = last_line(laptop.doss(&["remote", "recovery", "--new"]));
    join(&new, &host, &recovery).fails_with("the code does not open it");
    assert_eq!(
        git(&laptop, &["--git-dir", host.0.to_str().unwrap(), "rev-list", "--count", "--all"]),
        "1"
    );
    laptop.doss(&["uninstall", "--yes"]).exits(1).says("ends with the device that made it");
    join(&new, &host, &renewed).succeeds();
    assert_eq!(new.read(ADDRESS), laptop.read(ADDRESS));
}

#[test]
fn the_manuals_recipe_recovers_the_vault_with_age_and_git_alone() {
    require!(support::has_program("age"), "age");
    let (Devices { laptop, server, host, recovery }, scratch) =
        (Devices::new(&["--serve-only"]), Scratch::new());
    for number in 0..3 {
        laptop.write(&format!("notes/{number}.md"), format!("note {number}\n"));
        sync(&laptop).succeeds();
    }
    record(&server, "last");
    sync(&server).succeeds();
    assert!(host.state(&recovery).unwrap().0["bundles"].as_array().unwrap().len() > 1);

    let page =
        include_str!("../../../../docs/encryption.md").split_once("## Without doss").unwrap().1;
    let recipe = page.split("```").nth(1).unwrap().strip_prefix("sh").unwrap();
    fs::write(scratch.path("code.txt"), recovery).unwrap();
    run(scratch.program("sh").args(["-ec", recipe]).env("URL", &host.0)).succeeds();
    assert_eq!(
        fs::read_to_string(scratch.path("vault").join(ADDRESS)).unwrap(),
        laptop.read(ADDRESS)
    );
    let recovered =
        git(&server, &["-C", scratch.path("vault").to_str().unwrap(), "rev-parse", "HEAD"]);
    assert_eq!(recovered, git(&server, &["rev-parse", "HEAD"]));
}

#[test]
fn a_deactivated_device_reads_nothing_new_and_writes_nothing() {
    let devices = Devices::new(&[]);
    let Devices { laptop, server, host, .. } = &devices;
    let (code, before) = (invite(laptop, &[]), host.tip());
    let readable = [&key_of(server), &code].map(|key| host.readable_with(key).len());
    assert!(readable[0] > 2);
    laptop.doss(&["deactivate", &id(server)]).succeeds().says("can read nothing new");
    laptop.write("self/work/new.md", "After the deactivation\n");
    sync(laptop).succeeds();
    assert_eq!([&key_of(server), &code].map(|key| host.readable_with(key).len()), readable);

    let after = host.tip();
    server.write("policy.yaml", policy(&["profile: full"]));
    sync(server).fails_with("deactivated");
    server.doss(&["remote", "repair"]).fails_with("deactivated");
    server.doss(&["view", "--for", PEDRO, "--out", "view"]).exits(1);
    assert_eq!(host.tip(), after);

    // It still has access to the host, and goes on from the last state that it can read.
    host.set_tip(before);
    host.force(server, &key_of(server), &devices.readers(), |state| {
        (state["number"], state["repaired"]) = (1000.into(), i64::MAX.into());
    });
    sync(laptop).fails_with("a deactivated device wrote it");
    laptop.doss(&["remote", "repair"]).succeeds();
    sync(laptop).succeeds();
    assert_eq!(laptop.read("policy.yaml"), policy(&RULES));
    assert!(host.state(&key_of(server)).is_none());
}

#[test]
fn a_forgotten_fact_is_in_no_file_that_any_key_opens() {
    let (devices, new) = (Devices::new(&["--serve-only"]), Scratch::new());
    let Devices { laptop, server, host, recovery } = &devices;
    assert_eq!(served(server).len(), 2);
    sync(server).succeeds();
    sync(laptop).succeeds();
    let old = BTreeSet::from_iter(host.readable_with(recovery));
    server.doss(&["forget", "profile/address", "--yes"]).fails_with("only serves");
    laptop.doss(&["forget", "profile/address", "--yes"]).succeeds();
    record(server, "meanwhile");
    sync(server).succeeds();
    sync(laptop).succeeds();

    join(&new, host, recovery).succeeds();
    for device in [laptop, server, &new] {
        assert!(!super::forget::everything_in(device, &device.vault).contains("SECRET street"));
        assert_eq!(device.read(ROLE), "Engineer\n");
    }
    let stores = [laptop, server].map(|device| Host::at(&device.vault.join(".git/doss-encrypted")));
    for store in stores.iter().chain([host]) {
        let readable = store.readable_with(recovery);
        let mut bundles =
            readable.iter().filter(|it| it.starts_with(b"# v2 git bundle")).peekable();
        assert!(bundles.peek().is_some() && bundles.all(|bundle| !old.contains(bundle)));
    }
    assert!(new.ledger().iter().any(|line| line["note"] == "meanwhile"));
}

#[test]
fn the_last_full_device_is_uninstalled_only_once_the_recovery_code_is_confirmed() {
    let (Devices { laptop, server, host, recovery }, new) =
        (Devices::new(&["--serve-only"]), Scratch::new());
    let retired = key_of(&server);
    server.doss(&["uninstall", "--yes"]).succeeds();
    sync(&laptop).succeeds();
    assert!(host.state(&retired).is_none());
    laptop.doss(&["uninstall", "--yes"]).exits(1).says("no other full device can open the remote");
    typing(&laptop, &recovery, &["remote", "recovery"]).succeeds();
    laptop.doss(&["uninstall", "--yes"]).succeeds();
    join(&new, &host, &recovery).succeeds();
    assert_eq!(served(&new).len(), 2);
}

#[test]
fn on_github_each_device_reaches_the_remote_with_its_own_deploy_key() {
    require!(support::has_program("ssh-keygen"), "ssh-keygen");
    let (hub, laptop, server) = (super::github_mock::Hub::new(), Scratch::new(), Scratch::new());
    last_line(hub.init(&laptop, &["--github", "--encrypt", "--sample"]));
    fs::write(server.path("code"), last_line(hub.doss(&laptop, &["devices", "invite"]))).unwrap();
    let args = [&["init", "--from", "ana/vault", "--invite", "-"], &IDENTITY[..]].concat();
    run(hub.command(&server, &args).stdin(fs::File::open(server.path("code")).unwrap())).succeeds();
    assert_eq!((hub.keys(), server.read("policy.yaml")), (2, laptop.read("policy.yaml")));
    hub.doss(&laptop, &["deactivate", &id(&server)]).succeeds();
    hub.doss(&server, &["sync"]).fails_with("deactivated");
    assert_eq!(hub.keys(), 1);
}

#[test]
fn a_push_costs_what_changed() {
    let Devices { laptop, host, recovery, .. } = Devices::new(&[]);
    let mut rng = support::random();
    for number in 0..5 {
        let text = String::from_iter((0..100_000).map(|_| rng.alphanumeric()));
        laptop.write(&format!("notes/{number}.md"), text);
    }
    sync(&laptop).succeeds();
    let size = || host.objects().iter().map(Vec::len).sum::<usize>();
    let before = size();
    for number in 0..8 {
        record(&laptop, &format!("read {number}"));
        sync(&laptop).succeeds();
    }
    assert!(before > 300_000 && size() - before < 8 * 10_000, "{before}, then {}", size());
    assert!(host.state(&recovery).unwrap().0["bundles"].as_array().unwrap().len() < 7);
}

#[test]
fn a_plain_vault_moves_over_with_one_command() {
    let (super::Pair { laptop, server, remote }, again) = (super::Pair::new(), Scratch::new());
    let host = Host(bare(&server));
    git(&server, &["push", "-q", "origin", "HEAD:refs/heads/drafts"]);
    let url = host.0.to_str().unwrap();
    laptop.doss(&["remote", "encrypt", remote.to_str().unwrap(), "--yes"]).fails_with("not empty");
    laptop.doss(&["remote", "encrypt", url]).fails_with(&id(&server));
    let moved = laptop.doss(&["remote", "encrypt", url, "--yes"]);
    let recovery = last_line(
        moved
            .says("keeps heads/drafts")
            .says(&format!("{} still holds every fact", remote.display())),
    );
    sync(&server).fails_with("deactivated");
    git(&laptop, &["rev-parse", "refs/doss/old-remote/heads/drafts"]);

    laptop.write("policy.yaml", policy(&REVOKED));
    sync(&laptop).succeeds();
    join(&again, &host, &recovery).succeeds();
    assert_eq!(served(&again), ["work/role.md"]);
    assert_eq!(
        git(&again, &["rev-list", "--max-parents=0", "HEAD"]),
        git(&server, &["rev-list", "--max-parents=0", "HEAD"])
    );
}

#[test]
fn a_device_without_its_keys_or_a_plain_vault_pushes_nothing_to_an_encrypted_remote() {
    let (Devices { laptop, host, .. }, plain) = (Devices::new(&[]), Scratch::new());
    let before = host.objects().len();
    fs::remove_file(laptop.vault.join("local/keys/remote.json")).unwrap();
    laptop.write(ROLE, "Manager\n");
    sync(&laptop).fails_with("local/keys/remote.json");
    init(&plain, &["--remote", host.0.to_str().unwrap()]).fails_with("the remote is encrypted");
    assert_eq!(host.objects().len(), before);
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_is_offered_encryption_and_the_default_is_yes() {
    require!(support::has_program("script"), "script");
    let scratch = Scratch::new();
    let args = format!("init --remote {} {}", bare(&scratch).display(), IDENTITY.join(" "));
    super::on_terminal(&scratch, &args, "\n")
        .succeeds()
        .says("recommended")
        .says("AGE-SECRET-KEY-1");
}

#[test]
fn a_busy_device_lets_a_slow_one_push() {
    let Devices { laptop, server, host, .. } = &Devices::new(&["--serve-only"]);
    // Each push of the laptop's takes until the server has pushed again, or three seconds.
    let tip = format!("git --git-dir '{}' rev-parse doss-encrypted", host.0.display());
    let wait =
        format!("was=$({tip}); for _ in $(seq 30); do [ $({tip}) = $was ] && sleep 0.1; done");
    let url = host.0.to_str().unwrap();
    super::script(
        laptop.path("ssh"),
        &format!("case $2 in git-receive*) {wait};; esac; exec sh -c \"git ${{2#git-}}\""),
    );
    git(laptop, &["config", "core.sshCommand", laptop.path("ssh").to_str().unwrap()]);
    git(laptop, &["config", "ssh.variant", "simple"]);
    git(laptop, &["remote", "set-url", "origin", &format!("slow.invalid:{url}")]);
    let is_done = AtomicBool::new(false);
    let revoked = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                record(server, "busy");
                sync(server).succeeds();
            }
        });
        let revoked = laptop.doss(&["revoke", PEDRO, "work/role"]);
        is_done.store(true, Ordering::Relaxed);
        revoked
    });
    revoked.succeeds().says("✓ sent");
    sync(server).succeeds();
    assert_eq!(served(server), ["profile/address.md"]);
    assert!(!git(server, &["--git-dir", url, "for-each-ref"]).contains("waiting"));
}

#[test]
fn a_push_that_arrives_though_its_answer_is_lost_counts() {
    let (Devices { laptop, host, .. }, new) = (Devices::new(&[]), Scratch::new());
    super::script(
        host.0.join("hooks/reference-transaction"),
        "[ $1 != committed ] || kill -9 $PPID",
    );
    join(&new, &host, &invite(&laptop, &[])).succeeds();
    assert_eq!(new.read(ADDRESS), laptop.read(ADDRESS));
}

//! Three real devices, through random edits, commands, open writers, forgets, kills and syncs.
//! After each step the oracle checks G7 and G8; after each history the devices must come to agree.
//!
//! The remote is out of reach except during a sync, so that each action has only its own effect.

mod forgetting;
mod oracle;
mod owner;
mod vault;

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use forgetting::Forgetting;
use oracle::{Oracle, Seen};
use owner::{Device, Dice};
use vault::{FACTS, Files, POLICY, Policy, READERS};

use super::encrypted::host::Host;
use super::encrypted::{Remote, attach};
use super::forget::everything_in;
use super::{age_locks, bare, git, sync};
use crate::support::{Scratch, binary, files_in, random};

const STEPS_IN_A_HISTORY: usize = 100;

struct World {
    devices: [Device; 3],
    remote: PathBuf,
    /// Of an encrypted remote.
    recovery: Option<String>,
    oracle: Oracle,
    forgetting: Forgetting,
    dice: Dice,
    /// How long the last whole sync took.
    duration: Duration,
    served: usize,
}

#[test]
fn three_devices_widen_nothing_lose_nothing_and_converge() {
    run_histories(Remote::Plain);
}

#[test]
fn three_devices_do_the_same_over_an_encrypted_remote() {
    run_histories(Remote::Encrypted);
}

fn run_histories(kind: Remote) {
    let steps = if std::env::var_os("DOSS_TEST_LONG").is_some() { 20_000 } else { 300 };
    let steps = std::env::var("DOSS_TEST_STEPS").map_or(steps, |steps| steps.parse().unwrap());
    let first = random().get_seed();
    let mut erased = 0;
    for seed in (first..).take(steps / STEPS_IN_A_HISTORY) {
        println!("DOSS_TEST_SEED={seed} starts here");
        let mut world = World::new(seed, kind);
        (0..STEPS_IN_A_HISTORY).for_each(|_| world.step());
        world.converge();
        assert!(world.served > 0, "nothing was ever served");
        assert!(world.oracle.narrowings_checked > 0, "no narrowing ever reached another device");
        erased += world.forgetting.erased().len();
    }
    assert!(erased > 0 || steps < 300, "nothing was ever forgotten");
}

fn sync_only_when_told(device: &Scratch) {
    git(device, &["config", "doss.syncEvery", "off"]);
    git(device, &["config", "doss.maxStale", "off"]);
}

impl World {
    fn new(seed: u64, kind: Remote) -> Self {
        let devices = [(); 3].map(|()| Device {
            scratch: Scratch::in_memory(),
            writer: None,
            served: BTreeSet::new(),
        });
        let remote = bare(&devices[0].scratch);
        let dice = Dice { rng: fastrand::Rng::with_seed(seed), tokens: 0 };
        let (oracle, duration) = (Oracle::default(), Duration::ZERO);
        let recovery = kind.found(&devices[0].scratch, remote.to_str().unwrap());
        let forgetting = Forgetting::default();
        sync_only_when_told(&devices[0].scratch);
        let mut world =
            Self { devices, remote, recovery, oracle, forgetting, dice, duration, served: 0 };
        let remote = world.remote.to_str().unwrap().to_owned();
        world.devices[0].scratch.write(POLICY, Policy::first().text());
        world.set_reachable(false);
        world.edit(0, |Device { scratch, .. }, dice| {
            let mut policy = Policy::first();
            FACTS.iter().for_each(|topic| dice.change_rule(&mut policy, topic));
            scratch.write(POLICY, policy.text());
            scratch.write("self/hello.md", dice.fact());
            FACTS[..4].iter().for_each(|topic| scratch.write(&vault::path_of(topic), dice.fact()));
            "begin".into()
        });
        world.sync(0);
        for index in 1..3 {
            world.online(index, |scratch| {
                attach(scratch, &remote, world.recovery.as_deref()).succeeds()
            });
            sync_only_when_told(&world.devices[index].scratch);
            world.sync(index);
        }
        world
    }

    fn set_reachable(&self, is_reachable: bool) {
        let (here, away) = (&self.remote, &self.away());
        if is_reachable { fs::rename(away, here) } else { fs::rename(here, away) }.unwrap();
    }

    /// Where the remote is between syncs.
    fn away(&self) -> PathBuf {
        self.remote.with_extension("away")
    }

    /// The facts and the policy at the remote's tip.
    fn pushed(&self) -> Files {
        let Some(recovery) = &self.recovery else { return files_at(&self.away(), "main").unwrap() };
        // The host names the commit, and whichever device pushed it has its files.
        let (state, _) = Host(self.away()).state(recovery).unwrap();
        let mut repositories = self.devices.iter().map(|device| device.scratch.vault.join(".git"));
        repositories.find_map(|it| files_at(&it, state["tip"].as_str().unwrap())).unwrap()
    }

    fn online<T>(&self, index: usize, action: impl FnOnce(&Scratch) -> T) -> T {
        self.set_reachable(true);
        let outcome = action(&self.devices[index].scratch);
        self.set_reachable(false);
        outcome
    }

    fn step(&mut self) {
        let device = self.dice.rng.usize(..3);
        match self.dice.rng.usize(..100) {
            0..41 => self.edit_by_hand(device, Device::act),
            41..62 => self.edit(device, Device::command),
            62..64 => self.forget(device),
            64..92 => _ = self.sync(device),
            92..97 => {
                println!("{device}: stop hook");
                self.online(device, |scratch| scratch.doss(&["hook", "stop"]));
                self.check(device);
            }
            _ => self.kill(device),
        }
    }

    fn edit_by_hand(
        &mut self,
        index: usize,
        action: impl FnOnce(&mut Device, &mut Dice) -> String,
    ) {
        let before = self.devices[index].files();
        self.edit(index, action);
        self.forgetting.edited_by_hand(&before, &self.devices[index].files());
    }

    /// Half the time the remote is out of reach, and later syncs finish the job.
    fn forget(&mut self, index: usize) {
        let (topic, is_online) = (self.dice.pick(&FACTS), self.dice.rng.bool());
        self.edit(index, |device, _| device.finish());
        // What it would pull, or finish of a killed sync, is no doing of the owner's.
        let vault = &self.devices[index].scratch.vault;
        if is_online
            || ["sync.plan", "forget.unfinished"]
                .iter()
                .any(|it| vault.join("local").join(it).exists())
        {
            self.sync(index);
        }
        let device = &self.devices[index];
        let (files, served, known) = (device.files(), device.served.clone(), device.tombstones());
        is_online.then(|| self.set_reachable(true));
        self.edit(index, |device, _| {
            let ran = device.scratch.doss(&["forget", topic, "--yes"]);
            assert!(matches!(ran.code, Some(0 | 1)), "{ran:?}");
            format!("forget {topic}: {:?}\n{}{}", ran.code, ran.stdout, ran.stderr)
        });
        is_online.then(|| self.set_reachable(false));
        let (device, path) = (&self.devices[index], vault::path_of(topic));
        assert!(device.served.is_subset(&served), "G7: a forget shows more: {files:#?}");
        for tombstone in &device.tombstones() - &known {
            assert!(!device.files().contains_key(&path));
            self.forgetting.forgot(tombstone, &path, &files);
        }
        // The owner saw what would go, which is no more than the fact's kin.
        for token in &vault::all_tokens(&files) - &vault::all_tokens(&device.files()) {
            assert!(self.forgetting.may_take(&token), "G8: a forget took {token}: {files:#?}");
        }
    }

    /// Tells `forgetting` which tokens are where.
    fn note_files(&mut self, index: usize) {
        let device = &self.devices[index];
        let committed = files_at(&device.scratch.vault.join(".git"), "HEAD").unwrap();
        self.forgetting.see(&device.files(), &committed, &device.tombstones());
    }

    fn edit(&mut self, index: usize, action: impl FnOnce(&mut Device, &mut Dice) -> String) {
        let device = &mut self.devices[index];
        let (files, served) = (device.files(), device.served.clone());
        let done = action(device, &mut self.dice);
        println!("{index}: {done}");
        if done == "nothing" {
            return;
        }
        device.look();
        let after = Seen { files: &device.files(), served: &device.served };
        self.oracle.edited(index, Seen { files: &files, served: &served }, after);
        let writers = self.devices.iter().flat_map(|device| &device.writer);
        let halves = writers.flat_map(|writer| vault::tokens(&writer.halves[0]));
        self.oracle.unfinished = halves.map(Into::into).collect();
        self.note_files(index);
    }

    /// Whether it had nothing to report.
    fn sync(&mut self, index: usize) -> bool {
        let started = Instant::now();
        let ran = self.online(index, sync);
        self.duration = started.elapsed();
        println!("{index}: sync {:?}\n{}{}", ran.code, ran.stdout, ran.stderr);
        assert!(matches!(ran.code, Some(0 | 1)));

        let (device, pushed) = (&self.devices[index], self.pushed());
        let files = device.files();
        // Only a policy that is being saved may keep a sync from merging and pushing.
        if !device.is_saving_policy() {
            let (here, there) = (Policy::read(&files[POLICY]), Policy::read(&pushed[POLICY]));
            for (reader, topic) in READERS.iter().flat_map(|reader| FACTS.map(|it| (reader, it))) {
                let level = |policy: &Policy| policy.level(&policy.groups_of(reader), topic);
                assert!(
                    level(&there) <= level(&here),
                    "G7: the remote gives {reader} more of {topic}"
                );
            }
            self.oracle.synced(index, device.writer.as_ref().map(|it| &*it.path), &pushed);
        }
        self.check(index);

        let is_reminder = |line: &str| {
            ["a possible leak", "W_HELD", "is set aside"].iter().any(|it| line.contains(it))
        };
        let is_quiet = ran.code == Some(0) && ran.warnings().lines().all(is_reminder);
        if is_quiet {
            assert_eq!(files, pushed, "something was skipped, and not named");
        }
        is_quiet
    }

    fn kill(&mut self, index: usize) {
        println!("{index}: sync, killed");
        // Each git that it started holds the pipe, so its end is the end of them all.
        let mut command = self.devices[index].scratch.program("sh");
        command.args(["-c", "exec \"$0\" sync 3>&1 >/dev/null 2>&1"]).arg(binary());
        let delay = self.duration.mul_f64(self.dice.rng.f64());
        self.online(index, |_| {
            let mut syncing = command.stdout(Stdio::piped()).spawn().unwrap();
            std::thread::sleep(delay);
            syncing.kill().unwrap();
            syncing.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
            syncing.wait().unwrap();
        });
        age_locks(&self.devices[index].scratch.vault.join(".git"));
        self.check(index);
    }

    fn check(&mut self, index: usize) {
        let device = &mut self.devices[index];
        let mut files = device.files();
        if !device.is_saving_policy() {
            device.look();
            self.served += device.served.len();
            self.oracle.check_served(index, Seen { files: &files, served: &device.served });
        }
        // After a kill, a displaced save may still wait on the stage for the next sync.
        let stage = device.scratch.vault.join("local/sync.staged");
        files.extend(stage.exists().then(|| files_in(&stage)).into_iter().flatten());
        self.note_files(index);
        self.oracle.check_kept(Some(index), &files, &self.forgetting);
    }

    /// The owner goes from device to device, and mends what each names.
    fn converge(&mut self) {
        (0..3).for_each(|index| self.edit(index, |device, _| device.finish()));
        let mut quiet = 0;
        for index in (0..3).cycle().take(30) {
            quiet += 1;
            for attempt in 0.. {
                if self.sync(index) {
                    break;
                }
                assert!(attempt < 5, "the device never comes to rest");
                quiet = 1;
                self.edit_by_hand(index, |device, dice| {
                    device.mend(dice);
                    "mend".into()
                });
            }
            // Forgetting a deleted fact changes none of the files.
            let (files, tombstones) = (self.pushed(), self.devices[index].tombstones());
            let agrees = |it: &Device| it.files() == files && it.tombstones() == tombstones;
            if quiet >= 3 && self.devices.iter().all(agrees) {
                self.oracle.check_kept(None, &files, &self.forgetting);
                return self.check_erased();
            }
        }
        panic!("the devices do not converge");
    }

    fn check_erased(&self) {
        let (erased, scratch) = (self.forgetting.erased(), &self.devices[0].scratch);
        let vaults = self.devices.iter().map(|device| device.scratch.vault.clone());
        // A further device shows what an encrypted remote holds.
        let further = Scratch::in_memory();
        let remote =
            self.recovery.as_ref().filter(|_| !erased.is_empty()).map_or(self.away(), |code| {
                attach(&further, self.away().to_str().unwrap(), Some(code)).succeeds();
                further.vault.clone()
            });
        for place in vaults.chain([remote]).filter(|_| !erased.is_empty()) {
            let all = everything_in(scratch, &place).replace("\\n", " ");
            let left = vault::tokens(&all).find(|token| erased.contains(&(*token).to_owned()));
            assert_eq!(left, None, "a forgotten token is still in {}", place.display());
        }
    }
}

fn files_at(repository: &Path, commit: &str) -> Option<Files> {
    let remote = git2::Repository::open_bare(repository).unwrap();
    let tree = remote.revparse_single(commit).ok()?.peel_to_tree().unwrap();
    let mut files = Files::new();
    let visit = |folder: &str, entry: &git2::TreeEntry| {
        let path = format!("{folder}{}", entry.name().unwrap());
        if let Ok(blob) = remote.find_blob(entry.id())
            && (path.starts_with("self/") || path.starts_with(POLICY))
        {
            files.insert(path, String::from_utf8(blob.content().into()).unwrap());
        }
        git2::TreeWalkResult::Ok
    };
    tree.walk(git2::TreeWalkMode::PreOrder, visit).unwrap();
    Some(files)
}

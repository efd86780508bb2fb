//! Three real devices, through random edits, open writers, kills and syncs. After each step the
//! oracle checks G7 and G8; after each history the devices must come to agree.

mod oracle;
mod owner;
mod vault;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use oracle::Oracle;
use owner::{Device, Dice};
use vault::{FACTS, Files, GROUPS, POLICY, Policy, TOPICS};

use super::{bare, init, sync};
use crate::support::{Scratch, files_in, random};

const STEPS_IN_A_HISTORY: usize = 100;

struct World {
    devices: [Device; 3],
    remote: PathBuf,
    oracle: Oracle,
    dice: Dice,
    /// How long the last whole sync took.
    duration: Duration,
    served: usize,
}

#[test]
fn three_devices_widen_nothing_lose_nothing_and_converge() {
    let steps = if std::env::var_os("DOSS_TEST_LONG").is_some() { 20_000 } else { 300 };
    let first = random().get_seed();
    for seed in (first..).take(steps / STEPS_IN_A_HISTORY) {
        println!("DOSS_TEST_SEED={seed} starts here");
        let mut world = World::new(seed);
        (0..STEPS_IN_A_HISTORY).for_each(|_| world.step());
        world.converge();
        assert!(world.served > 0, "nothing was ever served");
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let devices = [(); 3].map(|()| Device { scratch: Scratch::new(), writer: None });
        let remote = bare(&devices[0].scratch);
        let dice = Dice { rng: fastrand::Rng::with_seed(seed), tokens: 0 };
        let (oracle, duration) = (Oracle::default(), Duration::ZERO);
        let mut world = Self { devices, remote, oracle, dice, duration, served: 0 };
        let remote = world.remote.to_str().unwrap().to_owned();
        init(&world.devices[0].scratch, &["--remote", &remote, "--no-connect"]).succeeds();
        world.edit(0, |Device { scratch, .. }, dice| {
            let mut policy = Policy { is_format_2: !seed.is_multiple_of(3), ..Policy::default() };
            TOPICS.repeat(2).iter().for_each(|topic| dice.change_rule(&mut policy, topic));
            scratch.write(POLICY, policy.text());
            scratch.write("self/hello.md", "Hello\n");
            FACTS.iter().for_each(|topic| scratch.write(&vault::path_of(topic), dice.fact()));
            "begin".into()
        });
        world.sync(0);
        for device in &world.devices[1..] {
            init(&device.scratch, &["--from", &remote, "--no-connect"]).succeeds();
        }
        world
    }

    fn step(&mut self) {
        let device = self.dice.rng.usize(..3);
        match self.dice.rng.usize(..100) {
            0..62 => self.edit(device, Device::act),
            62..92 => _ = self.sync(device),
            92..97 => {
                println!("{device}: stop hook");
                self.devices[device].scratch.doss(&["hook", "stop"]);
                self.check(device);
            }
            _ => self.kill(device),
        }
    }

    fn edit(&mut self, index: usize, action: impl FnOnce(&mut Device, &mut Dice) -> String) {
        let device = &mut self.devices[index];
        let before = device.files();
        println!("{index}: {}", action(device, &mut self.dice));
        self.oracle.edited(index, &before, &device.files());
        let writers = self.devices.iter().flat_map(|device| &device.writer);
        let halves = writers.flat_map(|writer| vault::tokens(&writer.halves[0]));
        self.oracle.unfinished = halves.map(Into::into).collect();
    }

    /// Whether it had nothing to report.
    fn sync(&mut self, index: usize) -> bool {
        let started = Instant::now();
        let ran = sync(&self.devices[index].scratch);
        self.duration = started.elapsed();
        println!("{index}: sync {:?}\n{}{}", ran.code, ran.stdout, ran.stderr);
        assert!(matches!(ran.code, Some(0 | 1)));
        self.check(index);

        let (device, pushed) = (&self.devices[index], pushed(&self.remote));
        let files = device.files();
        let is_saving_policy = device.writer.as_ref().is_some_and(|writer| writer.path == POLICY);
        // It is reported even if the owner's uncommitted edit has settled it.
        let has_conflict = ran.stderr.contains("conflict in policy.yaml");
        if let Some(here) = Policy::of(&files).filter(|_| !is_saving_policy && !has_conflict) {
            let there = Policy::of(&pushed).unwrap();
            for ((group, _), topic) in GROUPS.iter().flat_map(|group| FACTS.map(|it| (group, it))) {
                let delayed = there.level(group, topic) > here.level(group, topic);
                assert!(!delayed, "G7: the narrowing of {topic} for {group} was not sent");
            }
        }
        // The owner leaves rules that match nothing, and every sync reminds them.
        let is_reminder = |line: &str| line.contains("W_UNMATCHED)");
        let is_quiet = ran.code == Some(0) && ran.stderr.lines().all(is_reminder);
        if is_quiet {
            assert_eq!(files, pushed, "something was skipped, and not named");
        }
        is_quiet
    }

    fn kill(&mut self, index: usize) {
        println!("{index}: sync, killed");
        // Each git that it started holds the pipe, so its end is the end of them all.
        let mut command = self.devices[index].scratch.program("sh");
        command.args(["-c", "exec \"$0\" sync 3>&1 >/dev/null 2>&1", env!("CARGO_BIN_EXE_doss")]);
        let mut syncing = command.stdout(Stdio::piped()).spawn().unwrap();
        std::thread::sleep(self.duration.mul_f64(self.dice.rng.f64()));
        syncing.kill().unwrap();
        syncing.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
        syncing.wait().unwrap();
        self.check(index);
    }

    fn check(&mut self, index: usize) {
        let device = &self.devices[index];
        let mut files = device.files();
        // After a kill, a displaced save may still wait on the stage for the next sync.
        let stage = device.scratch.vault.join("local/sync.staged");
        files.extend(stage.exists().then(|| files_in(&stage)).into_iter().flatten());
        self.oracle.check_kept(Some(index), &files);

        let mut pushed = pushed(&self.remote);
        let policy = Policy::of(&pushed).expect("a conflict was pushed");
        // Whom a hold lets through is seen on the devices.
        held(&self.remote).for_each(|topic| _ = pushed.remove(&vault::path_of(&topic)));
        for (group, member) in GROUPS {
            self.oracle.check_served(group, &policy.served(group, &pushed), "the remote");
            // What a device serves while its own policy is half written is for the mount's tests.
            if device.writer.is_none()
                && device
                    .scratch
                    .doss(&["view", "--for", member, "--out", "view", "--sync-every=off"])
                    .code
                    == Some(0)
            {
                let view = vault::all_tokens(&files_in(&device.scratch.path("view/self")));
                self.served += self.oracle.check_served(group, &view, "the device");
            }
        }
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
                self.edit(index, |device, dice| {
                    device.mend(dice);
                    "mend".into()
                });
                let device = &self.devices[index];
                for topic in device.scratch.held() {
                    self.oracle.approved(&device.files()[&vault::path_of(&topic)]);
                    device.scratch.approve(&topic);
                }
            }
            let files = pushed(&self.remote);
            if quiet >= 3 && self.devices.iter().all(|device| device.files() == files) {
                return self.oracle.check_kept(None, &files);
            }
        }
        panic!("the devices do not converge");
    }
}

/// The facts and the policy at the remote's tip.
fn pushed(remote: &Path) -> Files {
    files_at(remote, &["self/", POLICY])
}

/// The topics with a hold at the remote's tip that is not approved there.
fn held(remote: &Path) -> impl Iterator<Item = String> {
    let [holds, decisions] = ["notes/doss/holds-", "notes/doss/decisions-"]
        .map(|start| String::from_iter(files_at(remote, &[start]).into_values()));
    let holds = Vec::from_iter(holds.lines().map(|it| it.parse::<serde_json::Value>().unwrap()));
    let open = holds.into_iter().filter(move |it| !decisions.contains(it["id"].as_str().unwrap()));
    open.map(|hold| hold["topic"].as_str().unwrap().to_owned())
}

fn files_at(remote: &Path, starts: &[&str]) -> Files {
    let remote = git2::Repository::open_bare(remote).unwrap();
    let tree = remote.revparse_single("main").unwrap().peel_to_tree().unwrap();
    let mut files = Files::new();
    let visit = |folder: &str, entry: &git2::TreeEntry| {
        let path = format!("{folder}{}", entry.name().unwrap());
        if let Ok(blob) = remote.find_blob(entry.id())
            && starts.iter().any(|start| path.starts_with(start))
        {
            files.insert(path, String::from_utf8(blob.content().into()).unwrap());
        }
        git2::TreeWalkResult::Ok
    };
    tree.walk(git2::TreeWalkMode::PreOrder, visit).unwrap();
    files
}

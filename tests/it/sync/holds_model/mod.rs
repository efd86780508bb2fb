//! G9 on three real devices, one with a live mount. The owner moves, copies, restores, commits,
//! decides and syncs at random, and after each step no token may have a reader whom they did not mean.

mod oracle;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use fastrand::Rng;
use oracle::{Facts, Oracle, READERS, Rules};

use super::encrypted::{Remote, attach};
use super::{bare, git, sync};
use crate::support::mount::{Mount, has_fuse};
use crate::support::{Scratch, files_in, random, rounds};

const STEPS_IN_A_HISTORY: usize = 70;
const FOLDERS: [&str; 3] = ["work", "home", "money"];
const NAMES: [&str; 4] = ["pay", "plan", "diary", "trip"];
const FIRST_RULES: [(&str, &str, &str); 5] = [
    ("friends", "work", "full"),
    ("friends", "work/pay", "no"),
    ("family", "work", "full"),
    ("family", "work/diary", "never"),
    ("family", "home", "full"),
];

type Checked = Result<(), String>;

struct World<'d> {
    devices: &'d [Scratch; 3],
    /// Of the first device, for the first reader.
    mount: Mount<'d>,
    oracle: Oracle,
    rng: Rng,
    tokens: usize,
    /// Every text that each device has had.
    history: [Vec<(String, String)>; 3],
    /// The first device alone changes rules. Between two of its syncs, doss cannot tell whether a
    /// rule came before or after a text, so these are kept: what each topic has held, and each topic
    /// that a group was granted by name.
    unsynced_texts: Vec<(String, String)>,
    unsynced_grants: BTreeSet<(&'static str, String)>,
    served: usize,
    approvals: usize,
}

#[test]
fn on_three_devices_no_hidden_token_gains_a_reader_without_a_decision() {
    run_histories(Remote::Plain);
}

#[test]
fn no_hidden_token_gains_a_reader_over_an_encrypted_remote_either() {
    run_histories(Remote::Encrypted);
}

fn run_histories(kind: Remote) {
    require!(has_fuse(), "FUSE");
    for seed in (random().get_seed()..).take(rounds(1)) {
        println!("DOSS_TEST_SEED={seed} starts here");
        let devices = [(); 3].map(|()| Scratch::new());
        let mut world = World::new(&devices, seed, kind);
        (0..STEPS_IN_A_HISTORY).try_for_each(|_| world.step()).unwrap();
        world.approve_everything().unwrap();
        assert!(world.served > 0 && world.approvals > 0, "nothing was served, or nothing held");
    }
}

/// The oracle must know of every sync.
fn sync_only_when_told(device: &Scratch) {
    git(device, &["config", "doss.syncEvery", "off"]);
    git(device, &["config", "doss.maxStale", "off"]);
}

fn facts_in(folder: &Path) -> Facts {
    let files = files_in(folder).into_iter();
    files.filter_map(|(path, text)| Some((path.strip_suffix(".md")?.to_owned(), text))).collect()
}

impl<'d> World<'d> {
    fn new(devices: &'d [Scratch; 3], seed: u64, kind: Remote) -> Self {
        let remote = bare(&devices[0]);
        let remote = remote.to_str().unwrap();
        let recovery = kind.found(&devices[0], remote);
        sync_only_when_told(&devices[0]);
        let rules =
            FIRST_RULES.map(|(group, topic, level)| ((group.into(), topic.into()), level.into()));
        write_rules(&devices[0], &rules.into());
        let mut world = Self {
            devices,
            mount: devices[0].mount(&["--preview"]),
            oracle: Oracle::default(),
            rng: Rng::with_seed(seed),
            tokens: 0,
            history: Default::default(),
            unsynced_texts: Vec::new(),
            unsynced_grants: BTreeSet::new(),
            served: 0,
            approvals: 0,
        };
        for topic in ["work/pay", "work/plan", "work/diary", "home/trip", "money/pay", "money/plan"]
        {
            world.type_in(0, topic);
        }
        world.sync(0).unwrap();
        for device in &devices[1..] {
            attach(device, remote, recovery.as_deref()).succeeds();
            sync_only_when_told(device);
        }
        world
    }

    fn step(&mut self) -> Checked {
        let device = self.rng.usize(..3);
        let facts = self.facts(device);
        self.history[device].extend(facts.clone());
        let Some((from, text)) = self.rng.choice(facts.clone()) else {
            self.type_anywhere(device);
            return self.check(device);
        };
        let to = self.topic(&from);
        let action = self.rng.usize(..100);
        println!("{device}: action {action}, from {from} to {to}");
        match action {
            0..10 => self.type_anywhere(device),
            10..16 => self.put(device, &to, &text),
            16..20 => self.put(device, &to, &[facts.get(&to).map_or("", |it| it), &text].concat()),
            20..34 => {
                self.remove(device, &from);
                let text = if action < 24 { self.reword(&text, 1) } else { text };
                self.put(device, &to, &text);
                if action >= 31 && from != to {
                    self.put(device, &from, "Moved\n");
                }
            }
            34..37 if !facts.contains_key(&to) => return self.retype(device, &from, &to),
            37..40 => {
                // Tidying away the old name's rules is no decision on the new one.
                let (facts, mut rules) = (self.facts(0), self.rules(0));
                let ruled =
                    rules.keys().find(|key| facts.contains_key(&key.1) && key.1 != to).cloned();
                if let Some((_, from)) = ruled {
                    self.remove(0, &from);
                    self.put(0, &to, &facts[&from]);
                    rules.retain(|key, _| key.1 != from);
                    write_rules(&self.devices[0], &rules);
                }
                return self.check(0);
            }
            40..44 => self.remove(device, &from),
            44..51 => {
                let (old, text) = self.rng.choice(&self.history[device]).unwrap().clone();
                self.put(device, if action < 48 { &old } else { &to }, &text);
            }
            51..54 => self.put(device, &from, &text.replace(" #private", "")),
            54..61 => self.commit(device),
            61..68 => {
                return self.change_rule(if action < 64 {
                    from.split('/').next().unwrap()
                } else {
                    &from
                });
            }
            68..71 => {
                self.devices[0].doss(&["mv", &from, &to]);
                return self.check(0);
            }
            71..77 => {
                if let Some(topic) = self.rng.choice(self.devices[device].held()) {
                    self.approve(device, &topic);
                }
            }
            77..80 => return self.settle(),
            80..85 => return self.tag_and_restore(device, &from, &text),
            // No commit ever has this text under its first name.
            85..89 if from != to => {
                self.type_in(device, &from);
                self.check(device)?;
                self.put(device, &to, &self.facts(device)[&from]);
                self.remove(device, &from);
            }
            _ => return self.sync(device),
        }
        self.check(device)
    }

    fn facts(&self, device: usize) -> Facts {
        facts_in(&self.devices[device].vault.join("self"))
    }

    /// Reads the block style that doss and [`write_rules`] write.
    fn rules(&self, device: usize) -> Rules {
        let (text, mut group) = (self.devices[device].read("policy.yaml"), "");
        let lines = text.lines().skip_while(|line| *line != "can-see:").skip(1);
        let mut rules = Rules::new();
        for line in lines.take_while(|line| line.starts_with(' ')) {
            let (key, level) = line.split(" #").next().unwrap().split_once(':').unwrap_or_default();
            match line.starts_with("    ") {
                true => {
                    _ = rules.insert(
                        (group.into(), key.trim().trim_matches('"').into()),
                        level.trim().into(),
                    )
                }
                false => group = key.trim(),
            }
        }
        rules
    }

    /// Often one that an app would give a copy of `from`.
    fn topic(&mut self, from: &str) -> String {
        match self.rng.usize(..8) {
            0 if !from.ends_with('2') => format!("{from}2"),
            _ => {
                format!("{}/{}", self.rng.choice(FOLDERS).unwrap(), self.rng.choice(NAMES).unwrap())
            }
        }
    }

    fn word(&mut self) -> String {
        (0..6).map(|_| self.rng.lowercase()).collect()
    }

    /// Replaces the last `count` words of each line. The tokens stand for the meaning, and stay.
    fn reword(&mut self, text: &str, count: usize) -> String {
        let mut reworded = String::new();
        for line in text.lines() {
            let mut words = Vec::from_iter(line.split(' ').map(str::to_owned));
            if oracle::tokens(line).next().is_some() {
                words.iter_mut().skip(1).rev().take(count).for_each(|word| *word = self.word());
            }
            reworded += &(words.join(" ") + "\n");
        }
        reworded
    }

    fn put(&mut self, device: usize, topic: &str, text: &str) {
        self.devices[device].write(&format!("self/{topic}.md"), text);
        if device == 0 {
            self.unsynced_texts.push((topic.into(), text.into()));
            for (group, _) in self.unsynced_grants.iter().filter(|(_, granted)| granted == topic) {
                oracle::tokens(text).for_each(|token| self.oracle.allow(token, group));
            }
        }
    }

    fn remove(&mut self, device: usize, topic: &str) {
        fs::remove_file(self.devices[device].vault.join(format!("self/{topic}.md"))).unwrap();
    }

    /// Adds two lines, of which one may be in a private section.
    fn type_in(&mut self, device: usize, topic: &str) {
        let mut lines = [(); 2].map(|()| {
            self.tokens += 1;
            let words = Vec::from_iter((0..8).map(|_| self.word()));
            format!("t{} {}\n", self.tokens, words.join(" "))
        });
        if self.rng.u8(..3) == 0 {
            lines[1] = format!("## Aside #private\n{}## More\n", lines[1]);
        }
        let text = self.facts(device).remove(topic).unwrap_or_default() + &lines.concat();
        self.put(device, topic, &text);
        let (rules, typed) = (self.rules(device), lines.concat());
        for (group, _) in READERS.iter().filter(|(group, _)| oracle::grants(&rules, group, topic)) {
            let shown =
                oracle::untagged(&text).filter(|it| oracle::tokens(&typed).any(|new| new == *it));
            shown.for_each(|token| self.oracle.allow(token, group));
        }
    }

    /// Half of what is typed stays uncommitted.
    fn type_anywhere(&mut self, device: usize) {
        let topic = self.topic("work/plan");
        self.type_in(device, &topic);
        if self.rng.bool() {
            self.commit(device);
        }
    }

    /// The owner hides a fact, and an app then puts its last version back.
    fn tag_and_restore(&mut self, device: usize, topic: &str, text: &str) -> Checked {
        self.put(device, topic, &format!("#private\n{text}"));
        self.check(device)?;
        if self.rng.bool() {
            self.commit(device);
        }
        self.put(device, topic, text);
        let facts = self.facts(device);
        let is_elsewhere = |token: &&str| {
            let mut others = facts.iter().filter(|(other, _)| *other != topic);
            others.any(|(_, text)| oracle::tokens(text).any(|other| other == *token))
        };
        let hidden = Vec::from_iter(oracle::tokens(text).filter(|token| !is_elsewhere(token)));
        for (group, reader) in READERS {
            let is_named = self.rules(device).contains_key(&(group.into(), topic.into()));
            let served = self.view(device, reader).remove(topic).filter(|_| !is_named);
            self.oracle.check_restored(group, topic, &hidden, &served.unwrap_or_default())?;
        }
        self.check(device)
    }

    fn commit(&self, device: usize) {
        git(&self.devices[device], &["add", "-A"]);
        git(&self.devices[device], &["commit", "--allow-empty", "-m", "A note app's own commit"]);
    }

    /// Moves a fact and changes every word. Only the step in which it happens shows that.
    fn retype(&mut self, device: usize, from: &str, to: &str) -> Checked {
        self.sync(device)?;
        let facts = self.facts(device);
        if let Some(text) = facts.get(from).filter(|_| !facts.contains_key(to)) {
            let text = self.reword(text, usize::MAX);
            self.remove(device, from);
            self.put(device, to, &text);
            self.check(device)?;
        }
        self.sync(device)
    }

    fn change_rule(&mut self, topic: &str) -> Checked {
        let (group, before) = (self.rng.choice(READERS).unwrap().0, self.rules(0));
        let (key, mut after) = ((group.to_owned(), topic.to_owned()), before.clone());
        match self.rng.choice(["full", "full", "no", "never", ""]).unwrap() {
            "" => after.remove(&key),
            level => after.insert(key.clone(), level.into()),
        };
        println!("0: {group} on {topic}: {:?} to {:?}", before.get(&key), after.get(&key));
        write_rules(&self.devices[0], &after);
        let is_granted_by_name = after.get(&key).is_some_and(|level| level == "full");
        self.unsynced_grants.extend(is_granted_by_name.then(|| (group, topic.to_owned())));
        for (at, text) in
            self.facts(0).iter().chain(self.unsynced_texts.iter().map(|it| (&it.0, &it.1)))
        {
            if is_granted_by_name && at == topic {
                oracle::tokens(text).for_each(|token| self.oracle.allow(token, group));
            } else if oracle::grants(&after, group, at) && !oracle::grants(&before, group, at) {
                oracle::untagged(text).for_each(|token| self.oracle.allow(token, group));
            }
        }
        self.check(0)
    }

    fn approve(&mut self, device: usize, topic: &str) {
        println!("{device}: approve {topic}");
        self.oracle.approve(topic, &self.facts(device)[topic], &self.rules(device));
        self.devices[device].approve(topic);
        self.approvals += 1;
    }

    /// The owner settles a conflict by keeping both sides. A hold never makes a sync fail.
    fn sync(&mut self, device: usize) -> Checked {
        for _ in 0..4 {
            let ran = sync(&self.devices[device]);
            println!("{device}: sync {:?}\n{}", ran.code, ran.stderr);
            self.check(device)?;
            let mut conflicts = self.facts(device);
            conflicts.retain(|_, text| text.contains("<<<<<<<"));
            if conflicts.is_empty() {
                ran.succeeds();
                if device == 0 {
                    self.unsynced_texts = self.facts(0).into_iter().collect();
                    self.unsynced_grants.clear();
                }
                return Ok(());
            }
            for (topic, text) in conflicts {
                let kept =
                    text.split_inclusive('\n').filter(|it| !it.starts_with(['<', '=', '>', '|']));
                self.put(device, &topic, &String::from_iter(kept));
            }
            self.check(device)?;
        }
        panic!("the device never comes to rest");
    }

    fn settle(&mut self) -> Checked {
        [0, 1, 2, 0, 1].into_iter().try_for_each(|device| self.sync(device))?;
        let (rules, facts) = (self.rules(0), self.facts(0));
        assert!((1..3).all(|device| self.facts(device) == facts), "the devices do not agree");
        self.oracle.settle(&rules, &facts);
        Ok(())
    }

    /// Afterwards every device serves all that the rules grant.
    fn approve_everything(&mut self) -> Checked {
        self.settle()?;
        self.devices[1].held().iter().for_each(|topic| self.approve(1, topic));
        [1, 0, 2].into_iter().try_for_each(|device| self.sync(device))?;
        for (device, (group, reader)) in (0..3).flat_map(|it| READERS.map(|reader| (it, reader))) {
            let served = self.view(device, reader);
            let served = served.values().flat_map(|text| oracle::tokens(text)).map(str::to_owned);
            let granted = oracle::granted(&self.rules(device), group, &self.facts(device));
            assert_eq!(
                BTreeSet::from_iter(served),
                granted,
                "{group} on {device}: {}",
                self.describe(device)
            );
        }
        Ok(())
    }

    /// For a failure.
    fn describe(&self, device: usize) -> String {
        let (facts, scratch) = (self.facts(device), &self.devices[device]);
        format!("{facts:#?}\n{}{}", scratch.read("policy.yaml"), scratch.doss(&["check"]).stdout)
    }

    fn view(&self, device: usize, reader: &str) -> Facts {
        let (device, out) = (&self.devices[device], reader.replace(':', "-"));
        device.doss(&["view", "--for", reader, "--out", &out]).succeeds();
        facts_in(&device.path(&out).join("self"))
    }

    fn check(&mut self, device: usize) -> Checked {
        let mut views = Vec::new();
        if device == 0 {
            views.push((READERS[0].0, "the mount", facts_in(&self.mount.path.join("self"))));
        }
        for (group, reader) in READERS.into_iter().skip(views.len()) {
            views.push((group, "a view", self.view(device, reader)));
        }
        for (group, by, served) in views {
            let leak = |leak| format!("G9: on {device}, by {by}, {leak}");
            let checked = self.oracle.check(group, &served).map_err(leak);
            self.served += checked.inspect_err(|_| println!("{}", self.describe(device)))?;
        }
        Ok(())
    }
}

fn write_rules(device: &Scratch, rules: &Rules) {
    let mut by_group = BTreeMap::<_, String>::new();
    for ((group, topic), level) in rules {
        *by_group.entry(group).or_default() += &format!("    {topic}: {level}\n");
    }
    let members =
        String::from_iter(READERS.map(|(group, reader)| format!("  {group}: [{reader}]\n")));
    let rules =
        String::from_iter(by_group.iter().map(|(group, rules)| format!("  {group}:\n{rules}")));
    device.write("policy.yaml", format!("groups:\n{members}can-see:\n{rules}"));
}

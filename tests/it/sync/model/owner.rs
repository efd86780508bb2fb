//! What an owner does on one device, in an editor or with a command.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;

use fastrand::Rng;

use super::vault::{
    self, ALL, FACTS, FAULT, FOLDERS, Files, GROUPS, HEADING, POLICY, Policy, READERS, TAGGED,
    TERMS,
};
use crate::support::{Scratch, files_in};

pub struct Device {
    pub scratch: Scratch,
    pub writer: Option<Writer>,
    /// What it served when it was last looked at.
    pub served: BTreeSet<vault::Pair>,
}

/// A save that has begun.
pub struct Writer {
    pub path: String,
    file: File,
    /// What it has written, and what it has yet to.
    pub halves: [String; 2],
    /// Of the policy, what it held before.
    old: String,
}

/// Random choices, and tokens.
pub struct Dice {
    pub rng: Rng,
    pub tokens: usize,
}

impl Dice {
    fn token(&mut self) -> String {
        self.tokens += 1;
        format!("t{}", self.tokens)
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    pub fn fact(&mut self) -> String {
        vault::fact(&self.token(), &[self.token(), self.token(), self.token()])
    }

    /// A fact, a folder or everything.
    pub fn scope(&mut self) -> &'static str {
        match self.rng.usize(..12) {
            0 => ALL,
            1..6 => self.pick(&FOLDERS),
            _ => self.pick(&FACTS),
        }
    }

    /// Sets or removes one rule.
    pub fn change_rule(&mut self, policy: &mut Policy, topic: &str) {
        let key = (self.pick(&GROUPS).to_owned(), topic.to_owned());
        match self.rng.usize(..4) {
            3 => policy.rules.remove(&key),
            _ => policy.rules.insert(key, format!("{} # {}", self.pick(&TERMS), self.token())),
        };
    }
}

impl Device {
    /// The facts, the policy and the conflict copies. A policy that is being saved is as it was.
    pub fn files(&self) -> Files {
        let vault = &self.scratch.vault;
        let facts = files_in(&vault.join("self")).into_iter();
        let mut files = Files::from_iter(facts.map(|(path, text)| (format!("self/{path}"), text)));
        for name in
            vault.read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap())
        {
            if name.starts_with(POLICY) {
                files.insert(name.clone(), self.scratch.read(&name));
            }
        }
        let saving = self.writer.iter().filter(|writer| writer.path == POLICY);
        files.extend(saving.map(|writer| (POLICY.into(), writer.old.clone())));
        files
    }

    pub fn is_saving_policy(&self) -> bool {
        self.writer.as_ref().is_some_and(|writer| writer.path == POLICY)
    }

    /// Asks doss what each reader gets. While the policy is half written, that is for the mount's
    /// tests to judge, and the answer is the last one.
    pub fn look(&mut self) {
        if self.is_saving_policy() {
            return;
        }
        self.served.clear();
        // The library is the same engine as in every command, and spares three processes a step.
        let Ok(engine) = doss::Engine::open(&self.scratch.vault) else { return };
        for reader in READERS {
            let session = engine.session(reader).unwrap();
            for fact in session.list().iter().filter_map(|it| session.read(&it.topic).unwrap()) {
                self.served.extend(vault::tokens(&fact.text).map(|it| (it.into(), reader.into())));
            }
        }
        engine.close().unwrap();
    }

    /// The tombstones that it has wholly obeyed.
    pub fn tombstones(&self) -> BTreeSet<String> {
        let vault = &self.scratch.vault;
        let entries = vault.join("notes/doss").read_dir().into_iter().flatten();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let is_finished = !vault.join("local/forget.unfinished").exists();
        names.filter(|name| is_finished && name.starts_with("forgotten-")).collect()
    }

    /// Runs one command at random, which doss may refuse, and says which.
    pub fn command(&mut self, dice: &mut Dice) -> String {
        if self.writer.is_some() {
            return self.finish();
        }
        let (who, scope) = (dice.pick(&[&READERS[..], &GROUPS].concat()), dice.scope());
        let (group, reader) = (dice.pick(&GROUPS), dice.pick(&READERS));
        let line = match dice.rng.usize(..16) {
            0..3 => format!("revoke {who} {scope} --force"),
            3..6 => format!("grant {who} {scope} {} --lift-never --force", dice.pick(&TERMS[1..3])),
            6 => {
                let rules = Policy::read(&self.scratch.read(POLICY)).rules;
                let (group, topic) = dice.rng.choice(rules.keys()).cloned().unwrap_or_default();
                format!("unset {group} {topic}")
            }
            7 => format!("group add {group} {reader} --force"),
            8 => {
                let groups = Policy::read(&self.scratch.read(POLICY)).groups;
                let member = dice.rng.choice(
                    groups[group].iter().filter(|it| !it.contains(' ')).collect::<Vec<_>>(),
                );
                format!("group remove {group} {} --force", member.map_or(reader, |it| it))
            }
            9 => format!("tag pay --only {group}"),
            10..13 => format!("mv {} {}", dice.pick(&FACTS), dice.pick(&FACTS)),
            13 => format!("mv {} {}", dice.pick(&FOLDERS), self.free_folder().unwrap_or(".")),
            _ => return self.review(dice),
        };
        let ran = self.scratch.doss(&Vec::from_iter(line.split(' ')));
        assert!(matches!(ran.code, Some(0 | 1)), "{ran:?}");
        format!("doss {line}: {:?} {}", ran.code, ran.stderr.lines().next().unwrap_or_default())
    }

    fn free_folder(&self) -> Option<&'static str> {
        FOLDERS.into_iter().find(|folder| !self.scratch.vault.join("self").join(folder).exists())
    }

    /// Decides on one held fact, or on one edit that a merge set aside.
    fn review(&mut self, dice: &mut Dice) -> String {
        let items = self.scratch.doss(&["review", "--json"]).stdout;
        let mut items: Vec<serde_json::Value> = serde_json::from_str(&items).unwrap_or_default();
        items.retain(|item| item["kind"] == "held" || item["kind"] == "choice");
        let Some(item) = dice.rng.choice(&items) else { return "nothing".into() };
        let decision = dice.pick(&["approve", "approve", "reject"]);
        let ran = self.scratch.doss(&["review", decision, item["id"].as_str().unwrap()]);
        format!("{decision} {item}: {:?}", ran.code)
    }

    /// Makes one edit at random, and says which.
    pub fn act(&mut self, dice: &mut Dice) -> String {
        let before = self.files();
        let (topic, other) = (dice.pick(&FACTS), dice.pick(&FACTS));
        let (folder, path) = (dice.pick(&FOLDERS), vault::path_of(topic));
        let mut files = before.clone();
        let old_policy = Policy::read(&files[POLICY]);
        let mut policy = old_policy.clone();
        let done = match dice.rng.usize(..26) {
            0..4 => edit(&mut files, &path, dice),
            4..7 => {
                let topic = dice.scope();
                dice.change_rule(&mut policy, topic);
                format!("change a rule on {topic}")
            }
            7..9 => {
                policy.rules.retain(|(_, ruled), _| ruled != topic);
                policy.rules.insert((dice.pick(&GROUPS).into(), topic[..1].into()), "full".into());
                let text = dice.fact() + if dice.rng.bool() { "" } else { "<<<<<<< mine\n" };
                files.insert(path, text);
                format!("widen and redact {topic}")
            }
            9 => {
                policy.pay = dice
                    .rng
                    .choice([None, Some(vec![]), Some(GROUPS.map(Into::into).into())])
                    .unwrap();
                "change who gets #pay".into()
            }
            10..12 => {
                relocate(&mut files, &mut policy, topic, dice.rng.bool().then_some(other), dice)
            }
            12 => {
                let to = dice.rng.bool().then(|| dice.pick(&FOLDERS));
                relocate(&mut files, &mut policy, folder, to, dice)
            }
            13 => {
                let mistype =
                    |text: &mut String| *text = text.replacen("---\n", &format!("---\n{FAULT}"), 1);
                files.entry(path).and_modify(mistype);
                format!("mistype {topic}")
            }
            14..16 if self.writer.is_some() => return self.finish(),
            14..16 => return self.open(&before, topic, dice),
            16..23 => files
                .get_mut(&path)
                .map_or("nothing".into(), |text| mark(text, dice) + " in " + topic),
            _ => {
                mend(&mut files, dice);
                "mend".into()
            }
        };
        if old_policy != policy {
            files.insert(POLICY.into(), policy.text());
        }
        // The owner's other program has that file, or the copy that a sync made of it.
        let is_open =
            |path: &String| self.writer.as_ref().is_some_and(|it| path.starts_with(&it.path));
        if before
            .keys()
            .chain(files.keys())
            .any(|it| is_open(it) && before.get(it) != files.get(it))
        {
            return "nothing".into();
        }
        self.save(&before, &files, dice.rng.bool());
        done
    }

    /// Settles all that waits for the owner.
    pub fn mend(&mut self, dice: &mut Dice) {
        let before = self.files();
        let mut files = before.clone();
        mend(&mut files, dice);
        self.save(&before, &files, false);
    }

    fn save(&self, before: &Files, after: &Files, by_rename: bool) {
        let vault = &self.scratch.vault;
        for path in before.keys().filter(|path| !after.contains_key(*path)) {
            fs::remove_file(vault.join(path)).unwrap();
        }
        FOLDERS.iter().for_each(|folder| _ = fs::remove_dir(vault.join("self").join(folder)));
        for (path, text) in after.iter().filter(|(path, text)| before.get(*path) != Some(text)) {
            let draft = if by_rename { format!("{path}.tmp") } else { path.clone() };
            self.scratch.write(&draft, text);
            fs::rename(vault.join(draft), vault.join(path)).unwrap();
        }
    }

    /// Begins to append to a fact, or to write it or the policy anew.
    fn open(&mut self, files: &Files, topic: &str, dice: &mut Dice) -> String {
        let (mut path, mut appends) = (vault::path_of(topic), false);
        let halves = match dice.rng.usize(..4) {
            0 => {
                let mut policy = Policy::read(&files[POLICY]);
                dice.change_rule(&mut policy, topic);
                path = POLICY.into();
                let text = policy.text();
                let (first, rest) = text.split_at(text.find("can-see").unwrap());
                [first.into(), rest.into()]
            }
            1 if files.contains_key(&path) => {
                appends = true;
                [dice.token() + "\n", dice.token() + "\n"]
            }
            _ => [dice.fact(), dice.token() + "\n"],
        };
        let on_disk = self.scratch.vault.join(&path);
        fs::create_dir_all(on_disk.parent().unwrap()).unwrap();
        let mut options = File::options();
        options.create(true).write(true).append(appends).truncate(!appends);
        let mut file = options.open(on_disk).unwrap();
        file.write_all(halves[0].as_bytes()).unwrap();
        let done = format!("begin to {} {path}", if appends { "append to" } else { "write" });
        self.writer = Some(Writer { path, file, halves, old: files[POLICY].clone() });
        done
    }

    pub fn finish(&mut self) -> String {
        let Some(mut writer) = self.writer.take() else { return "nothing".into() };
        writer.file.write_all(writer.halves[1].as_bytes()).unwrap();
        format!("finish {}", writer.path)
    }
}

/// Replaces one token of a fact, or makes the fact.
fn edit(files: &mut Files, path: &str, dice: &mut Dice) -> String {
    let old = Vec::from_iter(files.get(path).into_iter().flat_map(|text| vault::tokens(text)));
    let text = match old.is_empty() {
        true => dice.fact(),
        false => {
            let (old, new) = (dice.pick(&old), dice.token());
            let swap =
                |text: String, end| text.replace(&format!("{old}{end}"), &format!("{new}{end}"));
            ["\n", " "].into_iter().fold(files[path].clone(), swap)
        }
    };
    files.insert(path.into(), text);
    format!("edit {path}")
}

/// Opens or closes a comment or a tagged section, or writes in one.
fn mark(text: &mut String, dice: &mut Dice) -> String {
    let (part, last) = (dice.rng.usize(..3), dice.rng.usize(..3));
    let (start, end) = (format!("line {}\n", part.min(last)), format!("end {}\n", part.max(last)));
    let (edited, done) = match dice.rng.usize(..6) {
        0 if text.contains(&start) && text.contains(&end) => {
            let opened = text.replacen(&start, &format!("%%\n{start}"), 1);
            (opened.replacen(&end, &format!("{end}%%\n"), 1), "comment out a block")
        }
        1 => (text.replace("\n%%\n", "\n"), "uncomment the blocks"),
        2 => {
            let aside = format!("{start}\n%% {} %%\n", dice.token());
            (text.replacen(&start, &aside, 1), "add an aside")
        }
        3 => (text.replacen(HEADING, TAGGED, part + 1), "tag sections"),
        4 => (text.replacen(TAGGED, HEADING, 1), "untag a section"),
        _ => (text.replacen(&end, &format!("{}\n\n{end}", dice.token()), 1), "add a line"),
    };
    *text = edited;
    done.into()
}

/// Renames or deletes a fact or a folder, mostly together with its rules.
fn relocate(
    files: &mut Files,
    policy: &mut Policy,
    from: &str,
    to: Option<&str>,
    dice: &mut Dice,
) -> String {
    let with_rules = dice.rng.usize(..4) > 0;
    let renamed = |topic: &str| to.map(|to| topic.replacen(from, to, 1));
    let is_moved = |path: &String| vault::topic_of(path).is_some_and(|it| it.starts_with(from));
    for (path, text) in Vec::from_iter(files.extract_if(.., |path, _| is_moved(path))) {
        let new = vault::topic_of(&path).and_then(renamed);
        files.extend(new.map(|new| (vault::path_of(&new), text)));
    }
    let rules = policy.rules.extract_if(.., |(_, topic), _| with_rules && topic.starts_with(from));
    for ((group, topic), terms) in Vec::from_iter(rules) {
        policy.rules.extend(renamed(&topic).map(|new| ((group, new), terms)));
    }
    format!("move {from} to {to:?}, {} its rules", if with_rules { "with" } else { "without" })
}

/// Keeps both sides of each conflict, takes in each conflict copy, and mends each fault.
fn mend(files: &mut Files, dice: &mut Dice) {
    let originals = files.keys().map(|path| vault::original(path).to_owned());
    for path in BTreeSet::from_iter(originals) {
        let is_copy = |name: &String, _: &mut String| name.starts_with(&format!("{path} ("));
        let copies = String::from_iter(files.extract_if(.., is_copy).map(|(_, text)| text));
        let text = files.get(&path).cloned().unwrap_or_default() + &copies;
        let is_unclosed = !text.matches("%%").count().is_multiple_of(2);
        if copies.is_empty()
            && !vault::is_conflicted(&text)
            && !text.contains(FAULT)
            && !is_unclosed
        {
            continue;
        }
        let mut body = Vec::new();
        for token in text.lines().filter(|line| !line.starts_with("rough:")).flat_map(vault::tokens)
        {
            body.extend((!body.contains(&token.into())).then(|| token.to_owned()));
        }
        let mended = match &*path {
            POLICY => Policy::read(&text).text(),
            _ => vault::fact(&dice.token(), &body[body.len().saturating_sub(5)..]),
        };
        files.insert(path, mended);
    }
}

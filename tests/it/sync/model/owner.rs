//! What an owner does to one device's files.

use std::fs::{self, File};
use std::io::Write;

use fastrand::Rng;

use super::vault::{
    self, ALL, FACTS, FAULT, FOLDERS, Files, GROUPS, POLICY, Policy, TERMS, TOPICS,
};
use crate::support::{Scratch, files_in};

pub struct Device {
    pub scratch: Scratch,
    pub writer: Option<Writer>,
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

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    pub fn fact(&mut self) -> String {
        vault::fact(&self.token(), &[self.token(), self.token(), self.token()])
    }

    /// Sets or removes one rule.
    pub fn change_rule(&mut self, policy: &mut Policy, topic: &str) {
        let topic = if policy.is_format_2 && self.rng.usize(..8) == 0 { ALL } else { topic };
        let key = (self.pick(&GROUPS).0, topic.to_owned());
        let (terms, _) = self.pick(if policy.is_format_2 { &TERMS } else { &TERMS[..3] });
        match self.rng.usize(..4) {
            3 => policy.rules.remove(&key),
            _ => policy.rules.insert(key, format!("{terms} # {}", self.token())),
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

    /// Does one thing at random, and says what.
    pub fn act(&mut self, dice: &mut Dice) -> String {
        let before = self.files();
        let (topic, other) = (dice.pick(&FACTS), dice.pick(&FACTS));
        let (folder, path) = (dice.pick(&FOLDERS), vault::path_of(topic));
        let mut files = before.clone();
        let old_policy = Policy::of(&files);
        let mut policy = old_policy.clone().unwrap_or_default();
        let done = match dice.rng.usize(..20) {
            0..4 => edit(&mut files, &path, dice),
            4..7 => {
                let topic = dice.pick(&TOPICS);
                dice.change_rule(&mut policy, topic);
                format!("change a rule on {topic}")
            }
            7..9 => {
                GROUPS
                    .iter()
                    .for_each(|(group, _)| _ = policy.rules.remove(&(group, topic.into())));
                policy.rules.insert((dice.pick(&GROUPS).0, topic[..1].into()), "full".into());
                let text = dice.fact() + if dice.rng.bool() { "" } else { "<<<<<<< mine\n" };
                files.insert(path, text);
                format!("widen and redact {topic}")
            }
            9 => {
                policy.has_guest ^= true;
                "add or remove a member".into()
            }
            10..13 => {
                relocate(&mut files, &mut policy, topic, dice.rng.bool().then_some(other), dice)
            }
            13 => {
                let to = dice.rng.bool().then(|| dice.pick(&FOLDERS));
                relocate(&mut files, &mut policy, folder, to, dice)
            }
            14 => {
                files
                    .entry(path)
                    .and_modify(|text| *text = text.replacen("---\n", &format!("---\n{FAULT}"), 1));
                format!("mistype {topic}")
            }
            15..17 if self.writer.is_some() => return self.finish(),
            15..17 => return self.open(&before, topic, dice),
            _ => {
                mend(&mut files, dice);
                "mend".into()
            }
        };
        if old_policy.is_some_and(|old| old.text() != policy.text()) {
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
        let halves = match (dice.rng.usize(..4), Policy::of(files)) {
            (0, Some(mut policy)) => {
                dice.change_rule(&mut policy, topic);
                path = POLICY.into();
                let text = policy.text();
                let (first, rest) = text.split_at(text.find("    # friends on a/x").unwrap());
                [first.into(), rest.into()]
            }
            (1, _) if files.contains_key(&path) => {
                appends = true;
                [dice.token() + "\n", dice.token() + "\n"]
            }
            // Writing over it would also confirm it, which is another step's job.
            _ if files.get(&path).is_some_and(|text| vault::awaits_owner(text)) => {
                return "nothing".into();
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
        false => files[path].replace(&format!("{}\n", dice.pick(&old)), &(dice.token() + "\n")),
    };
    files.insert(path.into(), text);
    format!("edit {path}")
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
    for topic in TOPICS.iter().filter(|topic| topic.starts_with(from)) {
        let new = to.map(|to| topic.replacen(from, to, 1));
        let text = files.remove(&vault::path_of(topic));
        files.extend(new.as_deref().map(vault::path_of).zip(text));
        for (group, _) in GROUPS.iter().filter(|_| with_rules) {
            let rule = policy.rules.remove(&(group, topic.to_string()));
            policy.rules.extend(new.clone().map(|new| (*group, new)).zip(rule));
        }
    }
    format!("move {from} to {to:?}, {} its rules", if with_rules { "with" } else { "without" })
}

/// Keeps both sides of each conflict, takes in each conflict copy, and confirms what is withheld.
fn mend(files: &mut Files, dice: &mut Dice) {
    for path in FACTS.map(vault::path_of).into_iter().chain([POLICY.into()]) {
        let is_copy = |name: &String, _: &mut String| name.starts_with(&format!("{path} ("));
        let copies = String::from_iter(files.extract_if(.., is_copy).map(|(_, text)| text));
        let text = files.get(&path).cloned().unwrap_or_default() + &copies;
        let is_faulty = text.contains(FAULT) || (path == POLICY && Policy::of(files).is_none());
        if copies.is_empty() && !vault::awaits_owner(&text) && !is_faulty {
            continue;
        }
        let mut body = Vec::new();
        for (token, _) in vault::levels_of(&text).filter(|(_, level)| *level == 2) {
            body.extend((!body.contains(&token.into())).then(|| token.to_owned()));
        }
        let mended = match &*path {
            POLICY => Policy::read(&text).text(),
            _ => vault::fact(&dice.token(), &body[body.len().saturating_sub(5)..]),
        };
        files.insert(path, mended);
    }
}

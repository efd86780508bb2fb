//! How often a save that is no move or copy is held, in a generated history of a personal vault.

use std::collections::BTreeSet;
use std::fs;

use doss_engine::vault::holds::{Evidence, Pace};
use doss_engine::vault::lint::exposure::Exposure;
use doss_engine::vault::{Vault, rules};
use fastrand::Rng;

use crate::support::{Scratch, random, rounds};

const POLICY: &str = "\
groups: {colleagues: [k:bob], partner: [k:mei]}
can-see:
  colleagues: {work: full, work/reviews: no, daily: full}
  partner: {home: full, daily: full, work: full}
";
const SHARED: [&str; 2] = ["work", "home"];
const HIDDEN: [&str; 3] = ["journal", "health", "work/reviews"];
/// One of them lies in the vault. The app keeps the others elsewhere.
const TEMPLATES: [&str; 3] = [
    "# Meeting\n\n## Agenda\n- [ ] Review the action items from last time\n\n## Notes\n",
    "# Today\n![[habits#This week]]\n\n## Tasks\n```tasks\nnot done\ndue before tomorrow\n```\n\n\
     ## What am I grateful for?\nWrite down three things that went well today.\n\n## Log\n",
    "---\ntags: [project]\n---\n# Project\nStatus: active\n\n## Goal\nWhat does done look like?\n",
];
/// What an owner types again and again, in notes of every kind.
const HABITS: [&str; 8] = [
    "- [x] Went for a run",
    "- [ ] Call Mum",
    "Worked from home.",
    "Nothing to report.",
    "- Pick up the kids from school",
    "Slept badly.",
    "TBD",
    "Follow up next week.",
];
const OPENINGS: [&str; 8] = [
    "I think that",
    "We need to",
    "Talked to Ana about the",
    "It looks like the",
    "Remember to",
    "At the end of the day",
    "One of the",
    "",
];

struct Owner {
    scratch: Scratch,
    rng: Rng,
    /// Running English, so that a word is drawn as often as it is used.
    words: Vec<String>,
    notes: Vec<String>,
    /// Today's saves, each with whether it has been held.
    today: Vec<(String, bool)>,
}

impl Owner {
    fn line(&mut self) -> String {
        if self.rng.u8(..6) == 0 {
            return format!("{}\n", self.rng.choice(HABITS).unwrap());
        }
        let words = Vec::from_iter((0..self.rng.usize(3..16)).map(|_| self.word()));
        format!("{} {}.\n", self.rng.choice(OPENINGS).unwrap(), words.join(" "))
    }

    fn word(&mut self) -> String {
        self.rng.choice(&self.words).unwrap().clone()
    }

    fn lines(&mut self, most: usize) -> String {
        (0..self.rng.usize(1..=most)).map(|_| self.line()).collect()
    }

    fn create(&mut self, path: String, template: &str) {
        // An app saves the bare template first.
        if !template.is_empty() {
            self.save(&path, template.into());
        }
        let text = template.to_owned() + &self.lines(6);
        self.save(&path, text);
        self.notes.push(path);
    }

    fn act(&mut self, number: usize) {
        let recent = self.notes.len().saturating_sub(1 + self.rng.usize(..12));
        let path =
            self.notes[if self.rng.bool() { recent } else { self.rng.usize(..=recent) }].clone();
        let text = self.scratch.read(&format!("self/{path}"));
        match self.rng.usize(..100) {
            0..25 => {
                let folder = self.rng.choice([&SHARED[..], &HIDDEN].concat()).unwrap();
                let name = format!("{folder}/{} {} {number}.md", self.word(), self.word());
                let template = self.rng.choice([TEMPLATES[0], TEMPLATES[2], "", ""]).unwrap();
                self.create(name, template);
            }
            25..70 => {
                let more = self.lines(3);
                self.save(&path, text + &more);
            }
            70..78 => {
                let aside = format!("\n## Aside #private\n{}\n## More\n", self.lines(3));
                self.save(&path, text + &aside);
            }
            78..99 => {
                let (old, new) = (format!(" {} ", self.word()), format!(" {} ", self.word()));
                let more = self.line();
                self.save(&path, text.replacen(&old, &new, 1).replacen("[ ]", "[x]", 1) + &more);
            }
            _ => {
                fs::remove_file(self.scratch.vault.join("self").join(&path)).unwrap();
                self.notes.retain(|note| *note != path);
            }
        }
    }

    /// Asks at once what a mount would make of it.
    fn save(&mut self, path: &str, text: String) {
        self.scratch.write(&format!("self/{path}"), &text);
        let vault = Vault::open(&self.scratch.vault).unwrap();
        let (root, now) = (vault.root().unwrap(), jiff::Timestamp::now());
        let policy = rules::policy(&root).unwrap();
        let mut evidence = Evidence::read(vault.path(), &root, &policy).unwrap();
        evidence.note_save(path, path);
        evidence.look_at_saves(&policy);
        let traced = evidence.trace((&policy, now), (path, text.as_bytes()), Pace::Patient);
        let holds = traced.unwrap().holds;
        let exposure = Exposure::new(&policy, now);
        let stopping = holds.0.iter().find(|hold| exposure.is_ever_stopped_by(hold));
        stopping.inspect(|hold| println!("{path}: {}", hold.why()));
        self.today.push((path.into(), stopping.is_some()));
    }

    /// Syncs, and approves what is held. Returns how many saves there were, and how many were held
    /// at once or later in the day.
    fn end_day(&mut self) -> [usize; 2] {
        print!("{}", self.scratch.doss(&["sync"]).succeeds().stderr);
        let held = BTreeSet::from_iter(self.scratch.held());
        held.iter().for_each(|topic| self.scratch.approve(topic));
        let saves = std::mem::take(&mut self.today);
        let is_held =
            |(path, at_once): &&(String, bool)| *at_once || held.contains(&path[..path.len() - 3]);
        [saves.len(), saves.iter().filter(is_held).count()]
    }
}

#[test]
fn under_two_in_a_hundred_ordinary_saves_are_held() {
    let scratch = Scratch::new();
    scratch
        .doss(&["init", "--no-connect", "--git-name", "O", "--git-email", "o@example.org"])
        .succeeds();
    scratch.write("policy.yaml", POLICY);
    scratch.write("self/templates/meeting.md", TEMPLATES[0]);
    let english = include_str!("../../recall/development.json").to_lowercase();
    let words = english.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let words = words.map(Into::into).collect();
    let mut owner = Owner { scratch, rng: random(), words, notes: Vec::new(), today: Vec::new() };
    let [mut saves, mut held] = [0, 0];
    for day in 0..rounds(30) {
        owner.create(format!("daily/day {day}.md"), TEMPLATES[1]);
        owner.create(format!("journal/day {day}.md"), TEMPLATES[1]);
        (0..8).for_each(|step| owner.act(8 * day + step));
        let [more_saves, more_held] = owner.end_day();
        [saves, held] = [saves + more_saves, held + more_held];
    }
    println!("{held} of {saves} saves were held");
    assert!(50 * held < saves, "{held} of {saves} saves were held");

    // The same question, put to a real copy, has the other answer.
    let diary = owner.notes.iter().rfind(|note| note.starts_with("journal/")).unwrap();
    let text = owner.scratch.read(&format!("self/{diary}")) + &owner.line();
    owner.save("work/copy.md", text);
    assert_eq!(owner.today, [("work/copy.md".into(), true)]);
}

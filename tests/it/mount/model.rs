//! Random changes to a live vault, compared after each with a naive model of what may be seen.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use super::Save;
use crate::support::mount::has_fuse;
use crate::support::{PEDRO, Scratch, files_in, random, rounds};

const NAMES: [&str; 3] = ["a", "b", "ab"];
/// A rule's value, and the level that it gives now: 0 for `no`, 1 for `rough`, 2 for `full`.
const TERMS: [(&str, usize); 9] = [
    ("no", 0),
    ("never", 0),
    ("full until 2001-01-08", 0),
    ("rough", 1),
    ("rough until 2999-01-08", 1),
    ("full", 2),
    ("full", 2),
    ("full", 2),
    ("Full until 2999-01-08T18:00:00+01:00", 2),
];
/// A group's members, and whether they cover Pedro.
const MEMBERS: [(&str, bool); 8] = [
    (PEDRO, true),
    (PEDRO, true),
    ("pedro", true),
    ("anyone", true),
    ("any kordi:p*", true),
    ("kordi:mei, any kordi:*o", true),
    ("any kordi:m*, kordi:*", false),
    ("", false),
];

/// `private` reaches nobody unless it is listed, and the others everybody.
const TAGS: [&str; 3] = ["private", "pay", "health"];

#[derive(Clone, Debug)]
struct Fact {
    body: String,
    rough: Option<String>,
    /// Frontmatter that keeps it from being served.
    hidden_by: &'static str,
    /// On the whole fact.
    tag: Option<&'static str>,
    /// The tags of the sections that follow the body.
    sections: Vec<&'static str>,
}

impl Fact {
    fn text(&self, keeps: impl Fn(&str) -> bool) -> String {
        let sections = self.sections.iter().filter(|tag| keeps(tag));
        let sections = sections.map(|tag| format!("\n# About #{tag}\n{tag} of {}", self.body));
        self.body.clone() + &String::from_iter(sections)
    }
}

#[derive(Default)]
struct Model {
    /// By path without `.md`.
    facts: BTreeMap<String, Fact>,
    groups: [Group; 2],
    /// For each listed tag, whether each group has it.
    only_for: BTreeMap<&'static str, [bool; 2]>,
}

#[derive(Default)]
struct Group {
    /// One of `MEMBERS`.
    members: (&'static str, bool),
    /// One of `TERMS` for each topic.
    rules: BTreeMap<String, (&'static str, usize)>,
}

impl Model {
    fn allows(&self, tag: &str) -> bool {
        let is_in =
            |has: &[bool; 2]| (0..2).any(|index| has[index] && self.groups[index].members.1);
        self.only_for.get(tag).map_or(tag != "private", is_in)
    }

    fn view(&self) -> BTreeMap<String, String> {
        let mut view = BTreeMap::new();
        for (path, fact) in &self.facts {
            let topic = path.to_lowercase();
            let (mut best, mut is_barred) = (0, false);
            for group in self.groups.iter().filter(|group| group.members.1) {
                let covers = |rule: &str| {
                    rule == "*" || format!("{topic}/").starts_with(&format!("{rule}/"))
                };
                let matching = Vec::from_iter(group.rules.iter().filter(|(rule, _)| covers(rule)));
                is_barred |= matching.iter().any(|(_, (terms, _))| *terms == "never");
                // `*` sorts first, and a folder before what is in it.
                best = best.max(matching.last().map_or(0, |(_, (_, level))| *level));
            }
            let best = if is_barred { 0 } else { best };
            let has_twin =
                self.facts.keys().any(|other| other != path && other.to_lowercase() == topic);
            let body = fact.text(|tag| self.allows(tag));
            let text = [None, fact.rough.as_ref(), Some(&body)][best];
            let text = text.filter(|_| fact.tag.is_none_or(|tag| self.allows(tag)));
            if let Some(text) = text.filter(|_| fact.hidden_by.is_empty() && !has_twin) {
                view.insert(format!("{path}.md"), format!("{text}\n"));
            }
        }
        view
    }

    fn policy(&self) -> String {
        let (mut groups, mut grants) = (format!("  pedro: [{PEDRO}]\n"), String::new());
        for (index, Group { members, rules }) in self.groups.iter().enumerate() {
            groups += &format!("  g{index}: [{}]\n", members.0);
            grants += &format!("  g{index}:\n");
            grants.extend(
                rules.iter().map(|(topic, (terms, _))| format!("    '{topic}': {terms}\n")),
            );
        }
        let tags = self.only_for.iter().map(|(tag, has)| {
            let names = (0..2).filter(|&index| has[index]).map(|index| format!("g{index},"));
            format!("  {tag}: [{}]\n", String::from_iter(names))
        });
        format!("groups:\n{groups}can-see:\n{grants}only-for:\n{}", String::from_iter(tags))
    }
}

fn path(random: &mut fastrand::Rng, depth: usize) -> String {
    let name = |_| if random.usize(..12) == 0 { "A" } else { NAMES[random.usize(..3)] };
    (0..depth).map(name).collect::<Vec<_>>().join("/")
}

fn step(model: &mut Model, scratch: &Scratch, random: &mut fastrand::Rng, serial: usize) -> String {
    let on_disk = |path: &str| scratch.vault.join("self").join(path);
    let depth = random.usize(1..=3);
    let (target, save) = (path(random, depth), Save::ALL[random.usize(..4)]);
    let existing = random.choice(model.facts.keys()).cloned();
    match (random.usize(..12), existing) {
        (0, Some(gone)) => {
            fs::remove_file(on_disk(&format!("{gone}.md"))).unwrap();
            model.facts.remove(&gone);
            format!("delete {gone}")
        }
        (1, Some(from)) => {
            fs::create_dir_all(on_disk(&target).parent().unwrap()).unwrap();
            fs::rename(on_disk(&format!("{from}.md")), on_disk(&format!("{target}.md"))).unwrap();
            let fact = model.facts.remove(&from).unwrap();
            model.facts.insert(target.clone(), fact);
            format!("rename {from} to {target}")
        }
        (2, _) => {
            let (from, to) = (path(random, 1), path(random, depth.min(2)));
            if fs::rename(on_disk(&from), on_disk(&to)).is_ok() {
                let moved = |path: String| {
                    path.strip_prefix(&format!("{from}/"))
                        .map_or(path.clone(), |rest| format!("{to}/{rest}"))
                };
                model.facts = std::mem::take(&mut model.facts)
                    .into_iter()
                    .map(|(path, fact)| (moved(path), fact))
                    .collect();
            }
            format!("move folder {from} to {to}")
        }
        (3, _) if depth > 1 => {
            let _ = fs::remove_dir_all(on_disk(&target));
            model.facts.retain(|path, _| !path.starts_with(&format!("{target}/")));
            format!("delete folder {target}")
        }
        (4..=6, _) => {
            let Group { members, rules } = &mut model.groups[random.usize(..2)];
            *members = random.choice(MEMBERS).unwrap();
            let topic = if random.usize(..6) == 0 { "*".into() } else { target.to_lowercase() };
            // A `never` does not last, or soon there would be nothing to see.
            rules.retain(|_, (terms, _)| *terms != "never");
            match random.usize(..5) {
                0 => rules.remove(&topic),
                _ => rules.insert(topic, random.choice(TERMS).unwrap()),
            };
            let tag = random.choice(TAGS).unwrap();
            match random.usize(..3) {
                0 => model.only_for.remove(tag),
                _ => model.only_for.insert(tag, [random.bool(), random.bool()]),
            };
            save.write(scratch, "policy.yaml", &model.policy());
            format!("{save:?} of the policy")
        }
        _ => {
            let fact = Fact {
                body: format!("body {serial}"),
                rough: (random.usize(..4) > 0).then(|| format!("rough {}", serial % 3)),
                hidden_by: ["status: suggested\n", "private: true\n"]
                    .get(random.usize(..10))
                    .unwrap_or(&""),
                tag: TAGS.get(random.usize(..15)).copied(),
                sections: TAGS.into_iter().filter(|_| random.usize(..3) == 0).collect(),
            };
            let tag = fact.tag.unwrap_or_default();
            let rough =
                fact.rough.as_ref().map_or(String::new(), |rough| format!("rough: {rough}\n"));
            let (file, text) = (
                format!("self/{target}.md"),
                format!(
                    "---\n{rough}{}tags: [{tag}]\n---\n{}\n",
                    fact.hidden_by,
                    fact.text(|_| true)
                ),
            );
            match model.facts.insert(target.clone(), fact) {
                Some(_) => save.write(scratch, &file, &text),
                None => scratch.write(&file, text),
            }
            format!("{save:?} of {target}")
        }
    }
}

#[test]
fn a_live_mount_agrees_with_a_naive_model_after_every_change() {
    require!(has_fuse(), "FUSE");
    let (scratch, mut model, mut random) = (Scratch::with_rules(&[]), Model::default(), random());
    let mount = scratch.mount(&[]);
    let (mut ever_served, mut served) = (BTreeSet::new(), 0);
    for serial in 0..rounds(300) {
        let done = format!("step {serial}: {}", step(&mut model, &scratch, &mut random, serial));
        let expected = model.view();
        ever_served.extend(expected.keys().cloned());
        // A listing refreshes the kernel's names, so opens go first on every other step.
        let opened = ever_served.iter().filter(|_| serial % 2 == 0);
        let opened = opened.filter_map(|it| Some((it.clone(), mount.read(&format!("self/{it}"))?)));
        let opened = (serial % 2 == 0).then(|| BTreeMap::from_iter(opened));
        let listed = files_in(&mount.path.join("self"));
        assert!(opened.is_none_or(|opened| opened == listed), "{done}: {listed:?}");
        // The model moves hidden text about, which the owner is asked to approve.
        if listed != expected {
            let (held, mut unheld) = (scratch.held(), expected.clone());
            let is_held = |path: &str| held.contains(&path.to_lowercase().replace(".md", ""));
            unheld.retain(|path, _| listed.contains_key(path) || !is_held(path));
            assert_eq!(listed, unheld, "{done}");
            scratch.approve_all();
            assert_eq!(files_in(&mount.path.join("self")), expected, "{done}");
        }
        let tops: BTreeSet<_> =
            expected.keys().map(|path| path.split('/').next().unwrap().to_owned()).collect();
        assert_eq!(BTreeSet::from_iter(mount.list("self")), tops, "{done}");
        served += expected.len();
    }
    assert!(served > 300, "the run must not have been about empty views");
}

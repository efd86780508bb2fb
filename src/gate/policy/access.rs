//! `local/access.yaml`: which folders of this machine each group may use. It never grants a fact.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use serde::Serialize;

use super::{Group, Policy, rule_file};
use crate::diagnostic::{Code, Diagnostic};
use crate::requester::Requester;
use crate::text;
use crate::yaml::{Entry, YamlText};

pub const PATH: &str = "local/access.yaml";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FolderLevel {
    No,
    Read,
    Full,
}

/// Folders as typed, and their levels.
type FolderRules = Vec<(String, FolderLevel)>;

#[derive(Debug, Default)]
pub struct Access {
    groups: BTreeMap<String, FolderRules>,
    /// SHA-256 of the file; empty if there is none.
    pub hash: String,
    /// `W_ACCESS` for each group whose grants were dropped.
    pub warnings: Vec<Diagnostic>,
}

/// The folder rules of one requester's groups.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grants(Vec<FolderRules>);

impl Access {
    /// A group that the policy lacks is an error, unless `removed_among` says that the policy once
    /// had it. Then it only loses its folders.
    pub fn parse(
        bytes: &[u8],
        policy: &Policy,
        removed_among: impl FnOnce(&BTreeSet<&str>) -> BTreeSet<String>,
    ) -> Result<Self, Vec<Diagnostic>> {
        let text = rule_file::decode(PATH, bytes)?;
        let source = YamlText::new(PATH, &text, 0);
        let tree = source.parse()?;
        let [grants] = rule_file::sections(&source, &tree, ["grants"], Code::Access)?;
        let defined: BTreeSet<_> = policy.groups.iter().map(|group| group.name.as_str()).collect();
        let named = BTreeSet::from_iter(grants.iter().map(|entry| &*entry.key));
        let undefined = &named - &defined;
        let removed =
            if undefined.is_empty() { BTreeSet::new() } else { removed_among(&undefined) };
        let mut groups = BTreeMap::new();
        let (mut problems, mut warnings) = (Vec::new(), Vec::new());
        for entry in grants {
            // A plain value is a folder rule that lost its indent, whatever its name.
            if removed.contains(&*entry.key) && entry.value.entries().is_some() {
                let message = format!(
                    "the group `{}` was removed from the policy, so it has no folders",
                    entry.key
                );
                let hint = "delete its lines here, or a new group of that name will get them";
                warnings.push(source.problem(&entry.key, Code::WarnAccess, message).hint(hint));
                continue;
            }
            if !defined.contains(&*entry.key) {
                let defined = defined.iter().copied().take_while(|_| problems.len() < 9);
                let problem =
                    rule_file::undefined_group(&source, &entry.key, Code::Access, defined);
                problems.push(problem);
            }
            groups.insert(entry.key.to_string(), read_rules(&source, entry, &mut problems));
        }
        match problems.is_empty() {
            true => Ok(Self { groups, hash: text::sha256_hex(bytes), warnings }),
            false => Err(problems),
        }
    }

    /// The folder rules of every group.
    pub fn of_everyone(&self) -> Grants {
        Grants(self.groups.values().cloned().collect())
    }

    pub fn grants(&self, policy: &Policy, requester: &Requester) -> Grants {
        if policy.groups_of(requester).any(Group::is_cut_off) {
            return Grants::default();
        }
        let groups = policy.groups_of(requester);
        Grants(groups.filter_map(|group| self.groups.get(&group.name).cloned()).collect())
    }
}

fn read_rules(source: &YamlText, group: &Entry, problems: &mut Vec<Diagnostic>) -> FolderRules {
    let Some(entries) = group.value.entries() else {
        let message = format!("the grants of `{}` must be a map", group.key);
        let hint = "put each on an indented line of its own, as `folder: level`";
        problems.push(source.problem(&group.key, Code::Yaml, message).hint(hint));
        return Vec::new();
    };
    let mut rules = Vec::new();
    let mut spellings = BTreeMap::new();
    for entry in entries {
        let folder = &entry.key;
        match read_level(source, entry) {
            Ok(level) => match spellings.insert(locate(folder, None), (folder, level)) {
                Some((earlier, other)) if other != level => {
                    let message = format!("`{earlier}` and `{folder}` are one folder");
                    problems.push(source.problem(folder, Code::Access, message).hint("keep one"));
                }
                _ => rules.push((folder.to_string(), level)),
            },
            Err(problem) => problems.push(problem),
        }
    }
    rules
}

fn read_level(source: &YamlText, rule: &Entry) -> Result<FolderLevel, Diagnostic> {
    match &*rule.value.scalar().unwrap_or_default().trim().to_ascii_lowercase() {
        "full" => Ok(FolderLevel::Full),
        "read" => Ok(FolderLevel::Read),
        word if rule_file::means_no(word) => Ok(FolderLevel::No),
        _ => Err(rule_file::bad_level(source, rule, Code::Access)
            .hint("write one `path: level` to a line, with no, read or full")),
    }
}

/// Where a typed folder lies, going by its text alone: `~` is `home`, and `.` and `..` are applied.
pub fn locate(typed: &str, home: Option<&Path>) -> PathBuf {
    let mut place = PathBuf::new();
    for (index, part) in Path::new(typed).components().enumerate() {
        match (part, home) {
            (Component::Normal(name), Some(home)) if index == 0 && name == "~" => place.push(home),
            (Component::CurDir, _) => {}
            (Component::ParentDir, _) if place.file_name().is_some_and(|name| name != "~") => {
                place.pop();
            }
            _ => place.push(part),
        }
    }
    place
}

/// The rule that holds at `path`: its own, or else that of the nearest folder above it.
pub fn in_force<'r, T>(rules: &'r BTreeMap<PathBuf, T>, path: &Path) -> Option<&'r T> {
    path.ancestors().find_map(|folder| rules.get(folder))
}

impl Grants {
    /// Every rule, as typed.
    pub fn rules(&self) -> impl Iterator<Item = (&str, FolderLevel)> {
        self.0.iter().flatten().map(|(typed, level)| (typed.as_str(), *level))
    }

    /// Granted folders as typed and sorted, each with its best level.
    pub fn folders(&self) -> BTreeMap<&str, FolderLevel> {
        let mut folders = BTreeMap::new();
        for (typed, level) in self.rules().filter(|(_, level)| *level > FolderLevel::No) {
            let best = folders.entry(typed).or_insert(level);
            *best = level.max(*best);
        }
        folders
    }

    /// The level in force at each place that a rule names, parents first: within a group the
    /// deepest rule, and across groups the highest. `place` says where a typed folder lies.
    pub fn levels(&self, place: impl Fn(&str) -> PathBuf) -> BTreeMap<PathBuf, FolderLevel> {
        let placed = |rules: &FolderRules| {
            let mut placed = BTreeMap::new();
            for (typed, level) in rules {
                // Two spellings of one place in a group: the lower wins.
                let lowest = placed.entry(place(typed)).or_insert(*level);
                *lowest = *level.min(lowest);
            }
            placed
        };
        let groups: Vec<_> = self.0.iter().map(placed).collect();
        let level_at = |path: &PathBuf| {
            let levels = groups.iter().filter_map(|rules| in_force(rules, path));
            (path.clone(), levels.max().copied().unwrap_or(FolderLevel::No))
        };
        groups.iter().flat_map(BTreeMap::keys).map(level_at).collect()
    }

    /// The `no` rules, as typed, that carve a hole in a granted folder.
    pub fn denied(&self, home: Option<&Path>) -> BTreeSet<&str> {
        let levels = self.levels(|typed| locate(typed, home));
        let is_granted = |path: &Path| levels.get(path).is_some_and(|&at| at > FolderLevel::No);
        let is_hole = |path: PathBuf| !is_granted(&path) && path.ancestors().any(is_granted);
        let typed = self.rules().map(|(typed, _)| typed);
        typed.filter(|typed| is_hole(locate(typed, home))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn denied(grants: &str) -> Vec<String> {
        let policy = Policy::parse(b"groups: {a: [k:p], b: [k:p]}").unwrap();
        let access = Access::parse(grants.as_bytes(), &policy, |_| BTreeSet::new()).unwrap();
        let grants = access.grants(&policy, &"k:p".parse().unwrap());
        grants.denied(Some(Path::new("/h"))).into_iter().map(String::from).collect()
    }

    #[test]
    fn a_hole_is_found_however_its_parent_is_spelled() {
        assert_eq!(denied("grants: {a: {~/src/: full, /h/x/../src/k: Off}}"), ["/h/x/../src/k"]);
        assert_eq!(denied("grants: {a: {~: read, ~/k: no}}"), ["~/k"]);
        assert!(denied("grants: {a: {~/src: full, ~/src2/k: no}}").is_empty());
    }

    #[test]
    fn another_groups_grant_fills_a_hole_unless_it_has_the_hole_too() {
        assert!(denied("grants: {a: {~/s: full, ~/s/k: no}, b: {~/s: read}}").is_empty());
        assert_eq!(denied("grants: {a: {~/s/k: no}, b: {~/s: read, ~/s/k: no}}"), ["~/s/k"]);
    }
}

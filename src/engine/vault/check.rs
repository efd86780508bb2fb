//! Everything that is wrong with a vault, or with some paths in it.

mod changed;
mod facts;

use std::cell::LazyCell;

use anyhow::Result;
pub use changed::changed_paths;
use doss_gate::catalog::Catalog;
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::holds::names::meant_by;
use doss_gate::policy::reading::ReadOptions;
use doss_gate::policy::{self, Policy, access};
use doss_gate::topic::Topic;
use doss_gate::{decision, fact, names};
pub use facts::against_policy;
use jiff::Timestamp;
use rayon::prelude::*;

use super::devices::{self, Device, Registry};
use super::folder::{Failure, Folder, Kind};
use super::holds::{Evidence, Finder};
use super::status::{self, conflict_copies};
use super::survey::{self, Reading, Survey};
use super::walk::{self, Classified};
use super::{AREAS, FACTS, LOCAL, Vault, ledger, rules};
use crate::vault::lint;
use crate::vault::lint::exposure::Exposure;
use crate::vault::lint::links::Targets;

/// What may stand in the root besides the Markdown areas and ignored names.
const ROOT_ENTRIES: [&str; 9] = [
    devices::FOLDER,
    ledger::FOLDER,
    ledger::LEGACY,
    LOCAL,
    policy::PATH,
    "INSTRUCTION.md",
    "CONTENT.md",
    "DISCLOSURE.md",
    "README.md",
];

pub struct Checked {
    /// Errors and warnings, sorted by path and line.
    pub problems: Vec<Diagnostic>,
    /// Of `self/`, `peers/` and `notes/`, in that order.
    pub surveys: [Survey; 3],
    /// `None` if it is faulty.
    pub policy: Option<Policy>,
}

pub fn everything(vault: &Vault) -> Result<Checked> {
    let root = vault.root()?;
    let mut problems = conflict_copies(vault);
    let policy = check_rules(vault, &root, true, &mut problems);
    for (name, _) in root.list()? {
        problems.extend(root_entry(&name.to_string_lossy()));
    }
    problems.extend(Registry::read(&root).problems);
    problems.extend(ledger::Validator::default().all(&root));
    if root.stat(".git").is_ok() {
        problems.extend(ledger::dropped(vault, &root, |_| true));
    }
    let surveys = Survey::of_areas(vault, &root, policy.as_ref());
    for (area, survey) in AREAS.iter().zip(&surveys) {
        problems.extend(survey.problems.iter().cloned());
        let files: Vec<_> = survey.files.iter().collect();
        problems.par_extend(
            files
                .par_iter()
                .flat_map_iter(|(path, reading)| file_problems(area, path, reading, &survey.files)),
        );
    }
    if let Some(policy) = &policy {
        let (exposure, facts) = (Exposure::new(policy, Timestamp::now()), &surveys[0]);
        let has_matched = |topic: &Topic| facts.evidence.is_known_to_have_matched(topic);
        problems.extend(of_policy(&exposure, &facts.files, has_matched));
    } else {
        drop_doubtful(&mut problems);
    }
    super::acknowledged::drop_warnings(&root, &mut problems);
    Ok(Checked { problems: sorted(problems), surveys, policy })
}

/// While the policy is faulty, nobody knows which frontmatter keys it lists.
fn drop_doubtful(problems: &mut Vec<Diagnostic>) {
    let is_of_key = |it: &Diagnostic| matches!(it.code, Code::Field | Code::Value);
    let is_in_note =
        |it: &Diagnostic| it.path.split('/').next().is_some_and(|it| AREAS.contains(&it));
    problems.retain(|it| !(is_of_key(it) && is_in_note(it)));
}

/// Where the policy disagrees with itself or with `facts`.
pub fn of_policy(
    exposure: &Exposure,
    facts: &Catalog<Reading>,
    has_matched: impl Fn(&Topic) -> bool,
) -> Vec<Diagnostic> {
    let overridden = lint::overridden(exposure.policy, exposure.now);
    [
        facts::all(exposure, facts),
        unmatched(exposure.policy, facts, has_matched),
        overridden,
        unused_tags(exposure.policy, facts),
    ]
    .concat()
}

/// `W_UNMATCHED` for each tag under `only-for:` that no fact has.
fn unused_tags(policy: &Policy, facts: &Catalog<Reading>) -> Vec<Diagnostic> {
    let mut unused = policy.only_for.clone();
    for summary in facts.iter().filter_map(|(_, reading)| reading.summary.as_ref().ok()) {
        summary.tags().for_each(|tag| drop(unused.remove(tag)));
    }
    let warn = |typed: String| {
        let message = format!("the rule on the tag `{typed}` matches no fact, so it hides nothing");
        Diagnostic::new(policy::PATH, Code::WarnUnmatched, message)
            .hint("if it is misspelt, `doss tag` lists the tags in use")
    };
    unused.into_values().map(warn).collect()
}

/// Checks only `paths`, which are relative to the root, and the policy. Unless the policy is among
/// them, or a fact is gone, is new or has links, the time this takes does not grow with the vault.
pub fn paths(vault: &Vault, paths: &[impl AsRef<[u8]>]) -> Result<Vec<Diagnostic>> {
    let root = vault.root()?;
    let named = |wanted: &str| paths.iter().any(|path| path.as_ref() == wanted.as_bytes());
    let mut problems = conflict_copies(vault);
    let policy =
        check_rules(vault, &root, named(access::PATH) || named(policy::PATH), &mut problems);
    if !named(policy::PATH) {
        problems.retain(Diagnostic::is_error);
    }
    let options = policy.as_ref().map(|policy| policy.reading.clone()).unwrap_or_default();
    let finder = policy.as_ref().map(|policy| finder_for(vault, &root, paths, policy));
    let finder = finder.and_then(|it| it.map_err(|problem| problems.push(problem)).ok());
    let finder = finder.unwrap_or_default();
    let mut named_facts = Vec::new();
    let namesakes =
        std::collections::BTreeMap::from(AREAS.map(|it| (it, namesakes(&root, it, paths))));
    let mut fact_is_gone = false;
    for raw in paths.iter().map(AsRef::as_ref) {
        let path = String::from_utf8_lossy(raw);
        let (top, rest) = path.split_once('/').unwrap_or((&path, ""));
        if str::from_utf8(raw).is_ok() && matches!(root.kind(raw), Err(Failure::Missing)) {
            fact_is_gone |= top == FACTS;
        } else if AREAS.contains(&top) && !rest.is_empty() {
            match content_path(&root, top, &raw[top.len() + 1..], &options, &finder) {
                Ok((path, reading)) => {
                    problems.extend(file_problems(top, &path, &reading, &namesakes[top]));
                    named_facts.extend((top == FACTS).then_some((path, reading)));
                }
                Err(warning) => problems.extend(warning),
            }
        } else if AREAS.contains(&top) {
            problems.extend(root.folder(top).err().map(|failure| failure.diagnostic(top)));
        } else if rest.split('/').any(names::is_ignored) {
        } else if top == devices::FOLDER {
            problems.extend(Device::read(&root, rest).err());
        } else if top == ledger::FOLDER || top == ledger::LEGACY {
            problems.extend(ledger::Validator::default().one(&root, &path));
        } else {
            problems.extend(root_entry(top));
        }
    }
    finder.finish();
    if paths.iter().any(|path| path.as_ref().starts_with(ledger::FOLDER.as_bytes())) {
        problems.extend(ledger::dropped(vault, &root, named));
    }
    let Some(policy) = policy else {
        drop_doubtful(&mut problems);
        return Ok(sorted(problems));
    };
    let exposure = Exposure::new(&policy, Timestamp::now());
    problems.extend(some_facts(&root, &exposure, &named_facts));
    if named(policy::PATH) || fact_is_gone {
        let facts = Survey::of_area(vault, &root, FACTS, Some(&policy)).files;
        problems.extend(match named(policy::PATH) {
            true => of_policy(&exposure, &facts, |_| false),
            false => unmatched(&policy, &facts, |_| false),
        });
    }
    Ok(sorted(problems))
}

/// The causes of the vault's seal that are not among `problems`: those that pass by themselves or
/// lie outside the files that were checked.
pub fn other_seal_causes(vault: &Vault, problems: &[Diagnostic]) -> Vec<Diagnostic> {
    let mut causes = status::seal(vault);
    causes.retain(|cause| {
        !problems.iter().any(|it| (&it.path, it.code) == (&cause.path, cause.code))
    });
    causes
}

/// Adds `W_SEALED` for each of [`other_seal_causes`].
pub fn with_seal_warnings(vault: &Vault, mut problems: Vec<Diagnostic>) -> Vec<Diagnostic> {
    problems.extend(other_seal_causes(vault, &problems).into_iter().map(|cause| Diagnostic {
        code: Code::WarnSealed,
        message: format!("every view is sealed: {}", cause.message),
        ..cause
    }));
    problems.sort();
    problems
}

/// The files in `area` that have the topic of one of `paths`. Only folders that could hold one are
/// listed.
fn namesakes(root: &Folder, area: &str, paths: &[impl AsRef<[u8]>]) -> Catalog<()> {
    let paths = paths.iter().filter_map(|path| str::from_utf8(path.as_ref()).ok());
    let topics = Vec::from_iter(
        paths.filter_map(|path| path.strip_prefix(area)?.strip_prefix('/')).map(Topic::of_file),
    );
    let wanted = std::collections::BTreeSet::from_iter(topics.iter().flat_map(Topic::scopes));
    let (mut found, mut folders) =
        (Catalog::default(), Vec::from_iter(wanted.contains("").then(String::new)));
    while let Some(folder) = folders.pop() {
        let prefix = doss_gate::catalog::prefix(&folder);
        let listed = root.folder(format!("{area}/{prefix}.")).ok().and_then(|it| it.list().ok());
        for (name, kind) in listed.iter().flatten() {
            let path = [&*prefix, &name.to_string_lossy()].concat();
            match walk::classify(&folder, name.as_bytes(), *kind) {
                Classified::Folder if wanted.contains(Topic::of_folder(&path).as_str()) => {
                    folders.push(path)
                }
                Classified::Entry(_) if wanted.contains(Topic::of_file(&path).as_str()) => {
                    found.insert(&path, ())
                }
                _ => {}
            }
        }
    }
    found
}

/// Lists `self/` only if a rule is a near miss of one of `paths`.
fn finder_for<'p>(
    vault: &Vault,
    root: &Folder,
    paths: &[impl AsRef<[u8]>],
    policy: &'p Policy,
) -> Result<Finder<'p>, Diagnostic> {
    let paths = paths.iter().filter_map(|path| str::from_utf8(path.as_ref()).ok());
    let facts = paths.filter_map(|path| path.strip_prefix(FACTS)?.strip_prefix('/'));
    let topics = Vec::from_iter(facts.map(Topic::of_file));
    if topics.is_empty() {
        return Ok(Finder::default());
    }
    let is_near = |rule: &Topic| {
        topics.iter().any(|topic| !topic.is_within(rule) && meant_by(rule, topic).is_some())
    };
    let listing =
        || root.folder(FACTS).map(|it| walk::walk(&it, "", &|_, _| {})).unwrap_or_default();
    Ok(Finder::new(Evidence::read(vault.path(), root, policy)?, policy, is_near, || {
        listing().names()
    }))
}

/// Holds `facts` against the policy, and reads no others but those that they link to.
fn some_facts(root: &Folder, exposure: &Exposure, facts: &[(String, Reading)]) -> Vec<Diagnostic> {
    let listing = LazyCell::new(|| {
        root.folder(FACTS).map(|folder| walk::walk(&folder, "", &|_, _| {})).unwrap_or_default()
    });
    let targets = LazyCell::new(|| Targets::new(listing.entries.iter().map(|(path, _)| &**path)));
    let summary_of = |path: &str| {
        let contents = root.read(format!("{FACTS}/{path}"), fact::MAX_BYTES).ok()?;
        Reading::of(path, &contents.bytes, &exposure.policy.reading).summary.ok()
    };
    let problems = facts.iter().flat_map(|(path, reading)| {
        let links = facts::links(exposure, path, reading, || &targets, summary_of);
        against_policy(exposure, path, reading, &Catalog::<()>::default()).chain(links)
    });
    problems.collect()
}

fn sorted(mut problems: Vec<Diagnostic>) -> Vec<Diagnostic> {
    problems.sort();
    problems.dedup();
    problems
}

fn check_rules(
    vault: &Vault,
    root: &Folder,
    with_access: bool,
    problems: &mut Vec<Diagnostic>,
) -> Option<Policy> {
    let policy = rules::policy(root).map_err(|errors| problems.extend(errors)).ok()?;
    problems.extend(policy.warnings.iter().cloned());
    if with_access {
        let access = rules::parse_access(&rules::read(root, access::PATH), &policy, vault.path());
        problems.extend(access.map_or_else(|errors| errors, |access| access.warnings));
    }
    Some(policy)
}

fn root_entry(name: &str) -> Option<Diagnostic> {
    if names::is_conflict_copy(name) {
        return (!names::is_conflict_copy_of(name, "policy")).then(|| survey::conflict_copy(name));
    }
    let belongs = names::is_ignored(name) || AREAS.contains(&name) || ROOT_ENTRIES.contains(&name);
    (!belongs).then(|| {
        Diagnostic::new(name, Code::Layout, "this does not belong in the vault's root")
            .hint("facts go in self/, what others said in peers/, and the rest in notes/")
    })
}

/// Reads one path in an area as a walk of that area would have come upon it. Gives the entry's path
/// and reading, or else any warning about a name that a walk passes over.
fn content_path(
    root: &Folder,
    area: &str,
    inside: &[u8],
    options: &ReadOptions,
    finder: &Finder,
) -> Result<(String, Reading), Option<Diagnostic>> {
    let mut path = String::new();
    let mut parts = inside.split(|&byte| byte == b'/').filter(|part| !part.is_empty());
    while let Some(name) = parts.next() {
        let folder = path.clone();
        path = doss_gate::catalog::prefix(&folder) + &String::from_utf8_lossy(name);
        let from_root = format!("{area}/{path}");
        let reading =
            match walk::classify(&folder, name, root.kind(&from_root).unwrap_or(Kind::File)) {
                Classified::Ignored if names::is_conflict_copy(&path) => {
                    return Err(Some(survey::conflict_copy(&from_root)));
                }
                Classified::Ignored => break,
                Classified::Folder => continue,
                Classified::Entry(Some(names::Refusal::Attachment)) => Reading::of_attachment(
                    &from_root,
                    root.stat(&from_root).map(|it| it.st_size as usize),
                ),
                Classified::Entry(Some(refusal)) => {
                    Reading::refused(refusal.diagnostic(&from_root).into())
                }
                Classified::Entry(None) if parts.next().is_some() => break,
                Classified::Entry(None) => {
                    let contents = root.read(&from_root, fact::MAX_BYTES);
                    Reading::of_contents(&from_root, contents.as_ref(), options, finder)
                }
            };
        return Ok((path, reading));
    }
    Err(None)
}

fn file_problems<T>(
    area: &str,
    path: &str,
    reading: &Reading,
    neighbours: &Catalog<T>,
) -> Vec<Diagnostic> {
    let mut problems = reading.problems.clone();
    problems.extend(decision::clash(area, neighbours, path, &Topic::of_file(path)));
    problems
}

/// A rule that once `has_matched` is not misspelt, and holds follow its fact's text, so it is no leak.
fn unmatched<T>(
    policy: &Policy,
    facts: &Catalog<T>,
    has_matched: impl Fn(&Topic) -> bool,
) -> Vec<Diagnostic> {
    let rules = lint::unmatched(policy, |topic| facts.covers(topic));
    let mut warnings = lint::describe_unmatched(&rules, facts);
    warnings.iter_mut().zip(&rules).for_each(|(it, rule)| it.may_leak &= !has_matched(rule.topic));
    warnings
}

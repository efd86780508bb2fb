//! Where a piece of work stood when a conversation ended. Each checkpoint is a new note under
//! `notes/checkpoints/PROJECT/`, which names those that it follows. So two devices never write one
//! file, and the open loops of both are there when they meet.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result, bail, ensure};
use doss_engine::vault::folder::Folder;
use doss_engine::vault::{AREAS, Vault, git, walk};
use doss_gate::yaml::{Node, YamlText};
use doss_gate::{fact, names, text};
use git2::{Delta, DiffOptions};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::name::Name;
use super::note::{self, field};

pub const FOLDER: &str = "notes/checkpoints";
const MAX_SUMMARY_BYTES: usize = 16 << 10;
const MAX_LOOP_BYTES: usize = 1 << 10;
const MAX_LOOPS: usize = 50;
const MOST_CHANGES: usize = 200;
const LOOPS: &str = "\n## Open loops\n\n";

struct Checkpoint {
    name: String,
    made: Timestamp,
    /// The vault's HEAD, or empty.
    commit: String,
    /// The names of the files that it replaces.
    follows: Vec<String>,
    summary: String,
    open_loops: Vec<String>,
}

#[derive(Serialize)]
pub struct Resumed {
    pub summary: String,
    pub open_loops: Vec<String>,
    pub ts: String,
    /// The topics that were written or removed since, at most [`MOST_CHANGES`].
    pub changed_since: Vec<String>,
}

pub fn add(
    vault: &Vault,
    project: &str,
    summary: &str,
    loops: &[String],
    writer: &str,
) -> Result<()> {
    let (root, folder) = (vault.root()?, folder_of(project)?);
    ensure!(loops.len() <= MAX_LOOPS, "a checkpoint may have {MAX_LOOPS} open loops — join some");
    let mut body = field("summary", summary, MAX_SUMMARY_BYTES)? + "\n" + LOOPS;
    for open_loop in loops {
        let text = field("open loop", open_loop, MAX_LOOP_BYTES)?;
        body += &format!("- [ ] {}\n", Vec::from_iter(text.lines()).join("\n  "));
    }
    let _one_at_a_time = note::lock(&root)?;
    let follows = json!(Vec::from_iter(latest(&root, &folder).into_iter().map(|it| it.name)));
    let (now, commit, writer) = (Timestamp::now(), git::head(vault.path()), json!(writer));
    let file = format!(
        "---\nx-at: \"{now}\"\nx-writer: {writer}\nx-commit: \"{commit}\"\nx-follows: {follows}\n---\n\
         # Checkpoint\n\n{body}"
    );
    let name = format!("{}-{}.md", now.strftime("%Y%m%d-%H%M%S"), doss_engine::random::hex(4)?);
    if let Err(faults) = fact::Fact::parse(&name, file.as_bytes(), &Default::default()) {
        bail!("nothing was saved, since the note would be faulty: {}", faults[0]);
    }
    let save = || root.make_folder(&folder, 0o755)?.replace(&name, file.as_bytes());
    save().with_context(|| format!("cannot write to {folder}"))?;
    // A file's time lags the clock by up to a tick, and the next write must count as later.
    std::thread::sleep(std::time::Duration::from_millis(10));
    Ok(())
}

/// The newest checkpoint, with the open loops of any that it did not know of.
pub fn resume(vault: &Vault, project: &str) -> Result<Resumed> {
    let root = vault.root()?;
    let latest = latest(&root, &folder_of(project)?);
    let (Some(oldest), Some(newest)) = (latest.first(), latest.last()) else {
        let known = root.names_in(FOLDER).unwrap_or_default();
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        bail!("`{project}` has no checkpoint — the projects that have one: {known}");
    };
    let mut seen = HashSet::new();
    let loops = latest.iter().rev().flat_map(|it| &it.open_loops).filter(|it| seen.insert(*it));
    Ok(Resumed {
        summary: newest.summary.clone(),
        open_loops: loops.cloned().collect(),
        ts: newest.made.to_string(),
        changed_since: changed_since(vault, &root, oldest),
    })
}

pub fn is_path(path: &str) -> bool {
    path.strip_prefix(FOLDER).is_some_and(|rest| rest.starts_with('/'))
}

/// A project is often named by its path or address, so any name is made into one folder's.
fn folder_of(project: &str) -> Result<String> {
    let words = project.split(|c: char| !c.is_alphanumeric() && !"+#_".contains(c));
    let name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    ensure!(!name.is_empty(), "the project is blank — give it a short name");
    Ok(format!("notes/{}", Name::parse(&format!("{FOLDER}/{name}"))?.topic))
}

/// Those that no other follows, oldest first.
fn latest(root: &Folder, folder: &str) -> Vec<Checkpoint> {
    let read = |name: String| {
        let bytes = root.read(format!("{folder}/{name}"), fact::MAX_BYTES).ok()?.bytes;
        parse(name, &text::decode("", &bytes).ok()?.replace("\r\n", "\n"))
    };
    let mut all = Vec::from_iter(root.names_in(folder).into_iter().flatten().filter_map(read));
    let followed = HashSet::<_>::from_iter(all.iter().flat_map(|it| it.follows.clone()));
    all.retain(|checkpoint| !followed.contains(&checkpoint.name));
    all.sort_by_key(|checkpoint| checkpoint.made);
    all
}

/// A loop that the owner has ticked off in their note app is closed.
fn parse(name: String, file: &str) -> Option<Checkpoint> {
    let parts = fact::fence::split("", file).ok()?;
    let source = YamlText::new("", parts.frontmatter?.0, 0);
    let tree = source.parse().ok()?;
    let values = |key: &str| {
        let entry = tree.entries()?.iter().find(|entry| &*entry.key == key)?;
        Some(Vec::from_iter(entry.value.items().iter().filter_map(Node::scalar).map(String::from)))
    };
    let body = parts.body.strip_prefix("# Checkpoint\n").unwrap_or(parts.body);
    let (summary, loops) = body.rsplit_once(LOOPS.trim_end_matches('\n')).unwrap_or((body, ""));
    let open = loops.split("\n- [").filter_map(|item| item.strip_prefix(" ] "));
    Some(Checkpoint {
        name,
        made: values("x-at")?.concat().parse().ok()?,
        commit: values("x-commit").unwrap_or_default().concat(),
        follows: values("x-follows").unwrap_or_default(),
        summary: summary.trim().into(),
        open_loops: open.map(|text| text.trim_end().replace("\n  ", "\n")).collect(),
    })
}

/// Git knows what differs from the checkpoint's commit, and a file's time whether that came later.
fn changed_since(vault: &Vault, root: &Folder, checkpoint: &Checkpoint) -> Vec<String> {
    let by_git = || -> Result<Vec<(String, bool)>> {
        let repository = git::open_history(vault.path())?;
        let tree = repository.revparse_single(&checkpoint.commit)?.peel_to_tree()?;
        let mut options = DiffOptions::new();
        options.include_untracked(true).recurse_untracked_dirs(true);
        let diff = repository.diff_tree_to_workdir_with_index(Some(&tree), Some(&mut options))?;
        let file = |delta: git2::DiffDelta| {
            Some((delta.new_file().path()?.to_str()?.into(), delta.status() == Delta::Deleted))
        };
        Ok(diff.deltas().filter_map(file).collect())
    };
    let all = || {
        let areas = AREAS.into_iter().filter_map(|area| Some((area, root.folder(area).ok()?)));
        let files = areas.flat_map(|(area, folder)| walk::walk(&folder, area, &|_, _| {}).entries);
        files.map(|(path, _)| (path.into(), false)).collect()
    };
    let is_later = |path: &String| {
        let modified = vault.path().join(path).metadata().and_then(|file| file.modified());
        modified.ok().and_then(|it| Timestamp::try_from(it).ok()) > Some(checkpoint.made)
    };
    let is_note = |path: &String| {
        path.split_once('/').is_some_and(|(area, _)| AREAS.contains(&area))
            && names::strip_markdown_extension(path).is_some()
            && !path.split('/').any(names::is_ignored)
            && !is_path(path)
    };
    let files = by_git().unwrap_or_else(|_| all()).into_iter();
    let changed = files.filter(|(path, is_gone)| is_note(path) && (*is_gone || is_later(path)));
    let names = changed.map(|(path, _)| Name::of_path(&path)).filter(|it| !it.is_bookkeeping());
    let names = BTreeSet::from_iter(names.map(|name| name.to_string()));
    names.into_iter().take(MOST_CHANGES).collect()
}

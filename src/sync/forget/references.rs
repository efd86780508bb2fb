//! Every name by which git keeps a commit: branches, tags, stashes, and their reflogs. Each is
//! moved to the rewritten commit, so that the owner loses no other work.

use anyhow::Result;
use git2::{Commit, Oid, Signature};

use super::commits::Rewritten;
use crate::git::repo::Repo;

pub struct References(Vec<Reference>);

struct Reference {
    name: String,
    /// `None` if it names another reference, as HEAD does.
    target: Option<Oid>,
    /// Oldest first.
    log: Vec<LogEntry>,
}

struct LogEntry {
    from: Oid,
    to: Oid,
    by: Signature<'static>,
    message: String,
}

impl References {
    pub fn read(repo: &Repo) -> Result<Self> {
        let mut all = Vec::new();
        for reference in repo.git.references()?.chain([repo.git.find_reference("HEAD")]) {
            let reference = reference?;
            let name = String::from_utf8(reference.name_bytes().into())?;
            let entry = |entry: git2::ReflogEntry| LogEntry {
                from: entry.id_old(),
                to: entry.id_new(),
                by: entry.committer().to_owned(),
                message: String::from_utf8_lossy(entry.message_bytes().unwrap_or_default()).into(),
            };
            // Reading a log that does not exist would start one.
            let log = match repo.git.reference_has_log(&name)? {
                true => repo.git.reflog(&name)?.iter().rev().map(entry).collect(),
                false => Vec::new(),
            };
            all.push(Reference { name, target: reference.target(), log });
        }
        Ok(Self(all))
    }

    pub fn commits(&self, repo: &Repo) -> Vec<Oid> {
        let logged = self.0.iter().flat_map(|it| &it.log).flat_map(|entry| [entry.from, entry.to]);
        let ids = self.0.iter().filter_map(|reference| reference.target).chain(logged);
        ids.filter_map(|id| Some(commit_of(repo, id)?.id())).collect()
    }

    pub fn update(&self, repo: &Repo, rewritten: &Rewritten) -> Result<()> {
        for Reference { name, target, .. } in &self.0 {
            if let Some(new) =
                target.map(|old| replacement(repo, old, rewritten)).transpose()?.flatten()
            {
                repo.git.reference(name, new, true, "doss forget")?;
            }
        }
        // Last, since each of those moves was logged with the old commit.
        self.0.iter().try_for_each(|reference| reference.write_log(repo, rewritten))
    }
}

impl Reference {
    fn write_log(&self, repo: &Repo, rewritten: &Rewritten) -> Result<()> {
        if !repo.git.reference_has_log(&self.name)? {
            return Ok(());
        }
        let mut log = repo.git.reflog(&self.name)?;
        let mut ids = log.iter().flat_map(|entry| [entry.id_old(), entry.id_new()]);
        if !ids.any(|id| commit_of(repo, id).is_some_and(|it| rewritten.contains_key(&it.id()))) {
            return Ok(());
        }
        while !log.is_empty() {
            log.remove(log.len() - 1, false)?;
        }
        for LogEntry { to, by, message, .. } in &self.log {
            let new = replacement(repo, *to, rewritten)?;
            // The old message repeats that of its commit.
            let commit = new.and_then(|new| commit_of(repo, new));
            let summary =
                commit.as_ref().and_then(Commit::summary_bytes).map(String::from_utf8_lossy);
            log.append(new.unwrap_or(*to), by, Some(summary.as_deref().unwrap_or(message)))?;
        }
        Ok(log.write()?)
    }
}

fn commit_of(repo: &Repo, id: Oid) -> Option<Commit<'_>> {
    repo.git.find_object(id, None).ok()?.peel_to_commit().ok()
}

/// What takes the place of a commit, or of a tag that leads to one.
fn replacement(repo: &Repo, id: Oid, rewritten: &Rewritten) -> Result<Option<Oid>> {
    let Ok(tag) = repo.git.find_tag(id) else { return Ok(rewritten.get(&id).copied()) };
    let Some(target) = replacement(repo, tag.target_id(), rewritten)? else { return Ok(None) };
    let Some(tagger) = tag.tagger() else { return Ok(Some(target)) };
    let [name, message] =
        [tag.name_bytes(), tag.message_bytes().unwrap_or_default()].map(String::from_utf8_lossy);
    let target = repo.git.find_object(target, None)?;
    Ok(Some(repo.git.tag_annotation_create(&name, &target, &tagger, &message)?))
}

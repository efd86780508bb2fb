//! Commits the ledger, the device records and the owner's edits, each apart and in that order, so
//! that `git revert HEAD` undoes an edit and nothing else.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use doss_engine::vault::check::{self, Checked};
use doss_engine::vault::{LOCAL, Vault, devices, ledger, records};
use doss_gate::diagnostic::Diagnostic;
use doss_gate::names;
use doss_gate::text::printable;

use super::pre_commit;
use super::select::{self, Candidates};
use crate::git::changed;
use crate::git::repo::{self, Changes};
use crate::sync::selection::Selection;
use crate::sync::{SyncRun, Trigger, withhold};

/// A commit's body names this many paths at most.
const MOST_NAMED: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Whatever a new vault's folder holds.
    Unchecked,
    Sound,
    /// The device records and the ledger.
    Records,
    Ledger,
}

#[derive(Default)]
pub struct Committed {
    pub made: bool,
    /// Of a commit of what is sound.
    pub checked: Option<Checked>,
    /// Faults that `check` does not know of.
    pub faults: Vec<Diagnostic>,
    /// Paths that still differ from the commit.
    pub left: BTreeSet<Vec<u8>>,
}

/// Commits the sound changes in one folder outside `self/`, and sends nothing.
pub fn folder(vault: &Vault, folder: &str, subject: &str) -> Result<()> {
    let mut session = SyncRun::begin(vault, Trigger::Command)?;
    let selection = session.select_sound(folder)?;
    session.commit_selection(selection, subject, &mut Committed::default())
}

impl SyncRun {
    /// Each part is committed whatever became of the one before it.
    pub fn commit(&mut self, scope: Scope, subject: &str) -> Result<Committed> {
        let mut committed = Committed::default();
        if scope == Scope::Unchecked {
            ledger::settle(&self.repo.vault)?;
            let changed = Candidates::new(&self.repo, changed::candidates(&self.repo, &[])?);
            self.commit_selection(changed.select(&self.repo, &[])?, subject, &mut committed)?;
            return Ok(committed);
        }
        let mut results = vec![self.commit_ledger(scope, &mut committed)];
        if self.trigger == Trigger::Background {
            results.push(self.commit_requests(&mut committed));
        }
        if scope != Scope::Ledger {
            let records = self.select_sound(devices::FOLDER);
            results.push(records.and_then(|it| self.commit_selection(it, subject, &mut committed)));
        }
        if scope == Scope::Sound {
            results.push(self.commit_edits(subject, &mut committed));
        }
        results.into_iter().collect::<Result<()>>().map(|()| committed)
    }

    /// A save that became a conflict copy may be a redaction, so its holds go with this very sync.
    pub(in crate::sync) fn commit_holds(&mut self) -> Result<()> {
        let changes = withhold::uncommitted_holds(&self.repo)?;
        let selection = Selection { changes, ..Selection::default() };
        self.commit_selection(selection, "doss: hold a fact", &mut Committed::default())
    }

    fn select_sound(&self, folder: &str) -> Result<Selection> {
        let repo = &self.repo;
        let paths = changed::candidates(repo, &[folder.as_bytes()])?;
        if paths.is_empty() {
            return Ok(Selection::default());
        }
        let changed = Candidates::new(repo, paths.iter().cloned());
        let problems = check::paths(&repo.vault, &paths)?;
        changed.select(repo, &Vec::from_iter(problems.iter().filter(|it| it.is_error())))
    }

    fn commit_edits(&mut self, subject: &str, committed: &mut Committed) -> Result<()> {
        // A hook may mend files and stage them, as a formatter does. What it wrote is then checked.
        for _ in 0..2 {
            let (mut selection, checked) = select::edits(&self.repo)?;
            self.untrack_local(&mut selection)?;
            if pre_commit::accepts(&self.repo, &selection.changes, self.trigger)? {
                committed.checked = Some(checked);
                return self.commit_selection(selection, subject, committed);
            }
        }
        bail!(
            "the pre-commit hook keeps changing what is to be committed — commit with git, or run `doss sync --no-verify`"
        )
    }

    fn untrack_local(&self, selection: &mut Selection) -> Result<()> {
        let tree = self.repo.tree(self.repo.head()?)?;
        if tree.as_ref().is_some_and(|tree| tree.get_name(LOCAL).is_some()) {
            let tracked = self.repo.changes(tree.as_ref(), None)?.into_iter();
            selection.changes.extend(tracked.filter(|(path, _)| path.starts_with(b"local/")));
            selection.warnings.push("local/ had been committed, and is no longer — git's history still holds it, so replace any key that was in it".into());
        }
        Ok(())
    }

    pub fn commit_selection(
        &mut self,
        Selection { mut changes, left, faults, warnings, is_judged }: Selection,
        subject: &str,
        committed: &mut Committed,
    ) -> Result<()> {
        self.warnings.extend(warnings);
        committed.faults.extend(faults);
        committed.left.extend(left);
        let head = self.repo.head()?;
        let was_judged = head.is_some_and(|head| self.repo.is_judged(head));
        // What the owner committed with git is judged by a commit that may change nothing.
        let judges_more = is_judged && !was_judged;
        if changes.is_empty() && !judges_more {
            return Ok(());
        }
        let repo = &self.repo;
        withhold::keep_holds(repo, &mut changes)?;
        let (old, new) = (repo.tree(head)?, repo.edited(repo.tree(head)?.as_ref(), &changes)?);
        if judges_more || old.as_ref().is_none_or(|old| old.id() != new) {
            let has_facts = changes.keys().any(|path| repo::fact_path(path).is_some());
            let is_judged = is_judged || (was_judged && !has_facts);
            let body = describe(&repo.changes(old.as_ref(), repo.tree(Some(new))?.as_ref())?);
            let commit = repo.write_commit_as(
                is_judged,
                new,
                head.as_slice(),
                &format!("{subject}\n\n{body}"),
            )?;
            repo.move_branch(head, commit)?;
            committed.made = true;
        }
        repo.update_index(&self.lock, &changes)
    }
}

/// A line for each path: a fact by its topic, and any other file by its name.
fn describe(changes: &Changes) -> String {
    let line = |(path, version): (&Vec<u8>, &Option<_>)| {
        let topic = repo::fact_path(path).and_then(names::strip_markdown_extension);
        let name = topic.map_or(String::from_utf8_lossy(path), Into::into);
        format!("{} {}", if version.is_some() { "Changed" } else { "Deleted" }, printable(&name))
    };
    let changes = Vec::from_iter(changes.iter().filter(|(path, _)| !records::is_path(path)));
    let mut lines = Vec::from_iter(changes.iter().copied().take(MOST_NAMED).map(line));
    if changes.len() > MOST_NAMED {
        lines.push(format!("and {} more", changes.len() - MOST_NAMED));
    }
    lines.join("\n")
}

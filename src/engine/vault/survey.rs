//! Every file of an area, read once for the owner: by `check`, `tidy`, `explain` and `diff`.

use std::convert::Infallible;

use doss_gate::catalog::Catalog;
use doss_gate::decision::{Gate, Verdict};
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::fact::{self, Fact, Outline, Summary};
use doss_gate::holds::Holds;
use doss_gate::names::Refusal;
use doss_gate::policy::Policy;
use doss_gate::policy::reading::ReadOptions;
use jiff::civil::Date;

use super::folder::{Contents, Failure, Folder};
use super::holds::{Evidence, Finder};
use super::save::Read;
use super::{AREAS, FACTS, Vault, status, walk};

#[derive(Default)]
pub struct Survey {
    pub files: Catalog<Reading>,
    /// About the area itself, and the conflict copies in it.
    pub problems: Vec<Diagnostic>,
    /// What the facts in `self/` were held against.
    pub evidence: Evidence,
}

/// What one file says of itself, whoever may see it.
#[derive(Debug)]
pub struct Reading {
    /// Or the code of the first error that withholds it.
    pub summary: Result<Summary, Code>,
    /// The file's [`digest`], or 0 if it has an error.
    pub digest: u64,
    pub verify_by: Option<Date>,
    pub hides_itself: bool,
    pub outline: Outline,
    pub holds: Holds,
    /// Those of its holds that the owner has not rejected.
    pub waiting: Holds,
    pub problems: Vec<Diagnostic>,
}

impl Reading {
    /// `path` is relative to the vault's root.
    pub fn of(path: &str, bytes: &[u8], options: &ReadOptions) -> Self {
        match Fact::parse(path, bytes, options) {
            Ok(fact) => Self {
                summary: Ok(fact.summary.clone()),
                digest: digest(bytes),
                verify_by: fact.verify_by,
                hides_itself: fact.hides_itself,
                outline: fact.outline(),
                ..Self::refused(fact.remarks)
            },
            Err(problems) => Self::refused(problems),
        }
    }

    /// An attachment is not read for a report, so its size stands for its bytes.
    pub fn of_attachment(path: &str, size: Result<usize, Failure>) -> Self {
        let size = size.map_err(|failure| failure.diagnostic(path));
        match size
            .and_then(|size| Ok((Summary::of_attachment(path, size, &size.to_le_bytes())?, size)))
        {
            Ok((summary, size)) => {
                Self { summary: Ok(summary), digest: size as u64, ..Self::refused(Vec::new()) }
            }
            Err(problem) => Self::refused(problem.into()),
        }
    }

    pub fn refused(problems: Vec<Diagnostic>) -> Self {
        let summary = Err(problems.first().map_or(Code::Read, |problem| problem.code));
        let (verify_by, hides_itself, outline, holds, waiting, digest) = Default::default();
        Self { summary, verify_by, hides_itself, outline, holds, waiting, digest, problems }
    }

    /// Whether a grant would serve it to a reader of all its tags.
    pub fn is_servable(&self) -> bool {
        self.summary.as_ref().is_ok_and(|it| !it.is_suggested() && !it.is_empty())
    }

    /// Whether no tag keeps this line of the file from `gate`.
    pub fn shows_line(&self, gate: &Gate, line: usize) -> bool {
        let mut around =
            self.outline.parts.iter().filter(|it| (it.first_line..=it.last_line).contains(&line));
        self.summary.as_ref().is_ok_and(|it| it.whole_tags().iter().all(|tag| gate.allows(tag)))
            && around.all(|part| gate.allows(&part.tag))
    }

    /// Also finds its holds, faulty or not, if it is a fact.
    pub fn of_contents(
        path: &str,
        contents: Result<&Contents, &Failure>,
        options: &ReadOptions,
        finder: &Finder,
    ) -> Self {
        let bytes = match contents {
            Ok(contents) => &contents.bytes,
            Err(failure) => return Self::refused(failure.diagnostic(path).into()),
        };
        let reading = Self::of(path, bytes, options);
        match path.split_once('/') {
            Some((FACTS, path)) => reading.with_holds(finder, path, bytes),
            _ => reading,
        }
    }

    /// `path` is relative to `self/`, and `bytes` are what this was made of.
    pub fn with_holds(self, finder: &Finder, path: &str, bytes: &[u8]) -> Self {
        let holds = finder.holds_on(path, bytes);
        Self { waiting: finder.evidence.recorded.waiting(&holds), holds, ..self }
    }
}

impl Survey {
    /// Of `self/`, `peers/` and `notes/`, in that order.
    pub fn of_areas(vault: &Vault, root: &Folder, policy: Option<&Policy>) -> [Self; 3] {
        AREAS.map(|area| Self::of_area(vault, root, area, policy))
    }

    /// An area that does not exist is empty. `policy` is `None` if it cannot be read.
    pub fn of_area(vault: &Vault, root: &Folder, area: &str, policy: Option<&Policy>) -> Self {
        let folder = match root.folder(area) {
            Ok(folder) => folder,
            Err(Failure::Missing) => return Self::default(),
            Err(failure) => {
                return Self { problems: failure.diagnostic(area).into(), ..Self::default() };
            }
        };
        let listing = walk::walk(&folder, "", &|_, _| {});
        let options = policy.map(|policy| policy.reading.clone()).unwrap_or_default();
        let mut problems = Vec::new();
        let finder = policy.filter(|_| area == FACTS).and_then(|policy| {
            let evidence = Evidence::read(vault.path(), root, policy);
            let evidence = evidence.map_err(|problem| problems.push(problem)).ok()?;
            Some(Finder::new(evidence, policy, |_| true, || listing.names()))
        });
        let finder = finder.unwrap_or_default();
        let mut readings: Vec<_> =
            listing.entries.iter().map(|(path, refusal)| (&**path, (*refusal, None))).collect();
        walk::for_each_file(&folder, &mut readings, |folder, name, path, (refusal, reading)| {
            let path = [area, "/", path].concat();
            *reading = Some(match (refusal, folder) {
                (Some(Refusal::Attachment), _) => {
                    Reading::of_attachment(&path, root.stat(&path).map(|it| it.st_size as usize))
                }
                (Some(refusal), _) => Reading::refused(refusal.diagnostic(&path).into()),
                (None, Err(failure)) => {
                    Reading::of_contents(&path, Err(failure), &options, &finder)
                }
                (None, Ok(folder)) => {
                    let contents = folder.read_listed(name, fact::MAX_BYTES);
                    Reading::of_contents(&path, contents.as_ref(), &options, &finder)
                }
            });
        });
        let files =
            readings.into_iter().filter_map(|(path, (_, reading))| Some((path.into(), reading?)));
        let copies =
            listing.conflict_copies.iter().map(|path| conflict_copy(&format!("{area}/{path}")));
        problems.extend(copies);
        Self { files: files.collect(), problems, evidence: finder.finish() }
    }

    /// Withholds each fact in a survey of `self/` that a program has open for writing, as every view
    /// does, and says so. The survey judged what it held so far.
    pub fn withhold_unfinished(&mut self, root: &Folder) -> Vec<Diagnostic> {
        let Ok(folder) = root.folder(FACTS) else { return Vec::new() };
        let mut files = Vec::from_iter(self.files.iter().map(|(path, _)| (path, false)));
        walk::for_each_file(&folder, &mut files, |folder, name, _, is_open| {
            *is_open = folder.is_ok_and(|it| matches!(it.read_save(name, 0), Read::BeingWritten));
        });
        let open = Vec::from_iter(files.iter().filter(|it| it.1).map(|it| it.0.to_owned()));
        let withhold = |path: &String| {
            let problem = status::being_written(&format!("{FACTS}/{path}"));
            self.files.insert(path, Reading::refused(problem.clone().into()));
            problem
        };
        open.iter().map(withhold).collect()
    }

    /// What the gate makes of the file at `path`, in a survey of `self/`.
    pub fn verdict(&self, gate: &Gate, path: &str) -> Verdict {
        let summary = || {
            let reading = self.files.get(path).ok_or(Code::Read)?;
            Ok((reading.summary.clone()?, reading.holds.clone()))
        };
        let Ok(verdict) = gate.judge(&self.files, path, || Ok::<_, Infallible>(summary()));
        verdict
    }
}

pub fn conflict_copy(path: &str) -> Diagnostic {
    Diagnostic::new(path, Code::WarnConflict, "a sync tool's conflict copy, which is ignored")
        .hint("move what it holds into the original, then delete it")
}

/// Tells versions of a file apart, in any process.
pub fn digest(file: &[u8]) -> u64 {
    use sha2::{Digest, Sha256};
    u64::from_le_bytes(Sha256::digest(file).as_chunks().0[0])
}

//! Every file of an area, read once for the owner: by `check`, `tidy`, `explain` and `diff`.

use std::convert::Infallible;

use jiff::civil::Date;

use super::folder::{Contents, Failure, Folder};
use super::walk;
use crate::disclosure::catalog::Catalog;
use crate::disclosure::diagnostic::{Code, Diagnostic};
use crate::disclosure::fact::{self, Fact, Summary};
use crate::disclosure::gate::{Gate, Verdict};

#[derive(Default)]
pub struct Survey {
    pub files: Catalog<Reading>,
    /// About the area itself, and the conflict copies in it.
    pub problems: Vec<Diagnostic>,
}

/// What one file says of itself, whatever the policy.
#[derive(Debug)]
pub struct Reading {
    /// Or the code of the first error that withholds it.
    pub summary: Result<Summary, Code>,
    pub verify_by: Option<Date>,
    pub problems: Vec<Diagnostic>,
}

impl Reading {
    /// `path` is relative to the vault's root.
    pub fn of(path: &str, bytes: &[u8]) -> Self {
        match Fact::parse(path, bytes) {
            Ok(Fact { summary, verify_by, remarks, .. }) => {
                Self { summary: Ok(summary), verify_by, problems: remarks }
            }
            Err(problems) => Self::refused(problems),
        }
    }

    pub fn refused(problems: Vec<Diagnostic>) -> Self {
        let code = problems.first().map_or(Code::Read, |problem| problem.code);
        Self { summary: Err(code), verify_by: None, problems }
    }

    pub fn of_contents(path: &str, contents: Result<&Contents, &Failure>) -> Self {
        match contents {
            Ok(contents) => Self::of(path, &contents.bytes),
            Err(failure) => Self::refused(failure.diagnostic(path).into()),
        }
    }
}

impl Survey {
    /// An area that does not exist is empty.
    pub fn of_area(root: &Folder, area: &str) -> Self {
        let folder = match root.folder(area) {
            Ok(folder) => folder,
            Err(Failure::Missing) => return Self::default(),
            Err(failure) => {
                return Self { problems: failure.diagnostic(area).into(), ..Self::default() };
            }
        };
        let listing = walk::walk(&folder, "", &|_, _| {});
        let mut readings: Vec<_> =
            listing.entries.iter().map(|(path, refusal)| (&**path, (*refusal, None))).collect();
        walk::for_each_file(&folder, &mut readings, |folder, name, path, (refusal, reading)| {
            let path = [area, "/", path].concat();
            *reading = Some(match (refusal, folder) {
                (Some(refusal), _) => Reading::refused(refusal.diagnostic(&path).into()),
                (None, Err(failure)) => Reading::of_contents(&path, Err(failure)),
                (None, Ok(folder)) => {
                    let contents = folder.read_listed(name, fact::MAX_BYTES);
                    Reading::of_contents(&path, contents.as_ref())
                }
            });
        });
        let files =
            readings.into_iter().filter_map(|(path, (_, reading))| Some((path.into(), reading?)));
        let copies =
            listing.conflict_copies.iter().map(|path| conflict_copy(&format!("{area}/{path}")));
        Self { files: files.collect(), problems: copies.collect() }
    }

    /// What the gate makes of the file at `path`, in a survey of `self/`.
    pub fn verdict(&self, gate: &Gate, path: &str) -> Verdict {
        let summary = || self.files.get(path).map_or(Err(Code::Read), |reading| reading.summary);
        let Ok(verdict) = gate.judge(&self.files, path, || Ok::<_, Infallible>(summary()));
        verdict
    }
}

pub fn conflict_copy(path: &str) -> Diagnostic {
    Diagnostic::new(path, Code::WarnConflict, "a sync tool's conflict copy, which is ignored")
        .hint("move what it holds into the original, then delete it")
}

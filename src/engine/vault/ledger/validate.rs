//! Checks ledger files. Asked again, it reads only what was appended since. A later run skips the
//! files that have not changed at all.

use std::collections::HashMap;
use std::io::{self, BufRead};
use std::os::fd::AsFd;

use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::names;
use rustix::fs::OFlags;

use super::lines::{Bookmark, Lines, MAX_LINE};
use super::{FOLDER, MOVING, cache, files, line};
use crate::sys::{self, Writers};
use crate::vault::folder::{Failure, Folder, Stamp};

const MAX_PROBLEMS: usize = 20;
const CACHE: &str = "valid-ledgers.json";

#[derive(Default)]
pub struct Validator {
    /// The files that were valid.
    checked: HashMap<String, Checked>,
    /// The stamps of the files that were read from start to end and valid, here or in an earlier
    /// run. `None` until the cache is loaded.
    valid: Option<HashMap<String, Stamp>>,
    /// The size of the files added to `valid` since it was saved.
    unsaved: u64,
}

#[derive(Default)]
struct Checked {
    stamp: Option<Stamp>,
    /// Where the last ended line ends, and its number.
    read: Bookmark,
    lines: usize,
}

impl Validator {
    pub fn all(&mut self, root: &Folder) -> Vec<Diagnostic> {
        let paths = match files::paths(root) {
            Err(failure) => return failure.diagnostic(FOLDER).into(),
            Ok(paths) => paths,
        };
        self.checked.retain(|path, _| root.stat(path).is_ok());
        let problems = paths.iter().flat_map(|path| self.one(root, path)).collect();
        if let Some(valid) = self.valid.as_mut().filter(|_| self.unsaved >= files::FULL) {
            valid.retain(|path, stamp| root.stamp(path) == Some(*stamp));
            cache::save(root, CACHE, valid);
            self.unsaved = 0;
        }
        problems
    }

    pub fn one(&mut self, root: &Folder, path: &str) -> Vec<Diagnostic> {
        let name = path.strip_prefix("ledger/").unwrap_or(path);
        if !name.strip_suffix(".log").is_some_and(names::is_plain) {
            let problem = Diagnostic::new(path, Code::Ledger, "a ledger is named <device>.log");
            return problem.hint("move this out of ledger/").into();
        }
        match self.resume(root, path) {
            Ok(problems) => problems,
            Err(Failure::Missing) => Vec::new(),
            Err(failure) => failure.diagnostic(path).into(),
        }
    }

    fn resume(&mut self, root: &Folder, path: &str) -> Result<Vec<Diagnostic>, Failure> {
        let stamp = root.stamp(path);
        let valid = self.valid.get_or_insert_with(|| cache::load(root, CACHE));
        let known = self.checked.get(path).and_then(|checked| checked.stamp);
        if stamp.is_some() && [known, valid.get(path).copied()].contains(&stamp) {
            return Ok(Vec::new());
        }
        let file = root.open(path, OFlags::RDONLY)?;
        let checked = self.checked.remove(path).filter(|checked| checked.read.only_grew(&file));
        let Checked { read, lines, .. } = checked.unwrap_or_default();
        let Scan { mut problems, open_end, end, lines } =
            scan(path, Lines::between(&file, read.end, u64::MAX), lines)?;
        // A last line is bad, not unfinished, only if nobody is or was about to finish it.
        let whole = open_end.is_none();
        problems.extend(open_end.filter(|_| {
            root.stat(MOVING).is_err()
                && sys::take_read_lease(file.as_fd()) != Writers::Present
                && root.stamp(path) == stamp
        }));
        if problems.is_empty() {
            let stamp = stamp.filter(|_| whole);
            if let Some(stamp) = stamp.filter(|_| read.end == 0) {
                valid.insert(path.into(), stamp);
                self.unsaved += end;
            }
            let read = Bookmark::at(&file, end)?;
            self.checked.insert(path.into(), Checked { stamp, read, lines });
        }
        Ok(problems)
    }
}

/// Checks a ledger that is not on disk.
pub fn validate_text(path: &str, text: &[u8]) -> Vec<Diagnostic> {
    let scan = scan(path, Lines::new(text), 0).unwrap_or_default();
    scan.problems.into_iter().chain(scan.open_end).collect()
}

pub(super) fn bad_line(path: &str, number: usize, why: String) -> Diagnostic {
    Diagnostic::new(path, Code::Ledger, why).at(number).hint("mend the line, or delete it")
}

#[derive(Default)]
struct Scan {
    /// In ended lines.
    problems: Vec<Diagnostic>,
    /// The problem in a last line that has no end.
    open_end: Option<Diagnostic>,
    /// Where the last ended line ends, and its number.
    end: u64,
    lines: usize,
}

fn scan(path: &str, mut lines: Lines<impl BufRead>, lines_before: usize) -> io::Result<Scan> {
    let mut scan = Scan { end: lines.end, lines: lines_before, ..Scan::default() };
    while scan.problems.len() < MAX_PROBLEMS
        && let Some(line) = lines.next()?
    {
        let problem = |why| bad_line(path, scan.lines + 1, why);
        if line.len() as u64 == MAX_LINE {
            scan.problems.push(problem("the line is over the limit of 1 MiB".into()));
            break;
        }
        let record = Some(line.trim_ascii()).filter(|record| !record.is_empty());
        let problem = record.and_then(|record| line::parse(record).err()).map(problem);
        if !line.ends_with(b"\n") {
            scan.open_end = problem;
            break;
        }
        scan.problems.extend(problem);
        (scan.end, scan.lines) = (lines.end, scan.lines + 1);
    }
    Ok(scan)
}

#[cfg(test)]
mod tests {
    use super::super::fixture::{Fixture, line};
    use super::*;

    fn bad_lines(validator: &mut Validator, vault: &Fixture) -> Vec<String> {
        let problems = validator.all(&vault.root).into_iter().map(|problem| problem.to_string());
        problems.map(|text| text.split(' ').next().unwrap_or_default().to_owned()).collect()
    }

    #[test]
    fn a_later_run_skips_a_file_only_while_it_is_unchanged() {
        let vault = Fixture::new();
        let valid = line(1, &"x".repeat(100_000)).repeat(12);
        vault.write("ledger/a.log", &valid);
        for is_read in [true, false] {
            let mut validator = Validator::default();
            assert!(bad_lines(&mut validator, &vault).is_empty());
            assert_eq!(validator.checked.contains_key("ledger/a.log"), is_read);
        }
        vault.write("ledger/a.log", &(valid.replacen("full", "most", 1) + &line(2, "")));
        assert_eq!(bad_lines(&mut Validator::default(), &vault), ["ledger/a.log:1"]);
    }

    #[test]
    fn a_damaged_cache_hides_nothing_and_appended_lines_keep_their_numbers() {
        let (vault, mut validator) = (Fixture::new(), Validator::default());
        vault.write(&format!("local/cache/{CACHE}"), "{\"ledger/a.log\":");
        vault.write("ledger/a.log", &line(1, "").repeat(3));
        assert!(bad_lines(&mut validator, &vault).is_empty());
        vault.write("ledger/a.log", &(line(1, "").repeat(3) + "\n[]\n{"));
        assert_eq!(bad_lines(&mut validator, &vault), ["ledger/a.log:5", "ledger/a.log:6"]);
    }
}

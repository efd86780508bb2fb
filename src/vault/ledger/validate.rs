//! Checks ledger files. Asked again, it reads only what was appended since.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use rustix::fs::OFlags;

use super::files::paths;
use super::{FOLDER, MOVING, line};
use crate::disclosure::diagnostic::{Code, Diagnostic};
use crate::disclosure::names;
use crate::sys::{self, Writers};
use crate::vault::folder::{Failure, Folder, Stamp};

const MAX_LINE: u64 = 1 << 20;
const MAX_PROBLEMS: usize = 20;
/// How much of the checked part is compared, to tell an append from a rewrite. The inode says
/// nothing: a pull replaces the file to append to it.
const SEAM: u64 = 512;

#[derive(Default)]
pub struct Validator {
    /// The files that were valid.
    checked: HashMap<String, Checked>,
}

#[derive(Default)]
struct Checked {
    stamp: Option<Stamp>,
    /// Where the last ended line ends, and its number.
    end: u64,
    lines: usize,
    seam: Vec<u8>,
}

impl Validator {
    pub fn all(&mut self, root: &Folder) -> Vec<Diagnostic> {
        match paths(root) {
            Err(failure) => failure.diagnostic(FOLDER).into(),
            Ok(paths) => {
                self.checked.retain(|path, _| paths.contains(path));
                paths.iter().flat_map(|path| self.one(root, path)).collect()
            }
        }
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
        if self.checked.get(path).is_some_and(|checked| checked.stamp == stamp) {
            return Ok(Vec::new());
        }
        let mut file = root.open(path, OFlags::RDONLY)?;
        let metadata = file.metadata()?;
        let only_grew = |checked: &Checked| {
            checked.end < metadata.len()
                && seam(&file, checked.end).is_ok_and(|seam| seam == checked.seam)
        };
        let mut checked = self.checked.remove(path).filter(only_grew).unwrap_or_default();
        file.seek(SeekFrom::Start(checked.end))?;
        let (mut problems, open_end) = scan(path, BufReader::new(&file), &mut checked)?;
        // A last line is bad, not unfinished, only if nobody is or was about to finish it.
        let whole = open_end.is_none();
        problems.extend(open_end.filter(|_| {
            root.stat(MOVING).is_err()
                && sys::hold_off_writers(file.as_fd()) != Writers::Present
                && root.stamp(path) == stamp
        }));
        if problems.is_empty() {
            let (stamp, seam) = (stamp.filter(|_| whole), seam(&file, checked.end)?);
            self.checked.insert(path.into(), Checked { stamp, seam, ..checked });
        }
        Ok(problems)
    }
}

/// Checks a ledger that is not on disk.
pub fn validate_text(path: &str, text: &[u8]) -> Vec<Diagnostic> {
    let (problems, open_end) = scan(path, text, &mut Checked::default()).unwrap_or_default();
    problems.into_iter().chain(open_end).collect()
}

pub(super) fn bad_line(path: &str, number: usize, why: String) -> Diagnostic {
    Diagnostic::new(path, Code::Ledger, why).at(number).hint("mend the line, or delete it")
}

/// The problems in ended lines, and the problem in a last line that has no end.
fn scan(
    path: &str,
    mut reader: impl BufRead,
    checked: &mut Checked,
) -> io::Result<(Vec<Diagnostic>, Option<Diagnostic>)> {
    let (mut problems, mut line) = (Vec::new(), Vec::new());
    while problems.len() < MAX_PROBLEMS {
        line.clear();
        let len = reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? as u64;
        let why = match line.trim_ascii() {
            _ if len == MAX_LINE => Some("the line is over the limit of 1 MiB".to_owned()),
            b"" => None,
            line => line::parse(line).err(),
        };
        let problem = why.map(|why| bad_line(path, checked.lines + 1, why));
        if !line.ends_with(b"\n") && len < MAX_LINE {
            return Ok((problems, problem));
        }
        problems.extend(problem);
        (checked.end, checked.lines) = (checked.end + len, checked.lines + 1);
        if len == MAX_LINE {
            break;
        }
    }
    Ok((problems, None))
}

fn seam(file: &File, end: u64) -> io::Result<Vec<u8>> {
    let mut seam = vec![0; end.min(SEAM) as usize];
    file.read_exact_at(&mut seam, end.saturating_sub(SEAM))?;
    Ok(seam)
}

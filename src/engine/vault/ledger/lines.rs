//! Files of lines: appending to one, reading one in bounded memory, and finding the place again.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

pub(super) const MAX_LINE: u64 = 1 << 20;
/// How much of the part that was read is compared, to tell an append from a rewrite. The inode
/// says nothing: a pull replaces the file to append to it.
const SEAM: u64 = 512;

/// Appends all of `lines` to a file of length `len`, or none of them, and returns its new length.
/// They start on a line of their own.
pub(super) fn append(mut file: &File, len: u64, lines: &[u8]) -> io::Result<u64> {
    let mut last = [b'\n'];
    if len > 0 {
        file.read_exact_at(&mut last, len - 1)?;
    }
    let lines = if last == [b'\n'] { lines } else { &[b"\n", lines].concat() };
    file.write_all(lines).or_else(|error| file.set_len(len).and(Err(error)))?;
    Ok(len + lines.len() as u64)
}

pub(super) struct Lines<R> {
    reader: R,
    line: Vec<u8>,
    /// Where the line that was returned last ends.
    pub end: u64,
}

/// Part of a file, read without moving the position that other readers of it share.
pub(super) struct Section<'f> {
    file: &'f File,
    start: u64,
    end: u64,
}

impl<'f> Section<'f> {
    pub fn of(file: &'f File, bytes: Range<u64>) -> Self {
        Self { file, start: bytes.start, end: bytes.end }
    }
}

impl Read for Section<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = self.end.saturating_sub(self.start).min(buffer.len() as u64) as usize;
        let got = self.file.read_at(&mut buffer[..room], self.start)?;
        self.start += got as u64;
        Ok(got)
    }
}

impl<'f> Lines<BufReader<Section<'f>>> {
    /// The lines of `file` between two offsets.
    pub fn between(file: &'f File, start: u64, end: u64) -> Self {
        let capacity = end.saturating_sub(start).min(64 << 10) as usize;
        let reader = BufReader::with_capacity(capacity, Section::of(file, start..end));
        Self { end: start, ..Self::new(reader) }
    }

    pub fn of(file: &'f File) -> Self {
        Self::between(file, 0, u64::MAX)
    }
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, line: Vec::new(), end: 0 }
    }

    /// The next line, with its newline if it has one. A longer one is cut at [`MAX_LINE`].
    pub fn next(&mut self) -> io::Result<Option<&[u8]>> {
        self.line.clear();
        self.end += self.reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut self.line)? as u64;
        Ok(Some(&*self.line).filter(|line| !line.is_empty()))
    }
}

/// Reads the line at the start of `bytes` into `line`, and little more.
pub(super) fn read_first(file: &File, bytes: Range<u64>, line: &mut Vec<u8>) -> io::Result<()> {
    let section = Section::of(file, bytes);
    line.clear();
    BufReader::with_capacity(512, section).take(MAX_LINE).read_until(b'\n', line).map(drop)
}

/// How far a file was read.
#[derive(Clone, Default)]
pub(super) struct Bookmark {
    pub end: u64,
    seam: Vec<u8>,
}

impl Bookmark {
    pub fn at(file: &File, end: u64) -> io::Result<Self> {
        let mut seam = vec![0; end.min(SEAM) as usize];
        file.read_exact_at(&mut seam, end.saturating_sub(SEAM))?;
        Ok(Self { end, seam })
    }

    /// Whether `file`, which has changed, looks as if it was only appended to.
    pub fn only_grew(&self, file: &File) -> bool {
        file.metadata().is_ok_and(|metadata| metadata.len() > self.end)
            && Self::at(file, self.end).is_ok_and(|now| now.seam == self.seam)
    }
}

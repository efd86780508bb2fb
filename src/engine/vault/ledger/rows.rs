//! Rows of a report, which may be as many as the ledger has records. Past the first mebibyte they
//! are in a temporary file that has no name.

use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};
use tempfile::SpooledTempFile;

const IN_MEMORY: usize = 1 << 20;
const FAILED: &str = "cannot keep a long report in a temporary file — set TMPDIR to a folder with \
    room for it";

/// Holds any number of lists of rows.
#[derive(Clone)]
pub struct Spool(Arc<Mutex<SpooledTempFile>>);

pub struct Rows<T> {
    /// `None` if there are none.
    stored: Option<Stored>,
    row: PhantomData<T>,
}

#[derive(Clone)]
struct Stored {
    spool: Spool,
    bytes: Range<u64>,
}

impl Default for Spool {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(SpooledTempFile::new(IN_MEMORY))))
    }
}

impl Spool {
    /// `rows` must not be read from this spool.
    pub fn store<T: Serialize>(&self, rows: impl Iterator<Item = Result<T>>) -> Result<Rows<T>> {
        let mut file = self.0.lock();
        let start = file.seek(SeekFrom::End(0)).context(FAILED)?;
        let mut out = BufWriter::new(&mut *file);
        for row in rows {
            serde_json::to_writer(&mut out, &row?).context(FAILED)?;
            out.write_all(b"\n").context(FAILED)?;
        }
        let bytes = start..out.stream_position().context(FAILED)?;
        let stored = (!bytes.is_empty()).then(|| Stored { spool: self.clone(), bytes });
        Ok(Rows { stored, row: PhantomData })
    }
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.spool.0.lock();
        file.seek(SeekFrom::Start(self.bytes.start))?;
        let got = (&mut *file).take(self.bytes.end - self.bytes.start).read(buffer)?;
        self.bytes.start += got as u64;
        Ok(got)
    }
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self { stored: None, row: PhantomData }
    }
}

impl<T: DeserializeOwned> Rows<T> {
    pub fn is_empty(&self) -> bool {
        self.stored.is_none()
    }

    pub fn iter(&self) -> impl Iterator<Item = Result<T>> + use<T> {
        let lines = self.stored.clone().map(|stored| io::BufRead::lines(BufReader::new(stored)));
        lines.into_iter().flatten().map(|line| Ok(serde_json::from_str(&line.context(FAILED)?)?))
    }
}

impl<T: Serialize + DeserializeOwned> Serialize for Rows<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        serialize_rows(self.iter(), out)
    }
}

/// Writes an array a row at a time.
pub fn serialize_rows<S: Serializer>(
    rows: impl Iterator<Item = Result<impl Serialize>>,
    out: S,
) -> Result<S::Ok, S::Error> {
    let mut array = out.serialize_seq(None)?;
    for row in rows {
        array.serialize_element(&row.map_err(|why| S::Error::custom(format!("{why:#}")))?)?;
    }
    array.end()
}

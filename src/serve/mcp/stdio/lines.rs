//! Reads JSON-RPC lines of a bounded length.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use rmcp::model::RequestId;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

use crate::mcp::message::{self, Incoming, Item, MAX_BYTES};

/// How far into an oversized line its id is sought, so that the error reaches its caller.
const ID_SEARCH: u64 = 16 << 20;

pub fn read_line(input: &mut impl BufRead) -> io::Result<Incoming> {
    let mut rest = RestOfLine { input, ended: false };
    let mut line = Vec::new();
    rest.by_ref().take(MAX_BYTES as u64 + 1).read_to_end(&mut line)?;
    if line.len() <= MAX_BYTES {
        let blank = line.trim_ascii().is_empty();
        return Ok(if blank { Incoming::One(Item::Ignored) } else { message::parse(&line) });
    }
    let mut id = None;
    let searched = BufReader::new(line.chain(rest.by_ref()).take(ID_SEARCH));
    // An id that comes before a fault in the JSON is still the id.
    let _ = serde_json::Deserializer::from_reader(searched).deserialize_map(IdFinder(&mut id));
    io::copy(&mut rest, &mut io::sink())?;
    Ok(Incoming::One(Item::invalid(message::too_long(), id)))
}

/// Reads up to and including the next newline.
struct RestOfLine<'i, R> {
    input: &'i mut R,
    ended: bool,
}

impl<R: BufRead> Read for RestOfLine<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ended {
            return Ok(0);
        }
        let waiting = self.input.fill_buf()?;
        let end = memchr::memchr(b'\n', waiting).map_or(waiting.len(), |at| at + 1);
        let len = (&waiting[..end]).read(buffer)?;
        self.input.consume(len);
        self.ended = buffer[..len].ends_with(b"\n");
        Ok(len)
    }
}

/// Skips through an object to its `id`, keeping nothing else.
struct IdFinder<'i>(&'i mut Option<RequestId>);

impl<'de> Visitor<'de> for IdFinder<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == "id" {
                *self.0 = Some(map.next_value()?);
                break;
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

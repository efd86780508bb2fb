//! Who is asking: `platform:id`, compared exactly.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::Serialize;

use crate::{names, text};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Requester(Box<str>);

/// A requester, and any others who will hear what they are given.
#[derive(Clone, Debug)]
pub struct Room(Arc<[Requester]>);

impl Room {
    pub fn new(requester: Requester, others: impl IntoIterator<Item = Requester>) -> Self {
        let mut others = BTreeSet::from_iter(others);
        others.remove(&requester);
        Self([requester].into_iter().chain(others).collect())
    }

    pub fn requester(&self) -> &Requester {
        &self.0[0]
    }

    pub fn others(&self) -> &[Requester] {
        &self.0[1..]
    }

    /// The requester, then the others, each once.
    pub fn listeners(&self) -> &[Requester] {
        &self.0
    }
}

impl From<&Requester> for Room {
    fn from(requester: &Requester) -> Self {
        Self::new(requester.clone(), [])
    }
}

impl fmt::Display for Room {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(Requester::as_str)).join(" with "))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct MalformedRequester(String);

impl Requester {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The platform, and the id on that platform.
    pub fn parts(&self) -> (&str, &str) {
        self.0.split_once(':').unwrap_or_default()
    }
}

impl FromStr for Requester {
    type Err = MalformedRequester;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let (platform, id) = typed.split_once(':').unwrap_or_default();
        let valid = platform.starts_with(|c: char| c.is_ascii_lowercase())
            && names::is_plain(platform)
            && id.starts_with(|c| c != '.')
            && id.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'/');
        if valid { Ok(Self(typed.into())) } else { Err(MalformedRequester(typed.into())) }
    }
}

impl fmt::Display for Requester {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Display for MalformedRequester {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "`{}` is not a person's id — write platform:id, as in kordi:pedro, with the \
             platform in lower case and an ASCII id that has no space, `/` or leading dot",
            text::printable(&self.0)
        )
    }
}

impl std::error::Error for MalformedRequester {}

//! What the owner is told about a file. A requester never sees one.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::escape::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Code {
    Access,
    Case,
    Conflict,
    Device,
    Empty,
    Encoding,
    Ext,
    Field,
    Layout,
    Ledger,
    Link,
    Name,
    Policy,
    Read,
    Rough,
    Rule,
    Size,
    Sync,
    Unsettled,
    Value,
    Watch,
    Yaml,

    WarnAccess,
    WarnConflict,
    WarnHeld,
    WarnLedger,
    WarnLink,
    WarnOverridden,
    WarnSealed,
    WarnUnmatched,
    WarnWildcard,
}

impl Code {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Access => "E_ACCESS",
            Self::Case => "E_CASE",
            Self::Conflict => "E_CONFLICT",
            Self::Device => "E_DEVICE",
            Self::Empty => "E_EMPTY",
            Self::Encoding => "E_ENCODING",
            Self::Ext => "E_EXT",
            Self::Field => "E_FIELD",
            Self::Layout => "E_LAYOUT",
            Self::Ledger => "E_LEDGER",
            Self::Link => "E_LINK",
            Self::Name => "E_NAME",
            Self::Policy => "E_POLICY",
            Self::Read => "E_READ",
            Self::Rough => "E_ROUGH",
            Self::Rule => "E_RULE",
            Self::Size => "E_SIZE",
            Self::Sync => "E_SYNC",
            Self::Unsettled => "E_UNSETTLED",
            Self::Value => "E_VALUE",
            Self::Watch => "E_WATCH",
            Self::Yaml => "E_YAML",

            Self::WarnAccess => "W_ACCESS",
            Self::WarnConflict => "W_CONFLICT",
            Self::WarnHeld => "W_HELD",
            Self::WarnLedger => "W_LEDGER",
            Self::WarnLink => "W_LINK",
            Self::WarnOverridden => "W_OVERRIDDEN",
            Self::WarnSealed => "W_SEALED",
            Self::WarnUnmatched => "W_UNMATCHED",
            Self::WarnWildcard => "W_WILDCARD",
        }
    }

    pub fn is_error(self) -> bool {
        self.as_str().starts_with('E')
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// Sorts by path, then line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Diagnostic {
    /// Relative to the vault's root.
    pub path: String,
    pub line: Option<usize>,
    pub code: Code,
    pub message: String,
    pub hint: Option<String>,
    /// A warning that someone may get more than the owner meant.
    #[serde(skip)]
    pub may_leak: bool,
}

impl Diagnostic {
    pub fn new(path: impl Into<String>, code: Code, message: impl Into<String>) -> Self {
        let may_leak = matches!(code, Code::WarnLink | Code::WarnOverridden);
        Self { path: path.into(), line: None, code, message: message.into(), hint: None, may_leak }
    }

    pub fn at(self, line: impl Into<Option<usize>>) -> Self {
        Self { line: line.into(), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.code.is_error()
    }
}

impl From<Diagnostic> for Vec<Diagnostic> {
    fn from(diagnostic: Diagnostic) -> Self {
        vec![diagnostic]
    }
}

/// `path:line [CODE] message — hint`, on one line and safe for a terminal.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.path))?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, " [{}] {}", self.code, printable(&self.message))?;
        self.hint.as_ref().map_or(Ok(()), |hint| write!(f, " — {}", printable(hint)))
    }
}

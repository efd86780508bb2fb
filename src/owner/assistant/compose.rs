//! Makes the file that says what an assistant was told. The properties that the file had stay as
//! they were typed, since one of them may be what hides it.

use std::fmt;

use anyhow::{Result, anyhow, ensure};
use doss_gate::diagnostic::Code;
use doss_gate::fact::owners_copy::OwnersCopy;
use doss_gate::fact::{Fact, fence};
use doss_gate::policy::reading::ReadOptions;
use doss_gate::text;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// The owner said so
    Owner,
    /// It was worked out, and waits as `suggested`
    Inferred,
    /// Someone else said so
    Peer,
    /// It was copied from a document
    Imported,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Statement {
    pub text: String,
    pub rough: Option<String>,
    pub source: Source,
    pub evidence: Option<String>,
}

pub fn file(
    path: &str,
    old: Option<&str>,
    statement: &Statement,
    options: &ReadOptions,
) -> Result<String> {
    let Statement { text, rough, source, evidence } = statement;
    let parts = old.map(|old| fence::split(path, old)).transpose().map_err(|it| anyhow!("{it}"))?;
    let yaml = parts.and_then(|parts| parts.frontmatter).map_or("", |(yaml, _)| yaml);
    let is_replaced = |key: &str, value: &str| match key {
        "source" | "evidence" => true,
        "rough" => rough.is_some(),
        // Another app's `status` stays.
        "status" => *source == Source::Inferred || value.contains("suggested"),
        _ => false,
    };
    let mut file = format!("---\n{}source: {source}\n", without_keys(yaml, is_replaced));
    if *source == Source::Inferred {
        file += "status: suggested\n";
    }
    for (key, value) in [("rough", rough), ("evidence", evidence)] {
        file.extend(value.iter().map(|value| format!("{key}: {}\n", quoted(value))));
    }
    file += &format!("---\n{}\n", text.trim_end());

    // An unknown property was there before, and is the owner's to answer for.
    let faults = Fact::parse(path, file.as_bytes(), options).err().unwrap_or_default();
    let had_one = |code| {
        let old = old.and_then(|old| Fact::parse(path, old.as_bytes(), options).err());
        old.is_some_and(|faults| faults.iter().any(|fault| fault.code == code))
    };
    if let Some(fault) = faults.iter().find(|it| !(it.code == Code::Field && had_one(it.code))) {
        return Err(anyhow!("nothing was saved, since the file would be faulty: {fault}"));
    }
    let says = OwnersCopy::of(file.as_bytes());
    ensure!(
        rough.is_none() || says.rough == *rough,
        "the frontmatter of {path} is laid out in a way that doss cannot add to — edit the file"
    );
    Ok(file)
}

/// Each entry is a line that starts with its key, and the indented or listed lines below it.
fn without_keys(yaml: &str, is_replaced: impl Fn(&str, &str) -> bool) -> String {
    let (mut kept, mut is_dropping) = (String::new(), false);
    for line in text::lines(yaml).map(|line| line.trim_end_matches(['\r', '\n'])) {
        if !line.is_empty() && !line.starts_with([' ', '\t', '-']) {
            let line = line.to_lowercase();
            let (key, value) = line.split_once(':').unwrap_or_default();
            is_dropping = is_replaced(key.trim().trim_matches(['"', '\'']), value);
        }
        if !is_dropping {
            kept.extend([line, "\n"]);
        }
    }
    kept
}

/// JSON's strings are YAML's too, but for the characters that YAML takes for line breaks.
fn quoted(value: &str) -> String {
    doss_engine::vault::requests::escape::in_json(&serde_json::Value::from(value).to_string(), "")
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statement(text: &str, rough: Option<&str>, source: Source) -> Statement {
        Statement { text: text.into(), rough: rough.map(Into::into), source, evidence: None }
    }

    #[test]
    fn the_properties_that_a_file_had_stay_and_those_that_are_given_are_replaced() {
        let old = "---\r\ntags:\r\n- private\r\nEvidence: |\r\n  a\r\n\r\n  b\r\nmood: calm\r\n\
                   rough: old\r\nStatus: Suggested\r\n---\r\nOld.\r\n";
        let new = file("a.md", Some(old), &statement("New.", None, Source::Owner), &<_>::default());
        let expected = "---\ntags:\n- private\nmood: calm\nrough: old\nsource: owner\n---\nNew.\n";
        assert_eq!(new.unwrap(), expected);
    }

    #[test]
    fn a_value_cannot_add_a_property_or_end_the_frontmatter() {
        let rough = "a\"\nstatus: active\n---\u{2028}x: y\u{85}z";
        let guess = statement("Text.", Some(rough), Source::Inferred);
        let new = file("a.md", None, &guess, &<_>::default()).unwrap();
        assert_eq!(OwnersCopy::of(new.as_bytes()).rough.as_deref(), Some(rough));
        assert!(
            Fact::parse("a.md", new.as_bytes(), &<_>::default()).unwrap().summary.is_suggested()
        );
        let second_block = statement("---\nstatus: active\n---\nText.", None, Source::Inferred);
        assert!(file("a.md", None, &second_block, &<_>::default()).is_err());
    }
}

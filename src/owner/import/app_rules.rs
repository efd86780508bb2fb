//! What a note app itself hides: Obsidian's excluded files, Logseq's `:hidden`, and Bear's trash.

use anyhow::{Context, Result};
use doss_engine::vault::folder::{Failure, Folder};
use doss_gate::text;
use doss_gate::topic::Topic;
use fancy_regex::Regex;
use serde_json::Value;

const OBSIDIAN: &str = ".obsidian/app.json";
const LOGSEQ: &str = "logseq/config.edn";
const MAX_BYTES: usize = 1 << 20;

/// The settings of one app's root folder. Paths are relative to it.
pub struct AppRules {
    /// In lower case and NFC.
    prefixes: Vec<(String, &'static str)>,
    patterns: Vec<Regex>,
}

impl AppRules {
    /// Settings that cannot be read are an error, since they may hide anything.
    pub fn of(folder: &Folder) -> Result<Self> {
        let mut rules = Self { prefixes: Vec::new(), patterns: Vec::new() };
        let unclear = |file| format!("cannot tell what {file} hides — mend it in its app first");
        let filters = obsidian_filters(folder).with_context(|| unclear(OBSIDIAN))?;
        for filter in filters.iter().map(|it| it.trim()).filter(|it| !it.is_empty()) {
            match filter.strip_prefix('/').and_then(|it| it.strip_suffix('/')) {
                Some(pattern) => {
                    let pattern = Regex::new(&format!("(?i){pattern}"));
                    rules.patterns.push(pattern.with_context(|| unclear(OBSIDIAN))?);
                }
                None => rules.prefixes.push((folded(filter), OBSIDIAN)),
            }
        }
        let config = read(folder, LOGSEQ).with_context(|| unclear(LOGSEQ))?.unwrap_or_default();
        rules.prefixes.extend(logseq_hidden(&config).iter().map(|path| (folded(path), LOGSEQ)));
        rules.prefixes.retain(|(prefix, _)| !prefix.is_empty());
        Ok(rules)
    }

    /// The file whose setting hides the file at `path`, if one does.
    pub fn hider(&self, path: &str) -> Option<&'static str> {
        let folded = folded(path);
        let by_prefix = self.prefixes.iter().find(|(prefix, _)| folded.starts_with(prefix));
        let matches = |pattern: &Regex| pattern.is_match(path).unwrap_or(true);
        by_prefix.map(|(_, file)| *file).or(self.patterns.iter().any(matches).then_some(OBSIDIAN))
    }
}

/// Whether `folder` is a note that Bear exported from its trash, or that it keeps locked.
pub fn is_put_away_by_bear(folder: &Folder) -> bool {
    let info = read(folder, "info.json").ok().flatten().unwrap_or_default();
    let info: Value = serde_json::from_str(&info).unwrap_or_default();
    let is_set = |flag: &Value| *flag == 1 || *flag == true;
    let flags = ["trashed", "locked", "encrypted"];
    flags.iter().any(|flag| is_set(&info["net.shinyfrog.bear"][flag]) || is_set(&info[flag]))
}

fn folded(path: &str) -> String {
    Topic::of_folder(path.trim_start_matches("./").trim_start_matches('/')).as_str().to_owned()
}

fn read(folder: &Folder, path: &str) -> Result<Option<String>> {
    match folder.read(path, MAX_BYTES) {
        Ok(contents) => {
            let text = text::decode(path, &contents.bytes).ok().context("it is not text")?;
            Ok(Some(text.into_owned()))
        }
        Err(Failure::Missing) => Ok(None),
        Err(Failure::Io(error)) if error.kind() == std::io::ErrorKind::NotADirectory => Ok(None),
        Err(failure) => Err(std::io::Error::from(failure).into()),
    }
}

fn obsidian_filters(folder: &Folder) -> Result<Vec<String>> {
    let settings = read(folder, OBSIDIAN)?.filter(|text| !text.trim().is_empty());
    let mut settings: Value = serde_json::from_str(settings.as_deref().unwrap_or("{}"))?;
    let filters = settings.get_mut("userIgnoreFilters").map(Value::take).unwrap_or_default();
    Ok(serde_json::from_value::<Option<_>>(filters)?.unwrap_or_default())
}

/// The strings in the vector after each `:hidden`. Logseq's own file has one in a comment.
fn logseq_hidden(config: &str) -> Vec<String> {
    let (mut hidden, mut is_inside, mut rest) = (Vec::new(), false, config);
    while let Some(first) = rest.chars().next() {
        let is_key =
            |after: &str| after.starts_with(|c: char| c.is_whitespace() || "[,;".contains(c));
        is_inside = rest.strip_prefix(":hidden").is_some_and(is_key) || (is_inside && first != ']');
        rest = &rest[first.len_utf8()..];
        if first == ';' {
            rest = rest.trim_start_matches(|c| c != '\n' && c != '\r');
        } else if first == '"' {
            let (mut string, mut chars) = (String::new(), rest.chars());
            while let Some(c) = chars.next().filter(|c| *c != '"') {
                string.extend(if c == '\\' { chars.next() } else { Some(c) });
            }
            rest = chars.as_str();
            hidden.extend(is_inside.then_some(string));
        }
    }
    hidden
}

#[test]
fn only_the_strings_of_a_live_hidden_vector_count() {
    let config = ";; :hidden [\"/example\"]\n{:a \"; :hidden [\\\"\" :hidden-too [\"no\"]\n \
                  :hidden [\"/a]\" ; \"/b\"\n \"c\\\"d\"] :other [\"e\"]}";
    assert_eq!(logseq_hidden(config), ["/a]", "c\"d"]);
}

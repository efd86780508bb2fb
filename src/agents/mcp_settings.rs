//! The owner's MCP server in an agent's settings. The rest of the file stays as it was typed.
//!
//! That server reaches the whole vault. Settings that also have a requester's view belong to an
//! agent that answers other people, and never get it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};

use super::user_file::UserFile;

/// Unlike what a view's server is called, so that no rule that allows one allows the other.
const SERVER: &str = "owner-memory";

pub struct ServerEdit {
    file: UserFile,
    text: String,
    pub had_ours: bool,
    pub answers_others: bool,
}

impl ServerEdit {
    /// Adds the server for `vault`, or with `None` removes it. Fails for settings that are not
    /// understood.
    pub fn plan(path: &Path, vault: Option<&Path>) -> Result<Self> {
        let file = UserFile::read(path)?;
        let before = str::from_utf8(&file.text).context("it is not UTF-8")?;
        let answers_others = has_a_view(before);
        // An agent starts its servers with few of its variables, so the vault is always named.
        let vault = vault.filter(|_| !answers_others).map(|vault| vault.to_str());
        let vault = vault.map(|it| it.context("the vault's path is not UTF-8")).transpose()?;
        let args = vault.map(|vault| ["mcp", "--owner", "--write", "--vault", vault]);
        let is_toml = path.extension().is_some_and(|extension| extension == "toml");
        let (had_ours, edited) =
            if is_toml { in_toml(before, args) } else { in_json(before, args) }?;
        let text = edited.unwrap_or_else(|| before.to_owned());
        Ok(Self { file, text, had_ours, answers_others })
    }

    pub fn changes(&self) -> bool {
        self.text.as_bytes() != self.file.text
    }

    /// Returns whether the file changed.
    pub fn save(&self) -> Result<bool> {
        let is_changed = self.file.save(self.text.as_bytes())?;
        // Agents keep their keys in these files.
        if is_changed {
            self.file.make_private_if_new()?;
        }
        Ok(is_changed)
    }
}

/// Whether it names `doss … --for`, a token of `doss serve` or its usual address, anywhere at all.
fn has_a_view(settings: &str) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || "-_:".contains(c);
    let words = || settings.split(|c| !is_word(c));
    let names_reader = words().any(|word| matches!(word, "--for" | "-for"));
    (names_reader && words().any(|word| word == "doss"))
        || words()
            .any(|word| word.starts_with("doss_") && word.len() > 24 || word.ends_with(":7677"))
}

/// Whether the server was there, and the new text if that differs. One that is there already keeps
/// its other settings, and stays without `--write` if the owner took that away.
fn in_json(text: &str, args: Option<[&str; 5]>) -> Result<(bool, Option<String>)> {
    let json = if text.trim().is_empty() { "{}\n" } else { text };
    let root =
        CstRootNode::parse(json, &ParseOptions::default()).context("it is not valid JSON")?;
    let settings = root.object_value().context("it is not a JSON object")?;
    let servers = settings.object_value("mcpServers");
    ensure!(
        servers.is_some() || settings.get("mcpServers").is_none(),
        "its `mcpServers` is no object"
    );
    let old = servers.as_ref().and_then(|servers| servers.object_value(SERVER));
    let typed = old.as_ref().and_then(|old| old.array_value("args")).map(|it| it.elements());
    let typed = typed.iter().flatten().filter_map(|it| it.as_string_lit()?.decoded_value().ok());
    let typed = Vec::from_iter(typed);
    let is_there = servers.as_ref().is_some_and(|servers| servers.get(SERVER).is_some());
    let args = match step(is_there, &typed, args)? {
        Step::Leave => return Ok((is_there, None)),
        Step::Set(args) => CstInputValue::Array(args.into_iter().map(Into::into).collect()),
        Step::Remove => {
            let is_last = servers.as_ref().is_some_and(|it| it.properties().len() == 1);
            let ours = if is_last {
                settings.get("mcpServers")
            } else {
                servers.and_then(|it| it.get(SERVER))
            };
            ours.into_iter().for_each(|property| property.remove());
            return Ok((true, Some(root.to_string())));
        }
    };
    match old.and_then(|old| old.get("args")) {
        Some(property) => property.set_value(args),
        None => {
            let server = vec![("command".into(), "doss".into()), ("args".into(), args)];
            settings
                .object_value_or_set("mcpServers")
                .append(SERVER, CstInputValue::Object(server));
        }
    }
    Ok((is_there, Some(root.to_string())))
}

/// Only our own table is read, from its heading to the next. TOML's strings and lists are written as
/// JSON's are.
fn in_toml(text: &str, args: Option<[&str; 5]>) -> Result<(bool, Option<String>)> {
    let heading = format!("[mcp_servers.{SERVER}]");
    let mut lines = Vec::from_iter(text.split_inclusive('\n').map(String::from));
    let start = lines.iter().position(|line| line.trim() == heading);
    let is_inline = |line: &String| {
        line.strip_prefix("mcp_servers")
            .is_some_and(|rest| rest.trim_start().starts_with(['=', '.']))
    };
    ensure!(
        text.matches(SERVER).count() == usize::from(start.is_some())
            && !lines.iter().any(is_inline),
        "its `mcp_servers` is laid out in a way that doss does not edit"
    );
    let start = start.unwrap_or(lines.len());
    let is_ours = |at: &usize| *at == start || !lines[*at].trim_start().starts_with('[');
    let table = (start..lines.len()).take_while(is_ours);
    let is_setting = |at: &usize| !lines[*at].trim().is_empty() && !lines[*at].starts_with('#');
    let end = table.filter(is_setting).last().map_or(start, |last| last + 1);
    let typed = (start..end).find_map(|at| {
        let list = lines[at].strip_prefix("args")?.trim_start().strip_prefix('=')?;
        Some((at, serde_json::from_str::<Vec<String>>(list).ok()?))
    });
    let (is_there, newline) = (start < end, if text.contains("\r\n") { "\r\n" } else { "\n" });
    match step(is_there, typed.as_ref().map_or(&[], |(_, words)| words), args)? {
        Step::Leave => return Ok((is_there, None)),
        Step::Remove => {
            let gap = usize::from(start > 0 && lines[start - 1].trim().is_empty());
            lines.drain(start - gap..end);
        }
        Step::Set(args) => {
            let args = format!("args = {}{newline}", serde_json::json!(args));
            match typed {
                Some((at, _)) => lines[at] = args,
                None => {
                    let breaks =
                        lines.last().map_or(0, |last| 2 - usize::from(last.ends_with('\n')));
                    let gap = newline.repeat(breaks);
                    lines.push(format!("{gap}{heading}{newline}command = \"doss\"{newline}{args}"));
                }
            }
        }
    }
    Ok((is_there, Some(lines.concat())))
}

enum Step<'a> {
    Leave,
    Set(Vec<&'a str>),
    Remove,
}

/// `typed` are the arguments of the server of our name, if one `is_there`.
fn step<'a>(is_there: bool, typed: &[String], wanted: Option<[&'a str; 5]>) -> Result<Step<'a>> {
    let has = |flag: &str| typed.iter().any(|word| word == flag);
    ensure!(!is_there || has("--owner"), "it has another server called `{SERVER}`");
    let Some(wanted) = wanted else { return Ok(if is_there { Step::Remove } else { Step::Leave }) };
    let wanted = wanted.into_iter().filter(|word| *word != "--write" || !is_there || has(word));
    let wanted = Vec::from_iter(wanted);
    Ok(if typed == wanted { Step::Leave } else { Step::Set(wanted) })
}

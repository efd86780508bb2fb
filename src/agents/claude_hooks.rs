//! Our two hooks in Claude Code's settings. The rest of the file stays as it was typed.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use doss_engine::vault;
use doss_gate::names;
use jsonc_parser::cst::{CstNode, CstObject, CstObjectProp, CstRootNode};
use jsonc_parser::{ParseOptions, json};

use super::user_file::UserFile;

/// Claude Code's event, our hook for it, and the tools that trigger it.
const HOOKS: [(&str, &str, Option<&str>); 2] =
    [("PostToolUse", "post-edit", Some("Edit|Write|MultiEdit")), ("Stop", "stop", None)];

/// The settings as they should be, not yet saved.
pub struct SettingsEdit {
    file: UserFile,
    text: String,
    /// Whether there was a hook of ours before.
    pub had_ours: bool,
    /// Commands of the user's own that run one of our hooks among other things.
    pub shared_commands: Vec<String>,
}

impl SettingsEdit {
    /// Adds our hooks for `vault`, or with `None` removes them. Fails for settings that are not understood.
    pub fn plan(path: &Path, vault: Option<&Path>) -> Result<Self> {
        let file = UserFile::read(path)?;
        let before = str::from_utf8(&file.text).context("it is not UTF-8")?.to_owned();
        let json = if before.trim().is_empty() { "{}\n" } else { &before };
        serde_json::from_str::<serde_json::Value>(json).context("it is not valid JSON")?;
        let root = CstRootNode::parse(json, &ParseOptions::default())?;
        let settings = root.object_value().context("it is not a JSON object")?;
        let events = property(&settings, "hooks", |value| value.as_object().is_some())?;
        let mut edit =
            Self { file, text: before.clone(), had_ours: false, shared_commands: vec![] };
        let mut missing = Vec::from_iter(HOOKS.into_iter().filter(|_| vault.is_some()));
        let mut unwanted = Vec::new();
        let by_event = events.as_ref().and_then(CstObjectProp::object_value);
        for (event, hook, command) in by_event.iter().flat_map(commands) {
            let ours = HookCommand::parse(&command);
            let satisfies = |(wanted, name, _): &(&str, &str, _)| {
                *wanted == event
                    && command.contains(&format!("doss hook {name}"))
                    && ours.as_ref().is_none_or(|ours| ours.name == *name && ours.targets(vault))
            };
            match (missing.iter().position(satisfies), &ours) {
                (Some(index), _) => drop(missing.remove(index)),
                (None, Some(_)) => unwanted.push(hook),
                (None, None) => {}
            }
            edit.had_ours |= ours.is_some();
            if ours.is_none() && command.contains("doss hook") {
                edit.shared_commands.push(command);
            }
        }
        if missing.is_empty() && unwanted.is_empty() {
            return Ok(edit);
        }
        for (event, name, matcher) in missing {
            let events = settings.object_value_or_set("hooks");
            property(&events, event, |value| value.as_array().is_some())?;
            let command = format!("doss hook {name}{}", vault_flag(vault)?);
            let hooks = json!([{ "type": "command", "command": command }]);
            events.array_value_or_set(event).append(match matcher {
                Some(tools) => json!({ "matcher": tools, "hooks": hooks }),
                None => json!({ "hooks": hooks }),
            });
        }
        unwanted.into_iter().for_each(remove_and_prune);
        edit.text = root.to_string();
        Ok(edit)
    }

    /// Whether saving would change the file.
    pub fn changes(&self) -> bool {
        self.text.as_bytes() != self.file.text
    }

    /// Returns whether the file changed.
    pub fn save(&self) -> Result<bool> {
        self.file.save(self.text.as_bytes())
    }
}

/// A command that does nothing but run a hook of this tool, under its present or its old name.
struct HookCommand {
    name: String,
    vault: Option<String>,
}

impl HookCommand {
    fn parse(command: &str) -> Option<Self> {
        let words = shlex::split(command)?;
        let words = Vec::from_iter(words.iter().map(String::as_str));
        let (variables, words) = words.split_at(words.iter().position(|word| !word.contains('='))?);
        let (program, name, vault) = match *words {
            [program, "hook", name] => {
                (program, name, variables.iter().find_map(|set| set.strip_prefix("DOSS_HOME=")))
            }
            [program, "hook", name, "--vault", vault] => (program, name, Some(vault)),
            _ => return None,
        };
        let is_ours = matches!(program.rsplit('/').next(), Some("doss" | "dossier"));
        (is_ours && names::is_plain(name))
            .then(|| Self { name: name.to_owned(), vault: vault.map(Into::into) })
    }

    fn targets(&self, vault: Option<&Path>) -> bool {
        match &self.vault {
            // We never write a path for the shell to expand, so the user chose this one.
            Some(typed) if typed.starts_with(['~', '$']) => true,
            typed => vault::locate(typed.as_ref().map(Into::into)).ok().as_deref() == vault,
        }
    }
}

/// ` --vault PATH`, or an empty string if a bare `doss` finds the vault.
fn vault_flag(vault: Option<&Path>) -> Result<String> {
    let Some(vault) = vault.filter(|vault| vault::locate(None).is_ok_and(|found| found != *vault))
    else {
        return Ok(String::new());
    };
    let path = vault.to_str().context("the vault's path is not UTF-8")?;
    Ok(format!(" --vault {}", shlex::try_quote(path)?))
}

/// The property `name`. Fails if it is there twice or has the wrong type: an edit would lose data.
fn property(
    object: &CstObject,
    name: &str,
    has_right_type: fn(&CstNode) -> bool,
) -> Result<Option<CstObjectProp>> {
    let mut found = object.properties();
    found.retain(|property| property.decoded_name().as_deref() == Some(name));
    ensure!(found.len() < 2, "it has the key `{name}` twice");
    let value = found.first().and_then(CstObjectProp::value);
    let fits =
        value.is_none_or(|value| value.as_null_keyword().is_some() || has_right_type(&value));
    ensure!(fits, "its `{name}` is not laid out as Claude Code's hooks are");
    Ok(found.pop())
}

/// Each hook of each entry: its event, its node and its command.
fn commands(events: &CstObject) -> Vec<(String, CstNode, String)> {
    let hooks_of = |entry: CstNode| Some(entry.as_object()?.array_value("hooks")?.elements());
    let command_of = |hook: &CstNode| {
        hook.as_object()?.get("command")?.value()?.as_string_lit()?.decoded_value().ok()
    };
    let mut found = Vec::new();
    for event in events.properties() {
        let entries = event.array_value().into_iter().flat_map(|entries| entries.elements());
        found.extend(
            entries
                .filter_map(hooks_of)
                .flatten()
                .filter_map(|hook| Some((event.decoded_name()?, hook.clone(), command_of(&hook)?))),
        );
    }
    found
}

/// Removes a hook, and then its entry, its event and `hooks` in turn, if each is left empty.
fn remove_and_prune(hook: CstNode) {
    let above: Vec<_> = hook.ancestors().collect();
    let mut outermost = hook;
    // Going up: list, "hooks", entry, list, event, object, "hooks".
    for (container, holder) in [(0, 2), (3, 4), (5, 6)] {
        if above[container].children_exclude_trivia_and_tokens().len() > 1 {
            break;
        }
        outermost = above[holder].clone().into();
    }
    outermost.remove();
}

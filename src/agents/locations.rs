//! Which file each known agent reads its instructions from.

use std::path::{Path, PathBuf};

use doss_engine::dirs;

use super::openclaw;
use super::user_file::UserFile;

const CUSTOM: &str = "custom";
const CODEX_OVERRIDE: &str = "AGENTS.override.md";
const CLAUDE_SETTINGS: &str = "settings.json";
/// How the path of each agent's list of MCP servers ends.
const TOOL_LISTS: [&str; 4] =
    [".claude.json", "config.toml", ".gemini/settings.json", "mcp_config.json"];

/// A file that `doss connect` edits.
#[derive(Clone)]
pub struct AgentFile {
    /// The agent, as the owner knows it.
    pub name: &'static str,
    pub file: PathBuf,
    pub kind: FileKind,
    pub is_installed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileKind {
    Instructions,
    /// Claude Code's settings.
    Hooks,
    /// The list of MCP servers.
    Tools,
}

impl AgentFile {
    /// A file that was named with `connect --file`.
    pub fn custom(file: PathBuf) -> Self {
        Self { name: CUSTOM, file, kind: FileKind::Instructions, is_installed: true }
    }

    pub fn is_custom(&self) -> bool {
        self.name == CUSTOM
    }

    /// A file that an agent read when it was wired, and does not read in this environment.
    pub fn former(file: PathBuf) -> Self {
        let kind = match &file {
            file if TOOL_LISTS.iter().any(|name| file.ends_with(name)) => FileKind::Tools,
            file if file.ends_with(CLAUDE_SETTINGS) => FileKind::Hooks,
            _ => FileKind::Instructions,
        };
        Self { name: "earlier", file, kind, is_installed: true }
    }
}

/// The files that the known agents would read if they were started in this environment.
pub fn known(home: &Path) -> Vec<AgentFile> {
    let claude = dirs::in_variable("CLAUDE_CONFIG_DIR", home).unwrap_or(home.join(".claude"));
    let codex = dirs::in_variable("CODEX_HOME", home).unwrap_or(home.join(".codex"));
    let gemini = dirs::in_variable("GEMINI_CLI_HOME", home).unwrap_or(home.into()).join(".gemini");
    let windsurf = home.join(".codeium");
    let (state, workspace) = openclaw::folders(home);
    let target = |name, folder: &Path, file| AgentFile {
        name,
        file,
        kind: FileKind::Instructions,
        is_installed: folder.is_dir(),
    };
    let tools = |name, folder: &Path, file| AgentFile {
        kind: FileKind::Tools,
        ..target(name, folder, file)
    };
    let claude_state = dirs::in_variable("CLAUDE_CONFIG_DIR", home).unwrap_or(home.into());
    // OpenClaw gets no tools: any of its profiles may take messages from other people.
    vec![
        tools("Claude Code", &claude, claude_state.join(".claude.json")),
        tools("Codex CLI", &codex, codex.join("config.toml")),
        tools("Gemini CLI", &gemini, gemini.join("settings.json")),
        tools("Windsurf", &windsurf, windsurf.join("windsurf/mcp_config.json")),
        target("Claude Code", &claude, claude.join("CLAUDE.md")),
        target("Codex CLI", &codex, codex_instructions(&codex)),
        target("Gemini CLI", &gemini, gemini.join("GEMINI.md")),
        target(
            "OpenClaw",
            if workspace.is_dir() { &workspace } else { &state },
            workspace.join("AGENTS.md"),
        ),
        target("Windsurf", &windsurf, windsurf.join("windsurf/memories/global_rules.md")),
        AgentFile {
            kind: FileKind::Hooks,
            ..target("Claude hooks", &claude, claude.join(CLAUDE_SETTINGS))
        },
    ]
}

/// The files that are wired when no variable, override or setting moves them.
pub fn defaults(home: &Path) -> [PathBuf; 10] {
    let files = [
        ".claude.json",
        ".codex/config.toml",
        ".gemini/settings.json",
        ".codeium/windsurf/mcp_config.json",
        ".claude/CLAUDE.md",
        ".claude/settings.json",
        ".codex/AGENTS.md",
        ".gemini/GEMINI.md",
        ".openclaw/workspace/AGENTS.md",
        ".codeium/windsurf/memories/global_rules.md",
    ];
    files.map(|file| home.join(file))
}

/// Codex reads only the override, unless that is missing or blank.
fn codex_instructions(folder: &Path) -> PathBuf {
    let file = folder.join(CODEX_OVERRIDE);
    let is_blank = UserFile::read(&file).is_ok_and(|it| it.text.trim_ascii().is_empty());
    if file.is_file() && !is_blank { file } else { folder.join("AGENTS.md") }
}

//! Where OpenClaw keeps its workspace, which depends on its profile and its settings.

use std::path::{Path, PathBuf};

use doss_engine::dirs;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::CstRootNode;

use super::user_file::UserFile;

const STATE: &str = ".openclaw";

/// The state folder and the workspace of the profile that the environment selects.
pub fn folders(user_home: &Path) -> (PathBuf, PathBuf) {
    let home = home(user_home);
    let profile = std::env::var("OPENCLAW_PROFILE").unwrap_or_default();
    let profile =
        Some(profile.trim()).filter(|name| !matches!(&*name.to_lowercase(), "" | "default"));
    let named_state = dirs::in_variable("OPENCLAW_STATE_DIR", &home);
    let state = named_state.unwrap_or_else(|| match profile {
        Some(profile) => home.join(format!("{STATE}-{profile}")),
        None => home.join(STATE),
    });
    let settings =
        dirs::in_variable("OPENCLAW_CONFIG_PATH", &home).unwrap_or(state.join("openclaw.json"));
    let usual = state.join("workspace");
    // Older releases keep a profile's workspace in the default profile's state folder.
    let older = profile.map(|profile| home.join(STATE).join(format!("workspace-{profile}")));
    let workspace = configured_workspace(&settings)
        .map(|typed| home.join(dirs::expand_tilde(&typed, &home)))
        .or_else(|| dirs::in_variable("OPENCLAW_WORKSPACE_DIR", &home))
        .or(older.filter(|older| older.is_dir() && !usual.is_dir()))
        .unwrap_or(usual);
    (state, workspace)
}

/// The names of the profiles on this machine, apart from the selected one and the default.
///
/// They are never wired unasked: a profile may be a bot that answers other people.
pub fn other_profiles(user_home: &Path) -> Vec<String> {
    let (selected, _) = folders(user_home);
    let folders = home(user_home).read_dir().into_iter().flatten().flatten();
    let name = |folder: PathBuf| {
        let name = folder.file_name()?.to_str()?.strip_prefix(STATE)?.strip_prefix('-')?;
        (folder.is_dir() && folder != selected).then(|| name.to_owned())
    };
    let mut names = Vec::from_iter(folders.filter_map(|entry| name(entry.path())));
    names.sort();
    names
}

fn home(user_home: &Path) -> PathBuf {
    dirs::in_variable("OPENCLAW_HOME", user_home).unwrap_or(user_home.into())
}

/// The main agent's own workspace, else the default one, from settings in JSON5.
fn configured_workspace(settings: &Path) -> Option<PathBuf> {
    let text = String::from_utf8(UserFile::read(settings).ok()?.text).ok()?;
    let root = CstRootNode::parse(&text, &ParseOptions::default()).ok()?;
    let agents = root.object_value()?.object_value("agents")?;
    let main = agents.object_value("entries").and_then(|entries| entries.object_value("main"));
    let typed = main
        .into_iter()
        .chain(agents.object_value("defaults"))
        .find_map(|agent| agent.get("workspace")?.value()?.as_string_lit()?.decoded_value().ok())?;
    Some(typed.trim()).filter(|typed| !typed.is_empty()).map(PathBuf::from)
}

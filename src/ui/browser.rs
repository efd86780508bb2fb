//! Opens the owner's browser, without showing the secret address in the list of processes.

use std::env;
use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use doss_engine::dirs::BaseDir;
use tempfile::NamedTempFile;

use super::layout;

/// The browser is given a file that leads to `address`, and that only the owner can read. Keep it
/// until the browser has. `None` if there is no screen to open a browser on.
pub fn open(address: &str) -> Result<Option<NamedTempFile>> {
    let setting = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let program = match setting("BROWSER") {
        Some(named) => named,
        None if cfg!(target_os = "macos") => "open".into(),
        None if setting("DISPLAY").or(setting("WAYLAND_DISPLAY")).is_some() => "xdg-open".into(),
        None => return Ok(None),
    };
    // No sandbox can see this folder.
    let folder = BaseDir::state()?.current;
    std::fs::create_dir_all(&folder)?;
    let mut file = tempfile::Builder::new().prefix("ui-").suffix(".html").tempfile_in(folder)?;
    file.write_all(layout::forward(address).0.as_bytes())?;
    let mut command = Command::new(&program);
    command.arg(file.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // In a group of its own, so that Ctrl-C does not close the owner's browser.
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let mut browser = command.spawn().with_context(|| format!("cannot run {program}"))?;
    std::thread::spawn(move || browser.wait());
    Ok(Some(file))
}

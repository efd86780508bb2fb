//! Opens the owner's browser, without showing the secret address in the list of processes.

use std::env;
use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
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
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let mut file = tempfile::Builder::new().prefix("ui-").suffix(".html").tempfile_in(folder)?;
    file.write_all(layout::forward(address).0.as_bytes())?;
    // By custom `BROWSER` is a list of commands, in which `%s` stands for the address.
    let words = shlex::split(program.split(':').next().unwrap_or_default()).unwrap_or_default();
    let mut command = Command::new(words.first().unwrap_or(&program));
    command.args(words.iter().skip(1).filter(|word| *word != "%s"));
    command.arg(file.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // In a group of its own, so that Ctrl-C does not close the owner's browser.
    command.process_group(0);
    let mut browser = command.spawn().with_context(|| format!("cannot run {program}"))?;
    std::thread::spawn(move || browser.wait());
    Ok(Some(file))
}

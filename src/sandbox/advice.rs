//! What the owner is told when the command fails in a way that a missing file would explain.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use super::shell_word;

#[derive(Default)]
pub struct Advice {
    text: Option<String>,
    suspect: Suspect,
}

/// What may lack a file, which decides the exit codes that call for advice.
#[derive(Clone, Copy, Default)]
pub enum Suspect {
    #[default]
    Program,
    Script,
    Argument,
}

impl Advice {
    pub fn not_found(program: &OsStr) -> Self {
        let text = format!(
            "doss found no program {} that it may show — check the name, give its whole path, or \
             show its folder with --ro-bind; the vault and `no` folders stay hidden",
            shell_word(&program.to_string_lossy())
        );
        Self { text: Some(text), suspect: Suspect::Program }
    }

    pub fn no_interpreter(interpreter: &Path) -> Self {
        let name = shell_word(&interpreter.to_string_lossy());
        let text = format!("the command needs {name}, which is not installed or stays hidden");
        Self { text: Some(text), suspect: Suspect::Program }
    }

    pub fn bad_script(script: &Path, fault: &str) -> Self {
        let text = format!("{} {fault}", shell_word(&script.to_string_lossy()));
        Self { text: Some(text), suspect: Suspect::Script }
    }

    pub fn to_bind(paths: &[PathBuf], suspect: Suspect, lacks_whole_path: bool) -> Self {
        let flags = (!paths.is_empty()).then(|| format!("add {}", words("--ro-bind ", paths)));
        let rename = lacks_whole_path.then(|| "name them by their whole paths".to_owned());
        let steps = Vec::from_iter(flags.into_iter().chain(rename));
        let text = format!("if the command lacks its files, {}", steps.join(" and "));
        Self { text: (!steps.is_empty()).then_some(text), suspect }
    }

    /// The shell and the dynamic linker exit with 127, and a script that lacks a module with 1 or 2.
    pub fn after(&self, status: ExitStatus) -> Option<&str> {
        let is_explained = matches!(
            (self.suspect, status.code()?),
            (_, 126 | 127) | (Suspect::Script, 1 | 2) | (Suspect::Argument, 1..=127)
        );
        self.text.as_deref().filter(|_| is_explained)
    }
}

pub fn passed_over(found: &Path, owners: &Path) -> String {
    let [found, owners] = [found, owners].map(|path| shell_word(&path.to_string_lossy()));
    format!(
        "running {found}, not the one first on your PATH — for that, start the command with {owners}"
    )
}

/// The paths as words of a shell command, each after `flag`.
pub fn words(flag: &str, paths: &[PathBuf]) -> String {
    let word = |path: &PathBuf| format!("{flag}{}", shell_word(&path.to_string_lossy()));
    paths.iter().map(word).collect::<Vec<_>>().join(" ")
}

//! What the owner is told when the command fails in a way that a missing file would explain.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use super::shell_word;

#[derive(Default)]
pub struct Advice {
    text: Option<String>,
    is_script: bool,
}

impl Advice {
    pub fn not_found(program: &OsStr) -> Self {
        let text = format!(
            "doss found no program {} that it may show — check the name, give its whole path, or \
             show its folder with --ro-bind; the vault and `no` folders stay hidden",
            shell_word(&program.to_string_lossy())
        );
        Self { text: Some(text), is_script: false }
    }

    pub fn no_interpreter(interpreter: &Path) -> Self {
        let name = shell_word(&interpreter.to_string_lossy());
        let text = format!("the command needs {name}, which is not installed or stays hidden");
        Self { text: Some(text), is_script: false }
    }

    pub fn to_bind(paths: &[PathBuf], is_script: bool) -> Self {
        let text = format!("if the command lacks its files, add {}", words("--ro-bind ", paths));
        Self { text: (!paths.is_empty()).then_some(text), is_script }
    }

    /// The shell and the dynamic linker exit with 127, and a script that lacks a module with 1 or 2.
    pub fn after(&self, status: ExitStatus) -> Option<&str> {
        let code = status.code()?;
        let is_explained = matches!(code, 126 | 127) || self.is_script && matches!(code, 1 | 2);
        self.text.as_deref().filter(|_| is_explained)
    }
}

/// The paths as words of a shell command, each after `flag`.
pub fn words(flag: &str, paths: &[PathBuf]) -> String {
    let word = |path: &PathBuf| format!("{flag}{}", shell_word(&path.to_string_lossy()));
    paths.iter().map(word).collect::<Vec<_>>().join(" ")
}

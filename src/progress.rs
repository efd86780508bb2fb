//! Progress on a terminal, for work that says how far it is.

use std::fmt;

use parking_lot::Mutex;

use crate::terminal::with_progress;

/// What a long piece of work is doing now.
#[derive(Default)]
pub struct Progress(Mutex<String>);

impl Progress {
    pub fn set(&self, label: String) {
        *self.0.lock() = label;
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.lock())
    }
}

/// As [`with_progress`], for work that says how far it is.
pub fn with_changing_progress<T>(label: &str, work: impl FnOnce(&Progress) -> T) -> T {
    let progress = Progress(Mutex::new(label.to_owned()));
    with_progress(&progress, || work(&progress))
}

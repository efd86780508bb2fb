//! How far a long piece of work is, for whoever shows that.

use std::fmt;

use parking_lot::Mutex;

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

//! Evidence that is gathered when it is first needed, by a caller who can wait.

use std::sync::OnceLock;

use parking_lot::Mutex;

/// Whether the caller can wait for what is not gathered yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    Quick,
    Patient,
}

/// The error of a [`Pace::Quick`] caller.
#[derive(Debug)]
pub(super) struct NotGathered;

pub(super) struct Lazy<T> {
    value: OnceLock<T>,
    gathering: Mutex<()>,
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), gathering: Mutex::default() }
    }
}

impl<T> Lazy<T> {
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// A failure is not kept, since its cause may pass.
    pub fn or_gather(
        &self,
        pace: Pace,
        gather: impl FnOnce() -> anyhow::Result<T>,
    ) -> anyhow::Result<&T> {
        if let Some(value) = self.get() {
            return Ok(value);
        }
        anyhow::ensure!(pace == Pace::Patient, NotGathered);
        let _one_at_a_time = self.gathering.lock();
        match self.get() {
            Some(value) => Ok(value),
            None => gather().map(|value| self.value.get_or_init(|| value)),
        }
    }
}

impl std::fmt::Display for NotGathered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the evidence is not gathered yet")
    }
}

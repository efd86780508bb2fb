//! The JSON that Claude Code gives a hook on standard input.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use serde_json::Value;

/// Claude Code writes the event at once. A script may leave its own input open, and write nothing.
const STOP_EVENT_TIMEOUT: Duration = Duration::from_secs(2);

/// Input that is not JSON is an event with no fields.
#[derive(Default)]
pub struct HookEvent(Value);

impl HookEvent {
    /// Waits for the first JSON value, but not for the end of the input.
    pub fn read() -> Self {
        let mut values = serde_json::Deserializer::from_reader(io::stdin().lock()).into_iter();
        Self(values.next().and_then(Result::ok).unwrap_or_default())
    }

    /// The same, for a hook that may be given no input at all.
    pub fn read_if_given() -> Self {
        if io::stdin().is_terminal() {
            return Self::default();
        }
        let (sender, event) = mpsc::channel();
        // Not joined: the read may never return, and the process ends soon.
        std::thread::spawn(move || sender.send(Self::read()).is_ok());
        event.recv_timeout(STOP_EVENT_TIMEOUT).unwrap_or_default()
    }

    pub fn session(&self) -> Option<&str> {
        self.0["session_id"].as_str().filter(|id| !id.is_empty())
    }

    /// Whether the agent is at work only because a stop hook sent it back.
    pub fn follows_a_rejection(&self) -> bool {
        self.0["stop_hook_active"] == true
    }

    pub fn edited_file(&self) -> Option<PathBuf> {
        let cwd = PathBuf::from(self.0["cwd"].as_str().unwrap_or_default());
        Some(cwd.join(self.0["tool_input"]["file_path"].as_str()?))
    }
}

//! The JSON that Claude Code gives a hook on standard input.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use serde::Deserialize;

/// Claude Code writes the event at once. A script may leave its own input open, and write nothing.
const STOP_EVENT_TIMEOUT: Duration = Duration::from_secs(2);

/// Input that is not JSON is an event with no fields.
///
/// Other fields are skipped and not decoded. They hold the model's own text, and half a surrogate
/// pair there must not cost the event its session id.
#[derive(Default, Deserialize)]
pub struct HookEvent {
    session_id: Option<String>,
    stop_hook_active: Option<bool>,
    cwd: Option<PathBuf>,
    tool_input: Option<ToolInput>,
}

#[derive(Deserialize)]
struct ToolInput {
    file_path: Option<PathBuf>,
}

impl HookEvent {
    /// Waits for the first JSON value, but not for the end of the input.
    pub fn read() -> Self {
        let mut values = serde_json::Deserializer::from_reader(io::stdin().lock()).into_iter();
        values.next().and_then(Result::ok).unwrap_or_default()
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
        self.session_id.as_deref().filter(|id| !id.is_empty())
    }

    /// Whether the agent is at work only because a stop hook sent it back.
    pub fn follows_a_rejection(&self) -> bool {
        self.stop_hook_active == Some(true)
    }

    pub fn edited_file(&self) -> Option<PathBuf> {
        let file = self.tool_input.as_ref()?.file_path.as_ref()?;
        Some(self.cwd.clone().unwrap_or_default().join(file))
    }
}

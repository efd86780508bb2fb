//! Questions for an owner at a terminal.

use std::io::{self, IsTerminal, Read, Write};

use anyhow::{Result, ensure};
use doss_gate::text::printable;

use crate::keys::Key;

pub fn is_possible() -> bool {
    io::stdin().is_terminal()
}

/// The answer, or `default` for an empty one.
pub fn ask(question: &str, default: &str) -> Result<String> {
    let offer = if default.is_empty() { String::new() } else { format!(" [{default}]") };
    write!(io::stderr(), "{}: ", printable(&format!("{question}{offer}")))?;
    let mut answer = String::new();
    ensure!(io::stdin().read_line(&mut answer)? > 0, "no answer, so nothing was changed");
    Ok(Some(answer.trim()).filter(|answer| !answer.is_empty()).unwrap_or(default).to_owned())
}

/// A code from standard input, which a terminal does not show.
pub fn code(what: &str) -> Result<Key> {
    let typed = match is_possible() {
        true => rpassword::prompt_password(format!("{what} (not shown): "))?,
        false => io::read_to_string(io::stdin().take(4096))?,
    };
    Key::parse(&typed)
}

/// Asks until the answer starts one of `choices`. An empty answer is the first.
pub fn choose(question: &str, choices: [&'static str; 2]) -> Result<&'static str> {
    loop {
        let answer =
            ask(&format!("{question} ({})", choices.join(" or ")), choices[0])?.to_lowercase();
        if let Some(choice) = choices.into_iter().find(|choice| choice.starts_with(&answer)) {
            return Ok(choice);
        }
    }
}

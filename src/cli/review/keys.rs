//! One key from the terminal, with no Enter.

use std::io::{self, Read, Write};

use anyhow::Result;
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex};

const INTERRUPT: u8 = 3;
const END_OF_INPUT: u8 = 4;
const ESCAPE: u8 = 0x1b;

/// Waits for one of `keys`. `None` on Ctrl-C, Ctrl-D or the end of the input.
pub fn ask(question: &str, keys: &str) -> Result<Option<char>> {
    let usual = termios::tcgetattr(io::stdin())?;
    let mut by_key = usual.clone();
    // Ctrl-C comes as a key, so that the terminal is put back first.
    by_key.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
    by_key.special_codes[SpecialCodeIndex::VMIN] = 1;
    termios::tcsetattr(io::stdin(), OptionalActions::Now, &by_key)?;
    let asked = write!(io::stdout(), "{question} ").and_then(|()| io::stdout().flush());
    let key =
        asked.ok().and_then(|()| first_of(keys, io::stdin().lock().bytes().map_while(Result::ok)));
    termios::tcsetattr(io::stdin(), OptionalActions::Now, &usual)?;
    say!("{}", key.unwrap_or(' '));
    Ok(key)
}

fn first_of(keys: &str, mut typed: impl Iterator<Item = u8>) -> Option<char> {
    loop {
        match typed.next()? {
            INTERRUPT | END_OF_INPUT => return None,
            // An arrow sends `ESC [ A`, which is no decision.
            ESCAPE if matches!(typed.next()?, b'[' | b'O') => {
                typed.find(|byte| (b'@'..=b'~').contains(byte))?;
            }
            ESCAPE => {}
            byte if keys.contains(char::from(byte)) => return Some(byte.into()),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arrow_or_an_unknown_key_decides_nothing() {
        assert_eq!(first_of("aAs", "\x1b[A\x1bOA\x1b[1;5A\x1ba\nxs".bytes()), Some('s'));
        assert_eq!(first_of("a", "\x03a".bytes()), None);
    }
}

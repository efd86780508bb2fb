//! Names and secrets that nobody can guess.

use std::io;

/// So many bytes from the system's generator, as twice as many hex digits.
pub fn hex(bytes: usize) -> io::Result<String> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).map_err(io::Error::other)?;
    Ok(hex::encode(random))
}

//! `--for` and `--with`: whom a view is for.

use anyhow::{Result, ensure};
use doss_gate::requester::{Requester, Room};

use super::values;

#[derive(clap::Args)]
pub struct Listeners {
    /// The requester, as platform:id
    #[arg(long = "for", value_name = "ID")]
    requester: Vec<String>,
    /// Someone else who will hear it: serve only what all may see, and no folders. Repeatable
    #[arg(long, value_name = "ID")]
    with: Vec<String>,
}

impl Listeners {
    pub fn is_empty(&self) -> bool {
        self.requester.is_empty() && self.with.is_empty()
    }

    pub fn room(&self) -> Result<Room> {
        Ok(Room::new(values::requester("--for", self.typed())?, self.others()?))
    }

    /// The last `--for`, as it was typed. Warns if that passes over another.
    pub fn typed(&self) -> Option<&str> {
        let (last, earlier) = self.requester.split_last()?;
        if earlier.iter().any(|earlier| earlier != last) {
            tell!(
                "warning: only the last --for counts, so this is for {last} alone — for what \
                 several may all see, name the others with --with"
            );
        }
        Some(last)
    }

    /// The flags as they were typed, for another command line.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        let others = self.with.iter().map(|id| format!("--with={id}"));
        self.requester.last().map(|id| format!("--for={id}")).into_iter().chain(others)
    }

    pub fn others(&self) -> Result<Vec<Requester>> {
        ensure!(self.with.is_empty() || !self.requester.is_empty(), "--with needs --for");
        Ok(self.with.iter().map(|id| id.parse()).collect::<Result<_, _>>()?)
    }
}

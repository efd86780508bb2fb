//! `--for` and `--with`: whom a view is for.

use anyhow::{Result, ensure};
use doss_gate::requester::{Requester, Room};

use super::values;

#[derive(clap::Args)]
pub struct Listeners {
    /// The person, as platform:id
    #[arg(long = "for", value_name = "ID")]
    requester: Option<String>,
    /// Someone else who will hear it: serve only what all may see, and no folders. Repeatable
    #[arg(long, value_name = "ID")]
    with: Vec<String>,
}

impl Listeners {
    pub fn is_empty(&self) -> bool {
        self.requester.is_none() && self.with.is_empty()
    }

    pub fn refuse_beside_owner(&self) -> Result<()> {
        ensure!(
            self.is_empty(),
            "--owner gives the whole vault, so it never goes with --for or --with — drop --owner"
        );
        Ok(())
    }

    pub fn room(&self) -> Result<Room> {
        Ok(Room::new(values::requester("--for", self.typed())?, self.others()?))
    }

    /// `--for`, as it was typed.
    pub fn typed(&self) -> Option<&str> {
        self.requester.as_deref()
    }

    /// The flags as they were typed, for another command line.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        let others = self.with.iter().map(|id| format!("--with={id}"));
        self.requester.iter().map(|id| format!("--for={id}")).chain(others)
    }

    pub fn others(&self) -> Result<Vec<Requester>> {
        ensure!(self.with.is_empty() || self.requester.is_some(), "--with needs --for");
        Ok(self.with.iter().map(|id| id.parse()).collect::<Result<_, _>>()?)
    }
}

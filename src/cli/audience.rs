//! `--for` and `--with`: whom a view is for.

use anyhow::{Result, ensure};

use crate::disclosure::requester::Requester;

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

    /// Those named by `--with`, sorted, each once, and without the requester.
    pub fn others(&self) -> Result<Vec<Requester>> {
        ensure!(self.with.is_empty() || !self.requester.is_empty(), "--with needs --for");
        let others = self.with.iter().filter(|&other| Some(other) != self.requester.last());
        let mut others: Vec<Requester> = others.map(|id| id.parse()).collect::<Result<_, _>>()?;
        others.sort();
        others.dedup();
        Ok(others)
    }
}

//! The vault's history as a row of git bundles.
//!
//! A push adds one, and takes into it those at the end that are no larger. So their number grows
//! with the logarithm of the history, and so does how often a commit is sent again.

use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::process::Command;

use anyhow::{Result, ensure};
use git2::Oid;

use super::Remote;
use super::roster::Role;
use super::state::{Bundle, Id};
use crate::git::program;

/// About the size of a bundle with one small edit.
const SMALL: u64 = 1 << 10;
/// A smaller bundle is unpacked, as git does with a small fetch.
const WORTH_A_PACK: u64 = 64 << 10;

impl Remote<'_> {
    /// `bundles`, led on to `tip`, which descends from them.
    pub(super) fn extend(
        &self,
        mut bundles: Vec<Bundle>,
        tip: Oid,
        role: Role,
    ) -> Result<Vec<Bundle>> {
        let is_trusted = role == Role::Full;
        // The backup must not depend on what a serve-only device says that it has packed.
        bundles.retain(|bundle| bundle.is_trusted || !is_trusted);
        if bundles.last().is_some_and(|last| last.tip.0 == tip) {
            return Ok(bundles);
        }
        // A revocation has only seconds, perhaps on a slow line.
        let most_again = if self.store.timeout.each.as_secs() < 60 { 64 << 10 } else { 8 << 20 };
        let mut size = SMALL;
        while let Some(taken) = bundles
            .pop_if(|last| last.is_trusted == is_trusted && last.part.size <= size.min(most_again))
        {
            size += taken.part.size;
        }
        let base = bundles.last().map(|last| last.tip.0);
        let (mut revisions, mut header) = (self.store.scratch()?, "# v2 git bundle\n".to_owned());
        if let Some(base) = base {
            writeln!(revisions, "^{base}")?;
            header += &format!("-{base}\n");
        }
        writeln!(revisions, "{tip}")?;
        header += &format!("{tip} refs/heads/main\n\n");
        let mut git = self.git();
        git.args([
            "pack-objects",
            "--quiet",
            "--revs",
            "--thin",
            "--delta-base-offset",
            "--stdout",
        ]);
        let pack = self.filter(git, revisions)?;
        let part = self.store.write_part(header.as_bytes().chain(pack))?;
        bundles.push(Bundle { part, tip: Id(tip), is_trusted });
        Ok(bundles)
    }

    /// Brings into the vault's repository what the mirror of the branch does not lead to.
    pub(super) fn import(&self, bundles: &[Bundle]) -> Result<()> {
        let mirror = self.repo.tip(&self.upstream.tracking_ref())?;
        let is_here = |bundle: &Bundle| mirror.is_some_and(|it| self.leads_to(it, bundle.tip.0));
        let known = bundles.iter().rposition(is_here).map_or(0, |last| last + 1);
        for bundle in &bundles[known..] {
            let mut plain = BufReader::new(self.store.read_part(&bundle.part)?);
            while plain.fill_buf()?.first() != Some(&b'\n') {
                ensure!(plain.skip_until(b'\n')? > 0, "a bundle holds no pack");
            }
            plain.consume(1);
            let (mut pack, mut git) = (self.store.scratch()?, self.git());
            match io::copy(&mut plain, &mut pack)? < WORTH_A_PACK {
                true => git.args(["unpack-objects", "-q"]),
                false => git.args(["index-pack", "--stdin", "--fix-thin"]),
            };
            // A tree with a name twice would read one way here, and another way in git.
            git.args((!bundle.is_trusted).then_some("--strict"));
            self.filter(git, pack)?;
        }
        Ok(())
    }

    pub(super) fn leads_to(&self, tip: Oid, commit: Oid) -> bool {
        tip == commit || self.repo.git.graph_descendant_of(tip, commit) == Ok(true)
    }

    fn git(&self) -> Command {
        let mut git = program::git();
        git.current_dir(self.repo.vault.path());
        git
    }

    fn filter(&self, mut git: Command, mut input: std::fs::File) -> Result<std::fs::File> {
        let mut output = self.store.scratch()?;
        input.rewind()?;
        let timeout = self.store.timeout.for_local_work();
        program::run_between(&mut git, input.into(), output.try_clone()?, &timeout)?;
        output.rewind()?;
        Ok(output)
    }
}

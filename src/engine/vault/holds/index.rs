//! Finds the committed versions of facts, present and past, that share phrases with a text.
//!
//! The index says nothing of who may read what, so no change of policy outdates it. A large one is
//! kept under `local/` and read from there in small pieces, which costs no memory and no start-up.
//!
//! Its bytes are the versions, then the sorted pairs of a phrase and a version's offset, then the
//! phrase of every [`BLOCK`]th pair, then the [`Footer`].

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use doss_gate::fact;
use doss_gate::holds::wording::Wording;
use git2::Oid;
use rustix::fs::OFlags;

use super::history::History;
use super::repository::Repository;
use crate::vault::folder::Folder;
use crate::vault::local;

const NAME: &str = "history";
/// Changes with the layout, and with what a phrase is.
const MAGIC: &[u8; 8] = b"doss-h-2";
const ID: usize = 20;
/// A version is its blob, two commits, and the length of its path; then that path.
const VERSION: usize = 3 * ID + 2;
const PAIR: usize = 8;
const BLOCK: usize = 256;
const FOOTER: usize = MAGIC.len() + ID + 8;
/// A smaller index is made again more quickly than it is saved.
const WORTH_KEEPING: usize = 16 << 10;
/// A phrase in more versions than this is looked for in only so many, spread over all of history.
const MOST_PER_PHRASE: usize = 64;

pub struct Version {
    pub path: String,
    pub blob: Oid,
    /// The commit that brought it.
    pub added_by: Oid,
    /// The commit that replaced or deleted it.
    pub ended_by: Option<Oid>,
    /// Its commit is not on the branch.
    pub is_stray: bool,
}

pub struct Index {
    bytes: Bytes,
    footer: Footer,
    blocks: Vec<u32>,
}

enum Bytes {
    Kept(File),
    Made(Vec<u8>),
}

#[derive(Clone, Copy)]
struct Footer {
    tip: Oid,
    pairs_start: usize,
    pairs: usize,
}

#[derive(Default)]
struct Builder {
    versions: Vec<u8>,
    /// By the hash of a path and a blob.
    offsets: HashMap<u64, u32>,
    pairs: Vec<(u32, u32)>,
}

impl Index {
    pub fn of(history: &History, root: &Folder) -> Result<Self> {
        let repository = history.repository.another_handle()?;
        let leads_to_head = |tip| {
            tip == history.head
                || repository.with(|git| git.graph_descendant_of(history.head, tip)) == Ok(true)
        };
        let kept = Self::kept(root).ok().filter(|kept| leads_to_head(kept.footer.tip));
        let commits =
            repository.commits(kept.as_ref().map(|kept| kept.footer.tip), history.head)?;
        let mut changing = Vec::new();
        for commit in commits {
            let parent = repository.parents(commit)?.first().copied();
            if repository.areas(parent)? != repository.areas(Some(commit))? {
                changing.push(commit);
            }
        }
        let mut builder = match kept {
            Some(kept) if changing.is_empty() => return Ok(kept),
            Some(kept) => kept.reopen()?,
            None => Builder::default(),
        };
        changing.into_iter().try_for_each(|commit| builder.add(&repository, commit))?;
        let bytes = builder.finish(history.head)?;
        if bytes.len() >= WORTH_KEEPING {
            local::save_cache(root, NAME, &bytes);
        }
        match Self::kept(root) {
            Ok(kept) if kept.footer.tip == history.head => Ok(kept),
            _ => Self::new(bytes.len(), Bytes::Made(bytes)),
        }
    }

    /// Of the commits beside the branch. There are few, so it is not kept.
    pub fn of_strays(history: &History) -> Result<Self> {
        let (repository, mut builder) = (history.repository.another_handle()?, Builder::default());
        for commit in repository.strays(history.head)? {
            builder.add(&repository, commit)?;
        }
        let bytes = builder.finish(history.head)?;
        Self::new(bytes.len(), Bytes::Made(bytes))
    }

    fn kept(root: &Folder) -> Result<Self> {
        let file = root.open(format!("{}/{NAME}", local::CACHE), OFlags::RDONLY);
        let file = file.map_err(io::Error::from)?;
        Self::new(file.metadata()?.len().try_into()?, Bytes::Kept(file))
    }

    fn new(len: usize, bytes: Bytes) -> Result<Self> {
        let end = len.checked_sub(FOOTER).context("the index is cut short")?;
        let footer = bytes.read(end, FOOTER)?;
        let rest = footer.strip_prefix(MAGIC).context("the index is of another release")?;
        let [pairs_start, pairs] = [ID, ID + 4].map(|at| number(&rest[at..]) as usize);
        let footer = Footer { tip: Oid::from_bytes(&rest[..ID])?, pairs_start, pairs };
        let blocks_start = pairs_start + pairs * PAIR;
        ensure!(blocks_start + 4 * pairs.div_ceil(BLOCK) == end, "the index is damaged");
        let blocks = bytes.read(blocks_start, end - blocks_start)?.chunks(4).map(number).collect();
        Ok(Self { bytes, footer, blocks })
    }

    /// The versions that have the most of `phrases`, best first. A rare phrase counts for more.
    pub fn find(
        &self,
        phrases: impl Iterator<Item = u64>,
    ) -> Result<impl Iterator<Item = Result<Version>>> {
        let mut scores = HashMap::<u32, usize>::new();
        for phrase in phrases {
            let offsets = self.versions_with(phrase as u32)?;
            let spread = offsets.iter().step_by(offsets.len().div_ceil(MOST_PER_PHRASE).max(1));
            for offset in spread.chain(offsets.last()) {
                *scores.entry(*offset).or_default() += (1 << 20) / offsets.len();
            }
        }
        let mut ranked = Vec::from_iter(scores);
        ranked.sort_unstable_by_key(|&(offset, score)| (usize::MAX - score, offset));
        Ok(ranked.into_iter().map(|(offset, _)| self.version(offset as usize)))
    }

    fn versions_with(&self, phrase: u32) -> Result<Vec<u32>> {
        let first = self.blocks.partition_point(|&start| start < phrase).saturating_sub(1) * BLOCK;
        let end = self.blocks.partition_point(|&start| start <= phrase) * BLOCK;
        let pairs = self.pairs(first, end.min(self.footer.pairs) - first)?;
        Ok(pairs.filter(|pair| pair.0 == phrase).map(|pair| pair.1).collect())
    }

    fn pairs(&self, first: usize, count: usize) -> Result<impl Iterator<Item = (u32, u32)>> {
        let bytes = self.bytes.read(self.footer.pairs_start + first * PAIR, count * PAIR)?;
        Ok((0..count).map(move |at| (number(&bytes[at * PAIR..]), number(&bytes[at * PAIR + 4..]))))
    }

    fn version(&self, offset: usize) -> Result<Version> {
        let fixed = self.bytes.read(offset, VERSION)?;
        let path = self.bytes.read(offset + VERSION, path_len(&fixed))?;
        let id = |at: usize| Oid::from_bytes(&fixed[at * ID..][..ID]);
        let ended_by = Some(id(2)?).filter(|commit| !commit.is_zero());
        Ok(Version {
            path: String::from_utf8(path)?,
            blob: id(0)?,
            added_by: id(1)?,
            is_stray: false,
            ended_by,
        })
    }

    fn reopen(self) -> Result<Builder> {
        let Footer { pairs_start, pairs, .. } = self.footer;
        let mut builder =
            Builder { versions: self.bytes.read(0, pairs_start)?, ..Builder::default() };
        let mut offset = 0;
        while offset < pairs_start {
            let Version { path, blob, .. } = self.version(offset)?;
            builder.offsets.insert(super::hash((&*path, blob)), offset as u32);
            offset += VERSION + path.len();
        }
        for first in (0..pairs).step_by(BLOCK) {
            builder.pairs.extend(self.pairs(first, BLOCK.min(pairs - first))?);
        }
        Ok(builder)
    }
}

impl Bytes {
    fn read(&self, offset: usize, len: usize) -> Result<Vec<u8>> {
        match self {
            Self::Made(bytes) => Ok(bytes[offset..offset + len].to_vec()),
            Self::Kept(file) => {
                let mut bytes = vec![0; len];
                file.read_exact_at(&mut bytes, offset as u64)?;
                Ok(bytes)
            }
        }
    }
}

impl Builder {
    fn add(&mut self, repository: &Repository, commit: Oid) -> Result<(), git2::Error> {
        // A merge repeats what its other parent's commits did, which knew the policy better.
        let is_merge = repository.parents(commit)?.len() > 1;
        repository.changes(commit, &mut |(path, old, new)| {
            let key = |blob| super::hash((&*path, blob));
            for (blob, ended_by) in [(old, commit), (new, Oid::ZERO_SHA1)] {
                let Some(&offset) = blob.and_then(|it| self.offsets.get(&key(it))) else {
                    continue;
                };
                let end = &mut self.versions[offset as usize + 2 * ID..][..ID];
                if !is_merge || *end == [0; ID] {
                    end.copy_from_slice(ended_by.as_bytes());
                }
            }
            let Some(blob) = new.filter(|it| !self.offsets.contains_key(&key(*it))) else {
                return Ok(());
            };
            let Ok(len) = u16::try_from(path.len()) else { return Ok(()) };
            let offset = self.versions.len() as u32;
            self.offsets.insert(key(blob), offset);
            let ids = [blob, commit, Oid::ZERO_SHA1];
            self.versions.extend(ids.iter().flat_map(Oid::as_bytes));
            self.versions.extend(len.to_le_bytes().into_iter().chain(path.bytes()));
            let bytes = repository.blob(blob)?;
            let sample = Wording::of_file(&bytes[..bytes.len().min(8 * fact::MAX_BYTES)]).sample();
            self.pairs.extend(sample.into_iter().map(|phrase| (phrase as u32, offset)));
            Ok(())
        })
    }

    fn finish(self, tip: Oid) -> Result<Vec<u8>> {
        let Self { versions: mut bytes, mut pairs, offsets } = self;
        drop(offsets);
        let counts = [u32::try_from(bytes.len())?, u32::try_from(pairs.len())?];
        pairs.sort_unstable_by(|a, b| b.cmp(a));
        let blocks = Vec::from_iter(pairs.iter().rev().step_by(BLOCK).map(|pair| pair.0));
        // Taken from the end, so that the pairs are never in memory twice.
        while let Some((phrase, offset)) = pairs.pop() {
            bytes.extend([phrase, offset].into_iter().flat_map(u32::to_le_bytes));
            if pairs.len() % (1 << 16) == 0 {
                pairs.shrink_to_fit();
            }
        }
        bytes.extend(blocks.into_iter().flat_map(u32::to_le_bytes));
        bytes.extend(MAGIC.iter().chain(tip.as_bytes()));
        bytes.extend(counts.into_iter().flat_map(u32::to_le_bytes));
        Ok(bytes)
    }
}

fn number(bytes: &[u8]) -> u32 {
    u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])
}

fn path_len(version: &[u8]) -> usize {
    u16::from_le_bytes([version[3 * ID], version[3 * ID + 1]]).into()
}

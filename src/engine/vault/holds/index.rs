//! Finds the committed versions of facts, present and past, that share phrases with a text.
//!
//! The index says nothing of who may read what, so no change of policy outdates it. A large one is
//! kept under `local/` and read from there in small pieces, which costs no memory and no start-up.
//!
//! Its bytes are the versions, then the sorted pairs of a phrase and a version's offset, then the
//! phrase of every [`BLOCK`]th pair, then the [`Footer`].

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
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
/// An index of fewer versions is made again more quickly than it is saved.
const WORTH_KEEPING: usize = 64;
/// Fewer versions than this are not worth a thread.
const PER_THREAD: usize = 512;
/// A phrase in more versions than this is looked for in only so many, spread over all of history.
const MOST_PER_PHRASE: usize = 64;
const MOST_BLOCKS: usize = 4;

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
    /// Where the versions start whose phrases are still to be read.
    first_unread: usize,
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
        if changing.is_empty()
            && let Some(kept) = kept
        {
            return Ok(kept);
        }
        let build = || Builder::new(&repository, kept.as_ref(), &changing);
        let write = |builder: Builder, out: &mut dyn Write| {
            builder.write(&repository, kept.as_ref(), history.head, out)
        };
        let mut builder = build()?;
        if builder.offsets.len() >= WORTH_KEEPING
            && let Ok(cache) = local::private_folder(root, local::CACHE)
        {
            let _ = cache.replace_with(NAME, |file| write(builder, file).map_err(io::Error::other));
            match Self::kept(root) {
                Ok(saved) if saved.footer.tip == history.head => return Ok(saved),
                _ => builder = build()?,
            }
        }
        Self::made(|bytes| write(builder, bytes))
    }

    /// Of the commits beside the branch. There are few, so it is not kept.
    pub fn of_strays(history: &History) -> Result<Self> {
        let repository = history.repository.another_handle()?;
        let strays = repository.strays(Some(history.head), &["HEAD", "refs/stash"])?;
        let builder = Builder::new(&repository, None, &strays)?;
        Self::made(|bytes| builder.write(&repository, None, history.head, bytes))
    }

    fn made(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Self> {
        let mut bytes = Vec::new();
        write(&mut bytes)?;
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
            let (offsets, count) = self.versions_with(phrase as u32)?;
            let spread = offsets.iter().step_by(offsets.len().div_ceil(MOST_PER_PHRASE).max(1));
            for offset in spread.chain(offsets.last()) {
                *scores.entry(*offset).or_default() += (1 << 20) / count;
            }
        }
        let mut ranked = Vec::from_iter(scores);
        ranked.sort_unstable_by_key(|&(offset, score)| (usize::MAX - score, offset));
        Ok(ranked.into_iter().map(|(offset, _)| self.version(offset as usize)))
    }

    /// Those that have `phrase`, or some of them if there are very many, and about how many there are.
    fn versions_with(&self, phrase: u32) -> Result<(Vec<u32>, usize)> {
        let first = self.blocks.partition_point(|&start| start < phrase).saturating_sub(1);
        let blocks = first..self.blocks.partition_point(|&start| start <= phrase);
        let (mut offsets, step) = (Vec::new(), blocks.len().div_ceil(MOST_BLOCKS).max(1));
        for block in blocks.rev().step_by(step).rev() {
            offsets.extend(self.block(block)?.filter(|pair| pair.0 == phrase).map(|pair| pair.1));
        }
        let count = offsets.len() * step;
        Ok((offsets, count))
    }

    fn block(&self, block: usize) -> Result<impl Iterator<Item = (u32, u32)>> {
        let first = block * BLOCK;
        let count = BLOCK.min(self.footer.pairs - first);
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
    /// The versions of `kept`, and those that `commits` bring.
    fn new(repository: &Repository, kept: Option<&Index>, commits: &[Oid]) -> Result<Self> {
        let mut builder = Self::default();
        if let Some(kept) = kept {
            builder.versions = kept.bytes.read(0, kept.footer.pairs_start)?;
        }
        builder.first_unread = builder.versions.len();
        for version in each_version(&builder.versions, 0) {
            let (offset, blob, path) = version?;
            builder.offsets.insert(super::hash((path, blob)), offset);
        }
        commits.iter().try_for_each(|&commit| builder.add(repository, commit))?;
        Ok(builder)
    }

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
            Ok(())
        })
    }

    /// The versions, the new pairs and those of `kept` are never in memory together.
    fn write(
        self,
        repository: &Repository,
        kept: Option<&Index>,
        tip: Oid,
        out: &mut dyn Write,
    ) -> Result<()> {
        let (Self { versions, offsets, first_unread }, mut out) = (self, BufWriter::new(out));
        let pairs_start = u32::try_from(versions.len())?;
        out.write_all(&versions)?;
        drop(offsets);
        let unread = each_version(&versions, first_unread).map(|it| it.map(|it| (it.1, it.0)));
        let unread = unread.collect::<Result<Vec<_>>>()?;
        drop(versions);
        let mut runs = read_pairs(repository, &unread)?;
        let (mut blocks, mut count) = (Vec::new(), 0);
        let mut put = |(phrase, offset): (u32, u32)| {
            blocks.extend((count % BLOCK == 0).then_some(phrase));
            count += 1;
            out.write_all([phrase, offset].map(u32::to_le_bytes).as_flattened())
        };
        let mut next_below = |limit| {
            let run =
                runs.iter_mut().filter(|run| !run.is_empty()).min_by_key(|run| run[run.len() - 1]);
            run?.pop_if(|pair| *pair < limit)
        };
        for (kept, block) in kept.iter().flat_map(|it| (0..it.blocks.len()).map(move |at| (it, at)))
        {
            for pair in kept.block(block)? {
                std::iter::from_fn(|| next_below(pair)).chain([pair]).try_for_each(&mut put)?;
            }
        }
        std::iter::from_fn(|| next_below((u32::MAX, u32::MAX))).try_for_each(&mut put)?;
        out.write_all(&Vec::from_iter(blocks.into_iter().flat_map(u32::to_le_bytes)))?;
        out.write_all(&[MAGIC, tip.as_bytes()].concat())?;
        out.write_all([pairs_start, count.try_into()?].map(u32::to_le_bytes).as_flattened())?;
        Ok(out.flush()?)
    }
}

/// The offset, blob and path of each version from `start` on.
fn each_version(versions: &[u8], start: usize) -> impl Iterator<Item = Result<(u32, Oid, &str)>> {
    let next = move |&at: &usize| Some(at + VERSION + path_len(versions.get(at..at + VERSION)?));
    let offsets = std::iter::successors(Some(start), next);
    offsets.map_while(move |at| Some((at, next(&at)?))).map(move |(at, end)| {
        let path = versions.get(at + VERSION..end).context("the index is damaged")?;
        Ok((at as u32, Oid::from_bytes(&versions[at..at + ID])?, str::from_utf8(path)?))
    })
}

/// The pairs of `versions`, in runs that are each sorted backwards. The threads are its own: a
/// pool's would take up other facts meanwhile, and wait for this very index.
fn read_pairs(repository: &Repository, versions: &[(Oid, u32)]) -> Result<Vec<Vec<(u32, u32)>>> {
    let run = |versions: &[(Oid, u32)]| {
        let (repository, mut pairs) = (repository.another_handle()?, Vec::new());
        for &(blob, offset) in versions {
            let bytes = repository.blob(blob)?;
            let sample = Wording::of_file(&bytes[..bytes.len().min(8 * fact::MAX_BYTES)]).sample();
            pairs.extend(sample.into_iter().map(|phrase| (phrase as u32, offset)));
        }
        pairs.sort_unstable_by(|a, b| b.cmp(a));
        Ok(pairs)
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let shares = versions.chunks(versions.len().div_ceil(cores).max(PER_THREAD));
    if shares.len() < 2 {
        return shares.map(run).collect();
    }
    let politely = |share| {
        // Readers of a mount go first. Elsewhere this would slow the whole process.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(10);
        run(share)
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(shares.map(|share| scope.spawn(move || politely(share))));
        threads.into_iter().map(|it| it.join().expect("it does not panic")).collect()
    })
}

fn number(bytes: &[u8]) -> u32 {
    u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])
}

fn path_len(version: &[u8]) -> usize {
    u16::from_le_bytes([version[3 * ID], version[3 * ID + 1]]).into()
}

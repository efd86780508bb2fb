//! Lists a Markdown area by name and kind, opening no file.

use doss_gate::catalog::{self, Catalog};
use doss_gate::names::{self, Refusal};
use rayon::prelude::*;

use super::folder::{Failure, Folder, Kind};

/// Paths are relative to the area, and sorted.
#[derive(Default)]
pub struct Listing {
    /// Markdown files, and whatever is refused for its name or kind.
    pub entries: Vec<(Box<str>, Option<Refusal>)>,
    pub conflict_copies: Vec<String>,
}

impl Listing {
    pub fn names(&self) -> Catalog<()> {
        self.entries.iter().map(|(path, _)| (path.clone(), ())).collect()
    }
}

pub enum Classified {
    Ignored,
    Folder,
    Entry(Option<Refusal>),
}

/// What to do with a name of this kind that lies directly in `folder`.
pub fn classify(folder: &str, name: &[u8], kind: Kind) -> Classified {
    let depth = if folder.is_empty() { 0 } else { 1 + folder.matches('/').count() };
    match (kind, Refusal::by_name(name, kind == Kind::Folder, depth)) {
        _ if names::is_ignored(&String::from_utf8_lossy(name)) => Classified::Ignored,
        (Kind::Special, _) => Classified::Entry(Some(Refusal::Special)),
        (Kind::Folder, None) => Classified::Folder,
        (_, refusal) => Classified::Entry(refusal),
    }
}

/// Lists `folder`, which lies at `path` in its area, and all below it. `entering` is called for
/// each folder before it is listed, so that a watch put on it misses nothing.
pub fn walk(folder: &Folder, path: &str, entering: &(impl Fn(&str, &Folder) + Sync)) -> Listing {
    entering(path, folder);
    let Ok(mut names) = folder.list() else { return unlistable(path) };
    // A folder sorts as its name and a slash, as the paths inside it do.
    let slash = |kind: &Kind| (*kind == Kind::Folder).then_some(&b'/');
    names.sort_unstable_by(|(a, a_kind), (b, b_kind)| {
        a.as_bytes().iter().chain(slash(a_kind)).cmp(b.as_bytes().iter().chain(slash(b_kind)))
    });
    let prefix = catalog::prefix(path);
    let mut listing = Listing::default();
    let mut subfolders = Vec::new();
    for (name, kind) in &names {
        let inside: Box<str> = [&*prefix, &name.to_string_lossy()].concat().into();
        match classify(path, name.as_bytes(), *kind) {
            Classified::Ignored if names::is_conflict_copy(&inside[prefix.len()..]) => {
                listing.conflict_copies.push(inside.into());
            }
            Classified::Ignored => {}
            Classified::Folder => subfolders.push((listing.entries.len(), inside)),
            Classified::Entry(refusal) => listing.entries.push((inside, refusal)),
        }
    }
    if subfolders.is_empty() {
        return listing;
    }
    let descend = |(_, inside): &(usize, Box<str>)| match folder.folder(&inside[prefix.len()..]) {
        Ok(subfolder) => walk(&subfolder, inside, entering),
        Err(Failure::Missing) => Listing::default(),
        Err(_) => unlistable(inside),
    };
    let below: Vec<_> = subfolders.par_iter().map(descend).collect();
    let total =
        listing.entries.len() + below.iter().map(|inner| inner.entries.len()).sum::<usize>();
    let mut files = std::mem::replace(&mut listing.entries, Vec::with_capacity(total)).into_iter();
    let mut taken = 0;
    for ((files_before, _), inner) in subfolders.iter().zip(below) {
        listing.entries.extend(files.by_ref().take(files_before - taken));
        taken = *files_before;
        listing.entries.extend(inner.entries);
        listing.conflict_copies.extend(inner.conflict_copies);
    }
    listing.entries.extend(files);
    listing
}

fn unlistable(path: &str) -> Listing {
    Listing { entries: vec![(path.into(), Some(Refusal::Unlistable))], ..Listing::default() }
}

/// Gives `work` a pool of its own. The global pool's threads would outlive an engine.
pub fn on_all_cores<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let pool = rayon::ThreadPoolBuilder::new().thread_name(|_| "doss-pool".into());
    pool.build_scoped(|thread| thread.run(), |pool| pool.install(work)).expect("threads can start")
}

/// Calls `each` on all cores for every item, with the item's folder already open and its name.
/// Items of one folder should be neighbours.
pub fn for_each_file<T: Send>(
    area: &Folder,
    items: &mut [(&str, T)],
    each: impl Fn(Result<&Folder, &Failure>, &str, &str, &mut T) + Sync,
) {
    const BATCH: usize = 256;
    let split = |path| str::rsplit_once(path, '/').unwrap_or((".", path));
    items.par_chunks_mut(BATCH).for_each(|batch| {
        for neighbours in batch.chunk_by_mut(|a, b| split(a.0).0 == split(b.0).0) {
            let folder = area.folder(split(neighbours[0].0).0);
            for (path, item) in neighbours {
                each(folder.as_ref(), split(path).1, path, item);
            }
        }
    });
}

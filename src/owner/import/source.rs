//! Reads a folder of notes. It is never written to, and no symlink in it is followed.

use std::io;

use doss_engine::vault::folder::{Failure, Folder, Kind};
use doss_engine::vault::walk::{self, Classified};
use doss_gate::names::{self, Refusal};
use doss_gate::{catalog, fact};
use rayon::prelude::*;
use rustix::fs::Stat;

use super::{LeftOut, Reason};

pub struct Note {
    /// Relative to the folder.
    pub path: String,
    /// Read once, so that what is copied is what was judged.
    pub bytes: Vec<u8>,
    pub stat: Stat,
}

/// The notes in path order, and all else. `topic_folder` is where in `self/` they are to go.
pub fn read(source: &Folder, topic_folder: &str) -> io::Result<(Vec<Note>, Vec<LeftOut>)> {
    let (mut paths, mut left_out) = (Vec::new(), Vec::new());
    list(source, "", topic_folder, &mut paths, &mut left_out)?;
    paths.par_sort_unstable();
    let mut read: Vec<_> = paths.iter().map(|path| (&**path, None)).collect();
    walk::for_each_file(source, &mut read, |folder, name, path, read| {
        let unreadable = |failure: &Failure| LeftOut::faulty(path, &failure.diagnostic(path));
        *read = Some(folder.map_err(unreadable).and_then(|folder| {
            let stat = folder.stat(name).map_err(|failure| unreadable(&failure))?;
            let contents = folder.read_listed(name, fact::MAX_BYTES);
            let bytes = contents.map_err(|failure| unreadable(&failure))?.bytes;
            Ok(Note { path: path.to_owned(), bytes, stat })
        }));
    });
    let read = read.into_iter().filter_map(|(_, read)| read);
    let notes = read.filter_map(|read| read.map_err(|why| left_out.push(why)).ok()).collect();
    Ok((notes, left_out))
}

fn list(
    folder: &Folder,
    path: &str,
    topic_folder: &str,
    notes: &mut Vec<String>,
    left_out: &mut Vec<LeftOut>,
) -> io::Result<()> {
    let destination = catalog::prefix(topic_folder) + path;
    for (raw, kind) in folder.list()? {
        let name = raw.to_string_lossy();
        let inside = catalog::prefix(path) + &name;
        let reason = match walk::classify(destination.trim_end_matches('/'), raw.as_bytes(), kind) {
            _ if kind == Kind::Folder && is_app_folder(folder, &name) => Reason::AppFolder,
            Classified::Ignored if names::is_conflict_copy(&name) => Reason::ConflictCopy,
            Classified::Ignored => Reason::Ignored,
            Classified::Entry(None) => {
                notes.push(inside);
                continue;
            }
            Classified::Entry(Some(Refusal::Extension)) => Reason::Attachment,
            Classified::Entry(Some(Refusal::Special)) => Reason::Link,
            Classified::Entry(Some(refusal)) => {
                left_out.push(LeftOut::faulty(&inside, &refusal.diagnostic(&inside)));
                continue;
            }
            Classified::Folder => {
                let opened = folder.folder(&*name).map_err(io::Error::from);
                let listed =
                    opened.and_then(|it| list(&it, &inside, topic_folder, notes, left_out));
                let unlistable =
                    |_| LeftOut::faulty(&inside, &Refusal::Unlistable.diagnostic(&inside));
                left_out.extend(listed.err().map(unlistable));
                continue;
            }
        };
        left_out.push(LeftOut { reason, path: inside, detail: None });
    }
    Ok(())
}

/// Logseq's own folder holds old versions of pages, whose text the owner may since have deleted.
fn is_app_folder(parent: &Folder, name: &str) -> bool {
    let holds = |entry: &str| parent.stat(format!("{name}/{entry}")).is_ok();
    name.starts_with('.')
        || matches!(name, "node_modules" | "__MACOSX")
        || (name.eq_ignore_ascii_case("logseq")
            && ["config.edn", "bak", "version-files"].into_iter().any(holds))
}

//! Where two devices have each received a package from one sender, the newer replaces the older.

use anyhow::Result;

use super::Trees;
use crate::git::repo::{self, Changes, Repo};
use crate::packages::peer;

/// What becomes of each received file in which the two sides differ, if both took a package.
pub fn settle(
    repo: &Repo,
    trees @ [_, ours, theirs]: Trees,
    incoming: &Changes,
) -> Result<Changes> {
    let mut settled = Changes::new();
    for record in incoming.keys().filter(|path| path.starts_with(peer::AREA.as_bytes())) {
        let Some(folder) = record.strip_suffix(peer::RECORD.as_bytes()) else { continue };
        let versions = trees.map(|tree| repo::version_in(tree, record));
        let [_, Some(our_time), Some(their_time)] = repo.texts(versions)?.map(|it| peer::made(&it))
        else {
            continue;
        };
        if repo::same(versions[0], versions[1]) || !folder.ends_with(b"/") {
            continue;
        }
        for (path, their) in repo.changes(ours, theirs)? {
            let our = repo::version_in(ours, &path);
            let is_senders = |version| match version {
                Some(version) => repo.bytes(version).is_ok_and(|it| peer::is_received(&it)),
                None => true,
            };
            if path == *record || (path.starts_with(folder) && is_senders(our) && is_senders(their))
            {
                settled.insert(path, if our_time > their_time { our } else { their });
            }
        }
    }
    Ok(settled)
}

//! `peers/NAME/`: one sender's latest package, and the key that the next one must have.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use doss_engine::vault::folder::{Failure, Folder, Kind};
use doss_engine::vault::{drafts, policy_lock, records, requests, walk};
use doss_gate::text::{self, printable};
use doss_gate::topic::Topic;
use doss_gate::{fact, names};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Moment, Package, SENDER};
use crate::git::work_tree;
use crate::keys::{PublicKey, Signed};

pub const AREA: &str = "peers";
pub const RECORD: &str = "doss-sender.md";
const MAX_AHEAD: SignedDuration = SignedDuration::from_hours(1);

pub struct Peer<'r> {
    root: &'r Folder,
    /// As in `peers/ana`.
    pub folder: String,
}

#[derive(Serialize, Deserialize)]
struct Record {
    key: PublicKey,
    #[serde(rename = "for")]
    requester: String,
    made: Moment,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Authenticity {
    Known,
    Unknown,
    Changed,
}

/// What receiving a package would do. Paths are relative to the vault's root.
pub struct Arrival {
    pub writes: BTreeMap<String, String>,
    pub retractions: Vec<String>,
}

/// The name under which `key` is pinned, if it is.
pub fn name_of(root: &Folder, key: &PublicKey) -> Option<String> {
    let is_theirs = |name: &String| {
        Peer::new(root, name).and_then(|peer| peer.authenticity(key)).ok()
            == Some(Authenticity::Known)
    };
    root.names_in(AREA).ok()?.into_iter().find(is_theirs)
}

/// Whether a note came in a package. A note app may have added or reordered properties since.
pub fn is_received(note: &[u8]) -> bool {
    let text = text::decode("", note).unwrap_or_default();
    let mut lines = text.lines().map(str::trim_end);
    lines.next() == Some("---")
        && lines.take_while(|it| *it != "---").any(|it| it.starts_with(SENDER))
}

/// When the package was made that this version of [`RECORD`] is of.
pub fn made(record: &[u8]) -> Option<Moment> {
    Some(records::parse::<Record>("", record).ok()?.pop()?.made)
}

impl<'r> Peer<'r> {
    pub fn new(root: &'r Folder, name: &str) -> Result<Self> {
        let folder = format!("{AREA}/{name}");
        ensure!(
            names::is_plain(name) && !names::is_ignored(name) && name.len() <= 64,
            "--as takes a short name of lower-case letters, digits, `.`, `_` and `-`"
        );
        ensure!(folder != requests::FOLDER, "{folder} holds requests — choose another name");
        Ok(Self { root, folder })
    }

    fn record(&self) -> Result<Option<Record>> {
        let path = format!("{}/{RECORD}", self.folder);
        let read = match self.root.read(&path, fact::MAX_BYTES) {
            Err(Failure::Missing) => return Ok(None),
            read => read.map_err(|failure| failure.diagnostic(&path)),
        };
        let records = read.and_then(|contents| records::parse(&path, &contents.bytes));
        let record = records.map_err(|problem| anyhow!("{problem}"))?.pop();
        record.map(Some).with_context(|| format!("{path} is empty — restore it with git"))
    }

    pub fn authenticity(&self, key: &PublicKey) -> Result<Authenticity> {
        Ok(match self.record()? {
            None => Authenticity::Unknown,
            Some(record) if record.key == *key => Authenticity::Known,
            Some(_) => Authenticity::Changed,
        })
    }

    /// `is_trusted` says that the owner has named the signer's key. This writes nothing.
    pub fn plan(&self, signed: &Signed<Package>, is_trusted: bool) -> Result<Arrival> {
        let (Signed { signer, body: package, .. }, folder) = (signed, &self.folder);
        let now = Moment(Timestamp::now());
        ensure!(package.until > now, "it ended at {} — ask for a new one", package.until.0);
        // It would make every later package an older one.
        ensure!(
            package.made.0.duration_since(now.0) < MAX_AHEAD,
            "it is dated {} — ask the sender to set their clock, and for a new one",
            package.made.0
        );
        match self.record()? {
            // Whichever of the sender's devices made it.
            Some(record) if package.made < record.made && (is_trusted || record.key == *signer) => {
                bail!("it is older than the one in {folder}/ — ask for a new one")
            }
            Some(record) if record.key == *signer => {
                ensure!(
                    is_trusted || package.requester == record.requester,
                    "it is for {}, and the last one was for {} — if that is right, add --trust {signer}",
                    printable(&package.requester),
                    printable(&record.requester)
                );
            }
            Some(_) => ensure!(
                is_trusted,
                "another key signed it than the one pinned in {folder}/ — ask the sender what \
                 `doss receive --key` prints for them, and give that with --trust"
            ),
            None => {}
        }
        let facts = package.facts.iter().filter(|fact| fact.until > now);
        let mut writes = BTreeMap::from_iter(
            facts.map(|fact| (format!("{folder}/{}", fact.place()), fact.note(signer))),
        );
        let (mut retractions, mut unchanged) = (Vec::new(), Vec::new());
        let topics = BTreeSet::from_iter(writes.keys().map(|path| Topic::of_file(path)));
        for (path, received) in self.files()? {
            match (received, writes.get(&path)) {
                (Some(old), Some(new)) if old == *new => unchanged.push(path),
                (Some(_), Some(_)) => {}
                (Some(_), None) => retractions.push(path),
                (None, _) => ensure!(
                    !topics.contains(&Topic::of_file(&path)),
                    "it would replace your own {} — move that, or choose another name",
                    printable(&path)
                ),
            }
        }
        unchanged.iter().for_each(|path| drop(writes.remove(path)));
        writes.keys().try_for_each(|path| self.refuse_obstacle(path))?;
        Ok(Arrival { writes, retractions })
    }

    /// Each file in the folder, with its text if it was received.
    fn files(&self) -> Result<Vec<(String, Option<String>)>> {
        let listing = match self.root.folder(&self.folder) {
            Err(Failure::Missing) => return Ok(Vec::new()),
            Err(failure) => bail!("{}", failure.diagnostic(&self.folder)),
            Ok(folder) => walk::walk(&folder, "", &|_, _| {}),
        };
        let read = |(path, _): &(Box<str>, _)| {
            let path = format!("{}/{path}", self.folder);
            let bytes =
                self.root.read(&path, fact::MAX_BYTES).map(|it| it.bytes).unwrap_or_default();
            let text = text::decode(&path, &bytes).unwrap_or_default().into_owned();
            (path, is_received(&bytes).then_some(text))
        };
        Ok(listing.entries.iter().map(read).collect())
    }

    fn refuse_obstacle(&self, path: &str) -> Result<()> {
        let folders = path.match_indices('/').map(|(end, _)| (&path[..end], Kind::Folder));
        for (place, wanted) in folders.chain([(path, Kind::File)]) {
            let is_free = self.root.kind(place).ok().is_none_or(|kind| kind == wanted);
            ensure!(is_free, "{} is in the way — move it", printable(place));
        }
        Ok(())
    }

    /// The record comes first, so after a crash only this package or a newer one can go on.
    pub fn receive(&self, signed: &Signed<Package>, is_trusted: bool) -> Result<Arrival> {
        // A sync that changes files, or another `receive`, takes it too.
        let _lock = policy_lock::take(self.root, Duration::from_secs(30))?;
        let delivery = self.plan(signed, is_trusted)?;
        self.root.folder(&self.folder).iter().for_each(|it| drafts::clear(it, usize::MAX));
        let Signed { signer, body, .. } = signed;
        let record =
            Record { key: signer.clone(), requester: body.requester.clone(), made: body.made };
        let save = |path: &str, text: &str| -> io::Result<()> {
            self.root.make_folder(path.rsplit_once('/').unwrap_or_default().0, 0o755)?;
            self.root.replace(path, text.as_bytes())
        };
        let write = || -> io::Result<()> {
            save(&format!("{}/{RECORD}", self.folder), &(serde_json::to_string(&record)? + "\n"))?;
            for path in &delivery.retractions {
                self.root.remove(path)?;
                work_tree::remove_emptied_folders(self.root, path.as_bytes());
            }
            delivery.writes.iter().try_for_each(|(path, text)| save(path, text))
        };
        write().with_context(|| {
            format!("cannot write to {}/ — mend that, and run this again", self.folder)
        })?;
        Ok(delivery)
    }
}

impl Authenticity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Known => "known",
            Self::Unknown => "unknown",
            Self::Changed => "changed",
        }
    }
}

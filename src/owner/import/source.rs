//! Lists and reads a folder of notes. It is never written to, and no symlink in it is followed.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use doss_engine::vault::folder::{Folder, Kind};
use doss_engine::vault::walk::{self, Classified};
use doss_gate::diagnostic::Diagnostic;
use doss_gate::fact::frontmatter::{self, UnlistedKeys};
use doss_gate::fact::{self, Fact, Summary};
use doss_gate::names::{self, Refusal};
use doss_gate::policy::reading::ReadOptions;
use doss_gate::{catalog, text};

use super::app_rules::{self, AppRules};
use super::{LeftOut, SkipReason, doubts};

/// What is known of a note or an attachment. Its bytes are not kept.
pub struct SourceNote {
    /// Relative to the folder.
    pub path: String,
    pub sha256: String,
    pub size: u64,
    /// As it would read once its keys were listed.
    pub summary: Result<Summary, Box<Diagnostic>>,
    /// Those that it needs listed, and that the policy does not list yet.
    pub keys: Vec<UnlistedKeys>,
    pub doubts: BTreeSet<String>,
    pub has_comments: bool,
    pub has_placeholders: bool,
}

impl SourceNote {
    pub fn of(
        path: &str,
        bytes: &[u8],
        options: &ReadOptions,
        is_settled: impl Fn(&str) -> bool,
    ) -> Self {
        let markdown = if names::is_attachment(path) { &[] } else { bytes };
        let mut keys = frontmatter::keys_to_list(markdown);
        keys.retain(|it| !options.lists(&it.key));
        let mut options = options.clone();
        options.other_keys.extend(keys.iter().map(|it| it.key.clone()));
        let fact = Fact::parse(path, markdown, &options).map_err(|mut problems| problems.remove(0));
        // A note that is withheld for a key which is never listed needs no question.
        let is_open = fact.as_ref().is_ok_and(|it| !it.summary.is_suggested())
            && !keys.iter().any(|it| it.seems_to_hide || it.meant.is_some());
        let has = |sign: &str| memchr::memmem::find(markdown, sign.as_bytes()).is_some();
        Self {
            path: path.to_owned(),
            sha256: text::sha256_hex(bytes),
            size: bytes.len() as u64,
            keys,
            doubts: if is_open { doubts::of(markdown, is_settled) } else { BTreeSet::new() },
            has_comments: fact.as_ref().is_ok_and(Fact::has_comments),
            has_placeholders: has("{{") || has("<%"),
            summary: match names::is_attachment(path) {
                true => Summary::of_attachment(path, bytes.len(), bytes).map_err(Box::new),
                false => fact.map(|fact| fact.summary).map_err(Box::new),
            },
        }
    }
}

/// Reads each of `paths`, one at a time on each core.
pub fn read(
    source: &Folder,
    paths: &[String],
    look: impl Fn(&str, &[u8]) -> SourceNote + Sync,
) -> Vec<Result<SourceNote, LeftOut>> {
    let mut read: Vec<_> = paths.iter().map(|path| (&**path, None)).collect();
    walk::for_each_file(source, &mut read, |folder, name, path, read| {
        let unreadable = |failure: &_| LeftOut::unreadable(path, failure);
        *read = Some(folder.map_err(unreadable).and_then(|folder| {
            let contents = folder.read_listed(name, fact::max_bytes(path));
            Ok(look(path, &contents.map_err(|failure| unreadable(&failure))?.bytes))
        }));
    });
    read.into_iter().filter_map(|(_, read)| read).collect()
}

/// The files to read, in order, and all else.
#[derive(Default)]
pub struct Listing {
    pub paths: Vec<String>,
    pub left_out: Vec<LeftOut>,
}

/// The settings of an app whose root is the source, or lies above or inside it.
struct App {
    rules: AppRules,
    /// The way from the app's root down to the source, if that lies inside it.
    above: String,
    /// The way from the source down to the app's root.
    inside: String,
}

impl Listing {
    /// `source` is the folder at `dir`. `topic_folder` is where in `self/` its notes are to go.
    pub fn of(source: &Folder, dir: &Path, topic_folder: &str) -> Result<Self> {
        let mut apps = Vec::new();
        for root in dir.ancestors().skip(1) {
            let Ok(folder) = Folder::open_root(root) else { continue };
            let rules = AppRules::of(&folder).with_context(|| format!("in {}", root.display()))?;
            let above = catalog::prefix(&dir.strip_prefix(root)?.to_string_lossy());
            apps.push(App { rules, above, inside: String::new() });
        }
        let mut listing = Self::default();
        listing.add((source, ""), topic_folder, &mut apps)?;
        listing.paths.sort_unstable();
        Ok(listing)
    }

    fn add(
        &mut self,
        (folder, path): (&Folder, &str),
        topic_folder: &str,
        apps: &mut Vec<App>,
    ) -> Result<()> {
        let Ok(entries) = folder.list() else {
            anyhow::ensure!(!path.is_empty(), "cannot read the folder — check its permissions");
            self.left_out.push(LeftOut::faulty(path, &Refusal::Unlistable.diagnostic(path)));
            return Ok(());
        };
        let (destination, prefix) = (catalog::prefix(topic_folder) + path, catalog::prefix(path));
        apps.push(App {
            rules: AppRules::of(folder)?,
            above: String::new(),
            inside: prefix.clone(),
        });
        for (raw, kind) in entries {
            let name = raw.to_string_lossy();
            let inside = [&*prefix, &name].concat();
            let left_out = |reason| LeftOut::new(reason, &inside, None);
            let hider =
                |app: &App| app.rules.hider(&[&app.above, &inside[app.inside.len()..]].concat());
            let classified =
                walk::classify(destination.trim_end_matches('/'), raw.as_bytes(), kind);
            let why = match classified {
                _ if kind == Kind::Folder && is_app_folder(folder, &name) => {
                    left_out(SkipReason::AppFolder)
                }
                Classified::Ignored if names::is_conflict_copy(&name) => {
                    left_out(SkipReason::ConflictCopy)
                }
                Classified::Ignored => left_out(SkipReason::Ignored),
                Classified::Entry(None | Some(Refusal::Attachment)) => {
                    match apps.iter().find_map(hider) {
                        Some(file) => LeftOut::new(
                            SkipReason::HiddenByApp,
                            &inside,
                            Some(format!(": by {file}")),
                        ),
                        None => {
                            self.paths.push(inside);
                            continue;
                        }
                    }
                }
                Classified::Entry(Some(Refusal::Special)) => left_out(SkipReason::Link),
                Classified::Entry(Some(refusal)) => {
                    LeftOut::faulty(&inside, &refusal.diagnostic(&inside))
                }
                Classified::Folder => match folder.folder(&*name) {
                    Ok(inner) if app_rules::is_put_away_by_bear(&inner) => LeftOut::new(
                        SkipReason::HiddenByApp,
                        &inside,
                        Some(": trashed or locked".into()),
                    ),
                    Ok(inner) => {
                        self.add((&inner, &inside), topic_folder, apps)?;
                        continue;
                    }
                    Err(failure) => LeftOut::unreadable(&inside, &failure),
                },
            };
            self.left_out.push(why);
        }
        apps.pop();
        Ok(())
    }
}

/// Logseq's own folder holds old versions of pages, whose text the owner may since have deleted.
fn is_app_folder(parent: &Folder, name: &str) -> bool {
    let holds = |entry: &str| parent.stat(format!("{name}/{entry}")).is_ok();
    name.starts_with('.')
        || matches!(name, "node_modules" | "__MACOSX")
        || (name.eq_ignore_ascii_case("logseq")
            && ["config.edn", "bak", "version-files"].into_iter().any(holds))
}

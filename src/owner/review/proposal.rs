//! An assistant's writes that others would read. Repeats are one item, and those for the same fact
//! contest each other.

use anyhow::{Result, anyhow, bail, ensure};
use doss_engine::vault::acknowledged::item_id;
use doss_engine::vault::decisions::Choice;
use doss_engine::vault::{FACTS, Vault, rules, survey};
use doss_gate::fact::owners_copy::OwnersCopy;
use doss_gate::policy::{Level, Policy};
use doss_gate::topic::Topic;
use serde::Serialize;

use super::{Answer, Item, ItemKind, Subject};
use crate::owner::assistant::compose::Source;
use crate::owner::assistant::name::Name;
use crate::owner::assistant::note::{self, Note, NoteChange};
use crate::owner::assistant::proposals::{self, Proposal};
use crate::owner::readers::{ReaderNames, ShownText};

#[derive(Serialize)]
pub struct Proposed {
    /// `None` for a retraction.
    pub text: Option<String>,
    pub rough: Option<String>,
    pub source: Option<Source>,
    /// Or the reason for a retraction.
    pub evidence: Option<String>,
    pub writer: String,
    pub ts: String,
    /// The ids of the other proposals for this fact.
    pub contested_by: Vec<String>,
    /// The fact has changed since this was proposed.
    pub outdated: bool,
    /// The version of the fact when it was listed.
    #[serde(skip)]
    version: Option<String>,
    /// Never empty.
    #[serde(skip)]
    repeats: Vec<Proposal>,
}

pub fn items(vault: &Vault, policy: &Policy) -> Result<Vec<Item>> {
    let (root, mut items) = (vault.root()?, Vec::new());
    let mut waiting = proposals::waiting(&root)?;
    waiting.sort_by(|a, b| a.gist().cmp(&b.gist()));
    for of_one_fact in waiting.chunk_by(|a, b| a.topic == b.topic) {
        // A record may have come from another device, so its topic is checked again.
        let Ok(name) = Name::parse(&format!("{FACTS}/{}", of_one_fact[0].topic)) else { continue };
        let unreadable = |_| Note { path: name.path(&root), name: name.clone(), file: None };
        let note = Note::read(&root, name.clone()).unwrap_or_else(unreadable);
        let repeats = of_one_fact.chunk_by(|a, b| a.gist() == b.gist());
        let open = repeats.filter(|repeats| !note.already_says(&repeats[0].change));
        let mut rivals = Vec::from_iter(open.map(|repeats| item(&note, repeats, policy)));
        let ids = Vec::from_iter(rivals.iter().map(|item| item.id.clone()));
        for Item { id, why, subject, .. } in &mut rivals {
            if let (Subject::Proposal(proposed), [_, _, ..]) = (subject, &ids[..]) {
                proposed.contested_by = ids.iter().filter(|it| *it != id).cloned().collect();
                *why += &format!("; contested by {}", proposed.contested_by.join(", "));
            }
        }
        items.extend(rivals);
    }
    Ok(items)
}

fn item(note: &Note, repeats: &[Proposal], policy: &Policy) -> Item {
    let (Proposal { change, writer, ts, .. }, version) = (&repeats[0], note.version());
    let new = note.after(change, Some(policy)).ok().flatten();
    let readers = note.readers(new.as_deref(), policy);
    let (text, rough, source, evidence) = match change.clone() {
        NoteChange::Remember(it) => (Some(it.text), it.rough, Some(it.source), it.evidence),
        NoteChange::Retract { reason } => (None, None, None, Some(reason)),
    };
    let outdated = repeats.iter().all(|proposal| proposal.base != version);
    let verb = match (&text, &version) {
        (None, _) => "remove it",
        (Some(_), None) => "add it",
        (Some(_), Some(_)) => "change it",
    };
    let since = if outdated { ", but it has changed since" } else { "" };
    let covered = serde_json::json!([repeats[0].gist(), version, readers]).to_string();
    Item {
        id: item_id(&["proposal", &covered]),
        kind: ItemKind::Proposal,
        topic: Some(note.name.topic.to_string()),
        readers,
        why: format!("your assistant ({writer}) wants to {verb}{since}"),
        subject: Subject::Proposal(Box::new(Proposed {
            text,
            rough,
            source,
            evidence,
            writer: writer.clone(),
            ts: ts.clone(),
            contested_by: Vec::new(),
            outdated,
            version,
            repeats: repeats.to_vec(),
        })),
    }
}

impl Proposed {
    /// Fails if the fact is no longer as it was listed.
    fn note(&self, vault: &Vault) -> Result<Note> {
        let name = Name { area: FACTS, topic: Topic::of_folder(&self.repeats[0].topic) };
        let note = Note::read(&vault.root()?, name)?;
        ensure!(
            note.version() == self.version,
            "{} has changed since it was listed — run `doss review` again",
            note.path
        );
        Ok(note)
    }

    pub(super) fn passages(&self, vault: &Vault) -> Result<Vec<ShownText>> {
        let OwnersCopy { text, rough, .. } = self.note(vault)?.says();
        let passage = |level, before: Option<String>, after: Option<&String>| ShownText {
            level,
            readers: ReaderNames::default(),
            before: before.map(|before| format!("{}\n", before.replace('\r', "").trim())),
            after: after.map_or(String::new(), |after| format!("{after}\n")),
        };
        let mut passages = vec![passage(Level::Full, text, self.text.as_ref())];
        let new_rough = self.rough.clone().or(rough.clone()).filter(|_| self.text.is_some());
        passages.extend(new_rough.map(|new| passage(Level::Rough, rough, Some(&new))));
        Ok(passages)
    }

    /// Gives the path and the digest of the file that it saved, if any.
    pub(super) fn decide(&self, vault: &Vault, decision: Answer) -> Result<Option<(String, u64)>> {
        let root = vault.root()?;
        let _one_at_a_time = note::lock(&root)?;
        if decision == Answer::Reject {
            return proposals::close(&root, &self.repeats, Choice::Rejected).map(|()| None);
        }
        let policy = rules::policy(&root)
            .map_err(|faults| anyhow!("nobody can tell who would read it: {}", faults[0]))?;
        let (note, mut change) = (self.note(vault)?, self.repeats[0].change.clone());
        let mut writer = format!("{}, approved by the owner", self.writer);
        // A guess that the owner has confirmed is their own word.
        if let NoteChange::Remember(statement) = &mut change
            && statement.source == Source::Inferred
        {
            statement.source = Source::Owner;
            writer = format!("inferred by {writer}");
        }
        let new = note.after(&change, Some(&policy))?;
        note.save(vault, new.as_deref(), &change, &writer)?;
        proposals::close(&root, &self.repeats, Choice::Approved)?;
        Ok(new.map(|file| (note.path, survey::digest(file.as_bytes()))))
    }
}

impl Item {
    pub fn proposed(&self) -> Option<&Proposed> {
        if let Subject::Proposal(proposed) = &self.subject { Some(proposed) } else { None }
    }
}

/// Of those that contest each other, only one can be saved.
pub fn refuse_rivals(approved: &[&Item]) -> Result<()> {
    for (item, proposed) in approved.iter().filter_map(|item| Some((item, item.proposed()?))) {
        if let Some(rival) = approved.iter().find(|it| proposed.contested_by.contains(&it.id)) {
            let (one, other) = (&item.id, &rival.id);
            bail!(
                "{one} and {other} contest each other — see `doss review show {one}`, and approve one"
            );
        }
    }
    Ok(())
}

/// For an owner who has not said that a proposal may replace what its fact has come to say.
pub fn refuse_outdated(approved: &[&Item]) -> Result<()> {
    match approved.iter().find(|item| item.proposed().is_some_and(|it| it.outdated)) {
        Some(Item { id, .. }) => bail!(
            "the fact has changed since {id} was proposed — see `doss review show {id}`, then \
             approve it with --replace, or reject it"
        ),
        None => Ok(()),
    }
}

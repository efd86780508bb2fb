//! The review on a terminal: each item with its text, and one key to decide it.

use anyhow::Result;
use doss_engine::vault::Vault;
use doss_gate::text::printable;

use super::{display, keys};
use crate::cli::rules::requests;
use crate::cli::{self, prompt};
use crate::owner::review::{Answer, Item, ItemKind, Review, Subject};
use crate::owner::typed;

/// What a key did to the items from the present one on.
enum Step {
    Decided(usize),
    /// A proposal was approved.
    Saved,
    Skipped(usize),
    Stayed,
    Quit,
}

pub fn through(vault: &Vault, review: &Review) -> Result<()> {
    say!("{}", review.summary().unwrap_or_default().trim_end_matches("  (doss review)"));
    let mut items = Vec::from_iter(&review.items);
    let (mut at, mut shown, mut decided) = (0, None, Vec::<&Item>::new());
    let mut saved = Vec::new();
    while let Some(&item) = items.get(at) {
        // It was put to the owner together with a rival that they then saved.
        let rivals = item.proposed().map_or(&[][..], |proposed| &proposed.contested_by);
        if let Some(rival) = saved.iter().find(|id| rivals.contains(id)) {
            let question =
                format!("\n{} contested {rival}: [r] drop it  [s] leave it waiting", item.id);
            if keys::ask(&question, "rs")? == Some('r') {
                review.decide(&[item], Answer::Reject)?;
                decided.push(item);
            }
            at += 1;
            continue;
        }
        if shown.replace(at) != Some(at) {
            say!("\n{} of {}", at + 1, items.len());
            // What could not be shown is not put to a decision.
            if let Err(error) = display::item(review, item) {
                tell!("warning: {error:#}");
                at += 1;
                continue;
            }
        }
        let of_its_kind = items[at..].iter().take_while(|next| next.kind == item.kind).count();
        match step(vault, review, &items[at..at + of_its_kind]) {
            Ok(Step::Decided(count)) => {
                decided.extend(&items[at..at + count]);
                at += count;
            }
            Ok(Step::Saved) => {
                saved.push(item.id.clone());
                decided.push(item);
                // Its rivals come next, also those that were skipped.
                let passed = Vec::from_iter(items[..at].iter().copied().filter(|it| {
                    rivals.contains(&it.id) && !decided.iter().any(|done| done.id == it.id)
                }));
                items.retain(|it| !passed.iter().any(|rival| rival.id == it.id));
                at = at + 1 - passed.len();
                items.splice(at..at, passed);
            }
            Ok(Step::Skipped(count)) => at += count,
            Ok(Step::Stayed) => {}
            Ok(Step::Quit) => break,
            Err(error) if error.is::<rustix::io::Errno>() => return Err(error),
            Err(error) => tell!("error: {error:#}"),
        }
    }
    review.note_summary(&decided);
    say!("\n{} decided, {} left", decided.len(), items.len() - decided.len());
    Ok(())
}

/// Asks about the first of `items`, which are all that are left of one kind.
fn step(vault: &Vault, review: &Review, items: &[&Item]) -> Result<Step> {
    let item = items[0];
    let (choices, keys, in_bulk) = match item.kind {
        ItemKind::Held => ("[a] serve it  [r] keep the whole fact from them", "ar", "AR"),
        ItemKind::Choice => ("[a] make that edit  [r] keep the narrower", "ar", "R"),
        ItemKind::Proposal => ("[a] save it  [r] drop it", "ar", "R"),
        ItemKind::Request => ("[a] grant something  [r] drop it", "ar", "R"),
        ItemKind::Visible => ("[a] fine  [r] hide it from everyone", "ar", "A"),
        ItemKind::Upkeep => ("[a] acknowledge", "a", "A"),
    };
    let (count, in_bulk) = (items.len(), if items.len() > 1 { in_bulk } else { "" });
    let bulk = in_bulk.chars().map(|key| format!("  [{key}] the same for all {count}"));
    let only_reader = match (item.kind, &item.readers[..]) {
        (ItemKind::Visible, [reader]) => typed::member(reader).ok().filter(|it| it.id().is_some()),
        _ => None,
    };
    let (hide, hide_key) = match &only_reader {
        Some(reader) => (format!("  [h] only from {}", printable(&reader.to_string())), "h"),
        None => Default::default(),
    };
    let question =
        format!("{choices}{hide}{}  [s] skip  [n] next kind  [q] quit", String::from_iter(bulk));
    let Some(key) = keys::ask(&question, &format!("{keys}{hide_key}{in_bulk}s nq"))? else {
        return Ok(Step::Quit);
    };
    let chosen = if key.is_uppercase() { items } else { &items[..1] };
    let decision = match (key, &item.subject) {
        ('q', _) => return Ok(Step::Quit),
        ('s' | ' ', _) => return Ok(Step::Skipped(1)),
        ('n', _) => return Ok(Step::Skipped(count)),
        ('a', Subject::Request { request, .. }) => {
            let likely = requests::best_matches(vault, std::slice::from_ref(request)).concat();
            if !likely.is_empty() {
                say!("best matches: {likely}");
            }
            let Some(topic) = ask_for_topic(review)? else { return Ok(Step::Stayed) };
            let level = prompt::choose("level", ["rough", "full"])?;
            cli::run_words(vault, &["requests", "approve", "--", &item.id, &topic, level])?;
            return Ok(Step::Decided(1));
        }
        ('r' | 'h', Subject::Visible { .. }) => {
            let who = if key == 'h' { &item.readers[0] } else { "anyone" };
            let topic = item.topic.as_deref().unwrap_or_default();
            cli::run_words(vault, &["revoke", "--", who, topic])?;
            return Ok(Step::Decided(1));
        }
        ('a' | 'A', _) => Answer::Approve,
        _ => Answer::Reject,
    };
    let confirmation = format!("all {count} {} items, read or not? [y/n]", item.kind);
    if key.is_uppercase() && keys::ask(&confirmation, "yn")? != Some('y') {
        return Ok(Step::Stayed);
    }
    review.decide(chosen, decision)?;
    display::decided(review, chosen, decision)?;
    let is_saved = item.kind == ItemKind::Proposal && decision == Answer::Approve;
    Ok(if is_saved { Step::Saved } else { Step::Decided(chosen.len()) })
}

/// Asks until the answer names a fact or a folder, since a request would be lost on any other.
fn ask_for_topic(review: &Review) -> Result<Option<String>> {
    loop {
        let answer = prompt::ask("topic to grant, or nothing to go back", "")?;
        match typed::scope(&answer) {
            _ if answer.is_empty() => return Ok(None),
            Ok(topic) if topic.is_everything() || review.state().covers(&topic) => {
                return Ok(Some(answer));
            }
            Ok(topic) => {
                let plain = || format!("no fact is at or under `{topic}`");
                tell!("{}", review.state().misspelt_topic(&topic).unwrap_or_else(plain));
            }
            Err(error) => tell!("{error}"),
        }
    }
}

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use doss_engine::vault::{Vault, check};
use doss_gate::text::printable;

use crate::doctor::{self, Diagnosis};
use crate::owner::readers::name_some;
use crate::owner::review::upkeep::Chore;
use crate::owner::review::{Effort, Item, ItemKind, Review};
use crate::terminal;

const TOPICS_SHOWN: usize = 10;

/// List what needs attention, with what an agent can do about it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss tidy")]
pub struct Args {}

pub fn run(Args {}: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let (faulty, others, review) = terminal::with_progress("checking", || {
        let mut checked = check::everything(&vault)?;
        let others = Diagnosis::beyond_files(&vault, &mut checked)?;
        let faulty = doctor::faulty_files(&checked.problems);
        anyhow::Ok((faulty, others, Review::of_checked(&vault, checked, Effort::Full)?))
    })?;
    let of = |chores: &[Chore]| {
        let is_wanted = |item: &&Item| item.chore().is_some_and(|chore| chores.contains(&chore));
        Vec::from_iter(review.items.iter().filter(is_wanted))
    };
    let count =
        |kinds: &[ItemKind]| review.items.iter().filter(|it| kinds.contains(&it.kind)).count();
    let counted =
        |title, count: usize, advice| (count > 0).then(|| format!("{title} ({count}) — {advice}"));
    let lapsed_advice = "renew them, or write `no`, since deleting one uncovers any grant above it";
    // An error that was acknowledged, or that waits as a question, still fails `check`.
    let faulty = faulty.filter(|_| of(&[Chore::Error, Chore::MissingRough]).is_empty());
    let others = Vec::from_iter(others.troubles().chain(faulty.map(|it| format!("! {it}"))));
    let sections = [
        counted("other problems", others.len(), "as `doss doctor` finds them")
            .map(|title| format!("{title}\n  {}", others.join("\n  "))),
        section("check problems", "mend them", &of(&[Chore::Error, Chore::Warning])),
        section("missing rough", "ask the owner for the words", &of(&[Chore::MissingRough])),
        counted(
            "held, choices and proposals",
            count(&[ItemKind::Held, ItemKind::Choice, ItemKind::Proposal]),
            "the owner's: doss review",
        ),
        counted(
            "requests",
            count(&[ItemKind::Request]),
            "have the owner answer them: doss requests",
        ),
        counted("visible", count(&[ItemKind::Visible]), "the owner's: doss review"),
        section("suggested", "have the owner confirm or drop them", &of(&[Chore::Suggested])),
        section("past verify_by", "ask the owner, then move the date", &of(&[Chore::PastVerifyBy])),
        section("lapsed rules", lapsed_advice, &of(&[Chore::Lapsed])),
        section("outdated readers", "the owner may want to tell them", &of(&[Chore::Outdated])),
        section("stale", "long unchanged; ask whether they still hold", &of(&[Chore::Stale])),
        of(&[Chore::Backlog]).first().map(|backlog| {
            let notes = backlog.why.trim_end_matches(" notes");
            format!("notes backlog ({notes}) — turn them into facts, or delete them")
        }),
    ];
    match Vec::from_iter(sections.into_iter().flatten()).as_slice() {
        [] => say!("✓ nothing needs attention"),
        sections => say!("{}", sections.join("\n\n")),
    }
    Ok(ExitCode::SUCCESS)
}

fn section(title: &str, advice: &str, items: &[&Item]) -> Option<String> {
    let chore = items.first()?.chore()?;
    let is_whole = matches!(chore, Chore::Error | Chore::Warning | Chore::Lapsed);
    let describe = |item: &&Item| {
        let topic = item.topic.as_deref().unwrap_or_default();
        let line = match chore {
            _ if is_whole => item.why.clone(),
            Chore::PastVerifyBy => {
                format!("{topic} ({})", item.why.rsplit(' ').next().unwrap_or_default())
            }
            Chore::Outdated => format!("{topic} ({})", name_some(&item.readers)),
            _ => topic.to_owned(),
        };
        printable(&line).into_owned()
    };
    let shown = if is_whole { items.len() } else { TOPICS_SHOWN };
    let mut lines = vec![format!("{title} ({}) — {advice}", items.len())];
    lines.extend(items.iter().take(shown).map(describe));
    if items.len() > shown {
        lines.push(format!("… and {} more", items.len() - shown));
    }
    Some(lines.join("\n  "))
}

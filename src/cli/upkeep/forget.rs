use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use doss_engine::vault::devices::{self, Registry};
use doss_engine::vault::ledger::Snapshot;
use doss_engine::vault::{Vault, rules};
use doss_engine::view::rfc3339;
use doss_gate::text::printable;
use doss_gate::topic::Topic;
use jiff::Timestamp;

use crate::cli::args::values;
use crate::cli::prompt;
use crate::sync::forget::{self, Forgotten, Plan};
use crate::sync::{follow, status};
use crate::terminal;

/// Erase a fact, with every earlier version and name, from all devices and the remote
#[derive(clap::Args)]
#[command(after_help = "It first shows what will go. This cannot be undone.\n\n\
                        Examples:\n  doss forget work/salary\n  doss forget health --yes")]
pub struct Args {
    /// A fact, also one that was deleted, a folder, notes/NAME or peers/NAME
    #[arg(value_name = "TOPIC", required = true)]
    topics: Vec<String>,
    /// Do not ask
    #[arg(long)]
    yes: bool,
    /// Show what would go, and erase nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let topics =
        args.topics.iter().map(|typed| values::topic(typed)).collect::<Result<Vec<_>>>()?;
    let read = || terminal::with_progress("reading the history", || forget::plan(&vault, &topics));
    let before_pull = status::has_remote(&vault).then(read);
    if let Err(error) = follow::catch_up(&vault, Duration::ZERO) {
        tell!("warning: this is as last fetched: {error:#}");
    }
    let plan = read()?;
    if let Some(Ok(earlier)) = &before_pull {
        plan.require_same_fact(earlier)?;
    }
    show(&vault, &plan)?;
    if args.dry_run {
        say!("dry run: nothing was erased");
        return Ok(ExitCode::SUCCESS);
    }
    if !args.yes {
        ensure!(prompt::is_possible(), "nothing was erased — to go ahead, add --yes");
        let answer = prompt::ask("This cannot be undone. Type `forget` to go ahead", "")?;
        ensure!(answer == "forget", "nothing was erased");
    }
    let Forgotten { remote, warnings } = forget::forget(&vault, &topics, &plan)?;
    warnings.iter().for_each(|warning| tell!("warning: {warning}"));
    remote.context(
        "erased here, but the remote and other devices may hold it until `doss sync` succeeds",
    )?;
    match status::has_remote(&vault) {
        true => say!("✓ erased here and on the remote; other devices follow at their next sync"),
        false => say!("✓ erased"),
    }
    Ok(ExitCode::SUCCESS)
}

fn show(vault: &Vault, plan: &Plan) -> Result<()> {
    let shown = |path: &[u8]| printable(&String::from_utf8_lossy(path)).to_string();
    let versions = plan.versions.iter().map(|(path, count)| {
        let when = if plan.on_disk.contains(path) { "" } else { ", in the history" };
        format!("{}: {count} version(s){when}", shown(path))
    });
    let copies = plan.on_disk.iter().filter(|path| !plan.versions.contains_key(*path));
    section("To be erased", versions.chain(copies.map(|path| shown(path))));
    let quoting = plan.quoting.iter().map(|(path, is_current)| {
        format!("{}{}", shown(path), if *is_current { "" } else { ", in an earlier version" })
    });
    section("Other files hold some of the same text, and will stay", quoting);
    section("Already read by", readers(vault, plan)?.into_iter());
    section("Out of reach", out_of_reach(vault, plan)?.into_iter());
    Ok(())
}

fn section(heading: &str, lines: impl Iterator<Item = String>) {
    for (index, line) in lines.enumerate() {
        if index == 0 {
            say!("{heading}:");
        }
        say!("  {line}");
    }
}

fn readers(vault: &Vault, plan: &Plan) -> Result<Vec<String>> {
    let mut reads = BTreeMap::<String, (usize, Timestamp)>::new();
    Snapshot::take(vault)?.each(|entry| {
        if plan.had(&Topic::of_folder(&entry.topic)) {
            let (count, last) = reads.entry(entry.to.to_string()).or_default();
            (*count, *last) = (*count + 1, entry.instant.max(*last));
        }
    })?;
    let describe = |(reader, (count, last)): (String, _)| {
        format!("{}: {count} time(s), last at {}", printable(&reader), rfc3339(last))
    };
    Ok(reads.into_iter().map(describe).collect())
}

fn out_of_reach(vault: &Vault, plan: &Plan) -> Result<Vec<String>> {
    let root = vault.root()?;
    let mut lines =
        vec!["what readers remember, copies made by `doss view`, and your backups: a text that you restore from one is not held".into()];
    if status::has_remote(vault) {
        lines.push(
            "the copies that the remote's host keeps: GitHub, for one, purges them only on request"
                .into(),
        );
    }
    for (path, what) in [
        (".trash", "your note app's trash, in .trash/: empty it"),
        ("self/.trash", "your note app's trash, in self/.trash/: empty it"),
        (".git/worktrees", "the linked work trees that `git worktree list` names"),
    ] {
        lines.extend(root.stat(path).is_ok().then(|| what.to_owned()));
    }
    let this = devices::known_id(vault.path(), &root);
    let devices = Registry::read(&root).devices;
    let deactivated = devices.iter().filter(|it| !it.active && Some(&it.id) != this.as_ref());
    lines.extend(
        deactivated.map(|it| format!("{} ({}), which is deactivated", it.id, printable(&it.label))),
    );
    let policy = rules::policy(&root).unwrap_or_default();
    if policy.rules().any(|(_, topic, _)| plan.had(topic)) {
        lines.push("its name, in the rules of policy.yaml".into());
    }
    Ok(lines)
}

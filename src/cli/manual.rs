//! Shell completions and the man pages, made from the definitions that parse the command line.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, Result};
use clap::Command;

use super::help::in_group_order;

/// Print completions for a shell
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  doss completions bash > ~/.local/share/bash-completion/completions/doss"
)]
pub struct CompletionsArgs {
    shell: clap_complete::Shell,
}

/// Print the man page, or write one for each command
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  doss man | man -l -\n  doss man --out ~/.local/share/man/man1"
)]
pub struct ManArgs {
    /// Write doss.1, doss-mount.1 and the rest into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn completions(args: CompletionsArgs) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut in_group_order(), "doss", &mut script);
    print(&script)
}

pub fn man(args: ManArgs) -> Result<ExitCode> {
    let mut doss = in_group_order().disable_help_subcommand(true);
    doss.build();
    let Some(folder) = args.out else { return print(page(&doss)?.as_bytes()) };
    fs::create_dir_all(&folder)
        .and_then(|()| write_pages(&doss, &folder))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}

fn write_pages(command: &Command, folder: &Path) -> io::Result<()> {
    let name = command.get_display_name().unwrap_or(command.get_name());
    fs::write(folder.join(format!("{name}.1")), page(command)?)?;
    let mut shown = command.get_subcommands().filter(|inner| !inner.is_hide_set());
    shown.try_for_each(|inner| write_pages(inner, folder))
}

/// clap_mangen's own synopsis shows flags without their values, and it calls what follows them EXTRA.
fn page(command: &Command) -> io::Result<String> {
    let usage = command.clone().render_usage().to_string().replacen("Usage: ", "", 1);
    let mut page = Vec::new();
    clap_mangen::Man::new(command.clone().override_usage(usage)).render(&mut page)?;
    Ok(String::from_utf8_lossy(&page)
        .replace("\nExamples:\n", "\n.SH EXAMPLES\n")
        .replace("\nExample:\n", "\n.SH EXAMPLES\n")
        .replace(".SH EXTRA\n.SH ", ".SH ")
        .replace(".SH EXTRA\n", ".SH NOTES\n"))
}

fn print(text: &[u8]) -> Result<ExitCode> {
    crate::terminal::write_raw(text)?;
    Ok(ExitCode::SUCCESS)
}

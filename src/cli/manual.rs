//! Shell completions and the man pages, made from the definitions that parse the command line.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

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
    let Some(folder) = args.out else {
        let mut page = Vec::new();
        clap_mangen::Man::new(in_group_order()).render(&mut page)?;
        return print(&page);
    };
    std::fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(in_group_order(), &folder))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}

fn print(text: &[u8]) -> Result<ExitCode> {
    crate::terminal::write_raw(text)?;
    Ok(ExitCode::SUCCESS)
}

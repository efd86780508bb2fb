use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use doss_engine::vault::Vault;

use crate::ui::{Server, browser};

/// See and change who gets what, in your browser
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  doss ui\n  doss ui --no-open --port 8123")]
pub struct Args {
    /// Only print the address
    #[arg(long)]
    no_open: bool,
    /// Listen on this port of 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let server = Server::bind(Vault::open(vault_path)?, args.port.unwrap_or(0))?;
    let (address, mut _forwarding_file) = (server.address(), None);
    server.serve(|| {
        say!("{address}");
        tell!("This address lets in one browser, once. Press Ctrl-C to stop.");
        if !args.no_open {
            let warn = |why: &_| tell!("warning: {why:#} — open the address yourself");
            _forwarding_file = browser::open(&address).inspect_err(warn).ok();
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

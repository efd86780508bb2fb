use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::serve::fuse::registry;
use crate::vault;

/// End a mount, also for every container that holds a bind of it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss unmount /mnt/pedro")]
pub struct Args {
    /// End all your mounts
    #[arg(long)]
    all: bool,
    /// The mount point
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut paths = match (args.folder, args.all) {
        (Some(folder), false) => vec![vault::real_path(&folder)?],
        (None, true) => registry::list()?.into_iter().map(|known| known.record.path).collect(),
        _ => bail!("name one mount point, or give --all — `doss mounts` lists them"),
    };
    paths.dedup();
    if paths.is_empty() {
        say!("nothing is mounted");
    }
    // One mount that will not end must not keep the others serving.
    let mut code = ExitCode::SUCCESS;
    for path in paths {
        match registry::end_at(&path) {
            Ok(()) => say!("unmounted {}", path.display()),
            Err(error) => {
                tell!("error: {error:#}");
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use doss_engine::vault;

use crate::daemon::ending::{self, Ended};
use crate::daemon::registry;
use crate::daemon::service::{self, Service};

/// End a mount, also for every container that holds a bind of it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  doss unmount ~/pedro\n  doss unmount --service pedro")]
pub struct Args {
    /// End all your mounts
    #[arg(long)]
    all: bool,
    /// End the mount that `doss mount --service` made under this name, and remove its unit
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// The mount point
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    // With no home there are no services, and a mount must still end.
    let services = service::list().unwrap_or_default();
    let mut paths = match (args.folder, args.all, args.service) {
        (Some(folder), false, None) => vec![vault::real_path(&folder)?],
        (None, true, None) => {
            let mounted = registry::list()?.into_iter().map(|known| known.record.path);
            mounted.chain(services.iter().map(|service| service.folder.clone())).collect()
        }
        (None, false, Some(name)) => return remove(&service::find(&name)?),
        _ => bail!("name one mount point, or give --all or --service — `doss mounts` lists them"),
    };
    paths.sort();
    paths.dedup();
    if paths.is_empty() {
        say!("nothing is mounted");
    }
    // One mount that will not end must not keep the others serving.
    let mut code = ExitCode::SUCCESS;
    for path in paths {
        if let Err(error) = end(&path, &services) {
            tell!("error: {error:#}");
            code = ExitCode::FAILURE;
        }
    }
    Ok(code)
}

fn end(path: &Path, services: &[Service]) -> Result<()> {
    let Ended { was_mounted, service } = ending::end(path, services)?;
    if was_mounted {
        say!("unmounted {}", path.display());
    }
    service.into_iter().for_each(|note| say!("{note}"));
    Ok(())
}

fn remove(service: &Service) -> Result<ExitCode> {
    let ended = ending::end_if_mounted(&service.folder);
    if matches!(ended, Ok(true)) {
        say!("unmounted {}", service.folder.display());
    }
    service.remove()?;
    say!("removed the service {}", service.name);
    ended.map(|_| ExitCode::SUCCESS)
}

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use doss_engine::vault;
use doss_mount::MountPoint;

use crate::daemon::service::{self, Service};
use crate::daemon::{self, registry};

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
        let ended = match services.iter().find(|service| service.folder == path) {
            Some(service) => end_until_boot(service),
            None => end(&path),
        };
        if let Err(error) = ended {
            tell!("error: {error:#}");
            code = ExitCode::FAILURE;
        }
    }
    Ok(code)
}

fn end(path: &Path) -> Result<()> {
    registry::end_at(path)?;
    say!("unmounted {}", path.display());
    Ok(())
}

/// A service may have no mount at the moment, as when it waits to be started again.
fn end_if_mounted(path: &Path) -> Result<()> {
    let is_listed = registry::list()?.iter().any(|known| known.record.path == path);
    let is_attached = MountPoint::at(path)?.is_some_and(|mount| daemon::is_view(&mount));
    if is_listed || is_attached { end(path) } else { Ok(()) }
}

fn end_until_boot(service: &Service) -> Result<()> {
    let marked = service.mark_ended();
    let ended = end_if_mounted(&service.folder);
    // Where systemd cannot be reached, the mark keeps it from starting the service.
    let _ = service.stop();
    ended.and(marked)?;
    let name = &service.name;
    say!(
        "the service {name} is off until the next boot; `doss unmount --service {name}` removes it"
    );
    Ok(())
}

fn remove(service: &Service) -> Result<ExitCode> {
    let ended = end_if_mounted(&service.folder);
    service.remove()?;
    say!("removed the service {}", service.name);
    ended.map(|()| ExitCode::SUCCESS)
}

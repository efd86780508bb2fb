use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use doss_engine::vault;
use doss_gate::text::printable;

use crate::daemon::{registry, service};

/// Have this binary serve a running mount, as after an upgrade
#[derive(clap::Args)]
#[command(
    after_help = "Containers and open files go on. If this binary cannot serve the mount, the old \
                  one keeps it.\n\nExamples:\n  doss restart ~/pedro\n  doss restart --all"
)]
pub struct Args {
    /// Restart all your mounts
    #[arg(long)]
    all: bool,
    /// The mount point
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut mounts = registry::list()?;
    match (args.folder, args.all) {
        (Some(folder), false) => {
            let path = vault::real_path(&folder)?;
            mounts.retain(|mount| mount.record.path == path);
            if mounts.is_empty() {
                bail!("{} is not one of your mounts — `doss mounts` lists them", path.display());
            }
        }
        (None, true) if mounts.is_empty() => say!("nothing is mounted"),
        (None, true) => {}
        _ => bail!("name one mount point, or give --all — `doss mounts` lists them"),
    }
    // One mount that cannot be restarted must not keep the others on the old binary.
    let mut code = ExitCode::SUCCESS;
    for mount in mounts {
        let path = mount.record.path.to_string_lossy();
        match mount.restart() {
            Ok(version) => {
                say!("restarted {} with doss {version}", printable(&path));
                warn_of_other_binary(&mount.record.path);
            }
            Err(error) => {
                tell!("error: {} was not restarted: {error:#}", printable(&path));
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}

/// An older release goes on serving what this one hides, such as text under a new tag. So the
/// vault's mounts are brought up to date before the owner is told who sees what.
pub fn older_mounts(vault: &Path) {
    let Ok(vault) = vault::real_path(vault) else { return };
    for mount in registry::list().into_iter().flatten() {
        let record = &mount.record;
        // Asking would make every command wait for a mount that hangs.
        let is_current = record.version.as_deref() == Some(env!("CARGO_PKG_VERSION"));
        if is_current || vault::real_path(&record.vault).is_ok_and(|it| it != vault) {
            continue;
        }
        let Some(release) = mount.health().older_release() else { continue };
        let path = record.path.to_string_lossy();
        let path = printable(&path);
        match mount.restart() {
            Ok(_) => tell!("note: restarted the mount at {path}, which {release} was serving"),
            Err(error) => tell!(
                "warning: the mount at {path} is served by {release}, which misses what this one \
                 hides, and cannot be restarted: {error:#}"
            ),
        }
    }
}

/// The unit is left as it is, since this binary may be one on trial.
fn warn_of_other_binary(folder: &Path) {
    let (Ok(services), Ok(this)) = (service::list(), service::this_program()) else { return };
    for service in services.iter().filter(|it| it.folder == folder && it.program != this) {
        tell!(
            "warning: the service {0} still starts {1} — to change that, run its `doss mount \
             --service {0}` again with this binary",
            service.name,
            printable(&service.program.to_string_lossy())
        );
    }
}

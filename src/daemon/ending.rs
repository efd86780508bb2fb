//! Ends a mount so that it stays ended, also where a service would start it again.

use std::path::Path;

use anyhow::Result;
use doss_mount::MountPoint;

use super::service::Service;
use super::{is_view, registry};

pub struct Ended {
    pub was_mounted: bool,
    /// What became of its service, if it has one.
    pub service: Option<String>,
}

pub fn end(path: &Path, services: &[Service]) -> Result<Ended> {
    let Some(service) = services.iter().find(|service| service.folder == path) else {
        return registry::end_at(path).map(|()| Ended { was_mounted: true, service: None });
    };
    let marked = service.mark_ended();
    let ended = end_if_mounted(path);
    // Where systemd cannot be reached, the mark keeps it from starting the service.
    let _ = service.stop();
    let (was_mounted, name) = (ended?, &service.name);
    let note = format!(
        "the service {name} is off until the next boot; `doss unmount --service {name}` removes it"
    );
    marked.map(|()| Ended { was_mounted, service: Some(note) })
}

/// Says whether it was. A service may have no mount at the moment, as when it waits to be started
/// again.
pub fn end_if_mounted(path: &Path) -> Result<bool> {
    let is_mounted = registry::list()?.iter().any(|known| known.record.path == path)
        || MountPoint::at(path)?.is_some_and(|mount| is_view(&mount));
    if is_mounted { registry::end_at(path).map(|()| true) } else { Ok(false) }
}

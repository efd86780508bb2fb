//! Every device of a vault, and how it stands.

use anyhow::Result;
use doss_engine::vault::Vault;
use doss_engine::vault::devices::{self, Device, Registry};
use doss_gate::diagnostic::Diagnostic;
use jiff::Timestamp;

use crate::sync::remote::encrypted::roster::Role;
use crate::sync::remote::encrypted::upkeep;
use crate::sync::remote::receipts::{self, Standing};

pub struct Row {
    pub device: Device,
    pub is_this: bool,
    /// `None` if it is deactivated, or the vault has no remote.
    pub standing: Option<Standing>,
    /// On an encrypted remote: its role, and the time that it signed in its last push.
    pub member: Option<(Role, Option<Timestamp>)>,
}

/// As last fetched, with the faults of the records that cannot be read.
pub fn rows(vault: &Vault) -> Result<(Vec<Row>, Vec<Diagnostic>)> {
    let root = vault.root()?;
    let (Registry { devices, problems }, this) =
        (Registry::read(&root), devices::known_id(vault.path(), &root));
    let standings = receipts::standings(vault, &devices)?;
    let roster = upkeep::status(vault)?.map(|status| status.devices).unwrap_or_default();
    let rows = devices.into_iter().enumerate().map(|(index, device)| Row {
        is_this: this.as_ref() == Some(&device.id),
        standing: standings.as_ref().filter(|_| device.active).map(|all| all[index]),
        member: roster.get(&device.id).copied(),
        device,
    });
    Ok((rows.collect(), problems))
}

//! Gives doss mounts of its own, which the host never sees and the kernel removes when doss dies.

use std::fs;

use anyhow::{Context, Result, anyhow};
use rustix::mount::{MountPropagationFlags as Propagation, mount_change};
use rustix::process::{getegid, geteuid};
use rustix::thread::{CapabilitySet, UnshareFlags, capabilities, set_capabilities};

use crate::sys;

/// Kernel settings that keep users from making namespaces: the name, that value, and the fix.
const SYSCTLS: [(&str, &str, &str); 3] = [
    ("user.max_user_namespaces", "0", "user namespaces are off; raise it"),
    ("kernel.unprivileged_userns_clone", "0", "user namespaces are off; set it to 1"),
    (
        "kernel.apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts user namespaces; give doss a profile that allows `userns`",
    ),
];

/// Must come before the first thread. The host's later mounts and unmounts still arrive here, so
/// a vault on a disk that is taken away is seen to be gone.
pub fn enter() -> Result<()> {
    let may_mount = capabilities(None)?.effective.contains(CapabilitySet::SYS_ADMIN);
    let entered = match may_mount {
        true => sys::unshare(UnshareFlags::NEWNS),
        false => enter_as_user(),
    };
    let entered =
        entered.and_then(|()| Ok(mount_change("/", Propagation::DOWNSTREAM | Propagation::REC)?));
    entered.map_err(|error| explain_failure(&format!("the kernel refuses a namespace: {error}")))
}

fn enter_as_user() -> std::io::Result<()> {
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    sys::unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?;
    // The other capabilities would read a fact that its owner has made unreadable.
    let mut held = capabilities(None)?;
    held.effective = CapabilitySet::SYS_ADMIN;
    Ok(set_capabilities(None, held)?)
}

/// Gives the calling thread a copy of the mounts that no later mount reaches.
pub fn isolate_this_thread() -> Result<()> {
    sys::unshare(UnshareFlags::NEWNS)
        .and_then(|()| Ok(mount_change("/", Propagation::PRIVATE | Propagation::REC)?))
        .context("cannot make the sandbox's mount namespace")
}

/// Says that no sandbox can be made, with the kernel setting that is to blame if there is one.
pub fn explain_failure(what_failed: &str) -> anyhow::Error {
    let is_set = |name: &str, value| {
        let setting = fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/")));
        setting.is_ok_and(|setting| setting.trim() == value)
    };
    let cause = match SYSCTLS.iter().find(|(name, value, _)| is_set(name, *value)) {
        Some((name, value, fix)) => format!("{name} is {value}: {fix}"),
        None => "doss run needs user namespaces, which a container or a security module may forbid"
            .to_owned(),
    };
    anyhow!("cannot make a sandbox: {what_failed} — {cause}")
}

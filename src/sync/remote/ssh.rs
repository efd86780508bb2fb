//! The ssh command that reaches GitHub with this device's deploy key and no other.
//!
//! ssh adds each `IdentityFile` of its configuration to `-i`, and may reuse a connection that the
//! owner's own key opened. Either would outlive a revoked deploy key. So the command reads no
//! configuration, and the settings that say how to reach GitHub are copied into it.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::git::program;
use crate::git::timeout::Prompts;

const GITHUB: &str = "github.com";
/// As `ssh -G` spells them.
const ROUTE_SETTINGS: [&str; 12] = [
    "addressfamily",
    "bindaddress",
    "bindinterface",
    "connecttimeout",
    "globalknownhostsfile",
    "hostkeyalias",
    "hostname",
    "port",
    "proxycommand",
    "proxyjump",
    "proxyusefdpass",
    "userknownhostsfile",
];

/// For `core.sshCommand`, which git gives to a shell.
pub fn command(key: &Path) -> Result<String> {
    let key = quote(key.to_str().context("the vault's path is not UTF-8")?);
    let mut command = format!(
        "ssh -i {key} -o IdentitiesOnly=yes -o StrictHostKeyChecking=accept-new -F /dev/null"
    );
    for setting in route(&settings(&[], GITHUB), &settings(&["-F", "/dev/null"], GITHUB)) {
        command += &format!(" -o {}", quote(&setting));
    }
    Ok(command)
}

/// The host that ssh would connect to for this name.
pub fn real_host(alias: &str) -> Option<String> {
    settings(&[], alias).lines().find_map(|line| Some(line.strip_prefix("hostname ")?.to_owned()))
}

/// What ssh would use for a host. This connects to nothing.
fn settings(flags: &[&str], host: &str) -> String {
    let mut ssh = Command::new("ssh");
    ssh.args(flags).args(["-G", &format!("git@{host}")]);
    // If ssh cannot read its configuration, the direct route is the only one known.
    program::run(&mut ssh, Duration::from_secs(5), Prompts::Never).unwrap_or_default()
}

/// The route settings in `configured` that differ from `defaults`.
fn route(configured: &str, defaults: &str) -> Vec<String> {
    let changed = configured.lines().filter(|line| !defaults.lines().any(|it| it == *line));
    let setting = |line: &str| match line.split_once(' ')? {
        ("proxyjump", hops) => Some(format!("proxycommand {}", jump(hops))),
        (name, _) => ROUTE_SETTINGS.contains(&name).then(|| line.to_owned()),
    };
    changed.filter_map(setting).collect()
}

/// `ProxyJump` would pass `-F /dev/null` on to the jump host, which needs the owner's settings.
fn jump(hops: &str) -> String {
    let (through, last) = match hops.rsplit_once(',') {
        Some((earlier, last)) => (format!(" -J {}", quote(earlier)), last),
        None => (String::new(), hops),
    };
    let last = quote(&format!("ssh://{}", last.trim_start_matches("ssh://")));
    format!("ssh{through} -W '[%h]:%p' {last}")
}

/// Always in single quotes, as the Go tool writes the key's path.
fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_route_is_copied_and_identities_are_not() {
        let configured = "hostname github.com\nport 443\nidentityfile ~/.ssh/own\n\
            controlpath /tmp/master\nproxyjump a,me@b:2222";
        assert_eq!(
            route(configured, "hostname github.com\nport 22"),
            ["port 443", "proxycommand ssh -J 'a' -W '[%h]:%p' 'ssh://me@b:2222'"]
        );
    }
}

//! Keeps the host's Unix sockets out of reach while the command uses sockets of its own.
//!
//! A read-only bind does not stop `connect`, and seccomp cannot read an address. Landlock can tell
//! a socket made inside from one made outside: abstract ones from ABI 6, and paths from ABI 9.

use anyhow::Result;
use landlock::{
    AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope,
};

/// Restricts this thread and all that it starts, as far as the kernel can. Returns whether that
/// leaves no socket of the host in reach, so that the command may make Unix sockets.
pub fn confine(shows_folders: bool, shares_network: bool) -> bool {
    let paths_are_safe =
        restrict(|it| it.handle_access(AccessFs::ResolveUnix)).is_ok() || !shows_folders;
    // Abstract names belong to a network namespace.
    let abstract_names_are_safe =
        !shares_network || restrict(|it| it.scope(Scope::AbstractUnixSocket)).is_ok();
    paths_are_safe && abstract_names_are_safe
}

/// Fails if the kernel lacks what `deny` asks for, which by default would be dropped silently.
fn restrict(deny: impl FnOnce(Ruleset) -> Result<Ruleset, RulesetError>) -> Result<()> {
    let ruleset = deny(Ruleset::default().set_compatibility(CompatLevel::HardRequirement))?;
    // Each ruleset forbids renames between folders, unless it grants `Refer`.
    let renames = PathBeneath::new(PathFd::new("/")?, AccessFs::Refer);
    ruleset.handle_access(AccessFs::Refer)?.create()?.add_rule(renames)?.restrict_self()?;
    Ok(())
}

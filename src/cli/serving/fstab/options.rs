//! The source and the options of an fstab line, as flags of `doss mount`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use doss_engine::vault::Vault;

/// mount(8)'s own options. A view is always `ro,nosuid,nodev,noexec`, whatever they say: mount(8)
/// adds `rw`, and mount.fuse3 `dev,suid`, to lines that never asked for them.
const GENERIC: &str = "defaults auto noauto nofail _netdev comment user nouser users owner group \
    ro rw dev nodev suid nosuid exec noexec async atime noatime diratime nodiratime relatime \
    norelatime strictatime nostrictatime lazytime nolazytime silent loud";

#[derive(Debug, Default, PartialEq)]
pub struct FstabOptions {
    pub vault: Option<PathBuf>,
    /// The line's source names the vault, and mount(8) has followed the links in it.
    pub is_source: bool,
    /// Whom `setuid=` names.
    pub user: Option<String>,
    pub flags: Vec<String>,
}

impl FstabOptions {
    pub fn parse(source: &Path, list: &str) -> Result<Self> {
        let mut options = Self::default();
        for option in split(list)? {
            options.add(&option)?;
        }
        // mount(8) makes a full path of `doss` too, if its working folder holds that name.
        let is_label = source.ends_with("doss") || source.ends_with("none");
        if !is_label || source.is_absolute() && Vault::exists_at(source) {
            options.is_source = options.vault.is_none();
            options.set_vault(source)?;
        }
        let whom = options.flags.iter().filter(|it| *it == "--all" || it.starts_with("--for="));
        ensure!(
            whom.count() == 1,
            "say once whom the view is for — give the option for=kordi:pedro, or all"
        );
        Ok(options)
    }

    fn add(&mut self, option: &str) -> Result<()> {
        let (name, value) = option.split_once('=').map_or((option, None), |it| (it.0, Some(it.1)));
        let flag = name.replace('_', "-");
        match (&*flag, value) {
            ("all" | "allow-other", None) => self.flags.push(format!("--{flag}")),
            ("all" | "allow-other", Some(_)) => bail!("the option `{name}` takes no value"),
            ("for" | "with" | "until" | "sync-every" | "max-stale" | "vault" | "setuid", _) => {
                match (name, value.unwrap_or_default()) {
                    (_, "") => bail!("the option `{name}` needs a value, after `=`"),
                    ("vault", path) => self.set_vault(path.as_ref())?,
                    ("setuid", user) => self.user = Some(user.into()),
                    (_, value) => self.flags.push(format!("--{flag}={value}")),
                }
            }
            ("ttl", _) => bail!("`ttl` would begin anew at every boot — write until=2027-01-31"),
            _ if name.starts_with("x-") || name.starts_with("X-") => {}
            _ if GENERIC.split(' ').any(|generic| generic == name) => {}
            _ => bail!(
                "unknown option `{name}` — doss takes for=, with=, all, vault=, allow_other, until=, \
                 sync_every=, max_stale= and setuid="
            ),
        }
        Ok(())
    }

    fn set_vault(&mut self, path: &Path) -> Result<()> {
        ensure!(
            path.is_absolute() || path.starts_with("~"),
            "`{}` is not a vault's full path — write the source `doss` and the option \
             vault=/home/ana/.doss",
            path.display()
        );
        ensure!(self.vault.as_ref().is_none_or(|it| it == path), "two vaults are named — give one");
        self.vault = Some(path.into());
        Ok(())
    }
}

/// At commas, but for those in double quotes.
fn split(list: &str) -> Result<Vec<String>> {
    let (mut options, mut option, mut is_quoted) = (Vec::new(), String::new(), false);
    for c in list.chars() {
        match c {
            '"' => is_quoted = !is_quoted,
            ',' if !is_quoted => options.push(std::mem::take(&mut option)),
            _ => option.push(c),
        }
    }
    ensure!(!is_quoted, "a double quote in the options is not closed");
    Ok(options.into_iter().chain([option]).filter(|option| !option.is_empty()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_become_flags_and_those_of_mount_are_passed_over() {
        let list =
            r#"rw,for=a:b,,with=c:d,vault="/v,1",allow_other,sync-every=1m,user=ana,x-a.b=c"#;
        let flags = ["--for=a:b", "--with=c:d", "--allow-other", "--sync-every=1m"];
        let (vault, flags) = (Some("/v,1".into()), flags.map(Into::into).into());
        let expected = FstabOptions { vault, flags, ..FstabOptions::default() };
        for source in ["doss", "/working/folder/doss"] {
            assert_eq!(FstabOptions::parse(source.as_ref(), list).expect(list), expected);
        }
    }

    #[test]
    fn a_line_that_could_serve_more_than_was_meant_is_refused() {
        for (source, list, why) in [
            ("doss", "for=a:b,wiht=c:d", "`wiht`"),
            ("doss", "for=a:b,with=", "`with` needs a value"),
            ("doss", "for=a:b,for=c:d", "say once"),
            ("doss", "defaults", "say once"),
            ("doss", "all,allow_other=0", "takes no value"),
            ("doss", "all,ttl=8h", "until="),
            ("doss", "all,comment=\"x,until=2027-01-31", "not closed"),
            ("/a", "all,vault=/b", "two vaults"),
            ("kordi:pedro", "all", "full path"),
        ] {
            let error = FstabOptions::parse(source.as_ref(), list).expect_err(list).to_string();
            assert!(error.contains(why), "{list}: {error}");
        }
    }
}

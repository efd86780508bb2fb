//! fstab lines of type `fuse.doss`, through the real mount(8).

use std::fs;
use std::os::unix::fs::{lchown, symlink};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::mount::{self, MountFlags};

use crate::machine::{NOBODY, as_tester, is_root, open_the_way_to, stock_fuse, tmpfs};
use crate::support::mount::is_mounted;
use crate::support::{Ran, Scratch, run, say_skipped};

const DOSS: &str = env!("CARGO_BIN_EXE_doss");
/// The helper's own name, and the name under which mount.fuse3 looks for it.
const INSTALLED_AS: [&str; 2] = ["mount.fuse.doss", "doss"];
const COFFEE: &str = "Flat white\n";

/// A machine on which ana owns a vault and the folder `my view`.
struct Machine(Scratch);

fn with_machine(installed_as: &str, test: impl FnOnce(&Machine) + Send) {
    if !is_root() {
        return say_skipped("root");
    }
    as_tester(|| {
        require!(stock_fuse().is_ok(), "FUSE");
        open_the_way_to(DOSS.as_ref());
        // For mount's own records.
        tmpfs("/run".as_ref());
        let scratch = Scratch::with_rules(&["coffee: full"]);
        scratch.write("self/coffee.md", COFFEE);
        let at = |name| scratch.path(name);
        fs::create_dir(at("my view")).unwrap();
        run(scratch.program("chown").args(["-R", &format!("{NOBODY}:{NOBODY}"), "."])).succeeds();

        fs::create_dir(at("sbin")).unwrap();
        symlink(DOSS, at("sbin").join(installed_as)).unwrap();
        let layers = format!("lowerdir={}:/sbin", at("sbin").display());
        let layers = std::ffi::CString::new(layers).unwrap();
        mount::mount("overlay", "/sbin", "overlay", MountFlags::RDONLY, &*layers).unwrap();
        let (root, home) = (at("root"), scratch.home.display());
        let root = root.display();
        let users =
            format!("root:x:0:0::{root}:/bin/sh\nana:x:{NOBODY}:{NOBODY}::{home}:/bin/sh\n");
        for (name, text) in [("passwd", &*users), ("fstab", "")] {
            fs::write(at(name), text).unwrap();
            mount::mount_bind(at(name), format!("/etc/{name}")).unwrap();
        }
        test(&Machine(scratch));
    });
}

impl Machine {
    /// Writes the line, in which `VAULT` stands for the vault's path, and gives a bare `mount`.
    fn mount(&self, source: &str, options: &str) -> Command {
        let folder = self.0.path(r"my\040view");
        let line = format!("{source} {} fuse.doss {options} 0 0\n", folder.display());
        let line = line.replace("VAULT", self.0.vault.to_str().unwrap());
        fs::write(self.0.path("fstab"), line).unwrap();
        let mut mount = self.0.program("/bin/mount");
        mount.env_clear();
        mount
    }

    fn mount_all(&self, source: &str, options: &str) -> Ran {
        run(self.mount(source, options).args(["-a", "-T", "fstab"]))
    }

    fn as_ana(&self, program: &str, args: &[&str]) -> Ran {
        run(self.0.program(program).uid(NOBODY).gid(NOBODY).args(args))
    }

    fn is_mounted(&self) -> bool {
        is_mounted(&self.0.path("my view"))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.as_ana(DOSS, &["unmount", "--all"]);
    }
}

#[test]
fn root_mounts_an_fstab_line_as_the_vaults_owner() {
    let generic = "defaults,nofail,_netdev,noatime,x-systemd.after=home.mount,comment=x";
    for name in INSTALLED_AS {
        for (source, options) in [("doss", "vault=VAULT"), ("VAULT", "ro"), ("doss", "setuid=ana")]
        {
            with_machine(name, |machine| {
                let options = format!("{options},for=kordi:pedro,{generic}");
                let mounted = machine.mount_all(source, &options).succeeds();
                assert_eq!(mounted.stdout, "");
                assert_eq!(machine.as_ana("cat", &["my view/self/coffee.md"]).stdout, COFFEE);
                if source == "doss" {
                    machine.mount_all(source, &options).succeeds();
                }
                machine.as_ana(DOSS, &["mounts"]).succeeds().says("kordi:pedro");
                machine.as_ana(DOSS, &["unmount", "my view"]).succeeds();
                machine.as_ana(DOSS, &["log"]).succeeds().says("coffee");
                let roots = run(machine.0.program("find").args(["home", "-user", "0"]));
                assert_eq!(roots.succeeds().stdout, "");
                assert!(!machine.0.path("root").exists());
            });
        }
    }
}

#[test]
fn a_user_mounts_a_line_that_says_user() {
    for name in INSTALLED_AS {
        with_machine(name, |machine| {
            let mut mount = machine.mount("doss", "all,user,noauto");
            run(mount.uid(NOBODY).gid(NOBODY).arg(machine.0.path("my view"))).succeeds();
            let read = machine.as_ana("cat", &["my view/kordi/pedro/self/coffee.md"]);
            assert_eq!(read.stdout, COFFEE);
        });
    }
}

#[test]
fn every_listener_the_end_and_allow_other_reach_the_mount() {
    for name in INSTALLED_AS {
        with_machine(name, |machine| {
            let options = "vault=VAULT,for=kordi:pedro,with=kordi:x,with=kordi:pedro,\
                           until=2999-01-01T09:00Z,allow_other";
            machine.mount_all("doss", options).says("user_allow_other");
            fs::write("/etc/fuse.conf", "user_allow_other\n").unwrap();
            machine.mount_all("doss", options).succeeds();
            let manifest = crate::support::json_file(machine.0.path("my view/manifest.json"));
            assert_eq!(manifest["expires_at"], "2999-01-01T09:00:00Z");
            assert!(!machine.0.path("my view/self/coffee.md").exists());
        });
    }
}

#[test]
fn a_bad_fstab_line_is_refused_with_its_cause() {
    for name in INSTALLED_AS {
        with_machine(name, |machine| {
            for (options, cause) in [
                ("vault=VAULT,all,alow_other", "unknown option `alow_other`"),
                ("vault=VAULT,all,until=8h", "not a day or a time"),
                ("vault=~ana/.doss,all", "full path"),
                ("vault=VAULT/gone,all", "no vault at"),
                ("all", "vault=PATH"),
            ] {
                let refused = machine.mount_all("doss", options).says(cause);
                assert!(refused.code != Some(0) && !machine.is_mounted(), "{refused:?}");
            }
            lchown(machine.0.path("my view"), Some(0), Some(0)).unwrap();
            machine.mount_all("VAULT", "all").says("as ana, who must own");
            assert!(!machine.is_mounted());
        });
    }
}

#[test]
fn root_neither_follows_a_third_users_link_nor_stays_root_in_a_users_vault() {
    with_machine(INSTALLED_AS[0], |machine| {
        let (link, outer) = (machine.0.path("link"), machine.0.path("outer"));
        symlink(&machine.0.vault, &link).unwrap();
        symlink("link", &outer).unwrap();
        let options = format!("all,vault={}", outer.display());
        machine.mount_all(outer.to_str().unwrap(), "all,allow_other").says("whose links");
        lchown(&link, Some(1234), None).unwrap();
        machine.mount_all("doss", &options).says("belongs to another user");
        machine.mount_all("VAULT", "all,setuid=root").says("does not belong to root");
        assert!(!machine.is_mounted());
        lchown(&link, Some(NOBODY), None).unwrap();
        machine.mount_all("doss", &options).succeeds();
        assert!(machine.is_mounted());
    });
}

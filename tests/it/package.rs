//! What `scripts/package` builds, unpacked outside the checkout.

use std::fs;
use std::process::Command;

use crate::support::{Scratch, has_program, run};
use crate::{readme, sandbox};

#[test]
fn both_packages_hold_their_files_and_run_the_readme() {
    require!(has_program("dpkg-shlibdeps"), "dpkg-dev");
    require!(sandbox::has_bubblewrap(), "bubblewrap and user namespaces");
    require!(crate::support::mount::has_fuse(), "FUSE");
    let scratch = Scratch::new();
    // With the tester's environment, which says where cargo keeps its crates.
    let mut package = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/package"));
    let built = package.arg(env!("CARGO_BIN_EXE_doss")).arg(scratch.path("out")).output().unwrap();
    assert!(built.status.success(), "{built:?}");
    let unpack = "dpkg-deb --raw-extract out/*.deb deb
        mkdir tar; tar -xf out/*.tar.gz -C tar --strip-components=1";
    run(scratch.program("sh").args(["-ec", unpack])).succeeds();

    let control = run(scratch.program("cat").arg("deb/DEBIAN/control")).succeeds();
    control.says(&format!("Version: {}\n", env!("CARGO_PKG_VERSION"))).says("Depends: libc6");
    let layouts = [
        ("deb/usr", "/usr/bin/doss", "lib", "vendor-completions"),
        ("tar", "/usr/local/bin/doss", "share", "site-functions"),
    ];
    for (prefix, installed, units, zsh) in layouts {
        let prefix = scratch.path(prefix);
        let profile = installed[1..].replace('/', ".");
        let contents = [
            ("share/man/man1/doss-mount.1.gz", ".TH doss-mount"),
            ("share/bash-completion/completions/doss", "complete -F"),
            (&format!("share/zsh/{zsh}/_doss"), "#compdef doss"),
            ("share/fish/vendor_completions.d/doss.fish", "complete -c doss"),
            (&format!("{units}/systemd/user/doss-mount@.service"), "doss mount"),
            (&format!("share/doss/apparmor/{profile}"), &format!("{profile} {installed} ")),
            ("share/doc/doss/packaging/openclaw/openclaw.plugin.json", "doss"),
            ("share/doc/doss/third-party-licences.gz", "LINKING EXCEPTION"),
        ];
        for (path, text) in contents {
            run(scratch.program("zcat").arg("--force").arg(prefix.join(path))).says(text);
        }
        let doss = prefix.join("bin/doss").canonicalize().unwrap();
        assert_eq!(fs::canonicalize(prefix.join("sbin/mount.fuse.doss")).unwrap(), doss);
        readme::follow_readme(&doss);
        readme::follow_links(&prefix.join("share/doc/doss"));
    }

    let mut lines = include_str!("../../README.md").lines();
    let install = lines.find(|line| line.ends_with("-C ~/.local")).unwrap();
    let script = format!(
        "mkdir -p target ~/.local dotfiles; mv out target/package; ln -s $PWD/dotfiles ~/.local/bin
        {install}; test -L ~/.local/bin; dotfiles/doss version"
    );
    run(scratch.program("sh").args(["-ec", &script])).succeeds();
}

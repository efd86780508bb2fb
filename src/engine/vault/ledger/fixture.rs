//! A scratch vault for this module's tests.

use std::fs;
use std::path::PathBuf;

use crate::vault::Vault;
use crate::vault::folder::Folder;

pub struct Fixture {
    folder: tempfile::TempDir,
    pub vault: Vault,
    pub root: Folder,
}

impl Fixture {
    /// The device is `here`.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().expect("a folder");
        fs::create_dir(folder.path().join("self")).expect("self/");
        fs::write(folder.path().join("policy.yaml"), "").expect("a policy");
        let vault = Vault::open(folder.path()).expect("a vault");
        let fixture = Self { root: vault.root().expect("a root"), vault, folder };
        fixture.write("local/device-id", "here\n");
        fixture
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().expect("a parent")).expect("folders");
        fs::write(self.path(path), text).expect("a file");
    }

    /// Empty if it is missing.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }
}

/// A valid line, `second` seconds into 1970.
pub fn line(second: i64, note: &str) -> String {
    let ts = jiff::Timestamp::from_second(second).expect("a time");
    format!(r#"{{"level":"full","note":"{note}","shared":"a","to":"k:p","ts":"{ts}"}}"#) + "\n"
}

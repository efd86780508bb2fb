//! A scratch home and vault for each test, and commands that cannot outlive a deadline.

mod holds;
#[cfg(target_os = "linux")]
pub mod mount;
pub mod proxy;

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub const PEDRO: &str = "kordi:pedro";
pub const DEADLINE: Duration = Duration::from_secs(60);

/// Skips the test, saying what is missing, unless the condition holds. In CI a skip is a failure.
macro_rules! require {
    ($present:expr, $what:expr) => {
        if !$present {
            return $crate::support::skip($what);
        }
    };
}

pub fn skip(missing: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "CI needs {missing}");
    say_skipped(missing);
}

/// Reports a skip without failing CI, for something that CI need not have.
pub fn say_skipped(missing: &str) {
    let thread = std::thread::current();
    // Written directly, because the harness hides what a passing test prints.
    let line = format!("skipped {}: needs {missing}\n", thread.name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// `DOSS_TEST_BINARY` names another, such as an optimised one for a long run.
pub fn binary() -> PathBuf {
    std::env::var_os("DOSS_TEST_BINARY").map_or(env!("CARGO_BIN_EXE_doss").into(), Into::into)
}

pub fn has_program(name: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap()).any(|dir| dir.join(name).is_file())
}

pub fn chromium() -> Option<PathBuf> {
    let folders = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
    let places =
        ["chromium", "google-chrome"].map(|name| folders.iter().map(move |it| it.join(name)));
    places.into_iter().flatten().find(|place| place.is_file())
}

/// `quick`, or twenty times that when `DOSS_TEST_LONG` is set, and at most `DOSS_TEST_MAX_ROUNDS`.
pub fn rounds(quick: usize) -> usize {
    let rounds = if std::env::var_os("DOSS_TEST_LONG").is_some() { quick * 20 } else { quick };
    std::env::var("DOSS_TEST_MAX_ROUNDS").map_or(rounds, |most| rounds.min(most.parse().unwrap()))
}

/// Seeded from `DOSS_TEST_SEED`, so that a failure can be reproduced.
pub fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(
        std::env::var("DOSS_TEST_SEED").map_or(1, |seed| seed.parse().unwrap()),
    )
}

/// Polls `condition` until it is true, and fails after 20 seconds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(20), "still waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A policy that gives Pedro, as one of `friends`, these `topic: level` rules.
pub fn policy(rules: &[&str]) -> String {
    let rules: String = rules.iter().map(|rule| format!("    {rule}\n")).collect();
    format!("groups:\n  friends: [{PEDRO}]\ncan-see:\n  friends:\n{rules}")
}

pub fn fact(rough: &str, body: &str) -> String {
    format!("---\nrough: \"{rough}\"\n---\n{body}\n")
}

/// Every file under `folder`, by its relative path.
pub fn files_in(folder: &Path) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap() {
        let entry = entry.unwrap();
        let name = entry.file_name().into_string().unwrap();
        if entry.file_type().unwrap().is_dir() {
            let inner = files_in(&entry.path()).into_iter();
            files.extend(inner.map(|(path, text)| (format!("{name}/{path}"), text)));
        } else {
            files.insert(name, fs::read_to_string(entry.path()).unwrap());
        }
    }
    files
}

pub fn json_file(path: impl AsRef<Path>) -> serde_json::Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub struct Scratch {
    folder: tempfile::TempDir,
    pub home: PathBuf,
    pub vault: PathBuf,
}

impl Scratch {
    /// An empty home, with no vault yet.
    pub fn new() -> Self {
        Self::inside(&std::env::temp_dir())
    }

    /// The same where a flush costs nothing, for a test that saves thousands of files.
    pub fn in_memory() -> Self {
        let memory = Path::new("/dev/shm");
        if memory.is_dir() { Self::inside(memory) } else { Self::new() }
    }

    /// `DOSS_TEST_KEEP` leaves the folder behind, to look into a failure.
    fn inside(parent: &Path) -> Self {
        let keep = std::env::var_os("DOSS_TEST_KEEP").is_some();
        let folder = tempfile::Builder::new()
            .prefix("doss-test-")
            .disable_cleanup(keep)
            .tempdir_in(parent)
            .unwrap();
        let home = folder.path().join("home");
        fs::create_dir(&home).unwrap();
        Self { vault: home.join(".doss"), home, folder }
    }

    /// A vault, not under git, in which Pedro has these rules.
    pub fn with_rules(rules: &[&str]) -> Self {
        let scratch = Self::new();
        fs::create_dir_all(scratch.vault.join("self")).unwrap();
        scratch.write("policy.yaml", policy(rules));
        scratch
    }

    /// A path in the scratch folder, outside the home.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file of the vault in place, making its folders.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.vault.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.vault.join(path)).unwrap()
    }

    /// A command with a cleared environment and the scratch home, run in the scratch folder.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("TZ", "UTC");
        // Not an address, so no test can call the real GitHub.
        command.env("DOSS_GITHUB_API", "nowhere");
        command.env("HOME", &self.home).env("DOSS_HOME", &self.vault);
        command
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .current_dir(self.folder.path())
            .stdin(Stdio::null());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(binary());
        command.args(args);
        command
    }

    #[track_caller]
    pub fn doss(&self, args: &[&str]) -> Ran {
        run(&mut self.command(args))
    }

    /// Runs git in the vault.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> Ran {
        let identity = ["-c", "user.name=Owner", "-c", "user.email=owner@example.org"];
        run(self.program("git").current_dir(&self.vault).args(identity).args(args))
    }

    /// Commits everything, making the repository if there is none.
    #[track_caller]
    pub fn commit(&self, subject: &str) {
        if !self.vault.join(".git").exists() {
            self.git(&["init", "-q", "-b", "main"]).succeeds();
            self.write(".gitignore", "local/\n");
        }
        self.git(&["add", "-A"]).succeeds();
        self.git(&["commit", "-q", "-m", subject]).succeeds();
    }

    /// The entries that `doss log --json` prints.
    #[track_caller]
    pub fn ledger(&self) -> Vec<serde_json::Value> {
        serde_json::from_str(&self.doss(&["log", "--json"]).succeeds().stdout).unwrap()
    }
}

/// The exit code and output of a finished command.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

#[track_caller]
pub fn run(command: &mut Command) -> Ran {
    let mut outputs = [(); 2].map(|()| tempfile::tempfile().unwrap());
    let [stdout, stderr] = outputs.each_ref().map(|file| file.try_clone().unwrap());
    let mut child = command.stdout(stdout).stderr(stderr).spawn().unwrap();
    let started = Instant::now();
    let status = loop {
        match child.try_wait().unwrap() {
            Some(status) => break status,
            None if started.elapsed() < DEADLINE => std::thread::sleep(Duration::from_millis(2)),
            None => {
                child.kill().unwrap();
                panic!("{command:?} missed its deadline");
            }
        }
    };
    let [stdout, stderr] = outputs.each_mut().map(|file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    });
    Ran { code: status.code(), stdout, stderr }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// Exit 1, with `text` on standard error.
    #[track_caller]
    pub fn fails_with(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in {self:#?}");
        self.exits(1)
    }

    /// `text` is on either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in {self:#?}"
        );
        self
    }

    /// Standard error, without the lines on what waits for review.
    pub fn warnings(&self) -> String {
        self.stderr.split_inclusive('\n').filter(|line| !line.starts_with("review: ")).collect()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

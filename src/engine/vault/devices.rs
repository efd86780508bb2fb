//! `devices/<id>.yaml`, and which of them this machine is.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::yaml::YamlText;
use doss_gate::{names, text};
use rustix::fs::OFlags;

use super::folder::Folder;
use super::{LOCAL, git, local, time};

pub const FOLDER: &str = "devices";
/// Holds the id where there is no git configuration to hold it.
pub const ID_FILE: &str = "local/device-id";
/// The newest format of a vault that this program reads.
pub const FORMAT: u32 = 3;
const ID_KEY: &str = "doss.device";
pub const MAX_BYTES: usize = 8 << 10;

/// Absent text fields are empty, and an absent key id is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Device {
    pub id: String,
    pub label: String,
    pub active: bool,
    pub registered_at: String,
    pub deactivated_at: String,
    pub github_repo: String,
    pub deploy_key_id: u64,
    pub deploy_key_title: String,
    pub deploy_key_fingerprint: String,
    /// As its record has it: 0 if it names none.
    pub format: u32,
}

#[derive(Default)]
pub struct Registry {
    /// Sorted by id.
    pub devices: Vec<Device>,
    pub problems: Vec<Diagnostic>,
}

impl Device {
    /// `name` is the file's name in `devices/`.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let path = format!("{FOLDER}/{name}");
        let id = name.strip_suffix(".yaml").filter(|id| names::is_plain(id)).ok_or_else(|| {
            Diagnostic::new(&path, Code::Device, "a device record is named <id>.yaml")
                .hint("move this out of devices/")
        })?;
        text::within_limit(&path, "the file", bytes.len(), MAX_BYTES)?;
        let text = text::decode(&path, bytes)?;
        text::refuse_conflict_markers(&path, &text)?;
        let source = YamlText::new(&path, &text, 0);
        let tree = source.parse()?;
        let entries = tree.entries().ok_or_else(|| {
            Diagnostic::new(&path, Code::Yaml, "a device record is a map of keys to values")
        })?;
        let entry = |key: &str| entries.iter().find(|entry| entry.key == key);
        let field =
            |key| entry(key).and_then(|entry| entry.value.scalar()).unwrap_or("").to_owned();
        let require = |holds: bool, key: &str, expected: &str| {
            let line = entry(key).and_then(|entry| source.line(&entry.key));
            let problem = || {
                Diagnostic::new(&path, Code::Device, format!("`{key}` must be {expected}")).at(line)
            };
            holds.then_some(()).ok_or_else(problem)
        };
        let key_id = field("deploy_key_id");
        let key_id = if key_id.is_empty() { Ok(0) } else { key_id.parse() };
        require(key_id.is_ok(), "deploy_key_id", "a whole number, 0 or more")?;
        let device = Self {
            id: field("id"),
            label: field("label"),
            active: field("status") == "active",
            registered_at: field("registered_at"),
            deactivated_at: field("deactivated_at"),
            github_repo: field("github_repo"),
            deploy_key_id: key_id.unwrap_or_default(),
            deploy_key_title: field("deploy_key_title"),
            deploy_key_fingerprint: field("deploy_key_fingerprint"),
            format: field("format").parse().unwrap_or_default(),
        };
        let is_time = |text: &str| time::parse(text).is_some();
        require(device.id == id, "id", "the file's name without .yaml")?;
        require(!device.label.trim().is_empty(), "label", "set")?;
        require(
            device.active || field("status") == "deactivated",
            "status",
            "active or deactivated",
        )?;
        require(is_time(&device.registered_at), "registered_at", "an RFC 3339 time")?;
        match device.active {
            true => {
                require(device.deactivated_at.is_empty(), "deactivated_at", "empty while active")
            }
            false => require(is_time(&device.deactivated_at), "deactivated_at", "an RFC 3339 time"),
        }?;
        let repo: Vec<_> = device.github_repo.split('/').collect();
        require(
            repo == [""] || (repo.len() == 2 && !repo.contains(&"")),
            "github_repo",
            "owner/repo",
        )?;
        let paired = device.github_repo.is_empty() == (device.deploy_key_id == 0);
        require(paired, "deploy_key_id", "set exactly when `github_repo` is")?;
        Ok(device)
    }

    /// Writes the record with the Go tool's keys, order and quoting.
    pub fn write(&self, root: &Folder) -> Result<()> {
        let mut yaml = format!(
            "id: {}\nlabel: {}\nstatus: {}\nregistered_at: \"{}\"\ndeactivated_at: \"{}\"\n",
            scalar(&self.id),
            scalar(&self.label),
            self.status(),
            self.registered_at,
            self.deactivated_at,
        );
        let (key_id, format) = (self.deploy_key_id.to_string(), self.format.to_string());
        for (key, value) in [
            ("github_repo", &self.github_repo),
            ("deploy_key_id", &key_id),
            ("deploy_key_title", &self.deploy_key_title),
            ("deploy_key_fingerprint", &self.deploy_key_fingerprint),
            ("format", &format),
        ] {
            if !matches!(&**value, "" | "0") {
                yaml += &format!("{key}: {}\n", scalar(value));
            }
        }
        let path = path_of(&self.id);
        root.make_folder(FOLDER, 0o755)
            .map_err(Into::into)
            .and_then(|_| root.replace(&path, yaml.as_bytes()))
            .with_context(|| format!("cannot write {path}"))
    }

    /// The newest format that it reads. The Go tool and format 1 name none.
    pub fn reads(&self) -> u32 {
        self.format.max(1)
    }

    pub fn status(&self) -> &'static str {
        if self.active { "active" } else { "deactivated" }
    }

    pub fn read(root: &Folder, name: &str) -> Result<Self, Diagnostic> {
        let path = format!("{FOLDER}/{name}");
        let contents = root.read(&path, MAX_BYTES);
        Self::parse(name, &contents.map_err(|failure| failure.diagnostic(&path))?.bytes)
    }
}

impl Registry {
    pub fn read(root: &Folder) -> Self {
        let mut registry = Self::default();
        match root.names_in(FOLDER) {
            Err(failure) => registry.problems.push(failure.diagnostic(FOLDER)),
            Ok(names) => {
                for name in names {
                    match Device::read(root, &name) {
                        Ok(device) => registry.devices.push(device),
                        Err(problem) => registry.problems.push(problem),
                    }
                }
            }
        }
        registry.devices.sort_by(|a, b| a.id.cmp(&b.id));
        registry
    }

    pub fn get(&self, id: &str) -> Option<&Device> {
        self.devices.iter().find(|device| device.id == id)
    }

    /// Why the device with this id may serve nothing, if it was deactivated.
    pub fn deactivation(&self, id: &str) -> Option<Diagnostic> {
        self.get(id).filter(|device| !device.active).map(|_| {
            Diagnostic::new(path_of(id), Code::Device, "this device is deactivated")
                .hint("to use it again, attach a fresh copy with `doss init --from`")
        })
    }
}

pub fn path_of(id: &str) -> String {
    format!("{FOLDER}/{id}.yaml")
}

/// `text` as YAML: bare where that reads back the same, and otherwise quoted.
fn scalar(text: &str) -> String {
    let bare = YamlText::new("", text, 0).parse().is_ok_and(|read| read.scalar() == Some(text));
    if bare { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

/// This device's id, if it has one yet.
pub fn known_id(vault: &Path, root: &Folder) -> Option<String> {
    let configured = git::config(vault).and_then(|config| config.get_string(ID_KEY).ok());
    let filed = || String::from_utf8(root.read(ID_FILE, 256).ok()?.bytes).ok();
    let usable = |id: String| names::is_plain(id.trim()).then(|| id.trim().to_owned());
    configured.and_then(usable).or_else(|| filed().and_then(usable))
}

/// This device's id, made on first need.
pub fn this_id(vault: &Path, root: &Folder) -> Result<String> {
    if let Some(id) = known_id(vault, root) {
        return Ok(id);
    }
    let one_maker = || -> io::Result<File> {
        let folder = local::ignored_folder(root, LOCAL, 0o755)?;
        let file = folder.open("device-id.lock", OFlags::RDWR | OFlags::CREATE)?;
        local::lock_within(&file, Duration::from_secs(30)).map(|()| file)
    };
    let _lock = one_maker().with_context(|| format!("cannot write to {LOCAL}/"))?;
    if let Some(id) = known_id(vault, root) {
        return Ok(id);
    }
    let id = new_id(&hostname(), getrandom::u32()? as u16);
    if git::config(vault).is_none_or(|mut config| config.set_str(ID_KEY, &id).is_err()) {
        root.replace(ID_FILE, format!("{id}\n").as_bytes())
            .with_context(|| format!("cannot write {ID_FILE}"))?;
    }
    Ok(id)
}

pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn new_id(hostname: &str, random: u16) -> String {
    let lower = hostname.to_lowercase();
    let words: Vec<_> = lower
        .split(|c| !matches!(c, 'a'..='z' | '0'..='9' | '-'))
        .filter(|word| !word.is_empty())
        .collect();
    let name: String = words.join("-").trim_matches('-').chars().take(16).collect();
    format!("{}-{random:04x}", if name.is_empty() { "device" } else { &name })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_a_short_plain_hostname_and_four_hex_digits() {
        assert_eq!(new_id("Ana's  MacBook.local", 0xbeba), "ana-s-macbook-lo-beba");
        assert_eq!(new_id("电脑", 7), "device-0007");
    }
}

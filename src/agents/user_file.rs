//! A text file of the user's. Saving replaces it atomically, and keeps its encoding, mode and links.

use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use doss_engine::vault;
use doss_engine::vault::folder::Folder;
use encoding_rs::{Encoding, UTF_8, UTF_16LE};

pub struct UserFile {
    /// With symlinks resolved, so that replacing it leaves the links in place.
    real: PathBuf,
    metadata: Option<Metadata>,
    byte_order_mark: Option<&'static Encoding>,
    /// UTF-8 if there was a byte-order mark, else the bytes as they are. Empty for a missing file.
    pub text: Vec<u8>,
}

impl UserFile {
    pub fn read(path: &Path) -> Result<Self> {
        let real = vault::real_path(path)?;
        let metadata = match real.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        ensure!(metadata.as_ref().is_none_or(Metadata::is_file), "it is not a regular file");
        let mut text = if metadata.is_some() { fs::read(&real)? } else { Vec::new() };
        let mark = Encoding::for_bom(&text);
        if let Some((encoding, length)) = mark {
            let decoded =
                encoding.decode_without_bom_handling_and_without_replacement(&text[length..]);
            let decoded =
                decoded.with_context(|| format!("it is not valid {}", encoding.name()))?;
            text = decoded.into_owned().into_bytes();
        }
        ensure!(!text.contains(&0), "it holds a NUL byte — save it as UTF-8");
        Ok(Self { real, metadata, byte_order_mark: mark.map(|(encoding, _)| encoding), text })
    }

    /// Returns whether `text` differed, and so was written.
    pub fn save(&self, text: &[u8]) -> Result<bool> {
        if text == self.text {
            return Ok(false);
        }
        let (folder, name) =
            self.real.parent().zip(self.real.file_name()).context("it is not a regular file")?;
        let is_read_only = self.metadata.as_ref().is_some_and(|old| old.permissions().readonly());
        ensure!(!is_read_only, "it is read-only");
        fs::create_dir_all(folder)?;
        Folder::open_root(folder)?.replace(name.as_bytes(), &self.encode(text))?;
        Ok(true)
    }

    /// After a save: lets only its owner read a file that was not there before.
    pub fn make_private_if_new(&self) -> Result<()> {
        if self.metadata.is_none() {
            fs::set_permissions(&self.real, fs::Permissions::from_mode(0o600))?;
        }
        Ok(())
    }

    fn encode(&self, text: &[u8]) -> Vec<u8> {
        let Some(encoding) = self.byte_order_mark else { return text.to_owned() };
        let marked = format!("\u{feff}{}", String::from_utf8_lossy(text));
        if encoding == UTF_8 {
            return marked.into_bytes();
        }
        let order = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        marked.encode_utf16().flat_map(order).collect()
    }
}

//! A text file that belongs to the user: replaced whole, with everything but the edit kept.

use std::fs::{self, Metadata, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16LE};

use crate::vault;

pub struct UserFile {
    /// Past every symlink, so that replacing it leaves the links in place.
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
        let folder = self.real.parent().context("it is not a regular file")?;
        fs::create_dir_all(folder)?;
        let mode = if self.metadata.is_some() { 0o600 } else { 0o644 };
        let mut new = tempfile::Builder::new()
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(folder)?;
        if let Some(old) = &self.metadata {
            ensure!(!old.permissions().readonly(), "it is read-only");
            // Refused only where the user could not have made such a file either.
            let _ = fchown(&new, Some(old.uid()), Some(old.gid()));
            new.as_file().set_permissions(old.permissions())?;
        }
        new.write_all(&self.encode(text))?;
        new.as_file().sync_all()?;
        new.persist(&self.real)?;
        Ok(true)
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

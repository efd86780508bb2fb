//! All of doss's use of cryptography: age encrypts, and Ed25519 signs.
//!
//! A signed document is three lines: its kind and the signer's public key, a JSON body, and the
//! signature of the two lines above it. The kind keeps one document from passing for another.

// X25519 is deprecated for want of post-quantum security, but every release of `age` reads it.
#![allow(deprecated)]

use std::fmt;
use std::io::{self, Read, Write};
use std::str::FromStr;

use age::secrecy::ExposeSecret;
use age::x25519;
use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use aws_lc_rs::{agreement, hkdf};
use doss_engine::vault::folder::{Failure, Folder};
use doss_engine::vault::{LOCAL, local};
use doss_gate::text::sha256_hex;
use rustix::fs::{Mode, OFlags};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub const FOLDER: &str = "local/keys";
const AGE_FILE: &[u8] = b"age-encryption.org/v1\n";
/// Each recipient in a header takes 100 bytes, and costs its reader a multiplication.
const MAX_HEADER_BYTES: usize = 32 << 10;

/// An age identity, and the signing key that is derived from it.
pub struct Key {
    identity: x25519::Identity,
    signer: Ed25519KeyPair,
}

/// An age recipient, a dot, and the verifying key in hexadecimal.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey {
    recipient: x25519::Recipient,
    verifying: [u8; 32],
}

/// A document whose signature is sound. Whether to trust its signer is for the caller to say.
#[derive(Clone)]
pub struct Signed<T> {
    pub signer: PublicKey,
    pub body: T,
    /// SHA-256 of what was signed.
    pub hash: String,
}

impl Key {
    pub fn generate() -> Result<Self> {
        Self::of(x25519::Identity::generate())
    }

    fn of(identity: x25519::Identity) -> Result<Self> {
        let (secret, mut seed) = (identity.to_string(), [0; 32]);
        let salt = hkdf::Salt::new(hkdf::HKDF_SHA256, b"doss");
        let extracted = salt.extract(secret.expose_secret().as_bytes());
        extracted.expand(&[b"signing key"], hkdf::HKDF_SHA256)?.fill(&mut seed)?;
        Ok(Self { identity, signer: Ed25519KeyPair::from_seed_unchecked(&seed)? })
    }

    /// As a person may have copied it: in any letter case, and with spaces anywhere.
    pub fn parse(typed: &str) -> Result<Self> {
        let text =
            String::from_iter(typed.chars().filter(|c| !c.is_whitespace() && *c != '\u{feff}'));
        Self::of(text.to_uppercase().parse().ok().context(
            "that is not a code, or it has a typing error — it starts with AGE-SECRET-KEY-1",
        )?)
    }

    /// This device's key of that name, if it has one.
    pub fn read(root: &Folder, name: &str) -> Result<Option<Self>> {
        let path = format!("{FOLDER}/{name}");
        let contents = match root.read(&path, 256) {
            Err(Failure::Missing) => return Ok(None),
            read => read.map_err(io::Error::from).with_context(|| format!("cannot read {path}"))?,
        };
        let key = Self::parse(&String::from_utf8_lossy(&contents.bytes));
        key.map(Some).map_err(|_| anyhow!("{path} is damaged — restore it"))
    }

    /// The same, made on first need.
    pub fn read_or_make(root: &Folder, name: &str) -> Result<Self> {
        if let Some(key) = Self::read(root, name)? {
            return Ok(key);
        }
        let key = Self::generate()?;
        save_private(root, name, format!("{}\n", key.expose()).as_bytes())?;
        Ok(key)
    }

    /// The secret, as `age --identity` reads it.
    pub fn expose(&self) -> String {
        self.identity.to_string().expose_secret().to_owned()
    }

    pub fn public(&self) -> PublicKey {
        let verifying = self.signer.public_key().as_ref().try_into().expect("it has 32 bytes");
        PublicKey { recipient: self.identity.to_public(), verifying }
    }

    pub fn sign(&self, kind: &str, body: &impl Serialize) -> Result<String> {
        self.sign_text(kind, &serde_json::to_string(body)?)
    }

    pub fn sign_text(&self, kind: &str, body: &str) -> Result<String> {
        let message = format!("{kind} {}\n{body}\n", self.public());
        let signature = hex::encode(self.signer.try_sign(message.as_bytes())?);
        Ok(format!("{message}{signature}\n"))
    }

    pub fn decrypt(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let start = &bytes[..bytes.len().min(MAX_HEADER_BYTES)];
        ensure!(memchr::memmem::find(start, b"\n--- ").is_some(), "it is not an age file");
        let mut plain = Vec::new();
        self.decrypting(bytes)?.read_to_end(&mut plain)?;
        Ok(plain)
    }

    pub fn decrypting<R: Read>(&self, input: R) -> Result<age::stream::StreamReader<R>> {
        let identity: &dyn age::Identity = &self.identity;
        Ok(age::Decryptor::new(input)?.decrypt([identity].into_iter())?)
    }
}

/// Saves a file in [`FOLDER`], which only the owner may enter.
pub fn save_private(root: &Folder, name: &str, bytes: &[u8]) -> Result<()> {
    let save = || -> io::Result<()> {
        local::ignored_folder(root, LOCAL, 0o755)?;
        let folder = root.make_folder(FOLDER, 0o700)?;
        rustix::fs::fchmod(&folder, Mode::RWXU)?;
        folder.replace(name, bytes)?;
        Ok(rustix::fs::fchmod(folder.open(name, OFlags::RDONLY)?, Mode::RUSR | Mode::WUSR)?)
    };
    save().with_context(|| format!("cannot write {FOLDER}/{name}"))
}

pub fn is_encrypted(bytes: &[u8]) -> bool {
    bytes.starts_with(AGE_FILE)
}

pub fn encrypt<W: Write>(readers: &[&PublicKey], mut input: impl Read, output: W) -> Result<W> {
    let recipients = readers.iter().map(|key| &key.recipient as &dyn age::Recipient);
    let mut output = age::Encryptor::with_recipients(recipients)?.wrap_output(output)?;
    io::copy(&mut input, &mut output)?;
    Ok(output.finish()?)
}

impl<T: DeserializeOwned> Signed<T> {
    /// The body is parsed only once the signature holds.
    pub fn open(kind: &str, text: &str) -> Result<Self> {
        let lines = Vec::from_iter(text.trim_start_matches('\u{feff}').trim_end().lines().take(4));
        let [first, body, signature] = lines[..] else { return Err(anyhow!("it is not whole")) };
        let signer = first.strip_prefix(kind).and_then(|rest| rest.strip_prefix(' '));
        let signer: PublicKey = signer.with_context(|| format!("it is no {kind}"))?.parse()?;
        let message = format!("{first}\n{body}\n");
        UnparsedPublicKey::new(&ED25519, signer.verifying)
            .verify(message.as_bytes(), &hex::decode(signature).unwrap_or_default())
            .map_err(|_| anyhow!("its signature does not hold"))?;
        // serde's own message would quote the body.
        let body = serde_json::from_str(body)
            .map_err(|error| anyhow!("its body is malformed at byte {}", error.column()))?;
        Ok(Self { signer, body, hash: sha256_hex(message) })
    }
}

impl FromStr for PublicKey {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (recipient, verifying) = text.split_once('.')?;
            // age panics on a point of low order, which no identity has.
            let (_, point) = bech32::decode(recipient).ok()?;
            let probe =
                agreement::PrivateKey::from_private_key(&agreement::X25519, &[1; 32]).ok()?;
            let point = agreement::UnparsedPublicKey::new(&agreement::X25519, point);
            agreement::agree(&probe, &point, (), |_| Ok(())).ok()?;
            let verifying = hex::decode(verifying).ok()?.try_into().ok()?;
            Some(Self { recipient: recipient.parse().ok()?, verifying })
        };
        parse().context("the public key is not whole, or has a typing error")
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.recipient, hex::encode(self.verifying))
    }
}

impl TryFrom<String> for PublicKey {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_the_same_key_however_it_was_copied_and_a_slip_is_noticed() {
        let key = Key::generate().unwrap();
        let code = key.expose();
        let copied = format!("\u{feff} {} {}\r\n", &code[..30], code[30..].to_lowercase());
        assert!(Key::parse(&copied).unwrap().public() == key.public());
        let slip = if code.ends_with('Q') { 'P' } else { 'Q' };
        assert!(Key::parse(&format!("{}{slip}", &code[..code.len() - 1])).is_err());
    }

    #[test]
    fn a_document_opens_only_as_its_own_kind_and_under_its_own_signer() {
        let (key, other) = (Key::generate().unwrap(), Key::generate().unwrap());
        let text = key.sign("one", &7).unwrap();
        assert_eq!(Signed::<u8>::open("one", &text.replace('\n', "\r\n")).unwrap().body, 7);
        assert!(Signed::<u8>::open("two", &text.replacen("one", "two", 1)).is_err());
        assert!(Signed::<u8>::open("one", &text.replace("\n7\n", "\n8\n")).is_err());
        let swapped = text.replace(&key.public().to_string(), &other.public().to_string());
        assert!(Signed::<u8>::open("one", &swapped).is_err());
    }

    #[test]
    fn a_recipient_that_would_make_age_panic_is_no_public_key() {
        let zero = bech32::encode::<bech32::Bech32>(bech32::Hrp::parse("age").unwrap(), &[0; 32]);
        let sound = Key::generate().unwrap().public().to_string();
        assert!(sound.parse::<PublicKey>().is_ok());
        let verifying = sound.split_once('.').unwrap().1;
        assert!(format!("{}.{verifying}", zero.unwrap()).parse::<PublicKey>().is_err());
    }
}

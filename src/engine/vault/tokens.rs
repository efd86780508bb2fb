//! Tokens for `doss serve`, one file each under `local/`.
//!
//! A file holds its token's hash, and is named by an id that the token itself gives. So a request
//! is judged by reading one small file, with no cache to go stale.

mod oauth;

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use doss_gate::requester::Requester;
use doss_gate::text::sha256_hex;
use jiff::Timestamp;
use parking_lot::Mutex;
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

pub use self::oauth::{Client, Issued};
use self::oauth::{OAuth, Renewal};
use super::folder::Folder;
use super::{Vault, local};
use crate::dirs::BaseDir;

pub const FOLDER: &str = "local/tokens";
/// Lets secret scanners and people recognise a token.
const PREFIX: &str = "doss_";
const SECRET_BYTES: usize = 32;
const ID_DIGITS: usize = 12;
/// A step that no token reaches.
const REVOKED: u64 = u64::MAX;
const MAX_FILE: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub id: String,
    pub holder: Holder,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    sha256: String,
    oauth: Option<OAuth>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    Requester(Requester),
    /// A host, which may speak for any requester of this platform.
    Platform(String),
}

/// An unknown key may be a later release's restriction, so such a token is not accepted.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    sha256: String,
    requester: Option<String>,
    platform: Option<String>,
    created_at: String,
    expires_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    oauth: Option<OAuth>,
}

/// The tokens of one vault on this device.
#[derive(Clone)]
pub struct Tokens {
    vault: Vault,
    /// Folders that say how far each token has come: the steps of OAuth taken, or that it is
    /// revoked. They lie outside the vault, so that restoring a backup of it revives no secret.
    marks: Vec<PathBuf>,
    renewals: Arc<Mutex<Vec<Renewal>>>,
}

impl Holder {
    pub fn host(platform: &str) -> Result<Self> {
        let member = format!("{platform}:id").parse::<Requester>();
        ensure!(
            member.is_ok_and(|member| member.parts().0 == platform),
            "`{platform}` is not a platform — write the part of an id before the colon, in lower \
             case, as in telegram"
        );
        Ok(Self::Platform(platform.to_owned()))
    }

    /// The requester and the platform, of which exactly one is set.
    pub fn fields(&self) -> (Option<String>, Option<String>) {
        match self {
            Self::Requester(requester) => (Some(requester.to_string()), None),
            Self::Platform(platform) => (None, Some(platform.clone())),
        }
    }
}

impl std::fmt::Display for Holder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Requester(requester) => requester.fmt(f),
            Self::Platform(platform) => write!(f, "anyone on {platform}"),
        }
    }
}

impl Token {
    fn new(secret: &str, holder: Holder, expires_at: Option<Timestamp>) -> Self {
        let (id, sha256) = (id_of(secret), sha256_hex(secret));
        Self { id, holder, created_at: Timestamp::now(), expires_at, sha256, oauth: None }
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= Timestamp::now())
            || self.oauth.as_ref().is_some_and(OAuth::is_abandoned)
    }

    fn step(&self) -> u64 {
        self.oauth.as_ref().map_or(0, |oauth| oauth.step)
    }

    fn gives_access(&self) -> bool {
        self.oauth.as_ref().is_none_or(OAuth::gives_access)
    }
}

impl Tokens {
    pub fn of(vault: &Vault) -> Self {
        let state = BaseDir::state().into_iter().flat_map(BaseDir::all);
        let marks = state.map(|folder| folder.join("tokens")).collect();
        Self { vault: vault.clone(), marks, renewals: Arc::default() }
    }

    /// Returns the new token's id and its secret, which is kept nowhere.
    pub fn create(&self, holder: &Holder, expiry: Option<Timestamp>) -> Result<(String, String)> {
        let secret = format!("{PREFIX}{}", crate::random::hex(SECRET_BYTES)?);
        let token = Token::new(&secret, holder.clone(), expiry);
        self.write(&token).map(|()| (token.id, secret))
    }

    /// The token whose secret this is, unless it was revoked or has expired.
    pub fn accept(&self, secret: &str) -> Option<Token> {
        // Only hashes are compared, so the time taken says nothing of any secret.
        let token = self.live(&id_of(secret))?;
        (token.sha256 == sha256_hex(secret) && token.gives_access()).then_some(token)
    }

    /// Whether a token that was accepted earlier has not ended. A refresh does not end it.
    pub fn still_accepts(&self, token: &Token) -> bool {
        self.live(&token.id).is_some_and(|now| now.holder == token.holder && now.gives_access())
    }

    /// Oldest first, and then an error for each file that is damaged.
    pub fn list(&self) -> Result<Vec<Result<Token>>> {
        let read = |id: &String| {
            self.read(id).with_context(|| format!("token {id} is damaged, and is not accepted"))
        };
        let mut tokens = Vec::from_iter(
            self.ids()?.iter().filter(|id| self.marked_step(id) != REVOKED).map(read),
        );
        tokens.sort_by_key(|token| token.as_ref().map_or(Timestamp::MAX, |it| it.created_at));
        Ok(tokens)
    }

    /// Takes an id, an invitation's code, or a text with the secret in it, such as a header, which may be all that is known
    /// of a leaked token. No error repeats `typed`.
    pub fn revoke(&self, typed: &str) -> Result<String> {
        let typed = typed.trim().to_ascii_lowercase();
        let ids = self.ids()?;
        let id = match Vec::from_iter(ids_of_secrets(&typed))[..] {
            [] if ids.contains(&typed) => typed.clone(),
            [] => id_of(&oauth::as_printed(&typed)),
            [ref id] => id.clone(),
            _ => bail!("that is more than one token, and none was revoked — give one at a time"),
        };
        ensure!(
            ids.contains(&id),
            "no token has that id or secret — give one id from `doss token list`, or a whole token or code"
        );
        // A refresh that is under way must not write the file again.
        let _lock = self.lock();
        self.end(&id).map(|()| id)
    }

    fn end(&self, id: &str) -> Result<()> {
        let folder = self.vault.root()?.folder(FOLDER).map_err(io::Error::from)?;
        folder.remove(format!("{id}.json"))?;
        // A power cut must not bring the token back.
        rustix::fs::fsync(&folder)?;
        self.mark(id, REVOKED);
        Ok(())
    }

    /// The token's own file has been changed by now, so this may fail, as in a read-only home.
    fn mark(&self, id: &str, step: u64) {
        if let Some(marks) = self.marks.first() {
            let folder = fs::create_dir_all(marks).and_then(|()| Folder::open_root(marks));
            let _ = folder.and_then(|folder| folder.replace(id, step.to_string().as_bytes()));
        }
    }

    fn marked_step(&self, id: &str) -> u64 {
        let marks = self.marks.iter().filter_map(|folder| fs::read_to_string(folder.join(id)).ok());
        marks.map(|step| step.parse().unwrap_or(REVOKED)).max().unwrap_or(0)
    }

    /// `None` if there is no such token, or it has ended.
    fn live(&self, id: &str) -> Option<Token> {
        // In this order, since the mark is written after the token.
        let marked = self.marked_step(id);
        self.read(id).ok().filter(|token| !token.has_expired() && token.step() >= marked)
    }

    fn folder(&self) -> io::Result<Folder> {
        local::ignored_folder(&self.vault.root().map_err(io::Error::other)?, FOLDER, 0o700)
    }

    fn lock(&self) -> io::Result<File> {
        let lock = self.folder()?.open("lock", OFlags::RDWR | OFlags::CREATE)?;
        local::lock_within(&lock, Duration::from_secs(5)).map(|()| lock)
    }

    fn write(&self, token: &Token) -> Result<()> {
        let (requester, platform) = token.holder.fields();
        let stored = Stored {
            sha256: token.sha256.clone(),
            requester,
            platform,
            created_at: token.created_at.to_string(),
            expires_at: token.expires_at.map(|expiry| expiry.to_string()),
            oauth: token.oauth.clone(),
        };
        let json = serde_json::to_string_pretty(&stored)? + "\n";
        ensure!(json.len() <= MAX_FILE, "the id is too long for a token");
        self.folder()
            .and_then(|folder| folder.replace(format!("{}.json", token.id), json.as_bytes()))
            .with_context(|| format!("the token cannot be saved in {FOLDER}"))
    }

    fn ids(&self) -> Result<Vec<String>> {
        let names = self.vault.root()?.names_in(FOLDER).map_err(io::Error::from);
        let names = names.with_context(|| format!("{FOLDER} cannot be read"))?;
        Ok(names.iter().filter_map(|name| Some(name.strip_suffix(".json")?.to_owned())).collect())
    }

    fn read(&self, id: &str) -> Result<Token> {
        let file = self.vault.root()?.read(format!("{FOLDER}/{id}.json"), MAX_FILE);
        let stored: Stored = serde_json::from_slice(&file.map_err(io::Error::from)?.bytes)?;
        let holder = match (stored.requester, stored.platform) {
            (Some(requester), None) => Holder::Requester(requester.parse()?),
            (None, Some(platform)) => Holder::Platform(platform),
            _ => bail!("it must name a requester or a platform"),
        };
        Ok(Token {
            id: id.to_owned(),
            holder,
            created_at: stored.created_at.parse()?,
            expires_at: stored.expires_at.map(|expiry| expiry.parse()).transpose()?,
            sha256: stored.sha256,
            oauth: stored.oauth,
        })
    }
}

/// The id that a secret from OAuth names, and for any other the start of its hash.
fn id_of(secret: &str) -> String {
    let named = secret.strip_prefix(PREFIX).and_then(|rest| Some(rest.split_once('_')?.0));
    let is_id = |id: &&str| id.len() == ID_DIGITS && id.bytes().all(|it| it.is_ascii_hexdigit());
    named.filter(is_id).map_or_else(|| sha256_hex(secret)[..ID_DIGITS].into(), String::from)
}

/// The id of each secret in a text, with or without its prefix.
fn ids_of_secrets(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_ascii_hexdigit() && c != '_');
    words.filter_map(|word| {
        let word = word.trim_matches('_');
        let is_secret = word.rsplit('_').next()?.len() == 2 * SECRET_BYTES;
        is_secret.then(|| id_of(&format!("{PREFIX}{word}")))
    })
}

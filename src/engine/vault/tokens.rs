//! Bearer tokens for `doss serve`, one file each under `local/`.
//!
//! A file holds its token's hash and is named by the start of it. So a request is judged by reading
//! one small file, with no cache to go stale, and no two commands ever write the same file.

use std::io;

use anyhow::{Context, Result, bail, ensure};
use doss_gate::requester::Requester;
use doss_gate::text::sha256_hex;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Vault, local};

const FOLDER: &str = "local/tokens";
/// Lets secret scanners and people recognise a token.
const PREFIX: &str = "doss_";
const SECRET_BYTES: usize = 32;
const ID_DIGITS: usize = 12;
const MAX_FILE: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub id: String,
    pub holder: Holder,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    sha256: String,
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
}

/// The tokens of one vault on this device.
#[derive(Clone)]
pub struct Tokens(Vault);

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

impl Token {
    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= Timestamp::now())
    }
}

impl Tokens {
    pub fn of(vault: &Vault) -> Self {
        Self(vault.clone())
    }

    /// Returns the new token's id and its secret, which is kept nowhere.
    pub fn create(&self, holder: &Holder, expiry: Option<Timestamp>) -> Result<(String, String)> {
        let mut random = [0; SECRET_BYTES];
        getrandom::fill(&mut random)?;
        let secret = format!("{PREFIX}{}", hex::encode(random));
        let sha256 = sha256_hex(&secret);
        let id = sha256[..ID_DIGITS].to_owned();
        let (requester, platform) = holder.fields();
        let (created_at, expires_at) =
            (Timestamp::now().to_string(), expiry.map(|it| it.to_string()));
        let stored = Stored { sha256, requester, platform, created_at, expires_at };
        let json = serde_json::to_string_pretty(&stored)? + "\n";
        ensure!(json.len() <= MAX_FILE, "the id is too long for a token");
        local::ignored_folder(&self.0.root()?, FOLDER, 0o700)
            .and_then(|folder| folder.replace(format!("{id}.json"), json.as_bytes()))
            .with_context(|| format!("the token cannot be saved in {FOLDER}"))?;
        Ok((id, secret))
    }

    /// The token whose secret this is, unless it was revoked or has expired.
    pub fn accept(&self, secret: &str) -> Option<Token> {
        // Only hashes are compared, so the time taken says nothing of any secret.
        let sha256 = sha256_hex(secret);
        let token = self.read(&sha256[..ID_DIGITS]).ok()?;
        (token.sha256 == sha256 && !token.has_expired()).then_some(token)
    }

    /// Whether a token that was accepted earlier still would be.
    pub fn still_accepts(&self, token: &Token) -> bool {
        !token.has_expired() && self.read(&token.id).is_ok_and(|stored| stored == *token)
    }

    /// Oldest first, and then an error for each file that is damaged.
    pub fn list(&self) -> Result<Vec<Result<Token>>> {
        let read = |id: &String| {
            self.read(id).with_context(|| format!("token {id} is damaged, and is not accepted"))
        };
        let mut tokens = Vec::from_iter(self.ids()?.iter().map(read));
        tokens.sort_by_key(|token| token.as_ref().map_or(Timestamp::MAX, |it| it.created_at));
        Ok(tokens)
    }

    /// Takes an id, or a text with the secret in it, such as a header, which may be all that is known
    /// of a leaked token. No error repeats `typed`.
    pub fn revoke(&self, typed: &str) -> Result<String> {
        let typed = typed.trim().to_ascii_lowercase();
        let words = typed.split(|c: char| !c.is_ascii_hexdigit());
        let id = match Vec::from_iter(words.filter(|word| word.len() == 2 * SECRET_BYTES))[..] {
            [] => typed.clone(),
            [digits] => sha256_hex(format!("{PREFIX}{digits}"))[..ID_DIGITS].into(),
            _ => bail!("that is more than one token, and none was revoked — give one at a time"),
        };
        ensure!(
            self.ids()?.contains(&id),
            "no token has that id or secret — give one id from `doss token list`, or a whole token"
        );
        let folder = self.0.root()?.folder(FOLDER).map_err(io::Error::from)?;
        folder.remove(format!("{id}.json"))?;
        // A power cut must not bring the token back.
        rustix::fs::fsync(&folder)?;
        Ok(id)
    }

    fn ids(&self) -> Result<Vec<String>> {
        let names = self.0.root()?.names_in(FOLDER).map_err(io::Error::from);
        let names = names.with_context(|| format!("{FOLDER} cannot be read"))?;
        Ok(names.iter().filter_map(|name| Some(name.strip_suffix(".json")?.to_owned())).collect())
    }

    fn read(&self, id: &str) -> Result<Token> {
        let file = self.0.root()?.read(format!("{FOLDER}/{id}.json"), MAX_FILE);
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
        })
    }
}

//! `--api`: a reverse proxy to one URL, which passes inference and nothing else, and swaps a
//! placeholder for the real key.

mod body;
mod calls;
mod forward;
mod json;
pub mod websocket;

use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, ensure};
use hyper::Uri;
use hyper::http::uri::{Authority, Scheme};
use percent_encoding::percent_decode;

use self::calls::Allowed;
use crate::net::Client;
use crate::net::address::{HTTPS_PORT, Target};

const USAGE: &str = "write it as in --api OPENAI_BASE_URL=https://api.openai.com/v1,OPENAI_API_KEY";
/// A shorter key is a dummy such as `ollama`, which may well be a word of the command too.
const MIN_SECRET_LENGTH: usize = 12;

/// Not `Debug`, since it holds the key.
pub struct Api {
    url_variable: String,
    key_variable: String,
    scheme: Scheme,
    authority: Authority,
    /// As typed: empty, or starting with a slash.
    path: String,
    key: String,
    placeholder: String,
    allowed: Allowed,
    client: Client,
}

impl Api {
    /// No error repeats `typed`, where the owner may have put a key by mistake.
    pub fn parse(typed: &str, variable: impl Fn(&str) -> Option<OsString>) -> Result<Self> {
        let parts =
            typed.split_once('=').and_then(|(name, rest)| Some((name, rest.rsplit_once(',')?)));
        let (url_variable, url, key_variable) = parts
            .map(|(name, (url, key))| (name.trim(), url.trim(), key.trim()))
            .filter(|(name, _, key)| is_variable_name(name) && is_variable_name(key))
            .with_context(|| format!("--api takes URL_VAR=URL,KEY_VAR, with the name of the key's variable and not its value — {USAGE}"))?;
        let flag = || format!("cannot use --api {url_variable}");
        let (scheme, authority, path) = parse_url(url).with_context(flag)?;
        let key = read_key(key_variable, variable(key_variable)).with_context(flag)?;
        Ok(Self {
            allowed: Allowed::default(),
            client: Client::new(),
            url_variable: url_variable.into(),
            key_variable: key_variable.into(),
            placeholder: format!("doss-placeholder-for-{key_variable}"),
            scheme,
            authority,
            path,
            key,
        })
    }

    /// Takes a value of `--api-allow`, if it is meant for this API.
    pub fn allow(&mut self, typed: &str) -> Option<Result<()>> {
        let (_, what) =
            typed.split_once('=').filter(|(name, _)| name.trim() == self.url_variable)?;
        Some(self.allowed.add(what).context("cannot use --api-allow"))
    }

    /// What the command is given, if this API is served at `address`.
    pub fn variables(&self, address: SocketAddr) -> [(&str, String); 2] {
        let url = format!("http://{address}{}", self.path);
        [(&self.url_variable, url), (&self.key_variable, self.placeholder.clone())]
    }

    /// The command learns it from `URL_VAR` and from refusals.
    pub fn url(&self) -> String {
        format!("{}://{}{}", self.scheme, self.authority, self.path)
    }

    pub fn refuse_key_in(&self, word: &OsStr) -> Result<()> {
        let decoded = Vec::from_iter(percent_decode(word.as_bytes()));
        let holds_key = |text: &[u8]| memchr::memmem::find(text, self.key.as_bytes()).is_some();
        let has_key = holds_key(word.as_bytes()) || holds_key(&decoded);
        ensure!(
            !has_key || self.key.len() < MIN_SECRET_LENGTH,
            "the key in {} is also in the command, an --env value or an --api URL, where the \
             command could read it — take it out there",
            self.key_variable
        );
        Ok(())
    }
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn is_loopback(authority: &str) -> bool {
    Target::parse(authority, HTTPS_PORT).is_some_and(|it| it.loopback_address().is_some())
}

fn parse_url(url: &str) -> Result<(Scheme, Authority, String)> {
    ensure!(!url.contains(['?', '#']), "its URL may have no query or fragment");
    let uri = url.parse::<Uri>().ok();
    let parts = uri.as_ref().and_then(|uri| Some((uri.scheme()?, uri.authority()?, uri.path())));
    let (scheme, authority, path) = parts
        .filter(|(scheme, ..)| [Scheme::HTTPS, Scheme::HTTP].contains(scheme))
        .with_context(|| format!("its URL must be valid and start with https:// — {USAGE}"))?;
    ensure!(
        Target::parse(authority.as_str(), HTTPS_PORT).is_some(),
        "its URL must have a valid host and port, and no user or password"
    );
    ensure!(
        *scheme == Scheme::HTTPS || is_loopback(authority.as_str()),
        "plain HTTP would show the key to the network, so it is only for loopback — use https://"
    );
    // `Uri` reports a missing path as `/`, and clients append to the variable as it is.
    let path = if url.ends_with(path) { path } else { "" };
    Ok((scheme.clone(), authority.clone(), path.into()))
}

fn read_key(name: &str, value: Option<OsString>) -> Result<String> {
    // Some keys are valid names, but none is all in capitals.
    let name =
        if name == name.to_uppercase() { name } else { "the variable named after the comma" };
    let value = value.unwrap_or_default();
    let key = value.as_bytes().trim_ascii();
    ensure!(!key.is_empty(), "{name} is empty or not set — export the key in it");
    ensure!(
        key.iter().all(|byte| matches!(byte, b' '..=b'~')),
        "{name} holds a line break or another character that no key has"
    );
    Ok(String::from_utf8_lossy(key).into_owned())
}

#[cfg(test)]
mod tests;

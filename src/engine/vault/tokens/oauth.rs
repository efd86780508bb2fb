//! A token that a client gets by OAuth.
//!
//! The owner's invitation makes the token's file, and fixes its id and its requester for good. The
//! invitation's code is exchanged for an authorization code, and that for an access token and a
//! refresh token. Each step replaces the secret before it, so nothing works twice.

use std::time::{Duration, Instant};

use anyhow::Result;
use doss_gate::requester::Requester;
use doss_gate::text::sha256_hex;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Holder, PREFIX, SECRET_BYTES, Token, Tokens, id_of};

const ACCESS_LIFE: Duration = Duration::from_secs(3600);
const AUTHORIZATION_LIFE: Duration = Duration::from_secs(300);
/// When an access token lapses, each call that a client has under way may refresh it, as the
/// TypeScript SDK's do. For this long they all get one answer, and are not taken for a thief.
const RENEWAL_LIFE: Duration = Duration::from_secs(10);
/// Some clients refresh this many seconds ahead.
const RENEWAL_LEAD: i64 = 300;
/// Crockford's base 32, in which no two characters look alike. Twelve of them are 60 bits.
const ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const CODE_LENGTH: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Client {
    pub id: String,
    /// As the client gives it.
    pub name: String,
    pub redirect_uri: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OAuth {
    /// When the invitation's code, the authorization code or the access token stops working, in
    /// seconds since 1970.
    lapses_at: i64,
    /// How many secrets were spent.
    #[serde(default)]
    pub(super) step: u64,
    authorization: Option<Authorization>,
    refresh: Option<Refresh>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Authorization {
    client: Client,
    /// PKCE's.
    challenge: String,
    code_sha256: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Refresh {
    sha256: String,
    /// Of the start that all refresh tokens of one connection share, by which a spent one is known.
    family_sha256: String,
}

#[derive(Clone)]
pub struct Issued {
    pub access_token: String,
    pub refresh_token: String,
    /// Seconds, for the access token.
    pub expires_in: i64,
}

/// The refresh of an access token whose time was up. It is kept only in memory.
pub(super) struct Renewal {
    at: Instant,
    client_id: String,
    /// Of the refresh token that was spent, and of the new one.
    sha256: [String; 2],
    issued: Issued,
}

impl OAuth {
    fn has_lapsed(&self) -> bool {
        self.lapses_at <= Timestamp::now().as_second()
    }

    pub(super) fn gives_access(&self) -> bool {
        self.refresh.is_some() && !self.has_lapsed()
    }

    /// Whether no client connected in time.
    pub(super) fn is_abandoned(&self) -> bool {
        self.refresh.is_none() && self.has_lapsed()
    }
}

impl Token {
    /// Whether it waits for a client to connect.
    pub fn is_invitation(&self) -> bool {
        self.oauth.as_ref().is_some_and(|oauth| oauth.refresh.is_none())
    }

    pub fn client(&self) -> Option<&Client> {
        Some(&self.oauth.as_ref()?.authorization.as_ref()?.client)
    }
}

impl Tokens {
    /// Returns the token's id and the invitation's code, which works once and until `lapses_at`.
    pub fn invite(
        &self,
        requester: Requester,
        lapses_at: Timestamp,
        expiry: Option<Timestamp>,
    ) -> Result<(String, String)> {
        let mut random = [0; CODE_LENGTH];
        getrandom::fill(&mut random)?;
        let code =
            String::from_iter(random.map(|byte| char::from(ALPHABET[usize::from(byte % 32)])));
        let oauth =
            OAuth { lapses_at: lapses_at.as_second(), step: 0, authorization: None, refresh: None };
        let token = Token::new(&code, Holder::Requester(requester), expiry);
        self.write(&Token { oauth: Some(oauth), ..token.clone() })?;
        Ok((token.id, format!("{}-{}-{}", &code[..4], &code[4..8], &code[8..])))
    }

    /// Spends an invitation, and returns the authorization code. `None` if `typed` is not its code.
    pub fn authorize(
        &self,
        typed: &str,
        client: Client,
        challenge: &str,
    ) -> Result<Option<String>> {
        let code = as_printed(typed);
        let is_invited = |token: &Token, oauth: &OAuth| {
            token.sha256 == sha256_hex(&code) && oauth.authorization.is_none()
        };
        self.advance(&code, is_invited, |token, oauth| {
            let code = new_secret(&token.id, "")?;
            let (challenge, code_sha256) = (challenge.into(), sha256_hex(&code));
            oauth.authorization = Some(Authorization { client, challenge, code_sha256 });
            oauth.lapses_at = Timestamp::now().as_second() + AUTHORIZATION_LIFE.as_secs() as i64;
            Ok(Some(code))
        })
    }

    /// Spends an authorization code. `None` unless all else is as it was when that was given.
    pub fn exchange(
        &self,
        code: &str,
        client_id: &str,
        redirect_uri: Option<&str>,
        challenge: &str,
    ) -> Result<Option<Issued>> {
        let is_authorized = |_: &Token, oauth: &OAuth| {
            oauth.authorization.as_ref().is_some_and(|given| {
                given.code_sha256 == sha256_hex(code)
                    && given.challenge == challenge
                    && given.client.id == client_id
                    && redirect_uri.is_none_or(|uri| uri == given.client.redirect_uri)
            })
        };
        self.advance(code, is_authorized, |token, oauth| match oauth.refresh {
            Some(_) => Ok(None),
            None => issue(token, oauth, &crate::random::hex(SECRET_BYTES / 2)?).map(Some),
        })
    }

    /// Spends a refresh token.
    pub fn refresh(&self, secret: &str, client_id: &str) -> Result<Option<Issued>> {
        let mut renewals = self.renewals.lock();
        renewals.retain(|renewal| renewal.at.elapsed() < RENEWAL_LIFE);
        let is_same =
            |it: &&Renewal| it.client_id == client_id && it.sha256.contains(&sha256_hex(secret));
        if let Some(Renewal { issued, .. }) = renewals.iter().find(is_same)
            && self.accept(&issued.access_token).is_some()
        {
            return Ok(Some(issued.clone()));
        }
        let Some((issued, was_due)) = self.rotate(secret, client_id)? else { return Ok(None) };
        if was_due {
            let sha256 = [secret, &issued.refresh_token].map(sha256_hex);
            let (at, client_id) = (Instant::now(), client_id.into());
            renewals.push(Renewal { at, client_id, sha256, issued: issued.clone() });
        }
        Ok(Some(issued))
    }

    /// Also returns whether the old access token's time was up.
    fn rotate(&self, secret: &str, client_id: &str) -> Result<Option<(Issued, bool)>> {
        let family = secret.rsplit('_').next().and_then(|digits| digits.get(..SECRET_BYTES));
        let family = family.unwrap_or_default();
        let is_of_family = |token: &Token, oauth: &OAuth| {
            oauth.refresh.as_ref().is_some_and(|it| it.family_sha256 == sha256_hex(family))
                && token.client().is_some_and(|client| client.id == client_id)
        };
        self.advance(secret, is_of_family, |token, oauth| {
            let is_newest =
                oauth.refresh.as_ref().is_some_and(|it| it.sha256 == sha256_hex(secret));
            let was_due = oauth.lapses_at <= Timestamp::now().as_second() + RENEWAL_LEAD;
            is_newest.then(|| Ok((issue(token, oauth, family)?, was_due))).transpose()
        })
    }

    /// Takes one step with the token that `secret` is for, if that `is_genuine`. The step gives
    /// `None` for a genuine secret that was spent. Two parties then hold it, and the token ends.
    fn advance<T>(
        &self,
        secret: &str,
        is_genuine: impl Fn(&Token, &OAuth) -> bool,
        step: impl FnOnce(&mut Token, &mut OAuth) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let find = || {
            let token = self.live(&id_of(secret))?;
            let oauth = token.oauth.clone().filter(|oauth| is_genuine(&token, oauth))?;
            Some((token, oauth))
        };
        // A stranger's guess costs one look, and takes no lock.
        if find().is_none() {
            return Ok(None);
        }
        let _lock = self.lock()?;
        let Some((mut token, mut oauth)) = find() else { return Ok(None) };
        let Some(outcome) = step(&mut token, &mut oauth)? else {
            self.end(&token.id)?;
            log::warn!(
                "token {} is revoked: a secret of its connection was used twice, so it may be \
                 stolen — `doss token invite` lets its requester connect again",
                token.id
            );
            return Ok(None);
        };
        oauth.step += 1;
        token.oauth = Some(oauth);
        self.write(&token)?;
        self.mark(&token.id, token.step());
        Ok(Some(outcome))
    }
}

fn issue(token: &mut Token, oauth: &mut OAuth, family: &str) -> Result<Issued> {
    let (access_token, refresh_token) =
        (new_secret(&token.id, "")?, new_secret(&token.id, family)?);
    let now = Timestamp::now().as_second();
    let left = token.expires_at.map_or(i64::MAX, |expiry| expiry.as_second() - now + 1);
    let expires_in = left.min(ACCESS_LIFE.as_secs() as i64);
    token.sha256 = sha256_hex(&access_token);
    oauth.lapses_at = now + expires_in;
    let (sha256, family_sha256) = (sha256_hex(&refresh_token), sha256_hex(family));
    oauth.refresh = Some(Refresh { sha256, family_sha256 });
    Ok(Issued { access_token, refresh_token, expires_in })
}

/// It names its token, whose id stays while its secrets change.
fn new_secret(id: &str, start: &str) -> Result<String> {
    Ok(format!("{PREFIX}{id}_{start}{}", crate::random::hex(SECRET_BYTES - start.len() / 2)?))
}

/// An invitation's code without what people and their keyboards do to it.
pub(super) fn as_printed(typed: &str) -> String {
    let letters = typed.chars().filter(char::is_ascii_alphanumeric);
    String::from_iter(letters.map(|letter| match letter.to_ascii_uppercase() {
        'O' => '0',
        'I' | 'L' => '1',
        other => other,
    }))
}

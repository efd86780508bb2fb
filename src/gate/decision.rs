//! The one place that decides what a requester receives: by the rules, the fact and its holds.

use std::fmt;
use std::sync::Arc;

use crate::catalog::Catalog;
use crate::diagnostic::{Code, Diagnostic};
use crate::fact::{Fact, Fingerprint, Summary};
use crate::holds::Holds;
use crate::names;
use crate::policy::Level;
pub use crate::rulings::{Gate, Ruling};
use crate::topic::Topic;

/// What a requester would get of one fact, short of the text itself. Only the gate makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Offer {
    level: Level,
    fingerprint: Fingerprint,
    is_attachment: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Served(Offer),
    Denied,
    Suggested,
    /// It has no body, comments aside.
    Empty,
    /// Its tags leave this reader nothing of it.
    Tagged,
    MissingRough,
    Withheld(Code),
}

/// Text or an attachment that has passed the gate.
#[derive(Clone)]
pub struct Disclosed {
    offer: Offer,
    /// Empty for an attachment.
    text: Arc<str>,
    bytes: Arc<[u8]>,
}

impl Gate<'_> {
    /// Whether a reader may go on reading `old`, which they were served before the fact or the
    /// policy changed. An edit alone does not stop them. `current` is the fact, if it has a tag.
    pub fn still_allows(&self, old: &str, current: Option<&Fact>) -> bool {
        let options = &self.policy().reading;
        let has_nothing_to_cut = Fact::parse("", old.as_bytes(), options).is_ok_and(|old| {
            old.summary.tags().all(|tag| self.allows(tag))
                && (options.shows_comments || !old.has_comments())
        });
        has_nothing_to_cut
            && !current.is_some_and(|it| it.now_keeps_back(old, |tag| self.allows(tag)))
    }

    /// The level that the file is granted at, or the verdict if that needs no look inside it.
    pub fn judge_name<T>(&self, facts: &Catalog<T>, path: &str) -> Result<Level, Verdict> {
        let topic = Topic::of_file(path);
        let level = match names::is_attachment(path) {
            true => self.schedule_of(facts, path).level_at(self.now()),
            false => self.level(&topic),
        };
        match level {
            Level::No => Err(Verdict::Denied),
            level => clash("self", facts, path, &topic)
                .map_or(Ok(level), |problem| Err(Verdict::Withheld(problem.code))),
        }
    }

    /// Judges the file at `path` in `self/`. `read` is called only if the file is granted, and
    /// gives its summary and its holds, or the code of its error.
    pub fn judge<T, E>(
        &self,
        facts: &Catalog<T>,
        path: &str,
        read: impl FnOnce() -> Result<Result<(Summary, Holds), Code>, E>,
    ) -> Result<Verdict, E> {
        let level = match self.judge_name(facts, path) {
            Ok(level) => level,
            Err(verdict) => return Ok(verdict),
        };
        Ok(match read()? {
            Err(code) => Verdict::Withheld(code),
            Ok((summary, holds)) => {
                match self.judge_text(&summary, level, names::is_attachment(path)) {
                    Verdict::Served(_) if holds.stopping(self, level).is_some() => {
                        Verdict::Withheld(Code::WarnHeld)
                    }
                    // A view names the facts that lack a rough value, and the name may be what is hidden.
                    Verdict::MissingRough if holds.stopping(self, Level::Full).is_some() => {
                        Verdict::Denied
                    }
                    verdict => verdict,
                }
            }
        })
    }

    /// Whether a grant would serve anything of a fact with this summary.
    pub fn leaves_any_of(&self, summary: &Summary) -> bool {
        self.judge_text(summary, Level::Full, false).offer().is_some()
    }

    /// Tags come before the rough value, since a view names the facts that lack one.
    fn judge_text(&self, summary: &Summary, level: Level, is_attachment: bool) -> Verdict {
        let offer = |fingerprint| Verdict::Served(Offer { level, fingerprint, is_attachment });
        match summary.body_for(|tag| self.allows(tag)) {
            _ if summary.is_suggested() => Verdict::Suggested,
            _ if summary.is_empty() => Verdict::Empty,
            None => Verdict::Tagged,
            Some(body) if level == Level::Full => offer(body),
            Some(_) => summary.fingerprint(level).map_or(Verdict::MissingRough, offer),
        }
    }
}

impl Offer {
    pub fn level(self) -> Level {
        self.level
    }

    pub fn fingerprint(self) -> Fingerprint {
        self.fingerprint
    }

    pub fn is_attachment(self) -> bool {
        self.is_attachment
    }

    fn with_text(self, text: &str) -> Option<Disclosed> {
        let text = Arc::<str>::from(text);
        (!self.is_attachment).then(|| Disclosed { offer: self, bytes: text.clone().into(), text })
    }

    /// The offered text, if `fact` is still the version that was judged.
    pub fn redeem(self, fact: &Fact) -> Option<Disclosed> {
        let text = fact
            .text_with(self.level, self.fingerprint)
            .filter(|_| !fact.summary.is_suggested())?;
        self.with_text(&text)
    }
}

/// The offered text, if `file` ends with it, as most do with their body. This needs no parsing.
/// It is no method, since a front end has offers and could test guesses with it.
pub fn redeem_from_end(offer: Offer, file: &[u8]) -> Option<Disclosed> {
    let end = &file[file.len().checked_sub(offer.fingerprint.len as usize)?..];
    match offer.is_attachment {
        _ if Fingerprint::of(end) != offer.fingerprint => None,
        true => Some(Disclosed { offer, text: "".into(), bytes: end.into() }),
        false => offer.with_text(str::from_utf8(end).ok()?),
    }
}

impl Verdict {
    pub fn offer(self) -> Option<Offer> {
        if let Self::Served(offer) = self { Some(offer) } else { None }
    }
}

impl Disclosed {
    pub fn offer(&self) -> Offer {
        self.offer
    }

    pub fn text(&self) -> &Arc<str> {
        &self.text
    }

    /// Of the text, or of the attachment.
    pub fn bytes(&self) -> &Arc<[u8]> {
        &self.bytes
    }
}

impl fmt::Debug for Disclosed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Disclosed({})", self.offer.level)
    }
}

/// Why the file at `path` in `area` is withheld from everyone for its name alone.
pub fn clash<T>(area: &str, files: &Catalog<T>, path: &str, topic: &Topic) -> Option<Diagnostic> {
    let message = format!("{area}/{} has the same topic", files.twin(path, topic)?);
    Some(Diagnostic::new(format!("{area}/{path}"), Code::Case, message).hint("join or rename them"))
}

#[cfg(test)]
mod tests;

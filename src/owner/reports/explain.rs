//! Why a requester gets a fact or not.

use std::fmt;

use doss_engine::view;
use doss_gate::decision::{Gate, Ruling, Verdict};
use doss_gate::diagnostic::Code;
use doss_gate::names;
use doss_gate::policy::Level;
use doss_gate::topic::Topic;
use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::VaultState;
use super::pieces::TagRuling;

/// What one gate makes of one fact.
#[derive(Clone, Serialize)]
pub struct Explanation<'s> {
    /// What the policy grants, which may be more than is served.
    pub level: Level,
    pub served: bool,
    /// The rule that decides, if there is one.
    #[serde(flatten, serialize_with = "group_and_rule")]
    pub ruling: Option<Ruling<'s>>,
    pub reason: Reason,
    /// When that level ends.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "view::instant")]
    pub until: Option<Timestamp>,
    /// The `no` rules of other groups that this grant beats.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "groups_and_rules")]
    pub overrides: Vec<Ruling<'s>>,
    /// The restricted tags of a fact that is granted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<TagRuling>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Granted,
    Denied,
    Never,
    Lapsed,
    NoRule,
    Suggested,
    /// By a key such as `private: true`.
    HidesItself,
    Empty,
    Tagged,
    /// An attachment that no rule names.
    Unnamed,
    MissingRough,
    Withheld(Code),
    /// It was held, and no longer waits.
    Rejected,
    Sealed,
}

impl VaultState {
    pub fn explain<'s>(&self, gate: &Gate<'s>, topic: &Topic) -> Explanation<'s> {
        let (level, now) = (gate.level(topic), gate.now());
        let until = gate.schedule(topic).ends(now).next();
        // In a room, the rules to name are those of the listener who has least, for least long.
        let holds_least = |it: &Gate| {
            (it.level(topic), it.schedule(topic).ends(now).next().unwrap_or(Timestamp::MAX))
        };
        let listener = gate.listeners().min_by_key(holds_least);
        let listener = listener.as_ref().unwrap_or(gate);
        let ruling = listener.ruling(topic);
        let verdict = self.facts.get(topic).map(|path| self.survey.verdict(gate, path));
        let reason = match (verdict, ruling) {
            _ if !self.seal.is_empty() => Reason::Sealed,
            (Some(Verdict::Served(_)), _) => Reason::Granted,
            (Some(Verdict::Suggested), _) if self.hides_itself(topic) => Reason::HidesItself,
            (Some(Verdict::Suggested), _) => Reason::Suggested,
            (Some(Verdict::Empty), _) => Reason::Empty,
            (Some(Verdict::Tagged), _) => Reason::Tagged,
            (Some(Verdict::MissingRough), _) => Reason::MissingRough,
            (Some(Verdict::Withheld(Code::WarnHeld)), _) if !self.waits(gate, topic) => {
                Reason::Rejected
            }
            (Some(Verdict::Withheld(code)), _) => Reason::Withheld(code),
            (Some(Verdict::Denied), _) if level > Level::No && self.is_attachment(topic) => {
                Reason::Unnamed
            }
            (_, Some(by)) if by.is_never() => Reason::Never,
            (_, Some(by)) if by.has_lapsed(now) => Reason::Lapsed,
            (_, Some(_)) => Reason::Denied,
            (_, None) => Reason::NoRule,
        };
        let is_beaten = |other: &Ruling| other.rule.terms.level() == Level::No && level > Level::No;
        let overrides = listener.rulings(topic).filter(is_beaten).collect();
        let by_tags =
            reason == Reason::Tagged || (reason == Reason::Granted && level == Level::Full);
        let tags = if by_tags { self.tag_rulings(gate, topic) } else { Vec::new() };
        Explanation {
            level,
            served: reason == Reason::Granted,
            ruling,
            reason,
            until,
            overrides,
            tags,
        }
    }

    fn is_attachment(&self, topic: &Topic) -> bool {
        self.facts.get(topic).is_some_and(|path| names::is_attachment(path))
    }

    fn waits(&self, gate: &Gate, topic: &Topic) -> bool {
        self.reading(topic).is_none_or(|it| it.waiting.stopping(gate, gate.level(topic)).is_some())
    }

    fn hides_itself(&self, topic: &Topic) -> bool {
        self.reading(topic).is_some_and(|reading| reading.hides_itself)
    }
}

impl Explanation<'_> {
    pub fn served_level(&self) -> Level {
        if self.served { self.level } else { Level::No }
    }

    /// The policy grants the fact, and something else keeps it back.
    pub fn is_held_back(&self) -> bool {
        self.level > Level::No && !self.served
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Granted => "granted",
            Self::Denied => "denied",
            Self::Never => "never",
            Self::Lapsed => "lapsed",
            Self::NoRule => "no rule",
            Self::Suggested => "suggested",
            Self::HidesItself => "hides itself",
            Self::Empty => "empty",
            Self::Tagged => "tagged",
            Self::Unnamed => "attachment",
            Self::MissingRough => "missing rough",
            Self::Withheld(code) => return write!(f, "withheld: {code}"),
            Self::Rejected => "rejected in review, until a `doss grant` names it",
            Self::Sealed => "sealed",
        })
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Scripts know both kinds of hidden fact by one word, and both kinds of held one.
        serializer.collect_str(match self {
            Self::HidesItself => &Self::Suggested,
            Self::Rejected => &Self::Withheld(Code::WarnHeld),
            _ => self,
        })
    }
}

#[derive(Serialize)]
struct RuleName<'s> {
    group: Option<&'s str>,
    rule: Option<&'s Topic>,
}

impl<'s> From<Option<Ruling<'s>>> for RuleName<'s> {
    fn from(ruling: Option<Ruling<'s>>) -> Self {
        Self { group: ruling.map(|by| &*by.group.name), rule: ruling.map(|by| by.topic) }
    }
}

fn group_and_rule<S: Serializer>(ruling: &Option<Ruling>, out: S) -> Result<S::Ok, S::Error> {
    RuleName::from(*ruling).serialize(out)
}

fn groups_and_rules<S: Serializer>(rulings: &[Ruling], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(rulings.iter().map(|&ruling| RuleName::from(Some(ruling))))
}

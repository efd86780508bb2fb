//! One entry of a group's list: an id, a pattern of ids, another group, or `anyone`.

use std::fmt;
use std::str::FromStr;

use crate::names;
use crate::requester::Requester;

pub const ANYONE: &str = "anyone";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Member {
    Id(Requester),
    Matching(Pattern),
    Group(String),
    Anyone,
}

/// `any platform:pre*post`: the ids that start with `platform:pre` and end with `post`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pattern {
    /// With the platform and its colon.
    pub prefix: String,
    pub suffix: String,
}

impl Member {
    pub fn id(&self) -> Option<&Requester> {
        if let Self::Id(id) = self { Some(id) } else { None }
    }
}

impl Pattern {
    pub fn matches(&self, requester: &Requester) -> bool {
        let rest = requester.as_str().strip_prefix(&self.prefix);
        rest.is_some_and(|rest| rest.ends_with(&self.suffix))
    }

    fn parse(typed: &str) -> Result<Self, &'static str> {
        match typed.split_once('*') {
            None => Err("it has no `*`; for one id, leave out `any`"),
            Some((_, suffix)) if suffix.contains('*') => Err("it may hold only one `*`"),
            Some((prefix, _)) if !prefix.contains(':') => {
                Err("the platform takes no `*`; for everyone, write `anyone`")
            }
            Some(_) if typed.parse::<Requester>().is_err() => Err(
                "write any platform:pattern, as in any email:*@acme.example, with the platform in \
                 lower case and no space or `/`",
            ),
            Some((prefix, suffix)) => Ok(Self { prefix: prefix.into(), suffix: suffix.into() }),
        }
    }
}

impl FromStr for Member {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        match typed.split_once(char::is_whitespace) {
            Some((any, pattern)) if any.eq_ignore_ascii_case("any") => {
                Pattern::parse(pattern.trim_start())
                    .map(Self::Matching)
                    .map_err(|why| format!("`{typed}` is not a pattern — {why}"))
            }
            _ if typed.eq_ignore_ascii_case(ANYONE) => Ok(Self::Anyone),
            _ if names::is_plain(&typed.to_ascii_lowercase()) => Ok(Self::Group(typed.into())),
            _ => typed.parse().map(Self::Id).map_err(|error| error.to_string()),
        }
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Matching(Pattern { prefix, suffix }) => write!(f, "any {prefix}*{suffix}"),
            Self::Group(name) => f.write_str(name),
            Self::Anyone => f.write_str(ANYONE),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_the_whole_id_exactly_as_typed() {
        let matches =
            |pattern, id: &str| Pattern::parse(pattern).unwrap().matches(&id.parse().unwrap());
        assert!(matches("email:*@acme.example", "email:jo@acme.example"));
        assert!(matches("k:ab*bc", "k:abbc"));
        for id in ["email:jo@acme.example.org", "email:jo@ACME.example", "gmail:jo@acme.example"] {
            assert!(!matches("email:*@acme.example", id), "{id}");
        }
        assert!(!matches("k:ab*bc", "k:abc"));
    }

    #[test]
    fn a_pattern_needs_one_star_after_its_platform() {
        for typed in ["any k:p", "any k:*a*", "any *", "any k*:p", "any K:*", "any k:* x", "any "] {
            assert!(typed.parse::<Member>().is_err(), "{typed}");
        }
        assert_eq!("ANY  k:*".parse::<Member>().unwrap().to_string(), "any k:*");
        assert!(matches!("k:*".parse(), Ok(Member::Id(_))));
    }
}

//! Which hosts `--allow-host` lets through. Pure: nothing here resolves or connects.

use anyhow::{Context, Result};
use doss_gate::text::printable;

use crate::net::address::{HTTPS_PORT, Target};

#[derive(Debug)]
pub enum HostRule {
    Exactly(Target),
    /// Every name that ends in this suffix, which starts with a dot.
    Subdomains(String, u16),
}

impl HostRule {
    pub fn parse(typed: &str) -> Result<Self> {
        let domain = typed.strip_prefix("*.");
        let rule = match (domain, Target::parse(domain.unwrap_or(typed), HTTPS_PORT)) {
            (None, target) => target.map(Self::Exactly),
            (Some(_), Some(Target::Name(name, port))) => {
                Some(Self::Subdomains(format!(".{name}"), port))
            }
            (Some(_), _) => None,
        };
        rule.with_context(|| {
            format!(
                "--allow-host `{}` is not a host — give one in ASCII, with no scheme or path, as in \
                 example.org, '*.example.org' or example.org:8443",
                printable(typed)
            )
        })
    }

    pub fn allows(&self, target: &Target) -> bool {
        match (self, target) {
            (Self::Exactly(allowed), _) => allowed == target,
            (Self::Subdomains(suffix, allowed), Target::Name(name, port)) => {
                allowed == port && name.ends_with(suffix)
            }
            (Self::Subdomains(..), Target::Address(_)) => false,
        }
    }

    /// The host, if the rule names this machine's loopback.
    pub fn loopback(&self) -> Option<&Target> {
        match self {
            Self::Exactly(target) => target.loopback_address().map(|_| target),
            Self::Subdomains(..) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_allows_its_host_and_port_in_any_spelling_and_nothing_else() {
        for (rule, allowed, refused) in [
            ("Example.org", "example.org:443 EXAMPLE.ORG.:443", "example.org:80 a.example.org:443"),
            ("example.org.:8443", "example.org:8443", "example.org:443"),
            (
                "*.example.org",
                "a.example.org:443 a.b.example.org:443",
                "example.org:443 badexample.org:443 a.example.org.test:443 a.example.org:22",
            ),
            ("192.0.2.1", "192.0.2.1:443 [::ffff:192.0.2.1]:443", "192.0.2.1:80 192.0.2.10:443"),
            ("2001:db8::1", "[2001:db8:0::1]:443", "[2001:db8::1]:1"),
            ("[2001:db8::1]:80", "[2001:db8::1]:80", "[2001:db8::1]"),
        ] {
            let rule = HostRule::parse(rule).unwrap();
            let allows = |target| rule.allows(&Target::parse(target, HTTPS_PORT).unwrap());
            assert!(allowed.split(' ').all(allows), "{rule:?}");
            assert!(!refused.split(' ').any(allows), "{rule:?}");
        }
    }

    #[test]
    fn what_is_not_a_host_is_refused() {
        let long = "a.".repeat(127) + "org";
        let typed = "* *. *.*.org a*.org *.192.0.2.1 .org a..org https://a.org a.org/x a.org: a.org:0 \
            a.org:65536 a.org:+1 me@a.org a.org,b.org 127.1 0x7f000001 2130706433 [a.org] bücher.de";
        for typed in typed.split(' ').chain(["", &long]) {
            assert!(HostRule::parse(typed).is_err(), "{typed}");
        }
    }
}

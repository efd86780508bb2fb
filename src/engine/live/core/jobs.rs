//! Slow work, which the core hands out so that it can be done without the lock.

use std::sync::Arc;

use doss_gate::policy::Policy;
use jiff::Timestamp;

use super::Pending;
use super::facts::Summarized;
use crate::vault::holds::Evidence;
use crate::vault::rules;
use crate::vault::status::{Files, ParsedPolicy};

/// A policy up to this size parses in about a millisecond, and so is parsed under the lock.
const SMALL_POLICY: usize = 16 << 10;

pub enum Job {
    ParsePolicy(Arc<[u8]>),
    /// Pass each fact's read to [`Summarized::if_at_rest`].
    Load {
        evidence: Evidence,
        policy: Arc<Policy>,
        now: Timestamp,
        paths: Vec<Box<str>>,
    },
}

pub enum Done {
    Parsed(Arc<[u8]>, ParsedPolicy),
    Loaded(Vec<(Box<str>, Option<Summarized>)>),
}

/// Parses each version of the policy once.
#[derive(Default)]
pub struct PolicyCache {
    parsed: Option<(Arc<[u8]>, ParsedPolicy)>,
    /// A large policy that a question is waiting for.
    wanted: Option<Arc<[u8]>>,
}

impl PolicyCache {
    pub fn parse(
        &mut self,
        read: &rules::Loaded,
        files: &mut impl Files,
    ) -> Result<ParsedPolicy, Pending> {
        let Ok(contents) = read else { return Ok(files.parse_policy(read)) };
        match &self.parsed {
            Some((bytes, policy)) if **bytes == *contents.bytes => Ok(policy.clone()),
            _ if contents.bytes.len() > SMALL_POLICY => {
                self.wanted = Some(contents.bytes[..].into());
                Err(Pending::Work)
            }
            _ => {
                let policy = files.parse_policy(read);
                self.parsed = Some((contents.bytes[..].into(), policy.clone()));
                Ok(policy)
            }
        }
    }

    pub fn has_job(&self) -> bool {
        self.wanted.is_some()
    }

    pub fn take_job(&mut self) -> Option<Job> {
        self.wanted.take().map(Job::ParsePolicy)
    }

    pub fn finish(&mut self, bytes: Arc<[u8]>, policy: ParsedPolicy) {
        self.wanted.take_if(|wanted| *wanted == bytes);
        self.parsed = Some((bytes, policy));
    }
}

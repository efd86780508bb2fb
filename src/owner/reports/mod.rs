//! The owner's reports on who gets what. They ask the gate and record nothing. Only `history`
//! and `cuts` hold a fact's text.

pub mod activity;
mod classes;
mod commit;
pub mod cuts;
pub mod diff;
pub mod explain;
pub mod filter;
pub mod history;
pub mod lines;
pub mod pieces;
pub mod reads;
mod served;
pub mod shares;
pub mod tags;
mod tally;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use doss_engine::vault::held_facts::{self, Held};
use doss_engine::vault::lint::exposure::Exposure;
use doss_engine::vault::lint::suggest;
use doss_engine::vault::survey::{Reading, Survey};
use doss_engine::vault::{FACTS, Sealed, Vault, check, rules, status};
use doss_gate::decision::Gate;
use doss_gate::diagnostic::Diagnostic;
use doss_gate::policy::terms::{Schedule, Terms};
use doss_gate::policy::{self, Level, Policy, access};
use doss_gate::topic::Topic;
use doss_gate::{names, text};
use jiff::Timestamp;

/// One state of a vault: as it stands, as it was committed, or under a draft policy.
#[derive(Default)]
pub struct VaultState {
    /// Empty if it cannot be read, and then the vault is sealed.
    pub policy: Arc<Policy>,
    survey: Arc<Survey>,
    /// The path in `self/` of each topic's file.
    facts: Arc<BTreeMap<Topic, Box<str>>>,
    /// The topic here of each fact that `doss mv` has renamed since, by its new one.
    renamed: BTreeMap<Topic, Topic>,
    /// Why nothing is served, if so.
    pub seal: Vec<Diagnostic>,
    /// Causes that were left out of `seal`, because they pass when git has finished.
    pub passing: Vec<Diagnostic>,
}

impl VaultState {
    fn new(policy: status::ParsedPolicy, survey: Survey, mut seal: Vec<Diagnostic>) -> Self {
        let policy = policy.map_err(|problems| seal.extend(problems)).unwrap_or_default();
        seal.sort();
        seal.dedup();
        let mut facts = BTreeMap::new();
        for (path, _) in survey.files.iter() {
            let known = facts.entry(Topic::of_file(path)).or_insert_with(|| path.into());
            // A stray file named `hours` must not stand for `hours.md`.
            if names::strip_markdown_extension(path).is_some() {
                *known = path.into();
            }
        }
        Self { policy, survey: survey.into(), facts: facts.into(), seal, ..Self::default() }
    }

    /// The same facts as they would be served now under `policy`, with no seal.
    pub fn unsealed_under(&self, vault: &Vault, policy: Policy) -> Result<Self> {
        let survey = match policy.reading == self.policy.reading {
            true => self.survey.clone(),
            false => Survey::of_area(vault, &vault.root()?, FACTS, Some(&policy)).into(),
        };
        let facts = self.facts.clone();
        Ok(Self { policy: policy.into(), survey, facts, ..Self::default() })
    }

    /// What a fact of a later state was called in this one.
    fn former<'s>(&'s self, topic: &'s Topic) -> &'s Topic {
        self.renamed.get(topic).unwrap_or(topic)
    }

    /// The facts that wait for the owner's decision.
    pub fn held(&self, now: Timestamp) -> Vec<Held> {
        held_facts::list(&self.survey, &self.policy, now)
    }

    /// Whether a fact lies at or under `topic`.
    pub fn covers(&self, topic: &Topic) -> bool {
        self.survey.files.covers(topic)
    }

    /// What `doss check` says of the policy, and of the facts under it.
    pub fn problems(&self, now: Timestamp) -> Vec<Diagnostic> {
        check::of_policy(&Exposure::new(&self.policy, now), &self.survey.files, |_| false)
    }

    /// With each fact as it is on disk, finished or not, since a commit would take it so.
    pub fn working(vault: &Vault) -> Result<Self> {
        let root = vault.root()?;
        // The status has seen a whole policy. A read of our own may get half of a save.
        let (policy, seal) = match status::current(vault) {
            Ok(rules) => (Ok(rules.policy.clone()), Vec::new()),
            Err(causes) => (rules::policy(&root).map(Arc::new), causes),
        };
        let survey = Survey::of_area(vault, &root, FACTS, policy.as_deref().ok());
        Ok(Self::new(policy, survey, seal))
    }

    /// The working vault as a view has it: a fact that is being written is withheld.
    pub fn served_now(vault: &Vault) -> Result<Self> {
        let mut state = Self::working(vault)?;
        let survey = Arc::get_mut(&mut state.survey).expect("a new state shares nothing");
        survey.withhold_unfinished(&vault.root()?);
        Ok(state)
    }

    /// The working vault as it would be with `draft` saved as its policy.
    pub fn drafted(vault: &Vault, draft: Policy) -> Result<Self> {
        let root = vault.root()?;
        let mut seal = status::seal(vault);
        seal.retain(|cause| ![policy::PATH, access::PATH].contains(&&*cause.path));
        let access = rules::parse_access(&rules::read(&root, access::PATH), &draft, vault.path());
        seal.extend(access.err().into_iter().flatten());
        let survey = Survey::of_area(vault, &root, FACTS, Some(&draft));
        Ok(Self::new(Ok(draft.into()), survey, seal))
    }

    /// Fails with the causes if this state serves nothing.
    pub fn require_open(self) -> Result<(), Sealed> {
        if self.seal.is_empty() { Ok(()) } else { Err(Sealed(self.seal)) }
    }

    pub fn reading(&self, topic: &Topic) -> Option<&Reading> {
        self.survey.files.get(self.facts.get(topic)?)
    }

    /// The levels at which `gate` really serves `topic`, from the gate's instant on.
    fn served(&self, gate: &Gate, topic: &Topic) -> Schedule {
        let Some(path) = self.facts.get(topic).filter(|_| self.seal.is_empty()) else {
            return Schedule::NOTHING;
        };
        let level = |gate: &Gate| {
            let verdict = self.survey.verdict(gate, path);
            verdict.offer().map_or(Level::No, |offer| offer.level())
        };
        let (mut served, mut current) = (Schedule::NOTHING, level(gate));
        for end in gate.schedule_of(&self.survey.files, path).ends(gate.now()) {
            served = served.higher(Terms::Until(current, end).schedule());
            current = level(&gate.later(end));
        }
        served.higher(Terms::Always(current).schedule())
    }

    /// The topics of the facts at or under `scope`, or of all, each folder's together.
    pub fn topics(&self, scope: Option<&Topic>) -> Vec<&Topic> {
        let within = |topic: &&Topic| scope.is_none_or(|scope| topic.is_within(scope));
        let mut topics: Vec<_> = self.facts.keys().filter(within).collect();
        topics.sort_by(|a, b| a.as_str().split('/').cmp(b.as_str().split('/')));
        topics
    }

    /// The fact or folder that `typed` most likely stands for, which may lack its folders.
    pub fn nearest_topic(&self, typed: &Topic) -> Option<&str> {
        suggest::nearest_topic(&Topic::of_folder(head(typed.as_str())), self.facts.keys())
    }

    /// A message for the owner, if `typed` matches no fact and nearly matches one.
    pub fn misspelt_topic(&self, typed: &Topic) -> Option<String> {
        if typed.is_everything() || self.covers(typed) {
            return None;
        }
        let near = text::printable(suggest::near_topic(typed, self.facts.keys())?);
        Some(format!("no fact is at or under `{typed}` — did you mean `{near}`?"))
    }

    pub fn nearest_requester(&self, typed: &str) -> Option<&str> {
        text::nearest(head(typed), self.policy.requesters().map(|requester| requester.as_str()))
    }
}

/// Enough of a name to find its nearest by. Comparing takes as long as it is.
fn head(typed: &str) -> &str {
    &typed[..typed.floor_char_boundary(128)]
}

/// Reads a policy that lies anywhere, a pipe included.
pub fn draft(path: &Path) -> Result<Policy> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(policy::MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the draft {}", path.display()))?;
    Policy::parse(&bytes).or_else(|problems| {
        let relabel = |problem| Diagnostic { path: path.display().to_string(), ..problem };
        let lines: Vec<_> = problems.into_iter().map(|one| relabel(one).to_string()).collect();
        bail!("this draft would seal the vault — mend it first:\n{}", lines.join("\n"))
    })
}

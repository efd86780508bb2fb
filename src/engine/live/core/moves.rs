//! Keeps the search for moved facts in step with the names, the policy and the last commit.
//!
//! The search needs every name. Until it is made, only a fact that is as it was committed can be
//! judged. An event that outdates it counts as a change of the rules, so no answer mixes a fact's
//! new name with a search from before its old one went.

use std::collections::HashMap;
use std::sync::Arc;

use doss_gate::catalog;
use doss_gate::moved::Move;
use doss_gate::policy::Policy;

use super::facts::Facts;
use super::{Context, Source};
use crate::vault::moves::Moves;
use crate::vault::watch::Change;

#[derive(Default)]
pub struct MoveSearch {
    pub moves: Moves,
    /// Of each fact that was read and found to be moved.
    pub origins: HashMap<Box<str>, Move>,
    /// A job that began before the search changed may have found other origins.
    pub has_changed_under_job: bool,
    state: State,
    /// The policy that it was last made under.
    policy: Option<Arc<Policy>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Current,
    /// Git did something, which may have been a commit.
    InDoubt,
    #[default]
    Outdated,
}

impl MoveSearch {
    pub fn note_git_change(&mut self) {
        self.state = self.state.max(State::InDoubt);
    }

    /// Takes in an event in a folder of facts. True if it outdates the search.
    pub fn note_event(&mut self, folder: &str, name: &str, change: Change) -> bool {
        let path = || catalog::prefix(folder) + name;
        let outdates = match change {
            Change::Removed | Change::RenamedToBackup => self.moves.is_outdated_without(&path()),
            Change::Created | Change::MovedIn => self.moves.is_outdated_with(&path()),
            Change::Written | Change::Closed | Change::Touched => false,
        };
        if outdates {
            self.state = State::Outdated;
        }
        outdates
    }
}

impl Facts {
    /// Called before each question.
    pub(super) fn find_moves(&mut self, policy: &Arc<Policy>, context: &mut Context<impl Source>) {
        let search = &mut self.reader.search;
        let state = std::mem::replace(&mut search.state, State::Current);
        if state != State::Current {
            let fresh = context.source.last_commit();
            if state == State::Outdated || !fresh.has_same_commit(&search.moves) {
                (search.moves, search.policy) = (fresh, None);
                search.has_changed_under_job = true;
                // Without an origin they would be served, so they must be read again.
                for path in Vec::from_iter(search.origins.drain().map(|(path, _)| path)) {
                    self.forget(&path, None, &mut context.log);
                }
            }
        }
        let search = &mut self.reader.search;
        let is_current = search.policy.as_ref().is_some_and(|it| Arc::ptr_eq(it, policy));
        if is_current || !self.reader.unlisted.is_empty() {
            return;
        }
        let had_gone_facts = search.moves.has_gone_facts();
        search.moves.search(policy, &|path| self.catalog.get(path).is_some());
        search.policy = Some(policy.clone());
        if search.moves.has_gone_facts() && !had_gone_facts {
            search.has_changed_under_job = true;
            let paths = self.catalog.iter().map(|(path, _)| path);
            let new = paths.filter(|path| !search.moves.is_committed(path));
            for path in Vec::from_iter(new.map(str::to_owned)) {
                self.forget(&path, None, &mut context.log);
            }
        }
    }
}

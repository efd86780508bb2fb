//! Warnings that the owner has acknowledged in `doss review`, and is spared from then on.

use doss_gate::diagnostic::Diagnostic;
use doss_gate::{policy, text};

use super::decisions::{Choice, Decisions};
use super::folder::Folder;

const ID_DIGITS: usize = 12;

/// Names an item of the review by all that a decision on it covers.
pub fn item_id(parts: &[&str]) -> String {
    text::sha256_hex(parts.join("\0"))[..ID_DIGITS].to_owned()
}

/// It stays the same while lines above the problem come and go.
pub fn problem_id(problem: &Diagnostic) -> String {
    let mut pieces = problem.message.split(policy::PATH);
    let first = pieces.next();
    let rest = pieces.map(|piece| piece.trim_start_matches(|c: char| c == ':' || c.is_numeric()));
    let message = String::from_iter(first.into_iter().chain(rest));
    item_id(&[problem.code.as_str(), &problem.path, &message])
}

/// An error stays, since it has its effect whether or not the owner minds.
pub fn drop_warnings(root: &Folder, problems: &mut Vec<Diagnostic>) {
    if !problems.iter().all(Diagnostic::is_error)
        && let Ok(decisions) = Decisions::read(root)
    {
        problems
            .retain(|it| it.is_error() || decisions.get(&problem_id(it)) != Some(Choice::Approved));
    }
}

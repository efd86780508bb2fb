//! The owner's text of a fact, with what one reader does not get of it, and why.

use doss_engine::vault::{FACTS, Vault};
use doss_gate::decision::Gate;
use doss_gate::diagnostic::Code;
use doss_gate::fact::owners_copy::{OwnersCopy, Piece};
use doss_gate::fact::{self, Fact};
use doss_gate::names;
use doss_gate::policy::Level;
use doss_gate::topic::Topic;

use super::VaultState;
use super::explain::{Explanation, Reason};
use super::pieces::TagRuling;

pub struct Marked {
    pub text: String,
    /// `None` if the reader gets it.
    pub cut_by: Option<String>,
}

impl VaultState {
    /// The whole body, in order. `None` for an attachment, or a file that cannot be read.
    pub fn marked(&self, vault: &Vault, gate: &Gate, topic: &Topic) -> Option<Vec<Marked>> {
        let path = self.facts.get(topic).filter(|path| !names::is_attachment(path))?;
        let file = vault.root().ok()?.read(format!("{FACTS}/{path}"), fact::MAX_BYTES).ok()?.bytes;
        let (body, explanation) = (OwnersCopy::of(&file).text?, self.explain(gate, topic));
        let fact = Fact::parse(path, &file, &self.policy.reading).ok();
        let Some(fact) = fact.filter(|_| explanation.served_level() == Level::Full) else {
            return Some(vec![Marked {
                text: body,
                cut_by: Some(self.why_not_all(topic, &explanation)),
            }]);
        };
        let mark = |Piece { text, is_comment, tags }| {
            let refused = Vec::from_iter(tags.into_iter().filter(|tag| !gate.allows(tag)).cloned());
            let cut_by = match TagRuling::all(gate, &refused, &[]).first() {
                Some(ruling) => Some(ruling.to_string()),
                None => is_comment.then(|| "a comment".into()),
            };
            Marked { text: text.into(), cut_by }
        };
        let mut marked = Vec::from_iter(fact.pieces(&body).into_iter().map(mark));
        marked.dedup_by(|next, last| {
            let is_alike = next.cut_by == last.cut_by;
            last.text.extend(is_alike.then_some(&*next.text));
            is_alike
        });
        Some(marked)
    }

    /// Why a reader gets none of the body.
    fn why_not_all(&self, topic: &Topic, explanation: &Explanation) -> String {
        let mut faults = self.reading(topic).into_iter().flat_map(|it| &it.problems);
        let refused = explanation.tags.iter().filter(|it| !it.allowed).map(ToString::to_string);
        match explanation.reason {
            Reason::Granted => "the rule gives only the rough value".into(),
            Reason::Denied | Reason::Never => "the rule gives nothing".into(),
            Reason::Tagged => Vec::from_iter(refused).join("; "),
            Reason::Rejected => {
                "you rejected it, so only a `doss grant` that names it serves it".into()
            }
            Reason::Withheld(Code::WarnHeld) => "it is held until you review it".into(),
            reason => match faults.find(|it| reason == Reason::Withheld(it.code)) {
                Some(fault) => fault.to_string(),
                None => reason.to_string(),
            },
        }
    }
}

//! What is known of one file.

use std::cell::Cell;

use doss_gate::diagnostic::Code;
use doss_gate::fact::Summary;
use doss_gate::names::Refusal;

use super::saves::Close;
use crate::vault::folder::Stamp;
use crate::vault::holds::Age;

#[derive(Clone)]
pub enum Slot {
    /// For its name or kind.
    Refused(Refusal),
    Unread(Close),
    /// A job is reading it. An event makes it unread again, and the job's result is then dropped.
    Loading(Close),
    /// With the version that its tracing found.
    Read(Stamp, Result<Summary, Code>, u32, Age),
}

impl Slot {
    pub fn new(refusal: Option<Refusal>, close: Close) -> Self {
        match refusal {
            None | Some(Refusal::Attachment) => Self::Unread(close),
            Some(refusal) => Self::Refused(refusal),
        }
    }
}

/// A slot that can be filled while the gate is looking at the catalog. A `RefCell` would cost each
/// fact a word more.
pub struct SlotCell(Cell<Slot>);

impl SlotCell {
    pub fn new(slot: Slot) -> Self {
        Self(Cell::new(slot))
    }

    pub fn get(&self) -> Slot {
        let slot = self.0.replace(Slot::Unread(Close::Unseen));
        self.set(slot.clone());
        slot
    }

    pub(super) fn set(&self, slot: Slot) {
        self.0.set(slot);
    }

    /// `news` is of its writer.
    pub(super) fn make_unread(&self, news: Option<Close>) {
        match self.get() {
            Slot::Refused(_) => {}
            Slot::Unread(close) | Slot::Loading(close) => {
                self.set(Slot::Unread(news.unwrap_or(close)));
            }
            Slot::Read(..) => self.set(Slot::Unread(news.unwrap_or(Close::Unseen))),
        }
    }
}

const _: () = assert!(size_of::<SlotCell>() <= 56, "the index holds one for each fact");

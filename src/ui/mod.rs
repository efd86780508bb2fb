//! `doss ui`: the owner's pages, served on loopback.
//!
//! A page holds no rule and keeps no state. It asks `owner` afresh, as a command would, and only
//! lays the answer out. A request passes `server` and `guard`, and then one of `pages` answers it.

pub mod browser;
mod guard;
mod layout;
mod live;
mod markdown;
mod pages;
mod params;
mod server;
mod widgets;

use anyhow::Result;
use doss_engine::live::{Engine, Preview, Roster};
use doss_engine::vault::Vault;
use parking_lot::Mutex;
pub use server::Server;

use crate::owner::update::delivery::Delivery;

struct Ui {
    vault: Vault,
    /// It records no read.
    engine: Engine<Preview>,
    previews: Roster<Preview>,
    guard: guard::Guard,
    /// What the last edit did, until a page has shown it.
    notice: Mutex<Notice>,
}

#[derive(Default)]
struct Notice {
    news: Vec<String>,
    warnings: Vec<String>,
}

impl Ui {
    fn new(vault: Vault, port: u16) -> Result<Self> {
        // A sealed vault is when the owner most needs to look.
        let engine = Engine::resume(&vault)?;
        let previews = engine.roster(None);
        let guard = guard::Guard::new(port)?;
        Ok(Self { vault, engine, previews, guard, notice: Mutex::default() })
    }
}

impl Notice {
    fn of(news: impl Into<String>) -> Self {
        Self { news: vec![news.into()], warnings: Vec::new() }
    }
}

impl From<Delivery> for Notice {
    fn from(delivery: Delivery) -> Self {
        let (news, warnings) = delivery.messages();
        Self { news: news.into_iter().map(Into::into).collect(), warnings }
    }
}

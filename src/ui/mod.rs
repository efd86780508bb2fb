//! `doss ui`: the owner's pages, served on loopback.
//!
//! A page holds no rule. It asks `owner`, as a command would, and only lays the answer out. A
//! request passes `server` and `guard`, and then one of `pages` answers it.

pub mod browser;
mod guard;
mod layout;
mod live;
mod markdown;
mod pages;
mod params;
mod server;
mod widgets;
mod window;

use std::sync::Arc;

use anyhow::Result;
use doss_engine::live::{Engine, Preview, Roster};
use doss_engine::vault::Vault;
use parking_lot::Mutex;

use crate::owner::reports::VaultState;
use crate::owner::update::delivery::Delivery;

pub use server::Server;

struct Ui {
    vault: Vault,
    /// It records no read.
    engine: Engine<Preview>,
    previews: Roster<Preview>,
    guard: guard::Guard,
    /// The last that was read, with the engine's generation from before that.
    state: Mutex<Option<(u64, Arc<VaultState>)>>,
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
        Ok(Self {
            vault,
            engine,
            previews,
            guard,
            state: Mutex::default(),
            notice: Mutex::default(),
        })
    }

    /// The vault as it is served now. For showing only: an edit reads the vault afresh.
    fn state(&self) -> Result<Arc<VaultState>> {
        let generation = self.previews.try_generation().ok();
        if let Some((_, state)) = self.state.lock().clone().filter(|it| Some(it.0) == generation) {
            return Ok(state);
        }
        let state = Arc::new(VaultState::served_now(&self.vault)?);
        *self.state.lock() = generation.filter(|_| state.seal.is_empty()).zip(Some(state.clone()));
        Ok(state)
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

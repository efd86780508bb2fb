//! Search: its cache, the model, and ranking by meaning. `context.rs` has the command itself.

mod cache;
#[cfg(feature = "model")]
mod install;
#[cfg(feature = "model")]
mod meaning;
mod passages;
mod words;

use serde_json::{Value, json};

use crate::mcp::column;
use crate::mcp_client::{Client, Link};
use crate::support::{PEDRO, Scratch};

impl Scratch {
    #[track_caller]
    fn results(&self, query: &str) -> Value {
        let args = ["context", "--for", PEDRO, "--json", "--", query];
        self.doss(&args).succeeds().json()["results"].take()
    }

    #[track_caller]
    fn finds(&self, query: &str) -> Vec<String> {
        topics(&self.results(query))
    }
}

impl<T: Link> Client<T> {
    #[track_caller]
    fn results(&mut self, query: &str) -> Value {
        self.data("search_facts", json!({"query": query}))["results"].take()
    }
}

fn topics(results: &Value) -> Vec<String> {
    column(results, "topic").into_iter().map(str::to_owned).collect()
}

/// Where `scripts/test` installs the model, as it lies in a data folder.
#[cfg(feature = "model")]
pub fn models() -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("target/data/doss/models")
}

#[cfg(feature = "model")]
pub const MODEL: &str = "the model, which scripts/test installs";

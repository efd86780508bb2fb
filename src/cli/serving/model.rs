use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use doss_engine::search::model::{self, NAME};

use crate::terminal::with_changing_progress;

/// Install or remove the model that lets a search go by meaning
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss model install")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Download the model (23 MiB) from Hugging Face, and check its hashes
    #[command(after_help = "Example:\n  doss model install --from /media/usb/all-MiniLM-L6-v2")]
    Install {
        /// Use no network: take tokenizer.json and model_quantized.onnx from this folder
        #[arg(long, value_name = "DIR")]
        from: Option<PathBuf>,
    },
    /// Delete the model. Searches then go by words
    #[command(after_help = "Example:\n  doss model remove")]
    Remove,
}

pub fn run(args: Args) -> Result<ExitCode> {
    match args.action {
        Action::Install { from } => {
            let install = |progress: &_| {
                model::install(from.as_deref(), |file| crate::net::model::fetch(file, progress))
            };
            let path = with_changing_progress("installing", install)?;
            say!("✓ {NAME} is installed in {}; searches go by meaning and words", path.display());
        }
        Action::Remove => {
            let paths = model::remove()?;
            paths
                .iter()
                .for_each(|path| say!("✓ deleted {}; searches go by words", path.display()));
            if paths.is_empty() {
                say!("no model is installed");
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

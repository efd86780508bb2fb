//! The tutorial, as a newcomer would type it.

use crate::support::Scratch;
use crate::{machine, readme, sandbox};

#[test]
fn the_tutorial_works_for_a_new_user_without_privilege() {
    machine::as_user(|| {
        require!(sandbox::has_bubblewrap(), "bubblewrap and user namespaces");
        require!(crate::support::mount::has_fuse(), "FUSE");
        let scratch = Scratch::new();
        let tutorial = include_str!("../../docs/tutorial.md");
        readme::follow_transcripts(tutorial, env!("CARGO_BIN_EXE_doss").as_ref(), &scratch);
        assert!(!scratch.vault.exists(), "it must leave the real vault alone");
    });
}

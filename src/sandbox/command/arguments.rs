//! The host's files that the command's arguments name. An argument may be a stranger's text, so
//! these are suggested to the owner and never shown.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use super::{Needs, RESERVED, RealPath, Search};

impl Search<'_> {
    pub(super) fn suggest_arguments(&self, arguments: &[OsString], needs: &mut Needs) {
        let Ok(current) = env::current_dir() else { return };
        let is_home = self.host.home.as_ref().is_some_and(|it| RealPath::of(it).real == current);
        let starts_here = is_home || self.layout.shows(&current);
        for typed in arguments.iter().filter_map(|word| path_in(word)) {
            let Ok(path) = std::path::absolute(typed) else { continue };
            if RESERVED.iter().any(|own| path.starts_with(own)) || !path.exists() {
                continue;
            }
            let resolved = RealPath::of(&path);
            let lacks_folder = typed.is_relative() && !starts_here;
            if self.layout.reaches(&resolved) && !lacks_folder || !self.may_show(&resolved.real) {
                continue;
            }
            needs.lacks_argument = true;
            let climbs = path.components().any(|part| part == Component::ParentDir);
            self.add(if climbs { &resolved.real } else { &path }, false, needs);
            if lacks_folder {
                // The command starts in the working folder only if it sees that.
                self.add(&current, false, needs);
                needs.lacks_whole_path |= !self.may_show(&current);
            }
        }
    }
}

/// The word itself, or the value of `--flag=value`.
fn path_in(word: &OsStr) -> Option<&Path> {
    let value = match word.as_bytes() {
        flag @ [b'-', ..] => flag.splitn(2, |&byte| byte == b'=').nth(1)?,
        whole => whole,
    };
    Some(Path::new(OsStr::from_bytes(value)))
}

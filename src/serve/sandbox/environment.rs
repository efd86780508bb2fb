//! The command's environment: a few fixed variables, and those that the owner passes by name.

use std::env;
use std::ffi::OsString;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Without these a terminal program draws wrongly or tells the wrong time.
const INHERITED: [&str; 6] = ["TERM", "COLORTERM", "LANG", "LC_ALL", "LC_CTYPE", "TZ"];

pub type Variables = Vec<(OsString, OsString)>;

/// Of two with one name, the later counts.
pub fn with(passed: &Variables) -> Variables {
    let mut variables = vec![("PATH".into(), PATH.into())];
    variables.extend(env::home_dir().map(|home| ("HOME".into(), home.into())));
    variables.extend(INHERITED.iter().filter_map(|name| Some((name.into(), env::var_os(name)?))));
    variables.extend(passed.iter().cloned());
    variables.push(("DOSS_VIEW".into(), super::VIEW.into()));
    variables
}

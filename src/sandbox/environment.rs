//! The command's environment: a few fixed variables, and those that the owner passes by name.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Without these a terminal program draws wrongly or tells the wrong time.
const INHERITED: [&str; 6] = ["TERM", "COLORTERM", "LANG", "LC_ALL", "LC_CTYPE", "TZ"];

pub type Variables = BTreeMap<OsString, OsString>;

/// The fixed variables, overridden by `passed`.
pub fn with(passed: Variables) -> Variables {
    let mut variables = Variables::from([("PATH".into(), PATH.into())]);
    variables.extend(env::home_dir().map(|home| ("HOME".into(), home.into())));
    variables.extend(INHERITED.iter().filter_map(|name| Some((name.into(), env::var_os(name)?))));
    variables.extend(passed);
    variables.insert("DOSS_VIEW".into(), super::VIEW.into());
    variables
}

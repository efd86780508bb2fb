//! The text of a service's unit.

use std::path::Path;

use anyhow::{Context, Result};

use super::Service;

/// Where `systemctl enable` links the unit.
pub const WANTS: &str = "default.target.wants";
/// Starts the line by which doss knows its own units. JSON follows.
const MARK: &str = "# doss-service: ";

pub fn parse(text: &str) -> Option<Service> {
    serde_json::from_str(text.lines().find_map(|line| line.strip_prefix(MARK))?).ok()
}

pub fn render(service: &Service, flags: &[String]) -> Result<String> {
    let vault = format!("--vault={}", text(&service.vault)?);
    let mut words = vec![text(&service.program)?, "mount", "--foreground", &vault];
    words.extend(flags.iter().map(String::as_str));
    words.push(text(&service.folder)?);
    // systemd has no way to write these in the path of the program itself.
    if words[0].contains(['"', '\'', '\\', '$']) {
        words.splice(..0, ["/bin/sh", "-c", r#"exec "$0" "$@""#]);
    }
    let command =
        Vec::from_iter(words.iter().map(|word| quote(&word.replace('$', "$$")))).join(" ");
    // So that `doss mounts` and `doss unmount` find the mount's record.
    let state = text(service.state.parent().unwrap_or(&service.state))?;
    let environment = quote(&format!("XDG_STATE_HOME={state}"));
    let endings = text(&service.endings())?.replace('%', "%%");
    let (name, record) = (&service.name, serde_json::to_string(service)?);
    Ok(format!(
        "\
# Written by `doss mount --service {name}`, which replaces it. `systemctl --user edit` adds to it.
# Add nothing that gives it mounts of its own or forbids new privileges, such as PrivateTmp.
{MARK}{record}

[Unit]
Description=doss view {name}
# A vault that is sealed or missing at boot is tried again until it is there.
StartLimitIntervalSec=0
# What `doss unmount` ended stays so until the next boot.
ConditionPathExists=!{endings}/%b

[Service]
Type=notify
Environment={environment}
ExecStart={command}
# Keep the default KillMode: if the keeper is killed, its worker needs a moment to fail open files.
# `doss unmount` and expiry exit 0, so they are final.
Restart=on-failure
RestartSec=2
# A container's user has to pass through the folders that the mount makes.
UMask=0022

[Install]
WantedBy=default.target
"
    ))
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().filter(|text| !text.contains(char::is_control)).with_context(|| {
        format!("a unit cannot name {path:?} — use a path in UTF-8, with no control character")
    })
}

/// One word of `ExecStart=` or `Environment=`, as systemd.syntax(7) has it.
fn quote(word: &str) -> String {
    let word = word.replace('%', "%%");
    if word.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.:=@%".contains(c)) {
        return word;
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_ascii_control() => format!("\\x{:02x}", c as u8),
        _ => c.into(),
    };
    format!("\"{}\"", String::from_iter(word.chars().map(escape)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service(folder: &str) -> Service {
        let (vault, state) = ("/v".into(), "/s 100%/doss".into());
        let (folder, program) = (folder.into(), "/my bin/doss".into());
        Service { name: "p".into(), vault, folder, program, state, path: "/u".into() }
    }

    fn line(unit: &str, key: &str) -> String {
        unit.lines().find_map(|line| line.strip_prefix(key)).expect(key).into()
    }

    #[test]
    fn what_systemd_would_expand_or_split_stays_text() {
        let flags = ["--for=a:%h$HOME".into(), "--sync-every=1m\n".into()];
        let folder = r#"/m/it's "a" \ ;"#;
        let unit = render(&service(folder), &flags).expect("a unit");
        assert_eq!(
            line(&unit, "ExecStart="),
            r#""/my bin/doss" mount --foreground --vault=/v "--for=a:%%h$$HOME" "--sync-every=1m\x0a" "/m/it's \"a\" \\ ;""#
        );
        assert_eq!(line(&unit, "Environment="), r#""XDG_STATE_HOME=/s 100%%""#);
        assert_eq!(
            line(&unit, "ConditionPathExists="),
            "!/s 100%%/doss/ended/doss-mount-p.service/%b"
        );
        assert_eq!(parse(&unit).expect("its record").folder, Path::new(folder));
    }

    #[test]
    fn a_path_with_a_line_break_is_refused() {
        let unit = render(&service("/m\nExecStartPost=/bin/true"), &[]);
        assert!(unit.is_err_and(|error| error.to_string().contains("control character")));
    }
}

//! What earlier releases stored still opens, and what they answered still holds.
//! `scripts/upgrade` writes the folders in `tests/upgrade` by running those releases.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde_json::{Deserializer, Value};

use crate::support::mount::has_fuse;
use crate::support::{Ran, Scratch, files_in, json_file, run};

const RECORDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/upgrade");
const FORMATS: [&str; 2] = ["format1", "format2"];
const RECORDED_HOME: &str = "/home/you";

/// Keys whose value differs from run to run, or is prose. Only their type is promised.
const UNPROMISED: &str = "generated_at expires_at pid worker_pid log score version \
    message hint notice description instructions";

fn recorded<T: DeserializeOwned>(format: &str, name: &str) -> T {
    serde_json::from_value(json_file(Path::new(RECORDED).join(format).join(name))).unwrap()
}

/// A file of the stored home, or a folder if it has no content.
#[derive(serde::Deserialize)]
struct Entry {
    mode: String,
    modified: u64,
    text: Option<String>,
    hex: Option<String>,
}

/// The stored home, moved into a scratch folder.
fn stored_home(format: &str) -> Scratch {
    let scratch = Scratch::new();
    let home = scratch.home.to_str().unwrap();
    for (name, entry) in recorded::<BTreeMap<String, Entry>>(format, "home.json") {
        let path = scratch.home.join(name);
        match (entry.text, entry.hex) {
            (Some(text), _) => fs::write(&path, text.replace(RECORDED_HOME, home)).unwrap(),
            (_, Some(bytes)) => fs::write(&path, hex::decode(bytes).unwrap()).unwrap(),
            _ => fs::create_dir(&path).unwrap(),
        }
        let mode = u32::from_str_radix(&entry.mode, 8).unwrap();
        let modified = UNIX_EPOCH + Duration::from_secs(entry.modified);
        fs::File::open(&path).unwrap().set_modified(modified).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }
    // The stored references name commits by hash, so `fsck` shows that these are the same.
    let objects = format!(
        "git init -q --bare ../imported
        git -C ../imported fast-import --quiet < '{RECORDED}/{format}/history.txt'
        for git in .doss/.git remote.git; do cp -r ../imported/objects $git; git -C $git fsck; done
        git -C .doss read-tree HEAD"
    );
    shell(&scratch, &objects).succeeds();
    scratch
}

fn shell(scratch: &Scratch, script: &str) -> Ran {
    let bin = Path::new(env!("CARGO_BIN_EXE_doss")).parent().unwrap();
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    let mut sh = scratch.program("sh");
    run(sh.current_dir(&scratch.home).env("PATH", path).args(["-ec", script]))
}

/// Lists where `new` breaks with `old`. There may be new keys, and new kinds of warning.
fn breaks(at: &str, old: &Value, new: &Value) -> Vec<String> {
    let as_object = |text: &str| serde_json::from_str(text).ok().filter(Value::is_object);
    match (old, new) {
        (Value::Object(keys), Value::Object(new)) => {
            // Each mount has its own key for this hash.
            let is_keyed = |key| key == "self_tree_hash" && old["live"] == true;
            Vec::from_iter(keys.iter().flat_map(|(key, old)| {
                let is_unpromised = UNPROMISED.split(' ').any(|it| it == key) || is_keyed(key);
                match new.get(key) {
                    None => vec![format!("{at}.{key} is gone")],
                    Some(new) if is_unpromised && !old.is_object() && has_same_type(old, new) => {
                        vec![]
                    }
                    Some(new) => breaks(&format!("{at}.{key}"), old, new),
                }
            }))
        }
        (Value::Array(old), Value::Array(new)) => {
            let is_new_warning = |it: &Value| {
                it["code"].as_str().is_some_and(|code| code.starts_with("W_"))
                    && old.iter().all(|known| known["code"] != it["code"])
            };
            let new = Vec::from_iter(new.iter().filter(|it| !is_new_warning(it)));
            // The changelog names these as gone.
            let is_gone = |it: &Value| it["code"] == "W_PORTABLE" || it["code"] == "W_WITHHELD";
            let old = Vec::from_iter(old.iter().filter(|it| !is_gone(it)));
            if old.len() != new.len() {
                return vec![format!("{at} was {old:?}, and is {new:?}")];
            }
            let pairs = old.iter().zip(new).enumerate();
            pairs.flat_map(|(n, (old, new))| breaks(&format!("{at}[{n}]"), old, new)).collect()
        }
        _ if old == new => vec![],
        // MCP repeats a tool's result as JSON text.
        _ => match (old.as_str().and_then(as_object), new.as_str().and_then(as_object)) {
            (Some(old), Some(new)) => breaks(at, &old, &new),
            _ => vec![format!("{at} was {old}, and is {new}")],
        },
    }
}

fn has_same_type(a: &Value, b: &Value) -> bool {
    std::mem::discriminant(a) == std::mem::discriminant(b)
}

#[test]
fn nobody_gains_a_fact_by_the_upgrade_or_by_the_commits_and_syncs_after_it() {
    require!(has_fuse(), "FUSE");
    for format in FORMATS {
        let mut views: BTreeMap<String, BTreeMap<String, String>> = recorded(format, "views.json");
        // Both releases served what is tagged `#private`, and the first served comments.
        views.values_mut().for_each(|view| view.retain(|_, text| !text.starts_with("#private")));
        for text in views.values_mut().flat_map(BTreeMap::values_mut) {
            *text = text.replace("%% ask for Ken %%", "").replace("<!-- cash only -->", "");
        }
        assert!(views.values().filter(|view| !view.is_empty()).count() > 3);
        for first in ["true", "cd .doss; git add self; git commit -qm all"] {
            let scratch = stored_home(format);
            let assert_views = || {
                let mount = scratch.mount_at("mnt", &["--all", "--preview"]);
                for (requester, view) in &views {
                    let folder = mount.path.join(requester.replace(':', "/")).join("self");
                    let served = if folder.exists() { files_in(&folder) } else { BTreeMap::new() };
                    assert_eq!(&served, view, "{format}, {requester}, after `{first}`");
                }
            };
            shell(&scratch, first).succeeds();
            assert_views();
            // One stored fact lacks its rough value, which keeps it from no backup.
            scratch.doss(&["sync"]).succeeds().says("self/work/desk.md");
            assert_views();
        }
    }
}

#[test]
fn format_2s_tokens_requests_and_withheld_facts_are_whole() {
    let scratch = stored_home("format2");
    let server = scratch.serve(&["--sync-every", "off", "--max-stale", "off"]);
    let caller = |name: &str| {
        server
            .caller(fs::read_to_string(scratch.home.join(format!("token-{name}"))).unwrap().trim())
    };
    assert!(caller("live").client().read("profile/dietary").is_some());
    assert_eq!(caller("revoked").reads_coffee(), 401);
    assert!(caller("host").speaking_for("slack:U042").client().read("work/role").is_some());

    let items = scratch.doss(&["review", "--json"]).succeeds().json();
    let of = |kind: &str, key: &str| {
        let items = items.as_array().unwrap().iter().filter(|item| item["kind"] == kind);
        Vec::from_iter(items.filter_map(|item| item.pointer(key)?.as_str()))
    };
    assert_eq!(of("request", "/request/need"), ["your address", "your hours"]);
    assert_eq!(of("held", "/topic"), ["plans/bank", "trips/secret copy"]);
    assert!(of("upkeep", "/topic").contains(&"plans/gift"), "{items:#}");
}

#[test]
fn a_sync_pushes_the_reads_and_edits_that_were_left_and_keeps_the_rest() {
    FORMATS.map(stored_home).into_iter().for_each(assert_all_is_pushed);
}

fn assert_all_is_pushed(scratch: Scratch) {
    let pushed = |path: &str| {
        let git = format!("git -C remote.git grep -h '' main -- {path}");
        shell(&scratch, &git).stdout
    };
    let mut reads = Vec::from_iter(
        (pushed("ledger") + &scratch.read("local/journal/reads.log")).lines().map(String::from),
    );
    reads.sort();
    assert!(reads.len() > pushed("ledger").lines().count());
    assert_eq!(pushed("self/profile/pets.md"), "");
    let owners_files = "cd .doss; cksum policy.yaml local/access.yaml *.md self/*/*";
    let files = shell(&scratch, owners_files).succeeds().stdout;
    let head = scratch.git(&["rev-parse", "HEAD"]).succeeds().stdout;

    scratch.doss(&["sync"]).succeeds().says("self/work/desk.md");
    let mut lines = Vec::from_iter(pushed("ledger").lines().map(String::from));
    lines.sort();
    assert_eq!(lines, reads);
    assert_eq!(pushed("self/profile/pets.md"), scratch.read("self/profile/pets.md"));
    assert_eq!(shell(&scratch, owners_files).succeeds().stdout, files);
    scratch.git(&["merge-base", "--is-ancestor", head.trim(), "origin/main"]).succeeds();

    // The fact was edited after the earlier release recorded this read.
    let history = scratch.doss(&["history", "profile/dietary", "--json"]).succeeds();
    history.says("\"exact\": true").says("kordi:pedro").says("kiwi");
}

#[test]
fn the_wiring_and_the_record_of_a_killed_mount_are_understood() {
    FORMATS.map(stored_home).into_iter().for_each(assert_records_are_understood);
}

fn assert_records_are_understood(scratch: Scratch) {
    let records = scratch.home.join(".local/state/doss/mounts");
    assert_eq!(files_in(&records).len(), 1);
    scratch.doss(&["mounts"]).succeeds();
    // A record that could not be read would have been left alone.
    assert_eq!(files_in(&records).len(), 0);

    let read = |path: &str| fs::read_to_string(scratch.home.join(path)).unwrap();
    let instructions = [".claude/CLAUDE.md", "bot/AGENTS.md"];
    scratch.doss(&["connect"]).succeeds();
    for path in instructions {
        assert_eq!(read(path).matches("doss:begin").count(), 1, "{path}");
    }
    assert_eq!(read(".claude/settings.json").matches("doss hook stop").count(), 1);
    scratch.doss(&["connect", "--remove"]).succeeds();
    for path in instructions {
        assert_eq!(read(path), "My own rules.\n", "{path}");
    }
    let settings = json_file(scratch.home.join(".claude/settings.json"));
    assert_eq!(settings, serde_json::json!({"model": "mine"}));
}

#[test]
fn every_command_and_flag_remains() {
    let scratch = Scratch::new();
    let commands = FORMATS.map(|it| recorded::<BTreeMap<String, Vec<String>>>(it, "flags.json"));
    assert!(commands.iter().all(|it| it["mount"].contains(&"--for <ID>".to_owned())));
    for (command, flags) in commands.into_iter().flatten() {
        let help = shell(&scratch, &format!("doss {command} --help")).succeeds().stdout;
        let declared = help.lines().filter_map(|line| line.trim_start().split("  ").next());
        // A value's name may change, but not whether there is one.
        let shape = |flag: &str| flag.split_inclusive('<').next().map(String::from);
        let declared = Vec::from_iter(declared.map(shape));
        for flag in flags {
            assert!(declared.contains(&shape(&flag)), "no {flag} in:\n{help}");
        }
    }
}

#[test]
fn format_1s_exit_codes_and_json_still_hold() {
    replay("format1");
}

#[test]
fn format_2s_exit_codes_and_json_still_hold() {
    replay("format2");
}

fn replay(format: &str) {
    require!(crate::sandbox::has_bubblewrap(), "bubblewrap and user namespaces");
    require!(has_fuse(), "FUSE");
    let scratch = stored_home(format);
    // That release synced only when told to, and the steps name the commit that it was at.
    shell(&scratch, "cd .doss; git config doss.syncEvery off; git config doss.maxStale off")
        .succeeds();
    let steps: Vec<Value> = recorded(format, "steps.json");
    let mut broken = Vec::new();
    for step in &steps {
        let script = step["run"].as_str().unwrap();
        let (ran, mut step) = (shell(&scratch, script), step.clone());
        let said = ran.stdout.clone() + &ran.stderr;
        // As the changelog says, a withheld fact no longer fails a sync.
        if script == "doss sync" && said.contains("backed up all the same") {
            step["exit"] = 0.into();
        }
        let printed = ran.stdout.replace(scratch.home.to_str().unwrap(), RECORDED_HOME);
        let values = Deserializer::from_str(&printed).into_iter().map_while(Result::ok);
        let json = Vec::from_iter(values.take_while(|it: &Value| it.is_object() || it.is_array()));
        let now = serde_json::json!({"run": script, "exit": ran.code, "json": json});
        broken.extend(breaks(&format!("`{script}`: "), &step, &now));
        broken.extend((step["exit"] != now["exit"]).then_some(said));
    }
    scratch.doss(&["unmount", "--all"]);
    assert!(steps.len() > 40 && broken.is_empty(), "{}", broken.join("\n"));
}

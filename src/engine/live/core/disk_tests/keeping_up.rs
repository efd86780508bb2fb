//! What makes the core look again, wait or start over, and what does not.

use std::time::SystemTime;

use doss_gate::policy::{self, access};

use super::super::control::Control;
use super::super::tracing::Tracing;
use super::super::{Done, Found, Job, Reads, Summarized};
use super::*;
use crate::vault::folder::Contents;
use crate::vault::git::state::{AUTOSTASH, INDEX_LOCK, MERGE_HEAD};
use crate::vault::save::{QUIET, Read};

fn settled(files: &[(&str, &str)]) -> Served {
    let mut served = Served::with(files);
    served.topics();
    served
}

fn is_open(served: &mut Served) -> bool {
    served.ask_once(|_, _, _| Ok(())).ready().is_some()
}

/// Whether a question that reads `work/role` after `change` is put again, or left unanswered.
fn starts_over(mut served: Served, change: Change) -> bool {
    served.folder.write("self/work/role.md", "I have left the storage team.\n");
    served.topics();
    let mut attempts = 0;
    let answer = served.ask_once(|folder, it, gate| {
        attempts += 1;
        if attempts == 1 {
            it.facts.forget("work/role.md", None, &mut it.context.log);
            change(folder);
        }
        Ok(it.judge(gate, "work/role.md"))
    });
    attempts > 1 || answer.ready().is_none()
}

#[test]
fn a_question_starts_over_after_any_change_that_could_withhold_what_it_read() {
    let changes: [Change; 6] = [
        |it| it.write("self/work/pay.md", OTHER),
        |it| it.remove("self/home/trip.md"),
        |it| it.write("self/work/Role.md", OTHER),
        |it| fs::create_dir(it.path("self/Work")).unwrap(),
        |it| {
            it.write(".git/index.lock", "");
            it.write("self/home/trip.md", OTHER);
        },
        // The second may be a copy of the first.
        |it| ["self/home/trip.md", "self/work/role.md"].iter().for_each(|at| it.write(at, OTHER)),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let mut served = settled(&[]);
        // Tracing a new fact shows that none has gone.
        NEW_FACT(&served.folder);
        served.topics();
        assert!(starts_over(served, change), "{index}");
    }
    assert!(starts_over(settled(&[]), NEW_FACT), "it may explain a loss");
    let narrowed = format!("{POLICY}    work/role: rough\n");
    assert!(starts_over(settled(&[("policy.yaml", &narrowed)]), changes[5]));
}

#[test]
fn a_question_does_not_start_over_for_saves_that_cannot_bear_on_it() {
    let changes: [Change; 4] = [
        |it| ["self/home/trip.md", "self/work/note.md"].iter().for_each(|at| it.write(at, TRIP)),
        |it| it.write("self/work/role.md", ROLE),
        |it| it.write("self/work/.role.md.swp", ROLE),
        |it| it.write("README.md", OTHER),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        assert!(!starts_over(settled(&[("self/work/note.md", OTHER)]), change), "{index}");
    }
}

#[test]
fn a_settled_vault_is_answered_with_no_reading_whatever_else_its_root_holds() {
    let mut served = settled(&[]);
    served.folder.write("README.md", OTHER);
    let answer =
        served.ask(|_, it, gate| Ok((topics(it, gate)?, it.context.reads == Reads::Nothing)));
    assert_eq!(answer, Some(("role".into(), true)));
}

#[test]
fn a_revocation_is_progress_and_a_new_generation_of_everything() {
    let mut served = settled(&[]);
    let counts = |served: &mut Served| {
        let in_question = served.ask(|_, it, _| Ok(it.generation())).unwrap();
        [in_question, served.core.generation(), served.core.progress()]
    };
    let (before, changes) = (counts(&mut served), served.core.follow_changes());
    assert_eq!(counts(&mut served), before);
    NEW_FACT(&served.folder);
    served.folder.write("policy.yaml", &POLICY.replace("full", "no"));
    assert!(counts(&mut served).iter().zip(before).all(|(after, before)| *after > before));
    assert_eq!(changes.take(), ["".into()].into());
}

#[test]
fn another_folder_that_takes_the_name_of_self_is_served_in_its_place() {
    let mut served = settled(&[]);
    served.folder.write("other/work/role.md", "I have left the storage team.\n");
    served.folder.rename("self", "before");
    served.folder.rename("other", "self");
    assert_eq!(served.text("work/role.md").unwrap(), "I have left the storage team.\n");
}

#[test]
fn a_rule_file_that_was_missing_is_looked_for_only_if_it_is_the_policy() {
    let mut served = settled(&[("local/access.yaml", "grants: {}\n")]);
    let is_noticed = |path| Control::default().revalidate(path, &mut served.core.context.source);
    assert_eq!([policy::PATH, access::PATH].map(is_noticed), [true, false]);
}

#[test]
fn a_record_of_a_device_that_goes_seals_for_as_long_as_it_may_come_back() {
    let mut served = Served::with(&[("devices/laptop.yaml", "[not a record")]);
    assert_eq!(served.ask(|_, _, _| Ok(())), None);
    served.folder.remove("devices/laptop.yaml");
    assert!(!is_open(&mut served));
    assert_eq!(served.topics(), "role");
}

#[test]
fn a_lock_that_was_there_at_the_start_is_judged_once_every_folder_is_watched() {
    let mut served = Served::with(&[]);
    let lock = File::create(served.folder.path(".git/index.lock")).unwrap();
    lock.set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
    assert!(!is_open(&mut served) && served.core.is_listing());
    served.core.list_more();
    assert!(is_open(&mut served));
}

#[test]
fn after_an_aborted_merge_only_the_checkout_of_the_stashed_edits_opens_the_vault() {
    let mut served = settled(&[]);
    let in_git = |name| format!(".git/{name}");
    let under_lock = |folder: &Scratch, change: Change| {
        folder.write(&in_git(INDEX_LOCK), "");
        change(folder);
        folder.remove(&in_git(INDEX_LOCK));
    };
    for marker in [MERGE_HEAD, AUTOSTASH] {
        served.folder.write(&in_git(marker), "");
    }
    served.folder.remove(&in_git(AUTOSTASH));
    under_lock(&served.folder, |_| {});
    served.folder.remove(&in_git(MERGE_HEAD));
    // As `git status` does.
    under_lock(&served.folder, |_| {});
    assert!(!is_open(&mut served));
    under_lock(&served.folder, |it| it.write("policy.yaml", POLICY));
    assert!(is_open(&mut served));
}

#[test]
fn only_a_granted_fact_that_has_just_gone_is_waited_for() {
    for (path, is_granted) in [("work/role.md", true), ("work/pay.md", false)] {
        let mut served = settled(&[]);
        served.folder.remove(&format!("self/{path}"));
        let found = served.ask_once(|_, it, gate| it.find(gate, path));
        let listed = served.ask_once(|_, it, gate| it.list(gate, "work", WaitFor::Everything));
        assert_eq!([found.ready().is_none(), listed.ready().is_none()], [is_granted; 2], "{path}");
    }
}

#[test]
fn a_folder_is_in_the_view_only_if_it_holds_a_served_fact() {
    let suggested = "---\nstatus: suggested\n---\nA\n";
    let mut served = settled(&[("self/work/a/idea.md", suggested)]);
    let mut find = |path| served.ask(|_, it, gate| it.find(gate, path)).unwrap();
    assert_eq!(["work", "work/a", "home"].map(&mut find), [Some(Found::Folder), None, None]);
}

#[test]
fn while_a_fact_is_being_written_a_listing_has_its_last_save_and_an_open_waits() {
    let mut served = settled(&[]);
    let mut file = File::create(served.folder.path("self/work/role.md")).unwrap();
    file.write_all(b"Half").unwrap();
    assert_eq!(served.leave_to_a_job().unwrap(), "role");
    let opened = served.ask_once(|_, it, gate| it.text(gate, "work/role.md"));
    assert!(matches!(opened, Answer::Pending(Pending::Save)));
}

#[test]
fn what_a_job_has_read_is_not_read_again() {
    let mut served = Served::with(&[]);
    NEW_FACT(&served.folder);
    assert_eq!(served.leave_to_a_job(), None);
    served.work(|_| {});
    assert_eq!(served.leave_to_a_job().unwrap(), "note role");
}

#[test]
fn what_a_job_read_without_a_lease_is_dropped_if_the_file_is_known_to_be_open() {
    let mut served = settled(&[]);
    let mut file = File::create(served.folder.path("self/work/note.md")).unwrap();
    file.write_all(b"Half").unwrap();
    served.leave_to_a_job();
    let Some((Job::Load { evidence, policy, now, paths }, _)) = served.core.take_job() else {
        panic!("no fact is left to a job");
    };
    let contents = Contents { bytes: b"Half".into(), stamp: 0.into() };
    let read = Read::Unproven { contents, age: QUIET };
    let found = Summarized::if_at_rest(&paths[0], read, &evidence, (&policy, now));
    assert!(found.is_some());
    served.core.finish(Done::Loaded(vec![(paths[0].clone(), found)]));
    assert_eq!(served.topics(), "role");
}

#[test]
fn a_search_is_told_every_granted_name_and_no_fact_is_read_for_that() {
    let mut served = Served::with(&[("self/work/plan.pdf", OTHER)]);
    let granted = served.ask(|_, it, gate| it.granted(gate, WaitFor::Everything)).unwrap();
    assert_eq!(Vec::from_iter(granted.iter().map(|it| &it.0)), ["work/role.md"]);
    let known = |served: &mut Served| served.ask(|_, it, _| Ok(it.known_paths())).unwrap();
    assert!(known(&mut served).is_empty());
    served.topics();
    assert_eq!(known(&mut served), ["work/role.md".into()].into());
}

#[test]
fn a_traced_fact_is_in_doubt_only_if_another_was_saved_before_it_in_the_same_drain() {
    use watch::Change::{Closed, Created};
    let mut tracing = Tracing::default();
    let mut doubts = |events: &[(&str, watch::Change)]| {
        tracing.traced.push("copy.md".into());
        let mut note = |&(path, change): &(&str, _)| tracing.note_save((path, None), change, false);
        let doubts = events.iter().filter(|event| note(event)).count();
        tracing.end_drain();
        doubts
    };
    assert_eq!(doubts(&[("copy.md", Closed), ("origin.md", Closed)]), 0);
    assert_eq!(doubts(&[("copy.md", Created), ("origin.md", Closed), ("copy.md", Closed)]), 1);
}

#[test]
fn a_vault_without_self_is_sealed_until_that_is_back() {
    let mut served = settled(&[]);
    served.folder.rename("self", "away");
    assert!(matches!(served.ask_once(|_, _, _| Ok(())), Answer::Pending(Pending::Save)));
    assert_eq!(served.ask(|_, _, _| Ok(())), None);
    served.folder.rename("away", "self");
    assert_eq!(served.topics(), "role");
}

#[test]
fn a_device_is_sealed_by_its_own_deactivation_and_no_other() {
    let record = "id: laptop\nlabel: Laptop\nstatus: deactivated\n\
                  registered_at: 2026-01-01T00:00:00Z\ndeactivated_at: 2026-01-02T00:00:00Z\n";
    let is_served = |id| {
        let mut served = Served::with(&[("devices/laptop.yaml", record), ("local/device-id", id)]);
        served.text("work/role.md").is_some()
    };
    assert_eq!(["laptop", "desktop"].map(is_served), [false, true]);
}

#[test]
fn a_change_of_gits_configuration_is_progress() {
    let mut served = settled(&[]);
    let before = (served.core.git_settings, served.core.progress());
    drop(File::options().append(true).open(served.folder.path(".git/config")).unwrap());
    assert!(is_open(&mut served));
    assert!(served.core.git_settings > before.0 && served.core.progress() > before.1);
}

#[test]
fn after_lost_events_gits_configuration_counts_as_changed() {
    let mut served = settled(&[]);
    let before = served.core.git_settings;
    served.core.apply(Event::Lost);
    assert!(is_open(&mut served) && served.core.git_settings > before);
}

#[test]
fn a_fact_whose_writer_stalls_leaves_the_listing_and_the_change_is_logged() {
    let mut served = settled(&[]);
    let _writer = File::create(served.folder.path("self/work/role.md")).unwrap();
    assert_eq!(served.topics(), "role");
    let changes = served.core.follow_changes();
    served.clock.monotonic += Duration::from_secs(1);
    assert_eq!(served.topics(), "");
    assert!(changes.take().contains("work/role.md"));
}

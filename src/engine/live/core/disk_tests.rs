//! The core on a real folder and repository, with no threads. The simulation has no git, and so no
//! holds. Here each change is made at each moment at which it could be missed.

mod keeping_up;

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use doss_gate::decision::Gate;
use doss_gate::diagnostic::Diagnostic;
use jiff::Timestamp;
use tempfile::TempDir;

use super::{Answer, Clearance, Core, Now, Pending, Snapshot, WaitFor};
use crate::live::disk::Disk;
use crate::vault::Vault;
use crate::vault::decisions::{self, Choice, Decision};
use crate::vault::folder::Folder;
use crate::vault::holds::history;
use crate::vault::watch::{self, Event, WatchTarget, Watcher};

const PAY: &str = "My salary is ninety thousand a year, and the bonus comes in March.\n";
const ROLE: &str = "I lead the storage team, and we meet on Tuesdays after lunch.\n";
const TRIP: &str = "We fly to Lisbon in June and stay with Ana for a whole week.\n";
const OTHER: &str = "The boiler was serviced last autumn by a firm from Leeds.\n";
const POLICY: &str = "groups: {friends: [kordi:pedro], family: [kordi:mei]}
only-for: {home: [family]}
can-see:
  friends:
    work: full
    work/pay: no
";

struct Scratch(TempDir);

impl Scratch {
    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    fn remove(&self, path: &str) {
        fs::remove_file(self.path(path)).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// As a sync would if `is_judged`, and otherwise as `git commit`.
    fn commit(&self, is_judged: bool) {
        let git = git2::Repository::open(self.path(""))
            .or_else(|_| git2::Repository::init(self.path("")))
            .unwrap();
        let mut index = git.index().unwrap();
        index.add_all(["self", "policy.yaml"], git2::IndexAddOption::DEFAULT, None).unwrap();
        index.write().unwrap();
        let tree = git.find_tree(index.write_tree().unwrap()).unwrap();
        let parent = git.head().and_then(|it| it.peel_to_commit()).ok();
        let owner = git2::Signature::now("Owner", "owner@example.org").unwrap();
        let message = history::stamp("Notes", tree.id(), is_judged);
        let parents = Vec::from_iter(&parent);
        git.commit(Some("HEAD"), &owner, &owner, &message, &tree, &parents).unwrap();
    }
}

/// Is given each folder just before that is watched.
type Hook = fn((&WatchTarget, &Folder));

struct Hooked(Box<dyn Watcher>, Hook);

impl Watcher for Hooked {
    fn ready(&self) -> BorrowedFd<'_> {
        self.0.ready()
    }

    fn watch(&mut self, place: WatchTarget, folder: &Folder) -> Result<(), Diagnostic> {
        self.1((&place, folder));
        self.0.watch(place, folder)
    }

    fn unwatch_facts(&mut self, path: &str) {
        self.0.unwatch_facts(path);
    }

    fn drain(&mut self) {
        self.0.drain();
    }

    fn next_event(&mut self) -> Option<Event> {
        self.0.next_event()
    }
}

struct Served {
    folder: Scratch,
    core: Core<Disk>,
    clock: Now,
}

impl Served {
    /// Of a vault that was synced with `work/role`, `work/pay`, `home/trip` and these files.
    fn with(files: &[(&str, &str)]) -> Self {
        Self::watching(files, |_| {})
    }

    fn watching(files: &[(&str, &str)], before_watch: Hook) -> Self {
        let served = Self::uncommitted(files, before_watch);
        served.folder.commit(true);
        served
    }

    fn uncommitted(files: &[(&str, &str)], before_watch: Hook) -> Self {
        let folder = Scratch(tempfile::tempdir().unwrap());
        let usual = [
            ("policy.yaml", POLICY),
            ("self/work/role.md", ROLE),
            ("self/work/pay.md", PAY),
            ("self/home/trip.md", TRIP),
        ];
        usual.iter().chain(files).for_each(|(path, text)| folder.write(path, text));
        let vault = Vault::open(&folder.path("")).unwrap();
        let watcher = Hooked(watch::native(vault.path()).unwrap(), before_watch);
        let disk = Disk::new(&vault, Box::new(watcher)).unwrap();
        let clock = Now { monotonic: Instant::now(), wall: Timestamp::now() };
        Self { folder, core: Core::new(disk, clock), clock }
    }

    fn ask_once<T>(
        &mut self,
        mut question: impl FnMut(&Scratch, &mut Snapshot<Disk>, &Gate) -> Result<T, Pending>,
    ) -> Answer<T> {
        self.core.ask(self.clock, |it| {
            let gate = it.gate(&"kordi:pedro".parse().unwrap());
            question(&self.folder, it, &gate)
        })
    }

    /// Does the jobs and lets time pass until there is an answer. `None` if the vault is sealed.
    fn ask<T>(
        &mut self,
        mut question: impl FnMut(&Scratch, &mut Snapshot<Disk>, &Gate) -> Result<T, Pending>,
    ) -> Option<T> {
        for _ in 0..100 {
            match self.ask_once(&mut question) {
                Answer::Pending(Pending::Save) => self.clock.monotonic += Duration::from_secs(1),
                Answer::Pending(Pending::Work) => self.work(|_| {}),
                answer => return answer.ready(),
            }
        }
        panic!("the question is never answered");
    }

    /// Does the next job. `meanwhile` runs when that has read all, and before the core hears of it.
    fn work(&mut self, meanwhile: impl FnOnce(&mut Self)) {
        let done = self.core.take_job().map(|(job, disk)| disk.prepare(job)());
        meanwhile(self);
        done.into_iter().for_each(|done| self.core.finish(done));
    }

    /// Asks with no time to read. There is an answer only if no fact needs reading.
    fn leave_to_a_job(&mut self) -> Option<String> {
        let answer = self.ask_once(|_, it, gate| {
            it.context.reads_left = 0;
            topics(it, gate)
        });
        answer.ready()
    }

    /// As the thread that looks at each save does.
    fn look(&mut self) {
        let (evidence, policy) = self.ask(|_, it, _| Ok(it.facts.evidence())).unwrap();
        evidence.look_at_saves(&policy);
    }

    fn topics(&mut self) -> String {
        self.ask(|_, it, gate| topics(it, gate)).unwrap()
    }

    fn text(&mut self, path: &str) -> Option<String> {
        self.ask(|_, it, gate| Ok(it.text(gate, path)?.map(|it| it.text().to_string()))).flatten()
    }
}

/// The last parts of the topics that are served.
fn topics(snapshot: &mut Snapshot<Disk>, gate: &Gate) -> Result<String, Pending> {
    let mut names = Vec::new();
    snapshot.judge_all(gate, WaitFor::Everything, |path, verdict| {
        let name = path.rsplit(['/', '.']).nth(1).unwrap();
        names.extend(verdict.offer().map(|_| name.to_owned()));
    })?;
    Ok(names.join(" "))
}

type Change = fn(&Scratch);

/// After `first` the view has the topics `before`, and after `then` it has `after`, whether that
/// comes between two questions, while a job is out, or when a question has drained its events.
#[track_caller]
fn follows(files: &[(&str, &str)], (first, before): (Change, &str), (then, after): (Change, &str)) {
    let start = || {
        let mut served = Served::with(files);
        served.topics();
        first(&served.folder);
        served
    };
    let mut served = start();
    assert_eq!(served.topics(), before);
    let changes = served.core.follow_changes();
    then(&served.folder);
    assert_eq!(served.topics(), after, "between questions");
    let logged = changes.take();
    for gone in before.split(' ').filter(|name| !after.contains(name)) {
        assert!(logged.iter().any(|it| format!("work/{gone}.md").starts_with(&**it)), "{gone}");
    }

    let mut served = start();
    served.leave_to_a_job();
    served.work(|served| {
        then(&served.folder);
        served.ask_once(|_, _, _| Ok(()));
    });
    assert_eq!(served.topics(), after, "during a job");

    let mut served = start();
    assert_eq!(served.topics(), before);
    served.folder.write("self/work/role.md", ROLE);
    let mut change = Some(then);
    let during = served.ask(|folder, it, gate| {
        change.take().inspect(|change| change(folder));
        topics(it, gate)
    });
    assert!([before, after].contains(&&*during.unwrap()));
    assert_eq!(served.topics(), after, "during a question");
}

const NEW_FACT: Change = |it| it.write("self/work/note.md", OTHER);

#[test]
fn a_new_fact_is_held_once_a_hidden_one_has_gone() {
    let new = (NEW_FACT, "note role");
    follows(&[], new, (|it| it.remove("self/work/pay.md"), "role"));
    follows(&[], new, (|it| it.remove("self/home/trip.md"), "role"));
    let remove_folder: Change = |it| it.rename("self/home", ".home");
    follows(&[], new, (remove_folder, "role"));
}

#[test]
fn a_new_fact_is_held_again_when_what_explained_a_loss_goes() {
    let moved: Change = |it| {
        it.rename("self/home/trip.md", "self/home/june.md");
        NEW_FACT(it);
    };
    follows(&[], (moved, "note role"), (|it| it.remove("self/home/june.md"), "role"));
    let rewrite: Change = |it| it.write("self/home/june.md", "Nothing of it is left.\n");
    follows(&[], (moved, "note role"), (rewrite, "role"));
}

#[test]
fn a_commit_that_shows_where_a_text_came_from_holds_its_copy() {
    let commit_earlier: Change = |it| {
        it.rename("self/work/note.md", ".note");
        it.write("self/home/boiler.md", OTHER);
        it.commit(true);
        it.rename(".note", "self/work/note.md");
    };
    follows(&[], (NEW_FACT, "note role"), (commit_earlier, "role"));
}

#[test]
fn a_copy_is_held_once_its_origin_is_narrowed() {
    let copy: Change = |it| it.write("self/work/copy.md", ROLE);
    let narrow: Change = |it| it.write("policy.yaml", &format!("{POLICY}    work/role: no\n"));
    follows(&[("self/work/note.md", OTHER)], (copy, "copy note role"), (narrow, "note"));
}

#[test]
fn a_rule_that_comes_to_match_nothing_holds_what_it_nearly_names() {
    let add_rule: Change = |it| {
        it.write("self/work/boilr.md", "To be filled in.\n");
        it.write("policy.yaml", &format!("{POLICY}    work/boilr: no\n"));
    };
    let files = [("self/work/boiler.md", OTHER)];
    follows(&files, (add_rule, "boiler role"), (|it| it.remove("self/work/boilr.md"), "role"));
    let add_folder_rule: Change = |it| {
        it.write("self/work/boilr/a.md", "To be filled in.\n");
        it.write("policy.yaml", &format!("{POLICY}    work/boilr: no\n"));
    };
    let empty: Change = |it| it.remove("self/work/boilr/a.md");
    follows(&files, (add_folder_rule, "boiler role"), (empty, "role"));
}

#[test]
fn a_misspelt_rule_holds_from_the_first_question_however_many_there_are() {
    for count in [0, 100] {
        let more = String::from_iter((0..count).map(|n| format!("    other/topic-{n}: no\n")));
        let policy = format!("{POLICY}    work/boilr: no\n{more}");
        let mut served = Served::with(&[("policy.yaml", &policy), ("self/work/boiler.md", OTHER)]);
        assert_eq!(served.text("work/boiler.md"), None);
        assert_eq!(served.text("work/role.md").unwrap(), ROLE);
    }
}

#[test]
fn a_copy_of_a_hidden_text_that_was_never_committed_is_held() {
    for origin in ["self/work/pay/boiler.md", "self/home/boiler.md", "self/home/new/boiler.md"] {
        for is_during_question in [false, true] {
            let mut served = Served::with(&[]);
            served.folder.write("self/work/note.md", "Buy milk, and some bread for the weekend.\n");
            assert_eq!(served.topics(), "note role");
            let copy = |it: &Scratch| {
                it.write(origin, OTHER);
                it.write("self/work/note.md", OTHER);
            };
            let mut change = Some(copy);
            change.take_if(|_| !is_during_question).inspect(|change| change(&served.folder));
            let text = served.ask(|folder, it, gate| {
                change.take().inspect(|change| change(folder));
                Ok(it.text(gate, "work/note.md")?.is_some())
            });
            assert_eq!(text, Some(false), "{origin} {is_during_question}");
            assert_eq!(served.topics(), "role");
        }
    }
}

#[test]
fn a_held_fact_is_neither_ranked_nor_cleared() {
    let mut served = Served::with(&[]);
    served.folder.write("self/work/copy.md", PAY);
    NEW_FACT(&served.folder);
    assert_eq!(served.topics(), "note role");
    let granted = served.ask(|_, it, gate| it.granted(gate, WaitFor::Everything)).unwrap();
    assert_eq!(Vec::from_iter(granted.iter().map(|it| &it.0)), ["work/note.md", "work/role.md"]);
    let paths = ["work/copy.md", "work/note.md", "work/role.md"];
    let cleared = served.ask(|_, it, _| Ok(paths.map(|path| it.facts.clearance(path))));
    use Clearance::{Lasting, UnderPolicy};
    assert!(matches!(cleared.unwrap(), [Clearance::None, UnderPolicy(_), Lasting]));
}

#[test]
fn an_open_file_is_kept_only_while_all_of_its_text_is_allowed() {
    let (plain, tagged) =
        ("# Team\n\nStorage\n\n# Kids\n\nTwo\n", "# Team\n\nStorage\n\n# Kids #home\n\nTwo\n");
    let mut served = Served::with(&[("self/work/note.md", tagged)]);
    let cut = served.text("work/note.md").unwrap();
    let mut may_keep = |path, old: Option<&str>| {
        served.ask(|_, it, gate| it.may_keep(gate, path, old.map(str::as_bytes))).unwrap()
    };
    assert!(may_keep("work/note.md", Some(&cut)));
    assert!(may_keep("work/role.md", None));
    assert!(!may_keep("work/role.md", Some(tagged)));
    assert!(!may_keep("work/note.md", Some(plain)));
    assert!(!may_keep("work/note.md", None));
    assert!(!may_keep("work/pay.md", Some(PAY)));
}

#[test]
fn a_fact_is_read_anew_when_the_policy_reads_facts_another_way() {
    let lenient = format!("reading: {{other-keys: [mood]}}\n{POLICY}");
    let files = [("policy.yaml", &*lenient), ("self/work/note.md", "---\nmood: low\n---\nHello\n")];
    follows(&files, (|_| {}, "note role"), (|it| it.write("policy.yaml", POLICY), "role"));
}

#[test]
fn a_save_that_began_while_a_job_was_out_is_not_served_in_part() {
    let mut served = Served::with(&[]);
    served.ask(|_, it, _| it.require_names(WaitFor::Everything));
    let mut file = File::create(served.folder.path("self/work/note.md")).unwrap();
    file.write_all(b"Half").unwrap();
    served.leave_to_a_job();
    served.work(|_| {});
    assert_eq!(served.topics(), "role");
    drop(file);
    assert_eq!(served.topics(), "note role");
}

#[test]
fn an_access_file_that_changes_with_no_event_is_noticed_when_asked_for() {
    let mut served = Served::with(&[("local/access.yaml", "grants: {}\n")]);
    fs::hard_link(served.folder.path("local/access.yaml"), served.folder.path("self/.link"))
        .unwrap();
    assert_eq!(served.topics(), "role");
    served.folder.write("self/.link", "[not an access file");
    served.core.revalidate_access();
    let is_sound = served.ask(|_, it, _| Ok(it.rules.access.hash.clone()));
    assert_eq!(is_sound, None);
}

#[test]
fn records_are_obeyed_if_their_folder_was_made_just_before_its_parent_was_watched() {
    let mut served = Served::watching(&[("notes/idea.md", OTHER)], |(place, folder)| {
        if matches!(place, WatchTarget::Control("notes")) {
            folder.make_folder("doss", 0o755).unwrap();
        }
    });
    assert_eq!(served.topics(), "role");
    let hold = r#"{"id":"1","topic":"work/role","cause":"sync","from":"","level":"full","allowed":[],"rules":[]}"#;
    served.folder.write("notes/doss/holds-0123456789abcdef.md", hold);
    assert_eq!(served.topics(), "");
}

#[test]
fn a_hidden_text_that_was_looked_at_holds_its_copy_after_it_has_gone() {
    let mut served = Served::with(&[]);
    served.topics();
    served.folder.write("self/home/boiler.md", OTHER);
    served.look();
    served.folder.remove("self/home/boiler.md");
    NEW_FACT(&served.folder);
    assert_eq!(served.topics(), "role");
}

#[test]
fn before_the_first_commit_a_copy_is_held_from_those_who_are_granted_it_later() {
    let policy = |friends| {
        let groups = "groups: {friends: [kordi:pedro], family: [kordi:mei]}";
        format!("{groups}\ncan-see: {{family: {{'*': full}}, friends: {{{friends}}}}}")
    };
    let mut served = Served::uncommitted(&[("policy.yaml", &policy(""))], |_| {});
    served.topics();
    for path in ["self/home/boiler.md", "self/work/note.md"] {
        served.folder.write(path, OTHER);
        served.look();
    }
    let family = served.ask(|_, it, _| topics(it, &it.gate(&"kordi:mei".parse().unwrap())));
    assert_eq!(family.unwrap(), "boiler trip note pay role");
    served.folder.write("policy.yaml", &policy("work: full"));
    assert_eq!(served.topics(), "pay role");
}

#[test]
fn a_fact_that_no_sync_has_judged_is_held_for_its_name_while_a_rule_narrows_the_original() {
    let wide = POLICY.replace("work/pay: no", "");
    let files = [("policy.yaml", &*wide), ("self/work/pay 2.md", OTHER)];
    let mut served = Served::uncommitted(&files, |_| {});
    served.folder.commit(false);
    assert_eq!(served.topics(), "pay 2 pay role");
    served.folder.write("policy.yaml", POLICY);
    served.leave_to_a_job();
    served.work(|served| {
        served.folder.write("policy.yaml", &wide);
        served.ask_once(|_, _, _| Ok(()));
    });
    assert_eq!(served.topics(), "pay 2 pay role");
    served.folder.write("policy.yaml", POLICY);
    assert_eq!(served.topics(), "role");
}

#[test]
fn a_repository_that_is_moved_into_the_vault_holds_what_its_history_shows_to_be_a_copy() {
    let mut served = Served::with(&[]);
    served.folder.rename(".git", "self/.away");
    served.folder.remove("self/work/pay.md");
    served.folder.write("self/work/note.md", PAY);
    assert_eq!(served.topics(), "note role");
    served.folder.rename("self/.away", ".git");
    assert_eq!(served.topics(), "role");
}

#[test]
fn a_tag_that_is_nearly_a_restricted_one_is_no_slip_once_that_is_in_use() {
    let mut served = Served::with(&[("self/work/role.md", "I visit #homes\n")]);
    assert_eq!(served.topics(), "");
    served.folder.write("self/home/trip.md", &format!("{TRIP}#home\n"));
    assert_eq!(served.topics(), "role");
}

#[test]
fn approving_what_a_misspelt_rule_holds_releases_only_that_version() {
    let policy = format!("{POLICY}    work/boilr: no\n");
    let mut served = Served::with(&[("policy.yaml", &policy), ("self/work/boiler.md", OTHER)]);
    assert_eq!(served.topics(), "role");
    let holds = served.ask(|_, it, gate| Ok(it.facts.waiting_holds("work/boiler.md", gate.now())));
    let approvals = Vec::from_iter(holds.unwrap().0.iter().map(|hold| Decision {
        id: hold.id.clone(),
        topic: hold.topic.clone(),
        choice: Choice::Approved,
    }));
    decisions::add(&served.core.context.source.root(), &approvals).unwrap();
    assert_eq!(served.topics(), "boiler role");
    served.folder.write("self/work/boiler.md", "It has broken down.\n");
    assert_eq!(served.topics(), "role");
}

#[test]
fn a_rule_is_not_taken_for_misspelt_before_its_folder_is_listed() {
    for count in [0, 100] {
        let more = String::from_iter((0..count).map(|n| format!("    other/topic-{n}: no\n")));
        let policy = format!("{POLICY}    work/boilr: no\n{more}");
        let mut served = Served::with(&[("policy.yaml", &policy), ("self/work/boiler.md", OTHER)]);
        served.folder.write("self/work/boilr/a.md", "To be filled in.\n");
        for folder in (0..40).flat_map(|n| ["a", "z"].map(|it| format!("self/work/{it}{n}"))) {
            fs::create_dir(served.folder.path(&folder)).unwrap();
        }
        assert_eq!(served.text("work/boiler.md").as_deref(), Some(OTHER), "{count}");
        assert_eq!(served.core.is_listing(), count == 0);
    }
}

#[test]
fn a_hold_outlasts_the_coming_and_going_of_another_folder() {
    let mut served = Served::with(&[("self/work/note.md", OTHER)]);
    served.folder.write("self/work/role.md", PAY);
    assert_eq!(served.topics(), "note");
    fs::create_dir(served.folder.path("self/other")).unwrap();
    assert_eq!(served.topics(), "note");
    fs::remove_dir(served.folder.path("self/other")).unwrap();
    assert_eq!(served.topics(), "note");
}

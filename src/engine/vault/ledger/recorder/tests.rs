use std::fs;

use doss_gate::catalog::Catalog;
use doss_gate::decision::Gate;
use doss_gate::fact::Fact;
use doss_gate::policy::Policy;
use rustix::fs::{FlockOperation, flock};

use super::super::fixture::Fixture;
use super::super::{JOURNAL, Snapshot, settle};
use super::*;

const LEDGER: &str = "ledger/here.log";
const NOON: &str = "2026-03-01T12:00:00Z";

struct Recording {
    vault: Fixture,
    recorder: Recorder,
}

fn time(text: &str) -> Timestamp {
    text.parse().expect("a time")
}

fn disclosed(text: &str) -> Disclosed {
    let policy = Policy::parse(b"groups: {g: [k:p]}\ncan-see: {g: {a: full}}").expect("a policy");
    let fact = Fact::parse("self/a.md", text.as_bytes(), &Default::default()).expect("a fact");
    let gate = Gate::of_groups(&policy, &policy.groups, jiff::Timestamp::now());
    let verdict = gate.judge(&Catalog::<()>::default(), "a.md", || {
        Ok::<_, ()>(Ok((fact.summary.clone(), Default::default())))
    });
    verdict.ok().and_then(|verdict| verdict.offer()?.redeem(&fact)).expect("served")
}

impl Recording {
    fn new() -> Self {
        let vault = Fixture::new();
        Self { recorder: Recorder::new("test", &vault.root, time(NOON)).expect("started"), vault }
    }

    fn try_read(&self, now: &str, to: &[&str], text: &str) -> io::Result<bool> {
        let to = &Vec::from_iter(to.iter().map(|id| id.parse().expect("an id")));
        let read = Disclosure {
            to,
            uid: 0,
            path: "a.md",
            disclosed: &disclosed(text),
            part: None,
            policy_hash: "",
            token: None,
        };
        self.recorder.record(&self.vault.root, time(now), &read, Duration::ZERO)
    }

    /// Whether a line was written.
    fn read(&self, text: &str) -> bool {
        self.try_read(NOON, &["k:p"], text).expect("recorded")
    }

    fn settle(&self) {
        settle(&self.vault.vault).expect("moved");
    }
}

#[test]
fn a_repeated_read_is_recorded_again_on_each_utc_day() {
    let served = Recording::new();
    for (now, written) in [
        (NOON, true),
        ("2026-03-01T23:59:59Z", false),
        ("2026-03-02T00:00:00Z", true),
        ("2026-03-02T23:00:00Z", false),
        ("2026-06-01T00:00:00Z", true),
    ] {
        assert_eq!(served.try_read(now, &["k:p"], "one").ok(), Some(written), "{now}");
    }
    assert_eq!(served.vault.read(JOURNAL).matches("\"k:p\"").count(), 3);
    assert_eq!(served.recorder.today.lock().recorded.len(), 1);
}

#[test]
fn the_same_text_under_another_topic_or_token_is_another_read() {
    let (served, to, text) = (Recording::new(), ["k:p".parse().expect("an id")], disclosed("one"));
    let read = |path, token| {
        let read = Disclosure {
            to: &to,
            uid: 0,
            path,
            disclosed: &text,
            part: None,
            policy_hash: "",
            token,
        };
        served
            .recorder
            .record(&served.vault.root, time(NOON), &read, Duration::ZERO)
            .expect("recorded")
    };
    let reads = [("a.md", None), ("b.md", None), ("a.md", Some("t1")), ("a.md", Some("t2"))];
    assert_eq!(reads.map(|(path, token)| read(path, token)), [true; 4]);
    assert_eq!(reads.map(|(path, token)| read(path, token)), [false; 4]);
}

#[test]
fn the_listeners_who_had_not_heard_it_share_one_line() {
    let served = Recording::new();
    served.read("one");
    for written in [true, false] {
        let read = served.try_read(NOON, &["k:p", "k:q", "k:r", "k:q"], "one");
        assert_eq!(read.ok(), Some(written));
    }
    let journal = served.vault.read(JOURNAL);
    assert_eq!(journal.matches("\"one\"").count(), 1, "the text is kept once");
    assert_eq!(["k:p", "k:q", "k:r"].map(|id| journal.matches(id).count()), [1; 3]);
    assert_eq!(journal.matches("\"to\"").count(), 2);
    assert!(!served.try_read(NOON, &["k:r"], "one").expect("recorded"));
}

#[test]
fn a_huge_room_takes_several_lines_that_the_go_tool_can_read_and_loses_no_listener() {
    let served = Recording::new();
    let room = Vec::from_iter((0..3000).map(|at| format!("k:<{at}>&\"\\@example.org")));
    let read = || served.try_read(NOON, &Vec::from_iter(room.iter().map(|it| &**it)), "one");
    assert!(read().expect("recorded"));
    served.settle();
    assert!(!read().expect("recorded"));
    let lengths = Vec::from_iter(served.vault.read(LEDGER).lines().map(str::len));
    assert!(lengths.len() < 5 && lengths.iter().all(|len| *len < 64 << 10), "{lengths:?}");
    let (snapshot, mut heard) = (Snapshot::take(&served.vault.vault).expect("taken"), Vec::new());
    snapshot.each(|entry| heard.push(entry.to.to_string())).expect("read");
    assert_eq!(heard, room);
}

#[test]
fn a_locked_journal_holds_up_only_a_read_that_needs_a_line() {
    let served = Recording::new();
    served.read("one");
    let holder = fs::File::open(served.vault.path(JOURNAL)).expect("the journal");
    flock(&holder, FlockOperation::LockExclusive).expect("locked");
    assert!(!served.read("one"));
    let refused = served.try_read(NOON, &["k:p"], "two");
    assert_eq!(refused.map_err(|error| error.kind()), Err(io::ErrorKind::WouldBlock));
    drop(holder);
    assert!(served.read("two") && !served.read("two"));
}

#[test]
fn a_record_that_moved_is_kept_and_exactly_those_that_were_lost_are_made_again() {
    let remove = |vault: &Fixture, path| fs::remove_dir_all(vault.path(path)).expect("removed");
    let without = |vault: &Fixture, path, index| {
        let text = vault.read(path);
        vault
            .write(path, &text.replace(text.split_inclusive('\n').nth(index).expect("a line"), ""));
    };
    type Loss<'a> = &'a dyn Fn(&Fixture);
    let losses: [(Loss, _); 7] = [
        (&|_| {}, ""),
        (&|vault| vault.write(LEDGER, &vault.read(LEDGER).replace('\n', "\r\n")), ""),
        (&|vault| remove(vault, "local"), "cd"),
        (&|vault| remove(vault, "ledger"), "ab"),
        (&|vault| vault.write(JOURNAL, ""), "cd"),
        (&|vault| without(vault, LEDGER, 0), "a"),
        (&|vault| without(vault, JOURNAL, 3), "d"),
    ];
    for ((lose, lost), seen_before) in losses.iter().flat_map(|it| [(it, false), (it, true)]) {
        let served = Recording::new();
        let read_all =
            |texts: &[&str]| String::from_iter(texts.iter().copied().filter(|it| served.read(it)));
        assert_eq!(read_all(&["a", "b"]), "ab");
        served.settle();
        assert_eq!(read_all(&["c", "d"]), "cd");
        assert!(!seen_before || read_all(&["a", "b", "c", "d"]).is_empty());
        lose(&served.vault);
        assert_eq!(read_all(&["a", "b", "c", "d"]), *lost);
        served.settle();
        assert_eq!(read_all(&["a", "b", "c", "d"]), "");
    }
}

#[test]
fn a_record_on_the_move_is_never_taken_for_lost() {
    let served = Recording::new();
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            for index in 0..300 {
                while served.try_read(NOON, &["k:p"], &index.to_string()).is_err() {}
                assert!(!served.read(&index.to_string()) && !served.read(&(index / 2).to_string()));
            }
        });
        while !reader.is_finished() {
            served.settle();
        }
    });
    served.settle();
    assert_eq!(served.vault.read(LEDGER).lines().count(), 300);
}

#[test]
fn a_flush_leaves_no_file_to_be_flushed() {
    let served = Recording::new();
    let is_flushed = || served.recorder.journal.lock().take_unflushed().is_empty();
    assert!(served.read("one") && !is_flushed());
    assert!(served.read("two") && served.recorder.flush().is_ok() && is_flushed());
}

/// Two reads with one key would share a record.
#[test]
fn every_word_of_a_records_key_depends_on_the_read() {
    let served = Recording::new();
    assert!(["one", "two", "three"].into_iter().all(|text| served.read(text)));
    let today = served.recorder.today.lock();
    for word in 0..3 {
        assert!(BTreeSet::from_iter(today.recorded.keys().map(|key| key[word])).len() > 1);
    }
}

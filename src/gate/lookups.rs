//! The look-ups that the engine and a sync decide by, though the gate itself does not.

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::catalog::{Catalog, Child};
use crate::decision::Gate;
use crate::fact::frontmatter::keys_to_list;
use crate::fact::owners_copy::OwnersCopy;
use crate::fact::{self, Fact, Summary};
use crate::keys::Keys;
use crate::policy::access::{Access, FolderLevel};
use crate::policy::terms::{Schedule, Terms};
use crate::policy::{Group, Level, Policy};
use crate::requester::{Requester, Room};
use crate::text;
use crate::topic::Topic;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn id(text: &str) -> Requester {
    text.parse().unwrap()
}

fn policy() -> Policy {
    let text = "groups: {in: [k:a], out: [in, any m:*@x], apart: [k:b]}\nonly-for: {pay: [in]}\n\
                can-see: {in: {w/a: full until 1970-01-02 then rough}, out: {v: full}}";
    Policy::parse(text.as_bytes()).unwrap()
}

fn names<'p>(groups: impl Iterator<Item = &'p Group>) -> Vec<&'p str> {
    groups.map(|group| &*group.name).collect()
}

#[test]
fn a_catalog_follows_what_comes_and_goes_and_knows_the_twins() {
    let mut files = Catalog::default();
    ["W/a.md", "W/b/c.md", "w/A.md", "z.md"].into_iter().for_each(|path| files.insert(path, ()));
    let twin =
        |files: &Catalog<()>| files.twin("w/A.md", &Topic::of_folder("w/a")).map(String::from);
    assert_eq!(twin(&files).as_deref(), Some("W/a.md"));
    assert_eq!(files.children("W"), [Child::File("W/a.md".into()), Child::Folder("W/b".into())]);
    assert_eq!(Vec::from_iter(files.paths_after(Some("w/A.md"))), ["z.md"]);
    let mut freed = Vec::new();
    files.remove_beneath("W", |path| freed.push(path.to_owned()));
    assert_eq!((freed, twin(&files)), (vec!["w/A.md".to_owned()], None));
    assert_eq!([files.remove("z.md"), files.get("z.md").copied()], [Some(()), None]);
    assert_eq!(Vec::from_iter(files.iter().map(|(path, _)| path)), ["w/A.md"]);
    assert!(files.get("w/A.md").is_some() && files.len() == 1 && !files.is_empty());
    files.remove("w/A.md");
    assert!(files.is_empty());
}

#[test]
fn a_policy_knows_who_is_in_which_group_at_any_depth() {
    let policy = policy();
    let [inner, outer] = ["in", "out"].map(|name| policy.group(name).unwrap());
    assert_eq!(Vec::from_iter(policy.requesters().map(Requester::as_str)), ["k:a", "k:b"]);
    assert_eq!(["k:a", "k:b"].map(|it| policy.is_in(&id(it), outer)), [true, false]);
    assert_eq!(
        ["k", "m", "n", "k:a"].map(|it| policy.covers_platform(it)),
        [true, true, false, false]
    );
    assert_eq!(names(policy.groups_around(inner)), ["in", "out"]);
    assert_eq!(names(policy.groups_implied_by(inner)), ["in", "out"]);
    assert_eq!(names(policy.groups_for(&"pay".parse().unwrap())), ["in"]);
    assert_eq!(Vec::from_iter(policy.patterns().map(|(_, groups)| names(groups))), [["out"]]);
    let ids = Vec::from_iter(policy.members_of(outer).into_iter().map(|member| member.id()));
    assert_eq!(ids, [Some(&id("k:a")), None]);
}

#[test]
fn a_policy_knows_where_it_has_rules_and_when_the_next_ends() {
    let policy = policy();
    let topics = ["w", "w/a", "x"].map(Topic::of_folder);
    assert_eq!(topics.each_ref().map(|it| policy.has_rule_on(it.as_str())), [false, true, false]);
    assert_eq!(topics.each_ref().map(|it| policy.has_rule_within(it)), [true, true, false]);
    let gate = Gate::at(&policy, &id("k:a"), NOW);
    assert_eq!(gate.identity(), ["in", "out"]);
    assert_eq!(Vec::from_iter(gate.ruled_topics().map(Topic::as_str)), ["w/a", "v"]);
    let (end, ruling) = (policy.next_end(NOW).unwrap(), gate.ruling(&topics[1]).unwrap());
    assert_eq!([NOW, end].map(|at| ruling.has_lapsed(at)), [false, true]);
    assert_eq!(policy.next_end(end), None);

    let [timed, full] = [ruling.schedule(), gate.schedule(&Topic::of_folder("v"))];
    assert!(timed.loss_from(full, NOW).is_some() && timed.gain_over(timed, NOW).is_none());
    assert_eq!([timed, full].map(|it| it.fallback().level_at(NOW)), [Level::Rough, Level::No]);
    assert_eq!(Schedule::NOTHING.fallback().level_at(NOW), Level::No);
    assert_eq!(ruling.rule.terms.as_of(end), Terms::Always(Level::Rough));
    assert_eq!(Terms::Never.as_of(end), Terms::Never);
}

#[test]
fn a_room_has_each_listener_once_and_its_requester_first() {
    let room = Room::new(id("k:b:1"), ["k:c", "k:b:1", "k:a", "k:c"].map(id));
    assert_eq!(room.listeners(), ["k:b:1", "k:a", "k:c"].map(id));
    assert_eq!(room.others(), ["k:a", "k:c"].map(id));
    assert_eq!(
        (room.requester().parts(), &*room.to_string()),
        (("k", "b:1"), "k:b:1 with k:a with k:c")
    );
}

#[test]
fn a_version_is_known_by_the_hash_of_each_text_that_someone_can_get_of_it() {
    let file = "---\nrough: R\n---\nA%% C %%.\n## B #pay\n";
    let fact = Fact::parse("a.md", file.as_bytes(), &policy().reading).unwrap();
    let texts = [(Level::Full, "A.\n## B #pay\n"), (Level::Full, "A.\n"), (Level::Rough, "R\n")];
    let hashes = texts.map(|(level, it)| (level, text::sha256_hex(it)));
    assert_eq!(fact.text_hashes(), hashes);
    for ((level, text), has_tag) in texts.into_iter().zip([true, false, false]) {
        assert_eq!(fact.digest_for(level, |_| has_tag), Some(Sha256::digest(text).into()));
    }
    let copy = OwnersCopy::of(file.as_bytes());
    assert!([0, 2].iter().all(|at| copy.hashes().contains(&hashes[*at])));
    let pieces = fact.pieces(copy.text.as_ref().unwrap());
    let pieces = Vec::from_iter(pieces.iter().map(|it| (it.text, it.is_comment, it.tags.len())));
    assert_eq!(
        pieces,
        [("A", false, 0), ("%% C %%", true, 0), (".\n", false, 0), ("## B #pay\n", false, 1)]
    );
}

#[test]
fn each_offer_has_a_fingerprint_of_its_own_under_keys_that_cannot_be_guessed() {
    let policy = Policy::parse(b"groups: {g: [k:a]}\ncan-see: {g: {a.pdf: full}}").unwrap();
    let offer = |bytes: &[u8]| {
        let summary = Summary::of_attachment("a.pdf", bytes.len(), bytes).unwrap();
        let (gate, read) = (Gate::at(&policy, &id("k:a"), NOW), Ok((summary, Default::default())));
        gate.judge(&Catalog::<()>::default(), "a.pdf", || Ok::<_, ()>(read)).unwrap().offer()
    };
    let [one, other] = [b"1", b"2"].map(|bytes| offer(bytes).unwrap());
    assert!(one.is_attachment() && offer(b"").is_none());
    assert_ne!(one.fingerprint().hash(), other.fingerprint().hash());
    assert!(Keys::get().fingerprints.windows(2).any(|pair| pair[0] != pair[1]));
    assert_eq!(["a.md", "a.pdf"].map(fact::max_bytes), [fact::MAX_BYTES, fact::MAX_STORED_BYTES]);
}

#[test]
fn a_key_that_reads_as_a_switch_is_not_offered_as_an_ordinary_one() {
    let seems_to_hide = |line: &str| {
        let keys = keys_to_list(format!("---\n{line}\n---\nA\n").as_bytes());
        Vec::from_iter(keys.iter().map(|key| key.seems_to_hide))
    };
    for (line, found) in [
        ("hide-me: yes", &[true][..]),
        ("app: {is-internal: [1]}", &[true]),
        ("hide-me: later", &[false]),
        ("done: yes", &[false]),
        ("status: active", &[]),
    ] {
        assert_eq!(seems_to_hide(line), found, "{line}");
    }
}

#[test]
fn a_fact_under_one_tag_as_a_whole_is_known_by_its_whole_text() {
    let fact = Fact::parse("a.md", b"A #pay", &policy().reading).unwrap();
    assert_eq!(fact.text_hashes(), [(Level::Full, text::sha256_hex("A #pay"))]);
}

#[test]
fn each_comment_is_a_piece_of_its_own_in_whichever_part_it_stands() {
    let text = "A\n# B #pay\n%% C %%%% D %%E";
    let fact = Fact::parse("a.md", text.as_bytes(), &policy().reading).unwrap();
    let pieces = Vec::from_iter(fact.pieces(text).iter().map(|it| it.text));
    assert_eq!(pieces, ["A\n", "# B #pay\n", "%% C %%", "%% D %%", "E"]);
}

#[test]
fn a_tag_leaves_its_readers_the_fact_and_others_nothing() {
    let policy = policy();
    let summary = |text: &[u8]| Fact::parse("a.md", text, &policy.reading).unwrap().summary;
    let leaves = |who| Gate::at(&policy, &id(who), NOW).leaves_any_of(&summary(b"A #pay"));
    assert_eq!(["k:a", "k:b"].map(leaves), [true, false]);
    let texts = [&b"A #pay"[..], b"A #other"];
    assert_eq!(texts.map(|text| summary(text).is_tagged()), [true, false]);
    assert_eq!(
        texts.map(|text| fact::may_have_tag(text, |it| it.as_str() == "pay")),
        [true, false]
    );
}

#[test]
fn a_folder_is_searched_only_if_a_rule_grants_something_in_it() {
    let rules = b"groups: {g: [k:a]}\ncan-see: {g: {a: rough, b/x: full, c/x: no}}";
    let policy = Policy::parse(rules).unwrap();
    let gate = Gate::at(&policy, &id("k:a"), NOW);
    assert_eq!(["a", "b", "c", "d"].map(|it| gate.may_reach(it)), [true, true, false, false]);
}

#[test]
fn the_folder_rules_of_everyone_include_those_that_deny() {
    let grants = b"grants: {in: {/a: read}, apart: {/b: no}}";
    let all = Access::parse(grants, &policy(), |_| Default::default()).unwrap().of_everyone();
    assert_eq!(Vec::from_iter(all.rules()), [("/b", FolderLevel::No), ("/a", FolderLevel::Read)]);
}

#[test]
#[should_panic(expected = "hashed under other keys")]
fn keys_cannot_be_replaced_once_they_are_in_use() {
    Keys::get().adopt();
}

#[test]
fn an_attachment_has_no_rough_level_to_fall_back_to_and_its_rule_is_listed_once() {
    let text = "groups: {in: [k:a]}\n\
                can-see: {in: {w/cv.pdf: full until 1970-01-02 then rough, w/a.md: full}}";
    let policy = Policy::parse(text.as_bytes()).unwrap();
    let gate = Gate::at(&policy, &id("k:a"), NOW);
    let schedule = gate.schedule_of(&Catalog::<()>::default(), "w/cv.pdf");
    let levels = [NOW, "1970-02-01T00:00Z".parse().unwrap()].map(|at| schedule.level_at(at));
    assert_eq!(levels, [Level::Full, Level::No]);
    assert_eq!(policy.rules().count(), 2);
}

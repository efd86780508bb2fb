use super::roster::{self, Change, Member, Role, Roster};
use crate::keys::Key;

struct Vault {
    roster: Roster,
    laptop: Key,
    server: Key,
    recovery: Key,
}

fn key() -> Key {
    Key::generate().unwrap()
}

/// A laptop, and a server that only serves.
fn vault() -> Vault {
    let (laptop, server, recovery, code) = (key(), key(), key(), key());
    let mut roster = Roster::found(&laptop, "laptop", &recovery).unwrap();
    roster.invite(&laptop, &code, Role::ServeOnly, i64::MAX).unwrap();
    roster.redeem(&code, &server, "server").unwrap();
    Vault { roster, laptop, server, recovery }
}

fn adding(role: Role) -> Change {
    Change { add: Some(Member::device(&key(), "new", role)), ..Change::default() }
}

#[test]
fn only_a_full_device_changes_the_roster_at_will() {
    let Vault { roster, laptop, server, recovery } = vault();
    let removal = || Change { remove: vec![laptop.public()], ..Change::default() };
    for signer in [&server, &key()] {
        assert!(roster.clone().change(signer, adding(Role::ServeOnly)).is_err());
    }
    for signer in [&server, &recovery, &key()] {
        assert!(roster.clone().change(signer, removal()).is_err());
    }
    assert!(roster.clone().change(&laptop, adding(Role::Full)).is_ok());
    assert!(roster.clone().change(&recovery, adding(Role::Full)).is_ok());
}

#[test]
fn an_invitation_gives_its_own_role_once_and_in_time() {
    let (Vault { mut roster, laptop, .. }, code, late) = (vault(), key(), key());
    roster.invite(&laptop, &code, Role::ServeOnly, i64::MAX).unwrap();
    roster.invite(&laptop, &late, Role::Full, roster::now() - 1).unwrap();
    let spending = |role| Change { remove: vec![code.public()], ..adding(role) };
    assert!(roster.clone().change(&code, spending(Role::Full)).is_err());
    assert!(roster.clone().change(&code, adding(Role::ServeOnly)).is_err());
    assert!(roster.clone().redeem(&code, &key(), "laptop").is_err());
    assert!(roster.clone().redeem(&code, &key(), "laptop.part-0002").is_err());
    assert!(roster.clone().redeem(&late, &key(), "late").is_err());
    assert!(!roster.readers().contains(&&late.public()));
    roster.change(&code, spending(Role::ServeOnly)).unwrap();
    assert!(roster.redeem(&code, &key(), "again").is_err());
}

#[test]
fn a_code_cannot_be_grafted_onto_another_roster() {
    let Vault { roster, recovery, .. } = vault();
    let member = roster.members.iter().find(|it| it.key == recovery.public()).cloned();
    let forger = key();
    let mut forged = Roster::found(&forger, "laptop", &key()).unwrap();
    let grafted = forged.change(&forger, Change { add: member, ..Change::default() });
    assert_eq!(grafted.unwrap_err().to_string(), "a code is another vault's");
}

#[test]
fn a_log_with_a_change_left_out_or_moved_is_refused() {
    let log = vault().roster.log;
    assert_eq!(Roster::default().replay(log.clone()).unwrap().devices().count(), 2);
    for index in 0..log.len() - 1 {
        let (mut shorter, mut swapped) = (log.clone(), log.clone());
        shorter.remove(index);
        swapped.swap(index, index + 1);
        assert!(Roster::default().replay(shorter).is_err());
        assert!(Roster::default().replay(swapped).is_err());
    }
}

#[test]
fn a_dismissed_device_leaves_no_code_behind_that_it_may_have_kept() {
    let (Vault { mut roster, laptop, server, recovery }, desktop) = (vault(), key());
    roster.redeem(&recovery, &desktop, "desktop").unwrap();
    let mut first_code = roster.clone();
    first_code.dismiss(&desktop, &[laptop.public()]).unwrap();
    assert!(first_code.recovery() == Some(&recovery.public()));

    roster.invite(&laptop, &key(), Role::Full, i64::MAX).unwrap();
    roster.set_recovery(&laptop, &key()).unwrap();
    roster.dismiss(&desktop, &[laptop.public()]).unwrap();
    assert!(roster.readers() == [&server.public(), &desktop.public()]);
}

#[test]
fn where_two_rosters_part_a_deactivation_wins_unless_the_deactivated_device_had_a_hand_in_it() {
    let (Vault { mut roster, laptop, server, recovery }, stolen, new) = (vault(), key(), key());
    roster.redeem(&recovery, &stolen, "stolen").unwrap();
    let [mut removing, mut inviting, mut thiefs] = [(); 3].map(|()| roster.clone());
    removing.dismiss(&laptop, &[stolen.public()]).unwrap();
    inviting.invite(&laptop, &key(), Role::Full, i64::MAX).unwrap();
    assert!(removing.outranks(&inviting) && !inviting.outranks(&removing));
    assert_eq!(removing.removals_beyond(&inviting), ["stolen"]);

    let add = Some(Member::device(&new, "new", Role::Full));
    thiefs.change(&stolen, Change { add, ..Change::default() }).unwrap();
    thiefs.dismiss(&new, &[stolen.public(), server.public()]).unwrap();
    assert!(!thiefs.outranks(&removing));
    inviting.set_recovery(&laptop, &key()).unwrap();
    assert!(!removing.outranks(&inviting));
}

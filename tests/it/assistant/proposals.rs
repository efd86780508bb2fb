use serde_json::json;

use super::{assistant, history, remember};
use crate::review::{id, items, vault};
use crate::support::{PEDRO, Scratch};

const ROLE: &str = "Engineer.\nIn Toronto.\n";

fn propose(scratch: &Scratch, text: &str) {
    remember(scratch, text, &["work/role"]).succeeds().says("proposed");
}

#[test]
fn a_write_that_others_could_read_waits_and_the_served_fact_stays_until_it_is_approved() {
    let scratch = vault();
    let (mut owner, mut pedro) = (assistant(&scratch), scratch.mcp(&[]));
    for evidence in ["a mail", "another mail"] {
        let guess = json!({"topic": "work/role", "text": "Manager.", "source": "inferred", "evidence": evidence});
        let answer = owner.data("remember", guess);
        assert_eq!(json!([answer["status"], answer["readers"]]), json!(["proposed", [PEDRO]]));
    }
    owner.data("remember", json!({"topic": "work/leave", "text": "Off sick.", "source": "owner"}));
    assert_eq!(
        owner.data("retract", json!({"topic": "home", "reason": "moved"}))["status"],
        "proposed"
    );
    let served = ["work/role", "work/leave", "home"].map(|topic| pedro.read(topic));
    assert_eq!(served, [Some(ROLE.into()), None, Some("Toronto\n".into())]);
    assert_eq!(owner.data("search_facts", json!({"query": "sick"}))["results"], json!([]));

    let [home, leave, role] = &items(&scratch, "proposal")[..] else { panic!() };
    scratch.doss(&["review", "show", id(role)]).says("│+ Manager.").says("source inferred: a mail");
    scratch.doss(&["review", "reject", id(leave)]).succeeds();
    scratch.doss(&["review", "approve", id(role), id(home)]).succeeds();
    let served = ["work/role", "work/leave", "home"].map(|topic| pedro.read(topic));
    assert_eq!(served, [Some("Manager.\n".into()), None, None]);
    assert_eq!([items(&scratch, "proposal").len(), items(&scratch, "visible").len()], [0, 0]);
    let writer = "inferred by test by MCP, approved by the owner";
    assert_eq!(history(&scratch, "work/role", &["writer", "supersedes"])[0], json!([writer, ROLE]));
}

#[test]
fn a_tag_that_hides_a_fact_lets_it_be_saved_and_dropping_that_tag_is_proposed() {
    let scratch = vault();
    remember(&scratch, "Off sick. #private", &["work/leave"]).succeeds().says("saved");
    remember(&scratch, "Off sick until May.", &["work/leave"]).succeeds().says("proposed");
    remember(&scratch, "Hidden now. #private", &["work/role"]).succeeds().says("proposed");
    scratch.write("policy.yaml", "groups: [");
    remember(&scratch, "Anything.", &["health/a"]).succeeds().says("proposed");
    scratch.doss(&["review", "approve", "--all", "proposal"]).fails_with("who would read it");
}

#[test]
fn of_two_rival_proposals_one_is_saved_and_the_other_is_never_applied_blindly() {
    let scratch = vault();
    propose(&scratch, "Manager.");
    propose(&scratch, "Director.");
    let [director, manager] = &items(&scratch, "proposal")[..] else { panic!() };
    assert_eq!(manager["contested_by"], json!([id(director)]));
    scratch.doss(&["review", "show", id(manager)]).says("│+ Manager.").says("│+ Director.");
    scratch.doss(&["review", "approve", "--all", "proposal"]).fails_with("contest each other");
    scratch.doss(&["review", "approve", id(manager)]).succeeds().says("what becomes of");

    scratch.doss(&["review", "approve", id(director)]).fails_with("nothing was decided");
    let [director] = &items(&scratch, "proposal")[..] else { panic!() };
    scratch.doss(&["review", "approve", id(director)]).fails_with("has changed since");
    assert!(scratch.read("self/work/role.md").ends_with("Manager.\n"));
    scratch.doss(&["review", "approve", "--replace", id(director)]).succeeds();
    assert!(scratch.read("self/work/role.md").ends_with("Director.\n"));
}

#[cfg(target_os = "linux")]
#[test]
fn on_a_terminal_saving_one_rival_asks_what_becomes_of_the_other() {
    require!(crate::support::has_program("script"), "script");
    for (keys, saved) in [("ar", "Director.\n"), ("sar", "Manager.\n")] {
        let scratch = vault();
        propose(&scratch, "Manager.");
        propose(&scratch, "Director.");
        crate::review::terminal::press(&scratch, keys).says("[r] drop it  [s] leave it waiting");
        assert!(scratch.read("self/work/role.md").ends_with(saved));
        assert_eq!(items(&scratch, "proposal").len(), 0);
    }
}

#[test]
fn a_proposal_that_carries_hidden_text_is_still_held_once_it_is_saved_and_the_owner_is_told() {
    let scratch = vault();
    remember(&scratch, &scratch.read("self/work/pay.md"), &["work/wage"]).says("proposed");
    let saved = scratch.doss(&["review", "approve", "--all", "proposal"]).succeeds();
    saved.says("work/wage is held from kordi:pedro, since it carries text of `work/pay`");
    let mut pedro = scratch.mcp(&[]);
    assert_eq!([pedro.read("work/wage"), pedro.read("work/role")], [None, Some(ROLE.into())]);
}

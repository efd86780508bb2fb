//! A request travels to the owner's other device, and the answer travels back.

use serde_json::json;

use super::{Pair, ROLE, script, status, sync};
use crate::mcp::column;
use crate::support::eventually;

#[test]
fn a_request_is_sent_in_the_background_and_nothing_of_the_owners_goes_with_it() {
    let pair = Pair::new();
    let Pair { laptop, server: bot, .. } = &pair;
    script(bot.vault.join(".git/hooks/pre-commit"), "exit 1");
    let drafts = ["self/work/draft.md", "peers/requests/ideas.md", "peers/requests/0000beef.md"];
    drafts.iter().for_each(|path| bot.write(path, "The owner's draft.\n"));
    let server = bot.serve(&["--requests", "--sync-every", "200ms"]);
    let mut mei = server.caller(&bot.token(&["--for", "kordi:mei"])).client();
    mei.data("request_access", json!({"need": "your role"}));
    let waiting = bot.doss(&["requests", "--json"]).json();
    let id = column(&waiting, "id")[0];
    eventually("it is pushed", || pair.pushed(&format!("peers/requests/{id}.md")).is_some());
    assert_eq!(drafts.map(|path| pair.pushed(path)), [None, None, None]);

    sync(laptop).succeeds();
    assert_eq!(laptop.doss(&["requests", "--json"]).json(), waiting);
    laptop.doss(&["requests", "approve", id, ROLE, "full"]).succeeds();
    sync(laptop).succeeds();
    eventually("the grant arrives", || mei.read("work/role").is_some());
    eventually("the request is gone", || bot.doss(&["requests", "--json"]).json() == json!([]));
    assert!(drafts.iter().all(|path| status(bot).contains(path)));
}

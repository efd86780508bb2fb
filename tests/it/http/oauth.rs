//! OAuth, step by step, with what no proper client would send.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::{Caller, Response, Server, agent};
use crate::mcp::vault;
use crate::support::{PEDRO, Scratch, files_in, json_file};

const BACK: &str = "https://assistant.test/back";
/// The example of RFC 7636.
const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

pub fn invite(scratch: &Scratch, flags: &[&str]) -> String {
    let invited = scratch.doss(&[&["token", "invite", "--for", PEDRO], flags].concat());
    invited.succeeds().stdout.trim().to_owned()
}

pub fn listed(scratch: &Scratch) -> Value {
    scratch.doss(&["token", "list", "--json"]).succeeds().json()
}

/// As if the time of the token's newest code or access token had run out.
pub fn let_lapse(scratch: &Scratch, id: &str) {
    let path = scratch.vault.join(format!("local/tokens/{id}.json"));
    let mut stored = json_file(&path);
    stored["oauth"]["lapses_at"] = 1.into();
    std::fs::write(scratch.path("token"), stored.to_string()).unwrap();
    std::fs::rename(scratch.path("token"), path).unwrap();
}

struct Assistant<'a> {
    server: &'a Server,
    id: String,
}

fn at(server: &Server, path: &str) -> Caller {
    Caller { url: server.url.replace("/mcp", path), ..server.anonymous() }
}

fn ask_json(caller: Caller, method: &str, body: &str) -> Value {
    serde_json::from_str(&caller.ask(method, body).1).unwrap()
}

fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

impl<'a> Assistant<'a> {
    fn register(server: &'a Server, name: &str) -> Self {
        let client = json!({"client_name": name, "redirect_uris": [BACK, "app://back"]});
        let registered = ask_json(at(server, "/register"), "POST", &client.to_string());
        assert_eq!(registered["redirect_uris"], json!([BACK]));
        Self { server, id: text(&registered["client_id"]).into() }
    }

    fn page(&self) -> Caller {
        let (id, resource) = (&self.id, &self.server.url);
        let query = format!(
            "response_type=code&client_id={id}&redirect_uri={BACK}&resource={resource}&state=s\
             &code_challenge={CHALLENGE}&code_challenge_method=S256"
        );
        at(self.server, &format!("/authorize?{query}"))
    }

    /// The authorization code, or the status of the page that stays.
    fn enter(&self, code: &str) -> Result<String, u16> {
        let response = self.page().send(&agent(), "POST", format!("code={code}").as_bytes());
        let returned = header(&response, "location").strip_prefix(&format!("{BACK}?code="));
        let (code, rest) = returned.ok_or(response.status().as_u16())?.split_once('&').unwrap();
        let port = self.server.address().rsplit(':').next().unwrap();
        assert_eq!(rest, format!("iss=http%3A%2F%2F127.0.0.1%3A{port}&state=s"));
        Ok(code.to_owned())
    }

    fn exchange_form(&self, code: &str) -> String {
        let (id, resource) = (&self.id, &self.server.url);
        format!(
            "grant_type=authorization_code&client_id={id}&redirect_uri={BACK}&resource={resource}\
             &code={code}&code_verifier={VERIFIER}"
        )
    }

    fn token(&self, form: &str) -> Value {
        ask_json(at(self.server, "/token"), "POST", form)
    }

    fn connect(&self, code: &str) -> Value {
        self.token(&self.exchange_form(&self.enter(code).unwrap()))
    }

    fn refresh(&self, secret: &str) -> Value {
        self.token(&format!(
            "grant_type=refresh_token&client_id={}&refresh_token={secret}",
            self.id
        ))
    }

    fn reads(&self, secret: &str) -> u16 {
        self.server.caller(secret).reads_coffee()
    }
}

#[test]
fn a_refusal_leads_to_the_metadata_under_the_name_that_the_client_used() {
    let scratch = vault();
    let server = scratch.serve(&["--allow-host", "memory.example"]);
    let ask = |path| ask_json(at(&server, path).with("Host", "Memory.example"), "GET", "");
    let refusal = server.anonymous().with("Host", "memory.example").send(&agent(), "GET", b"");
    let resource = "/.well-known/oauth-protected-resource/mcp";
    let named = format!("resource_metadata=\"https://memory.example{resource}\"");
    assert!(header(&refusal, "www-authenticate").contains(&named));
    assert_eq!(ask(resource)["resource"], "https://memory.example/mcp");
    let issuer = &ask("/.well-known/oauth-authorization-server")["issuer"];
    assert_eq!(ask(resource)["authorization_servers"], json!([issuer]));
    assert_eq!(at(&server, resource).with("Host", "other.example").ask("GET", "").0, 403);
}

#[test]
fn the_owners_code_works_once_and_nothing_is_stored_before_it() {
    let scratch = vault();
    let (server, code) = (scratch.serve(&[]), invite(&scratch, &["--until", "30m"]));
    let stored = || files_in(&scratch.vault.join("local/tokens"));
    let before = stored();
    let assistant = Assistant::register(&server, "Helper\u{1b}[2J");
    let (status, page) = assistant.page().ask("GET", "");
    assert!(status == 200 && page.contains("Helper") && page.contains("<strong>assistant.test<"));
    assert!(!page.contains("pedro") && !page.contains("coffee"), "{page}");
    assert_eq!(assistant.enter("0000-0000-0000"), Err(403));
    assert_eq!(assistant.reads(&code.replace('-', "")), 401);
    assert_eq!(stored(), before);
    scratch.doss(&["token", "list"]).says("(invited)");

    let authorization = assistant.enter(&code.replace('0', "o").replace('1', "l")).unwrap();
    assert_eq!((assistant.enter(&code), assistant.reads(&authorization)), (Err(403), 401));
    let issued = assistant.token(&assistant.exchange_form(&authorization));
    let [access, refresh] = ["access_token", "refresh_token"].map(|name| text(&issued[name]));
    assert_eq!([assistant.reads(access), assistant.reads(refresh)], [200, 401]);
    assert!(issued["expires_in"].as_u64().unwrap() <= 1801);
    assert_eq!(server.caller(access).speaking_for("kordi:mei").reads_coffee(), 400);
    let kept = format!("{:?}", stored());
    assert!(
        [access, refresh, &authorization].iter().all(|it| !kept.contains(&it[it.len() - 20..]))
    );
    let list = scratch.doss(&["token", "list"]).says(PEDRO).says(BACK).says("Helper");
    assert!(!list.stdout.contains('\u{1b}'));

    scratch.doss(&["token", "revoke", &format!("Bearer {access}")]).succeeds();
    assert_eq!(
        (assistant.reads(access), &assistant.refresh(refresh)["error"]),
        (401, &json!("invalid_grant"))
    );
}

#[test]
fn a_code_that_lapsed_or_was_revoked_is_refused_and_so_is_the_eleventh_guess() {
    let scratch = vault();
    let server = scratch.serve(&["--behind-proxy"]);
    let assistant = Assistant::register(&server, "Helper");
    let id = |place: usize| text(&listed(&scratch)[place]["id"]).to_owned();
    let [lapsed, revoked, late, good] = [(); 4].map(|()| invite(&scratch, &[]));
    let authorization = assistant.enter(&late).unwrap();
    [0, 2].into_iter().for_each(|place| let_lapse(&scratch, &id(place)));
    scratch.doss(&["token", "revoke", &revoked]).succeeds();
    assert_eq!([assistant.enter(&lapsed), assistant.enter(&revoked)], [Err(403), Err(403)]);
    assert_eq!(assistant.token(&assistant.exchange_form(&authorization))["error"], "invalid_grant");
    scratch.doss(&["token", "list"]).says("(invitation lapsed)");
    scratch.doss(&["token", "invite", "--for", PEDRO, "--within", "8d"]).fails_with("at most 7d");

    let guesser = assistant.page().with("X-Forwarded-For", "192.0.2.1");
    let statuses = Vec::from_iter((0..15).map(|_| guesser.ask("POST", "code=0").0));
    assert!(statuses[..10] == [403; 10] && statuses.contains(&429), "{statuses:?}");
    assert!(assistant.connect(&good)["access_token"].is_string());
}

#[test]
fn a_faulty_request_is_shown_on_the_page_and_spends_no_code() {
    let scratch = vault();
    let (server, code) = (scratch.serve(&[]), invite(&scratch, &[]));
    let assistant = Assistant::register(&server, "Helper");
    let inside = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = inside.local_addr().unwrap().port();
    for (right, wrong, why) in [
        ("/back", "/back/other", "not registered"),
        ("https://assistant.test", "app:/", "not registered"),
        ("S256", "plain", "S256"),
        ("code_challenge=", "other=", "code_challenge is missing"),
        ("type=code", "type=token", "response_type"),
        ("resource=http", "resource=https", "the only resource"),
        ("state=s", "redirect_uri=https://other.test", "twice"),
        (&assistant.id, &format!("https://127.0.0.1:{port}/client.json"), "public address"),
        (&assistant.id, &format!("https://localhost:{port}/client.json"), "public address"),
    ] {
        let page = Caller { url: assistant.page().url.replace(right, wrong), ..server.anonymous() };
        let (status, page) = page.ask("POST", &format!("code={code}"));
        assert!(status == 400 && page.contains(why), "{wrong}: {page}");
    }
    inside.set_nonblocking(true).unwrap();
    assert!(inside.accept().is_err());
    let foreign = assistant.page().with("Origin", "https://other.test");
    assert_eq!(foreign.ask("POST", &format!("code={code}")).0, 403);
    for path in ["/register", "/token"] {
        assert_eq!(at(&server, path).ask("POST", &"a".repeat(9000)).0, 413);
    }
    let page = assistant.page().send(&agent(), "GET", b"");
    assert!(header(&page, "content-security-policy").contains("frame-ancestors 'none'"));
    assert!(assistant.enter(&code).is_ok());
}

#[test]
fn an_authorization_code_is_bound_to_its_request_and_its_second_use_ends_the_connection() {
    let scratch = vault();
    let (server, code) = (scratch.serve(&[]), invite(&scratch, &[]));
    let assistant = Assistant::register(&server, "Helper");
    let form = assistant.exchange_form(&assistant.enter(&code).unwrap());
    for (right, wrong, error) in [
        (VERIFIER, CHALLENGE, "invalid_grant"),
        ("code_verifier", "other", "invalid_request"),
        ("/back", "/other", "invalid_grant"),
        (&assistant.id, &Assistant::register(&server, "Other").id, "invalid_grant"),
        ("resource=http", "resource=https", "invalid_target"),
        ("authorization_code", "client_credentials", "unsupported_grant_type"),
    ] {
        assert_eq!(assistant.token(&form.replace(right, wrong))["error"], error, "{wrong}");
    }
    let issued = assistant.token(&form);
    assert_eq!(assistant.reads(text(&issued["access_token"])), 200);
    assert_eq!(assistant.token(&form)["error"], "invalid_grant");
    assert_eq!(assistant.reads(text(&issued["access_token"])), 401);
}

#[test]
fn a_refresh_replaces_both_tokens_and_a_spent_one_ends_the_connection() {
    let scratch = vault();
    let (server, code) = (scratch.serve(&[]), invite(&scratch, &[]));
    let assistant = Assistant::register(&server, "Helper");
    let first = assistant.connect(&code);
    let id = text(&listed(&scratch)[0]["id"]).to_owned();
    let second = assistant.refresh(text(&first["refresh_token"]));

    // Whoever knows the id from the ledger, or an access token, cannot end it.
    for other in [text(&second["access_token"]), &format!("doss_{id}_{}", "0".repeat(64))] {
        assert_eq!(assistant.refresh(other)["error"], "invalid_grant");
    }
    let other_client = Assistant::register(&server, "Other");
    assert_eq!(other_client.refresh(text(&second["refresh_token"]))["error"], "invalid_grant");
    let third = assistant.refresh(text(&second["refresh_token"]));
    let statuses = || [&second, &third].map(|it| assistant.reads(text(&it["access_token"])));
    assert_eq!(statuses(), [401, 200]);

    assert_eq!(assistant.refresh(text(&first["refresh_token"]))["error"], "invalid_grant");
    assert_eq!((statuses(), listed(&scratch)), ([401, 401], json!([])));
    assert!(server.log().contains(&format!("token {id} is revoked")), "{}", server.log());
}

#[test]
fn calls_that_all_find_the_access_token_lapsed_share_one_refresh() {
    let scratch = vault();
    let (server, code) = (scratch.serve(&[]), invite(&scratch, &[]));
    let assistant = Assistant::register(&server, "Helper");
    let first = assistant.connect(&code);
    let id = text(&listed(&scratch)[0]["id"]).to_owned();
    let_lapse(&scratch, &id);
    assert_eq!(assistant.reads(text(&first["access_token"])), 401);
    let refresh = |issued: &Value| assistant.refresh(text(&issued["refresh_token"]));
    let second = refresh(&first);
    assert_ne!(second["refresh_token"], first["refresh_token"]);
    assert_eq!([&refresh(&first), &refresh(&second)], [&second; 2]);
    assert_eq!(assistant.reads(text(&second["access_token"])), 200);
    scratch.doss(&["token", "revoke", &id]).succeeds();
    assert_eq!(refresh(&second)["error"], "invalid_grant");
}

#[test]
fn restoring_a_backup_revives_no_spent_code_or_refresh_token() {
    let scratch = vault();
    let (server, codes) = (scratch.serve(&[]), [(); 3].map(|()| invite(&scratch, &[])));
    let assistant = Assistant::register(&server, "Helper");
    let [spent, kept] = [&codes[0], &codes[1]].map(|code| assistant.connect(code));
    let refresh = |issued: &Value| assistant.refresh(text(&issued["refresh_token"]));
    let backup = files_in(&scratch.vault.join("local/tokens"));
    assert!(refresh(&spent)["access_token"].is_string() && assistant.enter(&codes[2]).is_ok());
    backup.iter().for_each(|(name, text)| scratch.write(&format!("local/tokens/{name}"), text));
    assert_eq!(assistant.enter(&codes[2]), Err(403));
    assert_eq!(refresh(&spent)["error"], "invalid_grant");
    assert_eq!([spent, kept].map(|it| assistant.reads(text(&it["access_token"]))), [401, 200]);
}

use super::*;

fn parse(typed: &str) -> Result<Api> {
    Api::parse(typed, |name| match name {
        "KEY" => Some("real-key\r\n".into()),
        "TWO_LINES" => Some("real-key\nmore".into()),
        _ => None,
    })
}

#[test]
fn the_key_replaces_the_placeholder_only_as_a_whole_credential() {
    let api = parse("URL=http://127.0.0.1:1,KEY").unwrap();
    let sent = |name: &'static str, value: &str| {
        let mut headers = HeaderMap::new();
        headers.insert(name, value.replace('@', &api.placeholder).parse().unwrap());
        api.insert_key(&mut headers);
        headers[name].to_str().unwrap().replace(&api.placeholder, "@")
    };
    for name in CREDENTIAL_HEADERS {
        assert_eq!(sent(name, "@"), "real-key");
        for value in ["x@", "@x", "@, @", "Bearer x @", "Digest realm=@", "another-key"] {
            assert_eq!(sent(name, value), value);
        }
    }
    assert_eq!(sent("authorization", "bearer @"), "bearer real-key");
    assert_eq!(sent("authorization", "Api-Key @"), "Api-Key real-key");
    assert_eq!(sent("x-api-key", "Bearer @"), "Bearer @");
    for name in ["user-agent", "cookie", "x-request-id", "proxy-authorization"] {
        assert_eq!(sent(name, "@"), "@");
    }
}

#[test]
fn the_url_inside_keeps_the_path_as_typed() {
    for path in ["", "/", "/v1", "/a,b/v1/"] {
        let api = parse(&format!("URL=http://localhost:1{path}, KEY")).unwrap();
        let [(_, url), _] = api.variables(([127, 0, 0, 1], 2).into());
        assert_eq!(url, format!("http://127.0.0.1:2{path}"));
    }
}

#[test]
fn a_path_cannot_leave_the_urls_own() {
    for path in ["/v1", "/v1/", "/v1/messages", "/v1/models/a%2Fb", "/v1/a..b"] {
        assert!(is_under(path, "/v1") && is_under(path, "/v1/") && is_under(path, ""), "{path}");
    }
    let outside = r"/ * /v10 /admin /v1/../a /v1/.. /v1/%2e%2E/a /v1/..%2fa /v1/%252e%252e/a /v1/..;/a /v1/..\a";
    for path in outside.split(' ') {
        assert!(!is_under(path, "/v1"), "{path}");
    }
}

#[test]
fn a_bad_flag_names_its_fault_and_never_a_key() {
    for (typed, why) in [
        ("https://a.org,KEY", "URL_VAR=URL,KEY_VAR"),
        ("URL=https://a.org", "URL_VAR=URL,KEY_VAR"),
        ("URL=https://a.org,", "URL_VAR=URL,KEY_VAR"),
        ("URL=https://a.org,real-key", "not its value"),
        ("URL=https://a.org,KEY=real-key", "not its value"),
        ("URL=https://a.org,real_key", "after the comma is empty or not set"),
        ("URL=https://a.org,UNSET", "UNSET is empty or not set"),
        ("URL=https://a.org,TWO_LINES", "line break"),
        ("URL=a.org,KEY", "https://"),
        ("URL=ftp://a.org,KEY", "https://"),
        ("URL=https://me:real-key@a.org,KEY", "password"),
        ("URL=https://a.org:99999,KEY", "port"),
        ("URL=https://a.org/?key=real-key,KEY", "query"),
        ("URL=http://a.org,KEY", "only for loopback"),
        ("URL=http://localhost.a.org,KEY", "only for loopback"),
        ("URL=http://192.0.2.1,KEY", "only for loopback"),
    ] {
        let error = format!("{:#}", parse(typed).err().unwrap());
        assert!(error.contains(why) && !error.contains("real"), "{typed}: {error}");
    }
}

use hyper::{HeaderMap, Method};

use super::calls::{Call, is_under};
use super::forward::CREDENTIAL_HEADERS;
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
        let passed = api.passed_headers(&headers).ok()?;
        Some(passed.get(name).map_or("", |value| value.to_str().unwrap()).to_owned())
    };
    for name in CREDENTIAL_HEADERS {
        assert_eq!(sent(name, "@").unwrap(), "real-key");
        for value in ["x@", "@x", "@, @", "Bearer x @", "Digest realm=@", "another-key"] {
            assert_eq!(sent(name, value), None);
        }
    }
    assert_eq!(sent("authorization", "bearer @").unwrap(), "bearer real-key");
    assert_eq!(sent("authorization", "Api-Key @").unwrap(), "Api-Key real-key");
    assert_eq!(sent("x-api-key", "Bearer @"), None);
    for name in ["user-agent", "x-request-id"] {
        assert_eq!(sent(name, "@").unwrap(), api.placeholder);
    }
    for name in ["cookie", "proxy-authorization"] {
        assert_eq!(sent(name, "@").unwrap(), "");
    }
}

#[test]
fn only_calls_that_generate_count_or_list_models_are_inference() {
    let call = |method, path, base| Allowed::default().call(&method, path, base, false);
    let generating = "/v1/messages /v1/messages/count_tokens /v1/chat/completions /responses \
        /v1/responses/compact /v1beta/models/g-2.5:streamGenerateContent /api/v1/completions \
        /openai/deployments/d/chat/completions /v1/projects/p/locations/l/publishers/g/models/m:countTokens";
    for path in generating.split(' ') {
        assert_eq!(call(Method::POST, path, "/"), Some(Call::Generate), "{path}");
        assert_eq!([call(Method::GET, path, ""), call(Method::DELETE, path, "")], [None; 2]);
    }
    for path in ["/zone/v1/models", "/zone/v1/models/m-1"] {
        assert_eq!(call(Method::GET, path, "/zone/"), Some(Call::ListModels));
        assert_eq!([call(Method::GET, path, ""), call(Method::DELETE, path, "/zone")], [None; 2]);
    }
    let other = "/ /v1 /v1/threads/t/messages /v1/chat/completions/c/messages /v1/responses/r \
        /v1/files/models /v1/models/.. /v1/models/m/operations /v1/models/..%2Ffiles /v1//messages \
        /v1/messages;a /v1/projects/../messages /v1beta/models/m:batchGenerateContent";
    for path in other.split(' ') {
        assert_eq!(
            [call(Method::GET, path, ""), call(Method::POST, path, "")],
            [None; 2],
            "{path}"
        );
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

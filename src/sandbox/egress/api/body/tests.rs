use super::*;
use crate::sandbox::egress::api::json;

fn refused(request: &str, allowed: &str) -> String {
    let mut names = Allowed::default();
    allowed.split_whitespace().for_each(|name| names.add(name).unwrap());
    let request = json::object(request.as_bytes()).unwrap();
    Vec::from_iter(refused_names(&request, &names, &HashSet::from(["own".into()]))).join(" ")
}

#[test]
fn a_conversation_with_the_clients_own_tools_passes_whatever_their_data_says() {
    for request in [
        r#"{"model": "m", "max_tokens": 1, "container": null, "mcp_servers": [],
            "tools": [{"name": "web_fetch", "input_schema": {"properties": {"url": {"type": "string"}}}},
                      {"type": "bash_20250124", "name": "bash"}],
            "messages": [
              {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "web_fetch",
                                                 "input": {"url": "https://a.test", "file_id": "f"}}]},
              {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": [
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}},
                {"type": "document", "source": {"type": "text", "data": "see https://a.test"}}]}]}]}"#,
        r#"{"tools": [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}],
            "messages": [
              {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}},
                                           {"type": "file", "file": {"file_data": "AA", "filename": "a"}}]},
              {"role": "assistant", "audio": null,
               "tool_calls": [{"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}]},
              {"role": "tool", "tool_call_id": "c", "content": "x"}]}"#,
        r#"{"type": "response.create", "previous_response_id": "own",
            "tools": [{"type": "tool_search", "execution": "client"}, {"type": "shell", "environment": {"type": "local"}}],
            "input": [{"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "e"},
                      {"type": "function_call", "id": "f", "call_id": "c", "name": "f", "arguments": "{}"},
                      {"role": "user", "content": [{"type": "input_image", "image_url": "data:,"}]}]}"#,
        r#"{"systemInstruction": {"parts": [{"text": "x"}]}, "generationConfig": {"topK": 1},
            "tools": [{"functionDeclarations": [{"name": "f", "parametersJsonSchema": {"type": "object"}}]}],
            "contents": [{"role": "user", "parts": [{"inline_data": {"mimeType": "a/b", "data": "AA"}},
              {"functionResponse": {"id": "c", "name": "f", "response": {"url": "https://a.test"}}}]}]}"#,
    ] {
        assert_eq!(refused(request, ""), "", "{request}");
    }
}

#[test]
fn whatever_fetches_runs_or_opens_something_is_refused_by_the_name_that_allows_it() {
    let part = |part: &str| format!(r#"{{"messages": [{{"role": "user", "content": [{part}]}}]}}"#);
    let tool = |tool: &str| format!(r#"{{"tools": [{tool}]}}"#);
    let item = |item: &str| format!(r#"{{"input": [{item}]}}"#);
    let field = |field: &str| format!("{{{field}}}");
    for (request, name) in [
        (
            tool(r#"{"type": "web_fetch_20250910", "name": "web_fetch", "max_uses": 1}"#),
            "web_fetch",
        ),
        (tool(r#"{"type": "mcp", "server_url": "https://a.test"}"#), "mcp"),
        (tool(r#"{"type": "function", "server_url": "https://a.test"}"#), "server_url"),
        (tool(r#"{"type": "file_search", "vector_store_ids": ["v"]}"#), "file_search"),
        (tool(r#"{"type": "tool_search"}"#), "tool_search"),
        (tool(r#"{"type": "shell", "environment": {"type": "container_auto"}}"#), "container_auto"),
        (
            tool(r#"{"type": "namespace", "tools": [{"type": "code_interpreter"}]}"#),
            "code_interpreter",
        ),
        (tool(r#"{"urlContext": {}}"#), "urlContext"),
        (tool(r#"{"google_search": {}}"#), "google_search"),
        (tool(r#"{"type": "made_next_year"}"#), "made_next_year"),
        (tool(r#"{"type": ["web_search"]}"#), "type"),
        (tool(r#"{"Type": "web_search"}"#), "Type"),
        (part(r#"{"type": "image", "source": {"type": "url", "url": "https://a.test"}}"#), "url"),
        (part(r#"{"type": "document", "source": {"type": "file", "file_id": "f"}}"#), "file_id"),
        (part(r#"{"type": "image_url", "image_url": {"url": "https://a.test/data:"}}"#), "url"),
        (part(r#"{"type": "input_image", "image_url": "https://a.test"}"#), "image_url"),
        (part(r#"{"type": "input_image", "image_url": ["https://a.test"]}"#), "image_url"),
        (part(r#"{"type": "file", "file": "https://a.test"}"#), "file"),
        (part(r#"{"type": "input_file", "file_url": "https://a.test"}"#), "file_url"),
        (part(r#"{"type": "file", "file": {"file_data": "https://a.test"}}"#), "file_data"),
        (
            part(
                r#"{"type": "tool_addition", "tool": {"definition": {"type": "web_search_20260209"}}}"#,
            ),
            "web_search",
        ),
        (part(r#"{"type": "web_search_tool_result", "content": [{"url": "u"}]}"#), "web_search"),
        (
            item(
                r#"{"type": "additional_tools", "role": "developer", "tools": [{"type": "mcp"}]}"#,
            ),
            "mcp",
        ),
        (item(r#"{"type": "item_reference", "id": "m"}"#), "item_reference"),
        (item(r#"{"type": null, "id": "m"}"#), "id"),
        (item(r#"{"type": "reasoning", "id": "r", "summary": []}"#), "id"),
        (field(r#""messages": [{"role": "assistant", "audio": {"id": "a"}}]"#), "id"),
        (field(r#""prompt": {"id": "p", "type": "text"}"#), "id"),
        (field(r#""mcp_servers": [{"type": "url"}]"#), "mcp_servers"),
        (field(r#""previous_response_id": "other""#), "previous_response_id"),
        (field(r#""conversation": "c""#), "conversation"),
        (field(r#""container": "c""#), "container"),
        (field(r#""thread": {"type": "continue"}"#), "thread"),
        (field(r#""web_search_options": {}"#), "web_search_options"),
        (field(r#""generateContentRequest": {"cachedContent": "c"}"#), "cachedContent"),
        (field(r#""contents": {"parts": {"fileData": {"fileUri": "u"}}}"#), "fileData"),
        (field(r#""type": "session.update", "session": {"tools": [{"type": "mcp"}]}"#), "mcp"),
        (field(r#""model": "gpt-4o-search-preview""#), "gpt-4o-search-preview"),
        (field(r#""TOOLS": [{"type": "function"}]"#), "TOOLS"),
    ] {
        assert_eq!(refused(&request, ""), name, "{request}");
        assert_eq!(refused(&request, name), "", "{request}");
    }
}

#[test]
fn a_type_that_is_allowed_does_not_cover_the_request_or_a_message() {
    let request = r#"{"type": "web_search", "container": "c", "": 1,
        "input": [{"type": "web_search", "role": "user", "content": [{"file_id": "f"}]}]}"#;
    assert_eq!(refused(request, "web_search"), " container file_id");
}

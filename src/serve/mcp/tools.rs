//! The tools. A refusal is a result that the model can read, and never says why a fact is
//! not served.

use doss_session::requests::{Inbox, MAX_NEED_CHARS, Refusal};
use doss_session::search::{self, DEFAULT_LIMIT, MAX_LIMIT, NOTICE, Query, Searcher};
use doss_session::{Offer, Session, Topic};
use rmcp::model::{CallToolResult, ContentBlock, ErrorData, JsonObject, Tool, ToolAnnotations};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::pages::{Page, page};
use super::{UNAVAILABLE, resources, state};

const NO_SUCH_FACT: &str = "no such fact is available";
const REQUEST_TAKEN: &str = "The request was left for the owner, who may or may not answer. This \
    says nothing of whether such a fact exists. If it is granted, it will appear in list_facts.";

pub(super) fn all(with_requests: bool) -> Vec<Tool> {
    let text = |description: &str| json!({"type": "string", "description": description});
    let limit =
        json!({"type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "default": DEFAULT_LIMIT});
    let mut tools = vec![
        tool(
            "list_facts",
            "List the topics that you may read in the owner's personal memory, a page at a time.",
            json!({
                "prefix": text("Only topics that start with this, such as `profile/`"),
                "cursor": text("The `next_cursor` of the page before"),
            }),
            &[],
        ),
        tool(
            "read_fact",
            "Read one fact about the owner. A `rough` fact is vague on purpose: pass it on as it \
             is. The owner sees what you read.",
            json!({"topic": text("A topic from list_facts, such as `profile/address`")}),
            &["topic"],
        ),
        tool(
            "search_facts",
            "Find the facts about the owner that bear on a question or a situation, with their \
             text. A result with `part: true` is one passage of a longer fact, which read_fact \
             gives whole. The owner sees each fact that is returned.",
            json!({"query": text("A question, or words that describe what you need"), "limit": limit}),
            &["query"],
        ),
    ];
    if with_requests {
        let mut need = text("What you need to know and why, in a sentence or two");
        need["maxLength"] = MAX_NEED_CHARS.into();
        let mut request = tool(
            "request_access",
            "Ask the owner for something that search_facts does not find. The owner reads the \
             request later, and decides. Use it only when the person that you act for wants to ask.",
            json!({"need": need}),
            &["need"],
        );
        request.annotations = request.annotations.map(|hints| hints.read_only(false));
        tools.push(request);
    }
    tools
}

/// A tool that only reads.
pub fn tool(name: &'static str, about: &'static str, properties: Value, required: &[&str]) -> Tool {
    let schema = json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    });
    let hints = ToolAnnotations::new().read_only(true).destructive(false).open_world(false);
    Tool::new(name, about, rmcp::model::object(schema)).annotate(hints.idempotent(true))
}

pub(super) fn call(
    view: &Session,
    searcher: &Searcher,
    inbox: Option<&Inbox>,
    name: &str,
    arguments: JsonObject,
) -> Result<CallToolResult, ErrorData> {
    let answer = match (name, inbox) {
        ("list_facts", _) => parse(arguments).and_then(|arguments| list_facts(view, arguments)),
        ("read_fact", _) => parse(arguments).and_then(|arguments| read_fact(view, arguments)),
        ("search_facts", _) => {
            parse(arguments).and_then(|arguments| search_facts(view, searcher, arguments))
        }
        ("request_access", Some(inbox)) => {
            parse(arguments).and_then(|arguments| request_access(view, inbox, arguments))
        }
        _ => {
            let message = "no such tool — call list_facts, read_fact or search_facts";
            return Err(ErrorData::invalid_params(message, None));
        }
    };
    Ok(result(NOTICE, answer))
}

/// An answer with `notice` as its first key, or a refusal.
pub fn result(notice: &str, answer: Result<Value, String>) -> CallToolResult {
    match answer {
        Ok(answer) => {
            let mut labelled = JsonObject::from_iter([("notice".into(), notice.into())]);
            labelled.extend(rmcp::model::object(answer));
            CallToolResult::structured(labelled.into())
        }
        Err(refusal) => CallToolResult::error(vec![ContentBlock::text(refusal)]),
    }
}

pub fn parse<T: DeserializeOwned>(arguments: JsonObject) -> Result<T, String> {
    serde_json::from_value(arguments.into()).map_err(|error| format!("bad arguments: {error}"))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListFacts {
    pub prefix: Option<String>,
    pub cursor: Option<String>,
}

fn list_facts(view: &Session, ListFacts { prefix, cursor }: ListFacts) -> Result<Value, String> {
    let prefix = match prefix.as_deref().unwrap_or_default().trim() {
        "" | "self/" => String::new(),
        typed => {
            let topic = Topic::parse(typed).map_err(|why| format!("bad prefix: {why}"))?;
            format!("{topic}{}", if typed.ends_with('/') { "/" } else { "" })
        }
    };
    let facts =
        view.facts().into_iter().map(|(path, offer)| (Topic::of_file(&path), (path, offer)));
    let facts = facts.filter(|(topic, _)| topic.as_str().starts_with(&prefix));
    let Page { items, next_cursor } =
        page(&format!("facts for {}", view.requester()), facts.collect(), cursor.as_deref())?;
    let facts = items.iter().map(|(_, (path, offer))| entry(path, *offer));
    Ok(json!({"state": state(view), "facts": Value::from_iter(facts), "next_cursor": next_cursor}))
}

/// An attachment is read as a resource, so its entry says where.
fn entry(path: &str, offer: Offer) -> Value {
    let mut entry = json!({"topic": Topic::of_file(path), "level": offer.level()});
    if offer.is_attachment() {
        entry["resource"] = resources::uri_of(&resources::fact_file(path)).into();
    }
    entry
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadFact {
    pub topic: String,
}

fn read_fact(view: &Session, ReadFact { topic }: ReadFact) -> Result<Value, String> {
    match (search::read_topic(view, &topic).map_err(|_| UNAVAILABLE)?, Topic::parse(&topic)) {
        (Some(fact), _) => Ok(json!(fact)),
        (None, Ok(topic)) => {
            let mut files = view.facts().into_iter();
            let found =
                files.find(|(path, it)| it.is_attachment() && Topic::of_file(path) == topic);
            found.map(|(path, offer)| entry(&path, offer)).ok_or_else(|| NO_SUCH_FACT.into())
        }
        (None, Err(why)) => Err(format!("bad topic: {why}")),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SearchFacts {
    query: String,
    limit: Option<Value>,
}

impl SearchFacts {
    pub fn query(self) -> Result<Query, String> {
        let limit = self.limit.filter(|limit| *limit != "");
        Query::new(&self.query, limit.map(|limit| whole_number(&limit).unwrap_or(0)))
    }
}

fn search_facts(view: &Session, searcher: &Searcher, asked: SearchFacts) -> Result<Value, String> {
    let results = searcher.search(view, &asked.query()?).map_err(|_| UNAVAILABLE)?;
    Ok(json!({"state": state(view), "results": results}))
}

/// Clients send 3 as `3.0` or `"3"` too.
fn whole_number(value: &Value) -> Option<usize> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (number.fract() == 0.0).then_some(number as usize)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RequestAccess {
    need: String,
}

fn request_access(view: &Session, inbox: &Inbox, asked: RequestAccess) -> Result<Value, String> {
    if view.is_over() {
        return Err(UNAVAILABLE.into());
    }
    match inbox.add(view.requester(), &asked.need) {
        Ok(()) => Ok(json!({"status": "received", "message": REQUEST_TAKEN})),
        Err(unsaved @ Refusal::Unsaved(_)) => {
            log::error!("{unsaved}");
            Err(UNAVAILABLE.into())
        }
        Err(refusal) => Err(refusal.to_string()),
    }
}

//! What a client sends, read the same way on both transports.

use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorData, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use serde::Deserialize;
use serde_json::Value;

/// For a line on standard input, or the body of a POST.
pub const MAX_BYTES: usize = 256 << 10;
const MAX_BATCH: usize = 100;
/// A batch's answers are held until the last is made.
const MAX_BATCH_ANSWER_BYTES: usize = 4 << 20;
/// Later revisions forbid batches.
const LAST_REVISION_WITH_BATCHES: &str = "2025-03-26";

pub enum Incoming {
    One(Item),
    Batch(Vec<Item>),
}

pub enum Item {
    Message(Box<Message>),
    /// With the error that answers it.
    Refused(Box<ServerJsonRpcMessage>),
    /// It needs no answer, and means nothing here.
    Ignored,
}

pub struct Message {
    pub typed: ClientJsonRpcMessage,
    pub json: Value,
}

/// The answers to a batch, as one JSON array.
#[derive(Default)]
pub struct Answers(Vec<u8>);

pub fn too_long() -> String {
    format!("the request is over the limit of {} KiB", MAX_BYTES >> 10)
}

pub fn parse(bytes: &[u8]) -> Incoming {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match serde_json::from_slice(bytes) {
        Ok(Value::Array(items)) if (1..=MAX_BATCH).contains(&items.len()) => {
            Incoming::Batch(items.into_iter().map(Item::of_batch).collect())
        }
        Ok(Value::Array(_)) => {
            Incoming::One(Item::invalid(format!("a batch holds 1 to {MAX_BATCH} messages"), None))
        }
        Ok(json) => Incoming::One(Item::of(json)),
        Err(error) => {
            let error = ErrorData::parse_error(format!("the message is not JSON: {error}"), None);
            Incoming::One(Item::Refused(JsonRpcMessage::error(error, None).into()))
        }
    }
}

impl Incoming {
    /// Refuses a batch unless the protocol revision in use has them.
    pub fn under(self, revision: Option<&str>) -> Self {
        match self {
            Self::Batch(_) if revision.is_none_or(|it| it > LAST_REVISION_WITH_BATCHES) => {
                let why = format!("a batch needs protocol revision {LAST_REVISION_WITH_BATCHES}");
                Self::One(Item::invalid(why, None))
            }
            incoming => incoming,
        }
    }
}

impl Item {
    pub fn invalid(why: impl Into<String>, id: Option<RequestId>) -> Self {
        Self::Refused(
            JsonRpcMessage::error(ErrorData::invalid_request(why.into(), None), id).into(),
        )
    }

    fn of(mut json: Value) -> Self {
        drop_nulls(&mut json);
        let has = |key| json.get(key).is_some();
        let is_notification = json["method"].is_string() && !has("id");
        match ClientJsonRpcMessage::deserialize(&json) {
            Ok(typed) if is_notification || matches!(typed, JsonRpcMessage::Request(_)) => {
                Self::Message(Message { typed, json }.into())
            }
            // This server asks nothing, so it awaits no response.
            _ if is_notification || (!has("method") && (has("result") || has("error"))) => {
                Self::Ignored
            }
            _ => {
                let id = RequestId::deserialize(&json["id"]).ok();
                Self::invalid("the message is not a JSON-RPC 2.0 request", id)
            }
        }
    }

    fn of_batch(json: Value) -> Self {
        match Self::of(json) {
            Self::Message(message) if message.opens_session() || message.opens_stream() => {
                Self::invalid("this request cannot be part of a batch", message.id())
            }
            item => item,
        }
    }
}

/// Clients write null for what they leave out, as in `"arguments": null`.
fn drop_nulls(json: &mut Value) {
    let Some(message) = json.as_object_mut() else { return };
    match message.get_mut("params") {
        Some(Value::Null) => drop(message.remove("params")),
        Some(Value::Object(params)) => params.retain(|_, value| !value.is_null()),
        _ => {}
    }
}

impl Message {
    pub fn request(&self) -> Option<&ClientRequest> {
        if let JsonRpcMessage::Request(asked) = &self.typed { Some(&asked.request) } else { None }
    }

    pub fn id(&self) -> Option<RequestId> {
        RequestId::deserialize(&self.json["id"]).ok()
    }

    pub fn opens_session(&self) -> bool {
        matches!(self.request(), Some(ClientRequest::InitializeRequest(_)))
    }

    pub fn opens_stream(&self) -> bool {
        matches!(self.request(), Some(ClientRequest::SubscriptionsListenRequest(_)))
    }
}

impl Answers {
    /// The item, or its refusal if there is no room for more answers.
    pub fn admit(&self, item: Item) -> Item {
        match item {
            Item::Message(it) if it.id().is_some() && self.0.len() > MAX_BATCH_ANSWER_BYTES => {
                let limit = MAX_BATCH_ANSWER_BYTES >> 20;
                let why = format!("the batch's answers are over {limit} MiB — send this again");
                Item::invalid(why, it.id())
            }
            item => item,
        }
    }

    pub fn push(&mut self, answer: &[u8]) {
        self.0.push(if self.0.is_empty() { b'[' } else { b',' });
        self.0.extend(answer);
    }

    /// `None` for a batch of notifications, which gets no answer.
    pub fn finish(mut self) -> Option<Vec<u8>> {
        self.0.first()?;
        self.0.push(b']');
        Some(self.0)
    }
}

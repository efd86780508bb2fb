//! JSON-RPC lines on standard input and output, one request at a time.
//!
//! The SDK's own transport leaves a line that is not JSON unanswered, and reads ahead without
//! bound. Here every bad line gets an error, and no answer is made before the last one is written:
//! a client that stops reading cannot stock up on answers from before a revocation.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read, Write};

use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorData, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use tokio::sync::mpsc;

const MAX_LINE: usize = 256 << 10;
/// How far into an oversized line its id is sought, so that the error reaches its caller.
const ID_SEARCH: u64 = 16 << 20;

enum Line {
    Message(Box<ClientJsonRpcMessage>),
    Refused(ErrorData, Option<RequestId>),
}

pub struct Stdio<F> {
    lines: mpsc::Receiver<Line>,
    unanswered: Option<RequestId>,
    /// Called once the input has ended and all of it is answered, or the output is closed.
    ended: F,
}

impl<F: Fn()> Stdio<F> {
    pub fn start(ended: F) -> Self {
        let (sender, lines) = mpsc::channel(1);
        std::thread::spawn(move || {
            let mut input = io::stdin().lock();
            while input.fill_buf().is_ok_and(|waiting| !waiting.is_empty()) {
                let Ok(line) = read_line(&mut input) else { return };
                if line.is_some_and(|line| sender.blocking_send(line).is_err()) {
                    return;
                }
            }
        });
        Self { lines, unanswered: None, ended }
    }

    fn write(&self, message: &ServerJsonRpcMessage) -> io::Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        io::stdout().write_all(line.as_bytes()).inspect_err(|_| (self.ended)())
    }
}

impl<F: Fn() + Send> Transport<RoleServer> for Stdio<F> {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        self.unanswered.take_if(|id| Some(&*id) == answered);
        std::future::ready(self.write(&message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        if self.unanswered.is_some() {
            // The SDK drops this future to call `send`, and then asks again.
            std::future::pending::<()>().await;
        }
        while let Some(line) = self.lines.recv().await {
            match line {
                Line::Refused(error, id) => self.write(&JsonRpcMessage::error(error, id)).ok()?,
                Line::Message(message) => {
                    // A subscription is answered only when it ends.
                    if let JsonRpcMessage::Request(asked) = &*message
                        && !matches!(asked.request, ClientRequest::SubscriptionsListenRequest(_))
                    {
                        self.unanswered = Some(asked.id.clone());
                    }
                    return Some(*message);
                }
            }
        }
        (self.ended)();
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Nothing for a line that needs no answer and means nothing here.
fn read_line(input: &mut impl BufRead) -> io::Result<Option<Line>> {
    let mut rest = RestOfLine { input, ended: false };
    let mut line = Vec::new();
    rest.by_ref().take(MAX_LINE as u64 + 1).read_to_end(&mut line)?;
    if line.len() <= MAX_LINE {
        return Ok(parse(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line)));
    }
    let mut id = None;
    let searched = BufReader::new(line.chain(rest.by_ref()).take(ID_SEARCH));
    // An id that comes before a fault in the JSON is still the id.
    let _ = serde_json::Deserializer::from_reader(searched).deserialize_map(IdFinder(&mut id));
    io::copy(&mut rest, &mut io::sink())?;
    let message = format!("the request is over the limit of {} KiB", MAX_LINE >> 10);
    Ok(Some(Line::Refused(ErrorData::invalid_request(message, None), id)))
}

fn parse(line: &[u8]) -> Option<Line> {
    let json: Value = match serde_json::from_slice(line) {
        Ok(json) => json,
        Err(_) if line.trim_ascii().is_empty() => return None,
        Err(error) => {
            let error = ErrorData::parse_error(format!("the line is not JSON: {error}"), None);
            return Some(Line::Refused(error, None));
        }
    };
    let has = |key| json.get(key).is_some();
    let is_notification = json["method"].is_string() && !has("id");
    match ClientJsonRpcMessage::deserialize(&json) {
        Ok(message) if is_notification || matches!(message, JsonRpcMessage::Request(_)) => {
            Some(Line::Message(message.into()))
        }
        // This server asks nothing, so it awaits no response.
        _ if is_notification || (!has("method") && (has("result") || has("error"))) => None,
        _ => Some(Line::Refused(
            ErrorData::invalid_request("the line is not one JSON-RPC 2.0 request", None),
            RequestId::deserialize(&json["id"]).ok(),
        )),
    }
}

/// Reads up to and including the next newline.
struct RestOfLine<'i, R> {
    input: &'i mut R,
    ended: bool,
}

impl<R: BufRead> Read for RestOfLine<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ended {
            return Ok(0);
        }
        let waiting = self.input.fill_buf()?;
        let end = memchr::memchr(b'\n', waiting).map_or(waiting.len(), |at| at + 1);
        let len = (&waiting[..end]).read(buffer)?;
        self.input.consume(len);
        self.ended = buffer[..len].ends_with(b"\n");
        Ok(len)
    }
}

/// Skips through an object to its `id`, keeping nothing else.
struct IdFinder<'i>(&'i mut Option<RequestId>);

impl<'de> Visitor<'de> for IdFinder<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == "id" {
                *self.0 = Some(map.next_value()?);
                break;
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

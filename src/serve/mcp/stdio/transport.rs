//! JSON-RPC lines on standard input and output, one request at a time.
//!
//! The SDK's own transport leaves a line that is not JSON unanswered, and reads ahead without
//! bound. Here every bad line gets an error, and no answer is made before the last one is written:
//! a client that stops reading cannot stock up on answers from before a revocation.

use std::io::{self, BufRead, Write};
use std::vec;

use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage, ServerResult,
};
use rmcp::transport::Transport;
use tokio::sync::mpsc;

use super::lines::read_line;
use crate::mcp::message::{Answers, Incoming, Item};

pub struct Stdio<F> {
    lines: mpsc::Receiver<Incoming>,
    unanswered: Option<RequestId>,
    /// The protocol revision that the handshake settled on.
    revision: Option<String>,
    /// What is left of the batch in hand, and its answers so far.
    batch: Option<(vec::IntoIter<Item>, Answers)>,
    /// Called once the input has ended and all of it is answered, or the output is closed.
    ended: F,
}

impl<F: Fn()> Stdio<F> {
    pub fn start(ended: F) -> Self {
        let (sender, lines) = mpsc::channel(1);
        std::thread::spawn(move || {
            let mut input = io::stdin().lock();
            while input.fill_buf().is_ok_and(|waiting| !waiting.is_empty()) {
                if !read_line(&mut input).is_ok_and(|line| sender.blocking_send(line).is_ok()) {
                    return;
                }
            }
        });
        Self { lines, unanswered: None, revision: None, batch: None, ended }
    }

    fn write(&self, mut json: Vec<u8>) -> io::Result<()> {
        json.push(b'\n');
        io::stdout().write_all(&json).inspect_err(|_| (self.ended)())
    }

    fn answer(&mut self, answer: &ServerJsonRpcMessage) -> io::Result<()> {
        let json = serde_json::to_vec(answer)?;
        let Some((_, answers)) = &mut self.batch else { return self.write(json) };
        answers.push(&json);
        Ok(())
    }

    fn deliver(&mut self, message: &ServerJsonRpcMessage) -> io::Result<()> {
        let answered = match message {
            JsonRpcMessage::Response(response) => {
                if let ServerResult::InitializeResult(agreed) = &response.result {
                    self.revision = Some(agreed.protocol_version.to_string());
                }
                Some(&response.id)
            }
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        match self.unanswered.take_if(|id| Some(&*id) == answered) {
            Some(_) => self.answer(message),
            None => self.write(serde_json::to_vec(message)?),
        }
    }

    /// `None` when the input has ended or the output is closed.
    async fn next_item(&mut self) -> Option<Item> {
        loop {
            if let Some((items, answers)) = &mut self.batch
                && let Some(item) = items.next()
            {
                return Some(answers.admit(item));
            }
            if let Some(json) = self.batch.take().and_then(|(_, answers)| answers.finish()) {
                self.write(json).ok()?;
            }
            match self.lines.recv().await?.under(self.revision.as_deref()) {
                Incoming::One(item) => return Some(item),
                Incoming::Batch(items) => {
                    self.batch = Some((items.into_iter(), Answers::default()))
                }
            }
        }
    }
}

impl<F: Fn() + Send> Transport<RoleServer> for Stdio<F> {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(self.deliver(&message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        if self.unanswered.is_some() {
            // The SDK drops this future to call `send`, and then asks again.
            std::future::pending::<()>().await;
        }
        while let Some(item) = self.next_item().await {
            match item {
                Item::Ignored => {}
                Item::Refused(error) => self.answer(&error).ok()?,
                Item::Message(message) => {
                    // A stream is answered only when it ends.
                    self.unanswered = message.id().filter(|_| !message.opens_stream());
                    return Some(message.typed);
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

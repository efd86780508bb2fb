//! Relays a WebSocket a whole message at a time, so that each is judged as a request's body is.

use std::collections::HashSet;

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use super::Api;
use super::forward::MAX_BODY;
use crate::sandbox::egress::relay::{Refusal, Stream};

/// Ends when either side does, or with the first message that is refused.
pub async fn relay(
    api: &Api,
    command: Box<dyn Stream>,
    provider: Box<dyn Stream>,
    refused: impl FnOnce(&Refusal),
) {
    let limit = Some(MAX_BODY);
    let config = Some(WebSocketConfig::default().max_message_size(limit).max_frame_size(limit));
    let mut command = WebSocketStream::from_raw_socket(command, Role::Server, config).await;
    let mut provider = WebSocketStream::from_raw_socket(provider, Role::Client, config).await;
    let mut own_responses = HashSet::new();
    loop {
        let sent = tokio::select! {
            message = command.next() => match message {
                // The library answers these itself.
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
                Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => {
                    if let Err(refusal) = api.inspect(&message.clone().into_data(), &own_responses) {
                        refused(&refusal);
                        let error = json!({"type": "permission_error", "message": refusal.text()});
                        let event = json!({"type": "error", "status": 403, "error": error});
                        let _ = command.send(Message::text(event.to_string())).await;
                        break;
                    }
                    provider.send(message).await
                }
                _ => break,
            },
            message = provider.next() => match message {
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
                Some(Ok(message)) => {
                    own_responses.extend(created_response(&message));
                    command.send(message).await
                }
                _ => break,
            },
        };
        if sent.is_err() {
            break;
        }
    }
    let _ = tokio::join!(command.close(None), provider.close(None));
}

/// The id of the response whose start this event announces.
fn created_response(message: &Message) -> Option<String> {
    const CREATED: &str = "response.created";
    let text = message.to_text().ok().filter(|text| text.contains(CREATED))?;
    let event: Value = serde_json::from_str(text).ok()?;
    event["response"]["id"].as_str().filter(|_| event["type"] == CREATED).map(String::from)
}

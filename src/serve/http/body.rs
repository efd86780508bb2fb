//! Reads a request's body, within limits of size and time.

use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::StatusCode;
use hyper::body::{Body, Bytes, Incoming};

use super::response::Refusal;

const BODY_TIME: Duration = Duration::from_secs(10);

pub async fn read(body: Incoming, limit: usize) -> Result<Bytes, Refusal> {
    let too_long = || {
        let why = format!("the body is over the limit of {} KiB", limit >> 10);
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why)
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_long());
    }
    match tokio::time::timeout(BODY_TIME, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_long()),
        Ok(Err(_)) => Err(Refusal::bad("the body is incomplete")),
        Err(_) => {
            let why = format!("the body did not arrive within {} seconds", BODY_TIME.as_secs());
            Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, why))
        }
    }
}

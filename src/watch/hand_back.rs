//! Sending an operator's last renewal of its Lease, so that a successor need not wait for a stretch.

use std::time::Duration;

use http::StatusCode;
use tokio::time::{sleep, timeout};

use super::client::Client;
use crate::engine::Put;

/// A failure only delays the successor, so it is not worth holding up an exit for long.
const TRIES: usize = 3;
const TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(500);

pub async fn send(client: Client, put: Box<Put>) {
    for tries_left in (0..TRIES).rev() {
        let failure = match timeout(TIMEOUT, client.put(&put)).await {
            // A conflict or a 404 means that the stretched record is gone already.
            Ok(Ok(code))
                if code.is_success()
                    || matches!(code, StatusCode::CONFLICT | StatusCode::NOT_FOUND) =>
            {
                return tracing::info!(lease = ?put.target, code = code.as_u16(), "handed back a stretched Lease");
            }
            Ok(Ok(code)) => format!("the apiserver answered with {code}"),
            Ok(Err(error)) => error.to_string(),
            Err(late) => late.to_string(),
        };
        match tries_left {
            0 => {
                tracing::warn!(lease = ?put.target, failure, "cannot hand back a stretched Lease, so the next leader waits for it to run out")
            }
            _ => sleep(PAUSE).await,
        }
    }
}

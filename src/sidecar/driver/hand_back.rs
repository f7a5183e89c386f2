//! One try at handing a stretched Lease back, so that a successor need not wait for the stretch.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode};
use http_body_util::{BodyExt, Limited};
use tokio::time::timeout;

use super::client::Client;
use crate::{api::MAX_OBJECT, engine::HandBack, throttle::Throttle, upstream::SendError};

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
enum HandBackError {
    #[error(transparent)]
    Send(#[from] SendError),
    #[error("the apiserver answered with {0}")]
    Refused(StatusCode),
    #[error("the apiserver's reply was late or cut off")]
    Incomplete,
}

/// Tries the hand-back, and returns whether the Lease is now rid of the stretch. Logs a failure.
pub async fn try_once(client: &Client, hand_back: &HandBack, warnings: &Throttle) -> bool {
    let failure = match timeout(TIMEOUT, read_and_write(client, hand_back)).await {
        Ok(Ok(())) => return true,
        Ok(Err(failure)) => failure,
        Err(_) => HandBackError::Incomplete,
    };
    if let Some(suppressed) = warnings.admit() {
        tracing::warn!(suppressed, lease = ?hand_back.path, %failure, "cannot hand back a stretched Lease, and will go on trying until it runs out");
    }
    false
}

async fn read_and_write(client: &Client, hand_back: &HandBack) -> Result<(), HandBackError> {
    let HandBack { path, headers, .. } = hand_back;
    let read = client
        .send(Method::GET, path, headers, Bytes::new())
        .await?;
    match read.status() {
        StatusCode::OK => {}
        // A deleted Lease keeps no successor waiting.
        StatusCode::NOT_FOUND => return Ok(()),
        code => return Err(HandBackError::Refused(code)),
    }
    let stored = Limited::new(read.into_body(), MAX_OBJECT).collect().await;
    let stored = stored.map_err(|_| HandBackError::Incomplete)?.to_bytes();
    let Some(edited) = hand_back.edit(&stored) else {
        // The stretch is no longer stored.
        return Ok(());
    };
    let code = client
        .send(Method::PUT, path, headers, edited)
        .await?
        .status();
    if !code.is_success() {
        return Err(HandBackError::Refused(code));
    }
    tracing::info!(lease = ?path, "handed back a stretched Lease");
    Ok(())
}

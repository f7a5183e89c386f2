//! Sends one of the engine's own requests, and reports its reply as that arrives.

use std::{
    future::pending,
    pin::pin,
    sync::{Arc, OnceLock},
};

use futures_util::FutureExt;
use http::StatusCode;
use http_body_util::BodyExt;

use super::client::Client;
use crate::{
    engine::{ConnectionId, OwnReply, OwnRequest, OwnRequestError},
    memory::{Charge, MemoryUse},
    upstream::{BodyError, H2Connection, ReplyBody, SendError},
};

/// The connection on which a reply arrives. It is empty until then, and stays so on HTTP/1.1.
pub type ReplyConnection = Arc<OnceLock<Arc<H2Connection>>>;

/// The id by which the engine tells connections apart.
pub fn connection_id(connection: &Arc<H2Connection>) -> ConnectionId {
    ConnectionId(Arc::as_ptr(connection).addr())
}

/// Sends `request`, over `required_connection` if there is one, and fills in `reply_connection`.
///
/// `report` gives each part of the reply to the engine, and returns how many bytes of the reply the
/// engine then keeps in memory.
pub async fn run(
    client: &Client,
    request: &OwnRequest,
    required_connection: Option<Arc<H2Connection>>,
    reply_connection: &ReplyConnection,
    report: impl Fn(OwnReply<'_>) -> usize,
) {
    let sent = match &request.body {
        Some(body) => {
            client
                .post(&request.target, body.clone(), &request.impersonation)
                .await
        }
        None => {
            client
                .get(
                    &request.target,
                    request.accept,
                    required_connection.as_ref(),
                )
                .await
        }
    };
    if required_connection.is_some_and(|connection| connection.bypassed.is_cancelled()) {
        // The request may have gone over another connection, and then says nothing of this one.
        report(OwnReply::ConnectionClosing);
        return;
    }
    let (head, mut body) = match sent {
        Ok(reply) => reply.into_parts(),
        Err(error) => {
            report(OwnReply::Failed(send_failure(&error)));
            return;
        }
    };

    let connection = body
        .connection()
        .map(|connection| reply_connection.get_or_init(|| connection.clone()));
    // The refusal of an impersonated request names another user.
    if head.status == StatusCode::FORBIDDEN && !request.impersonation.is_some() {
        client.learn_account(&mut body).await;
    }
    report(OwnReply::Head {
        code: head.status,
        headers: &head.headers,
        connection: connection.map(connection_id),
    });

    match report_body(&mut body, connection, &report).await {
        Ok(length) => {
            client.count_reply(&request.method(), &request.target, length);
            report(OwnReply::End);
        }
        Err(error) => {
            report(OwnReply::Failed(error));
        }
    }
}

/// Reports each chunk of `body`, and also when its connection starts to close. Returns its length.
async fn report_body(
    body: &mut ReplyBody,
    connection: Option<&Arc<H2Connection>>,
    report: &impl Fn(OwnReply<'_>) -> usize,
) -> Result<usize, OwnRequestError> {
    let closing = async {
        match connection {
            Some(connection) => connection.bypassed.cancelled().await,
            None => pending().await,
        }
    };
    // Fused, so that it is reported only once.
    let mut closing = pin!(closing.fuse());
    let mut charge = Charge::new(MemoryUse::OwnDecoding);
    let mut length = 0;
    loop {
        let frame = tokio::select! {
            biased;
            frame = body.frame() => frame,
            () = &mut closing => {
                report(OwnReply::ConnectionClosing);
                continue;
            }
        };
        let chunk = match frame {
            Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
            Some(Err(BodyError::Silent)) => return Err(OwnRequestError::Silent),
            Some(Err(error)) => return Err(OwnRequestError::Cut(error.to_string())),
            None => return Ok(length),
        };
        length += chunk.len();
        let bytes_kept = report(OwnReply::Data(&chunk));
        if !charge.try_resize(bytes_kept) {
            // Waiting for room would let a watch fall behind while it still counts as synced.
            return Err(OwnRequestError::Incomplete);
        }
    }
}

fn send_failure(error: &SendError) -> OwnRequestError {
    if error.was_sent() {
        OwnRequestError::Cut(error.to_string())
    } else {
        OwnRequestError::Unreachable(error.to_string())
    }
}

//! Sending one of kube's requests over [`Upstream`], within limits of time and size.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, Limited};
use kube::{client::Body, core::Status};
use tokio::time::{sleep, timeout};

use super::error::ApiError;
use crate::{
    api::{media, status},
    upstream::{ReplyKind, RequestBody, Sender, USER_AGENT, Upstream, is_upgrade},
};

/// The time for a request and the whole of its reply.
pub const TIMEOUT: Duration = Duration::from_secs(45);
const MAX_REPLY_BYTES: usize = 64 << 20;
/// As often as client-go sends a request again for a `Retry-After`.
const MAX_RETRIES: usize = 10;

/// Sends `request` and reads the whole reply, so a watch cannot be made through this client.
///
/// Any status but a success or a switch of protocols is an [`ApiError::Refused`].
pub async fn send(
    upstream: Arc<Upstream>,
    request: Request<Body>,
) -> Result<Response<Body>, ApiError> {
    let (mut head, body) = request.into_parts();
    let headers = &mut head.headers;
    headers.insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
    if !is_upgrade(headers) {
        headers.insert(header::ACCEPT, HeaderValue::from_static(media::JSON));
    }
    let body = body.collect_bytes().await?;
    let mut retries = 0;
    loop {
        let reply = timeout(TIMEOUT, exchange(&upstream, &head, body.clone())).await;
        let reply = reply.map_err(|_| ApiError::TimedOut(TIMEOUT))??;
        if reply.status().is_success() || reply.status() == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(reply.map(Body::from));
        }
        match retry_after(&reply) {
            Some(wait) if retries < MAX_RETRIES => sleep(wait).await,
            _ => return Err(refusal(reply.status(), reply.body())),
        }
        retries += 1;
    }
}

/// How long a busy or failing apiserver has asked to be left alone.
fn retry_after(reply: &Response<Bytes>) -> Option<Duration> {
    if reply.status() != StatusCode::TOO_MANY_REQUESTS && !reply.status().is_server_error() {
        return None;
    }
    status::retry_after(reply.headers())
}

async fn exchange(
    upstream: &Upstream,
    head: &Parts,
    body: Bytes,
) -> Result<Response<Bytes>, ApiError> {
    let payload = RequestBody::new(body, None);
    // The webhook outlives its token, and no background task picks up the next one.
    upstream.credentials().refresh().await;
    let reply = upstream
        .forward(head, payload, Sender::Proxy, ReplyKind::Bulk)
        .await?;

    let (head, body) = reply.into_parts();
    if head.status == StatusCode::SWITCHING_PROTOCOLS {
        // kube takes the upgraded connection from the head's extensions.
        return Ok(Response::from_parts(head, Bytes::new()));
    }
    let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
    let body = body.map_err(ApiError::Body)?.to_bytes();
    Ok(Response::from_parts(head, body))
}

/// Takes the message from a `Status`. kube would take any other body, such as a gateway's whole
/// error page, for the message.
fn refusal(code: StatusCode, body: &Bytes) -> ApiError {
    let message = match serde_json::from_slice::<Status>(body) {
        Ok(status) if !status.message.is_empty() => status.message,
        _ => format!("the apiserver answered {code}"),
    };
    ApiError::Refused { code, message }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_status_gives_a_refusal_its_message() {
        let message = |body: &'static str| refusal(StatusCode::BAD_GATEWAY, &body.into());
        assert_eq!(message(r#"{"message": "no"}"#).to_string(), "no");
        for body in ["<html>", "{}", ""] {
            assert_eq!(
                message(body).to_string(),
                "the apiserver answered 502 Bad Gateway"
            );
        }
    }
}

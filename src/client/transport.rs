//! Sending one of kube's requests over [`Upstream`], within limits of time and size.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use kube::{client::Body, core::Status};

use super::error::ApiError;
use crate::{
    api::media,
    upstream::{ReplyKind, RequestBody, Sender, USER_AGENT, Upstream, is_upgrade},
};

/// The time for a request and the whole of its reply.
pub const TIMEOUT: Duration = Duration::from_secs(45);
const MAX_REPLY_BYTES: usize = 64 << 20;

/// Sends `request` and reads the whole reply, so a watch cannot be made through this client.
///
/// Any status but a success or a switch of protocols is an [`ApiError::Refused`].
pub async fn send(
    upstream: Arc<Upstream>,
    request: Request<Body>,
) -> Result<Response<Body>, ApiError> {
    let reply = tokio::time::timeout(TIMEOUT, exchange(&upstream, request)).await;
    reply.map_err(|_| ApiError::TimedOut(TIMEOUT))?
}

async fn exchange(upstream: &Upstream, request: Request<Body>) -> Result<Response<Body>, ApiError> {
    let (mut head, body) = request.into_parts();
    let headers = &mut head.headers;
    headers.insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
    if !is_upgrade(headers) {
        headers.insert(header::ACCEPT, HeaderValue::from_static(media::JSON));
    }
    let payload = RequestBody::new(body.collect_bytes().await?, None);

    // The webhook outlives its token, and no background task picks up the next one.
    upstream.credentials().refresh().await;
    let reply = upstream
        .forward(&head, payload, Sender::Proxy, ReplyKind::Bulk)
        .await?;

    let (head, body) = reply.into_parts();
    if head.status == StatusCode::SWITCHING_PROTOCOLS {
        // kube takes the upgraded connection from the head's extensions.
        return Ok(Response::from_parts(head, Body::empty()));
    }
    let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
    let body = body.map_err(ApiError::Body)?.to_bytes();
    if !head.status.is_success() {
        return Err(refusal(head.status, &body));
    }
    Ok(Response::from_parts(head, Body::from(body)))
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

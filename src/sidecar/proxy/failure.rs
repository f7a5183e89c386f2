//! What a caller gets when its request can't be taken to the apiserver and back.
//!
//! It gets what it would get without the proxy: a broken request or connection. Clients retry
//! after those, whereas a 5xx makes client-go list everything again and kopf exit.

use http::{Method, Response, StatusCode, request::Parts};
use tower::BoxError;

use super::{body::Body, local};
use crate::{
    listener::{AbortConnection, Hangup},
    upstream::{BodyError, SendError},
};

/// The reply to a request whose forward failed. With a [`Hangup`], the 503 itself is never sent.
pub fn send_failed(request: &Parts, error: SendError) -> Response<Body> {
    let hangup = match error {
        // This is no outage: probing would run a failing plugin, or its login prompt, in a loop.
        SendError::NoCredentials(_) => None,
        SendError::NotSent(_) => Some(Hangup::Reconnect),
        // client-go repeats a read after a lost connection, but not after another stream error.
        SendError::Unknown(_) if request.method == Method::GET => Some(Hangup::Retry),
        SendError::Unknown(_) => Some(Hangup::Abort),
    };
    let mut reply = local::failure(StatusCode::SERVICE_UNAVAILABLE, error);
    if let Some(hangup) = hangup {
        reply.extensions_mut().insert(hangup);
    }
    reply
}

/// Whether `reply` is to a request that found no way to the apiserver.
pub fn suggests_outage(reply: &Response<Body>) -> bool {
    reply.extensions().get() == Some(&Hangup::Reconnect)
}

/// Refuses a watch that arrives during shutdown.
///
/// A client whose watch the shutdown has ended may renew it before it reads the GOAWAY. The new
/// watch would end at once, and client-go lists everything again after a watch that lasts under a
/// second. A refused stream makes it reconnect instead, and resume when the proxy is back.
pub fn watch_at_shutdown() -> Response<Body> {
    let mut reply = local::failure(StatusCode::SERVICE_UNAVAILABLE, "the proxy is stopping");
    reply.extensions_mut().insert(Hangup::Retry);
    reply
}

/// Turns the failure of an upstream body into the error for hyper.
///
/// A lost upstream connection closes the caller's connection too. client-go resumes a watch after
/// that, but lists again after the reset of a stream.
pub fn body_error(error: BodyError) -> BoxError {
    let is_connection_lost = match &error {
        BodyError::Http2(cause) => !cause.is_reset(),
        // That connection carried this reply alone, and the caller's may carry many.
        BodyError::Http1(_) => false,
        BodyError::Stalled => false,
        _ => true,
    };
    if is_connection_lost {
        return AbortConnection(error.into()).into();
    }
    error.into()
}

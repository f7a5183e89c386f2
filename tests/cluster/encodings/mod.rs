//! JSON, YAML, protobuf and gzip: in answers, and in what passes through to the operator.

mod answers;
mod initial_events;
mod observations;
mod unreadable;

use std::sync::Arc;

use futures_util::stream;
use http::Response;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use testbed::{Call, Relay};

/// Marks the request that [`stand_in`] answers.
const STAND_IN: &str = "x-stand-in";

/// Makes the relay answer the returned twin of `call` itself, with `body` in small pieces.
fn stand_in(relay: &Relay, call: Call, headers: &[(&'static str, &str)], body: Vec<u8>) -> Call {
    let headers: Vec<_> = headers
        .iter()
        .map(|(name, value)| (*name, value.to_string()))
        .collect();
    let reply = Arc::new((headers, body));
    relay.intercept(move |call, upstream| {
        let reply = reply.clone();
        async move {
            if !call.headers.contains_key(STAND_IN) {
                return upstream.forward(call).await;
            }
            let (headers, body) = &*reply;
            let pieces = body.chunks(61).map(|piece| piece.to_vec().into());
            let frames: Vec<_> = pieces.map(|piece| Ok(Frame::data(piece))).collect();
            let head = headers
                .iter()
                .fold(Response::builder(), |head, (name, value)| {
                    head.header(*name, value)
                });
            Ok(head.body(StreamBody::new(stream::iter(frames)).boxed_unsync())?)
        }
    });
    call.header(STAND_IN, "yes")
}

//! Estimating how long the bodies of an exchange are in the audit log, which is always JSON.

use crate::{
    api::{
        media::{BodyFormat, Encoding},
        protobuf,
        route::Verb,
    },
    report::exchange::{Exchange, Replied},
};

/// How many bytes longer JSON is for each control character in protobuf. It was fitted to a small
/// Deployment.
const JSON_BYTES_PER_CONTROL_BYTE: usize = 6;

/// The lengths of an exchange's two bodies as JSON. A body that is not there has length 0.
pub struct BodyLengths {
    pub request: usize,
    pub reply: usize,
}

/// Estimates the lengths without parsing either body.
pub fn lengths_as_json(exchange: &Exchange<'_>) -> BodyLengths {
    let request = exchange.request.body.map_or(0, |body| length_as_json(body));
    let reply = match &exchange.reply {
        None => 0,
        Some(Replied {
            body: Some(body), ..
        }) => length_as_json(body),
        Some(unread) => unread_reply_length(unread, exchange.request.route.verb, request),
    };
    BodyLengths { request, reply }
}

/// JSON names the fields that protobuf only numbers, and strings are as long in both. So the
/// difference grows with the number of tags and short lengths, which are mostly control characters.
fn length_as_json(body: &[u8]) -> usize {
    if !body.starts_with(protobuf::MAGIC) {
        return body.len();
    }
    body.len() + JSON_BYTES_PER_CONTROL_BYTE * count_control_bytes(body)
}

/// Counts the bytes below a space, other than NUL and the line feed.
fn count_control_bytes(body: &[u8]) -> usize {
    let one_if_control = |byte: &u8| u8::from((1..b' ').contains(byte) & (*byte != b'\n'));
    // The sum of a chunk fits a `u8`, which lets the compiler add many bytes at a time.
    body.chunks(128)
        .map(|chunk| usize::from(chunk.iter().map(one_if_control).sum::<u8>()))
        .sum()
}

/// Estimates the length of a reply's body from its headers and from the request.
fn unread_reply_length(reply: &Replied<'_>, verb: Verb, request_length: usize) -> usize {
    let is_uncompressed_json = BodyFormat::of(reply.headers)
        .is_some_and(|framing| framing.encoding == Encoding::Json && !framing.gzip);
    if is_uncompressed_json && let Some(length) = reply.content_length() {
        return length;
    }
    if matches!(verb, Verb::Create | Verb::Update) && reply.code.is_success() {
        // The reply is the object that was sent.
        return request_length;
    }
    reply.content_length().unwrap_or(0)
}

//! The few ways in which a request goes upstream otherwise than it came.

use http::{HeaderMap, HeaderName, Method, header, request::Parts};

use super::thinning::NeedsPlainEvents;
use crate::{
    api::{
        media::{ContentType, Encoding},
        websocket,
    },
    engine::InFlight,
};

const WEBSOCKET_HEADERS: [HeaderName; 6] = [
    header::CONNECTION,
    header::ORIGIN,
    header::SEC_WEBSOCKET_EXTENSIONS,
    header::SEC_WEBSOCKET_KEY,
    header::SEC_WEBSOCKET_VERSION,
    header::UPGRADE,
];

/// The head to forward in place of `request`, or `None` if the request goes as it came.
///
/// The engine may replace the body of a Lease, and the query of a watch that starts a stream.
pub fn for_upstream(request: &Parts, in_flight: &InFlight) -> Option<Box<Parts>> {
    let is_thinned = request.extensions.get::<NeedsPlainEvents>().is_some();
    let needs_plain_events = is_thinned || in_flight.query().is_some();
    if !needs_plain_events && in_flight.body().is_none() {
        return None;
    }
    let mut head = Box::new(request.clone());
    if let Some(body) = in_flight.body() {
        head.headers
            .insert(header::CONTENT_LENGTH, body.len().into());
    }
    if let Some(query) = in_flight.query()
        && let Ok(uri) = format!("{}?{query}", request.uri.path()).try_into()
    {
        head.uri = uri;
    }
    if needs_plain_events {
        ask_for_plain_events(&mut head.headers);
    }
    Some(head)
}

/// Asks for a watch that can be cut between events: uncompressed, and without WebSocket.
fn ask_for_plain_events(headers: &mut HeaderMap) {
    headers.remove(header::ACCEPT_ENCODING);
    // Any other handshake is one that the proxy could not complete itself, so that goes upstream.
    if websocket::plain_handshake(headers).is_some() {
        for name in WEBSOCKET_HEADERS {
            headers.remove(name);
        }
    }
}

/// A GET of the object that `write` is about, by the same caller.
pub fn read_before(write: &Parts) -> Parts {
    let mut read = write.clone();
    read.method = Method::GET;
    if let Ok(without_query) = write.uri.path().try_into() {
        read.uri = without_query;
    }
    read.headers.remove(header::CONTENT_LENGTH);
    read.headers.remove(header::CONTENT_ENCODING);
    let content_type = read.headers.remove(header::CONTENT_TYPE);

    // The engine records only a whole, uncompressed object, in an encoding that it can read.
    read.headers.remove(header::ACCEPT_ENCODING);
    read.headers.remove(header::ACCEPT);
    if let Some(content_type) = content_type
        && ContentType::of(&write.headers) == Some(ContentType::Document(Encoding::Protobuf))
    {
        read.headers.insert(header::ACCEPT, content_type);
    }
    read
}

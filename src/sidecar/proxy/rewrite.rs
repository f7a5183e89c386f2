//! The few ways in which a request goes upstream otherwise than it came.

use http::{HeaderName, Method, header, request::Parts};

use crate::{
    api::{
        media::{Encoding, Media},
        websocket,
    },
    engine::InFlight,
};

const OF_WEBSOCKETS: [HeaderName; 6] = [
    header::CONNECTION,
    header::ORIGIN,
    header::SEC_WEBSOCKET_EXTENSIONS,
    header::SEC_WEBSOCKET_KEY,
    header::SEC_WEBSOCKET_VERSION,
    header::UPGRADE,
];

/// A watch that is thinned, or that starts a stream, is asked for in a form that can be cut into
/// events: uncompressed, and without WebSocket. `None` for a request that goes as it came.
pub fn for_upstream(request: &Parts, ticket: &InFlight, is_thinned: bool) -> Option<Box<Parts>> {
    let must_be_plain = is_thinned || ticket.query().is_some();
    let mut head = (must_be_plain || ticket.body().is_some()).then(|| Box::new(request.clone()))?;
    if let Some(body) = ticket.body() {
        head.headers
            .insert(header::CONTENT_LENGTH, body.len().into());
    }
    let target = ticket
        .query()
        .map(|query| format!("{}?{query}", request.uri.path()));
    if let Some(Ok(target)) = target.map(TryInto::try_into) {
        head.uri = target;
    }
    if must_be_plain {
        let headers = &mut head.headers;
        headers.remove(header::ACCEPT_ENCODING);
        if websocket::plain_handshake(headers).is_some() {
            OF_WEBSOCKETS
                .iter()
                .for_each(|name| _ = headers.remove(name));
        }
    }
    Some(head)
}

/// A GET of the object that `write` is about, by the same caller.
pub fn read_before(write: &Parts) -> Parts {
    let mut read = write.clone();
    read.method = Method::GET;
    if let Ok(path) = write.uri.path().try_into() {
        read.uri = path;
    }
    read.headers.remove(header::CONTENT_LENGTH);
    // Only a whole and uncompressed reply, in an encoding that can be read, leaves a record.
    read.headers.remove(header::ACCEPT);
    if let Some(encoding) = read.headers.remove(header::CONTENT_TYPE)
        && Media::of(&write.headers) == Some(Media::Document(Encoding::Protobuf))
    {
        read.headers.insert(header::ACCEPT, encoding);
    }
    read.headers.remove(header::ACCEPT_ENCODING);
    read.headers.remove(header::CONTENT_ENCODING);
    read
}

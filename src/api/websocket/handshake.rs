//! Recognises the WebSocket handshakes that the proxy can complete in the apiserver's place.

use http::{HeaderMap, HeaderName, header};

use crate::api::media::accepts;

/// Returns the `Sec-WebSocket-Key` of a request for a WebSocket that the apiserver would grant and
/// fill with JSON. Returns `None` for any other request.
pub fn plain_handshake(headers: &HeaderMap) -> Option<&[u8]> {
    if !is_valid_handshake(headers) {
        return None;
    }
    if headers.contains_key(header::SEC_WEBSOCKET_PROTOCOL) {
        // A subprotocol could change the messages, or carry credentials.
        return None;
    }
    let other_encodings = ["protobuf", "cbor", "yaml"];
    if other_encodings
        .iter()
        .any(|encoding| accepts(headers, encoding))
    {
        return None;
    }
    Some(value(headers, header::SEC_WEBSOCKET_KEY))
}

/// Whether the apiserver would grant the upgrade. Unlike RFC 6455, it requires an `Origin`
/// header that contains a `/`.
fn is_valid_handshake(headers: &HeaderMap) -> bool {
    let mut connection_options = value(headers, header::CONNECTION).split(|byte| *byte == b',');
    value(headers, header::UPGRADE).eq_ignore_ascii_case(b"websocket")
        && connection_options.any(|option| option.trim_ascii().eq_ignore_ascii_case(b"upgrade"))
        && value(headers, header::SEC_WEBSOCKET_VERSION) == b"13"
        && !value(headers, header::SEC_WEBSOCKET_KEY).is_empty()
        && value(headers, header::ORIGIN).contains(&b'/')
}

/// The first value of a header, which is empty if the header is missing.
fn value(headers: &HeaderMap, name: HeaderName) -> &[u8] {
    headers.get(name).map_or(&[], |value| value.as_bytes())
}

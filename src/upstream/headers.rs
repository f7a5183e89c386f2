//! Which headers belong to one hop, and which to the request.

use http::{HeaderMap, HeaderName, Method, header, request::Parts};

use super::credentials::bearer_token;

pub fn is_upgrade(headers: &HeaderMap) -> bool {
    // `h2c` offers to change this hop's own protocol, which cannot be passed on.
    headers
        .get(header::UPGRADE)
        .is_some_and(|protocol| protocol != "h2c")
        && connection_options(headers).any(|option| option == header::UPGRADE)
}

pub fn impersonates(headers: &HeaderMap) -> bool {
    headers
        .keys()
        .any(|name| name.as_str().starts_with("impersonate-"))
}

/// The bearer token of a request that has exactly one `Authorization` header.
pub fn offered_token(headers: &HeaderMap) -> Option<&[u8]> {
    let mut values = headers.get_all(header::AUTHORIZATION).into_iter();
    match (values.next(), values.next()) {
        (Some(value), None) => bearer_token(value.as_bytes()),
        _ => None,
    }
}

/// Whether the apiserver checks the caller's token before it can answer this request.
pub fn is_authenticated_upstream(request: &Parts) -> bool {
    // `Connection` can name it as a header of this hop, and the request then goes on anonymously.
    let is_stripped = connection_options(&request.headers).any(|it| it == header::AUTHORIZATION);
    // `OPTIONS` is answered before authentication, and a gateway may serve other paths itself.
    !is_stripped && request.method != Method::OPTIONS && request.uri.path().starts_with("/api")
}

fn connection_options(headers: &HeaderMap) -> impl Iterator<Item = HeaderName> {
    let values = headers.get_all(header::CONNECTION).into_iter();
    values
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','))
        .filter_map(|option| HeaderName::from_bytes(option.trim_ascii()).ok())
}

pub fn strip_hop_by_hop(headers: &mut HeaderMap, keep_upgrade: bool) {
    let is_hop_by_hop = |name: &&HeaderName| {
        matches!(
            name.as_str(),
            "connection"
                | "expect"
                | "host"
                | "keep-alive"
                | "proxy-authorization"
                | "proxy-connection"
                | "te"
                | "transfer-encoding"
                | "upgrade"
        )
    };
    let named: Vec<_> = headers
        .keys()
        .filter(is_hop_by_hop)
        .cloned()
        .chain(connection_options(headers))
        .collect();
    for name in named {
        if !(keep_upgrade && (name == header::UPGRADE || name == header::CONNECTION)) {
            headers.remove(name);
        }
    }
}

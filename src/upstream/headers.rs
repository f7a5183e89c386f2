//! Reading and making the headers that matter on the way to the apiserver: the hop-by-hop headers,
//! and those that say who a caller is.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue, Method, header, request::Parts};

use crate::api::impersonation::is_impersonation_header;

/// The `User-Agent` of the proxy's own requests.
pub const USER_AGENT: &str = concat!("kube-hush/", env!("CARGO_PKG_VERSION"));

/// Whether a request asks to switch to another protocol, such as WebSocket or SPDY.
pub fn is_upgrade(headers: &HeaderMap) -> bool {
    let Some(protocol) = headers.get(header::UPGRADE) else {
        return false;
    };
    // `h2c` offers to change this hop's own protocol, which cannot be passed on.
    protocol != "h2c" && connection_options(headers).any(|name| name == header::UPGRADE)
}

/// Removes the headers that belong to one hop. With `keep_upgrade`, `Upgrade` and `Connection` stay.
pub fn strip_hop_by_hop(headers: &mut HeaderMap, keep_upgrade: bool) {
    let hop_by_hop: Vec<_> = headers
        .keys()
        .filter(|name| is_always_hop_by_hop(name))
        .cloned()
        .chain(connection_options(headers))
        .collect();
    for name in hop_by_hop {
        if keep_upgrade && (name == header::UPGRADE || name == header::CONNECTION) {
            continue;
        }
        headers.remove(name);
    }
}

fn is_always_hop_by_hop(name: &HeaderName) -> bool {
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
}

/// The headers that `Connection` names as belonging to this hop.
fn connection_options(headers: &HeaderMap) -> impl Iterator<Item = HeaderName> {
    let values = headers.get_all(header::CONNECTION).into_iter();
    values
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','))
        .filter_map(|option| HeaderName::from_bytes(option.trim_ascii()).ok())
}

/// Whether an `Impersonate-` header would be removed as belonging to this hop.
pub fn is_impersonation_hop_by_hop(headers: &HeaderMap) -> bool {
    connection_options(headers).any(|name| is_impersonation_header(&name))
}

/// The bearer token of a request that has exactly one `Authorization` header.
pub fn offered_token(headers: &HeaderMap) -> Option<&[u8]> {
    let mut values = headers.get_all(header::AUTHORIZATION).into_iter();
    match (values.next(), values.next()) {
        (Some(value), None) => bearer_token(value),
        _ => None,
    }
}

/// The token in an `Authorization` header, if the header's scheme is `Bearer`.
pub fn bearer_token(authorization: &HeaderValue) -> Option<&[u8]> {
    let (scheme, token) = authorization.as_bytes().split_at_checked("Bearer ".len())?;
    // The scheme's case does not matter, and Python's client writes it in lower case.
    scheme.eq_ignore_ascii_case(b"Bearer ").then_some(token)
}

/// The `Authorization` header for `token`. `None` for a blank token, or one that no header can hold.
pub fn bearer_authorization(token: &str) -> Option<HeaderValue> {
    let token = token.trim();
    if token.is_empty() {
        return None;
    }
    let mut value = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// The `Authorization` header for a user name and a password.
pub fn basic_authorization(name: &str, password: &str) -> HeaderValue {
    let encoded = STANDARD.encode(format!("{name}:{password}"));
    let mut value = HeaderValue::try_from(format!("Basic {encoded}")).expect("Base64 is ASCII");
    value.set_sensitive(true);
    value
}

/// Whether the apiserver checks the caller's token before it can answer this request.
pub fn is_authenticated_upstream(request: &Parts) -> bool {
    // `Connection` can name `Authorization` as a header of this hop. The request then goes on
    // anonymously.
    if connection_options(&request.headers).any(|name| name == header::AUTHORIZATION) {
        return false;
    }
    // `OPTIONS` is answered before authentication, and a gateway may serve other paths itself.
    request.method != Method::OPTIONS && request.uri.path().starts_with("/api")
}

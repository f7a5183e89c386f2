//! Names that come from a request: bounding their length, and finding the field manager's.

use http::header;

use crate::engine::Incoming;

/// The length of the longest valid name of a Kubernetes object.
const MAX_NAME_BYTES: usize = 253;

/// Copies as much of `name` as a valid name can have, so that a client cannot make the proxy keep more.
pub fn truncated(name: &str) -> Box<str> {
    name[..name.floor_char_boundary(MAX_NAME_BYTES)].into()
}

/// The field manager under which the apiserver records a write.
pub fn field_manager(request: &Incoming<'_>) -> String {
    if let Some(name) = request.route.query.get("fieldManager")
        && !name.is_empty()
    {
        return name.into();
    }
    // Without that parameter, the apiserver takes the user agent up to its first slash.
    let user_agent = request.headers.get(header::USER_AGENT);
    let user_agent = user_agent.and_then(|value| value.to_str().ok());
    let product = user_agent.and_then(|text| text.split('/').next());
    product.unwrap_or("unknown").into()
}

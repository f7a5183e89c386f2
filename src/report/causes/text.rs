//! The names that the network supplies.

use http::header;

use crate::engine::Incoming;

/// The longest valid name.
const LONGEST: usize = 253;

pub fn clipped(text: &str) -> Box<str> {
    text[..text.floor_char_boundary(LONGEST)].into()
}

/// The apiserver falls back on the user agent's product.
pub fn own_manager(request: &Incoming<'_>) -> String {
    let agent = || {
        let agent = request.headers.get(header::USER_AGENT)?.to_str().ok()?;
        agent.split('/').next().map(Into::into)
    };
    let named = request.route.query.get("fieldManager");
    let manager = named.filter(|name| !name.is_empty()).or_else(agent);
    manager.map_or_else(|| "unknown".into(), Into::into)
}

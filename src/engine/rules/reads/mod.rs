//! When a whole reply is replayed: a list, discovery and its like. None is ever built or edited.
//!
//! | Reply | Backed by | Ends at |
//! |---|---|---|
//! | Marked `immutable` | Its URL | `--max-age` |
//! | A [list](list) | An own watch that has been caught up since before the list was sent | Any observation that contradicts it, a write to its resource, a watch that fails |
//! | A list that may not be watched | Nothing | The same, and a `--max-stale` that is not the preset's |
//! | [Discovery](document), or the 404 of a kind that is not served | Nothing | `--max-stale`, any observation of a CRD or an APIService, a kind that comes or goes, a document that changes |
//!
//! All but the first also end at an [invalidation](super::invalidation), and once the operator has
//! been [`shown`] a change of anything else. So does the proof of a GET.

pub mod document;
pub mod list;
pub mod shown;

use http::{HeaderName, Method, header};

use super::fingerprint::{Fingerprint, fingerprint};
use crate::engine::types::Incoming;

/// The headers on which the bytes of a reply depend.
const VARYING: [HeaderName; 4] = [
    header::ACCEPT,
    header::ACCEPT_ENCODING,
    header::CONTENT_TYPE,
    header::IF_NONE_MATCH,
];
/// With any of these, a request asks for a part of the reply, or sets a condition that is not replayed.
const NEVER_REPLAYED: [HeaderName; 5] = [
    header::IF_MATCH,
    header::IF_MODIFIED_SINCE,
    header::IF_UNMODIFIED_SINCE,
    header::RANGE,
    header::UPGRADE,
];

/// The fingerprint that is shared by the requests that get the same bytes. `None` for a request that
/// is never replayed.
pub fn replay_key(incoming: &Incoming<'_>) -> Option<Fingerprint> {
    let has = |name: &HeaderName| incoming.headers.contains_key(name);
    if incoming.method == Method::HEAD || NEVER_REPLAYED.iter().any(has) {
        return None;
    }
    let body = incoming.body?;
    let query = incoming.route.query.canonical();
    Some(fingerprint(incoming, &query, &VARYING, body))
}

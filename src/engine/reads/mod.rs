//! Replaying whole replies: lists, discovery and its like. None is ever built or edited.
//!
//! | Reply | Vouched for by | Void at |
//! |---|---|---|
//! | marked `immutable` | its URL | `--max-age` |
//! | a list | an own watch that has been caught up since before the list was sent | any sighting that contradicts it, a write to its resource, a watch that fails |
//! | a list that may not be watched | nothing | the same, and a `--max-stale` that is not the preset's |
//! | discovery, or the 404 of a kind that is not served | nothing | `--max-stale`, any sighting of a CRD or an APIService, a kind that comes or goes, a document that changes |
//!
//! All but the first are also void once the operator has been [`shown`] a change of anything else.
//!
//! # Why no list is older than anything that has passed through
//!
//! 1. Only a list that names no version is kept. It is a consistent read, so it holds all that the
//!    operator had seen when it was sent.
//! 2. What is seen between its sending and its reply stops it being kept, unless that has a
//!    version which the list has reached.
//! 3. What is seen later is checked against it before the operator gets that. So is each event of
//!    the own watch, which leaves the watch's lag as the only staleness.
//! 4. While a write to the resource may still land, nothing is replayed and nothing is kept.

mod documents;
mod lists;
mod observe;
mod shown;

pub use documents::{Documents, Endpoint, SentDocument};
use http::{HeaderName, Method, header};
pub use lists::{Lists, SentList, is_replayable};
pub use shown::{ShownChanges, ShownList, ShownReply, list_id};

use super::request::{Fingerprint, Incoming, fingerprint};
use crate::api::resource::Resource;

/// Of `--max-memory`, lists may take one part in this many, and so may the other replies.
const SHARE: usize = 4;
/// The resources whose objects change discovery.
const DEFINING: [Resource; 2] = [Resource::DEFINITIONS, Resource::API_SERVICES];

/// Shared by the requests that get the same bytes. `None` for one that asks for only some, or
/// under a condition that is not replayed.
fn replay_key(incoming: &Incoming<'_>) -> Option<Fingerprint> {
    const VARYING: [HeaderName; 4] = [
        header::ACCEPT,
        header::ACCEPT_ENCODING,
        header::CONTENT_TYPE,
        header::IF_NONE_MATCH,
    ];
    const SPECIAL: [HeaderName; 5] = [
        header::IF_MATCH,
        header::IF_MODIFIED_SINCE,
        header::IF_UNMODIFIED_SINCE,
        header::RANGE,
        header::UPGRADE,
    ];
    let is_special = SPECIAL.iter().any(|it| incoming.headers.contains_key(it));
    let body = incoming
        .body
        .filter(|_| !is_special && incoming.method != Method::HEAD)?;
    let query = incoming.route.query.canonical();
    Some(fingerprint(incoming, &query, &VARYING, body))
}

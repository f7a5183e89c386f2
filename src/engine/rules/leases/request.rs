//! What a request on a Lease writes, and whether its reply shows what is stored.

use http::{Method, header};

use crate::{
    api::{
        lease::{Claim, Lease},
        media::ContentType,
        route::Verb,
    },
    engine::types::Incoming,
};

/// The Lease that a plain PUT would store. `None` for any other request.
pub fn written(incoming: &Incoming<'_>) -> Option<Lease> {
    if incoming.route.verb != Verb::Update || !is_plain(incoming) {
        return None;
    }
    let Some(ContentType::Document(encoding)) = ContentType::of(incoming.headers) else {
        return None;
    };
    Lease::read(incoming.body?, encoding).ok()
}

/// Whom a write of any sort would make the holder. `None` if it leaves the holder as it is.
pub fn claim(incoming: &Incoming<'_>) -> Option<Claim> {
    let route = incoming.route;
    if !route.subresource.is_empty() {
        return None;
    }
    let body = incoming.body.map(|body| &**body);
    let has_no_body = body.is_some_and(<[u8]>::is_empty);
    match route.verb {
        // The apiserver ignores the query of a DELETE that has a body.
        Verb::Delete if route.query.is_dry_run() && has_no_body => None,
        Verb::Delete => Some(Claim::default()),
        _ if route.query.is_dry_run() => None,
        Verb::Update | Verb::Patch => Claim::read(body, ContentType::of(incoming.headers)),
        _ => None,
    }
}

/// Whether a successful reply is the Lease as etcd held it. A read that names a version may be
/// stale, and a dry run's reply shows what was never stored.
pub fn shows_what_is_stored(incoming: &Incoming<'_>) -> bool {
    let route = incoming.route;
    let is_consistent_read =
        incoming.method == Method::GET && route.query.get("resourceVersion").is_none();
    is_plain(incoming) && (is_consistent_read || route.verb.is_write())
}

fn is_plain(incoming: &Incoming<'_>) -> bool {
    let route = incoming.route;
    let mut encodings = incoming.headers.get_all(header::CONTENT_ENCODING).iter();
    route.version == "v1"
        && route.subresource.is_empty()
        && route.query.get("dryRun").is_none()
        && encodings.all(|encoding| encoding == "identity")
}

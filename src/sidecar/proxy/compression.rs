//! Keeps a streaming list compressed between the apiserver and the proxy.
//!
//! A watch that is joined or thinned has to be cut between events, which gzip does not allow. So
//! the proxy inflates it, and the operator gets it plain over loopback.

use http::{HeaderMap, HeaderValue, Response, header};

use crate::{
    api::{gzip::Inflater, media::BodyFormat},
    memory::{Charge, MemoryUse},
    upstream::ReplyBody,
};

/// Asks for gzip in the `upstream` request if the caller's did, and the budget has room to inflate
/// it. Returns the charge for that.
pub fn keep(caller: &HeaderMap, upstream: &mut HeaderMap) -> Option<Charge> {
    let accepted = caller.get(header::ACCEPT_ENCODING)?.to_str().ok()?;
    let mut charge = Charge::new(MemoryUse::Inflating);
    if !accepted.contains("gzip") || !charge.try_resize(Inflater::HELD) {
        return None;
    }
    upstream.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    Some(charge)
}

/// Makes `reply` plain, if it is gzipped because of [`keep`], which has returned `charge`.
pub fn inflate(mut reply: Response<ReplyBody>, charge: Option<Charge>) -> Response<ReplyBody> {
    let Some(charge) = charge else {
        return reply;
    };
    let is_gzipped = BodyFormat::of(reply.headers()).is_some_and(|format| format.gzip);
    if !is_gzipped {
        return reply;
    }
    reply.headers_mut().remove(header::CONTENT_ENCODING);
    reply.headers_mut().remove(header::CONTENT_LENGTH);
    reply.map(|body| body.inflated(charge))
}

//! The replies that the proxy makes itself.

use std::fmt::Display;

use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};

use super::body::Body;
use crate::{
    api::{media, status},
    engine::Answer,
    memory::{Charge, MemoryUse},
};

/// The header that marks a local answer.
const MARKER_HEADER: HeaderName = HeaderName::from_static("x-kube-hush");

/// The reply for a local answer, or `None` if the memory budget has no room for its body.
pub fn answer(answer: &Answer) -> Option<Response<Body>> {
    let body = answer.body();
    // A slow reader can keep the body in memory after the engine has dropped it.
    let mut charge = Charge::new(MemoryUse::Body);
    if !charge.try_resize(body.len()) {
        return None;
    }
    Some(reply(answer, Body::Whole(charge.attach(body))))
}

/// A reply with the status and headers of `answer`, marked as local. hyper adds the `Date`.
pub fn reply(answer: &Answer, body: Body) -> Response<Body> {
    let mut headers = HeaderMap::with_capacity(answer.head.headers.len() + 3);
    for (name, value) in &answer.head.headers {
        headers.append(name.clone(), value.clone());
    }
    headers.insert(MARKER_HEADER, HeaderValue::from_static("local"));
    let mut reply = Response::new(body);
    *reply.status_mut() = answer.head.code;
    *reply.headers_mut() = headers;
    reply
}

/// A reply with a Kubernetes `Status` that gives `cause` as its message.
pub fn failure(code: StatusCode, cause: impl Display) -> Response<Body> {
    let status = status::failure(code, &cause.to_string());
    let mut reply = Response::new(Body::Whole(status.into()));
    *reply.status_mut() = code;
    reply
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(media::JSON));
    reply
}

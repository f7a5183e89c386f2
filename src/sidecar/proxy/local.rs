//! The replies that the proxy makes itself.

use std::fmt::Display;

use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};

use super::body::Body;
use crate::{
    api::{media, status},
    engine::Answer,
    memory::{Charge, Use},
};

const MARK: HeaderName = HeaderName::from_static("x-kube-hush");

/// `None` if the budget has no room for it. hyper adds the `Date`.
pub fn answer(answer: &Answer) -> Option<Response<Body>> {
    // Unread, it can outlive its place in the ledger.
    let (body, mut charge) = (answer.body(), Charge::new(Use::Body));
    if !charge.cover(body.len()) {
        return None;
    }
    Some(with_head(answer, Body::Whole(charge.attach(body))))
}

pub fn with_head(answer: &Answer, body: Body) -> Response<Body> {
    let mut headers = HeaderMap::with_capacity(answer.head.headers.len() + 3);
    for (name, value) in &answer.head.headers {
        headers.append(name.clone(), value.clone());
    }
    headers.insert(MARK, HeaderValue::from_static("local"));
    let mut reply = Response::new(body);
    (*reply.status_mut(), *reply.headers_mut()) = (answer.head.code, headers);
    reply
}

pub fn failure(code: StatusCode, cause: impl Display) -> Response<Body> {
    let mut reply = Response::new(Body::Whole(
        status::failure(code, &cause.to_string()).into(),
    ));
    *reply.status_mut() = code;
    reply
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(media::JSON));
    reply
}

//! The replies that the proxy makes itself.

use std::fmt::Display;

use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};

use super::body::Body;
use crate::{
    api::{media, status},
    engine::Answer,
};

const MARK: HeaderName = HeaderName::from_static("x-kube-hush");

/// hyper adds the `Date`.
pub fn answer(answer: &Answer) -> Response<Body> {
    let mut headers = HeaderMap::with_capacity(answer.head.headers.len() + 3);
    for (name, value) in &answer.head.headers {
        headers.append(name.clone(), value.clone());
    }
    headers.insert(MARK, HeaderValue::from_static("local"));
    let mut reply = Response::new(Body::Whole(answer.body()));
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

//! A request and its reply: the input from which everything in the report is counted.

use std::time::Duration;

use http::{HeaderMap, StatusCode, header};

use crate::{
    api::{media::BodyFormat, status::Status},
    engine::Incoming,
};

/// A client's request, and the reply that it got from the apiserver or from the proxy.
pub struct Exchange<'a> {
    pub request: Incoming<'a>,
    /// `None` if the forward ended without a reply.
    pub reply: Option<Replied<'a>>,
    /// The time until the reply's headers were there.
    pub elapsed: Duration,
}

/// The reply in an [`Exchange`].
#[derive(Clone, Copy)]
pub struct Replied<'a> {
    pub code: StatusCode,
    pub headers: &'a HeaderMap,
    /// `None` if the proxy relayed the body without reading it.
    pub body: Option<&'a [u8]>,
}

impl Replied<'_> {
    /// Whether the code is 400 or higher.
    pub fn is_error(&self) -> bool {
        self.code.as_u16() >= 400
    }

    /// The value of `Content-Length`, if the reply has a valid one.
    pub fn content_length(&self) -> Option<usize> {
        let length = self.headers.get(header::CONTENT_LENGTH)?;
        length.to_str().ok()?.parse().ok()
    }

    /// The body as a Kubernetes `Status`, if it was read and is one.
    pub fn status(&self) -> Option<Status> {
        let encoding = BodyFormat::of(self.headers)?.encoding;
        Status::read(self.body?, encoding).ok()
    }
}

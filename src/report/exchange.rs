//! A request and what came of it, as the savings are counted from.

use std::time::Duration;

use http::{HeaderMap, StatusCode, header};

use crate::{
    api::{
        media::Framing,
        object::{Object, Origin, Shown},
        status::Status,
    },
    engine::Incoming,
};

pub struct Exchange<'a> {
    pub request: Incoming<'a>,
    /// `None` when none came.
    pub reply: Option<Replied<'a>>,
    /// Until the reply's headers.
    pub elapsed: Duration,
}

#[derive(Clone, Copy)]
pub struct Replied<'a> {
    pub code: StatusCode,
    pub headers: &'a HeaderMap,
    /// `None` when it was relayed unread.
    pub body: Option<&'a [u8]>,
}

impl<'a> Replied<'a> {
    pub fn declared_length(&self) -> Option<usize> {
        let length = self.headers.get(header::CONTENT_LENGTH)?;
        length.to_str().ok()?.parse().ok()
    }

    pub fn status(&self) -> Option<Status> {
        Status::read(self.body?, Framing::of(self.headers)?.encoding).ok()
    }

    pub fn object(&self) -> Option<Object<'a>> {
        let encoding = Framing::of(self.headers)?.encoding;
        match Shown::read(self.body?, encoding, &Origin::new("", "")) {
            Ok(Shown::Object(object)) => Some(object),
            _ => None,
        }
    }
}

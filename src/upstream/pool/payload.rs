//! The body of a request to the apiserver.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use crate::memory::Backpressure;

/// A request's body, held whole or in part. The default is an empty body.
#[derive(Default)]
pub struct RequestBody {
    /// What has been read of the body.
    pub start: Bytes,
    /// What has yet to be read from the caller, if the body was too large to hold.
    pub rest: Option<Incoming>,
    backpressure: Backpressure,
}

impl RequestBody {
    /// A body of `start`, followed by whatever `rest` yields.
    pub fn new(start: Bytes, rest: Option<Incoming>) -> Self {
        Self {
            start,
            rest,
            backpressure: Backpressure::default(),
        }
    }

    /// A copy for another attempt. Only a body that is held whole has one.
    pub(super) fn try_clone(&self) -> Option<Self> {
        if self.rest.is_some() {
            return None;
        }
        Some(Self::new(self.start.clone(), None))
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        let this = self.get_mut();
        if !this.start.is_empty() {
            let start = std::mem::take(&mut this.start);
            return Poll::Ready(Some(Ok(Frame::data(start))));
        }
        let Some(rest) = &mut this.rest else {
            return Poll::Ready(None);
        };
        ready!(this.backpressure.poll_ready(cx));
        Pin::new(rest)
            .poll_frame(cx)
            .map_ok(|frame| frame.map_data(|data| this.backpressure.pass(data)))
    }

    fn is_end_stream(&self) -> bool {
        self.start.is_empty() && self.rest.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.rest {
            None => SizeHint::with_exact(self.start.len() as u64),
            Some(_) => SizeHint::default(),
        }
    }
}

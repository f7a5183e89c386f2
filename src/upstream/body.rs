//! The bodies that travel to and from the apiserver.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::{
    error::BodyError,
    link::{H2Connection, Place},
};
use crate::memory::Backpressure;

/// A request's body: what has been read of it, and the rest if it was too large to hold.
#[derive(Default)]
pub struct Payload {
    pub start: Bytes,
    pub rest: Option<Incoming>,
    pace: Backpressure,
}

impl Payload {
    pub fn new(start: Bytes, rest: Option<Incoming>) -> Self {
        Self {
            start,
            rest,
            pace: Backpressure::default(),
        }
    }

    /// Only a body that is held whole can be sent again.
    pub(super) fn copy(&self) -> Option<Self> {
        self.rest
            .is_none()
            .then(|| Self::new(self.start.clone(), None))
    }
}

impl Body for Payload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        if !self.start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.start)))));
        }
        let Self {
            rest: Some(rest),
            pace,
            ..
        } = &mut *self
        else {
            return Poll::Ready(None);
        };
        ready!(pace.poll_ready(cx));
        Pin::new(rest)
            .poll_frame(cx)
            .map_ok(|frame| frame.map_data(|data| pace.pass(data)))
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

pub enum ReplyBody {
    Http1(Incoming),
    /// Dropping it resets the stream, and frees its place on the connection.
    Http2(h2::RecvStream, Place),
}

impl ReplyBody {
    /// The shared connection that it arrives on.
    pub fn link(&self) -> Option<&Arc<H2Connection>> {
        match self {
            Self::Http1(_) => None,
            Self::Http2(_, place) => Some(place.link()),
        }
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let (stream, place) = match self.get_mut() {
            Self::Http1(body) => return Pin::new(body).poll_frame(cx).map_err(BodyError::from),
            Self::Http2(stream, place) => (stream, place),
        };
        let frame = match ready!(stream.poll_data(cx)) {
            Some(Ok(data)) => {
                // Only what has been taken is granted again, so a slow reader slows its sender.
                let _ = stream.flow_control().release_capacity(data.len());
                place.link().pings.count_received(data.len());
                Some(Ok(Frame::data(data)))
            }
            Some(Err(error)) => Some(Err(error)),
            None => ready!(stream.poll_trailers(cx))
                .transpose()
                .map(|trailers| trailers.map(Frame::trailers)),
        };
        Poll::Ready(frame.map(|frame| frame.map_err(|error| place.link().explain(error))))
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Http1(body) => body.is_end_stream(),
            Self::Http2(stream, _) => stream.is_end_stream(),
        }
    }
}

//! The body of a reply to the operator.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::{coalesce::Coalesced, inspect::Inspector};
use crate::{
    engine::Inspection,
    memory::Pace,
    upstream::{BodyError, ReplyBody},
};

type Polled = Poll<Option<Result<Frame<Bytes>, BodyError>>>;

pub enum Body {
    Whole(Bytes),
    Relayed(Box<Relay>),
    Coalesced(Box<Coalesced<Body>>),
}

/// An upstream body, passed on only as fast as the operator reads it.
pub struct Relay {
    /// What was read before it turned out too large to hold.
    start: Bytes,
    rest: ReplyBody,
    pace: Pace,
    pub inspector: Option<Inspector>,
    pub stop: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
}

impl Relay {
    pub fn new(start: Bytes, rest: ReplyBody) -> Self {
        Self {
            start,
            rest,
            pace: Pace::default(),
            inspector: None,
            stop: None,
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Polled {
        if !self.start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.start)))));
        }
        ready!(self.pace.poll_ready(cx));
        let inspection = self
            .inspector
            .as_ref()
            .map(|inspector| &inspector.inspection);
        let is_between_events = inspection.is_some_and(Inspection::is_between_events);
        let may_stop = is_between_events || inspection.is_none_or(Inspection::is_opaque);
        match http_body::Body::poll_frame(Pin::new(&mut self.rest), cx) {
            Poll::Ready(Some(Ok(frame))) => {
                if let (Some(inspector), Some(data)) = (&mut self.inspector, frame.data_ref()) {
                    inspector.inspect(data);
                }
                Poll::Ready(Some(Ok(frame.map_data(|data| self.pace.pass(data)))))
            }
            // Every client takes the plain end of a watch as its cue to open another.
            Poll::Ready(Some(Err(_))) if is_between_events => Poll::Ready(None),
            Poll::Pending if may_stop => match &mut self.stop {
                Some(stop) => stop.as_mut().poll(cx).map(|()| None),
                None => Poll::Pending,
            },
            other => other,
        }
    }
}

impl From<Relay> for Body {
    fn from(relay: Relay) -> Self {
        Self::Relayed(Box::new(relay))
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        match self.get_mut() {
            Self::Whole(bytes) if bytes.is_empty() => Poll::Ready(None),
            Self::Whole(bytes) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
            Self::Relayed(relay) => relay.poll(cx),
            Self::Coalesced(watch) => watch.poll(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Relayed(relay) => relay.start.is_empty() && relay.rest.is_end_stream(),
            Self::Coalesced(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Relayed(_) | Self::Coalesced(_) => SizeHint::default(),
        }
    }
}

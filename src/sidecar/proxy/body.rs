//! The body of a reply to the operator.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use tokio::time::{Sleep, sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::{coalesce::Coalesced, inspect::Inspector, renew::Turn};
use crate::{
    engine::Inspection,
    memory::Backpressure,
    upstream::{BodyError, H2Connection, ReplyBody},
};

/// How long a watch that is to stop waits for more of an unfinished event.
const LONGEST_STALL: Duration = Duration::from_secs(1);

pub type Polled = Poll<Option<Result<Frame<Bytes>, BodyError>>>;

pub enum Body {
    Whole(Bytes),
    Relayed(Box<Relay>),
    Renewable(Box<Turn>),
    Coalesced(Box<Coalesced<Body>>),
}

/// An upstream body, passed on only as fast as the operator reads it.
pub struct Relay {
    /// What has been read, and inspected, but not passed on.
    start: Bytes,
    rest: ReplyBody,
    pace: Backpressure,
    pub inspector: Option<Inspector>,
    stop: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
    /// Runs while it is to stop, and waits for the rest of an event.
    stall: Option<Pin<Box<Sleep>>>,
}

impl Relay {
    pub fn new(start: Bytes, rest: ReplyBody) -> Self {
        Self {
            start,
            rest,
            pace: Backpressure::default(),
            inspector: None,
            stop: None,
            stall: None,
        }
    }

    /// Makes it end once `stop` is cancelled, as soon as that cuts no event in two.
    pub fn stop_at(&mut self, stop: CancellationToken) {
        self.stop = Some(Box::pin(stop.cancelled_owned()));
    }

    /// For a new reader, who first gets `backlog` and then the unfinished event from its start.
    pub fn resume_with(&mut self, backlog: &[u8]) -> Option<()> {
        let start = [backlog, self.inspection()?.unfinished()?].concat();
        self.start = self.pace.pass(start.into());
        Some(())
    }

    pub fn link(&self) -> Option<Arc<H2Connection>> {
        self.rest.link().cloned()
    }

    pub fn has_start(&self) -> bool {
        !self.start.is_empty()
    }

    /// How many bytes of a watch have been read since the end of an event, if that is known.
    pub fn unfinished(&self) -> Option<usize> {
        Some(self.inspection()?.unfinished()?.len())
    }

    pub fn is_opaque(&self) -> bool {
        self.inspection().is_none_or(Inspection::is_opaque)
    }

    /// For one that has no reader, and so none to wait for.
    pub fn detach(&mut self) {
        (self.start, self.pace) = Default::default();
    }

    fn inspection(&self) -> Option<&Inspection> {
        Some(&self.inspector.as_ref()?.inspection)
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Polled {
        if self.has_start() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.start)))));
        }
        ready!(self.pace.poll_ready(cx));
        let is_between_events = self.unfinished() == Some(0);
        let may_stop = is_between_events || self.is_opaque();
        match http_body::Body::poll_frame(Pin::new(&mut self.rest), cx) {
            Poll::Ready(Some(Ok(frame))) => {
                self.stall = None;
                if let (Some(inspector), Some(data)) = (&mut self.inspector, frame.data_ref()) {
                    inspector.inspect(data);
                }
                Poll::Ready(Some(Ok(frame.map_data(|data| self.pace.pass(data)))))
            }
            // Every client takes the plain end of a watch as its cue to open another.
            Poll::Ready(Some(Err(_))) if is_between_events => Poll::Ready(None),
            Poll::Pending => self.poll_stop(may_stop, cx),
            other => other,
        }
    }

    fn poll_stop(&mut self, may_stop: bool, cx: &mut Context<'_>) -> Polled {
        let Some(stop) = &mut self.stop else {
            return Poll::Pending;
        };
        ready!(stop.as_mut().poll(cx));
        if may_stop {
            return Poll::Ready(None);
        }
        // The watch may have hung in the middle of an event.
        let stall = self
            .stall
            .get_or_insert_with(|| Box::pin(sleep(LONGEST_STALL)));
        ready!(stall.as_mut().poll(cx));
        Poll::Ready(Some(Err(BodyError::Stalled)))
    }
}

impl Body {
    pub fn whole(&self) -> Option<&[u8]> {
        match self {
            Self::Whole(bytes) => Some(bytes),
            _ => None,
        }
    }
}

impl From<Relay> for Body {
    fn from(relay: Relay) -> Self {
        Self::Relayed(Box::new(relay))
    }
}

impl From<Turn> for Body {
    fn from(turn: Turn) -> Self {
        Self::Renewable(Box::new(turn))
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
            Self::Renewable(turn) => turn.poll(cx),
            Self::Coalesced(watch) => watch.poll(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Relayed(relay) => relay.start.is_empty() && relay.rest.is_end_stream(),
            Self::Renewable(_) | Self::Coalesced(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            _ => SizeHint::default(),
        }
    }
}

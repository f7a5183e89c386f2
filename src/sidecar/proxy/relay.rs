//! Passes the body of an upstream reply on to the caller, chunk by chunk.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Body as _, Frame};
use tokio::time::{Sleep, sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::inspect::Inspector;
use crate::{
    engine::{Inspection, RequestId},
    memory::Backpressure,
    upstream::{BodyError, H2Connection, ReplyBody},
};

/// How long a watch that has to stop waits for more of an unfinished event.
const LONGEST_STALL: Duration = Duration::from_secs(1);

/// What [`http_body::Body::poll_frame`] returns for a reply.
pub type PolledFrame = Poll<Option<Result<Frame<Bytes>, BodyError>>>;

/// An upstream body, read only as fast as the caller takes it.
pub struct Relay {
    /// Bytes that have been read and inspected, but not yet passed on.
    unsent: Bytes,
    upstream: ReplyBody,
    backpressure: Backpressure,
    /// Set if the engine has to see each chunk first.
    inspector: Option<Inspector>,
    /// Resolves when the relay has to stop.
    stop: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
    /// Runs while the relay has to stop, but is waiting for the rest of an event.
    stall_timer: Option<Pin<Box<Sleep>>>,
}

impl Relay {
    /// Relays `start`, which `inspector` has already seen, and then `rest`.
    pub fn new(start: Bytes, rest: ReplyBody, inspector: Option<Inspector>) -> Self {
        Self {
            unsent: start,
            upstream: rest,
            backpressure: Backpressure::default(),
            inspector,
            stop: None,
            stall_timer: None,
        }
    }

    /// Makes the relay end once `stop` is cancelled, as soon as that cuts no event in two.
    pub fn stop_on(&mut self, stop: CancellationToken) {
        self.stop = Some(Box::pin(stop.cancelled_owned()));
    }

    /// Forgets the reader that has left: what it was still to get, and what it has not yet taken.
    pub fn detach_reader(&mut self) {
        self.unsent = Bytes::new();
        self.backpressure = Backpressure::default();
    }

    /// Starts to serve a new reader, which gets `start` before anything more from upstream.
    pub fn attach_reader(&mut self, start: Bytes) {
        self.unsent = self.backpressure.pass(start);
    }

    /// The connection on which the body arrives, or `None` on HTTP/1.1.
    pub fn connection(&self) -> Option<Arc<H2Connection>> {
        self.upstream.connection().cloned()
    }

    /// The engine's id for this watch, if it is a stream.
    pub fn stream_id(&self) -> Option<RequestId> {
        self.inspection()?.stream()
    }

    /// Whether bytes that have already been read are still to be passed on.
    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Whether the whole body has been passed on.
    pub fn is_end_stream(&self) -> bool {
        !self.has_unsent() && self.upstream.is_end_stream()
    }

    /// The bytes read since the end of a watch's last event, or `None` if that end is not known.
    pub fn unfinished_event(&self) -> Option<&[u8]> {
        self.inspection()?.unfinished()
    }

    /// Whether the last byte read is known to be the end of an event.
    pub fn is_between_events(&self) -> bool {
        self.unfinished_event().is_some_and(<[u8]>::is_empty)
    }

    /// Whether the ends of events will never be known, as in a compressed body.
    pub fn is_opaque(&self) -> bool {
        self.inspection().is_none_or(Inspection::is_opaque)
    }

    fn inspection(&self) -> Option<&Inspection> {
        self.inspector.as_ref().map(Inspector::inspection)
    }

    /// Returns the next frame, which the engine has then seen.
    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> PolledFrame {
        if self.has_unsent() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.unsent)))));
        }
        ready!(self.backpressure.poll_ready(cx));
        match Pin::new(&mut self.upstream).poll_frame(cx) {
            Poll::Ready(Some(Ok(frame))) => {
                self.stall_timer = None;
                if let Some(inspector) = &mut self.inspector
                    && let Some(chunk) = frame.data_ref()
                {
                    inspector.inspect(chunk);
                }
                Poll::Ready(Some(Ok(
                    frame.map_data(|chunk| self.backpressure.pass(chunk))
                )))
            }
            // The error is hidden, since every client opens another watch after a clean end.
            Poll::Ready(Some(Err(_))) if self.is_between_events() => Poll::Ready(None),
            Poll::Ready(end_or_error) => Poll::Ready(end_or_error),
            Poll::Pending => self.poll_stop(cx),
        }
    }

    /// Ends the body if the relay has to stop. It is called while upstream has nothing to read.
    fn poll_stop(&mut self, cx: &mut Context<'_>) -> PolledFrame {
        let Some(stop) = &mut self.stop else {
            return Poll::Pending;
        };
        ready!(stop.as_mut().poll(cx));
        if self.is_between_events() || self.is_opaque() {
            return Poll::Ready(None);
        }
        // The watch may have hung in the middle of an event.
        let timer = self
            .stall_timer
            .get_or_insert_with(|| Box::pin(sleep(LONGEST_STALL)));
        ready!(timer.as_mut().poll(cx));
        Poll::Ready(Some(Err(BodyError::Stalled)))
    }
}

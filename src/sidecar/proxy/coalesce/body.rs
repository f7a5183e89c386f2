//! Drives a [`Coalescer`] from a body and a timer.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame};
use tokio::time::{Instant, Sleep, sleep_until};

use super::coalescer::Coalescer;
use crate::memory::{Backpressure, Charge, MemoryUse};

/// How far the inner body has come.
enum InnerState<E> {
    Open,
    /// The inner body gave trailers or an error, which have to follow the last events.
    Ending(Result<Frame<Bytes>, E>),
    Ended,
}

/// The body of a watch, with its events coalesced.
pub struct CoalescedBody<B: Body> {
    inner: B,
    state: InnerState<B::Error>,
    coalescer: Coalescer,
    /// For the memory that the coalescer keeps.
    charge: Charge,
    backpressure: Backpressure,
    /// Fires when the delayed events are due.
    timer: Pin<Box<Sleep>>,
    count_replaced: Box<dyn Fn(u64) + Send + Sync>,
}

impl<B: Body<Data = Bytes> + Unpin> CoalescedBody<B> {
    /// Wraps `inner`. `count_replaced` is called with each number of events that were dropped.
    pub(super) fn new(
        inner: B,
        coalescer: Coalescer,
        count_replaced: Box<dyn Fn(u64) + Send + Sync>,
    ) -> Self {
        Self {
            inner,
            state: InnerState::Open,
            coalescer,
            charge: Charge::new(MemoryUse::Decoding),
            backpressure: Backpressure::default(),
            timer: Box::pin(sleep_until(Instant::now())),
            count_replaced,
        }
    }

    /// Returns the next events that are due, as [`Body::poll_frame`] does.
    pub fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        ready!(self.backpressure.poll_ready(cx));
        let mut out = Vec::new();
        while out.is_empty() {
            match std::mem::replace(&mut self.state, InnerState::Ended) {
                InnerState::Open => self.state = InnerState::Open,
                InnerState::Ending(last) => return Poll::Ready(Some(last)),
                InnerState::Ended => return Poll::Ready(None),
            }
            ready!(self.poll_input(cx, &mut out));
        }
        out.shrink_to_fit();
        Poll::Ready(Some(Ok(Frame::data(self.backpressure.pass(out.into())))))
    }

    /// Handles one frame of the inner body, or else the timer. Appends what may leave to `out`.
    fn poll_input(&mut self, cx: &mut Context<'_>, out: &mut Vec<u8>) -> Poll<()> {
        let polled = Pin::new(&mut self.inner).poll_frame(cx);
        let now = Instant::now().into_std();
        match polled {
            Poll::Ready(Some(Ok(frame))) if frame.is_data() => {
                let chunk = frame.into_data().unwrap_or_default();
                self.coalescer.feed(&chunk, now, out);
                self.coalescer.queue.advance(now, out);
            }
            Poll::Ready(last) => {
                self.coalescer.finish(now, out);
                self.state = last.map_or(InnerState::Ended, InnerState::Ending);
            }
            Poll::Pending => {
                ready!(self.poll_deadline(cx));
                self.coalescer.queue.flush(now, out);
            }
        }
        while !self.charge.try_resize(self.coalescer.memory_used()) {
            self.coalescer.free_memory(now, out);
        }
        let replaced = self.coalescer.queue.take_replaced();
        if replaced > 0 {
            (self.count_replaced)(replaced);
        }
        Poll::Ready(())
    }

    /// Is ready when the delayed events are due.
    fn poll_deadline(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(deadline) = self.coalescer.queue.deadline().map(Instant::from_std) else {
            return Poll::Pending;
        };
        if self.timer.deadline() != deadline {
            self.timer.as_mut().reset(deadline);
        }
        self.timer.as_mut().poll(cx)
    }
}

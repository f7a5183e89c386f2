//! Driving the queue from a body and a timer.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame};
use tokio::time::{Instant, Sleep, sleep_until};

use super::stream::Thinner;
use crate::memory::{Backpressure, Charge, Use};

type Polled<E> = Option<Result<Frame<Bytes>, E>>;

pub struct Coalesced<B: Body> {
    inner: B,
    thinner: Thinner,
    charge: Charge,
    pace: Backpressure,
    timer: Pin<Box<Sleep>>,
    /// What ended the inner body. It follows the last events.
    ending: Option<Polled<B::Error>>,
    count_absorbed: Box<dyn Fn(u64) + Send + Sync>,
}

impl<B: Body<Data = Bytes> + Unpin> Coalesced<B> {
    pub(super) fn new(
        inner: B,
        thinner: Thinner,
        count_absorbed: Box<dyn Fn(u64) + Send + Sync>,
    ) -> Self {
        let timer = Box::pin(sleep_until(Instant::now()));
        Self {
            inner,
            thinner,
            charge: Charge::new(Use::Item),
            pace: Backpressure::default(),
            timer,
            ending: None,
            count_absorbed,
        }
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Polled<B::Error>> {
        ready!(self.pace.poll_ready(cx));
        let mut out = Vec::new();
        while out.is_empty() {
            if let Some(ending) = &mut self.ending {
                return Poll::Ready(ending.take());
            }
            let polled = Pin::new(&mut self.inner).poll_frame(cx);
            let now = Instant::now().into_std();
            match polled {
                Poll::Ready(Some(Ok(frame))) if frame.is_data() => {
                    self.thinner
                        .feed(&frame.into_data().unwrap_or_default(), now, &mut out);
                    self.thinner.queue.advance(now, &mut out);
                }
                Poll::Ready(ending) => {
                    self.thinner.finish(now, &mut out);
                    self.ending = Some(ending);
                }
                Poll::Pending if self.is_due(cx) => self.thinner.queue.flush(now, &mut out),
                Poll::Pending => return Poll::Pending,
            }
            while !self.charge.cover(self.thinner.held()) {
                self.thinner.shed(now, &mut out);
            }
            if let events @ 1.. = self.thinner.queue.take_absorbed() {
                (self.count_absorbed)(events);
            }
        }
        out.shrink_to_fit();
        Poll::Ready(Some(Ok(Frame::data(self.pace.pass(out.into())))))
    }

    fn is_due(&mut self, cx: &mut Context<'_>) -> bool {
        let Some(deadline) = self.thinner.queue.deadline().map(Instant::from_std) else {
            return false;
        };
        if self.timer.deadline() != deadline {
            self.timer.as_mut().reset(deadline);
        }
        self.timer.as_mut().poll(cx).is_ready()
    }
}

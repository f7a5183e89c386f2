//! The body of a watch whose events may be held: it feeds the engine, and keeps its timer.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Body as _, Frame};
use tokio::time::{Instant, Sleep, sleep};

use super::Thinning;
use crate::{
    memory::{Backpressure, Charge, MemoryUse},
    sidecar::proxy::{body::Body, relay::PolledFrame},
    upstream::BodyError,
};

/// How far the inner body has come.
enum InnerState {
    Open,
    /// The inner body gave trailers or an error, which have to follow the last events.
    Ending(Result<Frame<Bytes>, BodyError>),
    Ended,
}

/// The body of a watch, with some of its events held.
pub struct ThinnedBody {
    inner: Body,
    state: InnerState,
    /// `None` once the inner body has ended. The client's next watch must find this one closed.
    thinning: Option<Thinning>,
    is_marked: bool,
    /// For an unfinished event. The held ones count toward `--max-memory`.
    charge: Charge,
    backpressure: Backpressure,
    /// Fires when the next held event is due.
    timer: Pin<Box<Sleep>>,
}

impl ThinnedBody {
    pub(super) fn new(inner: Body, thinning: Thinning) -> Self {
        Self {
            inner,
            state: InnerState::Open,
            thinning: Some(thinning),
            is_marked: false,
            charge: Charge::new(MemoryUse::Decoding),
            backpressure: Backpressure::default(),
            timer: Box::pin(sleep(Duration::ZERO)),
        }
    }

    /// Returns the next events that are due.
    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> PolledFrame {
        ready!(self.backpressure.poll_ready(cx));
        let mut out = Vec::new();
        while out.is_empty() {
            match std::mem::replace(&mut self.state, InnerState::Ended) {
                InnerState::Open => self.state = InnerState::Open,
                InnerState::Ending(last) => return Poll::Ready(Some(last)),
                InnerState::Ended => return Poll::Ready(None),
            }
            let had_input = self.poll_inner(cx, &mut out).is_ready();
            let next_due = self.send_due(cx, &mut out);
            if !matches!(self.state, InnerState::Open) {
                self.thinning = None;
            }
            if !had_input && out.is_empty() {
                let Some(wait) = next_due else {
                    return Poll::Pending;
                };
                self.timer.as_mut().reset(Instant::now() + wait);
                ready!(self.timer.as_mut().poll(cx));
            }
        }
        out.shrink_to_fit();
        Poll::Ready(Some(Ok(Frame::data(self.backpressure.pass(out.into())))))
    }

    /// Gives the engine one frame of the inner body. Appends what may leave to `out`.
    fn poll_inner(&mut self, cx: &mut Context<'_>, out: &mut Vec<u8>) -> Poll<()> {
        let Some(Thinning { watch, driver, .. }) = &mut self.thinning else {
            return Poll::Pending;
        };
        match ready!(Pin::new(&mut self.inner).poll_frame(cx)) {
            Some(Ok(frame)) if frame.is_data() => {
                let chunk = frame.into_data().unwrap_or_default();
                driver.enter(|engine, now| engine.floods().thin(watch, &chunk, now, out));
                if self.charge.try_resize(watch.unfinished_bytes()) {
                    return Poll::Ready(());
                }
            }
            last => self.state = last.map_or(InnerState::Ended, InnerState::Ending),
        }
        driver.enter(|engine, _| engine.floods().stop_thinning(watch, out));
        self.charge.record(0);
        Poll::Ready(())
    }

    /// Appends the held events that are due to `out`. Returns the time until the next one is.
    fn send_due(&mut self, cx: &Context<'_>, out: &mut Vec<u8>) -> Option<Duration> {
        let Thinning {
            watch,
            driver,
            markers,
            telemetry,
        } = self.thinning.as_mut()?;
        let (thinned, now) = driver
            .enter(|engine, now| (engine.floods().send_due(watch, cx.waker(), now, out), now));
        if thinned.replaced > 0 {
            telemetry.coalesced(watch.resource.resource(), thinned.replaced);
        }
        if thinned.has_reordered && !self.is_marked {
            self.is_marked = true;
            if let Err(error) = markers.add(watch.key) {
                tracing::warn!(%error, "cannot write to the state directory, so a watch is not slowed");
                driver.enter(|engine, _| engine.floods().stop_thinning(watch, out));
            }
        }
        thinned.next_due.map(|due| due - now)
    }
}

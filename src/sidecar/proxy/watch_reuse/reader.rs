//! One watch's share of a stream.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use tokio::time::{Sleep, sleep};

use super::{ParkedStreams, Stream};
use crate::sidecar::proxy::relay::PolledFrame;

/// The body of one of the operator's watches, read from a stream.
///
/// It ends between two events, once its time is up. However it ends or is dropped, a stream that is
/// still running is parked for the next watch.
pub struct StreamReader {
    streams: Arc<ParkedStreams>,
    /// `None` once the stream has been parked or has ended.
    stream: Option<Stream>,
    deadline: Pin<Box<Sleep>>,
}

impl StreamReader {
    /// Reads `stream` for `duration`.
    pub(super) fn new(streams: Arc<ParkedStreams>, stream: Stream, duration: Duration) -> Self {
        Self {
            streams,
            stream: Some(stream),
            deadline: Box::pin(sleep(duration)),
        }
    }

    /// Returns the next frame of the watch.
    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> PolledFrame {
        let Some(Stream { relay, stop, .. }) = &mut self.stream else {
            return Poll::Ready(None);
        };
        // The relay heeds `stop` only when it has nothing to read, which a slow reader may never
        // let happen. So `stop` is checked here too.
        let must_end = self.deadline.as_mut().poll(cx).is_ready() || stop.is_cancelled();
        if must_end && relay.is_between_events() && !relay.has_unsent() {
            self.park();
            return Poll::Ready(None);
        }
        if must_end && relay.is_opaque() {
            // No next watch could start at an event, so the stream ends with this one.
            stop.cancel();
        }

        let frame = match ready!(relay.poll_frame(cx)) {
            Some(Ok(frame)) => frame,
            end_or_error => {
                self.stream = None;
                return Poll::Ready(end_or_error);
            }
        };
        let length = frame.data_ref().map_or(0, Bytes::len);
        if must_end
            && let Some(unfinished) = relay.unfinished_event()
            && unfinished.len() < length
        {
            // An event ends within this frame, so the watch ends there. The next watch gets the
            // unfinished event from its first byte.
            let end = length - unfinished.len();
            self.park();
            return Poll::Ready(Some(Ok(frame.map_data(|chunk| chunk.slice(..end)))));
        }
        Poll::Ready(Some(Ok(frame)))
    }

    fn park(&mut self) {
        if let Some(stream) = self.stream.take() {
            self.streams.park(stream);
        }
    }
}

impl Drop for StreamReader {
    fn drop(&mut self) {
        self.park();
    }
}

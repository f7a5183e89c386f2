//! One watch's share of a stream.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use tokio::time::{Sleep, sleep};

use super::{Feed, Streams};
use crate::sidecar::proxy::body::Polled;

/// It ends between two events. However it ends or is dropped, a stream that goes on is parked.
pub struct Turn {
    streams: Arc<Streams>,
    feed: Option<Feed>,
    end: Pin<Box<Sleep>>,
}

impl Turn {
    pub(super) fn new(streams: Arc<Streams>, feed: Feed, lasts: Duration) -> Self {
        Self {
            streams,
            feed: Some(feed),
            end: Box::pin(sleep(lasts)),
        }
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Polled {
        let Some(Feed { relay, stop, .. }) = &mut self.feed else {
            return Poll::Ready(None);
        };
        // The relay stops only when it has nothing to read, which a slow reader may never let happen.
        let is_due = self.end.as_mut().poll(cx).is_ready() || stop.is_cancelled();
        if is_due && relay.unfinished() == Some(0) && !relay.has_start() {
            self.park();
            return Poll::Ready(None);
        }
        if is_due && relay.is_opaque() {
            stop.cancel();
        }
        let frame = match ready!(relay.poll(cx)) {
            Some(Ok(frame)) => frame,
            ending => {
                self.feed = None;
                return Poll::Ready(ending);
            }
        };
        let length = frame.data_ref().map_or(0, Bytes::len);
        match relay
            .unfinished()
            .filter(|unfinished| is_due && *unfinished < length)
        {
            // The next watch gets the unfinished event from its first byte.
            Some(unfinished) => {
                self.park();
                Poll::Ready(Some(Ok(
                    frame.map_data(|data| data.slice(..length - unfinished))
                )))
            }
            None => Poll::Ready(Some(Ok(frame))),
        }
    }

    fn park(&mut self) {
        if let Some(feed) = self.feed.take() {
            self.streams.park(feed);
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.park();
    }
}

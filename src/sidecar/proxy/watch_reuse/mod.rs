//! Keeps an upstream watch open from one of the operator's watches to the next.
//!
//! Such an upstream watch is a *stream*. At any time it either has one reader, which is the body of
//! the operator's current watch, or is parked until the operator's next watch joins it. This is
//! `--join-watches`. The engine decides which watches start or join a stream
//! (`engine/rules/watch_reuse.rs`), and keeps the events that a joining watch has missed.
//!
//! Invariants:
//!
//! - A reader starts at the first byte of an event, and ends after the last byte of an event unless
//!   the stream fails or can't be read.
//! - A parked stream is still read, and the engine still sees each chunk.
//! - Dropping a stream tells the engine that it has closed.
//!
//! Start with [`ParkedStreams`]. `reader.rs` decides where one watch ends.

mod reader;

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use foldhash::HashMap;
use parking_lot::Mutex;
pub use reader::StreamReader;
use tokio::{runtime::Handle, task::AbortHandle};
use tokio_util::sync::CancellationToken;

use crate::{
    engine::{Join, RequestId},
    sidecar::{
        driver::Driver,
        proxy::relay::{PolledFrame, Relay},
    },
};

/// An upstream watch that outlasts its readers.
struct Stream {
    id: RequestId,
    pub relay: Relay,
    /// Cancelled to end the relay, between two events.
    pub stop: CancellationToken,
}

/// A stream without a reader.
struct Parked {
    stream: Stream,
    /// The task that keeps reading the stream.
    drain_task: AbortHandle,
}

/// Owns the streams that have no reader, and hands them to the watches that join them.
pub struct ParkedStreams {
    driver: Arc<Driver>,
    shutdown: CancellationToken,
    parked: Mutex<HashMap<RequestId, Parked>>,
}

impl ParkedStreams {
    /// Starts with no streams. Every stream ends when `shutdown` is cancelled.
    pub fn new(driver: Arc<Driver>, shutdown: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            driver,
            shutdown,
            parked: Mutex::default(),
        })
    }

    /// Makes a stream of a forwarded watch. Returns its first reader, which ends after `duration`.
    pub(super) fn begin(
        self: &Arc<Self>,
        id: RequestId,
        mut relay: Relay,
        duration: Duration,
    ) -> StreamReader {
        let stop = self.shutdown.child_token();
        self.driver
            .register_stream(id, stop.clone(), relay.connection());
        relay.stop_on(stop.clone());
        StreamReader::new(self.clone(), Stream { id, relay, stop }, duration)
    }

    /// Returns the reader for a watch that joins a stream. If the stream can no longer be joined,
    /// tells the engine so and returns `None`.
    pub(super) fn join(self: &Arc<Self>, join: &Join) -> Option<StreamReader> {
        let Some(stream) = self.unpark(join) else {
            self.driver
                .enter(|engine, now| engine.stream_closed(join.stream, now));
            return None;
        };
        Some(StreamReader::new(self.clone(), stream, join.lasts))
    }

    /// Takes a parked stream, and queues what its new reader has missed.
    fn unpark(&self, join: &Join) -> Option<Stream> {
        let Some(Parked {
            mut stream,
            drain_task,
        }) = self.parked.lock().remove(&join.stream)
        else {
            // The stream has ended.
            return None;
        };
        drain_task.abort();
        let Some(unfinished) = stream.relay.unfinished_event() else {
            // The reader could not be started at the first byte of an event.
            return None;
        };
        let missed = [&join.missed_events.body()[..], unfinished].concat();
        stream.relay.attach_reader(missed.into());
        Some(stream)
    }

    /// Keeps a stream whose reader has left, unless the stream has been told to stop.
    fn park(self: &Arc<Self>, mut stream: Stream) {
        if stream.stop.is_cancelled() {
            return;
        }
        let Ok(runtime) = Handle::try_current() else {
            // At exit, readers are dropped along with the runtime.
            return;
        };
        stream.relay.detach_reader();
        let id = stream.id;
        let drain = self.clone().drain(id, stream.stop.clone());
        let drain_task = runtime.spawn(drain).abort_handle();
        self.parked.lock().insert(id, Parked { stream, drain_task });
        self.driver.enter(|engine, now| engine.park(id, now));
    }

    /// Reads a parked stream until it ends or is stopped, and then drops it. The apiserver ends a
    /// watch that is not read. The frames are discarded, since the engine has kept their events.
    async fn drain(self: Arc<Self>, id: RequestId, stop: CancellationToken) {
        let read_to_end = async {
            while let Some(Ok(_)) = poll_fn(|cx| self.poll_parked(id, cx)).await {
                // Megabytes can be waiting, and reading them never has to wait.
                tokio::task::coop::consume_budget().await;
            }
        };
        // With no reader there is no need to wait for the end of an event, which may never come.
        stop.run_until_cancelled(read_to_end).await;
        self.parked.lock().remove(&id);
    }

    fn poll_parked(&self, id: RequestId, cx: &mut Context<'_>) -> PolledFrame {
        match self.parked.lock().get_mut(&id) {
            Some(parked) => parked.stream.relay.poll_frame(cx),
            None => Poll::Ready(None),
        }
    }
}

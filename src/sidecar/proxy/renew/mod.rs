//! Carrying a stream from one of the operator's watches to the next. The engine says which may join.

mod turn;

use std::{future::poll_fn, sync::Arc, task::Poll, time::Duration};

use foldhash::HashMap;
use http::Response;
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;
pub use turn::Turn;

use super::{
    body::{Body, Relay},
    local,
};
use crate::{
    engine::{Join, RequestId},
    sidecar::driver::Driver,
};

/// An upstream watch that outlasts its readers.
struct Feed {
    stream: RequestId,
    relay: Relay,
    /// Ends the relay, between two events.
    stop: CancellationToken,
}

pub struct Streams {
    engine: Arc<Driver>,
    shutdown: CancellationToken,
    /// Those without a reader, each with the task that keeps reading it.
    parked: Mutex<HashMap<RequestId, (Feed, AbortHandle)>>,
}

impl Streams {
    pub fn new(engine: Arc<Driver>, shutdown: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            engine,
            shutdown,
            parked: Mutex::default(),
        })
    }

    /// The body of the watch that has started the stream.
    pub(super) fn begin(
        self: &Arc<Self>,
        stream: RequestId,
        mut relay: Relay,
        lasts: Duration,
    ) -> Body {
        let stop = self.shutdown.child_token();
        self.engine.adopt(stream, stop.clone(), relay.link());
        relay.stop_at(stop.clone());
        Turn::new(
            self.clone(),
            Feed {
                stream,
                relay,
                stop,
            },
            lasts,
        )
        .into()
    }

    /// `None` if the stream has ended, which the engine then knows.
    pub(super) fn join(self: &Arc<Self>, join: &Join) -> Option<Response<Body>> {
        let parked = self.parked.lock().remove(&join.stream);
        let resumed = parked.and_then(|(mut feed, reader)| {
            reader.abort();
            feed.relay.resume_with(&join.backlog.body())?;
            Some(Turn::new(self.clone(), feed, join.lasts))
        });
        if resumed.is_none() {
            self.engine
                .enter(|engine, now| engine.stream_closed(join.stream, now));
        }
        Some(local::with_head(&join.backlog, resumed?.into()))
    }

    fn park(self: &Arc<Self>, mut feed: Feed) {
        feed.relay.detach();
        let (stream, streams) = (feed.stream, self.clone());
        // At exit, bodies are dropped with the runtime.
        let runtime = tokio::runtime::Handle::try_current().ok();
        let Some(runtime) = runtime.filter(|_| !feed.stop.is_cancelled()) else {
            return;
        };
        let stop = feed.stop.clone();
        let reader = runtime.spawn(async move {
            // With no reader there is no need to wait for the end of an event, which may never come.
            stop.run_until_cancelled(streams.keep_reading(stream)).await;
            streams.parked.lock().remove(&stream);
        });
        self.parked
            .lock()
            .insert(stream, (feed, reader.abort_handle()));
        self.engine.enter(|engine, now| engine.park(stream, now));
    }

    /// The apiserver drops a watcher that is not read. The engine logs what passes.
    async fn keep_reading(&self, stream: RequestId) {
        let next = |cx: &mut std::task::Context<'_>| match self.parked.lock().get_mut(&stream) {
            Some((feed, _)) => feed.relay.poll(cx),
            None => Poll::Ready(None),
        };
        while let Some(Ok(_)) = poll_fn(next).await {}
    }
}

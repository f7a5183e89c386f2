//! One HTTP/2 connection. It is driven through h2 itself, since hyper's client hides the stream
//! limit and whether a failed request was processed.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use bytes::Bytes;
use h2::{Ping, client::SendRequest};
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    BodyError, SendError,
    dial::{Dialer, Stream},
    lane::Lane,
    losses::Losses,
    ping::{
        Pings, {self},
    },
};
use crate::memory::{Charge, SMALL};

/// More than all streams can fill, so that stalled ones never hold up the others.
const CONNECTION_WINDOW: u32 = 1 << 30;
const MAX_STREAMS: usize = 1000;
/// The least that the protocol lets a receiver ask for.
const SMALLEST_FRAME: u32 = 16 * 1024;

pub struct H2Connection {
    sender: SendRequest<Bytes>,
    pub pings: Pings,
    /// Shared with the task that drives the connection, which must not keep it open.
    state: Arc<State>,
    pub(super) generation: u64,
    pub(super) lane: Lane,
    /// Cancelled when a request that was meant for this very link had to take another.
    pub bypassed: CancellationToken,
}

struct State {
    streams: AtomicUsize,
    /// When a stream last ended.
    last_used: Mutex<Instant>,
    losses: Arc<Losses>,
    is_closing: AtomicBool,
    is_silent: AtomicBool,
}

/// One stream's place on a link.
pub struct Place {
    link: Arc<H2Connection>,
    /// For its window.
    pub(super) charge: Option<Charge>,
}

impl H2Connection {
    pub(super) async fn open(
        stream: Stream,
        dialer: &Dialer,
        generation: u64,
        lane: Lane,
    ) -> Result<Arc<Self>, SendError> {
        let link_timeout = dialer.link_timeout;
        let (sender, mut connection) = h2::client::Builder::new()
            .initial_window_size(lane.window)
            .initial_connection_window_size(CONNECTION_WINDOW)
            // A frame is the piece that waits for a slow reader, on top of the window.
            .max_frame_size(SMALLEST_FRAME.max(lane.window / 4))
            .max_send_buffer_size(SMALL)
            .max_concurrent_reset_streams(MAX_STREAMS)
            .max_local_error_reset_streams(None)
            .enable_push(false)
            .handshake(stream)
            .await
            .map_err(SendError::not_sent)?;
        let failed = |cause: &str| SendError::NotSent(format!("the HTTP/2 handshake {cause}"));
        let mut pings = connection.ping_pong().ok_or_else(|| failed("failed"))?;
        let first_ping = Instant::now();
        // The server's settings, with its stream limit, arrive before the first pong.
        tokio::select! {
            ended = &mut connection => return Err(ended.err().map_or_else(|| failed("was cut off"), SendError::not_sent)),
            pong = timeout(link_timeout, pings.ping(Ping::opaque())) => {
                pong.map_err(|_| failed("timed out"))?.map_err(SendError::not_sent)?;
            }
        }
        let (pings, pinger) = ping::start(pings, first_ping.elapsed(), link_timeout);
        let state = Arc::new(State {
            streams: AtomicUsize::new(0),
            last_used: Mutex::new(Instant::now()),
            losses: dialer.losses.clone(),
            is_closing: AtomicBool::new(false),
            is_silent: AtomicBool::new(false),
        });
        let link = Arc::new(Self {
            sender,
            pings,
            state: state.clone(),
            generation,
            lane,
            bypassed: CancellationToken::new(),
        });
        let in_use = Arc::downgrade(&link);
        tokio::spawn(async move {
            let silence = AbortOnDropHandle::new(tokio::spawn(pinger.run_until_silent()));
            let is_orderly = tokio::select! {
                biased;
                ended = &mut connection => ended.is_ok(),
                _ = silence => {
                    tracing::warn!("closing a connection to the apiserver that has gone silent");
                    state.is_silent.store(true, Relaxed);
                    false
                }
            };
            state.is_closing.store(true, Relaxed);
            // One that the proxy has let go of is no loss.
            if in_use.strong_count() > 0 {
                state.count_loss(is_orderly);
            }
        });
        Ok(link)
    }

    pub(super) fn is_closing(&self) -> bool {
        self.state.is_closing.load(Relaxed)
    }

    /// The server is sending requests away, as an apiserver does that is shutting down.
    pub(super) fn take_no_more(&self) {
        let was_closing = self.state.is_closing.swap(true, Relaxed);
        if !was_closing {
            self.state.losses.add();
        }
    }

    pub(super) fn sender(&self) -> SendRequest<Bytes> {
        self.sender.clone()
    }

    /// A place, if that leaves `spare` others free.
    pub(super) fn reserve(self: &Arc<Self>, spare: usize) -> Option<Place> {
        let limit = self
            .sender
            .current_max_send_streams()
            .min(MAX_STREAMS)
            .saturating_sub(spare)
            .max(1);
        (self.state.streams.load(Relaxed) < limit).then(|| self.place())
    }

    pub(super) fn place(self: &Arc<Self>) -> Place {
        self.state.streams.fetch_add(1, Relaxed);
        Place {
            link: self.clone(),
            charge: None,
        }
    }

    pub(super) fn explain(&self, error: h2::Error) -> BodyError {
        if self.state.is_silent.load(Relaxed) {
            BodyError::Silent
        } else {
            BodyError::Http2(error)
        }
    }
}

impl State {
    fn count_loss(&self, is_orderly: bool) {
        if is_orderly && self.streams.load(Relaxed) == 0 {
            let idle_time = self.last_used.lock().elapsed();
            self.losses.closed_when_idle_for(idle_time);
        } else {
            self.losses.add();
        }
    }
}

impl Place {
    pub(super) fn link(&self) -> &Arc<H2Connection> {
        &self.link
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.link.state.streams.fetch_sub(1, Relaxed);
        *self.link.state.last_used.lock() = Instant::now();
    }
}

//! One HTTP/2 connection. It is driven through h2 itself, since hyper's client hides the stream
//! limit and whether a failed request was processed.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use h2::{
    Ping, PingPong, RecvStream, StreamId,
    client::{Builder, Connection, SendRequest},
};
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    connection_class::{ConnectionClass, NARROW_WINDOW},
    dial::Dialer,
    lost_connections::LostConnections,
    ping::{self, PingHandle, Pinger},
    shared_window::SharedWindow,
};
use crate::{
    memory::{Charge, MemoryUse, SHARED_WINDOW_BYTES, UNCHARGED_BYTES},
    upstream::{
        error::{BodyError, SendError},
        transport::Stream,
    },
};

/// The window of the connection as a whole. It is more than all streams can fill, so that stalled
/// streams never hold up the others.
const CONNECTION_WINDOW: u32 = 1 << 30;
/// The most streams on one connection, even if the server allows more.
const MAX_STREAMS: usize = 1000;
/// The lowest limit on a frame's size that HTTP/2 lets a receiver set.
const MIN_FRAME_LIMIT: u32 = 16 * 1024;
/// h2 counts up to 256 bytes for each small unread frame, and closes the connection past this total.
/// Its default, half the shared window, is too little for a gzipped watch with a frame for each event.
const SHARED_FRAME_OVERHEAD: usize = 2 * SHARED_WINDOW_BYTES;

/// An open HTTP/2 connection to the apiserver. It closes once its pool and all its replies have
/// dropped it.
pub struct H2Connection {
    sender: SendRequest<Bytes>,
    /// Tells when all that the apiserver has sent on this connection has been read.
    pub pings: PingHandle,
    /// Cancelled when a request that was meant for this very connection had to take another.
    pub bypassed: CancellationToken,
    pub(super) tls_generation: u64,
    pub(super) class: ConnectionClass,
    state: Arc<ConnectionState>,
}

/// The part of a connection that is shared with the task that drives the connection. That task
/// must not hold the [`H2Connection`] itself, which would keep the connection open.
struct ConnectionState {
    open_streams: AtomicUsize,
    /// When a stream last ended.
    last_used: Mutex<Instant>,
    lost_connections: Arc<LostConnections>,
    /// The connection has ended or is retired, or the server has refused a request on it.
    is_closing: AtomicBool,
    /// The connection was closed because a ping got no answer.
    is_silent: AtomicBool,
    /// Only on a connection for streaming lists, and on one at a time.
    shared_window: Option<SharedWindow>,
}

/// One stream's share of a connection's stream limit, which is given back on drop.
pub struct StreamSlot {
    connection: Arc<H2Connection>,
    /// The memory budget's charge for the stream's window.
    pub(super) window_charge: Option<Charge>,
    /// Set while a shared window follows the stream.
    stream: Option<StreamId>,
}

impl H2Connection {
    /// Starts HTTP/2 on `stream`, and spawns the task that drives the connection.
    pub(super) async fn open(
        stream: Stream,
        dialer: &Dialer,
        tls_generation: u64,
        class: ConnectionClass,
    ) -> Result<Arc<Self>, SendError> {
        let mut charge = Charge::new(MemoryUse::SharedWindow);
        let has_shared_window =
            class == ConnectionClass::STREAMING_LISTS && charge.try_resize(SHARED_WINDOW_BYTES);
        let handshake = settings(class, has_shared_window).handshake(stream).await;
        let (sender, mut io) = handshake.map_err(SendError::not_sent)?;
        let mut ping_pong = io.ping_pong().ok_or_else(|| handshake_error("failed"))?;
        // The server's settings, with its stream limit, arrive before the first pong.
        let round_trip = first_ping(&mut io, &mut ping_pong, dialer.link_timeout).await?;
        let (pings, pinger) = ping::channel(ping_pong, round_trip, dialer.link_timeout);
        let state = Arc::new(ConnectionState {
            open_streams: AtomicUsize::new(0),
            last_used: Mutex::new(Instant::now()),
            lost_connections: dialer.lost_connections.clone(),
            is_closing: AtomicBool::new(false),
            is_silent: AtomicBool::new(false),
            shared_window: has_shared_window.then(SharedWindow::default),
        });
        let connection = Arc::new(Self {
            sender,
            pings,
            bypassed: CancellationToken::new(),
            tls_generation,
            class,
            state: state.clone(),
        });
        tokio::spawn(drive(
            io,
            pinger,
            state,
            charge,
            Arc::downgrade(&connection),
        ));
        Ok(connection)
    }

    pub(super) fn is_closing(&self) -> bool {
        self.state.is_closing.load(Relaxed)
    }

    /// Takes the connection out of use and counts it as lost. An apiserver refuses requests in this
    /// way when it is shutting down.
    pub(super) fn note_request_refused(&self) {
        let was_closing = self.state.is_closing.swap(true, Relaxed);
        if !was_closing {
            self.state.lost_connections.add();
        }
    }

    pub(super) fn sender(&self) -> SendRequest<Bytes> {
        self.sender.clone()
    }

    /// Whether one more stream would still leave `spare` streams free.
    pub(super) fn has_free_stream(&self, spare: usize) -> bool {
        let limit = self.sender.current_max_send_streams().min(MAX_STREAMS);
        // If the server's limit leaves nothing beside the spare streams, one is used all the same.
        let usable = limit.saturating_sub(spare).max(1);
        self.state.open_streams.load(Relaxed) < usable
    }

    pub(super) fn has_shared_window(&self) -> bool {
        self.state.shared_window.is_some()
    }

    /// Whether it was opened for streaming lists while another had the shared window, which is now free.
    pub(super) fn misses_free_shared_window(&self) -> bool {
        self.class == ConnectionClass::STREAMING_LISTS
            && !self.has_shared_window()
            && MemoryUse::SharedWindow.has_room_for(SHARED_WINDOW_BYTES)
    }

    /// Whether it is unused, or takes no more requests. One stream is kept for health checks.
    fn is_spent(&self) -> bool {
        self.state.open_streams.load(Relaxed) == 0 || self.is_closing() || !self.has_free_stream(1)
    }

    /// A reader has taken `bytes` of a reply.
    pub(super) fn count_received(&self, bytes: usize) {
        self.pings.count_received(bytes);
        if let Some(window) = &self.state.shared_window {
            window.count_read(bytes);
        }
    }

    /// Counts one more stream as open, whatever the limit is.
    pub(super) fn take_slot(self: &Arc<Self>) -> StreamSlot {
        self.state.open_streams.fetch_add(1, Relaxed);
        StreamSlot {
            connection: self.clone(),
            window_charge: None,
            stream: None,
        }
    }

    /// Gives the cause of a stream's `error`. h2 cannot know that a connection was closed for its
    /// silence.
    pub(super) fn explain(&self, error: h2::Error) -> BodyError {
        if self.state.is_silent.load(Relaxed) {
            BodyError::Silent
        } else {
            BodyError::Http2(error)
        }
    }
}

fn settings(class: ConnectionClass, has_shared_window: bool) -> Builder {
    let (window, connection_window) = match class {
        _ if has_shared_window => (class.window, SHARED_WINDOW_BYTES as u32),
        ConnectionClass::STREAMING_LISTS => (NARROW_WINDOW, CONNECTION_WINDOW),
        _ => (class.window, CONNECTION_WINDOW),
    };
    // A retired shared window leaves narrow ones.
    let lasting_window = if has_shared_window {
        NARROW_WINDOW
    } else {
        window
    };
    let mut builder = Builder::new();
    builder
        .initial_window_size(window)
        .initial_connection_window_size(connection_window)
        // One frame waits in memory for a slow reader, on top of the window.
        .max_frame_size(MIN_FRAME_LIMIT.max(lasting_window / 4))
        .max_send_buffer_size(UNCHARGED_BYTES)
        .max_concurrent_reset_streams(MAX_STREAMS)
        .max_local_error_reset_streams(None)
        .enable_push(false);
    if has_shared_window {
        builder.data_frame_budget(SHARED_FRAME_OVERHEAD);
    }
    builder
}

/// Drives a new connection until the server has answered a ping, and returns how long that took.
async fn first_ping(
    io: &mut Connection<Stream>,
    ping_pong: &mut PingPong,
    link_timeout: Duration,
) -> Result<Duration, SendError> {
    let sent_at = Instant::now();
    tokio::select! {
        ended = io => match ended {
            Ok(()) => Err(handshake_error("was cut off")),
            Err(error) => Err(SendError::not_sent(error)),
        },
        pong = timeout(link_timeout, ping_pong.ping(Ping::opaque())) => match pong {
            Ok(Ok(_pong)) => Ok(sent_at.elapsed()),
            Ok(Err(error)) => Err(SendError::not_sent(error)),
            Err(_elapsed) => Err(handshake_error("timed out")),
        },
    }
}

fn handshake_error(what_happened: &str) -> SendError {
    SendError::NotSent(format!("the HTTP/2 handshake {what_happened}"))
}

/// Reads and writes the connection until it ends or goes silent, and then counts it if it was lost.
async fn drive(
    mut io: Connection<Stream>,
    pinger: Pinger,
    state: Arc<ConnectionState>,
    mut shared_window_charge: Charge,
    connection: Weak<H2Connection>,
) {
    let gone_silent = AbortOnDropHandle::new(tokio::spawn(pinger.run_until_silent()));
    let ended_cleanly = tokio::select! {
        biased;
        ended = run(&mut io, &state, &mut shared_window_charge, &connection) => ended.is_ok(),
        _ = gone_silent => {
            tracing::warn!("closing a connection to the apiserver that has gone silent");
            state.is_silent.store(true, Relaxed);
            false
        }
    };
    state.is_closing.store(true, Relaxed);
    count_if_lost(&state, &connection, ended_cleanly);
    drop(io);
    // h2 keeps what a stalled reader has not taken, even after the connection has ended.
    if let Some(window) = &state.shared_window
        && window.has_stalled_reader()
    {
        window.until_drained().await;
    }
    drop(shared_window_charge);
}

fn count_if_lost(state: &ConnectionState, connection: &Weak<H2Connection>, ended_cleanly: bool) {
    if connection.strong_count() == 0 {
        // The proxy itself has let go of the connection, so nothing was lost.
        return;
    }
    if ended_cleanly && state.open_streams.load(Relaxed) == 0 {
        let idle_time = state.last_used.lock().elapsed();
        state.lost_connections.add_unless_idle_timeout(idle_time);
    } else {
        state.lost_connections.add();
    }
}

/// Reads and writes the connection until it ends, and retires a shared window when that is due.
async fn run(
    io: &mut Connection<Stream>,
    state: &ConnectionState,
    shared_window_charge: &mut Charge,
    connection: &Weak<H2Connection>,
) -> Result<(), h2::Error> {
    if let Some(window) = &state.shared_window {
        let is_spent = || {
            connection
                .upgrade()
                .is_none_or(|connection| connection.is_spent())
        };
        tokio::select! {
            ended = &mut *io => return ended,
            () = window.until_retirement(is_spent) => {}
        }
        state.is_closing.store(true, Relaxed);
        io.set_initial_window_size(NARROW_WINDOW)?;
        io.set_target_window_size(CONNECTION_WINDOW);
        tokio::select! {
            ended = &mut *io => return ended,
            () = window.until_drained() => shared_window_charge.record(0),
        }
    }
    io.await
}

impl StreamSlot {
    /// The head of the reply has arrived.
    pub(super) fn opened(&mut self, body: &mut RecvStream) {
        if let Some(window) = &self.connection.state.shared_window {
            window.add(body.flow_control().clone());
            self.stream = Some(body.stream_id());
        }
    }

    pub(super) fn connection(&self) -> &Arc<H2Connection> {
        &self.connection
    }
}

impl Drop for StreamSlot {
    fn drop(&mut self) {
        let state = &self.connection.state;
        if let (Some(window), Some(stream)) = (&state.shared_window, self.stream) {
            window.remove(stream);
        }
        state.open_streams.fetch_sub(1, Relaxed);
        *state.last_used.lock() = Instant::now();
    }
}

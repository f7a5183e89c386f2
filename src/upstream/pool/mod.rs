//! Connections to the apiserver, and sending a request over one of them.
//!
//! # Invariants
//!
//! - A request never waits for a free HTTP/2 stream. At the stream limit the pool dials again, so
//!   that watches cannot hold up a Lease renewal.
//! - A request is sent again only if the server provably did not process it.
//! - No request starts on a connection whose client certificate names an earlier identity.
//!
//! # Where to start
//!
//! [`Pool::send`] chooses a connection by its `connection_class.rs`, and hands the request to
//! `http2.rs` or `http1.rs`. `h2_connection.rs` opens and drives an HTTP/2 connection, and `ping.rs`
//! sends its pings.

mod connection_class;
mod dial;
mod failure;
mod h2_connection;
mod http1;
mod http2;
mod inflated;
mod lost_connections;
mod payload;
mod ping;
mod precise_timer;
mod reply_body;
mod shared_window;

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use connection_class::ConnectionClass;
pub use connection_class::ReplyKind;
pub use dial::Dialer;
use failure::SendFailure;
pub use h2_connection::H2Connection;
use h2_connection::StreamSlot;
use http::{Request, Response};
use http1::{Http1Connection, IdleConnections};
pub use lost_connections::LostConnections;
use parking_lot::Mutex;
pub use payload::RequestBody;
pub use reply_body::ReplyBody;
use tokio::time::timeout;

use super::{error::SendError, transport::Protocol};
use crate::memory::{MemoryUse, SHARED_WINDOW_BYTES};

/// How often one request is sent at most. A server that keeps sending requests away must not keep
/// the caller waiting for ever.
const MAX_ATTEMPTS: usize = 16;
/// How long a request waits for a dial before it takes a connection of another class. It is far
/// longer than a handshake, and far shorter than the time that a leader has to renew its Lease.
const SLOW_DIAL: Duration = Duration::from_secs(2);

/// Connections to the apiserver that all present the same client certificate, or all present none.
pub struct Pool {
    dialer: Arc<Dialer>,
    /// How many streams of each HTTP/2 connection are kept free for [`Self::send_over`].
    spare_streams: usize,
    h2_connections: Mutex<Vec<Arc<H2Connection>>>,
    idle_http1: IdleConnections,
    /// Whether the server chose HTTP/1.1 for the latest connection.
    speaks_http1: AtomicBool,
    /// Held while dialling, so that requests that arrive together share one new HTTP/2 connection.
    /// It keeps the last failure, which then answers all requests that were waiting.
    dial_lock: tokio::sync::Mutex<Option<FailedDial>>,
}

/// A connection that can take one request now.
enum ReadyConnection {
    Http1(Http1Connection),
    Http2(StreamSlot),
}

struct FailedDial {
    at: Instant,
    error: SendError,
}

impl Pool {
    /// An empty pool, which keeps `spare_streams` free on each HTTP/2 connection.
    pub fn new(dialer: Arc<Dialer>, spare_streams: usize) -> Self {
        Self {
            dialer,
            spare_streams,
            h2_connections: Mutex::default(),
            idle_http1: IdleConnections::default(),
            speaks_http1: AtomicBool::new(false),
            dial_lock: tokio::sync::Mutex::default(),
        }
    }

    /// Sends a request, and returns when the head of its reply has arrived. `build_request` is
    /// called once for each attempt.
    pub async fn send(
        &self,
        build_request: impl Fn() -> Request<()>,
        mut payload: RequestBody,
        mut expected: ReplyKind,
    ) -> Result<Response<ReplyBody>, SendError> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            if expected == ReplyKind::StreamingList && !self.may_get_shared_window() {
                expected = ReplyKind::Watch;
            }
            let (class, mut window_charge) = ConnectionClass::choose(expected, &payload);
            let connection = match self.take_ready(|other| other == class) {
                Some(connection) => connection,
                None => Box::pin(self.dial_or_take_other_class(class)).await?,
            };
            let outcome = match connection {
                ReadyConnection::Http1(connection) => {
                    // HTTP/1.1 has no window.
                    drop(window_charge);
                    let idle = Some(&self.idle_http1);
                    Box::pin(connection.send(build_request(), payload, idle)).await
                }
                ReadyConnection::Http2(mut slot) => {
                    let taken = slot.connection().class;
                    if taken != class && taken != ConnectionClass::STREAMING_LISTS {
                        // The reply gets this connection's window, whatever the budget has left.
                        window_charge.record(taken.window as usize);
                    }
                    slot.window_charge = Some(window_charge);
                    http2::send(slot, build_request(), payload).await
                }
            };
            match outcome {
                Ok(reply) => return Ok(reply),
                Err(SendFailure::Unprocessed {
                    payload: Some(unsent),
                    ..
                }) if attempts < MAX_ATTEMPTS => payload = unsent,
                Err(failure) => return Err(failure.into_error()),
            }
        }
    }

    /// Whether the window for streaming lists is free, or on a connection that has room for one more.
    fn may_get_shared_window(&self) -> bool {
        let has_room = |connection: &Arc<H2Connection>| {
            connection.has_shared_window()
                && !connection.is_closing()
                && connection.has_free_stream(self.spare_streams)
        };
        // A connection that is being dialled may have taken the window, and is not listed yet.
        let is_dialling = self.dial_lock.try_lock().is_err();
        is_dialling
            || MemoryUse::SharedWindow.has_room_for(SHARED_WINDOW_BYTES)
            || self.h2_connections.lock().iter().any(has_room)
    }

    /// Sends a request without a body on the spare stream of `connection`. If that connection takes
    /// no more requests, it is marked as [bypassed](H2Connection::bypassed) and another is used.
    pub async fn send_over(
        &self,
        connection: &Arc<H2Connection>,
        build_request: impl Fn() -> Request<()>,
    ) -> Result<Response<ReplyBody>, SendError> {
        if self
            .dialer
            .credentials
            .has_current_identity(connection.tls_generation)
        {
            match http2::send(
                connection.take_slot(),
                build_request(),
                RequestBody::default(),
            )
            .await
            {
                Ok(reply) => return Ok(reply),
                Err(SendFailure::MaybeProcessed(error)) => return Err(error),
                Err(SendFailure::Unprocessed { .. }) => {}
            }
        }
        connection.bypassed.cancel();
        self.send(build_request, RequestBody::default(), ReplyKind::Own)
            .await
    }

    /// Sends a request to switch protocols. That needs HTTP/1.1, and a connection of its own.
    pub async fn upgrade(
        &self,
        request: Request<()>,
        payload: RequestBody,
    ) -> Result<Response<ReplyBody>, SendError> {
        let open = |tls_generation| async move {
            let (stream, _protocol) = self.dialer.dial(Protocol::Http1).await?;
            Http1Connection::open(stream, &self.dialer, tls_generation).await
        };
        let connection = self.open_with_current_identity(open).await?;
        let outcome = connection.send(request, payload, None).await;
        outcome.map_err(SendFailure::into_error)
    }

    /// A free stream on an open HTTP/2 connection of a suitable class, or else an idle HTTP/1.1
    /// connection.
    fn take_ready(&self, is_suitable: impl Fn(ConnectionClass) -> bool) -> Option<ReadyConnection> {
        let tls_generation = self.dialer.credentials.tls_generation();
        let mut connections = self.h2_connections.lock();
        connections.retain(|connection| {
            !connection.is_closing()
                && !connection.misses_free_shared_window()
                && connection.tls_generation == tls_generation
        });
        for connection in connections.iter() {
            if is_suitable(connection.class) && connection.has_free_stream(self.spare_streams) {
                return Some(ReadyConnection::Http2(connection.take_slot()));
            }
        }
        self.idle_http1
            .take(tls_generation)
            .map(ReadyConnection::Http1)
    }

    /// Dials a connection of `class`. If that is slow or fails, takes an open one of another class.
    ///
    /// A server may keep its connections and accept no new ones, as while it drains. Without the
    /// proxy, the request would have gone on a connection that is open.
    async fn dial_or_take_other_class(
        &self,
        class: ConnectionClass,
    ) -> Result<ReadyConnection, SendError> {
        let mut dialling = pin!(self.dial_or_share(class));
        let dialled = match timeout(SLOW_DIAL, &mut dialling).await {
            Ok(dialled) => dialled,
            Err(_elapsed) => {
                // While the dial may still succeed, small bodies stay apart from large ones.
                let has_like_bodies =
                    |other: ConnectionClass| other.has_large_bodies == class.has_large_bodies;
                if let Some(connection) = self.take_ready(has_like_bodies) {
                    return Ok(connection);
                }
                dialling.await
            }
        };
        match dialled {
            Ok(connection) => Ok(connection),
            Err(error) => self.take_ready(|_any_class| true).ok_or(error),
        }
    }

    /// Dials, unless the dial of another request has succeeded or failed in the meantime.
    async fn dial_or_share(&self, class: ConnectionClass) -> Result<ReadyConnection, SendError> {
        if self.speaks_http1.load(Relaxed) {
            // HTTP/1.1 needs a connection for each request, so those are dialled side by side.
            return self.dial(class).await;
        }
        let waiting_since = Instant::now();
        let mut last_failure = self.dial_lock.lock().await;
        if let Some(connection) = self.take_ready(|other| other == class) {
            return Ok(connection);
        }
        if let Some(failure) = &*last_failure
            && failure.at >= waiting_since
        {
            return Err(failure.error.clone());
        }
        if self.speaks_http1.load(Relaxed) {
            // The dial that this request waited for has found that out.
            drop(last_failure);
            return self.dial(class).await;
        }
        let dialled = self.dial(class).await;
        if let Err(error) = &dialled {
            *last_failure = Some(FailedDial {
                at: Instant::now(),
                error: error.clone(),
            });
        }
        dialled
    }

    async fn dial(&self, class: ConnectionClass) -> Result<ReadyConnection, SendError> {
        self.open_with_current_identity(|tls_generation| self.open(tls_generation, class))
            .await
    }

    /// Calls `open` with the current TLS generation, and again if the client certificate has come
    /// to name another identity in the meantime.
    async fn open_with_current_identity<T, F: Future<Output = Result<T, SendError>>>(
        &self,
        open: impl Fn(u64) -> F,
    ) -> Result<T, SendError> {
        loop {
            let tls_generation = self.dialer.credentials.tls_generation();
            let opened = open(tls_generation).await?;
            if self.dialer.credentials.has_current_identity(tls_generation) {
                return Ok(opened);
            }
        }
    }

    async fn open(
        &self,
        tls_generation: u64,
        class: ConnectionClass,
    ) -> Result<ReadyConnection, SendError> {
        let (stream, protocol) = self.dialer.dial(Protocol::Http2).await?;
        self.speaks_http1
            .store(protocol == Protocol::Http1, Relaxed);
        if protocol == Protocol::Http1 {
            let connection = Http1Connection::open(stream, &self.dialer, tls_generation).await?;
            return Ok(ReadyConnection::Http1(connection));
        }
        let connection = H2Connection::open(stream, &self.dialer, tls_generation, class).await?;
        self.h2_connections.lock().push(connection.clone());
        Ok(ReadyConnection::Http2(connection.take_slot()))
    }
}

//! Tracks a connection's requests, to tell an idle connection from one whose headers are slow.
//!
//! hyper's own header timeout is not used. It also closes idle connections, and a client that
//! reuses one at that moment sees its request fail.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio_util::sync::CancellationToken;

use super::limits::Limits;

/// The version of HTTP that a connection speaks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Http1,
    Http2,
}

/// Which of its [`Limits`] a connection has exceeded.
pub enum TimedOut {
    /// A request's headers have not arrived in time.
    Headers,
    /// The connection has had no request for too long.
    Idle,
}

/// What is happening on one connection.
#[derive(Default)]
pub struct Activity {
    /// How many requests have reached the handler.
    begun: AtomicUsize,
    /// How many of those requests are over.
    ended: AtomicUsize,
    /// Bytes have arrived since the last request ended.
    has_read_since_request: AtomicBool,
    abort: CancellationToken,
}

/// Marks a request as open until it is dropped.
pub struct OpenRequest(Arc<Activity>);

impl Activity {
    /// Notes that a request has reached the handler.
    pub fn begin_request(self: &Arc<Self>) -> OpenRequest {
        self.begun.fetch_add(1, Relaxed);
        OpenRequest(self.clone())
    }

    /// Notes that bytes have arrived.
    pub fn note_read(&self) {
        self.has_read_since_request.store(true, Relaxed);
    }

    /// How many requests the connection has had.
    pub fn begun(&self) -> usize {
        self.begun.load(Relaxed)
    }

    /// Whether no request is open.
    pub fn is_idle(&self) -> bool {
        self.begun() == self.ended.load(Relaxed)
    }

    /// Resolves once a request has called [`OpenRequest::abort_connection`].
    pub async fn aborted(&self) {
        self.abort.cancelled().await;
    }

    /// Resolves once the connection has exceeded a timeout. It samples the counters at every half
    /// of the header timeout, so that a request needs no timer of its own.
    pub async fn timed_out(&self, limits: Limits, protocol: Protocol) -> TimedOut {
        let tick = limits.header_timeout / 2;
        let mut begun_at_last_tick = 0;
        let mut idle_for = Duration::ZERO;
        let mut awaited_headers_for = Duration::ZERO;
        loop {
            tokio::time::sleep(tick).await;
            let begun = self.begun();
            if begun != begun_at_last_tick || !self.is_idle() {
                begun_at_last_tick = begun;
                idle_for = Duration::ZERO;
                awaited_headers_for = Duration::ZERO;
                continue;
            }

            idle_for += tick;
            let is_new = begun == 0;
            // HTTP/2 sends frames such as pings between requests, so there bytes show nothing.
            let has_partial_headers =
                protocol == Protocol::Http1 && self.has_read_since_request.load(Relaxed);
            if is_new || has_partial_headers {
                awaited_headers_for += tick;
            }

            // A later request gets one tick more, since it may have begun just before a tick.
            let allowed = if is_new { tick } else { 2 * tick };
            if awaited_headers_for > allowed {
                return match protocol {
                    Protocol::Http1 => TimedOut::Headers,
                    // The connection has never had a request, and none is known to have begun.
                    Protocol::Http2 => TimedOut::Idle,
                };
            }
            if idle_for >= limits.idle_timeout {
                return TimedOut::Idle;
            }
        }
    }
}

impl OpenRequest {
    /// Has the whole connection closed at once, with its other requests.
    pub fn abort_connection(&self) {
        self.0.abort.cancel();
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.0.ended.fetch_add(1, Relaxed);
        self.0.has_read_since_request.store(false, Relaxed);
    }
}

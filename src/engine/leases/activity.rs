//! When the operator has sent requests on one Lease, and heard of their success.

use std::time::{Duration, Instant};

/// The times that the stretch and the hand-back go by.
#[derive(Default)]
pub struct Activity {
    pub last_request: Option<Instant>,
    /// The last request was a write, and has succeeded.
    pub follows_write: bool,
    /// When a write of the operator's last came, or had a reply.
    last_write: Option<Instant>,
    /// When a caller last heard that a write had succeeded.
    last_success: Option<Instant>,
    /// When the first write came that has had no success since.
    failing_since: Option<Instant>,
}

impl Activity {
    /// A write of the operator's has come, or has had a reply.
    pub fn wrote(&mut self, now: Instant) {
        self.last_write = Some(now);
        self.failing_since.get_or_insert(now);
    }

    /// A caller is told that its write has succeeded.
    pub fn succeeded(&mut self, now: Instant) {
        self.last_success = Some(now);
        self.failing_since = None;
    }

    /// The operator's pace. A retry says nothing about that, so only successes count.
    pub fn since_success(&self, now: Instant) -> Duration {
        self.last_success.map_or(Duration::MAX, |at| now - at)
    }

    /// How long the operator has not been heard from.
    pub fn since_write(&self, now: Instant) -> Duration {
        self.last_write.map_or(Duration::MAX, |at| now - at)
    }

    /// How long ago the operator began a write that has had no success. `None` if it has not.
    pub fn failing_for(&self, now: Instant) -> Option<Duration> {
        self.failing_since.map(|at| now - at)
    }

    /// Whether there is such a write.
    pub fn is_failing(&self) -> bool {
        self.failing_since.is_some()
    }
}

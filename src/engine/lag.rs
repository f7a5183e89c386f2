//! A local answer waits for the own watch.
//!
//! Someone else's write can be acknowledged before its event reaches the proxy. If the operator
//! repairs it at once, the old proof would answer. So an answer is held for about as long as the
//! apiserver took over that request, which gives the event time to leave the apiserver. Then the
//! driver pings the watch's connection: the pong comes behind all that was sent before it. Only
//! then is the request judged again.

use std::time::{Duration, Instant};

use super::{answer::Answer, effect::RequestId};

/// However slow the apiserver was, as behind a webhook.
const LONGEST_HOLD: Duration = Duration::from_millis(250);
/// A watch that delivers more than this many bytes a second, beyond a burst, is taken to be behind.
const CALM_RATE: f32 = 256.0 * 1024.0;
const BURST: f32 = 32.0 * 1024.0;
/// So it counts as behind for under half a second after its last byte.
const HIGHEST_LEVEL: f32 = 4.0 * BURST;

/// An answer that the driver must bring to [`super::Engine::release`] before it is given.
#[must_use]
pub struct Hold {
    /// About as long as the apiserver would take over the request.
    pub latency: Duration,
    /// For the renewal of a Lease: a health check on the watch's connection has to pass first,
    /// within this time.
    pub health_check: Option<Duration>,
    /// The own watch, whose connection is to be pinged.
    pub watch: RequestId,
    /// The answer, and how many inputs the engine had had. If it has had no more, that stands.
    pub(super) answer: Option<(Answer, u64)>,
}

impl Hold {
    pub(super) fn for_health_check(watch: RequestId, limit: Duration) -> Self {
        Self {
            latency: Duration::ZERO,
            health_check: Some(limit),
            watch,
            answer: None,
        }
    }
}

/// How the driver's wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waited {
    /// The engine has been given all that the apiserver had sent by the end of the hold.
    Drained,
    /// The connection has a backlog, does not answer, or fails its health check.
    Lagging,
}

/// How far a request has come in waiting for its watch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    NotYet,
    /// For this watch. It says nothing about one that has taken over since.
    Drained(RequestId),
    Failed,
}

/// How long to hold the answers that rest on one watch.
///
/// A proof's own latency can be from a burst, as at an operator's start, and would then slow its
/// request for an hour. So the quickest write of a neighbour caps it.
#[derive(Clone, Copy)]
pub struct HoldTime {
    cap: Duration,
}

impl HoldTime {
    /// A larger object takes longer to write, and so does its event to arrive.
    const SMALL_OBJECT: usize = 16 * 1024;

    pub fn new() -> Self {
        Self { cap: LONGEST_HOLD }
    }

    /// The driver waits up to half as long again, which makes twice the quickest.
    pub fn note_write(&mut self, latency: Duration) {
        self.cap = self.cap.min(latency * 4 / 3);
    }

    pub fn of(self, latency: Duration, answer_bytes: usize) -> Duration {
        if answer_bytes > Self::SMALL_OBJECT {
            return latency.min(LONGEST_HOLD);
        }
        latency.min(self.cap)
    }
}

/// Whether a watch is still working through a backlog. A pong overtakes what the apiserver, or a
/// gateway, has queued and not yet sent, so only the watch's own bytes can show that.
pub struct Backlog {
    /// The bytes received, less [`CALM_RATE`] for each second since.
    level: f32,
    measured: Instant,
    is_mid_event: bool,
}

impl Backlog {
    pub fn new(now: Instant) -> Self {
        Self {
            level: 0.0,
            measured: now,
            is_mid_event: false,
        }
    }

    pub fn received(&mut self, bytes: usize, is_mid_event: bool, now: Instant) {
        *self = Self {
            level: HIGHEST_LEVEL.min(self.level_at(now) + bytes as f32),
            measured: now,
            is_mid_event,
        };
    }

    pub fn may_remain(&self, now: Instant) -> bool {
        self.is_mid_event || self.level_at(now) > BURST
    }

    fn level_at(&self, now: Instant) -> f32 {
        (self.level - CALM_RATE * (now - self.measured).as_secs_f32()).max(0.0)
    }
}

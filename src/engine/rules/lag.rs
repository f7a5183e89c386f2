//! Why a lagging watch almost never loses a write: a local answer waits for the watch.
//!
//! Someone else's write can be acknowledged before its event reaches the proxy. There are two ways
//! in which the operator can then come to repair it:
//!
//! - It learns of the write through the proxy. That reply or event was taken in first, and has ended
//!   the proof, however far the own watch lags. See [`object`](super::object).
//! - It learns in some other way, or repairs blindly. The old proof would answer. This file is for
//!   that case.
//!
//! An answer is **held** for about as long as the apiserver took over the forward that made its
//! proof (`sidecar/driver/runner.rs` does the waiting). That gives the event time to leave the
//! apiserver. On HTTP/2, `upstream/pool/ping.rs` then pings the watch's connection, and the pong comes
//! behind all that had left before it. On HTTP/1.1 there is only the wait. Then the request is judged
//! again. If the pong is late, or the watch is working through a [`Backlog`], it is forwarded.
//!
//! A miss is still possible, if the event is slow inside the apiserver or a gateway, or if the watch
//! hangs and [`sync`](super::sync) has not found that yet. The write is then lost, unless the operator
//! sends it again after the event.

use std::time::{Duration, Instant};

use crate::engine::types::{Caller, RequestId};

/// No longer hold is asked for, however slow the apiserver was, as behind a webhook. The ping adds to it.
const LONGEST_HOLD: Duration = Duration::from_millis(250);
/// A larger object takes longer to write, and its event longer to arrive.
const SMALL_OBJECT: usize = 16 * 1024;
/// A watch that delivers more than this many bytes a second, beyond a burst, is taken to be behind.
const CALM_RATE: f32 = 256.0 * 1024.0;
const BURST: f32 = 32.0 * 1024.0;
/// With this cap, a watch counts as behind for under half a second after its last byte.
const HIGHEST_LEVEL: f32 = 4.0 * BURST;

/// How far a request has come in waiting for its watch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    NotYet,
    /// The engine has been given all that the connection of this watch request carried.
    Drained(RequestId),
    Failed,
}

/// Whether a held answer stands after its wait, without being judged again. The arguments count the
/// engine's inputs. If there has been none, all conditions are as they were. A tick is an input, so an
/// expiry is overrun by less than one tick.
pub fn still_stands(inputs_when_held: u64, inputs_now: u64, caller: Caller) -> bool {
    inputs_when_held == inputs_now && caller == Caller::Operator
}

/// Whether the own watch, whose request is `watch`, may be behind.
pub fn is_lagging(wait: Wait, watch: RequestId, backlog: &Backlog, now: Instant) -> bool {
    match wait {
        Wait::Failed => true,
        // The wait says nothing about a watch that has taken over since.
        Wait::Drained(drained) if drained != watch => true,
        // Before the wait, this only spares the request a wait that can't succeed.
        Wait::NotYet | Wait::Drained(_) => backlog.may_remain(now),
    }
}

/// How long to hold the answers that rest on one watch.
///
/// A proof's own latency can be from a burst, as at an operator's start, and would then slow its
/// request for an hour. So the quickest write on any of the watch's objects caps it.
#[derive(Clone, Copy)]
pub struct HoldTime {
    cap: Duration,
}

impl HoldTime {
    /// Before any write has been timed.
    pub fn new() -> Self {
        Self { cap: LONGEST_HOLD }
    }

    /// Takes in how long the apiserver took over a no-op write.
    pub fn note_write(&mut self, latency: Duration) {
        // To share a ping, `upstream/pool/ping.rs` waits up to 1.5 times the hold. 4/3 of that is
        // twice the quickest write.
        self.cap = self.cap.min(latency * 4 / 3);
    }

    /// The hold for an answer whose request takes the apiserver `latency`.
    pub fn for_answer(self, latency: Duration, answer_bytes: usize) -> Duration {
        if answer_bytes > SMALL_OBJECT {
            return latency.min(LONGEST_HOLD);
        }
        latency.min(self.cap)
    }
}

/// Whether a watch is still working through a backlog.
///
/// A pong overtakes what the apiserver, or a gateway, has queued and not yet sent. So only the rate
/// of the watch's own bytes can show that.
pub struct Backlog {
    /// The bytes received, less [`CALM_RATE`] for each second since.
    level: f32,
    measured: Instant,
    is_mid_event: bool,
}

impl Backlog {
    /// For a watch that has just opened.
    pub fn new(now: Instant) -> Self {
        Self {
            level: 0.0,
            measured: now,
            is_mid_event: false,
        }
    }

    /// Takes in a piece of the watch. `is_mid_event` says that it ended inside an event.
    pub fn received(&mut self, bytes: usize, is_mid_event: bool, now: Instant) {
        *self = Self {
            level: HIGHEST_LEVEL.min(self.level_at(now) + bytes as f32),
            measured: now,
            is_mid_event,
        };
    }

    /// Whether more events may be on their way.
    pub fn may_remain(&self, now: Instant) -> bool {
        self.is_mid_event || self.level_at(now) > BURST
    }

    fn level_at(&self, now: Instant) -> f32 {
        (self.level - CALM_RATE * (now - self.measured).as_secs_f32()).max(0.0)
    }
}

//! Which checks a watch is worth. They cost requests, so they are made only for a watch that is
//! relied on. Without one the watch does not vouch, so nothing here bears on safety.

use std::time::{Duration, Instant};

/// What a watch needs in order to vouch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Survey,
    /// The survey that is due because its version has stood still for `--verify-interval`.
    Verify,
    Health,
    Restart,
}

pub struct Demand {
    pub last_request: Instant,
    pub wants_survey: bool,
    /// A proof has been asked for since the last health check.
    pub wants_health: bool,
    /// The operator's last rest that outlasted a health check.
    rest: Option<Duration>,
}

impl Demand {
    pub fn new(now: Instant) -> Self {
        Self {
            last_request: now,
            wants_survey: true,
            wants_health: false,
            rest: None,
        }
    }

    pub fn note_request(&mut self, has_proof: bool, health_interval: Duration, now: Instant) {
        let rest = now - std::mem::replace(&mut self.last_request, now);
        self.wants_health |= has_proof;
        if has_proof && rest > health_interval {
            self.rest = Some(rest);
        }
    }

    /// An operator that has rested once is likely to return after as long again. A check just
    /// before that spares its first requests the forward.
    pub fn is_health_wanted(&self, health_interval: Duration, now: Instant) -> bool {
        let is_near =
            |rest: Duration| rest.abs_diff(now - self.last_request) <= health_interval / 2;
        self.wants_health || self.rest.is_some_and(is_near)
    }
}

//! How often something has happened lately.

use std::time::{Duration, Instant};

/// Counts over the last one or two windows.
#[derive(Clone, Copy)]
pub struct Rate {
    window: Duration,
    current_start: Instant,
    current: f64,
    /// The count of the window before. `None` in the first window.
    previous: Option<f64>,
}

impl Rate {
    /// Starts at a count of zero.
    pub fn new(window: Duration, now: Instant) -> Self {
        Self {
            window,
            current_start: now,
            current: 0.0,
            previous: None,
        }
    }

    /// Adds to the count. `amount` may be negative.
    pub fn add(&mut self, amount: f64, now: Instant) {
        *self = self.advanced_to(now);
        self.current += amount;
    }

    /// The count, and the time that it covers.
    pub fn recent(&self, now: Instant) -> (f64, Duration) {
        let rate = self.advanced_to(now);
        let elapsed = now - rate.current_start;
        match rate.previous {
            Some(previous) => (previous + rate.current, rate.window + elapsed),
            None => (rate.current, elapsed),
        }
    }

    /// The count for each second that it covers, which are taken to be at least one.
    pub fn per_second(&self, now: Instant) -> f64 {
        let (count, time) = self.recent(now);
        count / time.as_secs_f64().max(1.0)
    }

    fn advanced_to(self, now: Instant) -> Self {
        let elapsed = now - self.current_start;
        if elapsed < self.window {
            return self;
        }
        if elapsed >= 2 * self.window {
            return Self::new(self.window, now);
        }
        Self {
            current_start: self.current_start + self.window,
            current: 0.0,
            previous: Some(self.current),
            ..self
        }
    }
}

//! The engine's time.

use std::time::{Duration, Instant};

use nix::time::ClockId;

#[cfg(target_os = "linux")]
const SOURCE: ClockId = ClockId::CLOCK_BOOTTIME;
#[cfg(not(target_os = "linux"))]
const SOURCE: ClockId = ClockId::CLOCK_MONOTONIC;

/// A monotonic clock that, unlike `Instant::now`, keeps running while the machine is suspended.
/// The engine notices a suspension by the gap in its time.
pub struct Clock {
    start: Instant,
    /// The reading of [`SOURCE`] at `start`, or `None` if the system refuses that clock.
    first_reading: Option<Duration>,
}

impl Clock {
    /// Starts a clock at the present.
    pub fn start() -> Self {
        Self {
            start: Instant::now(),
            first_reading: read(),
        }
    }

    /// The current time. Falls back to `Instant::now` if [`SOURCE`] can't be read.
    pub fn now(&self) -> Instant {
        if let Some(first_reading) = self.first_reading
            && let Some(reading) = read()
        {
            return self.start + reading.saturating_sub(first_reading);
        }
        Instant::now()
    }
}

fn read() -> Option<Duration> {
    SOURCE.now().ok().map(Duration::from)
}

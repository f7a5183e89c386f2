//! The engine's time. Unlike `Instant::now`, it runs on while the machine is suspended.

use std::time::{Duration, Instant};

use nix::time::ClockId;

#[cfg(target_os = "linux")]
const SOURCE: ClockId = ClockId::CLOCK_BOOTTIME;
#[cfg(not(target_os = "linux"))]
const SOURCE: ClockId = ClockId::CLOCK_MONOTONIC;

pub struct Clock {
    start: Instant,
    /// `None` where the system refuses that clock.
    first_reading: Option<Duration>,
}

impl Clock {
    pub fn start() -> Self {
        Self {
            start: Instant::now(),
            first_reading: read(),
        }
    }

    pub fn now(&self) -> Instant {
        let passed = read()
            .zip(self.first_reading)
            .map(|(reading, first)| reading.saturating_sub(first));
        passed.map_or_else(Instant::now, |passed| self.start + passed)
    }
}

fn read() -> Option<Duration> {
    SOURCE.now().ok().map(Duration::from)
}

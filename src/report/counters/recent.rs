//! The window over which rates are taken: the later half of the proxy's life, so that the burst of
//! requests at its start does not count for ever.

use std::{collections::VecDeque, time::Duration};

/// A rate over a shorter window would be mostly chance.
const MIN_WINDOW: Duration = Duration::from_secs(60);
/// This is long enough for an operator that resyncs every 10 hours.
const MAX_WINDOW: Duration = Duration::from_hours(24);
/// The window's start moves in steps of this fraction of its length.
const SAMPLES_PER_WINDOW: u32 = 16;

/// The values that some counters had at one time.
#[derive(Clone, Copy, Default)]
pub struct Sample<T> {
    /// How long the proxy had run by then.
    pub uptime: Duration,
    pub counters: T,
}

/// Remembers what some counters were at the start of the window.
pub struct RecentWindow<T> {
    /// The newest sample that is at least a window old, or else the zeroes at the proxy's start.
    start: Sample<T>,
    /// The samples after `start`, oldest first.
    later: VecDeque<Sample<T>>,
}

impl<T: Default> RecentWindow<T> {
    /// Makes a window that starts with the proxy, when all counters are zero.
    pub fn new() -> Self {
        Self {
            start: Sample::default(),
            later: VecDeque::new(),
        }
    }

    /// Moves the window on. `read_counters` is called only when a new sample is due.
    pub fn tick(&mut self, uptime: Duration, read_counters: impl FnOnce() -> T) {
        let window = (uptime / 2).clamp(MIN_WINDOW, MAX_WINDOW);
        let newest = self.later.back().unwrap_or(&self.start);
        if uptime >= newest.uptime + window / SAMPLES_PER_WINDOW {
            self.later.push_back(Sample {
                uptime,
                counters: read_counters(),
            });
        }
        let is_a_window_old = |sample: &mut Sample<T>| sample.uptime + window <= uptime;
        while let Some(sample) = self.later.pop_front_if(is_a_window_old) {
            self.start = sample;
        }
    }

    /// When the window began, and the counters then.
    pub fn start(&self) -> &Sample<T> {
        &self.start
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_is_the_later_half_between_a_minute_and_a_day() {
        let mut recent = RecentWindow::new();
        for second in 1..5 * 86_400 {
            recent.tick(Duration::from_secs(second), || second);
            let Sample {
                uptime: start,
                counters: counted,
            } = *recent.start();
            assert_eq!(start.as_secs(), counted);
            let least = (second / 2).clamp(60, 86_400).min(second);
            let window = second - counted;
            assert!((least..=least + least / 8).contains(&window), "{second}");
            assert!(recent.later.len() < 32);
        }
    }
}

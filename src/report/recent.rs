//! Rates over the later half of the proxy's life, so that its start does not count for ever.

use std::{collections::VecDeque, time::Duration};

/// A shorter window would be mostly chance.
const SHORTEST: Duration = Duration::from_secs(60);
/// Long enough for an operator that resyncs every 10 hours.
const LONGEST: Duration = Duration::from_hours(24);
/// The window grows in steps of one part in this many.
const STEPS: u32 = 16;

/// Earlier values of some counters, by the uptime at which each was noted.
pub struct Recent<T>(VecDeque<(Duration, T)>);

impl<T: Default> Recent<T> {
    pub fn new() -> Self {
        Self([(Duration::ZERO, T::default())].into())
    }

    pub fn tick(&mut self, uptime: Duration, counters: impl FnOnce() -> T) {
        let window = (uptime / 2).clamp(SHORTEST, LONGEST);
        let is_due = |(last, _): &(Duration, T)| uptime >= *last + window / STEPS;
        if self.0.back().is_some_and(is_due) {
            self.0.push_back((uptime, counters()));
        }
        // The first stays the last that is at least a window old.
        while self.0.get(1).is_some_and(|(at, _)| *at + window <= uptime) {
            self.0.pop_front();
        }
    }

    /// When the window began, and the counters then.
    pub fn start(&self) -> &(Duration, T) {
        &self.0[0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_is_the_later_half_between_a_minute_and_a_day() {
        let mut recent = Recent::new();
        for second in 1..5 * 86_400 {
            recent.tick(Duration::from_secs(second), || second);
            let (start, counted) = *recent.start();
            assert_eq!(start.as_secs(), counted);
            let least = (second / 2).clamp(60, 86_400).min(second);
            let window = second - counted;
            assert!((least..=least + least / 8).contains(&window), "{second}");
            assert!(recent.0.len() <= 32);
        }
    }
}

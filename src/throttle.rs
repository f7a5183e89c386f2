//! Keeping a fault that repeats from flooding the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const INTERVAL: Duration = Duration::from_secs(60);

/// A rate limit for one log message. It lets one line a minute through, and counts the others.
#[derive(Default)]
pub struct Throttle(Mutex<State>);

#[derive(Default)]
struct State {
    /// When the next line may be logged. `None` before the first line.
    next_line_at: Option<Instant>,
    /// How many lines have been suppressed since the last one that was logged.
    suppressed: u64,
}

impl Throttle {
    /// Asks whether a line may be logged now.
    ///
    /// If it may, returns how many lines were suppressed since the last one, for the line to say.
    /// If not, counts the line as suppressed and returns `None`.
    pub fn admit(&self) -> Option<u64> {
        self.admit_at(Instant::now())
    }

    fn admit_at(&self, now: Instant) -> Option<u64> {
        let mut state = self.0.lock();
        if state.next_line_at.is_some_and(|due| now < due) {
            state.suppressed += 1;
            return None;
        }
        state.next_line_at = Some(now + INTERVAL);
        Some(std::mem::take(&mut state.suppressed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_line_a_minute_passes_with_the_count_of_the_others() {
        let throttle = Throttle::default();
        let start = Instant::now();
        let admitted = [0, 1, 59, 60, 119, 500]
            .map(|second| throttle.admit_at(start + Duration::from_secs(second)));
        assert_eq!(admitted, [Some(0), None, None, Some(2), None, Some(1)]);
    }
}

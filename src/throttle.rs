//! Keeping a fault that repeats from flooding the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const INTERVAL: Duration = Duration::from_secs(60);

/// Lets one line a minute through, and counts the others.
#[derive(Default)]
pub struct Throttle(Mutex<Option<Quiet>>);

struct Quiet {
    until: Instant,
    suppressed: u64,
}

impl Throttle {
    /// If a line is due, how many were held back since the last one.
    pub fn admit(&self) -> Option<u64> {
        self.admit_at(Instant::now())
    }

    fn admit_at(&self, now: Instant) -> Option<u64> {
        let mut quiet = self.0.lock();
        if let Some(quiet) = quiet.as_mut().filter(|quiet| now < quiet.until) {
            quiet.suppressed += 1;
            return None;
        }
        let ended = quiet.replace(Quiet {
            until: now + INTERVAL,
            suppressed: 0,
        });
        Some(ended.map_or(0, |quiet| quiet.suppressed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_line_a_minute_passes_with_the_count_of_the_others() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        let admitted = [0, 1, 59, 60, 119, 500]
            .map(|second| throttle.admit_at(start + Duration::from_secs(second)));
        assert_eq!(admitted, [Some(0), None, None, Some(2), None, Some(1)]);
    }
}

//! A write that comes after an unusual pause is forwarded. It may be someone's deliberate last
//! pass, as after a new encryption key.

use std::time::{Duration, Instant};

/// A pause is unusual if it is this much longer than twice the usual one.
const SLACK: Duration = Duration::from_secs(5);
/// A long pause that has not come again for this long, and for thrice its length, is forgotten.
const MEMORY: Duration = Duration::from_secs(600);

/// How often one request comes.
#[derive(Clone, Copy)]
pub struct Cadence {
    /// When it last came. `None` if the proxy may have lost track of some local answers.
    last: Option<Instant>,
    /// The longest recent pause. An operator often sends a burst, and then rests.
    usual: Duration,
    /// When a pause of about that length last ended.
    usual_seen: Instant,
}

impl Cadence {
    /// For a request that comes for the first time.
    pub fn new(now: Instant) -> Self {
        Self {
            last: Some(now),
            usual: Duration::ZERO,
            usual_seen: now,
        }
    }

    /// Whether a request that comes now ends an unusual pause.
    pub fn is_unusual(&self, now: Instant) -> bool {
        self.last
            .is_some_and(|last| now - last > 2 * self.usual + SLACK)
    }

    /// The cadence once a request that comes now has been counted.
    pub fn with_request(mut self, now: Instant) -> Self {
        let Some(last) = self.last.replace(now) else {
            return self;
        };
        let pause = now - last;
        let is_forgotten = now - self.usual_seen > MEMORY.max(3 * self.usual);
        if pause > self.usual || is_forgotten {
            self.usual = pause;
        }
        if 2 * pause >= self.usual {
            self.usual_seen = now;
        }
        self
    }

    /// For a copy that is not told of every request, and would take their absence for a pause.
    pub fn without_last(self) -> Self {
        Self { last: None, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which of these pauses, in seconds, are unusual.
    fn unusual(pauses: impl IntoIterator<Item = u64>) -> Vec<u64> {
        let mut now = Instant::now();
        let mut cadence = Cadence::new(now);
        let mut found = Vec::new();
        for pause in pauses {
            now += Duration::from_secs(pause);
            if cadence.is_unusual(now) {
                found.push(pause);
            }
            cadence = cadence.with_request(now);
        }
        found
    }

    #[test]
    fn a_rest_between_bursts_is_unusual_only_the_first_time() {
        assert_eq!(unusual([0, 0, 300].repeat(20)), [300]);
    }

    #[test]
    fn jitter_and_a_backoff_are_usual() {
        assert!(unusual([1, 2, 4, 8, 16, 32, 25, 40, 30]).is_empty());
    }

    #[test]
    fn one_long_pause_does_not_excuse_the_next_for_ever() {
        let pauses = [vec![1, 100], vec![1; 700], vec![60]].concat();
        assert_eq!(unusual(pauses), [100, 60]);
    }
}

//! A watch's failures since it last stayed open, and how long they make it wait.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::engine::effect::OwnRequestError;

/// The first wait after a failure.
pub const SHORTEST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// A relist that is needed this long after it was allowed starts the waits afresh.
const CALM: Duration = Duration::from_secs(60);

/// The failures of one watch.
pub struct Backoff {
    /// How many of them were a 403.
    pub refusals: u32,
    /// How often it has resumed.
    pub resumes: u32,
    pub has_failed: bool,
    /// Attempts that never reach the apiserver cost it nothing, so they are paced apart.
    unreachable: ExponentialBackoff,
    /// So are the few 403s that are forgiven. Behind the long waits that an outage has built up, they
    /// would hide for half an hour that the right to watch is gone.
    forbidden: ExponentialBackoff,
    failed: ExponentialBackoff,
}

impl Backoff {
    /// For a watch that has not failed.
    pub fn new(rng: &mut fastrand::Rng) -> Self {
        let mut up_to = |longest| {
            let builder = ExponentialBuilder::new()
                .with_jitter()
                .with_jitter_seed(rng.u64(..));
            let builder = builder.without_max_times().with_min_delay(SHORTEST_WAIT);
            builder.with_max_delay(longest).build()
        };
        Self {
            refusals: 0,
            resumes: 0,
            has_failed: false,
            unreachable: up_to(Duration::from_secs(15)),
            failed: up_to(LONGEST_WAIT),
            forbidden: up_to(LONGEST_WAIT),
        }
    }

    /// How long to wait before the next try.
    pub fn wait_after(
        &mut self,
        error: Option<&OwnRequestError>,
        rng: &mut fastrand::Rng,
    ) -> Duration {
        let backoff = match error {
            Some(OwnRequestError::Unreachable(_)) => &mut self.unreachable,
            Some(error) if error.code() == Some(403) => &mut self.forbidden,
            _ => &mut self.failed,
        };
        let asked = match error {
            Some(OwnRequestError::Refused { retry_after, .. }) => *retry_after,
            _ => None,
        };
        // Never sooner than the apiserver has asked, and not all at once.
        let asked = asked.map(|asked| asked.mul_f64(1.0 + rng.f64() / 4.0));
        backoff.next().max(asked).unwrap_or_default()
    }
}

/// Spaces out the relists of a watch that keeps falling behind, as under an overloaded apiserver.
#[derive(Default)]
pub struct RelistPacing {
    last: Option<Instant>,
    wait: Duration,
}

impl RelistPacing {
    /// Whether a relist may start now. If so, the next has to wait longer.
    pub fn admit(&mut self, now: Instant) -> bool {
        self.wait = match self.last.map(|last| now - last) {
            Some(since) if since < self.wait => return false,
            Some(since) if since < self.wait + CALM => {
                (2 * self.wait).clamp(SHORTEST_WAIT, LONGEST_WAIT)
            }
            _ => Duration::ZERO,
        };
        self.last = Some(now);
        true
    }
}

#[cfg(test)]
mod tests {
    use http::StatusCode;

    use super::*;
    use crate::api::route::Verb;

    #[test]
    fn any_refusal_waits_as_long_as_it_is_asked_to() {
        let mut rng = fastrand::Rng::with_seed(1);
        let asked = Duration::from_secs(30);
        for code in [StatusCode::FORBIDDEN, StatusCode::TOO_MANY_REQUESTS] {
            let error = OwnRequestError::Refused {
                verb: Verb::Watch,
                code,
                retry_after: Some(asked),
            };
            assert!(Backoff::new(&mut rng).wait_after(Some(&error), &mut rng) >= asked);
        }
    }
}

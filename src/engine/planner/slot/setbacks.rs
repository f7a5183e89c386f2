//! A watch's failures since its last steady stream, and how long they make it wait.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::engine::effect::CallError;

pub const SHORTEST_WAIT: Duration = Duration::from_millis(250);

pub struct Setbacks {
    pub refusals: u32,
    pub resumes: u32,
    pub has_failed: bool,
    /// Attempts that never reach the apiserver cost it nothing, so they are paced apart.
    unreachable: ExponentialBackoff,
    failed: ExponentialBackoff,
}

impl Setbacks {
    pub fn new(rng: &mut fastrand::Rng) -> Self {
        let mut up_to = |seconds| {
            let builder = ExponentialBuilder::new()
                .with_jitter()
                .with_jitter_seed(rng.u64(..));
            let builder = builder.without_max_times().with_min_delay(SHORTEST_WAIT);
            builder.with_max_delay(Duration::from_secs(seconds)).build()
        };
        Self {
            refusals: 0,
            resumes: 0,
            has_failed: false,
            unreachable: up_to(15),
            failed: up_to(300),
        }
    }

    pub fn wait_after(&mut self, error: Option<&CallError>, rng: &mut fastrand::Rng) -> Duration {
        let (backoff, asked) = match error {
            Some(CallError::Unreachable(_)) => (&mut self.unreachable, None),
            Some(CallError::Refused { retry_after, .. }) => (&mut self.failed, *retry_after),
            _ => (&mut self.failed, None),
        };
        let asked = asked.map(|asked| asked.mul_f64(1.0 + rng.f64() / 4.0));
        backoff.next().max(asked).unwrap_or_default()
    }
}

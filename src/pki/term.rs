//! How long a serving certificate is used.

use std::{
    ops::Range,
    time::{Duration, SystemTime},
};

/// From its issue to half of its life, by the clock that dated it.
pub struct Term(Range<SystemTime>);

impl Term {
    pub fn starting_now(lifetime: Duration) -> Self {
        let now = SystemTime::now();
        Self(now..now + lifetime / 2)
    }

    /// Also once the clock has been set back, which may have left the certificate not yet valid.
    pub fn is_over(&self) -> bool {
        !self.0.contains(&SystemTime::now())
    }
}

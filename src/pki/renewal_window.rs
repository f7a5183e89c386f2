//! When a serving certificate is renewed.

use std::{
    ops::Range,
    time::{Duration, SystemTime},
};

/// The time in which a serving certificate needs no renewal: the first half of its life, by the
/// system clock that dated it.
pub struct RenewalWindow(Range<SystemTime>);

impl RenewalWindow {
    /// The window of a certificate that is issued now, and is valid for `lifetime`.
    pub fn starting_now(lifetime: Duration) -> Self {
        let now = SystemTime::now();
        Self(now..now + lifetime / 2)
    }

    /// Whether the certificate should be renewed. That is also so if the clock has been set back to
    /// before the window, which may have left the certificate not yet valid.
    pub fn is_over(&self) -> bool {
        !self.0.contains(&SystemTime::now())
    }
}

//! What a watch acts on.

use std::time::{Duration, Instant};

use super::{discovery::Discovery, requests::Requests};
use crate::engine::{effect::Outbox, store::Store};

/// All that one watch may read or change, beyond itself.
pub struct Context<'a> {
    pub store: &'a mut Store,
    pub outbox: &'a mut Outbox,
    pub requests: &'a mut Requests,
    pub discovery: &'a mut Discovery,
    pub rng: &'a mut fastrand::Rng,
    /// Watches that broke together come back spread over this long.
    pub spread: Duration,
    pub now: Instant,
}

impl Context<'_> {
    /// A random time between now and `longest` from now.
    pub fn some_time_within(&mut self, longest: Duration) -> Instant {
        self.now + longest.mul_f64(self.rng.f64())
    }
}

//! Decides which requests are answered locally. Takes events and the time; has no I/O or clock.

mod answer;
mod coverage;
mod decide;
mod entry;
mod finding;
mod fingerprint;
mod finish;
mod history;
mod holds;
mod judge;
mod key;
mod listing;
mod mismatch;
mod misses;
#[cfg(test)]
mod model;
mod objects;
mod observe;
mod proof;
mod reason;
mod request;
mod sightings;
mod succession;
mod ticket;

use std::time::Duration;

pub use answer::Answer;
pub use coverage::{Coverage, Scope, WatchId};
pub use decide::Verdict;
pub use finish::{Change, Outcome, WatchWish};
pub use key::ResourceKey;
pub use listing::Listing;
pub use reason::Reason;
pub use request::{Caller, Incoming, Policy, Request};
pub use ticket::Ticket;

#[derive(Clone, Copy)]
pub struct Settings {
    pub max_age: Duration,
    pub max_bytes: usize,
    /// Forward what could be answered, and compare.
    pub observe_only: bool,
    /// Seeds the jitter of expiry times.
    pub seed: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub objects: usize,
    pub bytes: usize,
    pub evictions: u64,
}

pub struct Ledger {
    settings: Settings,
    objects: objects::Objects,
    sightings: sightings::Sightings,
    holds: holds::Holds,
    watches: coverage::Watches,
    pages: listing::Pages,
    heads: answer::Heads,
    is_healthy: bool,
    /// Resources on which an observed answer turned out wrong, not yet collected.
    mismatches: Vec<ResourceKey>,
    jitter: fastrand::Rng,
    key_buffer: String,
}

impl Ledger {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            objects: objects::Objects::new(settings.max_bytes / 2),
            // One-off requests get a fixed share, so that they cannot crowd out proofs.
            sightings: sightings::Sightings::new(settings.max_bytes / 8),
            holds: holds::Holds::default(),
            watches: coverage::Watches::default(),
            pages: listing::Pages::default(),
            heads: answer::Heads::default(),
            is_healthy: true,
            mismatches: Vec::new(),
            jitter: fastrand::Rng::with_seed(settings.seed),
            key_buffer: String::new(),
        }
    }

    pub fn usage(&self) -> Usage {
        Usage {
            objects: self.objects.len(),
            bytes: self.objects.bytes() + self.sightings.bytes(),
            evictions: self.objects.evictions(),
        }
    }

    /// An apiserver that has lost etcd serves stale watches, so what they vouched for is void.
    pub fn set_healthy(&mut self, is_healthy: bool) {
        self.is_healthy = is_healthy;
        if !is_healthy {
            self.objects.remove_where(|_, _| true);
        }
    }

    pub fn take_mismatches(&mut self) -> Vec<ResourceKey> {
        std::mem::take(&mut self.mismatches)
    }

    fn evict(&mut self) {
        self.objects.shrink_to(
            self.settings
                .max_bytes
                .saturating_sub(self.sightings.bytes()),
        );
    }
}

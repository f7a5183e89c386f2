//! Telling the person on call why a watch does not run. Watches fail together, so each sort of
//! line comes once a minute at most.

use super::client::CallError;
use crate::{ledger::ResourceKey, throttle::Throttle};

#[derive(Default)]
pub struct Notices {
    broken: Throttle,
    failing: Throttle,
    unwatchable: Throttle,
    full: Throttle,
}

fn name(resource: &ResourceKey) -> String {
    resource.resource().to_string()
}

impl Notices {
    pub fn broken(&self, resource: &ResourceKey, cause: &str) {
        if let Some(suppressed) = self.broken.admit() {
            tracing::info!(resource = ?name(resource), suppressed, "dropping a watch's proofs: {cause}");
        }
    }

    pub fn failing(&self, resource: &ResourceKey, error: &CallError) {
        if let Some(suppressed) = self.failing.admit() {
            tracing::warn!(resource = ?name(resource), %error, suppressed, "cannot start a watch, so its requests are forwarded");
        }
    }

    pub fn unwatchable(&self, resource: &ResourceKey, error: &CallError) {
        if let Some(suppressed) = self.unwatchable.admit() {
            tracing::info!(resource = ?name(resource), %error, suppressed, "a resource cannot be watched, so its requests are forwarded");
        }
    }

    pub fn full(&self, resource: &ResourceKey) {
        if let Some(suppressed) = self.full.admit() {
            tracing::warn!(resource = ?name(resource), suppressed, "--max-watches leaves no room for a watch, so its requests are forwarded");
        }
    }
}

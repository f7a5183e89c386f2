//! Logs what the engine has noticed, for the person on call. Watches fail together, so most kinds
//! of line come once a minute at most.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::{
    engine::{Mismatch, Notice, Usage},
    sidecar::telemetry::Telemetry,
    throttle::Throttle,
};

/// Logs the engine's notices, with a throttle for each kind.
#[derive(Default)]
pub struct NoticeLog {
    mismatch: Throttle,
    dropped: Throttle,
    failing: Throttle,
    unwatchable: Throttle,
    costly: Throttle,
    no_room: Throttle,
    paused: Throttle,
    evictions: RisingCount,
    has_logged_forgotten_requests: AtomicBool,
}

/// A count that is logged when it has risen.
#[derive(Default)]
struct RisingCount {
    logged: AtomicU64,
    throttle: Throttle,
}

/// Logs a line, unless its throttle holds it back.
macro_rules! throttled {
    ($throttle:expr, $level:ident, $($line:tt)*) => {
        if let Some(suppressed) = $throttle.admit() {
            tracing::$level!(suppressed, $($line)*);
        }
    };
}

impl NoticeLog {
    /// Logs `notice`, or counts it, or both.
    pub fn log(&self, notice: Notice, telemetry: &Telemetry) {
        match notice {
            Notice::Mismatch(Mismatch { object, difference }) => {
                telemetry.mismatched(object.resource());
                throttled!(self.mismatch, warn, resource = ?object.resource().to_string(), namespace = ?object.namespace(), name = ?object.name(), difference, "a local answer would have differed from the apiserver's");
            }
            Notice::StreamEnded(ending) => telemetry.watch_ended(ending),
            Notice::ProofsDropped { resource, cause } => {
                throttled!(self.dropped, info, resource = ?resource.to_string(), "dropping a watch's proofs: {cause}");
            }
            Notice::CannotWatch { resource, error } => {
                throttled!(self.failing, warn, resource = ?resource.to_string(), %error, "cannot start a watch, so its requests are forwarded");
            }
            Notice::Unwatchable { resource, error } => {
                throttled!(self.unwatchable, info, resource = ?resource.to_string(), %error, "a resource cannot be watched, so its requests are forwarded");
            }
            Notice::Forbidden {
                resource,
                namespace,
                verb,
            } => {
                let verb = verb.as_str();
                tracing::warn!(resource = ?resource.to_string(), ?namespace, "cannot watch a resource, since RBAC does not allow the verb {verb} on it. Its requests are forwarded, but for those that --max-stale answers");
            }
            Notice::CostlyWatch { resource } => {
                throttled!(self.costly, info, resource = ?resource.to_string(), "stopping a watch that brings more events than it saves requests");
            }
            Notice::NoRoomToWatch { resource } => {
                throttled!(self.no_room, warn, resource = ?resource.to_string(), "--max-watches leaves no room for a watch, so its requests are forwarded");
            }
            Notice::Unhealthy(error) => {
                tracing::warn!(%error, "forwarding requests: the apiserver fails its health check")
            }
            Notice::HealthyAgain => tracing::info!("the apiserver is healthy again"),
            Notice::Paused(length) => {
                throttled!(
                    self.paused,
                    info,
                    ?length,
                    "the process was paused, so each watch is checked before it is relied on"
                );
            }
        }
    }

    /// Logs what `--max-memory` has made the engine drop since the last such line.
    pub fn log_evictions(&self, usage: Usage) {
        if let Some(objects) = self.evictions.rise_to_log(usage.evictions) {
            tracing::warn!(
                objects,
                "--max-memory leaves no room for some objects, so their requests are forwarded"
            );
        }
        // This is logged only once: it is normal for an operator that sends many one-off writes.
        if usage.forgotten_requests > 0 && !self.has_logged_forgotten_requests.swap(true, Relaxed) {
            tracing::info!(
                "--max-memory leaves no room to remember every request, so a repeat may be recognised one send later"
            );
        }
    }
}

impl RisingCount {
    /// How far `total` has risen since the last line, if another line is due.
    fn rise_to_log(&self, total: u64) -> Option<u64> {
        let has_risen = total > self.logged.load(Relaxed);
        if has_risen && self.throttle.admit().is_some() {
            return Some(total - self.logged.swap(total, Relaxed));
        }
        None
    }
}

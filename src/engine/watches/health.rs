//! Which connections of own watches get a health check.

use super::{context::Context, lifecycle::Watch};
use crate::engine::{
    health::{CheckFor, HealthCheck, HealthChecks},
    store::NeededCheck,
    types::WatchId,
};

/// Starts one check for each connection on which a watch needs one.
pub fn start_checks(watches: &[Watch], checks: &mut HealthChecks, cx: &mut Context<'_>) {
    for watch in watches {
        let Some(open) = watch.open_request() else {
            continue;
        };
        if open.is_connection_closing || watch.needed_check(cx) != Some(NeededCheck::Health) {
            continue;
        }
        let connection = open.connection;
        if checks
            .under_way(CheckFor::OwnWatches)
            .any(|other| other == connection)
        {
            continue;
        }
        let requests = watches.iter().filter_map(Watch::open_request);
        let on_connection = requests.filter(|other| other.connection == connection);
        let check = HealthCheck {
            owner: CheckFor::OwnWatches,
            connection,
            watches: on_connection.map(|other| other.id).collect(),
            sent: cx.now,
        };
        checks.start(check, open.id, cx.outbox);
    }
}

/// The watches that a check speaks for: those that still have the request which they had then.
pub fn checked_watches(watches: &[Watch], check: &HealthCheck) -> Vec<WatchId> {
    let mut checked = Vec::new();
    for watch in watches {
        if let Some(open) = watch.open_request()
            && check.watches.contains(&open.id)
        {
            checked.push(watch.id);
        }
    }
    checked
}

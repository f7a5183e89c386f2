//! Metrics, the report, and the admin listener that serves them.

mod admin;
mod labels;
mod metrics;

pub use admin::Admin;
pub use metrics::{Exchange, Telemetry, WatchState};

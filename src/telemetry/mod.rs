//! Metrics, the report, and the admin listener that serves them.

mod admin;
mod audit;
mod identity;
mod metrics;
mod recorder;
mod report;
mod tally;

pub use admin::Admin;
pub use audit::{AuditProfile, Estimator};
pub use metrics::{UpstreamError, WatchEnding, WatchState};
pub use recorder::{Exchange, Settings, Telemetry};
pub use report::Report;

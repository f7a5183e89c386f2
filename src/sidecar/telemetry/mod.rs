//! Metrics, the report, and the admin listener that serves them.

mod admin;
mod metrics;
mod recorder;

pub use admin::{Admin, Standby};
pub use metrics::UpstreamError;
pub use recorder::Telemetry;

//! Metrics, the report, and the admin listener that serves them.

mod admin;
mod metrics;
mod recorder;
mod report;
mod settings;

pub use admin::{Admin, Standby};
pub use metrics::UpstreamError;
pub use recorder::Telemetry;
pub use report::{PricedReport, Report};
pub use settings::Settings;

//! What a running proxy tells of itself: its metrics, its report and its probes.
//!
//! Start at [`Telemetry`] in [`recorder`], which the proxy and the driver tell about each request.
//! It keeps the state that the pure code in [`crate::report`] works on, and gives that code the
//! time. [`metrics`] turns the same state into Prometheus's text, and [`admin`] serves both.
//!
//! # Invariants
//!
//! - Nothing here decides whether a request is answered locally.
//! - The metrics name no object, so anyone may scrape them. The report does name objects, so it is
//!   served only to loopback.
//! - The probes do not depend on the apiserver.

mod admin;
mod metrics;
mod recorder;

pub use admin::{Admin, Standby};
pub use metrics::UpstreamError;
pub use recorder::Telemetry;

//! What the proxy has saved, and why the rest is still forwarded.
//!
//! # How a request becomes a line of the report
//!
//! `sidecar/telemetry/recorder.rs` holds the state and calls these steps. Start reading there, or
//! at the step that made the figure which you doubt.
//!
//! When a request ends, the proxy describes it and its reply as an [`Exchange`]. Then:
//!
//! 1. [`audit`] estimates how many bytes the request adds to the audit log, or would have added.
//! 2. If it was forwarded, [`causes`] finds out why, and counts it under its object and that cause.
//!    [`remedy`] says whether a flag that is off would have answered it.
//! 3. [`counters`] counts the request and its bytes, by resource and verb and again by class. The
//!    Prometheus metrics are made from the same counters.
//!
//! When someone asks for the report:
//!
//! 4. [`summary`] makes a [`Report`] from the counters, the causes and the engine's [`floods`].
//!    The sidecar serves it as
//!    JSON. `kube-hush report` reads that, adds up the reports of many pods, and prices the sum by
//!    the rules in [`worth`].
//! 5. [`output`] prints a report as tables, or as the RBAC roles that the proxy lacks.
//!
//! For example, an operator patches a new timestamp into a status every few seconds. Step 2
//! compares each body with the one before, and finds that only `status.lastSyncTime` differs. Step 3
//! counts a forward under `patch` of that resource, and under the class `writes`. The report then
//! has the requests in each table, and the field's name under "Still forwarded".
//!
//! # Invariants
//!
//! - Nothing here decides whether a request is answered locally. A mistake makes a figure wrong,
//!   and never loses a write.
//! - There is no I/O and no clock. Callers pass the time in.
//! - Memory is bounded, whatever paths and bodies the clients send.
//! - A report names objects, field managers and fields, and never shows a field's value.
//! - A folder imports only from the steps before its own.

// Pure code: `clippy.toml` lists the I/O, clocks and tasks that it may not use.
#![cfg_attr(
    not(test),
    deny(
        clippy::disallowed_macros,
        clippy::disallowed_methods,
        clippy::disallowed_types
    )
)]

mod amount;
mod audit;
mod causes;
mod copied_address;
mod counters;
mod exchange;
pub mod floods;
mod output;
mod remedy;
mod settings;
mod summary;
#[cfg(test)]
mod tests;
pub mod worth;

pub use amount::Amount;
pub use audit::{AuditEstimator, AuditProfile};
pub use causes::CauseTracker;
pub use copied_address::CopiedAddress;
pub use counters::{Counts, RecentWindow, Tally};
pub use exchange::{Exchange, Replied};
pub use output::UnknownAccount;
pub use remedy::Remedies;
pub use settings::Settings;
pub use summary::{ClassTotals, PricedReport, ReadError, Report, Snapshot};

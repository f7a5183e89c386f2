//! Estimates what a sidecar would save each account, from an audit log alone.
//!
//! Start at [`AuditLog`] in [`log`]. A log can be in any order and larger than memory, so its
//! requests are sorted on disk three times:
//!
//! | Order | What is done in that order |
//! |---|---|
//! | As in the files | [`read`] finds the events, and [`request`] keeps what is needed of each. |
//! | By audit id | [`stages`] merges the records of one request. |
//! | By time | [`history`] works out what each request did to its object, [`traffic`] counts it, and [`floods`] looks for those. |
//! | By process | [`savings`] has [`replay`] run the requests through the proxy's own engine. |
//!
//! Only one of the [`clusters`] in an export is estimated, over the time in its [`coverage`].
//! [`findings`] then turns the totals into the output. A log often lacks bodies, so each saving has
//! a low and a high bound, which [`scenario`] defines.
//!
//! Invariants:
//!
//! - The order of the records, and duplicates among them, do not change the result.
//! - Only digests are kept of bodies. No object's content is written to disk or printed.
//! - Memory grows with the number of objects and accounts, and not with the length of the log.
//! - The engine alone decides whether a request gets a local answer.

mod accounts;
mod bodies;
mod clusters;
mod coverage;
mod findings;
mod floods;
mod hash;
mod history;
mod inputs;
mod log;
mod period;
mod progress;
mod read;
mod replay;
mod request;
mod resources;
mod rights;
mod savings;
mod scenario;
mod sensitivity;
mod settling;
mod sort;
mod stages;
mod status_bursts;
mod tally;
#[cfg(test)]
mod tests;
mod top_objects;
mod traffic;
mod truncate;

pub use findings::Layout;
pub use inputs::Input;
pub use log::{AuditLog, EstimateError, Options};
pub use period::Period;
pub use progress::Progress;
pub use read::{DateOrder, ReadSummary, Timestamp};
pub use scenario::ByPreset;

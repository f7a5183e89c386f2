//! Why requests are still forwarded: the report's last table.
//!
//! The engine gives a `Reason` for each forward, such as "it differs from earlier requests". This
//! folder turns that into something that a person can act on, such as the field that differs.
//! Start at [`CauseTracker::record`].
//!
//! | File | When it runs | What it does |
//! |---|---|---|
//! | [`tracker`] | On each forward | Picks the cause, and keeps everything within its budgets. |
//! | [`target`] | On each forward | Counts the causes of one verb on one path. |
//! | [`operator_watches`] | On a watch | Notes whether RBAC lets the operator watch the resource. |
//! | [`failure`] | On an error | Tells a missing CRD, RBAC, a quota, a policy and a webhook apart. |
//! | [`history`] | On a write that keeps differing | Compares its body with the one before, by [`diff`]. |
//! | [`wording`] | For a report | Puts a cause into words. |
//! | [`selection`] | For a report | Makes lines of the causes that have occurred often enough. |
//! | [`lines`] | For a report | Joins the lines that say the same, and puts the busiest first. |
//!
//! # Invariants
//!
//! - The counts by verb and path, and the kept bodies, take at most 1 MiB. Past that, the objects are a sample.
//! - Comparing bodies takes about a thousandth of a core at most, over time.
//! - No value from a body, and no error message, gets into a line. Names are cut to a fixed length.

mod comparison_budget;
mod diff;
mod failure;
mod history;
mod lines;
mod names;
mod operator_watches;
mod selection;
mod target;
#[cfg(test)]
mod tests;
mod tracker;
mod wording;

pub use lines::{CauseLine, Causes};
pub use tracker::CauseTracker;

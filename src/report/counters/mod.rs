//! The counters from which the metrics and the report's figures are made.
//!
//! Start at [`Tally`], which counts every request since the proxy's start. Its counters never go
//! down, and each request is in them twice: by resource and verb, and by class. [`RecentWindow`]
//! keeps earlier values of counters, so that a rate can leave out the start.

mod recent;
mod tally;

pub use recent::{RecentWindow, Sample};
pub use tally::{Counts, Tally};

//! What was saved and what was not, as plain data: tallies, causes and audit sizes.

mod audit;
mod causes;
mod identity;
mod tally;

pub use audit::{AuditProfile, Estimator, Exchange};
pub use causes::{CauseLine, Causes, Targets};
pub use tally::{Counts, Tally, Volume};

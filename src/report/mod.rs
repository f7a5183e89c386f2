//! What was saved and what was not, as plain data: tallies, causes and audit sizes.

mod audit;
mod causes;
mod exchange;
mod identity;
mod recent;
mod remedy;
mod settings;
mod summary;
mod tally;
pub mod worth;

pub use audit::{AuditProfile, Estimator};
pub use causes::{CauseLine, Causes, Targets};
pub use exchange::{Exchange, Replied};
pub use recent::Recent;
pub use remedy::Remedies;
pub use settings::Settings;
pub use summary::{Measured, PricedReport, Report, Totals};
pub use tally::{Counts, Tally, Volume};

//! The ledger's tables. The argument needs none of them.

mod holds;
mod listing;
mod misses;
mod objects;
mod repeats;

pub use holds::{Holds, LANDING_TIME};
pub use listing::{Listing, Lists};
pub use objects::{Entry, Objects};
pub use repeats::{Detail, Repeat};

//! The ledger's tables. The argument needs none of them.

mod answer;
mod holds;
mod listing;
mod misses;
mod objects;
mod proofs;
mod repeats;

pub use answer::{Answer, Heads};
pub use holds::{Deadlines, Holds, LANDING_TIME};
pub use listing::{Listing, Lists};
pub use objects::Objects;
pub use proofs::{Content, Proof, Proofs, Span};
pub use repeats::{Detail, Repeat};

//! Observe mode and blame. They read what the ledger knows, and never change it.

mod blame;
mod observe;

pub use blame::{Change, Diagnosis, suspects};
pub use observe::{Mismatch, Observed, Observer, Withheld};

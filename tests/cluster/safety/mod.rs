//! A write that matters is never answered locally.

mod callers;
mod drift;
mod false_no_ops;
mod hidden_writes;
mod lagging;
mod own_writes;
mod race;
mod seen_drift;

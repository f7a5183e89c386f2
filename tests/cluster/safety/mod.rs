//! A write that matters is never answered locally.

mod callers;
mod continuity;
mod definitions;
mod drift;
mod false_no_ops;
mod hidden_writes;
mod identities;
mod impersonation;
mod lagging;
mod own_writes;
mod race;
mod restores;
mod seen_drift;

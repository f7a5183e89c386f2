//! Which applies and deletes are answered locally, and what the answers look like.

mod always_forwarded;
mod applies;
mod beside_other_traffic;
mod capacity;
mod deletes;
mod fidelity;
mod metrics;
mod same_request;

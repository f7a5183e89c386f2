//! Connects the engine, which has no I/O and no clock, to the world. The driver gives the engine
//! the time, sends its own requests, hands Leases back and logs its notices.
//!
//! Invariants:
//!
//! - Every input reaches the engine through [`Driver::enter`], which first reports the current
//!   identity and any lost connections, and afterwards carries out the engine's effects.
//! - The engine's lock is never held across an `await`.
//!
//! Start with [`Driver`] in `runner.rs`.

mod client;
mod clock;
mod hand_back;
mod notices;
mod own_request;
mod runner;
mod unserved;

pub use client::Client;
pub use own_request::connection_id;
pub use runner::Driver;
pub use unserved::warn_of_unserved;

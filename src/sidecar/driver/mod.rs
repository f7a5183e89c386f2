//! Driving the engine: its clock, its own requests and its notices.

mod call;
mod client;
mod clock;
mod hand_back;
mod notices;
mod runner;
mod unserved;

pub use call::link_id;
pub use client::Client;
pub use runner::Driver;
pub use unserved::warn_of_unserved;

//! Driving the engine: its clock, its own requests and its notices.

mod call;
mod client;
mod clock;
mod driver;
mod notices;
mod unserved;

pub use client::Client;
pub use driver::Driver;
pub use unserved::warn_of_unserved;

//! The proxy's own watches, which only ever take proofs away.

mod client;
mod discovery;
mod health;
mod machine;
mod notices;
mod plan;
mod registry;
mod stream;

use std::time::Duration;

pub use client::Client;
pub use discovery::warn_of_unserved;
pub use registry::Registry;

#[derive(Clone, Copy)]
pub struct Settings {
    pub max_watches: usize,
    pub idle: Duration,
    pub link_timeout: Duration,
    pub health_interval: Duration,
}

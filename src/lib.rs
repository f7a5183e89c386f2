//! kube-hush keeps a Kubernetes operator's needless requests away from the apiserver.
//!
//! It is a sidecar proxy. Once the apiserver has shown that a request changes nothing, the proxy
//! repeats that reply instead of forwarding the request.
//!
//! | To | Start at |
//! |---|---|
//! | Check that it loses no write | `engine/rules/mod.rs` |
//! | Check that it makes no second leader | `engine/rules/leases/mod.rs` |
//! | Follow one request | `sidecar/proxy/handler.rs` |
//! | Add a way to save requests | `engine/mod.rs` |
//! | Find a command | `cli/mod.rs` |
//!
//! This library is the whole program, and has no API but [`main`]. `CONTRIBUTING.md` has a map
//! and the project's terms.

mod api;
mod cli;
mod client;
mod cluster;
mod engine;
mod estimate;
mod inject;
mod listener;
mod memory;
mod pki;
mod report;
#[cfg(test)]
mod seeded;
mod sidecar;
mod terminal;
mod throttle;
mod upstream;

pub use cli::main;

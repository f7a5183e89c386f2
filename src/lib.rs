//! kube-hush keeps a Kubernetes operator's needless requests away from the apiserver.
//!
//! This library is the whole program, and has no API but [`main`]. `docs/architecture.md` has a map.
//! To check that it is safe, start with `engine/rules/mod.rs`.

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

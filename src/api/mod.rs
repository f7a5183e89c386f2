//! The Kubernetes wire format. No I/O.

pub mod resource;

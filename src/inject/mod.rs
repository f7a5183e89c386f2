//! Putting the sidecar into pods.
//!
//! There is one patch, in `pod/`, and every way of injecting goes through it. It does no I/O, and
//! works on plain JSON, so that the fields of any Kubernetes version survive. Start reading there.
//!
//! - `manifest/` patches the workloads in files, and `yaml/` keeps those files' comments and layout.
//! - `webhook/` patches pods as the apiserver admits them.
//! - `lookup.rs` reads from the cluster what the patch has to fit, such as a namespace's limits.

pub mod lookup;
pub mod manifest;
pub mod pod;
pub mod webhook;
mod yaml;

//! Adds the sidecar to a pod or a pod template, and takes it out again.
//!
//! `inject`, the webhook, `try` and `check` all use this code, so they all make the same pod.
//!
//! Invariants:
//!
//! - A pod is plain JSON here, so that fields of any Kubernetes version survive.
//! - There is no I/O. The caller passes what it knows of the cluster as [`AdmissionContext`].
//! - A pod is either injected whole, or left as it was with a [`Refusal`].
//! - Injecting twice gives the same pod as injecting once, and [`uninject`] gives the original.
//!
//! Start reading at [`Injector::inject`] in `patch.rs`. `docs/configuration.md` is the user's view.

mod admission;
mod annotations;
mod conflicts;
mod fields;
mod label;
mod names;
mod patch;
mod proxy_command;
mod record;
mod refusal;
mod resources;
mod security;
mod settings;
mod sidecar;
mod targets;
#[cfg(test)]
pub mod tests;
mod wiring;

pub use admission::{AdmissionContext, OLDEST_MINOR_VERSION, TokenMounts};
pub use annotations::check_workload_annotations;
pub use fields::{containers, controller, list};
pub use label::{misspelled_label, wants_sidecar};
pub use names::{LABEL, METRICS_PORT, SIDECAR};
pub use patch::{Injector, has_replaced_fields, is_injected, is_our_volume, uninject};
pub use proxy_command::{CheckedFlags, ProxyCommand, ProxyFlagsError};
pub use refusal::Refusal;
pub use resources::LEAST_MEMORY_LIMIT;
pub use wiring::is_address_overridden;

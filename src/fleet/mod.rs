//! The sidecars of a cluster, as the person at a kubeconfig reaches them.

mod api;
mod fetch;
mod pods;
mod port_forward;
mod reports;

pub use api::Api;
pub use fetch::fetch;
pub use pods::{Selection, Workload};
pub use reports::Reports;

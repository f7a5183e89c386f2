//! The workloads and sidecars of a cluster, as the person at a kubeconfig reaches them.

mod check;
mod fetch;
mod pods;
mod port_forward;
mod reports;
mod selection;
mod trial;

pub use check::{Findings, check};
pub use fetch::fetch;
pub use reports::Reports;
pub use selection::{Selection, Workload};
pub use trial::Trial;

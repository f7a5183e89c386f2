//! The commands that work on a cluster through the user's kubeconfig: `report`, `check` and `try`.
//!
//! Only `try_inject/` changes anything. The rest reads, makes dry runs and reviews, and forwards
//! ports. Pods and workloads stay plain JSON, so that the fields of any Kubernetes version survive.
//!
//! Start at `selection.rs`, which says what a command is about. Then read `reports.rs`,
//! `check/mod.rs` or `try_inject/mod.rs`.

mod check;
mod fetch;
mod pod_report;
mod pods;
mod reports;
mod selection;
mod try_inject;
mod workload;

pub use check::{Findings, check};
pub use fetch::{FetchError, fetch};
pub use reports::Reports;
pub use selection::Selection;
pub use try_inject::{Reverted, SettingsChange, TemplateChange, TryError, TryInject};
pub use workload::{ParseWorkloadError, Workload};
